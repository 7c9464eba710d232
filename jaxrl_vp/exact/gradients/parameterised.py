"""A model under a parameterised policy, as a process on (state, last observation, memory).

The policy sees (memory, observation) and chooses (action, next memory). Over those, any policy with
a finite memory is a plain table of probabilities, and the rest of `exact` applies.
"""

import math
import numbers
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from scipy import sparse
from scipy.sparse import csgraph

from jaxrl_vp import policies
from jaxrl_vp.errors import InputError
from jaxrl_vp.exact.arguments import check_model, checked_long_run
from jaxrl_vp.exact.chains.process import Process
from jaxrl_vp.exact.chains.rates import Evaluation, LongRuns
from jaxrl_vp.model import Model
from jaxrl_vp.objectives import Objective
from jaxrl_vp.policies.parameters import conform
from jaxrl_vp.policies.protocol import Params, Policy
from jaxrl_vp.protocols import Discrete, Spec
from jaxrl_vp.pytrees import check_values, pytree, static

MOST_EDGES = 20_000_000
_BATCH_ENTRIES = 2**19  # of the largest array in a batch


@pytree
class Tabulator:
    """From a flat vector of parameters to the policy's table. Equal forms share compiled code."""

    numbers: list[Any]  # the policy's numeric leaves, with None in place of the rest
    allowed: Any  # (O, A)
    next_memories: Any  # (M, O, branches)
    others: tuple[Any, ...] = static()  # the policy's other leaves, such as functions
    policy_form: Any = static()
    params_form: Any = static()
    shapes: tuple[tuple[int, ...], ...] = static()

    def unflatten(self, flat: Any) -> Params:
        """Split the last axis of a NumPy or JAX array into the policy's pytree."""
        ends = np.cumsum([0, *map(math.prod, self.shapes)])
        parts = zip(ends, ends[1:], self.shapes, strict=False)
        return self.params_form.unflatten(
            [flat[..., a:b].reshape(flat.shape[:-1] + shape) for a, b, shape in parts]
        )

    def __call__(self, flat: Array) -> Array:
        """The (memory * O + observation, action * branches + branch) probabilities."""
        pairs = zip(self.numbers, self.others, strict=True)
        policy = self.policy_form.unflatten([other if x is None else x for x, other in pairs])
        params, (n_memories, n_observations, _) = self.unflatten(flat), self.next_memories.shape
        n_actions = self.allowed.shape[1]
        first = policy.first_memory(Spec(Discrete(n_observations), Discrete(n_actions)))

        def row(index: Array) -> Array:
            memory, seen = jnp.divmod(index, n_observations)

            def log_prob(action: Array, after: Array) -> Array:
                old, new = (jax.tree.map(lambda _, k=k: k, first) for k in (memory, after))
                return policy.log_prob(params, old, seen, self.allowed[seen], action, new)

            actions = jnp.arange(n_actions, dtype=jnp.int32)
            each = jax.vmap(jax.vmap(log_prob, (None, 0)), (0, None))
            return jnp.exp(each(actions, self.next_memories[memory, seen])).ravel()

        return jax.vmap(row)(jnp.arange(n_memories * n_observations, dtype=jnp.int32))


@dataclass(frozen=True, eq=False)
class Parameterised:
    """A process with a policy, and the parameters that a caller gave, as rows of one matrix."""

    model: Model
    process: Process  # what can be reached from the start, with the policy's view as observation
    tabulator: Tabulator
    points: np.ndarray  # (count, parameters)
    leading: tuple[int, ...]  # the caller's axes, whose product is the count

    @classmethod
    def of(cls, model: Model, policy: Policy | None, params: Params | None) -> "Parameterised":
        check_model(model)
        spec = Spec(Discrete(model.n_observations), Discrete(model.n_actions))
        policy = policies.resolve(policy, spec)
        check_values(policy, "policy.")
        with jax.enable_x64():
            if params is None:  # where GPOMDP stands
                params = policy.init(jax.random.key(0), spec)
            params, leading = conform(policy, spec, params, batched=True)
            next_memories = _next_memories(policy, spec, len(model.pair))
        arrays, params_form = jax.tree.flatten(params)
        shapes = tuple(array.shape[len(leading) :] for array in arrays)
        leaves, policy_form = jax.tree.flatten(policy)
        numeric = [isinstance(leaf, numbers.Real | np.ndarray | Array) for leaf in leaves]
        tabulator = Tabulator(
            [leaf if is_number else None for leaf, is_number in zip(leaves, numeric, strict=True)],
            model.allowed_by_observation,
            next_memories,
            tuple(None if is_number else x for x, is_number in zip(leaves, numeric, strict=True)),
            policy_form,
            params_form,
            shapes,
        )
        count = math.prod(leading)
        columns = [x.reshape(count, math.prod(s)) for x, s in zip(arrays, shapes, strict=True)]
        process = with_memory(Process.of(model), next_memories)
        return cls(model, process, tabulator, np.hstack(columns), leading)

    def shaped(self, rows: np.ndarray) -> Params:
        """Give (..., count, parameters) rows the structure and the axes of the caller's params."""
        shape = *rows.shape[:-2], *self.leading, rows.shape[-1]
        return self.tabulator.unflatten(rows.reshape(shape))

    def tables(self, points: np.ndarray) -> np.ndarray:
        (tables,) = self.in_batches(lambda batch: (_tables(self.tabulator, batch),), points)
        if not abs(tables.sum(axis=-1) - 1).max(initial=0) <= 1e-6:
            raise InputError("the policy's probabilities do not sum to 1: check its log_prob")
        return tables

    def tables_of(self, batch: slice) -> np.ndarray:
        return self.tables(self.points[batch])

    def weights(self, point: np.ndarray) -> np.ndarray:
        """The probability of each of the process's choices, at one point."""
        return self.tables(point[None])[0, *self.process.cells]

    def in_batches(
        self, function: Callable[..., Any], *arrays: np.ndarray, entries: int = 1
    ) -> list[np.ndarray]:
        """Map a compiled function over rows, `entries` numbers each, in two sizes of batch."""
        count, tabulator = len(arrays[0]), self.tabulator
        table = tabulator.next_memories.size * tabulator.allowed.shape[1]
        large = min(_BATCH_ENTRIES // max(entries, table, self.points.shape[1]) + 1, 2048)
        size = large if count > large // 8 else max(large // 256, 1)
        outputs = []
        with jax.enable_x64():
            for first in range(0, max(count, 1), size):
                parts = [array[first : first + size] for array in arrays]
                padded = (np.resize(part, (size, *part.shape[1:])) for part in parts)
                outputs.append([np.asarray(x)[: len(parts[0])] for x in function(*padded)])
        return [np.concatenate(each) for each in zip(*outputs, strict=True)]


def evaluate_params(
    model: Model,
    policy: Policy | None,
    params: Params | None,
    penalty: float = 0.0,
    *,
    risk: Objective | None = None,
) -> Evaluation:
    """Score a parameterised policy, with or without memory, at one or a batch of parameters.

    Args:
        model: Any finite model.
        policy: Any policy with no memory or a finite one. None is a tabular softmax.
        params: Its parameters, with any leading axes. None is the policy's own start.
        penalty: The price of a unit of variance. It means `risk=vp.MeanVariance(penalty)`.
        risk: Any long-run objective, in place of `penalty`.

    Returns:
        The long-run rates, with the leading axes of `params`.
    """
    objective = checked_long_run(model, penalty, risk)
    task = Parameterised.of(model, policy, params)
    count = len(task.points)
    runs = LongRuns(model, task.process, count, task.tables_of)
    return runs.evaluation(objective, np.arange(count).reshape(task.leading))


def with_memory(process: Process, next_memories: np.ndarray) -> Process:
    """Pair each node with each memory, and keep the pairs that can be reached from the start."""
    n_memories, n_observations, n_branches = next_memories.shape
    n = process.n_nodes
    memory, choice, branch = np.indices((n_memories, len(process.node), n_branches)).reshape(3, -1)
    node = memory * n + process.node[choice]
    after = next_memories[memory, process.observation[process.node[choice]], branch]
    edges = process.successors[choice].tocoo()
    source, target = node[edges.row], after[edges.row] * n + edges.col
    graph = sparse.csr_matrix((edges.data, (source, target)), (n_memories * n,) * 2)
    hops = csgraph.dijkstra(graph, indices=np.flatnonzero(process.start), min_only=True)
    nodes, kept = np.flatnonzero(np.isfinite(hops)), np.isfinite(hops)[node]
    successors = sparse.csr_array((edges.data, (edges.row, target)), (len(node), len(hops)))
    return process.selected(
        nodes % n,
        choice[kept],
        observation=nodes // n * n_observations + process.observation[nodes % n],
        start=process.start[nodes % n] * (nodes < n),
        node=np.searchsorted(nodes, node[kept]),
        action=(process.action[choice] * n_branches + branch)[kept],
        successors=successors[kept][:, nodes],
        arrival=partial(_arrival, nodes, after[kept] * n),
    )


def _arrival(nodes: Any, offsets: Any, choice: np.ndarray, reached: np.ndarray) -> np.ndarray:
    return np.searchsorted(nodes, offsets[choice] + reached)


def _next_memories(policy: Any, spec: Spec, n_outcomes: int) -> np.ndarray:
    if not policies.has_memory(policy, spec):
        return np.zeros((1, spec.table_shape[0], 1), np.int32)
    if not hasattr(policy, "next_memories"):
        raise InputError(
            f"{type(policy).__name__} has a memory, so exact answers need its next_memories: "
            "see policies.FiniteMemoryPolicy"
        )
    table = policy.next_memories(spec)
    if (edges := len(table) * table.shape[-1] * n_outcomes) > MOST_EDGES:
        raise InputError(
            f"with {len(table):,} memories the chain has {edges:,} transitions, and exact answers "
            f"stop at {MOST_EDGES:,}: score this policy with simulate"
        )
    return np.asarray(table, np.int32)


@jax.jit
def _tables(tabulator: Tabulator, points: Array) -> Array:
    return jax.vmap(tabulator)(points)
