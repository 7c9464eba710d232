"""Plots of the end of a run, across the points of a grid."""

from typing import Any

import numpy as np
from matplotlib import colors, ticker
from matplotlib.axes import Axes

from jaxrl_vp.analysis.plots import canvas
from jaxrl_vp.analysis.plots.canvas import EXACT, plain
from jaxrl_vp.analysis.plots.selection import (
    MOST_LINES,
    Source,
    exact_label,
    having,
    legend_title,
    lines,
    points_of,
    short_label,
    varying,
)
from jaxrl_vp.analysis.reports.sentences import number
from jaxrl_vp.analysis.statistics.findings import Findings
from jaxrl_vp.analysis.statistics.names import SHARES, shown_name
from jaxrl_vp.errors import InputError, unknown_name
from jaxrl_vp.support.documents import percent

_MOST_ROWS = 18
_MOST_ANNOTATED = 10  # columns


def spread(source: Source, quantity: str | None = None, ax: Axes | None = None) -> Axes:
    """Draw where the seeds ended: a histogram, or quantiles for several points or entries.

    Args:
        source: A comparison, one of its points, or a list of its points.
        quantity: The name of the quantity; by default the policies' score.
        ax: The axes to draw on; by default those of a new figure.

    Returns:
        The axes.
    """
    name, points = having(points_of(source), quantity)
    ax, drawn = canvas.axes(ax), lines(points, name, most=_MOST_ROWS)
    exact = np.array([line.quantity.exact[-1, line.entry] for line in drawn])
    of_exact = exact_label(points[0], name) * bool(np.isfinite(exact).any())
    (colour,) = canvas.colours(1)
    if len(drawn) == 1 and drawn[0].quantity.is_number:
        last = drawn[0].quantity.by_seed[-1]
        last = last[~np.isnan(last)]
        ends = np.append(last, exact[np.isfinite(exact)])
        low, high = (ends.min(), ends.max()) if len(ends) else (0, 0)
        pad = max(0.02 * (high - low), 0.01 * (abs(high) or 1) * np.isclose(low, high))
        ax.hist(last, bins=41, range=(low - pad, high + pad), color=colour)
        ax.axvline(exact[0], color="black", label=of_exact, **EXACT)
        ax.yaxis.set_major_locator(ticker.MaxNLocator(6, steps=[1, 2, 5, 10], integer=True))
        ax.set_ylabel("seeds")
    else:
        rows = _name_rows(ax, [line.label for line in drawn])
        low, lower, median, upper, high = np.transpose(
            [line.quantity.quantiles[:, -1, line.entry] for line in drawn]
        )
        ax.plot(median, rows, "o", color=colour, label="median")
        ax.hlines(rows, lower, upper, colour, linewidth=4, alpha=0.6, label="50% of seeds")
        ax.hlines(rows, low, high, colour, linewidth=1, label="90% of seeds")
        ax.plot(exact, rows, "|", color="black", markersize=12, label=of_exact)
        ax.set_ylabel(legend_title(points) or "")
    ax.set_xlabel(plain(shown_name(name)))
    canvas.legend(ax)
    return ax


def by_point(
    source: Source, quantity: str | None = None, ax: Axes | None = None, label: str | None = None
) -> Axes:
    """Draw the final mean over seeds with its interval, or an array's error, across the grid.

    Args:
        source: A comparison, one of its points, or a list of its points.
        quantity: The name of the quantity; by default the policies' score.
        ax: The axes to draw on; by default those of a new figure.
        label: The label of the quantity's axis.

    Returns:
        The axes.
    """
    name, points = having(points_of(source), quantity)
    ax, keys = canvas.axes(ax), varying(points)
    is_number = points[0][name].is_number
    label = label or plain(shown_name(name if is_number else f"RMS error of {name}"))
    mean, low, high, exact = np.transpose([_last(point, name) for point in points])
    of_exact = exact_label(points[0], name) * bool(np.isfinite(exact).any())
    x = np.array([point.coords.get(keys[-1]) for point in points] if keys else [""])
    groups = [short_label(point, keys[:-1]) for point in points]
    named = list(dict.fromkeys(groups))
    if x.dtype.kind in "if" and len(named) <= MOST_LINES:
        for group, colour in zip(named, canvas.colours(len(named)), strict=True):
            at = [k for k in np.argsort(x) if groups[k] == group]
            text = plain(group) or "mean over seeds" * is_number
            ax.plot(x[at], mean[at], ".-", color=colour, label=text)
            ax.fill_between(x[at], low[at], high[at], color=colour, alpha=0.2, linewidth=0)
            ax.plot(x[at], exact[at], color="black", **EXACT)
        ax.plot([], [], color="black", label=of_exact, **EXACT)
        ax.set(xlabel=plain(keys[-1]), ylabel=label)
        if x.min() > 0 and np.median(x) < 0.3 * x.max():
            canvas.log_scale(ax, "x")
    else:
        texts = [short_label(point, keys or list(point.coords)) for point in points]
        rows, (colour,) = _name_rows(ax, list(map(plain, texts))), canvas.colours(1)
        ax.plot(mean, rows, "o", color=colour, markersize=4, label="mean over seeds" * is_number)
        ax.hlines(rows, low, high, colour)
        ax.plot(exact, rows, "|", color="black", markersize=10, label=of_exact)
        ax.set_xlabel(label)
    canvas.legend(ax)
    return ax


def heat_map(
    source: Source, quantity: str | None = None, ax: Axes | None = None, x: str | None = None
) -> Axes:
    """Draw the final mean over seeds, or an array's error, as a colour for each point of the grid.

    Args:
        source: A comparison, one of its points, or a list of its points.
        quantity: The name of the quantity; by default the regret.
        ax: The axes to draw on; by default those of a new figure.
        x: The key of the grid that goes across; by default the last. The others go up the side.

    Returns:
        The axes.
    """
    points = points_of(source)
    name, points = having(points, quantity or "regret" * ("regret" in points[0].quantities))
    keys = varying(points)
    if not keys:
        raise InputError("a heat map needs a grid, several models or several learners")
    if (x := x or keys[-1]) not in keys:
        raise InputError(unknown_name("key of the grid", x, keys))
    others = [key for key in keys if key != x]
    cells = {(_tick(point, others), _tick(point, [x])): _last(point, name)[0] for point in points}
    rows, columns = (list(dict.fromkeys(each)) for each in zip(*cells, strict=True))
    values = np.array([[cells.get((row, column), np.nan) for column in columns] for row in rows])

    ax, is_share = canvas.axes(ax), name in SHARES
    finite = values[np.isfinite(values)]
    is_wide = len(finite) and 0 < 30 * finite.min() < finite.max()
    norm = colors.Normalize(0, 1) if is_share else colors.LogNorm() if is_wide else None
    mesh = ax.imshow(values, "viridis", norm, aspect="auto", origin="lower", interpolation="none")
    text = shown_name(name if points[0][name].is_number else f"RMS error of {name}")
    form: Any = ticker.PercentFormatter(1) if is_share else "{x:.3g}"
    ax.figure.colorbar(mesh, ax=ax, label=plain(text), format=form).minorticks_off()
    if len(columns) <= _MOST_ANNOTATED and len(rows) <= _MOST_ROWS:
        shades = np.asarray(mesh.norm(values))
        for row, column in np.argwhere(np.isfinite(values)):
            value = values[row, column]
            style = {"color": "black" if shades[row, column] > 0.6 else "white", "size": "x-small"}
            text = percent(value) if is_share else f"{value:.3g}"
            ax.text(int(column), int(row), text, style, ha="center", va="center")
    _name_ticks(ax.xaxis, [plain(each, 16) for each in columns], _MOST_ANNOTATED)
    _name_ticks(ax.yaxis, list(map(plain, rows)), _MOST_ROWS)
    if max(map(len, columns)) * min(len(columns), _MOST_ANNOTATED) > 40:
        for tick in ax.get_xticklabels():
            tick.set(rotation=40, ha="right", rotation_mode="anchor")
    ax.set(xlabel=plain(x), ylabel=plain(others[0]) if len(others) == 1 else "")
    ax.grid(False)
    return ax


def _last(point: Findings, name: str) -> tuple[float, ...]:
    """The mean, the ends of its interval and the exact value; of an array, only the error."""
    quantity = point[name]
    if not quantity.is_number:
        return quantity.error[-1], np.nan, np.nan, np.nan
    return tuple(each[-1, 0] for each in (*quantity.learned, quantity.exact))


def _tick(point: Findings, keys: list[str]) -> str:
    return number(point.coords.get(keys[0], "")) if len(keys) == 1 else short_label(point, keys)


def _name_rows(ax: Axes, labels: list[str]) -> np.ndarray:
    _name_ticks(ax.yaxis, labels, _MOST_ROWS)
    ax.set_ylim(len(labels) - 0.5, -0.5)
    return np.arange(len(labels))


def _name_ticks(axis: Any, labels: list[str], most: int) -> None:
    stride = -(-len(labels) // most)
    axis.set_ticks(range(0, len(labels), stride), labels[::stride], size="small")
