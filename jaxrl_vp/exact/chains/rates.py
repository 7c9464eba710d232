"""The long-run rates of policies, which every objective but the discounted one is made of.

Let a policy take each (state, action) at the rate x per unit of time in the long run, and let m be
its mean reward per transition. With e = r - mean * duration, and h the bias,

    mean = sum of x E[r],    variance = sum of x E[(r - m)^2],
    total variance = sum of x E[e^2 + 2 e h(next state)].

With several recurrent classes, x and m average the classes' own by the chance of ending in each.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import cached_property, partial
from typing import Any

import numpy as np
from scipy import sparse

from jaxrl_vp.exact.chains.long_run import Chain
from jaxrl_vp.exact.chains.process import Branches, Process, measure_tables, reward_table
from jaxrl_vp.exact.chains.small_chains import biases, long_run_rates
from jaxrl_vp.exact.progress import report
from jaxrl_vp.model import Model
from jaxrl_vp.objectives import MeanCVaR, Objective, Utility

_BATCHED_NODES = 100  # beyond this, one chain at a time is quicker
_BATCH_ENTRIES = 2**18  # of the transition matrices in one batch, so that they stay in the cache
_SAME_MEAN = 1e-12  # of the rate of absolute reward

Tables = Callable[[slice], np.ndarray]  # some of the policies, as (batch, O, A) probabilities


@dataclass(frozen=True, eq=False)
class Rates:
    """Long-run rates per unit of time, with the leading axes of the policies that were scored.

    Attributes:
        mean: The reward.
        variance: The variance of one transition's reward.
        objective: What `score` measures.
    """

    mean: Any
    variance: Any
    objective: Objective

    @cached_property
    def score(self) -> Any:
        """The objective's score. Reading it raises `ModelError` if the objective has none."""
        return self.objective.score(self)


@dataclass(frozen=True, eq=False)
class Evaluation(Rates):
    """The long run of policies in a finite model, from its start distribution.

    Amounts are rates per unit of time, with the policies' leading axes. All but the attributes
    below are computed when first read.

    Attributes:
        mean: The reward.
        variance: The variance of one transition's reward.
        objective: What `score` measures.
    """

    _runs: "LongRuns" = field(repr=False)
    _which: Any = field(repr=False)  # each policy's place among the runs

    @cached_property
    def frequencies(self) -> np.ndarray:
        """How often each action is taken in each state, per unit of time: (..., S, A)."""
        return self._runs.frequencies.reshape(-1, *self._runs.model.allowed.shape)[self._which]

    @cached_property
    def measures(self) -> dict[str, Any]:
        """The rate of each of the model's measures, by name."""
        tables = measure_tables(self._runs.model)
        return {name: (self.frequencies * x).sum(axis=(-2, -1)) for name, x in tables.items()}

    @cached_property
    def time_share(self) -> np.ndarray:
        """Each state's share of the time: (..., S)."""
        model, outcomes = self._runs.model, self._runs.model.outcomes
        time = np.bincount(model.pair, outcomes.probability * outcomes.duration, model.allowed.size)
        return (self.frequencies * time.reshape(model.allowed.shape)).sum(axis=-1)

    @cached_property
    def total_variance(self) -> Any:
        """The limit of Var(total reward by time T) / T, which counts correlation over time.

        It is infinite if the process can end in classes with different means: the variance of the
        total then grows with the square of time.
        """
        return self._runs.total_variance[self._which]

    def cvar(self, tail: float = 0.1) -> Any:
        """Average the worst rewards: their conditional value at risk.

        Args:
            tail: The share of transitions that count as the worst.

        Returns:
            Their mean reward. With durations it is divided by the mean duration, as `mean` is.
        """
        (objective := MeanCVaR(tail)).check()
        return self.utility(objective)

    def utility(self, objective: Utility) -> Any:
        """Average a utility of the rewards, at each policy's own best level.

        Args:
            objective: Any `vp.Utility`.

        Returns:
            The utility per unit of time.
        """
        return self._runs.utility(objective)[self._which]


class LongRuns:
    """The long run of `count` policies of one process. A single one may bring its `chain`."""

    def __init__(
        self, model: Model, process: Process, count: int, tables: Tables, chain: Chain | None = None
    ) -> None:
        self.model, self.process, self.count, self._tables = model, process, count, tables
        self._chain = chain
        self.mean, self.variance = np.empty((2, count))
        self.frequencies = np.empty((count, model.allowed.size))
        self._per_time = np.empty((process.n_nodes, count))
        to_pairs = summing(process.pair, model.allowed.size)
        for batch, weights, transitions in batches(process, count, tables, dense=chain is None):
            duration = process.by_node(weights * process.duration[:, None])
            if transitions is None:
                own = chain or process.mixed_chain(weights[:, 0])
                rates = np.array(process.rates(own, duration[:, 0]))[..., None]
                own.check()
                self._chain = own if count == 1 else None
            else:
                start = np.broadcast_to(process.start[:, None], duration.shape)
                rates = long_run_rates(transitions, start, duration)
            per_step, per_time = rates[:, process.node] * weights
            self.mean[batch], self.variance[batch], _ = process.moments(per_step.T, per_time.T)
            self.frequencies[batch] = (to_pairs @ per_time).T
            self._per_time[:, batch] = rates[1]
            report(scored=weights.shape[1])

    @classmethod
    def of_actions(
        cls, model: Model, actions: np.ndarray, chain: Chain | None = None
    ) -> "LongRuns":
        """Take deterministic policies as action indices (count, O)."""
        tables = partial(_one_hot, actions, model.n_actions)
        return cls(model, Process.of(model), len(actions), tables, chain)

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_chain": None}  # SciPy's sparse factors cannot be pickled

    def evaluation(self, objective: Objective, which: Any = slice(None)) -> Evaluation:
        return Evaluation(self.mean[which], self.variance[which], objective, self, which)

    def utility(self, objective: Utility) -> np.ndarray:
        """Return each policy's rate of utility at its best level."""
        rewards, chances = reward_table(self.model)
        found, size = np.empty(self.count), _BATCH_ENTRIES // len(rewards) + 1
        for first in range(0, self.count, size):
            weights = self.frequencies[first : first + size] @ chances
            occurs = weights.any(axis=0)
            weights = weights[:, occurs]
            level = objective.best_level(rewards[occurs], weights)
            with np.errstate(over="ignore", invalid="ignore"):  # only rewards that occur count
                terms = weights * objective.utility(rewards[occurs], level[:, None])
            found[first : first + size] = terms.sum(axis=1, where=weights > 0)
        return found

    @cached_property
    def total_variance(self) -> np.ndarray:
        process, found = self.process, np.empty(self.count)
        choice, target, *columns = Branches.of(self.model, process)
        probability, reward, duration = (column[:, None] for column in columns)
        is_dense = self._chain is None
        for batch, weights, transitions in batches(process, self.count, self._tables, is_dense):
            mean, visits = self.mean[batch], self._per_time[:, batch]
            paid, time = (
                process.by_node(weights * x[:, None]) for x in (process.reward, process.duration)
            )
            excess, tie = paid - mean * time, _SAME_MEAN * (visits * abs(paid)).sum(axis=0)
            if transitions is None:
                bias, apart = np.full_like(paid, np.nan), np.zeros(1)
            else:
                bias, apart = biases(transitions, visits, excess, time)
            for k in np.flatnonzero(np.isnan(bias + apart).any(axis=0) & ~(apart > tie)):
                chain = self._chain or process.mixed_chain(weights[:, k])
                apart[k] = np.ptp(chain.gain(paid[:, k], time[:, k])[visits[:, k] > 0])
                bias[:, k] = chain.passage.totals(excess[:, k])
                bias[:, k] -= chain.from_classes(chain.class_means(bias[:, k]))
            rate, error = (
                (visits[process.node] * weights)[choice] * probability,
                reward - mean * duration,
            )
            total = (rate * error * (error + 2 * bias[target])).sum(axis=0)
            size = (rate * abs(error) * (abs(error) + 2 * abs(bias[target]))).sum(axis=0)
            is_rounding = total <= 1e-15 * size + (1e-3 * tie) ** 2
            found[batch] = np.where(apart > tie, np.inf, np.where(is_rounding, 0, total))
        return found


def _one_hot(actions: np.ndarray, n_actions: int, batch: slice) -> np.ndarray:
    return 1.0 * (actions[batch, :, None] == np.arange(n_actions))


def summing(group: np.ndarray, n_groups: int) -> sparse.csc_array:
    """Return the matrix that sums the entries of each group."""
    n = len(group)
    return sparse.csc_array((np.ones(n), group, np.arange(n + 1)), (n_groups, n))


def batches(
    process: Process, count: int, tables: Tables, dense: bool = True
) -> Iterator[tuple[slice, np.ndarray, np.ndarray | None]]:
    """Yield a slice of policies, their (choices, batch) chances and their (S, S, batch) moves.

    Large chains, or all if not `dense`, come one at a time, with None for their moves.
    """
    n, size, mixer = process.n_nodes, 1, None
    if dense and n <= _BATCHED_NODES:
        size = max(_BATCH_ENTRIES // max(n * n, len(process.node)), 64)
        choice, source, target = process.edges
        entries = process.successors.data, (source * n + target, choice)
        mixer = sparse.csr_array(entries, (n * n, len(process.node)))
    for first in range(0, count, size):
        batch = slice(first, min(first + size, count))
        weights = np.ascontiguousarray(tables(batch)[:, *process.cells].T)
        yield batch, weights, None if mixer is None else (mixer @ weights).reshape(n, n, -1)
