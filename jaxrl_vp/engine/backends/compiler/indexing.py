"""Reads and writes of a table: the equations `dynamic_slice` and `dynamic_update_slice`."""

import math
from collections.abc import Iterable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxrl_vp.engine.backends.compiler.jaxprs import Equation


def is_write(equation: Equation) -> bool:
    """Say whether an equation writes into a table."""
    return equation.primitive.name == "dynamic_update_slice"


def is_access(equation: Equation) -> bool:
    """Say whether an equation reads from a table or writes into one."""
    return is_write(equation) or equation.primitive.name == "dynamic_slice"


def window(access: Equation) -> tuple[int, ...]:
    """The shape that is read or written."""
    return (access.invars[1] if is_write(access) else access.outvars[0]).aval.shape


def starts(access: Equation) -> list[Any]:
    """Return where a read or write begins on each axis."""
    return access.invars[2 if is_write(access) else 1 :]


def signed(index: Any) -> Array:
    """Return an index as int32, which vector instructions compare. One beyond that saturates."""
    given, wanted = jnp.iinfo(jax.typeof(index).dtype), np.iinfo(np.int32)
    if given.max > wanted.max:
        index = lax.min(index, np.array(wanted.max, given.dtype))
    if given.min < wanted.min:
        index = lax.max(index, np.array(wanted.min, given.dtype))
    return lax.convert_element_type(index, np.int32)


def clamped(start: Array, last: int) -> Array:
    """Move a start into 0 to `last`, as XLA does, and return it as int32."""
    if start.dtype == np.uint32:
        return jnp.minimum(start, np.uint32(last)).astype(np.int32)
    return jnp.clip(signed(start), 0, last)


def places(access: Equation, varies: Iterable[bool]) -> int:
    """Count the places that the seeds can point to, given which starts vary between them."""
    axes = zip(access.invars[0].aval.shape, window(access), varies, strict=True)
    return math.prod(whole - size + 1 for whole, size, is_free in axes if is_free)
