"""Q-value iteration: the papers' own reference, and a check that shares no step with `solve`.

With a discount, each sweep sets Q to r + discount P max Q. For average reward it moves each value
V by max (r + P V - V) / t times half the shortest duration, which also damps periods, and takes
away a constant. The least and the largest of those rates bound the optimal gain.
"""

from typing import NamedTuple

import numpy as np

from jaxrl_vp.errors import ModelError, check_count, check_number
from jaxrl_vp.exact.arguments import check_fully_observed, checked_objective
from jaxrl_vp.exact.chains.process import Process, typical_size
from jaxrl_vp.exact.control.solving import q_table
from jaxrl_vp.model import Model


class IteratedQ(NamedTuple):
    policy: np.ndarray  # greedy action indices (S,)
    q: np.ndarray  # (S, A); NaN at barred actions; for average reward, up to a constant
    mean: float | None  # the optimal reward per unit of time; None with a discount
    error: float  # a bound on the error of `mean`, or of `q` with a discount
    sweeps: int


def q_value_iteration(
    model: Model,
    *,
    discount: float | None = None,
    tolerance: float = 1e-10,
    max_sweeps: int = 100_000,
) -> IteratedQ:
    """Iterate on Q-values, for discounted reward or, with no discount, for average reward.

    Args:
        tolerance: the error at which to stop, as a share of a typical state's value with a
            discount, and of its best reward per unit of time without one.
        max_sweeps: it raises if it has not converged by then.
    """
    discount = checked_objective(model, 0.0, discount).discount
    check_fully_observed(model)
    tolerance = check_number("tolerance", tolerance, above=0)
    process = Process.of(model)
    reward, duration = process.reward, process.duration
    values, mean = np.zeros(process.n_nodes), None
    for sweep in range(1, check_count("max_sweeps", max_sweeps) + 1):
        ahead = process.successors @ values
        if discount is None:
            rate = process.best((reward + ahead - values[process.node]) / duration)
            mean, error = float(rate.max() + rate.min()) / 2, np.ptp(rate) / 2
            q = reward - mean * duration + ahead
            values += duration.min() / 2 * (rate - mean)
            scale = max(typical_size(process.best(reward / duration)), abs(mean))
        else:
            q = reward + discount * ahead
            previous, values = values, process.best(q)
            error = abs(values - previous).max() * discount / (1 - discount)
            scale = typical_size(values)
        if error <= tolerance * scale:
            policy = process.action[process.greedy(q)]
            return IteratedQ(policy, q_table(model, q), mean, float(error), sweep)
    cause = "mixes slowly, or its best mean depends on the first state"
    raise ModelError(
        f"Q-value iteration is still off by up to {error:.3g} after {sweep:,} sweeps: "
        f"{'the model ' + cause if discount is None else 'the discount is close to 1'}. Use solve"
    )
