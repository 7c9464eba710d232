"""The long run of many small chains at once.

States are removed one by one with no subtraction, as in `elimination`. A state that has nowhere
left to go is the last of a recurrent class, and stays. So one pass finds the classes of every chain
in the batch, with no graph search. The batch is the last axis, to keep NumPy's inner loops long.
"""

import numpy as np

from jaxrl_vp.exact.chains.long_run import TOLERANCE, too_nearly_reducible


def long_run_rates(
    transitions: np.ndarray, start: np.ndarray, duration: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return the visits to each state (S, batch) per step, and per unit of time.

    Args:
        transitions: (S, S, batch) probabilities.
        start: (S, batch) probabilities.
        duration: (S, batch), the mean duration of a step from each state.
    """
    try:
        with np.errstate(all="raise"):
            per_step, per_time = _eliminate(transitions.copy(), start.copy(), duration)
    except FloatingPointError:  # products of tiny probabilities need a wider exponent
        with np.errstate(all="ignore"):
            wide = _eliminate(transitions.astype("g"), start.astype("g"), duration)
            per_step, per_time = (rates.astype(float) for rates in wide)
    imbalance = np.einsum("ib,ijb->jb", per_step, transitions) - per_step
    if not abs(imbalance).max() + abs(per_step.sum(axis=0) - 1).max() <= TOLERANCE:
        raise too_nearly_reducible("the long-run distribution")
    return per_step, per_time


def _eliminate(
    moves: np.ndarray, mass: np.ndarray, duration: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    n = len(mass)
    # What a state and the removed states on its excursions add to the steps and to the time.
    spent = np.stack([np.ones_like(mass), duration])
    absorbed = np.zeros_like(mass)  # each state's chance of moving to a last state
    last = np.zeros(mass.shape, bool)
    pivots = np.empty_like(mass)
    for k in range(n):
        rest = slice(k + 1, n)
        leaving = moves[k, rest].sum(axis=0) + absorbed[k]
        last[k] = leaving == 0
        pivots[k] = np.where(last[k], np.inf, leaving)
        inward = moves[rest, k] / pivots[k]
        moves[rest, rest] += inward[:, None] * moves[k, rest]
        spent[:, rest] += inward * spent[:, k, None]
        absorbed[rest] += inward * absorbed[k] + moves[rest, k] * last[k]
        mass[rest] += mass[k] / pivots[k] * moves[k, rest]

    # Backwards: first the visits on the way to the last states, which give the chance of each.
    visits = np.zeros_like(mass)
    for k in reversed(range(n)):
        mass[k] += (visits[k + 1 :] * moves[k + 1 :, k]).sum(axis=0)
        visits[k] = mass[k] / pivots[k]
    rates = mass * last / spent
    for k in reversed(range(n - 1)):
        rates[:, k] += (rates[:, k + 1 :] * moves[k + 1 :, k]).sum(axis=1) / pivots[k]
    return rates[0], rates[1]
