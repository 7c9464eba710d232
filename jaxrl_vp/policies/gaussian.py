"""Continuous controls: independent normal noise around a mean that depends on the observation."""

from typing import Any

import jax.numpy as jnp
from jax import Array

from jaxrl_vp.errors import InputError, check_number
from jaxrl_vp.policies import networks
from jaxrl_vp.policies.distributions import Memoryless
from jaxrl_vp.policies.protocol import Params
from jaxrl_vp.protocols import Box, Spec
from jaxrl_vp.pytrees import pytree, static


@pytree
class Gaussian(Memoryless):
    """Continuous controls: independent normal noise around a linear or a network mean.

    The mean starts at 0. The linear one is `observation @ params`, with params of shape
    (observation size, controls) and no constant term.

    Attributes:
        hidden: The widths of a network's hidden layers, or () for a linear mean.
        spread: The standard deviation of each control: fixed, or the one to start from.
        learn_spread: Whether to learn the standard deviations too. The params are then
            `{"mean": ..., "log_spread": ...}`, with one log-spread for each control.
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

    def distribution(self, params: Params, observation: Array) -> tuple[Array, Any]:
        """Describe the distribution of the controls.

        Args:
            params: The policy's parameters.
            observation: One observation.

        Returns:
            Their mean and their standard deviation.
        """
        spread: Any = self.spread
        if self.learn_spread:
            params, spread = params["mean"], jnp.exp(params["log_spread"])
        mean = networks.apply if self.hidden else networks.linear
        return mean(params, observation), spread
