"""Bartlett and Baxter's warning that with a small beta, equation (6) may be very biased.

On `two-loops` a trace weighs the late reward of 2 by beta^4 against the early reward of 1, so the
estimate points downhill while 2 beta^4 < 1.
"""

from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from numpy.typing import ArrayLike
from scipy.optimize import brentq

from jaxrl_vp.analysis import Plot, Table
from jaxrl_vp.analysis.plots import canvas
from jaxrl_vp.analysis.statistics.intervals import Interval, mean_interval
from jaxrl_vp.exact import gradient
from jaxrl_vp.model import Model
from jaxrl_vp.studies.conclusion import Conclusion
from jaxrl_vp.studies.criteria import above, all_of, any_of, below
from jaxrl_vp.studies.policy_gradient.estimates import estimate
from jaxrl_vp.studies.subjects import model_or

_CURVE = np.linspace(0, 0.999, 41)


def wrong_direction(
    model: Model | None = None,
    policy: Any = None,
    params: Any = None,
    *,
    trace_decays: ArrayLike = (0.5, 0.75, 0.92, 0.97),
    seeds: int = 256,
    steps: int = 20_000,
) -> Conclusion:
    """Test whether a small trace decay, beta, makes the gradient estimate point downhill.

    GPOMDP's estimates are projected on the true gradient, and compared with the exact projection.

    Args:
        model: A finite model. By default `two-loops`, where the better reward comes late.
        policy: By default a tabular softmax.
        params: Where the gradient is taken. By default the policy's start.
        trace_decays: Two or more values of beta.
        seeds: The number of independent runs.
        steps: The number of transitions in each.

    Returns:
        The conclusion, with the table "wrong-direction".
    """
    model = model_or(model, "two-loops")
    found = estimate(model, policy, params, trace_decays, seeds, steps)
    dual = found.true / (found.true @ found.true)

    def exact_projection(decay: float) -> float:
        return dual @ found.flatten(gradient(model, policy, found.params, trace_decay=decay))

    curve = np.array([exact_projection(decay) for decay in _CURVE])
    changes = np.flatnonzero(np.diff(curve > 0))
    turns = [f"{brentq(exact_projection, *_CURVE[k : k + 2]):.4f}" for k in changes]
    projections = dual @ found.values[:, -1]
    learned = mean_interval(projections, together=len(found.decays))
    each = [Interval(*ends) for ends in zip(*learned, strict=True)]
    downhill = [below(interval, 0) for interval in each[:-1]]

    frame = pd.DataFrame({"beta": found.decays, "exact": map(exact_projection, found.decays)})
    frame[["estimated", "95% interval from", "to"]] = np.column_stack(learned)
    caption = (
        f"The component along the true gradient, which is 1 for that gradient itself and negative "
        f"for a step downhill. GPOMDP on {model.name}, with {seeds:,} seeds of {steps:,} steps."
    )
    turning = f"changes sign at beta {' and '.join(turns)}" if turns else "keeps its sign"
    of_plot = f"On {model.name}. Below 0, the estimate points downhill."
    lowest = int(learned.estimate[:-1].argmin())
    return Conclusion(
        "wrong-direction",
        claim="a small beta can point the estimate downhill, and one near 1 corrects it",
        criterion=(
            "the interval of the component along the true gradient lies above 0 at the largest "
            "beta, and below 0 at a smaller one"
        ),
        held=all_of([above(each[-1], 0), any_of(downhill)]),
        evidence=(
            f"its component along the true gradient is {each[lowest].estimate:.2f} at beta "
            f"{found.decays[lowest]:g} and {each[-1].estimate:.2f} at {found.decays[-1]:g}, and "
            f"the exact one {turning}"
        ),
        parts=[
            Table("wrong-direction", frame, caption, dict.fromkeys(frame.columns[1:], ".3f")),
            Plot("wrong direction", partial(_draw, curve, found.decays, learned), of_plot),
        ],
    )


def _draw(curve: np.ndarray, decays: np.ndarray, learned: Interval, ax: Axes) -> None:
    ax.axhline(0, color="0.6", linewidth=0.8)
    ax.plot(_CURVE, curve, color="black", label="exact beta-gradient", **canvas.EXACT)
    text, (colour,) = "mean of seeds, with its interval", canvas.colours(1)
    ax.errorbar(decays, learned.estimate, learned.margin, fmt="o", color=colour, label=text)
    ax.set(xlabel="beta", ylabel="component along the true gradient")
    canvas.legend(ax)
