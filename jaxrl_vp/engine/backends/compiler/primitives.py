"""The kinds of JAX primitive that the passes know, by name."""

from collections.abc import Callable

from jax import Array, lax

# With the parameter that holds the jaxpr of the call.
CALLS = {
    "jit": "jaxpr",
    "closed_call": "call_jaxpr",
    "custom_jvp_call": "call_jaxpr",
    "custom_vjp_call": "call_jaxpr",
}
# Calls that differ from their bodies only under `grad` or `vmap`, or in the memory that XLA uses.
UNBATCHED_CALLS = {"checkpoint": "jaxpr", "remat2": "jaxpr", "custom_vmap_call": "call"}
REDUCTIONS: dict[str, Callable[[Array, Array], Array]] = {
    "reduce_sum": lax.add,
    "reduce_prod": lax.mul,
    "reduce_max": lax.max,
    "reduce_min": lax.min,
    "reduce_and": lax.bitwise_and,
    "reduce_or": lax.bitwise_or,
}
COMPARISONS = frozenset({"eq", "ne", "lt", "le", "gt", "ge"})
ELEMENTWISE = COMPARISONS | frozenset(
    """
    abs acos acosh add add_any and asin asinh atan atan2 atanh cbrt ceil clamp clz
    convert_element_type cos cosh div erf erf_inv erfc exp exp2 expm1 floor fma
    integer_pow is_finite lgamma log log1p log2 logistic max min mul mulhi neg nextafter not
    one_minus_square or population_count pow rem round rsqrt select_n shift_left
    shift_right_arithmetic shift_right_logical sign sin sinh sqrt square sub tan tanh xor
    """.split()  # noqa: SIM905
)
# These move no data once fused: they only change how an index is computed.
VIEWS = frozenset({"broadcast_in_dim", "iota", "reshape", "rev", "slice", "squeeze", "transpose"})
