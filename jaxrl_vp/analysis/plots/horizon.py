"""The distribution of the total over a horizon."""

from typing import Any

import numpy as np
from matplotlib import ticker
from matplotlib.axes import Axes

from jaxrl_vp.analysis.plots import canvas
from jaxrl_vp.errors import InputError
from jaxrl_vp.support.documents import percent

_FEWEST_BINS, _MOST_BINS = 18, 45
_OUTSIDE = 0.001  # of the totals on each side, which are not drawn


def totals(source: Any, ax: Axes | None = None) -> Axes:
    """Draw a histogram of each policy's total, with its quantiles above and the target across.

    Args:
        source: What `analysis.compare_totals` returned.
        ax: The axes to draw on; by default those of a new figure.

    Returns:
        The axes.
    """
    if not hasattr(source, "samples"):
        raise InputError("this plot takes what `analysis.compare_totals` returns")
    ax, chances = canvas.axes(ax), source.chances
    edges, shares = _histograms(
        np.sort([*source.samples.values()]), source.target, source.model.costs
    )
    top, rows = np.max(shares), source.to_frame().itertuples()
    for k, (row, share, colour) in enumerate(zip(rows, shares, canvas.colours(2), strict=False)):
        chance = f": {percent(chances[row.policy].estimate)} {source.miss}" if chances else ""
        ax.stairs(share, edges, color=colour, fill=True, alpha=0.25)
        ax.stairs(share, edges, color=colour, linewidth=1.5, label=row.policy + chance)
        height = top * (1.16 - 0.07 * k)
        ax.hlines(height, row.q05, row.q95, colour, linewidth=1.2)
        ax.hlines(height, row.q25, row.q75, colour, linewidth=5)
        ax.plot(row.q50, height, "o", color=colour, markerfacecolor="white", markersize=6)
    ax.plot(
        [], [], "o-", color="0.4", markerfacecolor="white", label="5, 25, 50, 75, 95% quantiles"
    )
    if chances:
        ax.axvline(source.target, color="black", label="target", **canvas.EXACT)
    ax.set(xlabel=source.subject, ylabel="share of simulations", ylim=(0, 1.23 * top))
    ax.yaxis.set_major_formatter(lambda share, _: percent(share) * bool(share <= 1))
    ax.xaxis.set_major_locator(ticker.MaxNLocator(7, steps=[1, 2, 5, 10]))
    ax.legend(loc="lower left", bbox_to_anchor=(0, 1), ncols=2, fontsize="small", frameon=False)
    return ax


def _histograms(
    ordered: np.ndarray, target: float | None, costs: bool
) -> tuple[np.ndarray, np.ndarray]:
    """Return edges, with one at the target, and each policy's shares between them.

    Totals often lie on a lattice, against which most widths of bin give false spikes. So the
    width that gives the smoothest outline is taken.
    """
    low, high = np.quantile(ordered, [_OUTSIDE, 1 - _OUTSIDE], axis=1, method="inverted_cdf")
    low, high = low.min(), high.max()
    extent = high - low or abs(low) / 10 or 1.0
    widths = np.geomspace(extent / _MOST_BINS, extent / _FEWEST_BINS, 100)
    for gaps in np.diff(ordered):
        if (gaps := gaps[gaps > 1e-9 * extent]).size and (unit := np.median(gaps)) < widths[99]:
            widths = np.append(widths, unit * np.ceil(widths[:100:10] / unit))
    # A total that equals the target has met it.
    anchor = (low if target is None else target) + 1e-9 * extent * (1 if costs else -1)

    def binned(width: float) -> tuple[np.ndarray, np.ndarray]:
        edges = anchor + width * np.arange((low - anchor) // width, (high - anchor) // width + 2)
        return edges, np.diff([each.searchsorted(edges) for each in ordered]) / ordered.shape[1]

    def roughness(found: tuple[np.ndarray, np.ndarray]) -> float:
        shares = np.pad(found[1], [(0, 0), (1, 1)])
        return (abs(np.diff(shares, 2)).sum(axis=1) / shares.max(axis=1)).sum()

    return min(map(binned, widths), key=roughness)
