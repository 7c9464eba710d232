"""A multilayer perceptron with tanh units, as two functions of a dict of arrays."""

import math
from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array

from jaxrl_vp.errors import InputError, check_count
from jaxrl_vp.protocols import Box, Discrete

Network = dict[str, dict[str, Array]]


def init(key: Array, inputs: Discrete | Box, hidden: Sequence[int], outputs: int) -> Network:
    """Draw the hidden layers. The output layer starts at 0, and so does the whole function."""
    network, width = {}, size(inputs)
    for k, units in enumerate(hidden):
        active = 1 if k == 0 and isinstance(inputs, Discrete) else width
        weights = normal(jax.random.fold_in(key, k), (width, units)) / math.sqrt(active)
        network[f"hidden{k}"] = {"weights": weights, "bias": jnp.zeros(units)}
        width = units
    # Transposed, because the engine is quickest with the wide axis last.
    return network | {
        "output": {"weights": jnp.zeros((outputs, width)), "bias": jnp.zeros(outputs)}
    }


def apply(network: Network, observation: Array) -> Array:
    """Return the outputs for one observation. An integer stands for its one-hot vector."""
    units = observation
    for k in range(len(network) - 1):
        layer = network[f"hidden{k}"]
        units = jnp.tanh(linear(layer["weights"], units) + layer["bias"])
    return linear(network["output"]["weights"].T, units) + network["output"]["bias"]


def linear(weights: Array, inputs: Array) -> Array:
    """Multiply flattened inputs by (inputs, outputs) weights. An integer picks its row."""
    if jnp.issubdtype(jnp.result_type(inputs), jnp.integer):
        return weights[inputs]
    return jnp.sum(jnp.ravel(inputs)[:, None] * weights, axis=0)


def size(space: Discrete | Box) -> int:
    """The length of a member of the space as a vector: one-hot, or flattened."""
    return space.n if isinstance(space, Discrete) else math.prod(space.shape)


def normal(key: Array, shape: tuple[int, ...]) -> Array:
    """Starting weights, which are the same numbers in either precision."""
    return jax.random.normal(key, shape, jnp.float32).astype(float)


def check_hidden(hidden: Any) -> None:
    """Raise unless `hidden` is a tuple of layer widths."""
    if not isinstance(hidden, tuple):
        raise InputError(f"hidden must be a tuple of layer widths, such as (32,), not {hidden!r}")
    for units in hidden:
        check_count("a width in hidden", units)
