"""Poisson's equation in decimal arithmetic, for chains whose passages are too long for floats.

Behind a barrier that is crossed once in 1e40 steps the bias is near 1e40, but the differences that
decide between actions are near 1. This is the elimination of `elimination`, with enough digits for
both. It is slow, so it is the last resort.
"""

from decimal import Decimal, localcontext

import numpy as np

from jaxrl_vp.exact.chains.passage import Moves, band_order

_WORK_LIMIT = 3e6  # multiplications
_decimals = np.vectorize(Decimal, otypes="O")


def precise_bias(
    moves: Moves, anchors: np.ndarray, reward: np.ndarray, duration: np.ndarray, longest: float
) -> tuple[np.ndarray, list[np.ndarray]] | None:
    """Return the gain, and the bias as a sum of float terms, or None if that is too much work.

    `longest` is the longest expected passage to an anchor, in steps.
    """
    order, widths = band_order(moves.matrix())
    if widths @ widths > _WORK_LIMIT:
        return None
    lost = int(np.log10(longest))
    with localcontext(prec=50 + 2 * lost):
        chain = _DecimalChain(moves, anchors, order)
        rewards, durations = _decimals(reward), _decimals(duration)
        gain = chain.rate(rewards, durations)
        bias = chain.totals(rewards - gain * durations)
        bias -= chain.rate(bias, _decimals(np.ones(len(bias))))
        terms = []
        for _ in range(2 + lost // 15):
            terms.append(bias.astype(float))
            if not np.isfinite(terms[-1]).all():
                return None
            bias -= _decimals(terms[-1])
    return gain.astype(float), terms


class _DecimalChain:
    def __init__(self, moves: Moves, anchors: np.ndarray, order: np.ndarray) -> None:
        self._anchors = anchors.tolist()
        self._rows = rows = [dict[int, Decimal]() for _ in order]
        entering = [set[int]() for _ in order]
        for i, j, probability in zip(*(column.tolist() for column in moves[1:]), strict=True):
            rows[i][j] = Decimal(probability)
            entering[j].add(i)

        self._removed = []
        for k in order[~np.isin(order, anchors)].tolist():
            row = rows[k]
            row.pop(k, None)
            pivot = sum(row.values())
            inward = {i: rows[i].pop(k) / pivot for i in entering[k] - {k}}
            for j, onward in row.items():
                entering[j].discard(k)
                entering[j].update(inward)
                for i, share in inward.items():
                    rows[i][j] = rows[i].get(j, 0) + share * onward
            self._removed.append((k, pivot, inward))

    def totals(self, reward: np.ndarray) -> np.ndarray:
        """The expected sum of `reward` before an anchor."""
        return self._backward(self._forward(reward), reward * 0)

    def rate(self, reward: np.ndarray, duration: np.ndarray) -> np.ndarray:
        """The ratio of the two sums over a return to an anchor, for the anchors reached."""
        at, rate = self._anchors, reward * 0
        rate[at] = self._forward(reward)[at] / self._forward(duration)[at]
        return self._backward(reward * 0, rate)

    def _forward(self, b: np.ndarray) -> np.ndarray:
        b = b.copy()
        for k, _, inward in self._removed:
            for i, share in inward.items():
                b[i] += share * b[k]
        return b

    def _backward(self, b: np.ndarray, x: np.ndarray) -> np.ndarray:
        for k, pivot, _ in reversed(self._removed):
            x[k] = (b[k] + sum(p * x[j] for j, p in self._rows[k].items())) / pivot
        return x
