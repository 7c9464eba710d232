"""The state values of `VariancePenalizedQ`, and how they move its estimate of the gain."""

from typing import NamedTuple

import jax.numpy as jnp
from jax import Array

from jaxrl_vp.learners.tabular.cells import PairRewards, first_largest
from jaxrl_vp.learners.tabular.lanes import Lanes
from jaxrl_vp.tables import Compensated

_GAIN_RATIO = 0.2  # over all states. A faster gain follows local rewards, and hides distant ones.
_REMOTE = 30.0  # variances: the value of squared rewards beyond which a state counts for little


class StateValues(NamedTuple):
    """Each lane's relative value of each feature, under its greedy policy."""

    latest: Array  # (observation, feature, lane): V
    average: Compensated
    gain_weights: Array  # (observation, lane): how far G moves with each state's V

    @classmethod
    def start(cls, states: int, features: int, lanes: int) -> "StateValues":
        zeros = Compensated.zeros(states, features, lanes)
        return cls(zeros.value, zeros, jnp.zeros((states, lanes)))

    def averaged(self, rate: Array) -> "StateValues":
        return self._replace(average=self.average.toward(self.latest, rate[None, None]))

    def anchored(self, pairs: PairRewards, lanes: Lanes) -> "StateValues":
        """Measure each lane's values from a much visited state, with rewards like its policy's.

        The states that the policy shuns can have huge values. Measured from one of those, the rest
        would lose their digits. Their noise would swamp G, so they get little weight in it.
        """
        squares = pairs.variance[..., None] + (pairs.mean[..., None] - lanes.mean[None, None]) ** 2
        calmest = jnp.min(jnp.where(pairs.tried[..., None], squares, jnp.inf), axis=1)
        visits = jnp.sum(pairs.visits.astype(float), axis=1, keepdims=True)
        noise = (calmest + lanes.variance[None]) / visits
        is_anchor = first_largest(jnp.where(4 * visits >= jnp.mean(visits), -noise, -jnp.inf))

        def anchored(values: Array) -> Array:
            level = jnp.sum(jnp.where(is_anchor[:, None], values, 0), axis=0, keepdims=True)
            return jnp.where(visits[..., None] > 0, values - level, 0)

        average = Compensated(anchored(self.average.value), self.average.lost)
        distance = average.value[:, 1]
        remoteness = jnp.where(distance == 0, 0, distance / (_REMOTE * lanes.variance[None]))
        weights = jnp.where(visits > 0, 1 / (1 + remoteness**2), 0)
        weights *= _GAIN_RATIO / jnp.sum(weights, axis=0, keepdims=True)
        return StateValues(anchored(self.latest), average, weights)
