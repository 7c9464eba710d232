"""What the searches share. Each finds the policy with the best blend of mean and risk."""

import heapq
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable
from itertools import count
from typing import Any, NamedTuple

import numpy as np

from jaxrl_vp.errors import InputError
from jaxrl_vp.exact.arguments import check_fully_observed
from jaxrl_vp.exact.chains.long_run import Chain
from jaxrl_vp.exact.chains.process import Process
from jaxrl_vp.exact.control.multichain import Optimiser
from jaxrl_vp.exact.control.policy_iteration import GainOptimum, unsettled
from jaxrl_vp.exact.progress import report
from jaxrl_vp.model import Model

RELATIVE_TIE = 1e-14  # of the terms of a score: smaller differences are rounding
MOST_PROBES = 100_000  # of a search that solves an ordinary problem at each


class Weights(NamedTuple):
    """The score mean * weights.mean - risk * weights.penalty."""

    penalty: float
    mean: float = 1.0

    @classmethod
    def of(cls, objective: Any) -> "Weights":
        return cls(getattr(objective, objective.risk_setting) if objective.risk_setting else 1.0)


MOST_MEAN = Weights(penalty=0.0)
LEAST_RISK = Weights(penalty=1.0, mean=0.0)


class Candidate(NamedTuple):
    """A deterministic policy, as choices, with its long-run rates."""

    policy: np.ndarray
    mean: float
    risk: float
    size: float  # the rate of absolute reward, which sets the rounding error of the mean
    risk_size: float  # the same for the risk
    level: float = 0.0  # at which its utility is largest; for variance, its mean per transition
    step_duration: float = 1.0

    def score(self, weights: Weights) -> float:
        return weights.mean * self.mean - (weights.penalty and weights.penalty * self.risk)

    def rounding(self, weights: Weights) -> float:
        return RELATIVE_TIE * (weights.mean * self.size + weights.penalty * self.risk_size)

    def beats(self, other: "Candidate", weights: Weights) -> bool:
        margin = self.rounding(weights) + other.rounding(weights)
        return bool(self.score(weights) > other.score(weights) + margin)


class Search(ABC):
    """Finds the best policies of one model, for any price on one objective's risk."""

    is_global = True
    note: str | None = None  # how the answer was found, where that varies

    def __init__(self, model: Model, objective: Any, exhaustive: bool | None = None) -> None:
        check_fully_observed(model)
        self.model, self.objective, self.exhaustive = model, objective, exhaustive
        self.process = Process.of(model)
        self.optimiser = Optimiser(self.process)
        self._points: dict[bytes, Candidate] = {}

    def point(self, policy: np.ndarray) -> Candidate:
        if (key := policy.tobytes()) not in self._points:
            self._points[key] = self._measure(policy)
        return self._points[key]

    def neutral_policy(self) -> np.ndarray:
        return self.optimiser.best_policy(self.process.reward, self.process.duration)

    @abstractmethod
    def _measure(self, policy: np.ndarray) -> Candidate:
        """Find a policy's rates."""

    @abstractmethod
    def best(self, weights: Weights, means: tuple[float, float] | None = None) -> Candidate:
        """Return the best policy. Two `means` that it lies between may save work."""

    def completed(self, point: Candidate, weights: Weights) -> GainOptimum | None:
        """Give a policy its Q-values, and good choices where it never goes, if they exist."""
        return None

    def survey(self) -> None:  # noqa: B027
        """Prepare for a frontier, which asks for the best policy at many prices."""

    @staticmethod
    def linearised(
        objective: Any,
        model: Model,
        process: Process,
        chain: Chain,
        chances: np.ndarray,
        decay: float,
    ) -> np.ndarray:
        """Return a reward for each choice, whose rate has the score's gradient at this policy."""
        raise InputError(f"there is no exact gradient for {objective.describe()}")


class Probe(NamedTuple):
    """The optimal policy at one level."""

    level: float
    point: Candidate


class LevelSpan(NamedTuple):
    """The levels between two probes, and a bound on what any policy earns at them."""

    bound: float
    low: Probe
    high: Probe


def branch_and_bound(
    spans: Iterable[LevelSpan],
    split: Callable[[Probe, Probe], Iterable[LevelSpan]],
    record: Callable[[], float],
) -> None:
    """Split the most promising span of levels, until none can beat the `record` so far."""
    heap: list[tuple[float, int, LevelSpan]] = []
    order = count()
    for _ in range(MOST_PROBES):
        for span in spans:
            heapq.heappush(heap, (-span.bound, next(order), span))
        if not heap or -heap[0][0] <= record():
            report(gap_to_the_bound="")
            return
        bound, low, high = heapq.heappop(heap)[2]
        report(gap_to_the_bound=f"{bound - record():.2g}")
        spans = split(low, high)
    raise unsettled("the search for the best level", MOST_PROBES)
