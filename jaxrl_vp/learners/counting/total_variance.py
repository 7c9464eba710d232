"""A local search for the best `TotalVariance`, for which no Bellman equation is known.

It ranks changes of action by the score's derivative, and keeps one only if the exact score rises.
"""

from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxrl_vp import tables
from jaxrl_vp.learners.counting.appraisal import ROUGH, Appraisal, Appraiser, JointMoments
from jaxrl_vp.learners.counting.experience import CountedModel, Counts, Sighting, first_of
from jaxrl_vp.learners.counting.iteration import TOLERANCE, choose, value_iteration
from jaxrl_vp.learners.counting.planner import CountedRates, CountedSolution, Planner, hashed_noise
from jaxrl_vp.protocols import Transition
from jaxrl_vp.tables import Compensated

# Tries change the unvisited states, then those whose slope is above these shares of the steepest,
# and after that one state at a time.
_SHARES = (np.inf, 0.0, 0.1, 0.5)
_MOST_FAILURES = 16  # in a row; a rough plan gives up sooner
# The search also starts from the optimum for one reward's variance, at these times the penalty.
_RESTARTS = (1.0, 0.0, 4.0, 0.25, 32.0)
_RANDOM_STARTS = 4  # and from so many arbitrary policies
_RESTART_SWEEPS = 2000.0  # a poor start may give a chain that barely mixes: it is then dropped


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
        by_slot = Compensated.zeros(counts.successors.spare_slot + 1, 2)
        return JointMoments(by_slot, Compensated.zeros(*counts.visits.shape))

    def record(self, record: Any, transition: Transition, sighting: Sighting) -> JointMoments:
        pair, share, surprise, slot, slot_share = sighting
        sample = jnp.stack([transition.reward, transition.duration])
        by_slot, by_pair = record
        by_slot = by_slot.toward_at(slot, by_slot.value[-1], slot_share)  # from the spare slot
        by_slot = by_slot._replace(value=by_slot.value.at[-1].set(sample))
        if len(surprise) > 1:
            by_pair = by_pair.toward_at(pair, (1 - share) * surprise[1] * surprise[0], share)
        return JointMoments(by_slot, by_pair)

    def solve(
        self, model: CountedModel, record: Any, before: CountedSolution, left: Array
    ) -> tuple[CountedSolution, Array]:
        penalty = self.objective.penalty

        def ascended(policy: Array, mean: Array, left: Array) -> tuple[CountedSolution, Array]:
            appraiser = Appraiser(model, record, penalty, mean)
            ascent = _ascend(appraiser, policy, 2 if self.is_rough else _MOST_FAILURES, left)
            policy, worse = ascent.best.policy, -abs(ascent.slopes) - TOLERANCE * appraiser.scale
            q = jnp.where(policy, 0, worse)  # for exploration: the policy is greedy on it
            found = CountedSolution(q, policy.astype(float), before.level, ascent.best.rates)
            return found, ascent.left

        def restart(k: Array, carry: tuple[CountedSolution, Array]) -> Any:
            best, spare = carry
            left = jnp.where(k == 0, spare, _RESTART_SWEEPS)
            weight = jnp.asarray((0.0, *_RESTARTS))[k] * penalty
            arbitrary = hashed_noise(k, model.tried.size).reshape(model.tried.shape)
            policy, left = lax.cond(
                (k > 0) & (k <= len(_RESTARTS)),
                lambda: _surrogate_optimum(model, best.rates.mean, weight, left),
                lambda: (_deterministic(model, jnp.where(k > 0, arbitrary, before.policy)), left),
            )
            found, left = ascended(policy, best.rates.mean, left)
            is_better = (left >= 0) & (found.rates.score > best.rates.score)
            return choose((k == 0) | is_better, found, best), jnp.where(k == 0, left, spare)

        if self.is_rough:
            return ascended(_deterministic(model, before.policy), before.rates.mean, left)
        return lax.fori_loop(0, 1 + len(_RESTARTS) + _RANDOM_STARTS, restart, (before, left))

    def estimates(self, solution: CountedSolution) -> dict[str, Array]:
        return solution.rates._asdict()


def _ascend(appraiser: Appraiser, policy: Array, patience: int, left: Array) -> Ascent:
    """Improve a policy until `patience` tries in a row have failed."""
    model = appraiser.model
    margin = TOLERANCE * appraiser.scale / jnp.max(model.duration)

    def attempt(now: Ascent) -> Ascent:
        found, left = appraiser.appraise(now.candidate, now.best.values, now.left)
        rise, is_first = found.rates.score - now.best.rates.score, now.failures < 0
        is_success = (rise > margin) & (left >= 0)
        # Unvisited states do not count in the score, so a change there is kept on a tie.
        is_kept = is_first | is_success | ((now.failures == 0) & (rise > -margin) & (left >= 0))
        best = choose(is_kept, found, now.best)
        slopes, left = lax.cond(
            is_kept, lambda: appraiser.slopes(best, left), lambda: (now.slopes, left)
        )
        failures = jnp.where(is_success & ~is_first, 1, now.failures + 1)
        untested = jnp.where(is_kept, model.tried & ~best.policy, now.untested)
        return _propose(Ascent(best, slopes, untested, policy, failures, left), patience)

    zeros, zero = jnp.zeros(policy.shape), jnp.zeros(())
    blank = Appraisal(policy, zeros, zeros[:, 0], zeros, CountedRates(zero, zero, zero))
    start = Ascent(blank, zeros, policy, policy, jnp.int32(-1), left)
    return lax.while_loop(
        lambda now: (now.failures < 0) | ((now.failures < patience) & (now.left > 0)),
        attempt,
        start,
    )


def _propose(now: Ascent, patience: int) -> Ascent:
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


def _surrogate_optimum(
    model: CountedModel, mean: Array, weight: Array, left: Array
) -> tuple[Array, Array]:
    """Return the best policy if risk were the variance of one reward around a given mean."""
    excess = model.reward - mean * model.duration
    rewards = excess - weight * (model.variance + excess**2)
    found = value_iteration(
        model, rewards, 0 * excess[:, 0], ROUGH * model.typical(rewards, 0), left
    )
    return _deterministic(model, found.q), found.left


def _deterministic(model: CountedModel, preferences: Array) -> Array:
    return first_of(tables.is_greedy(preferences, model.tried)) & model.tried
