"""A policy's mean less a multiple of the variance of its total reward, and that score's derivative.

With rho a policy's mean and h its relative values, the total moves by the martingale differences

    g = r - rho t + h(j) - h(i)

so its variance grows at the rate E[g^2] / E[t].
"""

from typing import Any, NamedTuple

import jax.numpy as jnp
from jax import Array, lax

from jaxrl_vp import tables
from jaxrl_vp.learners.counting.experience import CountedChain, CountedModel, first_of
from jaxrl_vp.learners.counting.iteration import (
    TOLERANCE,
    average,
    flow,
    frequencies,
    relative_values,
)
from jaxrl_vp.learners.counting.planner import CountedRates
from jaxrl_vp.learners.counting.successors import RowBatch
from jaxrl_vp.tables import Compensated

ROUGH = 100 * TOLERANCE  # for what only guides a search


class JointMoments(NamedTuple):
    """How the rewards vary with the durations and the successors."""

    by_slot: Compensated  # (successor's slot, 2): mean reward and duration
    by_pair: Compensated  # (observation, action): the covariance of those two


class Appraisal(NamedTuple):
    """A deterministic policy, with what its score was computed from."""

    policy: Array  # booleans
    shares: Array
    values: Array  # h
    squares: Array  # each pair's E[g^2]
    rates: CountedRates


class Appraiser:
    """Scores policies on one counted model.

    Attributes:
        scale: The typical distance of a reward from what a policy with the given mean earns.
    """

    def __init__(
        self, model: CountedModel, record: JointMoments, penalty: Array, mean: Array
    ) -> None:
        self.model, self._penalty, self._by_slot = model, penalty, record.by_slot.value
        self._covariance = record.by_pair.value.astype(float)
        self.scale = model.typical(model.reward, mean * model.duration)

    def appraise(self, policy: Array, start: Array, left: Array) -> tuple[Appraisal, Array]:
        """Score a policy, after steering every state to its most frequent one."""
        model = self.model
        shares, left = frequencies(model, policy.astype(float), left)
        mass = jnp.sum(shares, axis=1)
        policy, unchanged, left = _funnelled(model, policy, first_of(mass == jnp.max(mass)), left)
        shares = jnp.where(unchanged[:, None], shares, 0)
        shares /= jnp.sum(shares)
        mean = average(shares, model.reward) / average(shares, model.duration)
        excess, chain = (
            model.reward - mean * model.duration,
            CountedChain(model, policy.astype(float)),
        )
        values, left = relative_values(chain, excess, start, TOLERANCE * self.scale, left)
        # A row holds only means, so the square of r - rho t comes from the pair's moments.
        squares = model.variance - 2 * mean * self._covariance + mean**2 * model.time_variance
        squares += excess**2 + model.mean_by_pair(
            lambda rows: self._difference(rows, mean, values) ** 2 - self._excess(rows, mean) ** 2
        )
        rates = CountedRates.of(model, shares, model.reward - self._penalty * squares)
        return Appraisal(policy, shares, values, squares, rates), left

    def slopes(self, at: Appraisal, left: Array) -> tuple[Array, Array]:
        """Differentiate the score in each pair's probability, up to a positive factor by state.

        Moving to a pair changes the g^2 that lie ahead. It also changes the mean ahead, by the
        pair's advantage, and that is correlated with the g behind and with the time taken.
        """
        model, mean, shares = self.model, at.rates.mean, at.shares
        chain, mass = CountedChain(model, at.policy.astype(float)), jnp.sum(shares, axis=1)
        duration, square = average(shares, model.duration), average(shares, at.squares)

        def advantage(rewards: Array, values: Array) -> Array:
            return rewards + model.expected(values) - values[:, None]

        squares = at.squares - square / duration * model.duration
        ahead, left = relative_values(
            chain, squares, 0 * mass, ROUGH * (square + self.scale**2), left
        )
        source = chain.arrivals(mass, lambda rows: self._difference(rows, mean, at.values))
        source -= mass * jnp.sum(source)
        behind, left = flow(
            chain, source, source, ROUGH * (jnp.sum(abs(source)) + self.scale), left
        )

        def time_by_value(rows: RowBatch) -> Array:
            longer = rows.at_slot(self._by_slot)[:, 1].astype(float) - rows.at_pair(model.duration)
            return longer * rows.at_successor(at.values)

        with_time = (
            self._covariance - mean * model.time_variance + model.mean_by_pair(time_by_value)
        )
        with_time = average(shares, with_time) + behind @ average(chain.policy, model.duration, 1)
        correlation = jnp.where(mass > 0, behind / mass, 0)[:, None] - with_time / duration
        gain = advantage(model.reward - mean * model.duration, at.values)
        return gain - self._penalty * (advantage(squares, ahead) + 2 * correlation * gain), left

    def _excess(self, rows: RowBatch, mean: Array) -> Array:
        reward, duration = rows.at_slot(self._by_slot).astype(float).T
        return reward - mean * duration

    def _difference(self, rows: RowBatch, mean: Array, values: Array) -> Array:
        """Return each row's mean g."""
        before = rows.at_pair(jnp.broadcast_to(values[:, None], self.model.visits.shape))
        return self._excess(rows, mean) + rows.at_successor(values) - before


def _funnelled(
    model: CountedModel, policy: Array, target: Array, left: Array
) -> tuple[Array, Array, Array]:
    """Change a policy where it cannot reach a target state. Also mark the states where it could."""

    def grow(carry: Any) -> Any:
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
