"""The global optimum of mean - penalty * variance, by branch and bound on one number.

Fix a centre y and pay r - penalty (r - y)^2. That is an ordinary MDP, in which a policy with mean m
and score s earns the parabola s - penalty (m - y)^2. So the best score is the maximum over y of the
optimal gain G(y), and it is reached at the best policy's own mean (Xia and Ma's pseudo-mean).

G(y) + penalty y^2 is convex. Between two solved centres it lies under its chord, which bounds G,
and the optimal policy's mean rises with y. A span is split where the parabolas of its ends cross,
and is finished when no policy beats them there.

In an SMDP the score is a ratio. Dinkelbach's iteration charges the best score so far for each unit
of time, and searches again, until no policy makes a profit.
"""

import heapq
from functools import cached_property
from itertools import count, pairwise
from typing import NamedTuple

import numpy as np

from jaxrl_vp.errors import ModelError
from jaxrl_vp.exact.arguments import check_fully_observed
from jaxrl_vp.exact.chains.process import Process
from jaxrl_vp.exact.control.multichain import Optimiser
from jaxrl_vp.exact.control.policy_iteration import GainOptimum, unsettled
from jaxrl_vp.model import Model

RELATIVE_TIE = 1e-14  # of the terms of a score: smaller differences are rounding
_FAR = 1e3  # times the rounding of the best score
MOST_ROUNDS = 1000  # of an iteration that takes a handful
MOST_PROBES = 100_000  # of a search that solves an ordinary problem at each


class Weights(NamedTuple):
    """The objective mean * weights.mean - variance * weights.penalty."""

    penalty: float
    mean: float = 1.0


MOST_MEAN = Weights(penalty=0.0)
LEAST_VARIANCE = Weights(penalty=1.0, mean=0.0)


class Candidate(NamedTuple):
    """A deterministic policy with its long-run rates."""

    policy: np.ndarray
    mean: float
    variance: float
    step_mean: float
    step_duration: float
    size: float  # the rate of absolute reward, which sets the rounding error of the others

    def score(self, weights: Weights) -> float:
        return weights.mean * self.mean - weights.penalty * self.variance

    def rounding(self, weights: Weights) -> float:
        deviation = (self.variance * self.step_duration) ** 0.5
        of_variance = self.variance + self.size * deviation
        return RELATIVE_TIE * (weights.mean * self.size + weights.penalty * of_variance)

    def beats(self, other: "Candidate", weights: Weights) -> bool:
        margin = self.rounding(weights) + other.rounding(weights)
        return bool(self.score(weights) > other.score(weights) + margin)


class Probe(NamedTuple):
    """The optimal policy for one centre."""

    centre: float
    point: Candidate


class VarianceSearch:
    """Finds optimal policies of one model, for any weights."""

    def __init__(self, model: Model) -> None:
        check_fully_observed(model)
        self.model = model
        self.process = Process.of(model)
        self.optimiser = Optimiser(self.process)
        self.is_timed = bool(np.ptp(self.process.duration) > 0)
        self.reward_range = self.process.reward.min(), self.process.reward.max()
        self._points: dict[bytes, Candidate] = {}
        self._rates = np.empty((0, 4))

    def point(self, policy: np.ndarray) -> Candidate:
        if (key := policy.tobytes()) not in self._points:
            self._points[key] = point = self._measure(policy)
            rates = point.mean, point.variance, point.step_mean, point.step_duration
            self._rates = np.vstack([self._rates, rates])
        return self._points[key]

    def _best_known(
        self, weights: Weights, price: float = 0.0, centre: float | None = None
    ) -> Candidate:
        """The policy met so far with the best score or, at a centre, with the best profit."""
        mean, variance, step_mean, step_duration = self._rates.T
        worth = weights.mean * mean - weights.penalty * variance
        if centre is not None:
            worth = (worth - price) * step_duration - weights.penalty * (step_mean - centre) ** 2
        return list(self._points.values())[worth.argmax()]

    def _measure(self, policy: np.ndarray) -> Candidate:
        process = self.process
        per_step, per_time = process.rates(self.optimiser.chain(policy), process.duration[policy])
        mean, variance, step_mean = map(float, process.moments(per_step, per_time, policy))
        size = per_time @ abs(process.reward[policy])
        return Candidate(
            policy, mean, variance, step_mean, per_step @ process.duration[policy], size
        )

    def centred_rewards(self, weights: Weights, centre: float) -> np.ndarray:
        process = self.process
        squares = process.spread + (process.reward - centre) ** 2
        if weights.penalty * float(squares.max()) > 1e300:
            raise ModelError("the penalty times a squared reward overflows: use larger units")
        return weights.mean * process.reward - weights.penalty * squares

    def respond(self, weights: Weights, centre: float, policy: np.ndarray | None) -> GainOptimum:
        """Solve the ordinary problem, per unit of time, with variance measured from `centre`."""
        rewards = self.centred_rewards(weights, centre)
        return self.optimiser.optimise(rewards, self.process.duration, policy)

    def climb(self, weights: Weights, centre: float, policy: np.ndarray | None) -> GainOptimum:
        """Fix the centre, solve, move it to the policy's mean, and repeat until it stays."""
        self.check_solvable(weights)
        centres = {centre}
        for _ in range(MOST_PROBES):
            optimum = self.respond(weights, centre, policy)
            policy, centre = optimum.policy, self.point(optimum.policy).step_mean
            if centre in centres or not weights.penalty:
                return optimum
            centres.add(centre)
        raise unsettled("the iteration on the centre", MOST_PROBES)

    def best(self, weights: Weights, means: tuple[float, float] | None = None) -> Candidate:
        """Return a globally optimal policy. Two `means` that it lies between save work."""
        self.check_solvable(weights)
        if not weights.penalty or not self._points:
            process = self.process
            neutral = self.point(self.optimiser.best_policy(process.reward, process.duration))
            if not weights.penalty:
                return neutral
        best = self._best_known(weights)
        ends = np.outer(means, self._step_durations).ravel() if means else self.reward_range
        low, high = min(ends), max(ends)
        for _ in range(MOST_ROUNDS):
            if self.is_timed:
                best = self.point(self.climb(weights, best.step_mean, best.policy).policy)
            elif weights.mean:  # a better policy's mean is above its score, and so above this one
                low = max(low, best.score(weights) / weights.mean * best.step_duration)
            found = self._branch_and_bound(weights, best, low, high)
            if not (self.is_timed and found.beats(best, weights)):
                return found
            best = found
        raise unsettled("Dinkelbach's iteration", MOST_ROUNDS)

    def check_solvable(self, weights: Weights) -> None:
        components = self.optimiser.components
        if weights.penalty and self.is_timed and components.n_parts > 1:
            one, other = (self.model.labels.states[(components.part == k).argmax()] for k in (0, 1))
            raise ModelError(
                f"model {self.model.name!r} has durations and is not weakly communicating: it can "
                f"stay for ever around state {one!r} or around state {other!r}, and cannot be sure "
                "to pass both ways between them. With a penalty, solve each part by itself"
            )

    @cached_property
    def _step_durations(self) -> list[float]:
        """The least and the most that any policy's transitions take on average."""
        duration = self.process.duration
        if not self.is_timed:
            return [duration[0]]
        optima = (self.optimiser.optimise(x, np.ones(len(x))) for x in (-duration, duration))
        return [abs(optimum.gain[0]) for optimum in optima]

    def _most_profitable(self, weights: Weights, price: float, centre: float) -> Candidate:
        """Solve the ordinary problem per transition, with `price` charged for each unit of time."""
        process = self.process

        def rewards_about(point: Candidate) -> np.ndarray:
            # Less a constant, which at a far centre would swamp the rewards near this point's.
            origin = point.step_mean
            tilt = 2 * weights.penalty * (centre - origin) * (process.reward - origin)
            return self.centred_rewards(weights, origin) + tilt - price * process.duration

        near = self._best_known(weights, price, centre)
        rewards = rewards_about(near)
        tried = set[bytes]()
        for _ in range(MOST_ROUNDS):
            tried.add(near.policy.tobytes())
            policy = self.optimiser.best_policy(rewards, np.ones(len(rewards)), near.policy)
            near = self.point(policy)
            coarse, rewards = rewards, rewards_about(near)
            visits = self.optimiser.chain(policy).limiting(process.start)
            is_fine = visits @ abs(coarse[policy]) <= 1e3 * (visits @ abs(rewards[policy]))
            if is_fine or policy.tobytes() in tried:  # policies that take turns are tied
                return near
        raise unsettled("the search at one centre", MOST_ROUNDS)

    def _branch_and_bound(self, weights: Weights, best: Candidate, *ends: float) -> Candidate:
        """Maximise the profit per transition, after charging `best`'s score for the time."""
        penalty, price = weights.penalty, best.score(weights) if self.is_timed else 0.0

        def profit(point: Candidate) -> float:
            return (point.score(weights) - price) * point.step_duration

        def lead(one: Candidate, other: Candidate, centre: float) -> float:
            """How much more one earns at a centre, with no square of a distance to lose digits."""
            apart = one.step_mean - other.step_mean
            away = (one.step_mean - centre) + (other.step_mean - centre)
            return profit(one) - profit(other) - penalty * apart * away

        def probe(centre: float) -> Probe:
            nonlocal best
            point = self._most_profitable(weights, price, centre)
            best = max(best, point, key=profit)
            return Probe(centre, point)

        spans: list[tuple[float, int, Probe, Probe]] = []
        order = count()

        def add_span(low: Probe, high: Probe) -> None:
            (a, left), (b, right) = low, high
            first, last = max(a, left.step_mean), min(b, right.step_mean)
            if first <= last and a < b and left.step_mean < right.step_mean:
                # The chord's bound is the right parabola plus a line that falls to 0 at b.
                slope = max(lead(left, right, a), 0) / (b - a)
                y = min(max(right.step_mean - slope / penalty / 2, first), last)
                terms = profit(right), -penalty * (right.step_mean - y) ** 2, slope * (b - y)
                bound = sum(terms) + RELATIVE_TIE * sum(map(abs, terms))
                heapq.heappush(spans, (-bound, next(order), low, high))

        for low, high in pairwise([probe(centre) for centre in sorted({*ends, best.step_mean})]):
            add_span(low, high)
        for _ in range(MOST_PROBES):
            if not spans or -spans[0][0] <= profit(best):
                return best
            *_, low, high = heapq.heappop(spans)
            (a, left), (b, right) = low, high
            apart = right.step_mean - left.step_mean
            shift = (profit(left) - profit(right)) / apart / penalty
            crossing = min(max((left.step_mean + right.step_mean + shift) / 2, a), b)
            if a < crossing < b:
                middle = probe(crossing)
                found, noise = middle.point, penalty * apart**2
                wins = min(lead(found, left, crossing), lead(found, right, crossing))
                margin = found.rounding(weights) * found.step_duration + RELATIVE_TIE * noise
                if left.step_mean < found.step_mean < right.step_mean or wins > 100 * margin:
                    add_span(low, middle)
                    add_span(middle, high)
                    continue
            # Between means as far apart as a huge cost sets them, the rounding at the crossing
            # can hide a policy near either end. It shows halfway there, where the other end is out.
            if RELATIVE_TIE * penalty * apart**2 > _FAR * best.rounding(weights):
                halfway = (left.step_mean + right.step_mean) / 2
                below = (max(a, left.step_mean) + crossing) / 2
                above = (min(b, right.step_mean) + crossing) / 2
                if a < below < crossing and (inner := probe(below)).point.step_mean < halfway:
                    add_span(low, inner)
                if crossing < above < b and (inner := probe(above)).point.step_mean > halfway:
                    add_span(inner, high)
        raise unsettled("the search for the best centre", MOST_PROBES)
