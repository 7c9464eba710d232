"""A local search for the best mean less a multiple of the variance of the total reward.

With rho a policy's mean and h its relative values, the total moves by the martingale differences

    g = r - rho t + h(j) - h(i)

so its variance grows at the rate E[g^2] / E[t]. No Bellman equation is known for that. The search
ranks changes of action by the score's derivative, and keeps one only if the exact score rises.
"""

from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxrl_vp import tables
from jaxrl_vp.learners.counting.experience import CountedModel, Counts, Sighting, first_of
from jaxrl_vp.learners.counting.iteration import (
    TOLERANCE,
    choose,
    flow_iteration,
    frequencies,
    value_iteration,
)
from jaxrl_vp.learners.counting.planner import CountedRates, CountedSolution, Planner, average
from jaxrl_vp.learners.counting.successors import RowBatch
from jaxrl_vp.protocols import Transition
from jaxrl_vp.tables import Compensated

# Tries change the unvisited states, then those whose slope is above these shares of the steepest,
# and after that one state at a time.
_SHARES = (np.inf, 0.0, 0.1, 0.5)
_MOST_FAILURES = 24  # in a row; a quick round gives up after the first single change
# A search also starts from the optimum for one of these times the penalty, on one reward's variance.
_RESTARTS = (1.0, 0.0, 2.0, 0.5, 8.0, 0.25, 4.0, 0.1, 32.0)


class JointMoments(NamedTuple):
    """How the rewards vary with the durations and the successors."""

    by_row: Compensated  # (successor's row, 2): mean reward and duration
    by_pair: Compensated  # (observation, action, 2): the duration's covariance with those two


class Appraisal(NamedTuple):
    """A deterministic policy, with what its score was computed from."""

    policy: Array  # booleans
    shares: Array
    values: Array  # h
    squares: Array  # each pair's E[g^2]
    rates: CountedRates


class Ascent(NamedTuple):
    """Where a local search stands."""

    best: Appraisal
    slopes: Array  # of the score in each pair's probability, over its state's share
    untested: Array
    candidate: Array
    failures: Array  # since the last success; -1 before the first policy is scored
    left: Array


class TotalVariancePlanner(Planner):
    """For `TotalVariance`."""

    def first_record(self, counts: Counts) -> JointMoments:
        by_row = Compensated.zeros(len(counts.successors.rows), 2)
        return JointMoments(by_row, Compensated.zeros(*counts.visits.shape, 2))

    def record(self, record: Any, transition: Transition, sighting: Sighting) -> JointMoments:
        pair, share, surprise, row, row_share = sighting
        sample = jnp.stack([transition.reward, transition.duration])
        return JointMoments(
            record.by_row.toward_at(row, sample, row_share),
            record.by_pair.toward_at(pair, (1 - share) * surprise[1] * surprise, share),
        )

    def solve(
        self, model: CountedModel, record: Any, before: CountedSolution, left: Array, search: Array
    ) -> tuple[CountedSolution, Array]:
        problem = TotalVarianceProblem(model, record, self.objective.penalty, before.rates.mean)
        patience = jnp.where(search > 0, _MOST_FAILURES, len(_SHARES) + 1)
        weight = jnp.asarray(_RESTARTS)[search - 1] * self.objective.penalty

        def run(carry: tuple[Any, ...]) -> tuple[Any, ...]:
            is_restart, _, best, left = carry
            policy, left = lax.cond(
                is_restart,
                lambda: problem.surrogate_optimum(best, weight, left),
                lambda: (problem.deterministic(before.policy), left),
            )
            ascent = problem.ascend(policy, patience, left)
            found = problem.solution(ascent)
            is_better = (ascent.left >= 0) & (found.rates.score > best.rates.score)
            best = choose(is_better | ~is_restart, found, best)
            goes_on = ~is_restart & (search > 0) & (ascent.left > 0)
            return jnp.bool_(True), goes_on, best, ascent.left

        start = jnp.bool_(False), jnp.bool_(True), before, left
        return lax.while_loop(lambda carry: carry[1], run, start)[2:]

    def estimates(self, solution: CountedSolution) -> dict[str, Array]:
        return solution.rates._asdict()


class TotalVarianceProblem:
    """Scores and improves policies on one counted model."""

    def __init__(self, model: CountedModel, record: JointMoments, penalty: Array, mean: Array) -> None:
        self.model, self.penalty, self._by_row = model, penalty, record.by_row.value
        self._covariance, self._time_variance = jnp.unstack(
            record.by_pair.value.astype(float), axis=-1
        )
        self._scale = model.typical(model.reward, mean * model.duration)

    def ascend(self, policy: Array, patience: Array, left: Array) -> Ascent:
        """Improve a policy until `patience` tries in a row have failed."""
        model = self.model
        margin = TOLERANCE * self._scale / jnp.max(model.duration)

        def attempt(now: Ascent) -> Ascent:
            found, left = self.appraise(now.candidate, now.best.values, now.left)
            rise, is_first = found.rates.score - now.best.rates.score, now.failures < 0
            is_success = (rise > margin) & (left >= 0)
            # Unvisited states do not count in the score, so a change there is kept on a tie.
            is_kept = is_first | is_success | ((now.failures == 0) & (rise > -margin) & (left >= 0))
            best = choose(is_kept, found, now.best)
            slopes, left = lax.cond(
                is_kept, lambda: self.slopes(best, left), lambda: (now.slopes, left)
            )
            failures = jnp.where(is_success & ~is_first, 1, now.failures + 1)
            untested = jnp.where(is_kept, model.tried & ~best.policy, now.untested)
            return self._propose(Ascent(best, slopes, untested, policy, failures, left), patience)

        zeros, zero = jnp.zeros(policy.shape), jnp.zeros(())
        blank = Appraisal(policy, zeros, zeros[:, 0], zeros, CountedRates(zero, zero, zero))
        start = Ascent(blank, zeros, policy, policy, jnp.int32(-1), left)
        return lax.while_loop(
            lambda now: (now.failures < 0) | ((now.failures < patience) & (now.left > 0)),
            attempt,
            start,
        )

    def _propose(self, now: Ascent, patience: Array) -> Ascent:
        """Choose the next policy to try."""
        policy, mass = now.best.policy, jnp.sum(now.best.shares, axis=1, keepdims=True)
        slopes = jnp.where(now.untested, now.slopes, -jnp.inf)
        favourite = first_of(slopes == jnp.max(slopes, axis=1, keepdims=True)) & now.untested
        promise = jnp.where(favourite & (mass > 0), mass * now.slopes, -jnp.inf)
        unvisited = favourite & (mass == 0) & (slopes > 0)
        least = jnp.where(jnp.sum(promise > 0) > 1, 1, len(_SHARES)).astype(np.int32)
        is_opening = (now.failures == 0) & jnp.any(unvisited)
        failures = jnp.where(is_opening, 0, jnp.maximum(now.failures, least))
        several = promise > jnp.asarray(_SHARES)[failures] * abs(jnp.max(promise))
        single = first_of(promise.ravel() == jnp.max(promise)).reshape(policy.shape) & favourite
        is_single = failures >= len(_SHARES)
        changes = jnp.where(is_single, single, several) | unvisited
        return now._replace(
            untested=now.untested & ~(is_single & single),
            candidate=jnp.where(jnp.any(changes, axis=1, keepdims=True), changes, policy),
            failures=jnp.where(is_single & jnp.isneginf(jnp.max(promise)), patience, failures),
        )

    def appraise(self, policy: Array, start: Array, left: Array) -> tuple[Appraisal, Array]:
        """Score a policy, after steering every state to its most frequent one."""
        model = self.model
        shares, left = frequencies(model, policy.astype(float), left)
        mass = jnp.sum(shares, axis=1)
        policy, unchanged, left = _funnelled(model, policy, first_of(mass == jnp.max(mass)), left)
        shares = jnp.where(unchanged[:, None], shares, 0)
        shares /= jnp.sum(shares)
        duration = average(shares, model.duration)
        mean = average(shares, model.reward) / duration
        excess = model.reward - mean * model.duration
        values, _, _, left = value_iteration(
            model, excess, policy, start, TOLERANCE * self._scale, left
        )
        squares = model.mean_by_pair(lambda rows: self._difference(rows, mean, values) ** 2)
        # A row holds only means, so the variance within the rows is added.
        squares += model.variance - 2 * mean * self._covariance + mean**2 * self._time_variance
        squares -= model.mean_by_pair(
            lambda rows: (self._excess(rows, mean) - rows.at_pair(excess)) ** 2
        )
        rates = CountedRates.of(model, shares, model.reward - self.penalty * squares)
        return Appraisal(policy, shares, values, squares, rates), left

    def slopes(self, at: Appraisal, left: Array) -> tuple[Array, Array]:
        """Differentiate the score in each pair's probability, up to a positive factor by state.

        Moving to a pair changes the g^2 that lie ahead. It also changes the mean ahead, by the
        pair's advantage, and that is correlated with the g behind and with the time taken.
        """
        model, mean, shares = self.model, at.rates.mean, at.shares
        duration, mass = average(shares, model.duration), jnp.sum(shares, axis=1)
        advantage = model.reward - mean * model.duration + model.expected(at.values)
        advantage -= at.values[:, None]
        variance = average(shares, at.squares) / duration
        tolerance = 100 * TOLERANCE * (variance * duration + self._scale**2)
        squares = at.squares - variance * model.duration
        values, ahead, _, left = value_iteration(model, squares, at.policy, 0 * mass, tolerance, left)

        source = model.arrivals(shares, lambda rows: self._difference(rows, mean, at.values))
        source -= mass * jnp.sum(source)
        tolerance = 100 * TOLERANCE * (jnp.sum(abs(source)) + self._scale)
        behind, left = flow_iteration(model, at.policy.astype(float), source, source, tolerance, left)
        with_time = model.mean_by_pair(
            lambda rows: rows.at_successor(at.values)
            * (rows.of(self._by_row)[:, 1].astype(float) - rows.at_pair(model.duration))
        )
        with_time += self._covariance - mean * self._time_variance
        with_time = average(shares, with_time) + behind @ jnp.sum(at.policy * model.duration, 1)
        correlation = jnp.where(mass > 0, behind / mass, 0)[:, None] - with_time / duration
        risk = ahead - values[:, None] + 2 * correlation * advantage
        return advantage - self.penalty * risk, left

    def surrogate_optimum(
        self, near: CountedSolution, weight: Array, left: Array
    ) -> tuple[Array, Array]:
        """Return the best policy if risk were the variance of one reward around another's mean."""
        model, mean = self.model, near.rates.mean
        excess = model.reward - mean * model.duration
        rewards = excess - weight * (model.variance + excess**2)
        tolerance = 100 * TOLERANCE * model.typical(rewards, 0)
        _, q, _, left = value_iteration(model, rewards, model.tried, 0 * excess[:, 0], tolerance, left)
        return self.deterministic(q), left

    def deterministic(self, preferences: Array) -> Array:
        return first_of(tables.is_greedy(preferences, self.model.tried)) & self.model.tried

    def solution(self, ascent: Ascent) -> CountedSolution:
        """Wrap a result. Its q serves exploration, and is highest at the policy's action."""
        best, worse = ascent.best, -abs(ascent.slopes) - TOLERANCE * self._scale
        policy = best.policy.astype(float)
        return CountedSolution(jnp.where(best.policy, 0, worse), policy, jnp.zeros(()), best.rates)

    def _excess(self, rows: RowBatch, mean: Array) -> Array:
        reward, duration = rows.of(self._by_row).astype(float).T
        return reward - mean * duration

    def _difference(self, rows: RowBatch, mean: Array, values: Array) -> Array:
        """Return each row's mean g."""
        before = rows.at_pair(jnp.broadcast_to(values[:, None], self.model.visits.shape))
        return self._excess(rows, mean) + rows.at_successor(values) - before


def _funnelled(
    model: CountedModel, policy: Array, target: Array, left: Array
) -> tuple[Array, Array, Array]:
    """Change a policy where it cannot reach a target state. Also mark the states where it could."""

    def grow(carry: tuple[Array, ...]) -> tuple[Array, ...]:
        policy, reaches, unchanged, _, left = carry
        arrives = jnp.where(model.known, reaches, jnp.any(reaches & model.home))
        chances = jnp.where(reaches[:, None], 0, model.expected(arrives.astype(float)))
        joins = jnp.any(policy & (chances > 0), axis=1)
        turns = ~jnp.any(joins) & jnp.any(chances > 0, axis=1)
        policy = jnp.where(turns[:, None], first_of(tables.is_greedy(chances, model.tried)), policy)
        unchanged |= joins & jnp.all(unchanged == reaches)
        return policy, reaches | joins | turns, unchanged, jnp.any(joins | turns), left - 1

    start = policy, target, target, jnp.bool_(True), left
    policy, _, unchanged, _, left = lax.while_loop(lambda c: c[3] & (c[4] > 0), grow, start)
    return policy, unchanged, left
