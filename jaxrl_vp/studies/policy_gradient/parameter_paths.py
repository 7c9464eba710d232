"""Bartlett and Baxter's Theorem 6: OLPOMDP follows d theta / dt = beta-gradient - lambda theta."""

from collections.abc import Mapping
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from jaxrl_vp.analysis import Findings, Plot, Table, compare, plots
from jaxrl_vp.analysis.statistics.intervals import Interval, mean_interval
from jaxrl_vp.analysis.targets.parameters import Parameters
from jaxrl_vp.engine import sweep
from jaxrl_vp.errors import InputError, check_count, check_number
from jaxrl_vp.exact import equilibria
from jaxrl_vp.learners import published
from jaxrl_vp.model import Model
from jaxrl_vp.schedules import Polynomial
from jaxrl_vp.studies.conclusion import Conclusion
from jaxrl_vp.studies.criteria import all_of
from jaxrl_vp.studies.subjects import BAND, model_or, policy_or_papers
from jaxrl_vp.support.documents import percent

_PAPERS_STARTS = {"A": (1, 1), "B": (2, -2), "C": (-3, 1), "D": (-3, -3)}  # action 1's weights
_COARSER = 4
_FOLLOWED = 128  # seeds of each start whose equilibrium is found
_COLUMNS = "start", "first step", "steps", "gap", "stable ends", "end offset", "end spread"


def parameter_paths(
    model: Model | None = None,
    policy: Any = None,
    starts: Mapping[str, Any] | None = None,
    *,
    trace_decay: float = 0.8,
    weight_decay: float = 0.02,
    step_size: float = 0.02,
    seeds: int = 1024,
    steps: int = 100_000,
    tolerance: float = 0.02,
) -> Conclusion:
    """Test Bartlett and Baxter's Theorem 6: that OLPOMDP follows an ODE to a stable equilibrium.

    The mean parameters of `published.OLPOMDP` are compared with the solution of

        d params / dt = beta-gradient - weight_decay * params

    Args:
        model: A finite model. By default `three-state`, from four starts.
        policy: By default a softmax, of the features on `three-state` and tabular elsewhere.
        starts: Initial parameters by label. On your own model, by default the policy's own.
        trace_decay: The paper's beta.
        weight_decay: The paper's lambda, which must be positive.
        step_size: The first step size. It falls as 1 / t, to an eleventh of that at the end. The
            default suits rewards of about 1.
        seeds: The number of independent runs.
        steps: The number of transitions in each.
        tolerance: The largest gap that passes, as a fraction of the path's largest norm.

    Returns:
        The conclusion, with the table "parameter-paths".
    """
    check_number("weight_decay", weight_decay, above=0)
    check_number("step_size", step_size, above=0)
    check_number("tolerance", tolerance, above=0)
    steps = check_count("steps", steps, at_least=10 * _COARSER)
    if starts is None and model is None and policy is None:
        starts = {label: np.outer(each, [1.0, -1.0]) for label, each in _PAPERS_STARTS.items()}
    if starts is not None and not (isinstance(starts, Mapping) and starts):
        raise InputError("starts must be a dict with params for each of one or more labels")
    starts = dict(starts or {"default": None})
    policy, model = policy_or_papers(model, policy), model_or(model, "three-state")

    def run(starts: dict[str, Any], factor: int) -> list[Findings]:
        schedule = Polynomial(factor * step_size, offset=steps / factor / 10 - 1)
        learner = published.OLPOMDP(policy, None, trace_decay, weight_decay, schedule)
        result = sweep(model, learner, seeds, steps // factor, grid={"params": starts})
        return compare(result, curve_seeds=2, paths=True).points

    first = next(iter(starts))
    points, coarse = run(starts, 1), run({first: starts[first]}, _COARSER)
    assessed = [_assess(model, each, tolerance) for each in points + coarse]
    rows, decisions = zip(*assessed, strict=True)
    frame = pd.DataFrame(rows, columns=_COLUMNS)
    caption = (
        f"{model.name} at beta {trace_decay:g} and weight decay {weight_decay:g}, with {seeds:,} "
        "seeds from each start. The gap is the largest distance of their mean from the ODE's path. "
        f"For up to {_FOLLOWED} seeds, offset and spread are the mean and RMS distance of the last "
        "parameters from the equilibrium that they lead to. All three are relative to the path's "
        f"largest norm. The last row covers the same time in steps {_COARSER} times as large."
    )
    parts: list[Any] = [
        Table("parameter-paths", frame, caption, dict.fromkeys(_COLUMNS[3:], percent)),
        Plot("parameter paths", partial(plots.paths, points[0]), f"From start {first}: {BAND}"),
    ]
    if plots.flows.sharing_a_field(points):
        caption = (
            "Some seeds from each start, over the exact field of the ODE. In a softmax, "
            "params(k, a) weighs feature or observation k for action a."
        )
        parts.append(Plot("gradient field", partial(plots.gradient_field, points), caption))
    judged = frame[:-1]
    return Conclusion(
        "parameter-paths",
        claim="OLPOMDP follows the ODE of Theorem 6 to a stable equilibrium",
        criterion=(
            f"from every start the gap and the end offset are within {percent(tolerance)}, and "
            "every equilibrium that is reached is stable"
        ),
        held=all_of(decisions[:-1]),
        evidence=(
            f"the seeds' mean is up to {percent(judged['gap'].max())} from the path, and ends "
            f"at most {percent(judged['end offset'].max())} from equilibria, of which "
            f"{percent(judged['stable ends'].mean())} are stable"
        ),
        parts=parts,
    )


def _assess(model: Model, point: Findings, tolerance: float) -> tuple[tuple[Any, ...], bool | None]:
    params, learner, path = Parameters.of(point.case), point.case.learner, point.path
    if point.overflowed:
        raise InputError(f"{len(point.overflowed):,} seeds overflowed: give a smaller step_size")
    if params is None or path is None:
        raise InputError(f"the ODE cannot be solved here. {' '.join(point.notes)}")
    ends = params.series.values[-1].T[:_FOLLOWED]
    found = equilibria(
        model, params.policy, params.tree(ends), learner.trace_decay, learner.weight_decay
    )
    if not (settled := found.index >= 0).any():
        raise InputError("the ODE reaches no equilibrium: give a larger weight_decay")
    stable = np.count_nonzero(found.stable[found.index[settled]]) / len(ends)
    size = np.linalg.norm(path.quantity.exact, axis=1).max() or 1.0
    rests = params.rows(found.params)[found.index[settled]]
    offsets = ends[settled] - rests
    offset = mean_interval(offsets.T, together=ends.shape[1])
    spread = np.sqrt((offsets**2).sum(axis=1).mean())

    follows, arrives = (
        _is_short(each, tolerance * size) for each in (path.quantity.decisive_bias, offset)
    )
    left_to_go = np.linalg.norm(path.quantity.exact[-1] - rests.mean(axis=0))
    if not arrives and left_to_go > tolerance * size:
        arrives = None  # the run is too short for the ODE itself to arrive
    run = point.coords["params"], learner.step_size.scale, point.case.final.attrs["steps"]
    row = *run, path.gap, stable, np.linalg.norm(offset.estimate) / size, spread / size
    return row, all_of([bool(stable == 1), follows, arrives])


def _is_short(vectors: Interval, limit: float) -> bool | None:
    """An excess that the noise of the seeds' mean could explain decides nothing."""
    if np.linalg.norm(vectors.estimate, axis=-1).max() <= limit:
        return True
    least = np.fmax(abs(vectors.estimate) - vectors.margin, 0)
    return False if np.linalg.norm(least, axis=-1).max() > limit else None
