"""An environment and a learner, split into what is compiled in and the numbers that are not."""

import dataclasses
import json
import numbers
from collections.abc import Hashable, Iterator, Sequence
from typing import Any, NamedTuple

import jax
import numpy as np
from jax import Array

from jaxrl_vp.errors import InputError
from jaxrl_vp.protocols import Environment, Learner
from jaxrl_vp.results.descriptions import describe


class Structure(NamedTuple):
    """All of an (environment, learner) but its numbers. Equal structures share compiled code."""

    tree: Any
    leaves: tuple[Any, ...]  # a shape for each number; functions and text as they are
    dtype: np.dtype
    contents: str  # of what is compiled in, which may change in place between two sweeps

    @property
    def settings(self) -> list[jax.ShapeDtypeStruct]:
        return [leaf for leaf in self.leaves if _is_shape(leaf)]

    def filled(self, settings: Sequence[Array]) -> tuple[Environment, Learner]:
        remaining = iter(settings)
        leaves = [next(remaining) if _is_shape(leaf) else leaf for leaf in self.leaves]
        return jax.tree.unflatten(self.tree, leaves)


def separate(env: Environment, learner: Learner, dtype: np.dtype) -> tuple[Structure, list[Any]]:
    """Split a pair into its structure and its numbers, the "settings" of the compiled code."""
    leaves, tree = jax.tree.flatten((_with_declared_floats(env), _with_declared_floats(learner)))
    arrays = [_as_setting(leaf, dtype) for leaf in leaves]
    shapes = tuple(
        leaf if array is None else jax.ShapeDtypeStruct(array.shape, array.dtype)
        for leaf, array in zip(leaves, arrays, strict=True)
    )
    fixed = [leaf for leaf in shapes if not _is_shape(leaf)]
    for leaf in fixed:
        _check_can_be_fixed(leaf)
    contents = json.dumps(describe([*fixed, *_static_values(env), *_static_values(learner)]))
    settings = [array for array in arrays if array is not None]
    return Structure(tree, shapes, dtype, contents), settings


def _is_shape(leaf: Any) -> bool:
    return isinstance(leaf, jax.ShapeDtypeStruct)


def _as_setting(leaf: Any, dtype: np.dtype) -> np.ndarray | None:
    if not isinstance(leaf, numbers.Real | np.ndarray | np.generic | Array):
        return None
    array = np.asarray(leaf)
    if array.dtype.kind == "f":
        if np.any(np.isfinite(array) & (abs(array) > np.finfo(dtype).max)):
            raise InputError(f"a number of {abs(array).max():g} is too large for {dtype}")
        return array.astype(dtype)
    if array.dtype == np.int64:
        if np.any(array != array.astype(np.int32)):
            raise InputError(f"an integer of {abs(array).max():,} does not fit 32 bits")
        return array.astype(np.int32)
    return array


def _with_declared_floats(node: Any) -> Any:
    """Turn `penalty=0` into 0.0, so that it shares compiled code with `penalty=0.5`."""
    if not dataclasses.is_dataclass(node) or isinstance(node, type):
        return node
    changes = {}
    for field in dataclasses.fields(node):
        if field.metadata.get("static") or not field.init:
            continue
        value = getattr(node, field.name)
        is_whole = isinstance(value, numbers.Integral) and not isinstance(value, bool)
        is_float = is_whole and "float" in str(field.type)
        new = float(value) if is_float else _with_declared_floats(value)
        if new is not value:
            changes[field.name] = new
    return dataclasses.replace(node, **changes) if changes else node


def _static_values(node: Any) -> Iterator[Any]:
    for field in dataclasses.fields(node) if dataclasses.is_dataclass(node) else ():
        value = getattr(node, field.name)
        if not field.metadata.get("static"):
            yield from _static_values(value)
        elif isinstance(value, np.ndarray | Array):
            raise InputError(f"{field.name} holds an array, so it must not be declared static")
        else:
            yield value


def _check_can_be_fixed(leaf: Any) -> None:
    if hasattr(leaf, "reset") or hasattr(leaf, "act") or not isinstance(leaf, Hashable):
        raise InputError(
            f"{type(leaf).__name__} is not a pytree: decorate its class with @jaxrl_vp.pytree"
        )
