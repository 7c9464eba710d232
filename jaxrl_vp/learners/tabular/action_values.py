"""What the tabular learners of Q-values share."""

from typing import Any

import jax.numpy as jnp
from jax import Array

from jaxrl_vp import tables
from jaxrl_vp.errors import InputError
from jaxrl_vp.objectives import Discounted, MeanVariance, Objective
from jaxrl_vp.policies.exploration import Exploration
from jaxrl_vp.protocols import Spec, Timestep


class ValueLearner:
    """A learner that explores by its Q-values and answers with their greedy policy.

    Its state has the field `exploration`, which starts as `self.first_memory(spec)`.
    """

    exploration: Exploration

    @property
    def objective(self) -> Objective:
        """The average reward, or the discounted reward if the learner has a `discount`."""
        discount = getattr(self, "discount", None)
        return MeanVariance() if discount is None else Discounted(discount)

    def action_values(self, state: Any, observation: Array | slice) -> Array:
        """Return the Q-values of an observation, or of a slice of them.

        Args:
            state: The learner's state.
            observation: An index or a slice.

        Returns:
            An array with the actions on its last axis.
        """
        return state.q.value[observation]

    def rates(self, state: Any) -> dict[str, Array]:
        """Give the learner's estimates of its policy's long-run rates.

        Args:
            state: The learner's state.

        Returns:
            Whichever of "mean", "variance" and "score" it estimates.
        """
        return {}

    def first_memory(self, spec: Spec) -> Any:
        """Return the exploration rule's memory at the start."""
        if isinstance(self.exploration, type) or not isinstance(self.exploration, Exploration):
            raise InputError(
                f"exploration must be like Boltzmann(1.0), not a {type(self.exploration).__name__}"
            )
        return self.exploration.init(spec)

    def act(self, key: Array, state: Any, timestep: Timestep) -> tuple[Any, Array]:
        values = self.action_values(state, timestep.observation)
        memory, action = self.exploration.explore(key, state.exploration, values, timestep)
        return state._replace(exploration=memory), action

    def estimates(self, state: Any, allowed: Array) -> dict[str, Array]:
        return greedy_estimates(self.action_values(state, slice(None)), allowed) | self.rates(state)


def greedy_action(values: Array, allowed: Array, axis: int = -1) -> Array:
    """Return the first allowed action with the largest value."""
    return jnp.argmax(jnp.where(allowed, values, -jnp.inf), axis).astype(jnp.int32)


def greedy_estimates(q: Array, allowed: Array, tried: Array | None = None) -> dict[str, Array]:
    """Return "q" and "policy". The policy keeps to `tried` actions, where a state has any."""
    choices = allowed if tried is None else tried_or_any(tried) & allowed
    return {"q": tables.hide_barred(q, allowed), "policy": tables.greedy_policy(q, choices)}


def tried_or_any(tried: Array) -> Array:
    """Mark the tried actions, or all of them in a state with none."""
    return tried | ~jnp.any(tried, axis=-1, keepdims=True)


def scored_rates(mean: Array, variance: Array, duration: Array, penalty: Any) -> dict[str, Array]:
    """Turn the moments of one transition into rates per unit of time."""
    amounts = {"mean": mean, "variance": variance, "score": mean - penalty * variance}
    return {name: amount / duration for name, amount in amounts.items()}
