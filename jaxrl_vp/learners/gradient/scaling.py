"""Learning on standardised inputs, with parameters that still apply to the raw ones.

Standardising is affine, and so is a policy's first layer, so the one folds into the other.
"""

from typing import Any, NamedTuple

import jax.numpy as jnp
from jax import Array

from jaxrl_vp import policies
from jaxrl_vp.policies import networks
from jaxrl_vp.policies.protocol import Memory, Params

_FARTHEST = 6.0  # standard deviations; an input that goes beyond widens its scale


class InputScale(NamedTuple):
    """Maps an input x to (x - centre) / spread.

    It is measured once and then only widens. Were it to follow a policy that settles in one region,
    it would distort what has been learned about the others.
    """

    centre: Array
    spread: Array  # 0 while an input has not varied

    @classmethod
    def identity(cls, size: int) -> "InputScale":
        return cls(jnp.zeros(size), jnp.zeros(size))

    @property
    def divisor(self) -> Array:
        return jnp.where(self.spread > 0, self.spread, 1)

    def __call__(self, inputs: Array) -> Array:
        return (inputs - self.centre[None]) / self.divisor[None] if self.centre.size else inputs

    def inverse(self) -> "InputScale":
        return InputScale(-self.centre / self.divisor, 1 / self.divisor)

    def seeing(self, inputs: Array, is_first: Array, *, centred: bool = True) -> "InputScale":
        """Take in a batch of (sample, input)."""
        if not self.centre.size:
            return self
        mean = inputs[0] + jnp.mean(inputs - inputs[:1], axis=0)  # exact for a constant input
        centre = jnp.where(is_first & centred, mean, self.centre)
        distance = abs(inputs - centre[None])
        spread = jnp.where(is_first, jnp.sqrt(jnp.mean(distance**2, axis=0)), self.spread)
        return InputScale(centre, jnp.maximum(spread, jnp.max(distance, axis=0) / _FARTHEST))


def policy_inputs(policy: Any, memory: Memory, observation: Array) -> Array:
    """Return the real numbers that a built-in policy's first layer reads. Any other has none."""
    if type(policy) is policies.Window:
        inner = policies.resolve(policy.policy, memory.spec)
        return policy_inputs(inner, (), policy.slide(memory, observation)[0])
    if type(policy) is policies.Softmax:
        observation = policy.inputs(observation)
    is_known = type(policy) in (policies.Softmax, policies.MLP, policies.Gaussian)
    is_real = jnp.issubdtype(observation.dtype, jnp.floating)
    return observation.ravel() if is_known and is_real else jnp.zeros(0)


def has_bias(params: Params) -> bool:
    """Say whether a built-in policy's first layer has a constant term, to take up a centre."""
    return isinstance(params, dict) and ("mean" not in params or has_bias(params["mean"]))


def spread_out(params: Params, key: Array) -> Params:
    """Make the first units of a fresh network turn more sharply, and each at its own place.

    They start nearly linear, and then what is learned in one region undoes the others.
    """
    if not has_bias(params):
        return params
    if "mean" in params:
        return params | {"mean": spread_out(params["mean"], key)}
    if (layer := params.get("hidden0")) is None:
        return params
    bias = 1.5 * networks.normal(key, layer["bias"].shape)
    return params | {"hidden0": {"weights": 2 * layer["weights"], "bias": bias}}


def folded(params: Params, scale: InputScale) -> Params:
    """Return params that do with raw inputs what the given ones do with standardised inputs."""
    if not scale.centre.size:
        return params
    if not isinstance(params, dict):
        return params / scale.divisor[:, None]
    if "mean" in params:
        return params | {"mean": folded(params["mean"], scale)}
    name = "hidden0" if "hidden0" in params else "output"
    turned = jnp.transpose if name == "output" else jnp.asarray
    weights = turned(params[name]["weights"]) / scale.divisor[:, None]
    bias = params[name]["bias"] - jnp.sum(scale.centre[:, None] * weights, axis=0)
    return params | {name: {"weights": turned(weights), "bias": bias}}
