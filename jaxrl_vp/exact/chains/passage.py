"""Sums along a chain's path until it first reaches one of some anchor states.

With Q the moves among the other states, the expected totals of b solve (I - Q) x = b, and the
expected visits solve the transposed system. The inverse of I - Q is not negative, so its norm is
the longest expected passage. That one number says how far a quick solver can be trusted.
"""

from functools import cached_property
from typing import Protocol

import numpy as np
from scipy import sparse
from scipy.sparse import csgraph, linalg

from jaxrl_vp.exact.chains.elimination import LEAK, DenseFactors, Elimination, Moves

SMALL = 150  # states; up to here dense elimination is the quickest way as well as the safest
TRUSTED_STEPS = 1e6  # a solver that subtracts loses up to log10 of the longest passage in digits
_NARROW_BAND = 150
_FULL_BAND = 0.1  # of the states
_SMALL_CYCLE = 30  # states
_REFINEMENTS = 5
_KRYLOV_STEPS = 200


class Solver(Protocol):
    """A way to solve (I - Q) x = b, or its transpose."""

    def solve(self, b: np.ndarray, transposed: bool = False) -> np.ndarray: ...


class Passage:
    """Solves for totals and visits before the `anchors`, which every state must lead to."""

    def __init__(self, moves: Moves, anchors: np.ndarray) -> None:
        self.anchors = anchors
        self._free = free = np.ones(moves.n_states, bool)
        free[anchors] = False
        n, number = moves.n_states - len(anchors), np.cumsum(free) - 1
        _, source, target, probability = moves
        exits = moves.expected(~free[target])[free]
        inner = free[source] & free[target] & (source != target)
        among = Moves(n, number[source[inner]], number[target[inner]], probability[inner])
        self._solver: Solver
        if n <= SMALL:
            dense = np.zeros((n, n))
            dense[among.source, among.target] = among.probability
            self._solver = DenseFactors(dense, exits + LEAK)
        else:
            self._solver = _large_solver(among, exits + LEAK)

    @cached_property
    def steps(self) -> np.ndarray:
        """From each state, the expected number of steps to an anchor."""
        return self.totals(np.ones(len(self._free)))

    def totals(self, reward: np.ndarray) -> np.ndarray:
        """From each state, the expected sum of `reward` on the way to an anchor."""
        return self._solve(reward, False)

    def visits(self, start: np.ndarray) -> np.ndarray:
        """The expected visits to each state, from the weights `start`, before an anchor."""
        return np.maximum(self._solve(start, True), 0)

    def _solve(self, b: np.ndarray, transposed: bool) -> np.ndarray:
        x = np.zeros(len(b))
        if scale := abs(b[self._free]).max(initial=0):
            with np.errstate(over="ignore"):
                x[self._free] = self._solver.solve(b[self._free] / scale, transposed) * scale
        return x


def band_order(matrix: sparse.csr_array) -> tuple[np.ndarray, np.ndarray]:
    """Return an order of the states that keeps LU factors in a band, and its rows' widths."""
    order = csgraph.reverse_cuthill_mckee(matrix)
    source, target = (np.argsort(order)[index] for index in matrix.tocoo().coords)
    widths = np.zeros(len(order))
    np.maximum.at(widths, np.maximum(source, target), 1.0 * abs(source - target))
    return order, widths


def is_narrow(matrix: sparse.csr_array) -> bool:
    """Say whether a matrix's LU factors stay in a narrow band."""
    return bool(np.mean(band_order(matrix)[1] ** 2) < _NARROW_BAND**2)


class SparseLU:
    """LU factors, with the states eliminated in `order`, or else in one that SciPy chooses."""

    def __init__(self, system: sparse.csr_array, order: np.ndarray | None = None) -> None:
        self._order = slice(None) if order is None else order
        # The diagonal dominates, so pivoting would only add fill-in.
        self._factors = linalg.splu(
            (system if order is None else system[order][:, order]).tocsc(),
            permc_spec="COLAMD" if order is None else "NATURAL",
            diag_pivot_thresh=0.0,
            relax=1,
            panel_size=4,
        )

    def solve(self, b: np.ndarray, transposed: bool = False) -> np.ndarray:
        x = np.empty(len(b))
        x[self._order] = self._factors.solve(b[self._order], "T" if transposed else "N")
        return x


def _bicgstab(system: sparse.sparray, b: np.ndarray) -> np.ndarray:
    """Van der Vorst's iteration, from 0, so that a state that never meets `b` stays at exactly 0.

    SciPy's takes `b` as its shadow residual, and breaks down if that is sparse or constant.
    """
    scale = abs(b).max()
    shadow = np.random.default_rng(0).random(len(b))
    x, residual = np.zeros(len(b)), b / scale
    direction, rho, enough = residual, shadow @ residual, 5e-15**2 * (residual @ residual)
    for _ in range(_KRYLOV_STEPS):
        moved = system @ direction
        if not np.isfinite(alpha := rho / (shadow @ moved)):
            break
        x, residual = x + alpha * direction, residual - alpha * moved
        turned = system @ residual
        if not np.isfinite(omega := (turned @ residual) / (turned @ turned)):
            break
        x, residual = x + omega * residual, residual - omega * turned
        if residual @ residual <= enough:
            break
        previous, rho = rho, shadow @ residual
        direction = residual + rho / previous * alpha / omega * (direction - omega * moved)
    return x * scale


class _Krylov:
    """BiCGSTAB, for widely connected chains: they mix fast, and their factors would be dense."""

    def __init__(self, system: sparse.csr_array, moves: Moves, exits: np.ndarray) -> None:
        self._system, self._sizes, self._parts = system, abs(system), (moves, exits)
        self.fallback: Solver | None = None

    def attempt(self, b: np.ndarray, transposed: bool = False) -> np.ndarray | None:
        system, sizes = self._system, self._sizes
        if transposed:
            system, sizes = system.T, sizes.T
        x, residual, solved = np.zeros(len(b)), b, None
        with np.errstate(all="ignore"):
            for _ in range(_REFINEMENTS):
                x = x + _bicgstab(system, residual)
                residual = b - system @ x
                allowance = 2e-15 * abs(x).sum() + 1e-14 * np.sqrt(len(b) * (b @ b))
                if not allowance < np.inf:
                    break
                if abs(residual).sum() <= allowance:
                    # Go on where the entries are so small that the norm says nothing of them.
                    solved = x
                    residual *= abs(residual) > 1e-12 * (sizes @ abs(x) + abs(b))
                    if not residual.any():
                        break
        return solved

    def solve(self, b: np.ndarray, transposed: bool = False) -> np.ndarray:
        if self.fallback is None and (x := self.attempt(b, transposed)) is not None:
            return x
        self.fallback = self.fallback or Elimination(*self._parts)
        return self.fallback.solve(b, transposed)


def _large_solver(among: Moves, exits: np.ndarray) -> Solver:
    """Return a quick solver if the passages are short enough to trust it, or else a safe one."""
    moves = among.matrix()
    leaving = moves.sum(axis=1) + exits
    system = sparse.diags_array(leaving).tocsr() - moves
    quick: Solver
    quick = krylov = _Krylov(system, among, exits)
    # With no large cycle, the system is nearly triangular in the order of its components.
    component = csgraph.connected_components(moves, connection="strong")[1]
    order = np.argsort(component) if np.bincount(component).max() <= _SMALL_CYCLE else None
    is_direct = order is not None or is_narrow(moves)
    steps = None if is_direct else krylov.attempt(np.ones(len(exits)))
    if steps is None:
        # LU factors that fill in would take one long call, which Ctrl-C cannot stop.
        if not is_direct and np.mean(band_order(moves)[1]) > _FULL_BAND * len(exits):
            return Elimination(among, exits)
        try:
            quick = SparseLU(system, order)
        except RuntimeError:  # singular to working precision
            return Elimination(among, exits)
        steps = quick.solve(leaving)
    trusted = steps.min() > 0 and steps.max() < TRUSTED_STEPS
    return quick if trusted else Elimination(among, exits)
