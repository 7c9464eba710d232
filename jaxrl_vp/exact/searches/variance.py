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

from collections.abc import Iterator
from functools import cached_property
from itertools import pairwise

import numpy as np

from jaxrl_vp.errors import ModelError
from jaxrl_vp.exact.control.policy_iteration import GainOptimum, unsettled
from jaxrl_vp.exact.searches.base import (
    MOST_PROBES,
    RELATIVE_TIE,
    Candidate,
    LevelSpan,
    Probe,
    Search,
    Weights,
    branch_and_bound,
)
from jaxrl_vp.model import Model
from jaxrl_vp.objectives import MeanVariance, Objective

_FAR = 1e3  # times the rounding of the best score
MOST_ROUNDS = 1000  # of an iteration that takes a handful


class VarianceSearch(Search):
    """The search for `MeanVariance`, whose bounds have a closed form. Its level is the centre."""

    def __init__(
        self, model: Model, objective: Objective | None = None, exhaustive: bool | None = None
    ) -> None:
        super().__init__(model, objective or MeanVariance(), exhaustive)
        self.is_timed = bool(np.ptp(self.process.duration) > 0)
        self.reward_range = self.process.reward.min(), self.process.reward.max()
        self._rates = np.empty((0, 4))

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
        size, pace = per_time @ abs(process.reward[policy]), per_step @ process.duration[policy]
        self._rates = np.vstack([self._rates, (mean, variance, step_mean, pace)])
        risk_size = variance + size * (variance * pace) ** 0.5
        return Candidate(policy, mean, variance, size, risk_size, step_mean, pace)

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
            policy, centre = optimum.policy, self.point(optimum.policy).level
            if centre in centres or not weights.penalty:
                return optimum
            centres.add(centre)
        raise unsettled("the iteration on the centre", MOST_PROBES)

    def best(self, weights: Weights, means: tuple[float, float] | None = None) -> Candidate:
        self.check_solvable(weights)
        if not weights.penalty or not self._points:
            neutral = self.point(self.neutral_policy())
            if not weights.penalty:
                return neutral
        best = self._best_known(weights)
        ends = np.outer(means, self._step_durations).ravel() if means else self.reward_range
        low, high = min(ends), max(ends)
        for _ in range(MOST_ROUNDS):
            if self.is_timed:
                best = self.point(self.climb(weights, best.level, best.policy).policy)
            elif weights.mean:  # a better policy's mean is above its score, and so above this one
                low = max(low, best.score(weights) / weights.mean * best.step_duration)
            found = self._branch_and_bound(weights, best, low, high)
            if not (self.is_timed and found.beats(best, weights)):
                return found
            best = found
        raise unsettled("Dinkelbach's iteration", MOST_ROUNDS)

    def completed(self, point: Candidate, weights: Weights) -> GainOptimum:
        return self.climb(weights, point.level, point.policy)

    def survey(self) -> None:
        self.check_solvable(Weights(1.0))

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
            origin = point.level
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
            apart = one.level - other.level
            away = (one.level - centre) + (other.level - centre)
            return profit(one) - profit(other) - penalty * apart * away

        def probe(centre: float) -> Probe:
            nonlocal best
            point = self._most_profitable(weights, price, centre)
            best = max(best, point, key=profit)
            return Probe(centre, point)

        def bounded(low: Probe, high: Probe) -> Iterator[LevelSpan]:
            (a, left), (b, right) = low, high
            first, last = max(a, left.level), min(b, right.level)
            if first <= last and a < b and left.level < right.level:
                # The chord's bound is the right parabola plus a line that falls to 0 at b.
                slope = max(lead(left, right, a), 0) / (b - a)
                y = min(max(right.level - slope / penalty / 2, first), last)
                terms = profit(right), -penalty * (right.level - y) ** 2, slope * (b - y)
                yield LevelSpan(sum(terms) + RELATIVE_TIE * sum(map(abs, terms)), low, high)

        def split(low: Probe, high: Probe) -> Iterator[LevelSpan]:
            (a, left), (b, right) = low, high
            apart = right.level - left.level
            shift = (profit(left) - profit(right)) / apart / penalty
            crossing = min(max((left.level + right.level + shift) / 2, a), b)
            if a < crossing < b:
                middle = probe(crossing)
                found, noise = middle.point, penalty * apart**2
                wins = min(lead(found, left, crossing), lead(found, right, crossing))
                margin = found.rounding(weights) * found.step_duration + RELATIVE_TIE * noise
                if left.level < found.level < right.level or wins > 100 * margin:
                    yield from bounded(low, middle)
                    yield from bounded(middle, high)
                    return
            # Between means as far apart as a huge cost sets them, the rounding at the crossing
            # can hide a policy near either end. It shows halfway there, where the other end is out.
            if RELATIVE_TIE * penalty * apart**2 > _FAR * best.rounding(weights):
                halfway = (left.level + right.level) / 2
                below = (max(a, left.level) + crossing) / 2
                above = (min(b, right.level) + crossing) / 2
                if a < below < crossing and (inner := probe(below)).point.level < halfway:
                    yield from bounded(low, inner)
                if crossing < above < b and (inner := probe(above)).point.level > halfway:
                    yield from bounded(inner, high)

        probes = [probe(centre) for centre in sorted({*ends, best.level})]
        spans = [span for pair in pairwise(probes) for span in bounded(*pair)]
        branch_and_bound(spans, split, lambda: profit(best))
        return best
