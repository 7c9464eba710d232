"""A user's parameters, checked against the ones that their policy would start from."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxrl_vp.errors import InputError
from jaxrl_vp.policies.protocol import Params, Policy
from jaxrl_vp.protocols import Box, Discrete, Spec


def starting_params(policy: Policy, spec: Spec, params: Params | None, key: Array) -> Params:
    """Choose the parameters that a learner starts from.

    Args:
        policy: A policy.
        spec: The environment's spaces.
        params: A user's parameters, which are checked against the policy, or None.
        key: For the policy's own start, which is drawn if `params` is None.

    Returns:
        A pytree of real JAX arrays.
    """
    if params is None:
        return policy.init(key, spec)
    params, _ = conform(policy, spec, params, batched=False)
    return jax.tree.map(lambda leaf: jnp.asarray(leaf, float), params)


def conform(
    policy: Policy, spec: Spec, params: Params, *, batched: bool
) -> tuple[Params, tuple[int, ...]]:
    """Return `params` in the policy's own structure, and the leading axes that its arrays share."""
    template = jax.eval_shape(lambda: policy.init(jax.random.key(0), spec))
    structure: Any = jax.tree.structure(template)
    wanted = jax.tree.leaves_with_path(template)
    try:
        given = structure.flatten_up_to(params)
    except ValueError:
        shapes = jax.tree.map(lambda leaf: leaf.shape, template)
        raise InputError(f"params must have the structure and shapes {shapes}") from None
    leaves, leading = [], None
    for (path, model), leaf in zip(wanted, given, strict=True):
        name = f"params{jax.tree_util.keystr(path)}"
        leaves.append(array := real_array(name, leaf))
        if leading is None:
            leading = array.shape[: max(array.ndim - model.ndim, 0)] if batched else ()
        if array.shape != (*leading, *model.shape):
            after = f", after the leading axes {leading}" if leading else ""
            raise InputError(
                f"{name} has shape {array.shape}, but this {type(policy).__name__} needs "
                f"{model.shape}{after}"
            )
    return structure.unflatten(leaves), leading or ()


def real_array(name: str, value: Any) -> Any:
    """Return finite numbers as a float64 array. Traced ones were checked before tracing."""
    try:
        array = np.asarray(value, dtype=float)
    except jax.errors.TracerArrayConversionError:
        return jnp.asarray(value, float)
    except (TypeError, ValueError):
        raise InputError(f"{name} must be an array of numbers, not {value!r:.80}") from None
    if (bad := ~np.isfinite(array)).any():
        index = [int(k) for k in np.unravel_index(bad.argmax(), bad.shape)]
        raise InputError(f"{name}{index or ''} is {array[bad][0]}, but must be finite")
    return array


def feature_table(features: Any, n_observations: int) -> Any:
    """Return features as an array, or raise unless there is a row for each observation."""
    table = real_array("features", features)
    if table.ndim != 2 or len(table) != n_observations or not table.size:
        raise InputError(
            f"features must have shape ({n_observations}, K), with a row for each observation, "
            f"not {table.shape}"
        )
    return table


def hold_as_arrays(settings: Any, *names: str) -> None:
    """Turn these fields from nested lists, which have a leaf for each number, into one leaf."""
    for name in names:
        if isinstance(value := getattr(settings, name), list | tuple):
            vars(settings)[name] = real_array(name, value)


def check_params(params: Params | None) -> None:
    """Raise unless every leaf is finite. Shapes wait until the spaces are known."""
    for path, leaf in jax.tree.leaves_with_path(params):
        real_array(f"params{jax.tree_util.keystr(path)}", leaf)


def blank(space: Discrete | Box) -> Array:
    """A member of the space, to find the shape of a function of it."""
    return jnp.int32(0) if isinstance(space, Discrete) else jnp.zeros(space.shape)
