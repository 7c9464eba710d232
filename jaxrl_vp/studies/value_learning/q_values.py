"""Gosavi's Table 1: the Q-values that A-1 and A-2 are said to reach in 100 iterations."""

from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from jaxrl_vp.analysis import Plot, Quantity, Table, compare, plots
from jaxrl_vp.engine import Record, sweep
from jaxrl_vp.errors import check_count
from jaxrl_vp.learners import ModelBuildingQ
from jaxrl_vp.model import Model
from jaxrl_vp.studies.conclusion import Conclusion
from jaxrl_vp.studies.criteria import all_of, within
from jaxrl_vp.studies.subjects import amount, model_or, printed_learners
from jaxrl_vp.support.documents import percent

PRINTED = {
    "A-1": {
        "printed value iteration": (44.84667, 53.03333, 51.86667, 49.28000),
        "printed A-1": (42.668598, 50.959958, 49.230419, 46.284741),
    },
    "A-2": {"printed A-2": (2.70674, 10.98493, 9.581180, 6.672185)},
}
_PRINTED_DISCOUNT = 0.8
_OURS = "ModelBuildingQ"


def q_values(
    model: Model | None = None,
    discount: float = _PRINTED_DISCOUNT,
    *,
    seeds: int = 256,
    steps: int = 100_000,
    stated_steps: int = 100,
    tolerance: float = 0.1,
) -> Conclusion:
    """Test Gosavi's Table 1: that A-1 and A-2 come near the exact Q-values in 100 steps.

    Both run as printed, beside `ModelBuildingQ`.

    Args:
        model: A finite MDP. By default the paper's Example I.
        discount: The discount of A-1. A-2 maximises the average reward.
        seeds: The number of independent runs.
        steps: The number of transitions in each.
        stated_steps: The number of steps that is claimed to be enough.
        tolerance: The largest error that passes, as a fraction of the largest exact Q-value, or for
            average reward of their range. The paper's printed values are within the default.

    Returns:
        The conclusion, with the tables "q-values of A-1" and "q-values of A-2".
    """
    printed = PRINTED if model is None and discount == _PRINTED_DISCOUNT else {}
    model, steps = model_or(model, "gosavi-1"), check_count("steps", steps)
    stated_steps = check_count("stated_steps", stated_steps, at_most=steps)
    record = [*Record().at(steps), stated_steps]

    tables, figures, decisions, errors = [], [], [], []
    for name, learner in printed_learners(model, discount).items():
        is_discounted = name == "A-1"
        both = {name: learner, _OURS: ModelBuildingQ(discount if is_discounted else None)}
        runs = {key: sweep(model, each, seeds, steps, record=record) for key, each in both.items()}
        comparison = compare(runs, tolerance=tolerance, paths=False)
        theirs, ours = (amount(point, "q") for point in comparison.points)
        stated = int(np.searchsorted(theirs.steps, stated_steps))
        sizes = _sizes(theirs, is_discounted)
        decisions.append(within(theirs.decisive_bias.at(stated), tolerance * sizes))

        readings = (theirs, stated), (theirs, -1), (ours, -1)
        errors.append([_error(q, at, sizes) for q, at in readings])
        titles = f"{name} at {stated_steps:,}", f"{name} at {steps:,}", _OURS
        offset = 0.0 if is_discounted or not printed else _offset(model, theirs)
        columns = {"pair": theirs.entries, "exact": theirs.exact[-1] + offset}
        columns |= printed.get(name, {})
        for title, (q, at) in zip(titles, readings, strict=True):
            columns[title] = q.learned.estimate[at] + offset
        aim = f"discount {discount:g}" if is_discounted else "average reward"
        caption = (
            f"Q-values of {model.name} at {aim}. Learned ones are means of {seeds:,} seeds, after "
            f"the steps given; {_OURS} ran for {steps:,}."
        ) + " Each seed's are shifted to the same additive constant." * (not is_discounted)
        formats: Any = dict.fromkeys(columns, ".8g") | dict.fromkeys(titles, ".5g")
        tables.append(Table(f"q-values of {name}", pd.DataFrame(columns), caption, formats))
        caption = f"The error of the Q-values at {aim}: {name} as printed, and {_OURS}."
        draw = partial(plots.errors, comparison, theirs.name)
        figures.append(Plot(f"errors of {name}", draw, caption))

    early, late, recommended = (" and ".join(each) for each in zip(*errors, strict=True))
    return Conclusion(
        "q-values",
        claim=f"A-1 and A-2 come near the exact Q-values in {stated_steps:,} steps",
        criterion=(
            f"every mean Q-value is then within {percent(tolerance)} of the largest exact one, or "
            "for average reward of their range"
        ),
        held=all_of(decisions),
        evidence=(
            f"their means are off by up to {early} then, and by {late} after {steps:,} steps, "
            f"where {_OURS} is off by {recommended}"
        ),
        parts=[*tables, *figures],
    )


def _sizes(q: Quantity, is_discounted: bool) -> np.ndarray:
    """The claim's own scale at each entry that is judged, and NaN at the others."""
    judged = ~np.isnan(q.tolerance)
    exact = q.exact[-1, judged if judged.any() else ~judged]
    return np.where(judged, (abs(exact).max() if is_discounted else np.ptp(exact)) or 1.0, np.nan)


def _error(q: Quantity, at: int, sizes: np.ndarray) -> str:
    shares = abs(q.bias.estimate[at]) / sizes
    return "an unknown amount" if np.isnan(shares).all() else percent(np.nanmax(shares))


def _offset(model: Model, q: Quantity) -> float:
    """A-2 fixes the free constant so that Q(i*, a*) is that pair's expected reward."""
    paid = model.outcomes.probability * model.outcomes.reward
    return paid[model.pair == 0].sum() - q.exact[-1, 0]
