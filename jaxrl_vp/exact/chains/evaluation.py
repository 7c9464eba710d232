"""The exact worth of given policies.

Let a policy take each (state, action) at the rate x per unit of time in the long run, and let m be
its mean reward per transition. Then

    mean = sum of x E[r],    variance = sum of x E[(r - m)^2],    score = mean - penalty * variance.

With several recurrent classes, x and m average the classes' own by the chance of ending in each.
"""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property, partial
from typing import Any, overload

import numpy as np
from scipy import sparse

from jaxrl_vp.errors import ModelError
from jaxrl_vp.exact.arguments import checked_objective
from jaxrl_vp.exact.chains.long_run import TOLERANCE, Chain, too_nearly_reducible
from jaxrl_vp.exact.chains.lumping import lump_observations
from jaxrl_vp.exact.chains.policy_tables import policy_table
from jaxrl_vp.exact.chains.process import Process, node_contents, node_index, outcome_rates
from jaxrl_vp.exact.chains.small_chains import long_run_rates
from jaxrl_vp.exact.control.totals import chain_totals, start_total
from jaxrl_vp.model import Model
from jaxrl_vp.objectives import MeanVariance, Objective

_BATCHED_NODES = 100  # beyond this, one chain at a time is quicker
_BATCH_ENTRIES = 2**18  # of the transition matrices in one batch, so that they stay in the cache


@dataclass(frozen=True, eq=False)
class Evaluation:
    """Long-run rates per unit of time, from the start, with the policy's leading axes."""

    mean: Any
    variance: Any  # of one transition's reward: the papers' psi
    objective: Objective
    time_share: np.ndarray  # (..., S)
    _total_variance: Callable[[], Any] = field(repr=False)

    @cached_property
    def score(self) -> Any:
        """The objective's score. Reading it raises `ModelError` if the objective has none."""
        return self.objective.score(self)

    @cached_property
    def total_variance(self) -> Any:
        """The growth rate of the variance of the total reward. It is computed when first read.

        It is infinite if the process can end in classes with different means: the variance of the
        total then grows with the square of time.
        """
        return self._total_variance()


@dataclass(frozen=True, eq=False)
class DiscountedEvaluation:
    values: np.ndarray  # (..., S); NaN for a POMDP's state that can never occur
    start_value: Any

    @property
    def score(self) -> Any:
        """The same as `start_value`."""
        return self.start_value


@overload
def evaluate(
    model: Model, policy: Any, penalty: float = 0.0, *, discount: None = None, risk: Any = None
) -> Evaluation: ...
@overload
def evaluate(model: Model, policy: Any, *, discount: float) -> DiscountedEvaluation: ...
def evaluate(
    model: Model,
    policy: Any,
    penalty: float = 0.0,
    *,
    discount: float | None = None,
    risk: Objective | None = None,
) -> Evaluation | DiscountedEvaluation:
    """Score a memoryless policy, or a batch of them, in an MDP, SMDP or POMDP.

    Args:
        model: any finite model.
        policy: action indices (O,), probabilities (..., O, A) or a dict of labels.
        penalty: the price of a unit of variance (the papers' theta).
        discount: gives discounted values instead, with one factor for each transition. At 1
            they are expected totals, which are infinite where the rewards never end.
        risk: any objective, in place of `penalty` or `discount`.

    Returns:
        The long-run rates or, with a discount, the values, with the policy's leading axes.
    """
    objective = checked_objective(model, penalty, discount, risk, allows_total=True)
    discount = objective.discount
    table = policy_table(policy, model.allowed_by_observation, model.labels)
    tables, which = _distinct(table)
    occurs = np.isin(np.arange(model.n_states), node_contents(model)[0])
    if lumped := lump_observations(model):
        model, tables = lumped.model, lumped.averaged(tables)
    process = Process.of(model)
    if discount is not None:
        by_node = (
            _totals(model, process, tables)
            if discount == 1
            else _discounted(process, tables, discount)
        )
        averaging = _to_states(model, process) * _observation_chances(model, process)
        averaging.eliminate_zeros()
        values, start_value = (averaging @ by_node.T).T, start_total(process.start, by_node)
        return DiscountedEvaluation(np.where(occurs, values, np.nan)[which], start_value[which])

    def total_variances() -> Any:
        return np.array([_total_variance(model, process, table) for table in tables])[which]

    mean, variance, share = long_run(model, process, len(tables), lambda batch: tables[batch])
    return Evaluation(mean[which], variance[which], objective, share[which], total_variances)


def evaluate_chain(model: Model, policy: np.ndarray, chain: Chain, penalty: float) -> Evaluation:
    """Score a deterministic policy of a fully observed model, as choices, from its known chain."""
    process = Process.of(model)
    chain.check()
    per_step, per_time = process.rates(chain, process.duration[policy])
    mean, variance, _ = process.moments(per_step, per_time, policy)
    table = 1.0 * (process.action[policy, None] == np.arange(model.n_actions))
    share = per_time * process.duration[policy]
    total_variance = partial(_total_variance, model, process, table)
    return Evaluation(mean, variance, MeanVariance(penalty), share, total_variance)


def long_run(
    model: Model, process: Process, count: int, tables: Callable[[slice], np.ndarray]
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The mean, variance and shares of time of `count` policies, whose tables come in batches."""
    mean, variance, share = np.empty(count), np.empty(count), np.empty((count, model.n_states))
    n, mixer, to_states = process.n_nodes, _mixer(process), _to_states(model, process)
    for batch in _batches(process, count):
        weights = _weights(process, tables(batch))
        duration = process.by_node(weights * process.duration[:, None])
        if mixer is None:
            rates = process.rates(chain := process.mixed_chain(weights[:, 0]), duration[:, 0])
            chain.check()
            per_step, per_time = (rate[:, None] for rate in rates)
        else:
            start = np.broadcast_to(process.start[:, None], duration.shape)
            per_step, per_time = long_run_rates(
                (mixer @ weights).reshape(n, n, -1), start, duration
            )
        by_choice = ((rate[process.node] * weights).T for rate in (per_step, per_time))
        mean[batch], variance[batch], _ = process.moments(*by_choice)
        share[batch] = (to_states @ (per_time * duration)).T
    return mean, variance, share


def _totals(model: Model, process: Process, tables: np.ndarray) -> np.ndarray:
    totals = np.empty((len(tables), process.n_nodes))
    for k, table in enumerate(tables):
        weights = table[process.cells]
        reward = process.by_node(weights * process.reward)
        totals[k] = chain_totals(process.mixed_chain(weights), reward)
    if np.isnan(start_total(process.start, totals)).any():
        raise ModelError(
            f"in model {model.name!r} the policy has no expected total: it may never finish, with "
            "both gains and losses that are unbounded. Give a discount below 1"
        )
    return totals


def _discounted(process: Process, tables: np.ndarray, discount: float) -> np.ndarray:
    n, ending = process.n_nodes, process.discounted(discount)
    # A dense solve loses log10(1 / (1 - discount)) digits, which the chain's own solver keeps.
    mixer = _mixer(process) if discount <= 1 - 1e-5 else None
    values = np.empty((len(tables), n))
    for batch in _batches(process, len(tables)):
        weights = _weights(process, tables[batch])
        reward = process.by_node(weights * process.reward[:, None]).T
        if mixer is None:
            biases = [
                ending.mixed_chain(np.append(w, 1)).bias(np.append(r, 0), np.ones(n + 1))
                for w, r in zip(weights.T, reward, strict=True)
            ]
            solved = np.array([bias.values[:n] for bias in biases])
            residual = np.array([bias.residual for bias in biases])
        else:
            system = np.eye(n) - discount * (mixer @ weights).T.reshape(-1, n, n)
            # The transpose needs no pivoting, which would mix a huge reward into other states.
            solved = np.einsum("bji,bj->bi", np.linalg.inv(system.mT), reward)
            residual = np.einsum("bij,bj->bi", system, solved) - reward
        if not abs(residual).max() <= TOLERANCE * abs(reward).max():
            raise too_nearly_reducible("the discounted values")
        values[batch] = solved
    return values


def _observation_chances(model: Model, process: Process) -> np.ndarray:
    """For each node, the chance of its observation if the process starts in its state.

    For a state that is never first, the chance on arriving there, over all the ways to arrive.
    """
    weight = np.where(model.start[process.state] > 0, process.start, process.successors.sum(axis=0))
    total = np.bincount(process.state, weight)[process.state]
    return np.divide(weight, total, out=np.ones(len(total)), where=total > 0)


def _total_variance(model: Model, process: Process, table: np.ndarray) -> float:
    """Sum x E[e^2 + 2 e h(next)], where e = r - gain * t, and h is the bias."""
    weights = table[process.cells]
    chain = process.mixed_chain(weights)
    reward, duration = (process.by_node(weights * x) for x in (process.reward, process.duration))
    _, per_time = process.rates(chain, duration)
    gain = chain.gain(reward, duration)
    if np.ptp(gain[per_time > 0]) > 1e-12 * (per_time @ abs(reward)):
        return np.inf
    gain, outcomes = per_time @ reward, model.outcomes
    bias = chain.passage.totals(reward - gain * duration)
    bias -= chain.from_classes(chain.class_means(bias))
    rate = outcome_rates(model, process, per_time[process.node] * weights)
    excess = outcomes.reward - gain * outcomes.duration
    ahead = bias[node_index(model, outcomes.next_state, outcomes.observation)]
    return max((rate * excess) @ (excess + 2 * ahead), 0.0)


def _distinct(table: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the different policies in a batch, and the index of each policy among them."""
    tables = np.ascontiguousarray(table).reshape(-1, *table.shape[-2:])
    words = tables.reshape(len(tables), table.shape[-2] * table.shape[-1]).view(np.uint64)
    # Sorting one hash for each policy is far quicker than sorting whole rows.
    factors = np.random.default_rng(0).integers(2**64, size=words.shape[1], dtype=np.uint64)
    hashes, which = np.unique((words ^ words >> np.uint64(40)) @ factors, return_inverse=True)
    examples = np.empty(len(hashes), int)
    examples[which] = np.arange(len(tables))
    if not np.array_equal(tables[examples[which]], tables):
        examples = which = np.arange(len(tables))
    return tables[examples], which.reshape(table.shape[:-2])


def _batches(process: Process, count: int) -> list[slice]:
    n = process.n_nodes
    size = max(_BATCH_ENTRIES // max(n * n, len(process.node)), 64) if n <= _BATCHED_NODES else 1
    return [slice(first, min(first + size, count)) for first in range(0, count, size)]


def _weights(process: Process, tables: np.ndarray) -> np.ndarray:
    """(choices, batch) probabilities."""
    return np.ascontiguousarray(tables[:, *process.cells].T)


def _mixer(process: Process) -> sparse.csr_array | None:
    """The map from weights of choices to flattened transition matrices, if those are small."""
    if (n := process.n_nodes) > _BATCHED_NODES:
        return None
    choice, source, target = process.edges
    shape = n * n, len(process.node)
    return sparse.csr_array((process.successors.data, (source * n + target, choice)), shape)


def _to_states(model: Model, process: Process) -> sparse.csr_array:
    n = process.n_nodes
    return sparse.csr_array((np.ones(n), (process.state, np.arange(n))), (model.n_states, n))
