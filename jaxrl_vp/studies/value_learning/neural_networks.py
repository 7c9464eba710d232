"""Gosavi's conjecture that model building stabilises a network, judged by `neural_experiment`."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from jaxrl_vp.analysis import Plot, Table
from jaxrl_vp.analysis.plots import canvas
from jaxrl_vp.analysis.statistics.intervals import Interval
from jaxrl_vp.errors import check_count
from jaxrl_vp.model import Model
from jaxrl_vp.studies.conclusion import Conclusion
from jaxrl_vp.studies.criteria import above, all_of, any_of, below
from jaxrl_vp.studies.subjects import model_or, without_durations
from jaxrl_vp.studies.value_learning import neural_experiment
from jaxrl_vp.studies.value_learning.neural_experiment import BASELINE, Task

_JUDGED = "wobble", "error"


def neural_networks(
    model: Model | None = None,
    discount: float | None = 0.8,
    *,
    seeds: int | None = None,
    steps: int | None = None,
    step_sizes: Sequence[float] = neural_experiment.STEP_SIZES,
    **options: Any,
) -> Conclusion:
    """Test Gosavi's conjecture that model building stabilises a network of Q-values.

    Networks with and without a learned model are tuned over the same step sizes, and then compared
    on fresh seeds. `neural_experiment` gives the runs themselves.

    Args:
        model: A finite MDP. By default three problems, of 2 to 1,000 states.
        discount: The discount on a model of your own. None is average reward.
        seeds: The number of runs that are reported. An eighth as many again tune the step size.
            By default each problem's own number, or 64 on your model.
        steps: The transitions in a run. By default each problem's own, or 100,000 on your model.
        step_sizes: The step sizes to tune over.
        **options: `hidden`, the widths of the network's layers, and any option of `sweep`.

    Returns:
        The conclusion, with the table "neural-networks".
    """
    if model is None:
        tasks = neural_experiment.default_tasks()
    else:
        model = without_durations(model_or(model, ""), "A-1 and A-2")
        tasks = [Task(model.name, model, discount, 100_000, 8, 64)]
    if seeds is not None:
        seeds = check_count("seeds", seeds, at_least=2)
        tasks = [each._replace(seeds=seeds, tuning_seeds=max(seeds // 8, 2)) for each in tasks]
    if steps is not None:
        tasks = [each._replace(steps=steps) for each in tasks]
    runs = neural_experiment.run(tasks, step_sizes, **options)
    return judge(neural_experiment.summary(runs))


def judge(summary: pd.DataFrame) -> Conclusion:
    """Decide the claim from `neural_experiment.summary`."""
    decisions, clauses = [], []
    for problem, rows in summary.groupby("problem", sort=False):
        by_learner = rows.set_index(["learner", "measure"])
        builders = [name for name in rows["learner"].unique() if name != BASELINE]
        decisions.append(any_of(_is_steadier(by_learner.loc[name]) for name in builders))
        means = rows.pivot(index="learner", columns="measure", values="mean")
        ratios = means.loc[builders] / means.loc[BASELINE]
        best = ratios.sort_values("wobble").iloc[0]
        clauses.append(f"{best['wobble']:.2f} and {best['error']:.2f} on {problem}")

    caption = (
        "Error is the RMS distance of the Q-values from the exact ones over the last tenth of a "
        "run, and wobble their RMS change over a hundredth. Regret is the last policy's. Each "
        "learner's step size was tuned over the same values, on other seeds. A gap is the paired "
        f"difference from {BASELINE}, and the 95% intervals are simultaneous."
    )
    formats: Any = dict.fromkeys(["mean", "gap", "low", "high"], ".3g")
    reading = "Left of 1, model building does better."
    figures = [Plot(f"network {k}", partial(_draw, summary, k), reading) for k in _JUDGED]
    return Conclusion(
        "neural-networks",
        claim="model building stabilises a network of Q-values, at no cost in error",
        criterion=(
            "on every problem, for some model-building learner, the interval of the gap in wobble "
            "lies below 0, that of the gap in error does not lie above 0, and no seed overflows"
        ),
        held=all_of(decisions),
        evidence=(
            "as multiples of the model-free learner's, the most stable model-building one's "
            f"wobble and error are {'; '.join(clauses)}"
        ),
        parts=[Table("neural-networks", summary, caption, formats), *figures],
    )


def _is_steadier(rows: pd.DataFrame) -> bool | None:
    wobble, error = (Interval(*rows.loc[name, ["gap", "low", "high"]]) for name in _JUDGED)
    return all_of([below(wobble, 0), not above(error, 0), not rows["overflowed"].any()])


def _draw(summary: pd.DataFrame, measure: str, ax: Axes) -> None:
    rows = summary[summary["measure"] == measure]
    baseline = rows[rows["learner"] == BASELINE].set_index("problem")["mean"]
    builders = list(rows[rows["learner"] != BASELINE].groupby("learner", sort=False))
    places = np.arange(len(baseline))
    colours = canvas.colours(len(builders))
    for k, (name, own) in enumerate(builders):
        ratio = 1 + own["gap"] / baseline.values
        margin = (own["high"] - own["gap"]) / baseline.values
        shift = 0.2 * (k - (len(builders) - 1) / 2)
        ax.errorbar(ratio, places + shift, xerr=margin, fmt="o", color=colours[k], label=name)
    ax.axvline(1, color="black", **canvas.EXACT)
    ax.set_yticks(places, [canvas.plain(each) for each in baseline.index])
    ax.set(xlabel=f"{measure}, over the {BASELINE} learner's", ylim=(len(places) - 0.5, -1))
    canvas.legend(ax)
