"""A sweep, checked and traced, but not yet run."""

from dataclasses import dataclass
from functools import cache, cached_property
from typing import Any

import numpy as np

from jaxrl_vp.engine.planning import keys
from jaxrl_vp.engine.planning.grid import GridAxis
from jaxrl_vp.engine.planning.recording import Record
from jaxrl_vp.engine.planning.structure import separate
from jaxrl_vp.engine.planning.tracing import Traced, trace
from jaxrl_vp.envs.simulator import as_environment, most_successors
from jaxrl_vp.model import Model
from jaxrl_vp.protocols import Environment
from jaxrl_vp.results import Point


@dataclass(frozen=True)
class Plan:
    """All that a sweep is to do."""

    axes: list[GridAxis]
    points: list[Point]
    environments: list[Environment]  # these two have an entry for each point
    traced: list[Traced]
    seeds: range
    steps: int
    root_seed: int
    dtype: np.dtype
    record: Record | None

    @cached_property
    def origins(self) -> np.ndarray:
        return keys.origins(self.root_seed, np.asarray(self.seeds))

    def settings(self, cases: list[int]) -> list[np.ndarray]:
        """Return the numbers of some points of one structure, stacked."""
        each = (separate(self.environments[k], self.points[k].learner, self.dtype) for k in cases)
        return [np.stack(arrays) for arrays in zip(*(arrays for _, arrays in each), strict=True)]


def trace_points(
    points: list[Point], dtype: np.dtype, record: Record | None
) -> tuple[list[Environment], list[Traced]]:
    """Return the environment and the traced program of each grid point."""
    problems = {id(point.problem): point.problem for point in points}
    built = {key: as_environment(problem) for key, problem in problems.items()}
    environments = [built[id(point.problem)] for point in points]
    trace_once = cache(lambda structure: trace(structure, record and record.contents()))
    traced = [
        trace_once(separate(env, _sized_learner(point), dtype)[0])
        for env, point in zip(environments, points, strict=True)
    ]
    return environments, traced


def _sized_learner(point: Point) -> Any:
    """Spare a learner that stores successors the room that its model cannot fill."""
    model, learner = point.problem, point.learner
    if hasattr(learner, "sized_for") and isinstance(model, Model):
        return learner.sized_for(most_successors(model))
    return learner
