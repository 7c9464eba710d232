"""A linear solve that is safe under `vmap`."""

import jax
import jax.numpy as jnp
from jax import Array


@jax.custom_batching.sequential_vmap
def solve(matrix: Array, right: Array) -> Array:
    """One system at a time: two batched LAPACK calls can deadlock in XLA's pool of threads."""
    return jnp.linalg.solve(matrix, right)
