"""Sparse counts of (pair, next state), in a hash table whose room all pairs share."""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxrl_vp import tables
from jaxrl_vp.draws import in_range

_BATCH = 64  # rows that a pass over the table takes at a time, but on a CPU
_GOLDEN = np.uint32(0x9E3779B1)  # 2^32 over the golden ratio, which spreads a product's high bits
_WIDTH = 8  # slots in a bucket, whose keys and counts then fill one line of a processor's cache


class Successors(NamedTuple):
    """Counts in slots, and a list of the slots in use, so that a pass costs only what was seen.

    A pair has a bucket of slots to itself, and any more successors are hashed into shared buckets.
    If there is room for every possible count, each has its own place and needs no key.

    The latest transition has a row of its own, and joins its slot a step later. By then that slot
    has been fetched from memory.

    Attributes:
        buckets: (bucket, word, slot): the words of each key, and then the count, or 0 if unused.
        rows: (row, 2): each pair and next state, in the order of first sight. Row 0 is empty.
        slots: Where each row is counted. The latest row has a spare slot, after all the others.
        last: The row of the latest transition: 0 if none, and past the end if the table is full.
        latest: That transition's pair, and its number among all pairs and next states.
    """

    buckets: Array
    rows: Array
    slots: Array
    last: Array
    latest: tuple[Array, Array]

    @classmethod
    def empty(cls, capacity: int, pairs: int, states: int) -> "Successors":
        """Make room for `capacity` counts."""
        slots, zero = jnp.zeros(capacity + 2 + -(capacity + 2) % _BATCH, np.uint32), jnp.uint32(0)
        shape = pairs * states, 1, 1
        if pairs * states > 2 * capacity:
            shared = len(slots) // (_WIDTH - 1) + 1  # so that a search soon finds a free slot
            shape = pairs + shared, 2 if pairs * states <= 2**32 else 3, _WIDTH
        rows = jnp.zeros((len(slots), 2), np.uint32)
        return cls(jnp.zeros(shape, np.uint32), rows, slots, zero, (zero, zero))

    @property
    def has_overflowed(self) -> Array:
        return self.last == len(self.rows)

    @property
    def spare_slot(self) -> int:
        return len(self.buckets) * self.buckets.shape[-1]

    def add(
        self, pair: Array, successor: Array, shape: tuple[int, int]
    ) -> tuple["Successors", Array, Array]:
        """Enter a transition. Return the new table, and the slot and count of the one before it.

        `shape` holds the numbers of pairs and of states.
        """
        buckets, slot, count = self._with_latest(shape[0])
        last = jnp.minimum(self.last + (count <= 1).astype(np.uint32), len(self.rows))
        pair, successor = pair.astype(np.uint32), successor.astype(np.uint32)
        before, row = (in_range(each, len(self.rows)) for each in (self.last, last))
        rows = tables.write(self.rows, row, jnp.stack([pair, successor]))
        slots = tables.write(self.slots, before, slot).at[row].set(self.spare_slot)
        latest = pair, pair * np.uint32(shape[1]) + successor
        return Successors(buckets, rows, slots, last, latest), slot, count

    def _with_latest(self, pairs: int) -> tuple[Array, Array, Array]:
        """Return buckets in which the latest transition is counted, with its slot and its count."""
        (pair, number), buckets = self.latest, self.buckets
        length, words, width = buckets.shape
        key = [number, pair][: words - 1]  # where the number wraps round, the pair tells them apart
        place: Any
        if key:
            bucket, place, count = self._found(key, pair, pairs)
        else:
            bucket, place, count = number, np.uint32(0), buckets[in_range(number, length), 0, 0]
        count += ((self.last > 0) & ~self.has_overflowed).astype(np.uint32)
        for word, value in enumerate([*key, count]):
            where: Any = in_range(bucket, length), word, in_range(place, width)
            buckets = tables.write(buckets, where, value)
        return buckets, bucket * width + place, count

    def _found(self, key: list[Array], pair: Array, pairs: int) -> tuple[Array, ...]:
        """Return the bucket and the place that hold a key, or else are free, and the count."""

        def looked_up(bucket: Array) -> tuple[Array, ...]:
            *words, counts = self.buckets[in_range(bucket, len(self.buckets))]
            fits = functools.reduce(lax.bitwise_and, map(jnp.equal, words, key)) | (counts == 0)
            place = jnp.min(jnp.where(fits, np.arange(_WIDTH, dtype=np.uint32), _WIDTH))
            return bucket, place, counts[in_range(place, _WIDTH)]

        def further(search: tuple[Array, ...]) -> tuple[Array, ...]:
            hashed = search[0] + 1
            return hashed, *looked_up(pairs + hashed % (len(self.buckets) - pairs))

        first = key[0] * _GOLDEN >> 4, *looked_up(pair)
        return lax.while_loop(lambda search: search[2] == _WIDTH, further, first)[1:]


class RowSet(NamedTuple):
    """Rows of the table, for passes over them. Row 0 pads it, and has a count of 0."""

    rows: Array
    slots: Array
    counts: Array
    last: Array  # place that is in use
    order: Array | None = None  # the row at each place; by default they are the same

    @classmethod
    def of(cls, table: Successors) -> "RowSet":
        last, (_, words, width) = jnp.minimum(table.last, len(table.rows) - 1), table.buckets.shape

        def count_of(row: Array) -> Array:
            slot = table.slots[row]
            return table.buckets[slot // width, words - 1, slot % width]

        def in_turn() -> Array:
            def enter(row: Array, counts: Array) -> Array:
                return tables.write(counts, row, count_of(row))

            return lax.fori_loop(np.uint32(1), last, enter, jnp.zeros_like(table.slots))

        def at_once() -> Array:
            rows = jnp.arange(len(table.rows), dtype=np.uint32)
            return jnp.where((rows > 0) & (rows < last), count_of(rows), 0)

        counts = lax.platform_dependent(cpu=in_turn, default=at_once)
        return cls(table.rows, table.slots, counts.at[last].set(jnp.minimum(last, 1)), last)

    def summed(self, size: int, terms: Callable[["RowBatch"], tuple[Array, Any]]) -> Array:
        """Add each row's count times an amount to one of `size` totals, as `terms` names them."""

        def in_batches(length: int) -> Array:
            def add(batch: Array, totals: Array) -> Array:
                rows = RowBatch(self, batch * length, length)
                places, amounts = terms(rows)
                added = rows.count.astype(np.int32).astype(float) * amounts
                return totals.at[in_range(places, size)].add(added, mode="clip")

            return lax.fori_loop(np.uint32(0), self.last // length + 1, add, jnp.zeros(size))

        return lax.platform_dependent(cpu=lambda: in_batches(1), default=lambda: in_batches(_BATCH))

    def only(self, pairs: Array) -> "RowSet":
        """Keep the rows of the marked pairs."""
        marks, zeros = pairs.ravel().astype(np.uint32), jnp.zeros(len(self.rows) + 1, np.uint32)

        def keep(row: Array, kept: tuple[Array, Array]) -> tuple[Array, Array]:
            last, order = kept  # every row is written, and the next overwrites it unless it is kept
            order = lax.dynamic_update_index_in_dim(order, row.astype(np.uint32), last + 1, 0)
            return last + marks[self.rows[row, 0]], order

        def in_turn() -> tuple[Array, Array]:
            last, order = lax.fori_loop(np.uint32(1), self.last + 1, keep, (jnp.uint32(0), zeros))
            return last, lax.dynamic_update_index_in_dim(order, np.uint32(0), last + 1, 0)

        def at_once() -> tuple[Array, Array]:
            is_kept = (marks[self.rows[:, 0]] * jnp.minimum(self.counts, 1)).astype(np.uint32)
            places = jnp.cumsum(is_kept, dtype=np.uint32)
            return places[-1], zeros.at[places].add(is_kept * np.arange(len(places), dtype="u4"))

        last, order = lax.platform_dependent(cpu=in_turn, default=at_once)
        return self._replace(last=last, order=order)


class RowBatch:
    """The rows at some neighbouring places of a set."""

    def __init__(self, rows: RowSet, start: Array, length: int) -> None:
        def own(by_row: Array) -> Array:
            if rows.order is None:
                return lax.dynamic_slice_in_dim(by_row, start, length)
            return entries_at(by_row, lax.dynamic_slice_in_dim(rows.order, start, length))

        self.pair, self.successor = own(rows.rows).T
        self.count, self._slot = own(rows.counts), own(rows.slots)

    def at_slot(self, by_slot: Array) -> Array:
        return entries_at(by_slot, self._slot)

    def at_pair(self, by_pair: Array) -> Array:
        return entries_at(by_pair.ravel(), self.pair)

    def at_successor(self, by_state: Array) -> Array:
        return entries_at(by_state, self.successor)


def entries_at(table: Array, places: Array) -> Array:
    """Read a table with one check of each place, as that is much of the work of a pass."""
    return table.at[in_range(places, len(table))].get(mode="promise_in_bounds")
