"""Continuous controls: independent normal noise around a mean that depends on the observation."""

import math
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array

from jaxrl_vp import draws
from jaxrl_vp.errors import InputError, check_number
from jaxrl_vp.policies import networks
from jaxrl_vp.policies.protocol import Memory, Params
from jaxrl_vp.protocols import Box, Spec
from jaxrl_vp.pytrees import pytree, static


def draw(key: Array, mean: Array, spread: Any) -> Array:
    noise = jax.random.normal(key, mean.shape) if mean.size > 1 else draws.normal(key)
    return mean + spread * noise


def log_density(mean: Array, spread: Any, action: Array) -> Array:
    deviation = (action - mean) / spread
    return -jnp.sum(deviation**2 / 2 + jnp.log(spread) + math.log(2 * math.pi) / 2)


@pytree
class Gaussian:
    """A vector of controls with a linear or a network mean, which starts at 0.

    The linear mean is `observation @ params`, with params (observation size, controls) and no
    constant term. With `learn_spread`, params are {"mean": those, "log_spread": (controls,)}.

    Attributes:
        hidden: The layer widths of a network, or () for a linear mean.
        spread: The standard deviation of each control: fixed, or the one to start from.
    """

    hidden: tuple[int, ...] = static(default=())
    spread: float = 0.5
    learn_spread: bool = static(default=False)

    def check(self) -> None:
        networks.check_hidden(self.hidden)
        check_number("spread", self.spread, above=0)

    def init(self, key: Array, spec: Spec) -> Params:
        if not isinstance(spec.actions, Box) or len(spec.actions.shape) != 1:
            raise InputError(
                f"Gaussian needs a vector of controls, a Box with one axis, not {spec.actions}"
            )
        (controls,) = spec.actions.shape
        mean: Params = jnp.zeros((networks.size(spec.observations), controls))
        if self.hidden:
            mean = networks.init(key, spec.observations, self.hidden, controls)
        if not self.learn_spread:
            return mean
        return {"mean": mean, "log_spread": jnp.zeros(controls) + jnp.log(self.spread)}

    def first_memory(self, spec: Spec) -> Memory:
        return ()

    def distribution(self, params: Params, observation: Array) -> tuple[Array, Any]:
        """The mean and the standard deviation of the controls."""
        spread: Any = self.spread
        if self.learn_spread:
            params, spread = params["mean"], jnp.exp(params["log_spread"])
        mean = networks.apply if self.hidden else networks.linear
        return mean(params, observation), spread

    def sample(
        self, key: Array, params: Params, memory: Memory, observation: Array, allowed: Any
    ) -> tuple[Array, Memory]:
        return draw(key, *self.distribution(params, observation)), memory

    def log_prob(
        self,
        params: Params,
        memory: Memory,
        observation: Array,
        allowed: Any,
        action: Array,
        next_memory: Memory,
    ) -> Array:
        return log_density(*self.distribution(params, observation), action)
