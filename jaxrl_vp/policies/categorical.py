"""Policies without memory that take action u in proportion to exp(logit u), if it is allowed."""

from typing import Any

import jax
import jax.numpy as jnp
from jax import Array

from jaxrl_vp.errors import InputError
from jaxrl_vp.policies import networks
from jaxrl_vp.policies.distributions import Memoryless
from jaxrl_vp.policies.parameters import blank, feature_table, hold_as_arrays, real_array
from jaxrl_vp.policies.protocol import Params
from jaxrl_vp.protocols import Discrete, Spec
from jaxrl_vp.pytrees import pytree, static


def count_actions(policy: Any, spec: Spec) -> int:
    """Return the number of actions, or raise if they are continuous."""
    if not isinstance(spec.actions, Discrete):
        raise InputError(
            f"{type(policy).__name__} needs discrete actions, but the environment has "
            f"{spec.actions}: use policies.Gaussian"
        )
    return spec.actions.n


class Categorical(Memoryless):
    """A base class for policies over discrete actions: give it `init` and `logits`.

    It takes each allowed action with a probability in proportion to the exponential of its logit.
    """

    def logits(self, params: Params, observation: Array) -> Array:
        """Compute the preference for each action.

        Args:
            params: The policy's parameters.
            observation: One observation.

        Returns:
            One logit for each action, barred ones included.
        """
        raise NotImplementedError

    def distribution(self, params: Params, observation: Array) -> Array:
        """Describe the distribution of the action.

        Args:
            params: The policy's parameters.
            observation: One observation.

        Returns:
            Its logits.
        """
        return self.logits(params, observation)


@pytree
class Softmax(Categorical):
    """A softmax over a table of logits, or over logits that are linear in features.

    Its params have shape (observations, actions), or (K, actions) with K features. They start at 0,
    which is the uniform policy. Barred actions have probability 0.

    Attributes:
        features: An (observations, K) table, or a JAX function from an observation to K numbers.
            Without it, a continuous observation is its own features.

    Examples:
        >>> import jaxrl_vp as vp
        >>> policy = vp.policies.Softmax(features=vp.problems.features("three-state"))
        >>> model, params = vp.problems.load("three-state"), [[1, -1], [1, -1]]
        >>> print(f"{vp.exact.evaluate_params(model, policy, params).mean:.3f}")
        0.294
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
        """Look up a row of the table, or weigh the features.

        Args:
            params: The policy's parameters.
            observation: One observation.

        Returns:
            One logit for each action.
        """
        return networks.linear(params, self.inputs(observation))

    def inputs(self, observation: Array) -> Array:
        """Compute what the logits are linear in.

        Args:
            observation: One observation.

        Returns:
            Its features, or with no features the observation itself.
        """
        if self.features is None:
            return observation
        if callable(self.features):
            return jnp.asarray(self.features(observation), float)
        return jnp.asarray(self.features, float)[observation]


@pytree
class MLP(Categorical):
    """A softmax over the outputs of a multilayer perceptron with tanh units.

    Its params are a dict of layers. The output layer starts at 0, which is the uniform policy.

    Attributes:
        hidden: The widths of the hidden layers.
    """

    hidden: tuple[int, ...] = static(default=(32,))

    def check(self) -> None:
        networks.check_hidden(self.hidden)

    def init(self, key: Array, spec: Spec) -> networks.Network:
        return networks.init(key, spec.observations, self.hidden, count_actions(self, spec))

    def logits(self, params: networks.Network, observation: Array) -> Array:
        """Run the network.

        Args:
            params: The policy's parameters.
            observation: One observation.

        Returns:
            One logit for each action.
        """
        return networks.apply(params, observation)
