"""Gaussian elimination of a Markov chain's states, with no subtraction.

The system is (D - Q) x = b, where Q holds the chances of moving between different states and D is
the chance of leaving each one. Removing state k adds Q[i, k] Q[k, j] / D[k] to Q[i, j]. D is summed
afresh from what is left, never found as one minus the chance of staying (Grassmann, Taksar and
Heyman), so a coupling of 1e-100 keeps all its digits.
"""

import numpy as np
from scipy import sparse
from scipy.linalg import blas, lapack

from jaxrl_vp.errors import ModelError

LEAK = 1e-280  # added to every exit, so that no pivot is 0 and no expected time overflows
DENSE_LIMIT = 12_000  # states left once fill-in has made the rest dense
_PANEL = 32
_WIDEST = 256  # rows in one product: Ctrl-C has to wait for it


class DenseElimination:
    """LU factors of D - Q, from `moves` (its diagonal is ignored) and the chances of `exits`."""

    def __init__(self, moves: np.ndarray, exits: np.ndarray) -> None:
        n = len(exits)
        work = np.empty((n, n + 1))
        np.negative(moves, out=work[:, :n])
        work[:, n] = -exits - LEAK
        _factor_rows(work, 0, n)
        self._factors = np.asfortranarray(work[:, :n]), np.arange(n, dtype=np.int32)

    def solve(self, b: np.ndarray, transposed: bool = False) -> np.ndarray:
        return lapack.dgetrs(*self._factors, b, trans=int(transposed))[0] if len(b) else b


def _factor_rows(work: np.ndarray, first: int, last: int) -> None:
    """Factor these rows in place, by halves, so that matrix products do most of the work."""
    if last - first <= _PANEL:
        for k in range(first, last):
            row, column = work[k, k + 1 :], work[k + 1 : last, k]
            work[k, k] = pivot = -row.sum()
            column /= pivot
            work[k + 1 : last, k + 1 :] -= column[:, None] * row
        return
    middle = min((first + last) // 2, first + _WIDEST)
    top, bottom = slice(first, middle), slice(middle, last)
    _factor_rows(work, first, middle)
    work[bottom, top] = blas.dtrsm(1.0, work[top, top], work[bottom, top], side=1)
    work[bottom, middle:] -= work[bottom, top] @ work[top, middle:]
    _factor_rows(work, middle, last)


class SparseElimination:
    """Removes sets of unconnected states at once, fewest neighbours first, until the rest is dense.

    `moves` has no diagonal.
    """

    def __init__(self, moves: sparse.csr_array, exits: np.ndarray) -> None:
        self._rounds = []
        while len(exits) > 200 and moves.nnz < 0.05 * len(exits) ** 2:
            chosen = _unconnected_states(moves)
            gone, kept = np.flatnonzero(chosen), np.flatnonzero(~chosen)
            outward, staying = moves[gone][:, kept], moves[kept]
            inward, pivots = staying[:, gone], outward.sum(axis=1) + exits[gone] + LEAK
            outward = sparse.diags_array(1 / pivots) @ outward
            self._rounds.append((gone, kept, pivots, inward, outward))
            exits = exits[kept] + inward @ (exits[gone] / pivots)
            moves = staying[:, kept] + inward @ outward
            moves = moves - sparse.diags_array(moves.diagonal())
            if len(exits) > DENSE_LIMIT and moves.nnz > 0.05 * DENSE_LIMIT**2:
                break
        if len(exits) > DENSE_LIMIT:
            raise ModelError(
                "the chain is nearly reducible and so densely connected that solving it needs a "
                f"full matrix of over {DENSE_LIMIT:,} states"
            )
        self._rest = DenseElimination(moves.toarray(), exits)

    def solve(self, b: np.ndarray, transposed: bool = False) -> np.ndarray:
        parts = []
        for gone, kept, pivots, inward, outward in self._rounds:
            parts.append(b[gone] / pivots)
            b = b[kept] + (b[gone] @ outward if transposed else inward @ parts[-1])
        x = self._rest.solve(b, transposed)
        for gone, kept, pivots, inward, outward in reversed(self._rounds):
            whole = np.empty(len(gone) + len(kept))
            whole[gone] = parts.pop() + (x @ inward / pivots if transposed else outward @ x)
            whole[kept] = x
            x = whole
        return x


def _unconnected_states(moves: sparse.csr_array) -> np.ndarray:
    """Choose each state that would cause less fill-in than all of its neighbours."""
    n = moves.shape[0]
    source, target = moves.tocoo().coords
    fill = np.bincount(source, minlength=n) * np.bincount(target, minlength=n)
    rank = (1.0 + fill) * np.random.default_rng(0).uniform(1, 2, n)
    chosen = np.ones(n, bool)
    chosen[np.where(rank[source] > rank[target], source, target)] = False
    return chosen
