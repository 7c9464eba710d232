"""A user's own policy, as one function."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array

from jaxrl_vp.errors import InputError
from jaxrl_vp.policies import categorical, gaussian
from jaxrl_vp.policies.parameters import blank, check_params
from jaxrl_vp.policies.protocol import Memory, Params
from jaxrl_vp.protocols import Discrete, Spec
from jaxrl_vp.pytrees import pytree, static


@pytree
class Custom:
    """Any JAX function of a parameter pytree, without memory.

    Attributes:
        function: From (params, observation) to a logit for each action or, for continuous
            controls, to their (mean, standard deviation).
        params: The pytree of arrays to start from, or a function from a key to one.
    """

    function: Callable[[Params, Array], Any] = static()
    params: Any

    def check(self) -> None:
        if not callable(self.function):
            raise InputError(f"function must take (params, observation), not be {self.function!r}")
        if not callable(self.params):
            check_params(self.params)

    def init(self, key: Array, spec: Spec) -> Params:
        params = self.params(key) if callable(self.params) else self.params
        params = jax.tree.map(lambda leaf: jnp.asarray(leaf, float), params)
        given = jax.eval_shape(self.function, params, blank(spec.observations))
        shapes = jax.tree.map(jnp.shape, given)
        if isinstance(spec.actions, Discrete):
            wanted, fits = f"logits of shape {(spec.actions.n,)}", shapes == (spec.actions.n,)
        else:
            shape = spec.actions.shape
            wanted = f"(mean, spread) of shape {shape}"
            fits = shapes in ((shape, ()), (shape, shape))
        if not fits:
            raise InputError(f"the policy's function must return {wanted}, not shapes {shapes}")
        return params

    def first_memory(self, spec: Spec) -> Memory:
        return ()

    def sample(
        self, key: Array, params: Params, memory: Memory, observation: Array, allowed: Any
    ) -> tuple[Array, Memory]:
        output = self.function(params, observation)
        if allowed is None:
            return gaussian.draw(key, *output), memory
        return categorical.draw(key, output, allowed), memory

    def log_prob(
        self,
        params: Params,
        memory: Memory,
        observation: Array,
        allowed: Any,
        action: Array,
        next_memory: Memory,
    ) -> Array:
        output = self.function(params, observation)
        if allowed is None:
            return gaussian.log_density(output[0], output[1], action)
        return categorical.log_chance(output, allowed, action)
