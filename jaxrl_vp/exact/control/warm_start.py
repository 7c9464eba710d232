"""Cheap, nearly optimal policies for a large process. They affect speed, never the answer.

Where the process mixes fast, a few sweeps of value iteration find the optimum. Where moves are
local, a greedy policy has many wells that almost never pass to each other, and policy iteration
would widen the best by only a few states at a step. So a far-sighted discounted problem, which is
always well conditioned, is solved first, and each step also tries leading every state to the best
well.
"""

import numpy as np
from scipy import sparse

from jaxrl_vp.exact.chains.graphs import hops_to, route, strong_components
from jaxrl_vp.exact.chains.passage import SparseLU, is_narrow
from jaxrl_vp.exact.chains.process import Process

_SWEEPS = 100
_STEPS = 60
_CLEAR_LEAD = 1e-12  # of a sum, by which it must lead another for that not to be rounding
_DEEP = 1e-4  # the share of value that a state must lack for its well to count as never left
_DISCOUNT_RATE = 1e-9  # for a transition of the shortest duration


def warm_start(
    process: Process, reward: np.ndarray, duration: np.ndarray, policy: np.ndarray
) -> np.ndarray:
    """Return a policy that is probably near the optimum."""
    real = process.state >= 0  # all but the node that ends a discounted process
    swept, settled = _sweep(process, reward, duration, real)
    if settled or not is_narrow(process.moves(swept).matrix()[real][:, real]):
        return swept
    ending = _DISCOUNT_RATE * duration / duration.min()

    def evaluated(policy: np.ndarray) -> tuple[SparseLU, np.ndarray]:
        factors = SparseLU(sparse.diags_array(1 + ending[policy]) - process.successors[policy])
        return factors, factors.solve(reward[policy])

    # Taking in each state the better of two policies' choices is no worse than either policy.
    policy = np.where(evaluated(swept)[1] > evaluated(policy)[1], swept, policy)
    for _ in range(_STEPS):
        factors, values = evaluated(policy)
        routed = None
        if np.ptp(values[real]) * _DISCOUNT_RATE**0.75 > np.ptp(reward[policy]):
            visits = factors.solve(1.0 * (values == values[real].max()), transposed=True) * real
            routed = route(process, policy, visits > 1e-9 * visits.max())
            routed_values = evaluated(routed)[1]
            policy = np.where(routed_values > values, routed, policy)
            values = np.maximum(values, routed_values)
        q = (reward + process.successors @ values) / (1 + ending)
        better = process.greedy(q)
        improves = q[better] - q[policy] > 1e-13 * abs(values)
        if not improves.any():
            break
        policy = np.where(improves, better, policy)
    # A well too deep for this horizon is still worth leaving in the long run.
    if real.all() and routed is not None:
        return np.where(values.max() - values > _DEEP * abs(values).max(), routed, policy)
    return policy


def sweep_outward(process: Process, policy: np.ndarray, merit: np.ndarray) -> np.ndarray:
    """Improve a policy node by node, each counting on what the nodes ahead of it have just gained.

    Plain improvement carries a gain back by one transition. This Gauss-Seidel sweep carries it
    along a whole corridor, and solves an acyclic process outright.
    """
    hops = hops_to(process, process.best(merit) > 0)
    order = np.lexsort((hops, strong_components(process)))
    successors, merit = process.successors, merit.copy()
    merit[policy] = 0
    first, rows = [*process.first_choice.tolist(), len(merit)], successors.indptr.tolist()
    targets, chances = successors.indices.tolist(), successors.data.tolist()
    merits, choices, gained = merit.tolist(), policy.tolist(), [0.0] * len(policy)
    for node in order[np.isfinite(hops[order])].tolist():
        own, best = choices[node], 0.0
        for choice in (own, *range(first[node], own), *range(own + 1, first[node + 1])):
            ahead = 0.0
            for edge in range(rows[choice], rows[choice + 1]):
                ahead += chances[edge] * gained[targets[edge]]
            if (worth := merits[choice] + ahead) > best + _CLEAR_LEAD * ahead:
                choices[node], best = choice, worth
        gained[node] = best
    return np.array(choices)


def _sweep(
    process: Process, reward: np.ndarray, duration: np.ndarray, real: np.ndarray
) -> tuple[np.ndarray, bool]:
    """Run value iteration, damped against periods. Return its policy and whether it settled."""
    values, pace = np.zeros(process.n_nodes), 0.9 * duration.min()
    for _ in range(_SWEEPS):
        rates = (reward + process.successors @ values - values[process.node]) / duration
        best = process.best(rates)
        if settled := np.ptp(best[real]) * pace <= 1e-6 * np.ptp(values[real]):
            break
        values += pace * (best - best[0])
    return process.greedy(rates), bool(settled)
