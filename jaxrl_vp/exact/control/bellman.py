"""Gosavi's variance-penalized Bellman equation (3), and its solutions.

    Q(i, a) = sum over j of p(i, a, j) [r - penalty (r - rho)^2 - phi t + max over b of Q(j, b)]

Here rho is the greedy policy's mean reward per transition and phi is its score. For a fixed rho
this is an ordinary problem, in which a policy with mean m per transition, mean duration tau and
score s earns s - penalty (m - rho)^2 / tau. A solution is a policy that is on top at its own m. The
global optimum is one, but there may be others.
"""

import math
from dataclasses import replace
from itertools import pairwise

import numpy as np

from jaxrl_vp.errors import check_number, check_penalty
from jaxrl_vp.exact.control.policy_iteration import unsettled
from jaxrl_vp.exact.control.solutions import Solution
from jaxrl_vp.exact.control.solving import as_solution, completed_solution
from jaxrl_vp.exact.searches.base import (
    LEAST_RISK,
    MOST_MEAN,
    MOST_PROBES,
    RELATIVE_TIE,
    Candidate,
    Probe,
    Weights,
)
from jaxrl_vp.exact.searches.variance import VarianceSearch
from jaxrl_vp.model import Model
from jaxrl_vp.objectives import MeanVariance


def local_solution(model: Model, penalty: float, centre: float | None = None) -> Solution:
    """Find one solution of the variance-penalized Bellman equation, which may not be the optimum.

    It fixes the centre rho of the variance, solves that ordinary problem, sets rho to the policy's
    mean, and repeats.

    Args:
        model: A fully observed model.
        penalty: The price of a unit of variance.
        centre: The first rho, a reward per transition. By default the risk-neutral optimum's.

    Returns:
        The solution at which the iteration stops.
    """
    search, weights = VarianceSearch(model), Weights(check_penalty(penalty))
    if centre is None:
        centre = search.best(MOST_MEAN).level
    optimum = search.climb(weights, check_number("centre", centre), None)
    return as_solution(
        search, optimum.policy, optimum, MeanVariance(weights.penalty), is_global=False
    )


def bellman_solutions(model: Model, penalty: float) -> list[Solution]:
    """Find all solutions of the variance-penalized Bellman equation, Gosavi's equation (3).

    A policy that is optimal only at the one centre where it ties with others may be left out.

    Args:
        model: A fully observed model.
        penalty: The price of a unit of variance.

    Returns:
        The solutions that differ in mean or variance, the best first.
    """
    search, weights = VarianceSearch(model), Weights(check_penalty(penalty))
    search.check_solvable(weights)
    curves = _Curves(search, weights)
    found = [search.best(weights)]
    for point in curves.trace() if weights.penalty else []:
        is_new = not any(_same_rates(point, other) for other in found)
        if is_new and curves.is_on_top(point, point.level):
            found.append(point)
    found.sort(key=lambda point: -point.score(weights))
    objective = MeanVariance(weights.penalty)
    solutions = [completed_solution(search, point, objective) for point in found]
    return [replace(each, is_global=k == 0) for k, each in enumerate(solutions)]


def _same_rates(one: Candidate, other: Candidate) -> bool:
    return not any(
        a.beats(b, weights)
        for a, b in ((one, other), (other, one))
        for weights in (MOST_MEAN, LEAST_RISK)
    )


def _landmarks(rewards: np.ndarray) -> list[float]:
    """The ends of the rewards' range, and of each gap across which their size leaps.

    Seen from as far off as a huge cost, the other rewards differ by less than rounding.
    """
    levels = np.unique(rewards)
    sizes = abs(levels[:-1]), abs(levels[1:])
    leaps = np.flatnonzero(np.maximum(*sizes) > 1e3 * np.minimum(*sizes))
    return np.unique(levels[[0, *leaps, *leaps + 1, -1]]).tolist()


class _Curves:
    """What policies earn as rho varies."""

    def __init__(self, search: VarianceSearch, weights: Weights) -> None:
        self.search, self.weights = search, weights

    def trace(self) -> list[Candidate]:
        """Return every policy that is on top for some interval of rho."""
        probes = [self._probe(centre, None) for centre in _landmarks(self.search.process.reward)]
        points, spans = [probe.point for probe in probes], list(pairwise(probes))
        for _ in range(MOST_PROBES):
            if not spans:
                return points
            low, high = spans.pop()
            (a, left), (b, right) = low, high
            if b - a <= RELATIVE_TIE * (abs(a) + abs(b)):
                continue
            if _same_rates(left, right) and math.isclose(left.step_duration, right.step_duration):
                # With durations, a wider parabola can rise above this one in between. The (rho,
                # rho^2) at which a policy is on top are a convex set, so test the tangents' corner.
                if not self.search.is_timed or self.is_on_top(left, (a + b) / 2, (b - a) / 2):
                    continue
                centre = (a + b) / 2
            else:
                centre = self._crossing(low, high)
            middle = self._probe(centre, left)
            if self._beats(middle.point, left, centre) and self._beats(middle.point, right, centre):
                points.append(middle.point)
                spans += [(low, middle), (middle, high)]
            else:
                spans += [(low, Probe(centre, left)), (Probe(centre, right), high)]
        raise unsettled("the search for all solutions", MOST_PROBES)

    def is_on_top(self, point: Candidate, centre: float, radius: float = 0.0) -> bool:
        return not self._beats(self._probe(centre, point, radius).point, point, centre, radius)

    def _probe(self, centre: float, near: Candidate | None, radius: float = 0.0) -> Probe:
        search = self.search
        rewards = search.centred_rewards(self.weights, centre) + self.weights.penalty * radius**2
        first = near.policy if near else None
        policy = search.optimiser.best_policy(rewards, search.process.duration, first)
        return Probe(centre, search.point(policy))

    def _earned(self, point: Candidate, centre: float, radius: float = 0.0) -> float:
        miss = (point.level - centre) ** 2 - radius**2
        return point.score(self.weights) - self.weights.penalty * miss / point.step_duration

    def _beats(self, one: Candidate, other: Candidate, centre: float, radius: float = 0.0) -> bool:
        earned = [self._earned(point, centre, radius) for point in (one, other)]
        rounding = one.rounding(self.weights) + other.rounding(self.weights)
        return earned[0] - earned[1] > rounding + 100 * RELATIVE_TIE * max(map(abs, earned))

    def _crossing(self, low: Probe, high: Probe) -> float:
        a, b = low.level, high.level
        while a < (centre := (a + b) / 2) < b:  # floats allow some 2,000 halvings
            if self._earned(low.point, centre) > self._earned(high.point, centre):
                a = centre
            else:
                b = centre
        return centre
