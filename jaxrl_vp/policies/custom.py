"""A user's own policy, as one function."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array

from jaxrl_vp.errors import InputError
from jaxrl_vp.policies.distributions import Memoryless
from jaxrl_vp.policies.parameters import blank, check_params
from jaxrl_vp.policies.protocol import Params
from jaxrl_vp.protocols import Discrete, Spec
from jaxrl_vp.pytrees import pytree, static


@pytree
class Custom(Memoryless):
    """A policy without memory, written as any JAX function of a pytree of parameters.

    Attributes:
        function: From (params, observation) to a logit for each action or, for continuous
            controls, to their (mean, standard deviation).
        params: The pytree of arrays to start from, or a function from a key to one.

    Examples:
        >>> import jax.numpy as jnp
        >>> import jaxrl_vp as vp
        >>> coin = vp.policies.Custom(lambda bias, observation: jnp.array([0.0, bias]), 0.0)
        >>> model = vp.problems.load("three-state")
        >>> print(f"{vp.exact.evaluate_params(model, coin, 0.0).mean:.2f}")
        0.50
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

    def distribution(self, params: Params, observation: Array) -> Any:
        """Call the function.

        Args:
            params: The policy's parameters.
            observation: One observation.

        Returns:
            Logits, or the mean and standard deviation of the controls.
        """
        return self.function(params, observation)
