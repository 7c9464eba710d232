"""What one seed has counted, and the model that those counts describe."""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxrl_vp import tables
from jaxrl_vp.learners.counting.successors import RowBatch, RowSet, Successors, entries_at
from jaxrl_vp.learners.step_sizes import one_over
from jaxrl_vp.protocols import Spec, Transition
from jaxrl_vp.tables import Compensated

RowAmounts = Callable[[RowBatch], Any]


class Sighting(NamedTuple):
    """How a transition was counted."""

    pair: tuple[Array, Array]
    share: Array  # its weight in the pair's means
    surprise: Array  # its reward and any duration, less the pair's means before it
    slot: Array  # of the transition before it, in the table of successors
    slot_share: Array


class Counts(NamedTuple):
    """Each pair's successors, and the moments of its rewards and durations."""

    successors: Successors
    visits: Array
    # (observation, action, 2, feature): the value and then what it has lost, as in `Compensated`.
    # The features are the means of the reward and of any duration, and then their variances.
    moments: Array
    seen: Array  # (observation, 2): the first and the last step that left it, or zeros

    @classmethod
    def empty(cls, spec: Spec, capacity: int) -> "Counts":
        states, actions = spec.table_shape
        successors = Successors.empty(capacity, states * actions, states)
        visits, seen = tables.zeros(spec, dtype="int32"), jnp.zeros((states, 2), np.int32)
        return cls(successors, visits, tables.zeros(spec, 2, 4 if spec.has_durations else 2), seen)

    def add(self, transition: Transition) -> tuple["Counts", Sighting]:
        pair = here, action = transition.observation, transition.action
        states, actions = self.visits.shape
        successors, slot, count = self.successors.add(
            here * actions + action, transition.next_observation, (states * actions, states)
        )
        visits, visit = tables.count(self.visits, pair)
        share, old = one_over(visit), Compensated(*self.moments[pair])
        sample = jnp.stack([transition.reward, transition.duration][: len(old.value) // 2])
        surprise = sample - old.value[: len(sample)]
        sample = jnp.append(sample, (1 - share) * surprise * surprise)  # Welford's update
        moments = tables.write(self.moments, pair, jnp.stack(old.toward(sample, share)))
        first = jnp.where(self.seen[here, 0] > 0, self.seen[here, 0], transition.step)
        seen = tables.write(self.seen, here, jnp.stack([first, transition.step]).astype(np.int32))
        counts = Counts(successors, visits, moments, seen)
        return counts, Sighting(pair, share, surprise, slot, one_over(jnp.maximum(count, 1)))


class CountedModel:
    """The counts as an MDP or SMDP over the tried actions. Build it with 64-bit types on.

    Attributes:
        home: Marks the state that was visited most. Values are relative to its own.
        recurrent: Marks the states that communicate with home.
        known: Marks the states that lead to home. Any other has been left seldom or never, and so
            stands for home.
    """

    def __init__(self, counts: Counts, is_discounted: bool) -> None:
        self.rows, self.tried = RowSet.of(counts.successors), counts.visits > 0
        self.visits = counts.visits.astype(float)
        moments = jnp.unstack(counts.moments[:, :, 0].astype(float), axis=-1)
        if len(moments) == 2:  # every step takes one unit of time
            moments = moments[0], self.tried.astype(float), moments[1], jnp.zeros_like(self.visits)
        self.reward, self.duration, self.variance, self.time_variance = moments
        self.count_share = 1 / jnp.maximum(self.visits, 1)
        by_state = jnp.sum(counts.visits, axis=1)
        self.home = first_of(by_state == jnp.max(by_state))
        self.recurrent = self.known = by_state > 0
        if not is_discounted:
            first, last = counts.seen.T
            self.recurrent = _overlapping(first, last, self.home)
            self.known &= last <= jnp.max(jnp.where(self.recurrent, last, 0))

    @property
    def sweep_cost(self) -> Array:
        """The work of one pass over the model."""
        return self.rows.last.astype(float) + self.visits.size + 64

    def mean_by_pair(self, amounts: RowAmounts) -> Array:
        """Average, over each pair's transitions, an amount that depends on the successor."""
        totals = self.rows.summed(self.visits.size, lambda rows: (rows.pair, amounts(rows)))
        return totals.reshape(self.visits.shape) * self.count_share

    def expected(self, values: Array) -> Array:
        """Return each pair's expected value of the next state."""
        return self.mean_by_pair(lambda rows: rows.at_successor(values))

    def at_home(self, by_state: Array) -> Array:
        return jnp.sum(jnp.where(self.home, by_state, 0))

    def typical(self, gains: Array, losses: Any) -> Array:
        """Return the usual size of gains - losses: a geometric mean, which outliers barely move."""
        sizes = abs(gains - losses)
        weights = jnp.where(sizes > 1e-10 * (abs(gains) + abs(losses)), self.visits, 0)
        logs = weights * jnp.log(jnp.where(weights > 0, sizes, 1))
        return jnp.exp(jnp.sum(logs) / jnp.maximum(jnp.sum(weights), 1))


class CountedChain:
    """One policy's transitions in a counted model, for passes that read no others.

    Attributes:
        cost: That of a pass, as a share of one over the whole model.
    """

    def __init__(self, model: CountedModel, policy: Array) -> None:
        self.model, self.policy, self._rows = model, policy, model.rows.only(policy > 0)
        self._weights = policy * model.count_share
        self.cost = (self._rows.last.astype(float) + len(policy) + 64) / model.sweep_cost

    def expected(self, values: Array) -> Array:
        """Return each state's expected value of the next state."""

        def terms(rows: RowBatch) -> tuple[Array, Array]:
            return self._state(rows), rows.at_pair(self._weights) * rows.at_successor(values)

        return self._rows.summed(len(values), terms)

    def arrivals(self, mass: Array, amounts: RowAmounts = lambda rows: 1) -> Array:
        """Carry a mass on the states one step on, times an amount for each transition."""

        def terms(rows: RowBatch) -> tuple[Array, Array]:
            leaving = entries_at(mass, self._state(rows))
            return rows.successor, leaving * rows.at_pair(self._weights) * amounts(rows)

        arrived, known = self._rows.summed(len(mass), terms), self.model.known
        strayed = jnp.sum(jnp.where(known, 0, arrived))
        return jnp.where(known, arrived, 0) + jnp.where(self.model.home, strayed, 0)

    def _state(self, rows: RowBatch) -> Array:
        return rows.pair // self.policy.shape[1]


def first_of(marked: Array) -> Array:
    """Keep only the first mark along the last axis."""
    places = lax.broadcasted_iota(np.int32, marked.shape, marked.ndim - 1)
    return places == jnp.min(jnp.where(marked, places, marked.shape[-1]), axis=-1, keepdims=True)


def _overlapping(first: Array, last: Array, marked: Array) -> Array:
    """Extend marks to a communicating class.

    The counts come from one path, so two states communicate just when a chain of overlapping
    spans of visits joins them.
    """

    def extend(carry: tuple[Array, Array]) -> tuple[Array, Array]:
        marked, _ = carry
        begin = jnp.min(jnp.where(marked, first, np.iinfo(np.int32).max))
        wider = (last >= begin) & (first <= jnp.max(jnp.where(marked, last, 0)))
        return wider, jnp.any(wider != marked)

    return lax.while_loop(lambda carry: carry[1], extend, (marked, jnp.bool_(True)))[0]
