"""The long run of many small chains at once.

One elimination finds the classes of every chain in the batch, with no graph search. The last state
of each class gets an exit, so its solution is the sum over one return to it. The batch is the last
axis, to keep NumPy's inner loops long: transitions are (S, S, batch), and the rest (S, batch).
"""

import numpy as np

from jaxrl_vp.exact.chains.elimination import DenseFactors
from jaxrl_vp.exact.chains.long_run import TOLERANCE, too_nearly_reducible
from jaxrl_vp.exact.chains.passage import TRUSTED_STEPS


def long_run_rates(transitions: np.ndarray, start: np.ndarray, duration: np.ndarray) -> np.ndarray:
    """Return the visits to each state per step, and per unit of time."""

    def rates_in(dtype: str) -> np.ndarray:
        factors = DenseFactors(transitions.astype(dtype, copy=False), np.zeros_like(start))
        ending = factors.solve(start, transposed=True) * factors.is_last
        cycles = factors.solve(np.stack([np.ones_like(duration), duration]))
        return factors.solve(ending / cycles, transposed=True).astype(float)

    try:
        with np.errstate(all="raise"):
            rates = rates_in("d")
    except FloatingPointError:  # products of tiny probabilities need a wider exponent
        with np.errstate(all="ignore"):
            rates = rates_in("g")
    imbalance = np.einsum("ib,ijb->jb", rates[0], transitions) - rates[0]
    if not abs(imbalance).max() + abs(rates[0].sum(axis=0) - 1).max() <= TOLERANCE:
        raise too_nearly_reducible("the long-run distribution")
    return rates


def biases(
    transitions: np.ndarray, visits: np.ndarray, excess: np.ndarray, duration: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return the bias of a reward whose rate is 0, and the range of the rates of its classes.

    Only the classes that have `visits` count. The bias is NaN if a passage is too long to trust.
    """
    anchors = np.arange(len(visits))[:, None] == visits.argmax(axis=0)
    with np.errstate(all="ignore"):
        factors = DenseFactors(transitions, 1.0 * anchors)
        bias, time, steps = factors.solve(np.stack([excess, duration, np.ones_like(excess)]))
        gains, ends = bias / time, (anchors | factors.is_last) & (visits > 0)
        apart = gains.max(0, where=ends, initial=-np.inf) - gains.min(0, where=ends, initial=np.inf)
    is_trusted = steps.max(axis=0, where=visits > 0, initial=0) < TRUSTED_STEPS
    return np.where(is_trusted, bias * (visits > 0), np.nan), apart
