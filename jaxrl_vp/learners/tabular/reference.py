"""The reference state of the learners of average reward."""

from typing import NamedTuple

import jax.numpy as jnp
from jax import Array


class Reference(NamedTuple):
    """The state whose value relative value iteration subtracts, which then tends to the gain.

    That holds only if the state recurs. So a state that is visited twice as often takes over.
    """

    observation: Array
    visits: Array
    value: Array

    @classmethod
    def start(cls, *value_shape: int) -> "Reference":
        return cls(jnp.int32(0), jnp.int32(-1), jnp.zeros(value_shape))

    def on_arrival(self, observation: Array, visits: Array, value: Array) -> "Reference":
        """Note an arrival at a state, given the visit counts of its actions and its value."""
        total = jnp.sum(visits, dtype=jnp.int32)
        chosen = (observation == self.observation) | (total // 2 > self.visits)
        new = observation, total, value
        return Reference(*(jnp.where(chosen, *each) for each in zip(new, self, strict=True)))
