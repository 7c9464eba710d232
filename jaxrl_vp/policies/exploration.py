"""How a learner of action values picks the actions that it learns from.

Each rule chooses among allowed actions only, and breaks ties at random.
"""

import jax.numpy as jnp
from jax import Array

from jaxrl_vp import draws, tables
from jaxrl_vp.errors import check_number
from jaxrl_vp.protocols import Timestep
from jaxrl_vp.pytrees import pytree
from jaxrl_vp.schedules import StepSize, rate


@pytree
class Uniform:
    def probabilities(self, values: Array, allowed: Array, step: Array) -> Array:
        weights = jnp.asarray(allowed, values.dtype)
        return weights / jnp.sum(weights, axis=-1, keepdims=True)

    def choose(self, key: Array, values: Array, timestep: Timestep) -> Array:
        return draws.among(key, timestep.allowed)


@pytree
class EpsilonGreedy:
    """With probability `epsilon` any action, or else a greedy one. It may be a schedule."""

    epsilon: StepSize = 0.1

    def probabilities(self, values: Array, allowed: Array, step: Array) -> Array:
        epsilon = jnp.minimum(rate(self.epsilon, step), 1)
        anything = Uniform().probabilities(values, allowed, step)
        return epsilon * anything + (1 - epsilon) * tables.greedy_policy(values, allowed)

    def choose(self, key: Array, values: Array, timestep: Timestep) -> Array:
        return draws.choice(key, self.probabilities(values, timestep.allowed, timestep.step))

    def check(self) -> None:
        if not callable(self.epsilon):
            check_number("epsilon", self.epsilon, at_least=0, at_most=1)


@pytree
class Boltzmann:
    """Each action in proportion to exp(value / temperature). That may be a schedule."""

    temperature: StepSize = 1.0

    def probabilities(self, values: Array, allowed: Array, step: Array) -> Array:
        shortfall = tables.best(values, allowed)[..., None] - values
        # A schedule may cool to 0, where a greedy action's 0 / 0 must still weigh 1.
        logits = jnp.where(shortfall > 0, -shortfall / rate(self.temperature, step), 0)
        weights = tables.masked(jnp.exp(logits), allowed, 0)
        return weights / jnp.sum(weights, axis=-1, keepdims=True)

    def choose(self, key: Array, values: Array, timestep: Timestep) -> Array:
        return draws.choice(key, self.probabilities(values, timestep.allowed, timestep.step))

    def check(self) -> None:
        if not callable(self.temperature):
            check_number("temperature", self.temperature, above=0)


Exploration = Uniform | EpsilonGreedy | Boltzmann
