"""Gosavi's open experiment: does building a model stabilise a network of Q-values?

Every learner has the same network, starting weights and streams of experience. Each is tuned over
the same step sizes, on seeds that are then set aside, for the least error. Over the last tenth of a
run, with states weighted by their share of the exploring policy's time:

    error   is the root mean square distance of the Q-values from the exact ones,
    wobble  is the root mean square change in them over a hundredth of the run.

The regret is the exact shortfall of the last greedy policy.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from jaxrl_vp import exact, problems
from jaxrl_vp.analysis.statistics.intervals import mean_interval
from jaxrl_vp.engine import Record, sweep
from jaxrl_vp.errors import check_count
from jaxrl_vp.learners.neural import NeuralModelBuildingQ, NeuralQ
from jaxrl_vp.learners.neural.base import STEP_SIZE
from jaxrl_vp.model import Model
from jaxrl_vp.results import Case

__all__ = ["Task", "default_tasks", "run", "summary"]

BASELINE = "model-free"
MEASURES = "error", "wobble", "regret"
STEP_SIZES = 0.0001, 0.0003, 0.001, 0.003, 0.01, 0.03
# For each learner, the factors from the tuned step size to its own.
LEARNERS: dict[str, tuple[type, dict[str, float]]] = {
    BASELINE: (NeuralQ, {"step_size": 1}),
    "model-building": (NeuralModelBuildingQ, {"fast": 1, "slow": 1}),
    "model-building, two timescales": (NeuralModelBuildingQ, {"fast": 3, "slow": 1}),
}


class Task(NamedTuple):
    """A problem of the experiment, and the size of its runs.

    Attributes:
        name: Its label in the results.
        model: A finite MDP.
        discount: The discount, or None for average reward.
        steps: The number of transitions in a run.
        tuning_seeds: The number of runs at each step size that is tried.
        seeds: The number of runs that are reported.
    """

    name: str
    model: Model
    discount: float | None  # None is average reward, and so A-2
    steps: int
    tuning_seeds: int
    seeds: int


def default_tasks() -> list[Task]:
    """Return the three problems of the `neural-networks` study."""
    return [
        Task("gosavi-1", problems.load("gosavi-1"), 0.8, 50_000, 16, 128),
        Task("access-control", problems.load("access-control"), None, 100_000, 8, 64),
        Task("garnet, 1,000 states", problems.load("garnet", states=1000), 0.8, 200_000, 4, 32),
    ]


def run(
    tasks: Sequence[Task] | None = None,
    step_sizes: Sequence[float] = STEP_SIZES,
    hidden: tuple[int, ...] = (16,),
    **options: Any,
) -> pd.DataFrame:
    """Tune each learner's step size on each task, and run it again on fresh seeds.

    Args:
        tasks: By default, `default_tasks()`.
        step_sizes: The step sizes to tune over.
        hidden: The widths of the network's hidden layers.
        **options: Passed to `sweep`.

    Returns:
        A row for each run: its problem, learner, phase ("tuning" or "reported"), step_size, seed,
        error, wobble and regret.
    """
    tasks = default_tasks() if tasks is None else tasks
    frames = (frame for task in tasks for frame in _runs(task, step_sizes, hidden, options))
    return pd.concat(frames, ignore_index=True)


def summary(runs: pd.DataFrame, level: float = 0.95) -> pd.DataFrame:
    """Average each measure over the reported seeds, and pair it with the model-free learner's.

    Args:
        runs: What `run` returned.
        level: The confidence with which all the intervals hold simultaneously.

    Returns:
        A row for each problem, learner and measure: the mean, the paired gap, and that gap's
        interval. A seed that overflowed is left out, and counted under "overflowed".
    """
    reported = runs[runs["phase"] == "reported"]
    groups = dict(iter(reported.groupby(["problem", "learner"], sort=False)))
    together = len(MEASURES) * sum(learner != BASELINE for _, learner in groups)
    rows = []
    for (problem, learner), own in groups.items():
        for measure in MEASURES:
            values, theirs = own[measure].to_numpy(), groups[problem, BASELINE][measure].to_numpy()
            gap, low, high = map(float, mean_interval(values - theirs, level, together))
            setting = problem, learner, own["step_size"].iloc[0], measure
            rows.append((*setting, own[measure].mean(), gap, low, high, np.isnan(values).sum()))
    columns = "problem learner step_size measure mean gap low high overflowed"
    return pd.DataFrame(rows, columns=columns.split())


def _runs(
    task: Task, step_sizes: Sequence[float], hidden: tuple[int, ...], options: dict[str, Any]
) -> Iterator[pd.DataFrame]:
    steps = check_count("steps", task.steps, at_least=100)
    record = Record([steps * k // 100 for k in range(90, 101)], estimates=["q"])
    judge = _Judge.of(task)

    def rows(name: str, phase: str, sizes: Sequence[float], seeds: range) -> pd.DataFrame:
        kind, factors = LEARNERS[name]
        grid = [
            {key: replace(STEP_SIZE, scale=factor * size) for key, factor in factors.items()}
            for size in sizes
        ]
        learner = kind(task.discount, hidden)
        result = sweep(task.model, learner, seeds, steps, grid=grid, record=record, **options)
        labels = {"problem": task.name, "learner": name, "phase": phase}
        return pd.concat(
            pd.DataFrame(labels | {"step_size": size, "seed": seeds} | judge.measures(case))
            for size, case in zip(sizes, result.cases(), strict=True)
        )

    for name in LEARNERS:
        tuning = rows(name, "tuning", step_sizes, range(task.seeds, task.seeds + task.tuning_seeds))
        best = tuning.fillna({"error": np.inf}).groupby("step_size")["error"].mean().idxmin()
        yield tuning
        yield rows(name, "reported", [best], range(task.seeds))


class _Judge(NamedTuple):
    task: Task
    solution: Any
    weights: np.ndarray  # (state, action), summing to 1

    @classmethod
    def of(cls, task: Task) -> "_Judge":
        model, uniform = task.model, task.model.uniform_policy
        weights = exact.evaluate(model, uniform).time_share[:, None] * uniform
        return cls(task, exact.solve(model, discount=task.discount), weights)

    @np.errstate(invalid="ignore")  # a seed that overflowed has NaN for its measures
    def measures(self, case: Case) -> dict[str, np.ndarray]:
        assert case.trace is not None
        errors = np.where(self.weights > 0, case.trace["q"].values - self.solution.q, 0)
        if self.task.discount is None:  # the Q-values are then free up to a constant
            errors -= np.sum(self.weights * errors, axis=(-2, -1), keepdims=True)
        error = self._size(errors)
        is_sound = np.isfinite(error)
        regret = np.full(len(error), np.nan)
        if is_sound.any():
            regret[is_sound] = self._regret(case.final["policy"].values[is_sound]).clip(0)
        found = error, self._size(np.diff(errors, axis=1)), regret
        return dict(zip(MEASURES, np.where(is_sound, found, np.nan), strict=True))

    def _size(self, distances: np.ndarray) -> np.ndarray:
        return np.sqrt(np.sum(self.weights * distances**2, axis=(-2, -1)).mean(axis=1))

    def _regret(self, policies: np.ndarray) -> np.ndarray:
        model, discount = self.task.model, self.task.discount
        if discount is None:
            return self.solution.mean - exact.evaluate(model, policies).mean
        learned = exact.evaluate(model, policies, discount=discount)
        return self.solution.start_value - learned.start_value
