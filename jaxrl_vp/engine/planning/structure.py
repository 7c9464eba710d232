"""An environment and a learner, split into what is compiled in and the numbers that are not."""

import dataclasses
import numbers
from collections.abc import Hashable, Sequence
from typing import Any, NamedTuple

import jax
import numpy as np
from jax import Array

from jaxrl_vp.errors import InputError
from jaxrl_vp.protocols import Environment, Learner


class _Slot(NamedTuple):
    """The place of a number that is not compiled in."""

    form: jax.ShapeDtypeStruct
    generator: Any  # of a key, which is held as its raw words

    def filled(self, array: Array) -> Array:
        is_plain = self.generator is None
        return array if is_plain else jax.random.wrap_key_data(array, impl=self.generator)


class Structure(NamedTuple):
    """All of an (environment, learner) but its numbers. Equal structures share a trace."""

    tree: Any
    leaves: tuple[Any, ...]  # a slot for each number; functions and text as they are
    dtype: np.dtype
    text: str  # tells the static values 1, 1.0 and True apart

    @property
    def settings(self) -> list[jax.ShapeDtypeStruct]:
        return [leaf.form for leaf in self.leaves if isinstance(leaf, _Slot)]

    def filled(self, settings: Sequence[Array]) -> tuple[Environment, Learner]:
        remaining = iter(settings)
        leaves = [x.filled(next(remaining)) if isinstance(x, _Slot) else x for x in self.leaves]
        return jax.tree.unflatten(self.tree, leaves)


def separate(env: Environment, learner: Learner, dtype: np.dtype) -> tuple[Structure, list[Any]]:
    """Split a pair into its structure and its numbers, the "settings" of the compiled code."""
    pair = _with_declared_floats(env), _with_declared_floats(learner)
    for each in pair:
        _check_static_fields(each)
    leaves, tree = jax.tree.flatten(pair)
    settings = []
    for k, leaf in enumerate(leaves):
        if isinstance(leaf, numbers.Real | np.ndarray | np.generic | Array):
            leaves[k], array = _as_slot(leaf, dtype)
            settings.append(array)
        else:
            _check_can_be_fixed(leaf)
    return Structure(tree, tuple(leaves), dtype, str(tree)), settings


def is_key(leaf: Any) -> bool:
    """Say whether a leaf is an array of JAX's random keys."""
    return isinstance(leaf, Array) and jax.dtypes.issubdtype(leaf.dtype, jax.dtypes.prng_key)


def _as_slot(leaf: Any, dtype: np.dtype) -> tuple[_Slot, np.ndarray]:
    generator = jax.random.key_impl(leaf) if is_key(leaf) else None
    array = _as_setting(leaf if generator is None else jax.random.key_data(leaf), dtype)
    return _Slot(jax.ShapeDtypeStruct(array.shape, array.dtype), generator), array


def _as_setting(leaf: Any, dtype: np.dtype) -> np.ndarray:
    array = np.asarray(leaf)
    if array.dtype.kind == "c":
        return array.astype(np.promote_types(dtype, np.complex64))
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


def _check_static_fields(node: Any) -> None:
    for field in dataclasses.fields(node) if dataclasses.is_dataclass(node) else ():
        value = getattr(node, field.name)
        if not field.metadata.get("static"):
            _check_static_fields(value)
        elif isinstance(value, np.ndarray | Array):
            raise InputError(f"{field.name} holds an array, so it must not be declared static")


def _check_can_be_fixed(leaf: Any) -> None:
    if hasattr(leaf, "reset") or hasattr(leaf, "act") or not isinstance(leaf, Hashable):
        raise InputError(
            f"{type(leaf).__name__} is not a pytree: decorate its class with @jaxrl_vp.pytree"
        )
