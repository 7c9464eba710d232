"""Random choices that cost one 32-bit word.

The first word of a key from a sweep, or from `jax.random.split`, is random already. These functions
use it as it is, and so are nearly free, where those of `jax.random` hash the key at least once.
As in JAX, use a key for one draw.
"""

import math

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxrl_vp.pytrees import reusing_traces


@reusing_traces
def word(key: Array) -> Array:
    """Draw 32 random bits.

    Args:
        key: A random key.

    Returns:
        A uint32 scalar.
    """
    first = jax.random.key_data(key)[0]
    is_bare_seed = first == np.uint32(0)  # as in jax.random.key(7), which holds (0, 7)
    return jax.lax.select(is_bare_seed, jax.random.bits(key, (), jnp.uint32), first)


def uniform(key: Array) -> Array:
    """Draw a number uniformly from 0 up to 1.

    Args:
        key: A random key.

    Returns:
        A scalar in the precision of the sweep. It is never 1.
    """
    if jnp.result_type(float) == np.float64:  # one word cannot fill a float64
        return jax.random.uniform(key)
    return (word(key) >> 9).astype(jnp.int32).astype(float) * 2.0**-23


def normal(key: Array) -> Array:
    """Draw a number from the standard normal distribution.

    Args:
        key: A random key.

    Returns:
        A scalar in the precision of the sweep.
    """
    if jnp.result_type(float) == np.float64:
        return jax.random.normal(key)
    return math.sqrt(2) * jax.lax.erf_inv(2 * uniform(key) - (1 - 2.0**-24))


def below(key: Array, count: int | Array) -> Array:
    """Draw an integer uniformly from 0 to count - 1.

    Args:
        key: A random key.
        count: How many integers there are to draw from.

    Returns:
        An int32 scalar.
    """
    drawn = scale_word(word(key), count)
    return in_range(drawn, count) if isinstance(count, int) else drawn


def choice(key: Array, weights: Array) -> Array:
    """Draw an index in proportion to its weight.

    Args:
        key: A random key.
        weights: A vector that need not sum to 1. An index whose weight is 0 is never drawn.

    Returns:
        An int32 scalar.
    """
    ends = jnp.cumsum(weights)
    point = (word(key) >> 8).astype(jnp.int32).astype(ends.dtype) * 2.0**-24 * ends[-1]
    reached = (ends - weights <= point) & (weights > 0)
    places = jnp.where(reached, jnp.arange(len(weights), dtype=jnp.int32), 0)
    return in_range(jnp.max(places), len(weights))


def among(key: Array, candidates: Array | np.ndarray) -> Array:
    """Draw one of the True entries of a vector, each as likely as another.

    Args:
        key: A random key.
        candidates: Booleans, such as `timestep.allowed`. At least one must be True.

    Returns:
        The entry's index, as an int32 scalar.

    Examples:
        >>> import jax
        >>> import jaxrl_vp as vp
        >>> int(vp.draws.among(jax.random.key(0), jax.numpy.array([False, True, False])))
        1
    """
    if isinstance(candidates, np.ndarray) and candidates.all():  # known while tracing
        return below(key, len(candidates))
    counts = jnp.cumsum(candidates, dtype=jnp.int32)
    return in_range(jnp.sum(counts <= below(key, counts[-1]), dtype=jnp.int32), len(candidates))


def in_range(index: Array, count: int) -> Array:
    """Show the compiler that an index is in bounds, which spares it from checking each use.

    Args:
        index: An integer that is already from 0 to count - 1.
        count: The length of the axis that it indexes.

    Returns:
        The index, as an int32.
    """
    return jnp.minimum(index.astype(jnp.uint32), np.uint32(count - 1)).astype(jnp.int32)


def scale_word(bits: Array, count: int | Array) -> Array:
    """Turn random bits into integers below a count, using only 32-bit arithmetic.

    Args:
        bits: Words of type uint32.
        count: How many integers there are to draw from.

    Returns:
        floor(bits * count / 2^32), as int32.
    """
    if isinstance(count, int) and count == 1:
        return jnp.zeros_like(bits, jnp.int32)
    if isinstance(count, int) and count.bit_count() == 1:
        return (bits >> (33 - count.bit_length())).astype(jnp.int32)
    factor = jnp.asarray(count, jnp.uint32)
    high, low = bits >> 16, bits & 0xFFFF
    if isinstance(count, int) and count < 2**16:
        return ((high * factor + (low * factor >> 16)) >> 16).astype(jnp.int32)
    middle = high * (factor & 0xFFFF) + (low * (factor & 0xFFFF) >> 16)
    carry = (low * (factor >> 16) + (middle & 0xFFFF)) >> 16
    return (high * (factor >> 16) + (middle >> 16) + carry).astype(jnp.int32)
