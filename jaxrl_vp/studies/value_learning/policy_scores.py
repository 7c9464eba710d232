"""Gosavi's Table 2: every policy's mean, variance and score, and the misprint in Example II."""

from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from jaxrl_vp import exact, problems
from jaxrl_vp.analysis import Table, compare
from jaxrl_vp.analysis.statistics.intervals import Interval
from jaxrl_vp.engine import sweep
from jaxrl_vp.errors import InputError, check_number, unknown_name
from jaxrl_vp.exact.arguments import check_fully_observed
from jaxrl_vp.exact.display import policy_labels
from jaxrl_vp.learners import VariancePenalizedQ
from jaxrl_vp.model import Model
from jaxrl_vp.simulation import simulate
from jaxrl_vp.studies.conclusion import Conclusion
from jaxrl_vp.studies.criteria import all_of, within
from jaxrl_vp.studies.subjects import AMOUNTS, model_or
from jaxrl_vp.support.documents import percent

Printed = Mapping[str, Sequence[float]]

EXAMPLE_2: Printed = {
    "mean": (5.828571, 8.625000, 11.04000, 10.95000),
    "variance": (30.142041, 31.284375, 287.23840, 187.54750),
    "score": (1.307265, 3.932344, -32.04576, -17.182125),
}
EXAMPLE_1: Printed = {"mean": (5.828571, 5.64, 10.56, 9.666667)}
_PRINTED_PENALTY = 0.15
_LAST_DIGIT = 1e-6
_MOST_SHOWN = 8


class _Checked(NamedTuple):
    table: Table
    matches: np.ndarray  # for each printed number
    agrees: bool | None  # whether simulation does
    gap: float
    share_optimal: float


def policy_scores(
    model: Model | None = None,
    penalty: float = _PRINTED_PENALTY,
    *,
    printed: Printed | None = None,
    seeds: int = 64,
    steps: int = 100_000,
    tolerance: float = 0.02,
) -> Conclusion:
    """Check Gosavi's Table 2, which gives every policy's mean, variance and score.

    The study evaluates all deterministic policies exactly, simulates the best eight, and learns the
    best with `VariancePenalizedQ`.

    Args:
        model: A finite model with few enough policies to list. By default both of the paper's.
        penalty: The weight of the variance in the score, mean - penalty * variance.
        printed: Values to check to 0.000001. Under "mean", "variance" or "score", one for each
            policy, in the order of `exact.enumerate_policies`.
        seeds: The number of independent runs.
        steps: The number of transitions in each.
        tolerance: The largest error of simulation that passes, as a fraction of the largest exact
            value of the same quantity.

    Returns:
        The conclusion, with a table "policies of NAME" for each model.
    """
    check_number("tolerance", tolerance, above=0)
    check = partial(_check, seeds=seeds, steps=steps, tolerance=tolerance)
    is_papers = model is None and penalty == _PRINTED_PENALTY and printed is None
    model, misprint = model_or(model, "gosavi-2"), ""
    if is_papers:
        found = [check(model, penalty, EXAMPLE_2), check(problems.load("gosavi-1"), 0.0, EXAMPLE_1)]
        wrong = exact.enumerate_policies(problems.load("gosavi-2-as-printed"), penalty)
        values = np.column_stack([getattr(wrong, name) for name in AMOUNTS]).ravel()
        frame = found[0].table.frame
        frame.insert(3, "exact, misprinted", values)
        missed = np.sum(abs(values - frame["printed"]) > _LAST_DIGIT)
        misprint = f" ({missed} would not with the misprint)"
    else:
        found = [check(model, penalty, printed or {})]

    matches = np.concatenate([each.matches for each in found])
    parts: list[Any] = [each.table for each in found]
    if is_papers:
        parts.append(
            "Equation (4) prints the second row of P2 as (0.2, 0.8). Example I needs that, but "
            'Example II needs (0.1, 0.9). The column "exact, misprinted" keeps the printed row, '
            f"under which the best policy is ({policy_labels(model, wrong.best_policy[None])[0]})."
        )
    shares = " and ".join(dict.fromkeys(percent(each.share_optimal) for each in found))
    source = "Table 2, once its misprint is corrected," if is_papers else "enumeration"
    criterion = f"simulation is within {percent(tolerance)} of the largest value of each quantity"
    evidence = (
        f"simulation is within {percent(max(each.gap for each in found))}, and learning ends on "
        f"the best policy in {shares} of seeds"
    )
    if len(matches):
        criterion = f"every printed number is within 0.000001 of the exact one, and {criterion}"
        evidence = f"{matches.sum()} of {len(matches)} printed numbers match{misprint}, {evidence}"
    return Conclusion(
        "policy-scores",
        claim=f"{source} gives each policy's mean, variance and score",
        criterion=criterion,
        held=all_of([bool(matches.all()), *(each.agrees for each in found)]),
        evidence=evidence,
        parts=parts,
    )


def _check(
    model: Model, penalty: float, printed: Printed, seeds: int, steps: int, tolerance: float
) -> _Checked:
    check_fully_observed(model)
    every = exact.enumerate_policies(model, penalty)
    matches = _matches(every, printed)
    shown = np.sort(np.argsort(-every.score, kind="stable")[:_MOST_SHOWN])
    tables = np.eye(model.n_actions)[every.policies[shown]]
    simulation = simulate(model, tables, seeds, steps, penalty=penalty)
    run = sweep(model, VariancePenalizedQ(penalty), seeds, steps)
    optimal = compare(run).at()["share optimal"].learned.estimate[-1, 0]

    labels = policy_labels(model, every.policies[shown])
    frames, decisions, gaps = [], [], []
    for name in AMOUNTS if penalty else printed or ["mean"]:
        values, simulated = getattr(every, name)[shown], simulation.intervals[name]
        size = abs(values).max() or 1.0
        decisions.append(within(Interval(*(x - values for x in simulated[:3])), tolerance * size))
        gaps.append(abs(simulated.estimate - values).max() / size)
        learned = np.where(shown == every.score.argmax(), run.final[name].values.mean(), np.nan)
        columns: dict[str, Any] = {"policy": labels, "quantity": name}
        if name in printed:
            columns["printed"] = np.asarray(printed[name], float)[shown]
        columns |= {"exact": values, "simulated": simulated.estimate, "learned": learned}
        frames.append(pd.DataFrame(columns))
    frame = pd.concat(frames).sort_index(kind="stable").reset_index(drop=True)
    caption = (
        f"{model.name} at penalty {penalty:g}, with {seeds:,} seeds of {steps:,} steps. A policy "
        'lists the action of each state. "Learned" is the mean of VariancePenalizedQ\'s own '
        "estimates, on the rows of the best policy."
    ) + " Costs are negative rewards." * model.costs
    formats: Any = dict.fromkeys(["printed", "exact", "exact, misprinted"], ".6f")
    formats |= dict.fromkeys(["simulated", "learned"], ".3f")
    table = Table(f"policies of {model.name}", frame, caption, formats)
    return _Checked(table, matches, all_of(decisions), max(gaps), optimal)


def _matches(every: exact.Enumeration, printed: Printed) -> np.ndarray:
    for name, values in printed.items():
        if name not in AMOUNTS:
            raise InputError(unknown_name("printed quantity", name, AMOUNTS))
        if np.shape(values) != (count := len(every.policies),):
            raise InputError(f"printed[{name!r}] needs one number for each of {count:,} policies")
    errors = [getattr(every, name) - np.asarray(values) for name, values in printed.items()]
    return abs(np.ravel(errors)) <= _LAST_DIGIT
