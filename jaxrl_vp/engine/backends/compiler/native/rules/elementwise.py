"""JAX's operations on single entries, with XLA's answers where LLVM's are undefined."""

import functools
import operator
from collections.abc import Callable
from typing import Any

import numpy as np
from jax import lax

from jaxrl_vp.engine.backends.compiler.native import arrays
from jaxrl_vp.engine.backends.compiler.native.arrays import Value
from jaxrl_vp.engine.backends.compiler.native.ir import Vector
from jaxrl_vp.engine.backends.compiler.native.rules import elementary, views


def _converted(x: Vector, dtype: np.dtype) -> Vector:
    """A float saturates as an integer, and NaN gives 0."""
    result = x.converted(dtype)
    if x.dtype.kind != "f" or dtype.kind not in "iu":
        return result
    limits = np.iinfo(dtype)
    result = (x > float(limits.min)).where(result, limits.min)
    return x.equals(x).where((~(x >= float(limits.max))).where(result, limits.max), 0)


def _divided(how: Callable[[Vector, Vector], Vector], by_zero: Any, a: Vector, b: Vector) -> Vector:
    if a.dtype.kind == "f":
        return how(a, b)
    is_safe = is_nonzero = b.differs(0)
    if a.dtype.kind == "i":
        is_safe &= a.differs(np.iinfo(a.dtype).min) | b.differs(-1)
    return is_nonzero.where(how(a, is_safe.where(b, 1)), by_zero(a))


def _shifted(how: Callable[[Vector, Vector], Vector], x: Vector, places: Vector) -> Vector:
    unsigned, bits = f"u{x.dtype.itemsize}", 8 * x.dtype.itemsize
    places = places.viewed(unsigned)
    return (places < bits).where(how(x.viewed(unsigned), places), 0).viewed(x.dtype)


def _shifted_with_sign(x: Vector, places: Vector) -> Vector:
    size = x.dtype.itemsize
    places = places.viewed(f"u{size}").minimum(8 * size - 1)
    return (x.viewed(f"i{size}") >> places.viewed(f"i{size}")).viewed(x.dtype)


def _high_half(a: Vector, b: Vector) -> Vector:
    wide = f"{a.dtype.kind}{2 * a.dtype.itemsize}"
    return (a.converted(wide) * b.converted(wide) >> 8 * a.dtype.itemsize).converted(a.dtype)


def _absolute(x: Vector) -> Vector:
    return elementary.magnitude(x) if x.dtype.kind == "f" else x.maximum(-x)


def _sign(x: Vector) -> Vector:
    if x.dtype.kind != "f":
        return x.minimum(1).maximum(-1 if x.dtype.kind == "i" else 0)
    return (_absolute(x) > 0).where(x.code.intrinsic("copysign", *x.paired(1)[::-1]), x)


def _integer_power(x: Vector, y: int) -> Vector:
    if y < 0:
        return 1 / _integer_power(x, -y)
    if y < 2:
        return x if y else x.paired(1)[1]
    root = _integer_power(x, y // 2)
    return root * root * x if y % 2 else root * root


def _selected(which: Vector, *cases: Vector) -> Vector:
    result = cases[0]
    for k, case in enumerate(cases[1:], 1):
        result = (which >= k).where(case, result)
    return result


def _intrinsic(name: str, *flags: str) -> Callable[[Vector], Vector]:
    return lambda x: x.code.intrinsic(name, x, *flags)


FROM_LIBRARY = """
    acos acosh asin asinh atan atan2 atanh cbrt cos cosh erf erfc exp2 lgamma log2 nextafter pow
    sin sinh tan
    """.split()  # noqa: SIM905
_FUNCTIONS: dict[str, Callable[..., Vector]] = {
    **{name: functools.partial(elementary.from_library, name) for name in FROM_LIBRARY},
    **{name: getattr(elementary, name) for name in ("erf_inv", "exp", "expm1", "log", "log1p")},
    **{name: getattr(operator, name) for name in ("add", "sub", "neg", "xor")},
    **{name: getattr(operator, name) for name in ("lt", "le", "gt", "ge")},
    **{name: _intrinsic(name) for name in ("ceil", "floor", "sqrt")},
    "abs": _absolute,
    "add_any": lambda a, b: a | b if a.dtype == bool else a + b,
    "and": operator.and_,
    "clamp": lambda low, x, high: x.maximum(low).minimum(high),
    "clz": _intrinsic("ctlz", "i1 false"),
    "div": functools.partial(_divided, operator.truediv, lambda a: ~np.zeros((), a.dtype)),
    "eq": Vector.equals,
    "fma": lambda a, b, c: a.code.intrinsic("fma", a, b, c),
    "is_finite": lambda x: _absolute(x) < np.inf,
    "logistic": lambda x: 1 / (1 + elementary.exp(-x)),
    "max": Vector.maximum,
    "min": Vector.minimum,
    "mulhi": _high_half,
    "ne": Vector.differs,
    "not": operator.invert,
    "one_minus_square": lambda x: (1 - x) * (1 + x),
    "or": operator.or_,
    "population_count": _intrinsic("ctpop"),
    "pow": lambda x, y: elementary.from_library("pow", x, y.converted(x.dtype)),
    "rem": functools.partial(_divided, operator.mod, lambda a: a),
    "rsqrt": lambda x: 1 / x.code.intrinsic("sqrt", x),
    "select_n": _selected,
    "shift_left": functools.partial(_shifted, operator.lshift),
    "shift_right_arithmetic": _shifted_with_sign,
    "shift_right_logical": functools.partial(_shifted, operator.rshift),
    "sign": _sign,
    "square": lambda x: x * x,
    "tanh": elementary.tanh,
}


def _each(function: Callable[..., Vector], result: Any, *operands: Value, **_: Any) -> Value:
    return views.mapped(function, arrays.native_type(result.dtype), result.shape, *operands)


def _convert(result: Any, x: Value, **_: Any) -> Value:
    dtype = arrays.native_type(result.dtype)
    return x if x.dtype == dtype else _each(lambda v: _converted(v, dtype), result, x)


def _round(result: Any, x: Value, *, rounding_method: Any) -> Value:
    is_even = rounding_method == lax.RoundingMethod.TO_NEAREST_EVEN
    return _each(_intrinsic("roundeven" if is_even else "round"), result, x)


RULES: dict[str, Callable[..., Any]] = {
    **{name: functools.partial(_each, function) for name, function in _FUNCTIONS.items()},
    "convert_element_type": _convert,
    "integer_pow": lambda result, x, *, y: _each(lambda v: _integer_power(v, y), result, x),
    "mul": lambda result, *xs, **_: _each(operator.mul, result, *(_convert(result, x) for x in xs)),
    "round": _round,
}
