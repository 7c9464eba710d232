"""Reads and writes of a table: the equations `dynamic_slice` and `dynamic_update_slice`."""

import math
from collections.abc import Iterable
from typing import Any

from jaxrl_vp.engine.compiler.jaxprs import Equation


def is_write(equation: Equation) -> bool:
    return equation.primitive.name == "dynamic_update_slice"


def is_access(equation: Equation) -> bool:
    return is_write(equation) or equation.primitive.name == "dynamic_slice"


def window(access: Equation) -> tuple[int, ...]:
    """The shape that is read or written."""
    return (access.invars[1] if is_write(access) else access.outvars[0]).aval.shape


def starts(access: Equation) -> list[Any]:
    return access.invars[2 if is_write(access) else 1 :]


def places(access: Equation, varies: Iterable[bool]) -> int:
    """Count the places that the seeds can point to, given which starts vary between them."""
    axes = zip(access.invars[0].aval.shape, window(access), varies, strict=True)
    return math.prod(whole - size + 1 for whole, size, is_free in axes if is_free)
