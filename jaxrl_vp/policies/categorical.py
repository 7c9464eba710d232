"""Policies without memory that take action u in proportion to exp(logit u), if it is allowed."""

from typing import Any

import jax
import jax.numpy as jnp
from jax import Array

from jaxrl_vp import draws, tables
from jaxrl_vp.errors import InputError
from jaxrl_vp.policies import networks
from jaxrl_vp.policies.parameters import blank, feature_table, hold_as_arrays, real_array
from jaxrl_vp.policies.protocol import Memory, Params
from jaxrl_vp.protocols import Discrete, Spec
from jaxrl_vp.pytrees import pytree, static


def shifted(logits: Array, allowed: Any) -> Array:
    """Make the largest logit 0, so that no exponential overflows, and the barred ones -inf."""
    largest = jax.lax.stop_gradient(tables.best(logits, allowed))
    return tables.masked(logits - largest[..., None], allowed, -jnp.inf)


def draw(key: Array, logits: Array, allowed: Any) -> Array:
    return draws.choice(key, jnp.exp(shifted(logits, allowed)))


def log_chance(logits: Array, allowed: Any, index: Array) -> Array:
    # These are the exponentials of `draw`, so the engine computes them once for both.
    logits = shifted(logits, allowed)
    return logits[index] - jnp.log(jnp.sum(jnp.exp(logits)))


def count_actions(policy: Any, spec: Spec) -> int:
    if not isinstance(spec.actions, Discrete):
        raise InputError(
            f"{type(policy).__name__} needs discrete actions, but the environment has "
            f"{spec.actions}: use policies.Gaussian"
        )
    return spec.actions.n


class Categorical:
    """A base class: give it `init` and `logits`, and it is a Policy."""

    def logits(self, params: Params, observation: Array) -> Array:
        raise NotImplementedError

    def first_memory(self, spec: Spec) -> Memory:
        return ()

    def sample(
        self, key: Array, params: Params, memory: Memory, observation: Array, allowed: Any
    ) -> tuple[Array, Memory]:
        return draw(key, self.logits(params, observation), allowed), memory

    def log_prob(
        self,
        params: Params,
        memory: Memory,
        observation: Array,
        allowed: Any,
        action: Array,
        next_memory: Memory,
    ) -> Array:
        return log_chance(self.logits(params, observation), allowed, action)


@pytree
class Softmax(Categorical):
    """Logits from a table (O, A), or linear in K features, with params (K, A). It starts uniform.

    Attributes:
        features: An (O, K) table, or a JAX function from an observation to K numbers. Without it,
            a continuous observation is its own features.
    """

    features: Any = None

    def __post_init__(self) -> None:
        hold_as_arrays(self, "features")

    def check(self) -> None:
        if self.features is not None and not callable(self.features):
            real_array("features", self.features)

    def init(self, key: Array, spec: Spec) -> Array:
        space = spec.observations
        if self.features is None:
            count = networks.size(space)
        elif callable(self.features):
            count = jax.eval_shape(self.inputs, blank(space)).size
        elif not isinstance(space, Discrete):
            raise InputError(f"features must be a function, because observations are {space}")
        else:
            count = feature_table(self.features, space.n).shape[1]
        return jnp.zeros((count, count_actions(self, spec)))

    def logits(self, params: Array, observation: Array) -> Array:
        return networks.linear(params, self.inputs(observation))

    def inputs(self, observation: Array) -> Array:
        """The observation's features, or with none the observation itself."""
        if self.features is None:
            return observation
        if callable(self.features):
            return jnp.asarray(self.features(observation), float)
        return jnp.asarray(self.features, float)[observation]


@pytree
class MLP(Categorical):
    """Logits from a multilayer perceptron with these layer widths. It starts uniform."""

    hidden: tuple[int, ...] = static(default=(32,))

    def check(self) -> None:
        networks.check_hidden(self.hidden)

    def init(self, key: Array, spec: Spec) -> networks.Network:
        return networks.init(key, spec.observations, self.hidden, count_actions(self, spec))

    def logits(self, params: networks.Network, observation: Array) -> Array:
        return networks.apply(params, observation)
