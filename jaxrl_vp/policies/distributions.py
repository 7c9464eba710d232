"""Drawing an action from logits or from a normal distribution, and its log-probability."""

import math
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array

from jaxrl_vp import draws, tables
from jaxrl_vp.policies.protocol import Memory, Params
from jaxrl_vp.protocols import Spec


def shifted(logits: Array, allowed: Any) -> Array:
    """Make the largest logit 0, so that no exponential overflows, and the barred ones -inf."""
    largest = jax.lax.stop_gradient(tables.best(logits, allowed))
    return tables.masked(logits - largest[..., None], allowed, -jnp.inf)


def log_chance(logits: Array, allowed: Any, index: Array) -> Array:
    """Return the log-probability of one index under the softmax of the allowed logits."""
    # These are the exponentials of a draw, so the engine computes them once for both.
    logits = shifted(logits, allowed)
    return logits[index] - jnp.log(jnp.sum(jnp.exp(logits)))


class Memoryless:
    """The methods of a Policy whose action depends on the present observation alone."""

    def distribution(self, params: Params, observation: Array) -> Any:
        """Return a logit for each action, or the (mean, standard deviation) of the controls."""
        raise NotImplementedError

    def first_memory(self, spec: Spec) -> Memory:
        return ()

    def sample(
        self, key: Array, params: Params, memory: Memory, observation: Array, allowed: Any
    ) -> tuple[Array, Memory]:
        output = self.distribution(params, observation)
        if not isinstance(output, tuple):
            return draws.choice(key, jnp.exp(shifted(output, allowed))), memory
        mean, spread = output
        noise = jax.random.normal(key, mean.shape) if mean.size > 1 else draws.normal(key)
        return mean + spread * noise, memory

    def log_prob(
        self,
        params: Params,
        memory: Memory,
        observation: Array,
        allowed: Any,
        action: Array,
        next_memory: Memory,
    ) -> Array:
        output = self.distribution(params, observation)
        if not isinstance(output, tuple):
            return log_chance(output, allowed, action)
        mean, spread = output
        deviation = (action - mean) / spread
        return -jnp.sum(deviation**2 / 2 + jnp.log(spread) + math.log(2 * math.pi) / 2)
