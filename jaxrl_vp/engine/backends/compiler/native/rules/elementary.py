"""Elementary functions of vectors, to within a few units in the last place.

Those that learners use at every step are polynomials, which run on all entries at once. The rest
call the C library for one entry after another.
"""

import functools
import itertools
import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.polynomial import Chebyshev, Polynomial

from jaxrl_vp.engine.backends.compiler.native.ir import Vector

_LOG_2_HIGH = 355 / 512  # has so few bits that its product with an exponent is exact
_LOG_2_LOW = -2.121944400546905827679e-4  # log(2) - 355 / 512
_CENTRE = 5.0  # of erf_inv: where -log(1 - x^2) is below this


def from_library(name: str, *operands: Vector) -> Vector:
    """Call a function of C's <math.h>."""
    first = operands[0]
    code, dtype = first.code, first.dtype
    results = code.on_stack(dtype, first.size)
    with code.loop(0, first.size) as k:
        own = name + "f" * (dtype == np.float32)
        result = code.call(own, (dtype, 1), *(each.entry(k) for each in operands))
        code.store(code.advanced(results, dtype, k), result)
    return code.load(results, dtype, first.size)


def exp(x: Vector) -> Vector:
    """Return e^x."""
    excess, exponent = _exp_parts(x)
    half = exponent >> 1  # 2^exponent itself may be out of range
    return (excess + 1) * _power_of_two(half, x.dtype) * _power_of_two(exponent - half, x.dtype)


def expm1(x: Vector) -> Vector:
    """Return e^x - 1."""
    is_moderate = magnitude(x) < 40
    return x.equals(0).where(x, is_moderate.where(_moderate_expm1(x), exp(x) - 1))


def tanh(x: Vector) -> Vector:
    """Return the hyperbolic tangent."""
    grown = _moderate_expm1(2 * _within(magnitude(x), 0, 20))
    return x.code.intrinsic("copysign", grown / (grown + 2), x)


def log(x: Vector) -> Vector:
    """Return the natural logarithm, from x = 2^n (1 + f) and ln(1 + f) = 2 atanh(f / (2 + f))."""
    form, integers = np.finfo(x.dtype), _integers(x.dtype)
    lowest = np.array(math.sqrt(0.5), x.dtype).view(integers)
    exponent = x.viewed(integers) - lowest >> form.nmant
    f = (x.viewed(integers) - (exponent << form.nmant)).viewed(x.dtype) - 1
    n, s = exponent.converted(np.int32).converted(x.dtype), f / (f + 2)
    terms = 4 if x.dtype == np.float32 else 10
    rest = s * s * _polynomial(s * s, [2 / (2 * k + 3) for k in range(terms)])
    result = n * _LOG_2_HIGH + (f - (s * (f - rest) - n * _LOG_2_LOW))
    infinity = x.paired(np.inf)[1]
    result = (x < infinity).where(result, x)
    return (x > 0).where(result, x.equals(0).where(-infinity, np.nan))


def log1p(x: Vector) -> Vector:
    """Return the logarithm of 1 + x. The ratio makes up for the rounding of 1 + x."""
    moved = x + 1
    return (moved.equals(1) | x.equals(np.inf)).where(x, log(moved) * (x / (moved - 1)))


def erf_inv(x: Vector) -> Vector:
    """Invert the error function, by polynomials in w = -log(1 - x^2) and its root (Giles 2011)."""
    w = -log((1 - x) * (1 + x))
    is_central, (centre, tail) = w < _CENTRE, _erf_inv_fits(x.dtype)
    (a, b), (c, d) = centre.mapparms(), tail.mapparms()
    t = is_central.where(w * b + a, x.code.intrinsic("sqrt", w) * d + c)
    pairs = itertools.zip_longest(centre.coef, tail.coef, fillvalue=0.0)
    ratio = _polynomial(t, [is_central.where(x.paired(p)[1], q) for p, q in pairs])
    return magnitude(x).equals(1).where(x * np.inf, x * ratio)


def magnitude(x: Vector) -> Vector:
    """Return the absolute value of floats."""
    return x.code.intrinsic("fabs", x)


@functools.cache
def _erf_inv_fits(dtype: np.dtype) -> list[Any]:
    from scipy.special import erfcinv, erfinv  # slow to import, and few programs need it

    def ratio(w: np.ndarray) -> np.ndarray:
        x = np.sqrt(-np.expm1(-w))
        return np.where(w < 1, erfinv(x), erfcinv(np.exp(-w) / (1 + x))) / x

    def fit(function: Callable[[np.ndarray], np.ndarray], *domain: float) -> Any:
        degree = 10 if dtype == np.float32 else 32
        series = Chebyshev.interpolate(function, degree, domain)
        # A second fit takes up the rounding errors of the first.
        series += Chebyshev.interpolate(lambda t: function(t) - series(t), degree, domain)
        return series.convert(domain, Polynomial)

    last = math.sqrt(-math.log(np.finfo(dtype).eps))
    return [fit(ratio, 0, _CENTRE), fit(lambda root: ratio(root**2), math.sqrt(_CENTRE), last)]


def _exp_parts(x: Vector) -> tuple[Vector, Vector]:
    """Return f and the integer n for which e^x = 2^n (1 + f), with f small."""
    form, integers = np.finfo(x.dtype), _integers(x.dtype)
    limit = (form.maxexp + 2) * math.log(2)
    x = _within(x, -limit, limit)
    rounder = np.array(1.5 * 2**form.nmant, x.dtype)  # a sum with it has no bits for a fraction
    rounded = x * math.log2(math.e) + rounder
    n = rounded - rounder
    r = x - n * _LOG_2_HIGH - n * _LOG_2_LOW
    series = [1 / math.factorial(k) for k in range(2, 8 if x.dtype == np.float32 else 14)]
    return r + r * r * _polynomial(r, series), rounded.viewed(integers) - rounder.view(integers)


def _moderate_expm1(x: Vector) -> Vector:
    excess, exponent = _exp_parts(x)
    scale = _power_of_two(exponent, x.dtype)
    return scale * excess + (scale - 1)


def _power_of_two(exponent: Vector, dtype: np.dtype) -> Vector:
    form = np.finfo(dtype)
    return (exponent + (form.maxexp - 1) << form.nmant).viewed(dtype)


def _within(x: Vector, low: float, high: float) -> Vector:
    """Clip, and keep a NaN."""
    x = (x < low).where(x.paired(low)[1], x)
    return (x > high).where(x.paired(high)[1], x)


def _polynomial(x: Vector, coefficients: Sequence[Any]) -> Vector:
    *lower, total = coefficients
    for each in reversed(lower):
        total = x * total + each
    return total


def _integers(dtype: np.dtype) -> np.dtype:
    return np.dtype(f"i{dtype.itemsize}")
