"""The frontier of mean and risk."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes

from jaxrl_vp import exact
from jaxrl_vp.analysis.plots import canvas
from jaxrl_vp.exact.control.bought import as_shown, in_words
from jaxrl_vp.model import Model

_VARIANCES = {"variance", "total_variance"}
_LABELS_APART = 0.25  # of the frontier's extent


def frontier(source: exact.Frontier | Model, ax: Axes | None = None) -> Axes:
    """Draw each optimal policy's mean against its risk. Either variance is drawn beside the other.

    Args:
        source: An `exact.frontier`, or a model for that of mean and variance.
        ax: The axes to draw on; by default those of a new figure.

    Returns:
        The axes.
    """
    found = source if isinstance(source, exact.Frontier) else exact.frontier(source)
    ax, model, objective = canvas.axes(ax), found.model, found.objective
    has_costs, name, (first, second) = model.costs, objective.risk_name, canvas.colours(2)
    amounts = {key: as_shown(model, key, x) for key, x in found.profile.items()}
    mean, risk, size = amounts["mean"], amounts[name], 6 if len(found) <= 30 else 2
    words = {key: canvas.plain(in_words(model, objective, key), 60) for key in amounts}
    ax.plot(risk, mean, "o-", color=first, ms=size, label=words[name])
    if name in _VARIANCES:
        (other,) = _VARIANCES - {name}
        style: dict[str, Any] = {"color": second, "markersize": size + 1, "markerfacecolor": "none"}
        ax.plot(amounts[other], mean, "s:", label=words[other], **style)
        corner: Any = "upper right" if has_costs else "lower right"
        ax.legend(loc=corner, fontsize="small", edgecolor="none")
    ax.margins(0.1, 0.15)

    # Label the policies that are far enough apart, starting with the one for penalty 0.
    places = np.column_stack([np.minimum(risk, ax.get_xlim()[1]), mean])  # it may be infinite
    scaled, last = (places - places.min(axis=0)) / (np.ptp(places, axis=0) + 1e-300), np.inf
    for k, (low, high) in enumerate(zip(found.penalty_from, found.penalty_to, strict=True)):
        if np.linalg.norm(scaled[k] - last) < _LABELS_APART:
            continue
        text = f"{low:.2g} to {high:.2g}" if np.isfinite(high) else f"{low:.2g} and up"
        ax.annotate(
            f"{objective.risk_setting} " * (k == 0) + text,
            places[k],
            xytext=(4, 8 if has_costs != (k == 0) else -14),  # the first is often beside the second
            textcoords="offset points",
            horizontalalignment="right" if scaled[k, 0] > 0.9 else "left",
            color=first,
            size="small",
            bbox={"facecolor": "white", "edgecolor": "none", "alpha": 0.8, "pad": 1},
        )
        last = scaled[k]
    unit = "unit of time" if found.model.has_durations else "step"
    across = "variance" if name in _VARIANCES else words[name]
    ax.set(xlabel=f"{across} per {unit}", ylabel=f"{words['mean']} per {unit}")
    return ax
