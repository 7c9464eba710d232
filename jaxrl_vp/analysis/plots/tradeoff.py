"""The frontier of mean and variance."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes

from jaxrl_vp import exact
from jaxrl_vp.analysis.plots import canvas
from jaxrl_vp.model import Model

_LABELS_APART = 0.25  # of the frontier's extent


def frontier(source: exact.Frontier | Model, ax: Axes | None = None) -> Axes:
    """Draw each optimal policy's mean against the variance of one reward and that of the total.

    Args:
        source: A model, or its `exact.frontier`.
        ax: The axes to draw on; by default those of a new figure.

    Returns:
        The axes.
    """
    found = source if isinstance(source, exact.Frontier) else exact.frontier(source)
    ax, has_costs = canvas.axes(ax), found.model.costs
    mean, (papers, total) = -found.mean if has_costs else found.mean, canvas.colours(2)
    size = 6 if len(found) <= 30 else 2
    kind = "cost" if has_costs else "reward"
    ax.plot(found.variance, mean, "o-", color=papers, ms=size, label=f"of one transition's {kind}")
    style: dict[str, Any] = {"color": total, "markersize": size + 1, "markerfacecolor": "none"}
    ax.plot(found.total_variance, mean, "s:", label=f"of the total {kind}", **style)
    ax.margins(0.1, 0.15)

    # Label the policies that are far enough apart, starting with the one for penalty 0.
    places = np.column_stack([found.variance, mean])
    scaled, last = (places - places.min(axis=0)) / (np.ptp(places, axis=0) + 1e-300), np.inf
    for k, (low, high) in enumerate(zip(found.penalty_from, found.penalty_to, strict=True)):
        if np.linalg.norm(scaled[k] - last) < _LABELS_APART:
            continue
        text = f"{low:.2g} to {high:.2g}" if np.isfinite(high) else f"{low:.2g} and up"
        ax.annotate(
            "penalty " * (k == 0) + text,
            places[k],
            xytext=(4, 8 if has_costs != (k == 0) else -14),  # the first is often beside the second
            textcoords="offset points",
            horizontalalignment="right" if scaled[k, 0] > 0.9 else "left",
            color=papers,
            size="small",
            bbox={"facecolor": "white", "edgecolor": "none", "alpha": 0.8, "pad": 1},
        )
        last = scaled[k]
    unit = "unit of time" if found.model.has_durations else "step"
    ax.set(xlabel=f"variance per {unit}", ylabel=f"mean {kind} per {unit}")
    corner: Any = "upper right" if has_costs else "lower right"
    ax.legend(title="variance", loc=corner, fontsize="small", edgecolor="none")
    return ax
