"""Bartlett and Baxter's section 2: TD(1) evaluates the best policy, and prefers a worse one."""

from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from jaxrl_vp import exact, policies, problems
from jaxrl_vp.analysis import Findings, Plot, Table, compare, plots
from jaxrl_vp.analysis.plots import canvas
from jaxrl_vp.analysis.statistics.intervals import Interval
from jaxrl_vp.engine import sweep
from jaxrl_vp.errors import check_number
from jaxrl_vp.learners import OLPOMDP, LinearTD
from jaxrl_vp.model import Model
from jaxrl_vp.studies.conclusion import Conclusion
from jaxrl_vp.studies.criteria import above, all_of, within
from jaxrl_vp.studies.subjects import model_or, without_durations
from jaxrl_vp.support.documents import percent
from jaxrl_vp.targets import Target


def td_counterexample(
    model: Model | None = None,
    features: Any = None,
    discount: float = 0.5,
    *,
    own_reward: bool | None = None,
    seeds: int = 512,
    steps: int = 100_000,
    tolerance: float = 0.01,
) -> Conclusion:
    """Test whether TD(1) prefers a worse policy than OLPOMDP finds with the same features.

    This is the example in section 2 of Bartlett and Baxter. TD(1) evaluates the optimal policy with
    linear features, and the policy that is greedy for its limit is then scored exactly.

    Args:
        model: A finite model with no durations. By default `two-state`.
        features: Shaped (state, feature). By default the paper's, or one-hot on your own model.
        discount: The discount of TD(1).
        own_reward: As in `LinearTD`. By default true for the paper's model only, since it suits
            rewards that depend on the state of arrival alone.
        seeds: The number of independent runs.
        steps: The number of transitions in each.
        tolerance: The largest error of TD's weights that passes, as a fraction of the largest.

    Returns:
        The conclusion, with the tables "td weights" and "td policies".
    """
    if model is None and features is None:
        features = problems.features("two-state")
    own_reward = model is None if own_reward is None else own_reward
    model = without_durations(model_or(model, "two-state"), "TD")
    check_number("tolerance", tolerance, above=0)
    best = exact.solve(model)
    watched = np.eye(model.n_actions)[best.policy]
    limit = exact.td_fixed_point(model, features, watched, discount, 1.0, own_reward=own_reward)
    greedy = float(exact.evaluate(model, limit.greedy).mean)
    is_worse = bool(best.mean - greedy > 1e-9 * abs(model.outcomes.reward).max())

    learner = LinearTD(features, watched, discount, trace_decay=1.0, own_reward=own_reward)
    size = abs(limit.weights).max() or 1.0
    target = Target("weights", limit.weights, size)
    td = compare(sweep(model, learner, seeds, steps), tolerance=tolerance, targets=target).at()
    weights = td["weights"]
    converges = within(weights.decisive_bias.at(-1), weights.tolerance)

    ascent = compare(sweep(model, OLPOMDP(policies.Softmax(features)), seeds, steps)).at()
    scores, sign = ascent[str(ascent.answer)], -1 if model.costs else 1
    estimate, *ends = (sign * (each + scores.exact)[-1, 0] for each in scores.decisive_bias)
    earned = Interval(estimate, min(ends), max(ends))

    by_weight = {
        "feature": np.arange(len(limit.weights)),
        "exact": limit.weights,
        "learned": weights.learned.estimate[-1],
    }
    means = {"optimal": best.mean, "greedy for TD(1)'s limit": greedy, "OLPOMDP's": estimate}
    by_policy = {"policy": list(means)} | best.shown(mean=np.array(list(means.values())))
    run = f"TD(1)'s weights on {model.name} at discount {discount:g}: means of {seeds:,} seeds"
    of_ascent = "OLPOMDP, with the same features. The bound is the optimum of all policies."
    return Conclusion(
        "td-counterexample",
        claim="TD(1) can learn to prefer a worse policy than OLPOMDP finds with the same features",
        criterion=(
            f"TD's mean weights end within {percent(tolerance)} of its limit, the greedy policy of "
            "that limit is not optimal, and OLPOMDP's policies earn more than it does"
        ),
        held=all_of([converges, is_worse, above(earned, greedy)]),
        evidence=(
            f"TD's weights end within {percent(abs(weights.bias.estimate[-1]).max() / size)} of a "
            f"limit whose greedy policy earns {greedy:.4g}, while OLPOMDP earns {estimate:.4g} "
            f"and the optimum {best.mean:.4g}"
        ),
        parts=[
            Table("td weights", pd.DataFrame(by_weight), f"{run} of {steps:,} steps."),
            Table("td policies", pd.DataFrame(by_policy), "Each policy's long-run average."),
            Plot("td weights", partial(plots.curves, td, "weights"), "TD(1) on the best policy."),
            Plot("olpomdp beside td", partial(_draw, ascent, sign * greedy), of_ascent),
        ],
    )


def _draw(ascent: Findings, greedy: float, ax: Axes) -> None:
    plots.curves(ascent, ax=ax)
    ax.axhline(greedy, color=canvas.colours(2)[1], label="greedy for TD(1)'s limit")
    canvas.legend(ax)
