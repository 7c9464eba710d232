"""Gosavi's A-1 and A-2 follow their mean ODE, so it is the step sizes that make them slow."""

from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from jaxrl_vp import exact
from jaxrl_vp.analysis import Findings, Plot, Table, compare, plots
from jaxrl_vp.analysis.statistics.quantities import worst_entries
from jaxrl_vp.engine import sweep
from jaxrl_vp.errors import InputError, check_count, check_number
from jaxrl_vp.learners import published
from jaxrl_vp.model import Model
from jaxrl_vp.studies.conclusion import Conclusion
from jaxrl_vp.studies.criteria import all_of, within
from jaxrl_vp.studies.subjects import BAND, amount, model_or, printed_learners
from jaxrl_vp.support.documents import percent


def q_paths(
    model: Model | None = None,
    discount: float = 0.8,
    *,
    seeds: int = 512,
    steps: int = 100_000,
    tolerance: float = 0.02,
) -> Conclusion:
    """Test whether the mean Q-values of Gosavi's A-1 and A-2 follow their mean ODE.

    The ODE describes small steps, so the verdict is on the last decade of the run.

    Args:
        model: A finite MDP. By default the paper's Example I.
        discount: The discount of A-1. A-2 maximises the average reward.
        seeds: The number of independent runs.
        steps: The number of transitions in each.
        tolerance: The largest gap that passes, as a fraction of the ODE's largest Q-value.

    Returns:
        The conclusion, with the table "q-paths".
    """
    model, steps = model_or(model, "gosavi-1"), check_count("steps", steps)
    check_number("tolerance", tolerance, above=0)
    rows, decisions, figures = [], [], []
    for name, learner in printed_learners(model, discount).items():
        point = compare(sweep(model, learner, seeds, steps)).at()
        path = _path(point)
        late = 10 * path.steps >= steps
        size = abs(path.exact).max() or 1.0
        decisions.append(within(path.decisive_bias.at(late), tolerance * size))
        gaps = abs(path.bias.estimate).max(axis=1) / size
        sums = exact.summed_step_sizes(learner.fast, [100, steps])
        rows.append([name, gaps.max(), gaps[late].max(), *sums])
        caption = f"{name} on {model.name}: {BAND}"
        figures.append(Plot(f"path of {name}", partial(_draw, point), caption))

    formats: Any = {"gap, whole run": percent, "gap, last decade": percent}
    formats |= {"sum of mu to step 100": ".1f", "to the last step": ".1f"}
    frame = pd.DataFrame(rows, columns=["learner", *formats])
    caption = (
        f"{model.name}, {seeds:,} seeds of {steps:,} steps. A gap is the largest distance of a "
        "mean Q-value from the ODE's, over the ODE's largest Q-value. The sum of the step sizes mu "
        "is the ODE's time, which all pairs share, and it grows only as the square of log(steps)."
    )
    gaps = " and ".join(map(percent, frame["gap, last decade"]))
    return Conclusion(
        "q-paths",
        claim="A-1 and A-2 follow their mean ODE",
        criterion=f"both gaps are within {percent(tolerance)} over the last decade of steps",
        held=all_of(decisions),
        evidence=f"over the last decade of steps the largest gaps from it are {gaps}",
        parts=[Table("q-paths", frame, caption, formats), *figures],
    )


def _draw(point: Findings, ax: Axes) -> None:
    plots.paths(point, ax)
    if isinstance(point.case.learner, published.A1):  # A-2's limit has a constant of its own
        q = amount(point, "q")
        limits = q.exact[-1, worst_entries(_path(point), 6)]
        colours = plots.canvas.colours(len(limits))
        ax.scatter(np.full(len(limits), q.steps[-1]), limits, c=colours, marker="<")
        ax.plot([], [], "<", color="black", label="exact")
        plots.canvas.legend(ax)


def _path(point: Findings) -> Any:
    if point.path is None:
        raise InputError(f"the mean ODE cannot be solved here. {' '.join(point.notes)}")
    return point.path.quantity
