"""Bartlett and Baxter's trade of bias for variance.

Theorem 5 bounds || beta * beta-gradient - gradient || by C tau (1 - beta), and the variance of the
estimate after T steps is said to scale as 1 / (T (1 - beta)^2). Neither constant is given, so what
can be tested is the exponents.
"""

from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from numpy.typing import ArrayLike

from jaxrl_vp.analysis import Plot, Table
from jaxrl_vp.analysis.plots import canvas
from jaxrl_vp.errors import check_number
from jaxrl_vp.exact import gradient_bias, variance_law
from jaxrl_vp.model import Model
from jaxrl_vp.studies.conclusion import Conclusion
from jaxrl_vp.studies.criteria import all_of
from jaxrl_vp.studies.policy_gradient.estimates import estimate
from jaxrl_vp.studies.subjects import model_or, policy_or_papers

_PAPERS_PARAMS = (1.0, -1.0), (1.0, -1.0)
_FEWEST_SEEDS = 200  # with fewer, chance alone moves an exponent by about the default tolerance


def bias_variance(
    model: Model | None = None,
    policy: Any = None,
    params: Any = None,
    *,
    trace_decays: ArrayLike = (0, 0.4, 0.6, 0.8, 0.9, 0.95, 0.98, 0.99),
    seeds: int = 512,
    steps: int = 20_000,
    tolerance: float = 0.2,
) -> Conclusion:
    """Test how the bias and variance of the gradient estimate depend on the trace decay, beta.

    Bartlett and Baxter's Theorem 5 has the bias fall as 1 - beta, and they say that the variance
    after T steps grows as 1 / (T (1 - beta)^2). Both laws are about beta near 1 and long runs. So
    the exponents of 1 - beta are measured between the two largest trace decays, and that of T over
    the last decade of steps.

    Args:
        model: A finite model. By default `three-state`.
        policy: By default a softmax, of the features on `three-state` and tabular elsewhere.
        params: Where the gradient is taken. On your own model, by default the policy's start.
        trace_decays: Two or more values of beta.
        seeds: The number of independent runs.
        steps: The number of transitions in each.
        tolerance: How far a measured exponent may lie from the paper's.

    Returns:
        The conclusion, with the table "bias-variance".
    """
    check_number("tolerance", tolerance, above=0)
    if model is None and policy is None and params is None:
        params = np.array(_PAPERS_PARAMS)
    policy, model = policy_or_papers(model, policy), model_or(model, "three-state")
    found = estimate(model, policy, params, trace_decays, seeds, steps)
    bias = gradient_bias(model, policy, found.params, found.decays)
    variance = found.values.var(axis=-1, ddof=1).sum(axis=-1)  # (decay, step)
    over_law = variance / variance_law(found.steps, found.decays[:, None])
    room, late = 1 - found.decays, 10 * found.steps >= steps

    in_decay = _exponent(room[-2:], variance[-2:, -1])
    in_steps = _exponent(found.steps[late], variance[-1, late])
    scales = abs(in_decay + 2) <= tolerance and abs(in_steps + 1) <= tolerance
    if np.isfinite(bias.mixing_time):
        of_bias = _exponent(room[-2:], (bias.ratio * room)[-2:])
        is_bounded: bool | None = of_bias >= 1 - tolerance
        said_of_bias = (
            f"the left side of Theorem 5 falls as (1 - beta)^{of_bias:.2f}, with a ratio that "
            f"peaks at {bias.ratio.max():.2g}"
        )
    else:
        is_bounded, said_of_bias = None, "Theorem 5 does not apply to a chain that never mixes"

    size = np.linalg.norm(found.true)
    errors = found.values[:, -1] - found.true[:, None]
    frame = pd.DataFrame(
        {
            "beta": found.decays,
            "exact bias": bias.distance / size,
            "standard deviation": np.sqrt(variance[:, -1]) / size,
            "RMS error": np.sqrt((errors**2).sum(axis=1).mean(axis=-1)) / size,
            "Theorem 5's ratio": bias.ratio,
            "variance over law": over_law[:, -1],
        }
    )
    caption = (
        f"GPOMDP on {model.name}, with {seeds:,} seeds of T = {steps:,} steps. The mixing time "
        f"tau is {bias.mixing_time:g}. Bias, deviation and error are relative to the gradient's "
        "norm. The ratio is the left side of Theorem 5 over tau (1 - beta), and the law is "
        "1 / (T (1 - beta)^2)."
    )
    of_trade = f"The best beta balances bias against variance, here after {steps:,} steps."
    of_law = "Where the law holds, the lines are flat in T and converge as beta nears 1."
    return Conclusion(
        "bias-variance",
        claim="the bias falls as 1 - beta, and the variance grows as 1 / (T (1 - beta)^2)",
        criterion=(
            f"between the two largest betas the exponent of 1 - beta is at least {1 - tolerance:g} "
            f"for the left side of Theorem 5 and within {tolerance:g} of -2 for the variance, and "
            f"over the last decade of steps that of T is within {tolerance:g} of -1"
        ),
        held=all_of([is_bounded, scales if seeds >= _FEWEST_SEEDS else None]),
        evidence=(
            f"{said_of_bias}, and the variance goes as (1 - beta)^{in_decay:.2f} "
            f"T^{in_steps:.2f} over {seeds:,} seeds"
        ),
        parts=[
            Table("bias-variance", frame, caption, dict.fromkeys(frame.columns[1:], ".3g")),
            Plot("bias and deviation", partial(_draw_trade, frame), of_trade),
            Plot("variance law", partial(_draw_law, found.decays, found.steps, over_law), of_law),
        ],
    )


@np.errstate(all="ignore")
def _exponent(x: np.ndarray, y: np.ndarray) -> float:
    """The least-squares slope on logarithmic axes; NaN if a value is 0."""
    centred = np.log(x) - np.log(x).mean()
    return float(centred @ np.log(y) / (centred @ centred))


def _draw_trade(frame: pd.DataFrame, ax: Axes) -> None:
    horizon = 1 / (1 - frame["beta"])
    for name, mark, colour in zip(frame.columns[1:3], "os", canvas.colours(2), strict=True):
        ax.plot(horizon, frame[name], f"{mark}-", color=colour, label=name)
    ax.plot(horizon, frame["RMS error"], color="black", label="RMS error", **canvas.EXACT)
    canvas.log_scale(ax, "x")
    canvas.log_scale(ax, "y")
    ax.set_xticks(horizon, [f"{each:g}" for each in frame["beta"]])
    ax.set(xlabel="beta, spaced by log 1 / (1 - beta)", ylabel="relative to the gradient's norm")
    canvas.legend(ax)


def _draw_law(decays: np.ndarray, steps: np.ndarray, over_law: np.ndarray, ax: Axes) -> None:
    for decay, line, colour in zip(decays, over_law, canvas.colours(len(decays)), strict=True):
        filled = steps * (1 - decay) >= 5  # the trace has had time to fill
        ax.plot(steps[filled], line[filled], ".-", color=colour, label=f"beta {decay:g}")
    canvas.log_scale(ax, "x")
    ax.set(xlabel="steps T", ylabel="variance times T (1 - beta)^2", ylim=(0, None))
    canvas.legend(ax, beside=True)
