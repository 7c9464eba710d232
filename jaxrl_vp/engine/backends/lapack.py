"""How many seeds can share a call to LAPACK on a CPU.

JAX splits a large batch of matrices over XLA's pool of threads, and waits. When several such calls
run in that pool at once, they can all wait for each other for ever. A small batch is not split.
"""

import math
import sys
from collections.abc import Iterator
from typing import Any

_LARGEST_UNSPLIT = 200_000  # operations, as jaxlib's GetLapackBatchChunkSize counts them
# Operations for each entry of a matrix and each entry of its longer side.
_COSTS = dict.fromkeys(["cholesky", "lu", "triangular_solve"], 1) | dict.fromkeys(
    """
    eig eigh geqp3 geqrf hessenberg householder_product ormqr qr schur svd tridiagonal
    tridiagonal_solve
    """.split(),  # noqa: SIM905
    12,
)


def safe_seeds(program: Any) -> int:
    """Return the most seeds on which a jaxpr can be run at once. It is 0 if even one is split."""
    cost = max(_costs(program), default=0)
    return (_LARGEST_UNSPLIT - 1) // cost if cost else sys.maxsize


def _costs(node: Any) -> Iterator[int]:
    if isinstance(node, tuple):
        for each in node:
            yield from _costs(each)
    for equation in getattr(node, "eqns", ()):
        if factor := _COSTS.get(equation.primitive.name):
            shapes = [each.aval.shape for each in equation.invars]
            yield factor * max(math.prod(shape) * max(shape[-2:], default=1) for shape in shapes)
        elif equation.primitive.name != "custom_vmap_call":  # which has its own way to batch
            yield from _costs(tuple(equation.params.values()))
