"""Every seed's random stream.

Threefry (Salmon et al. 2011) hashes the root seed and a seed's index to a 64-bit origin.
SplitMix64 (Steele, Lea and Flood 2014) started there gives 64 bits for each step, in any order.
So a stream depends on the root seed, the index and the step, and on nothing else.

The environment gets one half of those bits and the learner the other, each as the first word of an
ordinary JAX key. `draws` reads that word as it is, and `jax.random` hashes the key as always.
"""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

_ROTATIONS = (13, 15, 26, 6), (17, 29, 16, 24)


def origins(root_seed: int, seeds: np.ndarray) -> np.ndarray:
    """Return the point of SplitMix64's cycle at which each seed's stream starts."""
    root = np.array([root_seed], np.uint64)
    high, low = threefry(_halves(root), _halves(seeds.astype(np.uint64)))
    return high.astype(np.uint64) << 32 | low


def step_bits(origin: Array, step: Array) -> Array:
    """Return SplitMix64's output number `step`. 64-bit types must be on."""
    z = origin + step.astype(np.uint64) * np.uint64(0x9E3779B97F4A7C15)
    z = (z ^ z >> np.uint64(30)) * np.uint64(0xBF58476D1CE4E5B9)
    z = (z ^ z >> np.uint64(27)) * np.uint64(0x94D049BB133111EB)
    return z ^ z >> np.uint64(31)


def step_keys(origin: Array, step: Array) -> tuple[Array, Array]:
    """Return the environment's key and the learner's. Step 0 is for `reset` and `init`."""
    high, low = _halves(step_bits(origin, step))
    return _key(low, high), _key(high, low)


def threefry(key: tuple[Any, Any], counter: tuple[Any, Any]) -> tuple[Any, Any]:
    """Threefry-2x32-20, for NumPy's or JAX's words."""
    schedule = *key, key[0] ^ key[1] ^ np.uint32(0x1BD11BDA)
    x, y = counter[0] + key[0], counter[1] + key[1]
    for group in range(1, 6):
        for bits in _ROTATIONS[(group - 1) % 2]:
            x = x + y
            y = (y << bits | y >> 32 - bits) ^ x
        x, y = x + schedule[group % 3], y + schedule[(group + 1) % 3] + np.uint32(group)
    return x, y


def _key(first: Array, second: Array) -> Array:
    # `draws` hashes a key whose first word is 0. Ruling that out lets a compiler drop the hash.
    words = jnp.concatenate([jnp.maximum(first, np.uint32(1))[None], second[None]])
    return jax.random.wrap_key_data(words, impl="threefry2x32")


def _halves(bits: Any) -> tuple[Any, Any]:
    return (bits >> np.uint64(32)).astype(np.uint32), bits.astype(np.uint32)
