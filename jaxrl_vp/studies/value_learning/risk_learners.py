"""Gosavi's B-1 and B-2 as printed, whose estimate of the mean freezes on the first rewards."""

from functools import partial
from typing import Any

import pandas as pd

from jaxrl_vp import problems
from jaxrl_vp.analysis import Findings, Plot, Table, compare, plots
from jaxrl_vp.analysis.statistics.intervals import Interval
from jaxrl_vp.engine import sweep
from jaxrl_vp.errors import check_number
from jaxrl_vp.exact.arguments import check_fully_observed
from jaxrl_vp.learners import VariancePenalizedQ, published
from jaxrl_vp.model import Model
from jaxrl_vp.studies.conclusion import Conclusion
from jaxrl_vp.studies.criteria import above, all_of
from jaxrl_vp.studies.subjects import amount, model_or
from jaxrl_vp.support.documents import percent

_OURS = "VariancePenalizedQ"
_MEANS = "exact mean", "estimated mean", "5th percentile", "95th"


def risk_learners(
    model: Model | None = None,
    penalty: float = 0.15,
    *,
    seeds: int = 1024,
    steps: int = 20_000,
    share: float = 0.95,
) -> Conclusion:
    """Test whether Gosavi's B-1 and B-2, as printed, find the optimal mean-variance policy.

    B-2 runs if the model has durations and B-1 if not, each beside `VariancePenalizedQ`.

    Args:
        model: A finite MDP or SMDP. By default both `gosavi-2` and `gosavi-smdp`.
        penalty: The weight of the variance in the score, mean - penalty * variance.
        seeds: The number of independent runs.
        steps: The number of transitions in each.
        share: The fraction of the seeds that must end on an optimal policy.

    Returns:
        The conclusion, with the table "risk-learners".
    """
    check_number("share", share, above=0, below=1)
    models = [model_or(model, "gosavi-2")] + [problems.load("gosavi-smdp")] * (model is None)
    names, rows, decisions, figures = [], [], [], []
    for each in models:
        check_fully_observed(each)
        name, printed = ("B-2", published.B2) if each.has_durations else ("B-1", published.B1)
        both: Any = {name: printed(penalty), _OURS: VariancePenalizedQ(penalty)}
        comparison = compare({key: sweep(each, both[key], seeds, steps) for key in both})
        names.append(name)
        rows += [_row(each, point) for point in comparison.points]
        decisions.append(above(_share_optimal(comparison.points[0]), share))
        of_mean = amount(comparison.points[0], "estimated mean").name
        draw = partial(plots.share_optimal, comparison, False)
        caption = f"{each.name}: the share of seeds whose policy is optimal, with its interval."
        figures.append(Plot(f"optimal seeds of {name}", draw, caption))
        draw = partial(plots.errors, comparison, of_mean)
        caption = f"{each.name}: the error in each learner's estimate of the mean."
        figures.append(Plot(f"estimated mean of {name}", draw, caption))

    frame = pd.DataFrame(rows, columns=["model", "learner", "optimal seeds", *_MEANS])
    caption = (
        f"Penalty {penalty:g}, with {seeds:,} seeds of {steps:,} steps. The estimated mean is the "
        "median over seeds. Step 5 of the paper updates that estimate with step sizes "
        "whose sum is finite, so it stays where the first few rewards put it."
    )
    formats: Any = {"optimal seeds": percent} | dict.fromkeys(_MEANS, ".4g")
    theirs, ours = (" and ".join(map(percent, frame["optimal seeds"][k::2])) for k in (0, 1))
    return Conclusion(
        "risk-learners",
        claim=f"the printed steps of {' and '.join(names)} find the optimal policy",
        criterion=f"the 95% interval of the share of optimal seeds lies above {percent(share)}",
        held=all_of(decisions),
        evidence=f"{theirs} of the seeds end on it, against {ours} under {_OURS}",
        parts=[Table("risk-learners", frame, caption, formats), *figures],
    )


def _share_optimal(point: Findings) -> Interval:
    return point["share optimal"].learned.at((-1, 0))


def _row(model: Model, point: Findings) -> tuple[Any, ...]:
    low, _, median, _, high = amount(point, "estimated mean").quantiles[:, -1, 0]
    best = amount(point, "policy mean").exact[-1, 0]
    learner = point.coords["learner"]
    return model.name, learner, _share_optimal(point).estimate, best, median, low, high
