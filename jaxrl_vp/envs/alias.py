"""Walker's alias method: a draw from any row of a ragged table, in constant time.

A row of K items becomes K equally likely cells. A cell holds its own item, an alias and a cut. One
32-bit word picks the cell with its high part, and its low part, against the cut, picks one of the
two. That low part moves in steps of K, so the cut's last bits are free to hold the alias. A cell's
probability is honoured to about 2^-31.
"""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxrl_vp import draws
from jaxrl_vp.pytrees import pytree, reusing_traces, static

_CELL = 2**32  # the weight of one cell
_MOST_PADDING = 3  # rows get equal widths when that takes at most this many cells for each item


@pytree
class AliasTable:
    """Rows of items to draw from, each with its own probabilities."""

    cells: Any  # each one's cut, with the column of its alias in the last bits
    items: Any  # a pytree of vectors, with an entry for each cell
    offsets: Any  # where each row's cells begin, or None when all rows have `width` of them
    width: int | None = static()

    @classmethod
    def build(cls, row: np.ndarray, probability: np.ndarray, items: Any, rows: int) -> "AliasTable":
        """Index `items`, a pytree of vectors in the order of `row`, which must be sorted."""
        counts = np.bincount(row, minlength=rows)
        width = int(counts.max())
        is_even = rows * width <= _MOST_PADDING * len(row)
        widths = np.full(rows, width) if is_even else counts
        offsets = np.concatenate([[0], np.cumsum(widths)])

        cell = offsets[row] + np.arange(len(row)) - (np.cumsum(counts) - counts)[row]
        item, weight = np.zeros(offsets[-1], int), np.zeros(offsets[-1], np.int64)
        item[cell] = np.arange(len(row))
        weight[cell] = np.rint(probability * widths[row] * _CELL)
        cut, alias = _pair_cells(_fill_rows(weight, widths))
        unit = np.repeat(1 << np.frexp(widths - 1)[1].astype(np.int64), widths)
        cut = np.minimum((cut + unit // 2) // unit * unit, _CELL - unit)
        return cls(
            cells=(cut + alias - np.repeat(offsets[:-1], widths)).astype(np.uint32),
            items=jax.tree.map(lambda column: column[item], items),
            offsets=None if is_even else offsets.astype(np.uint32),
            width=width if is_even else None,
        )

    @reusing_traces
    def draw(self, key: Array, row: Array | int) -> tuple[Array, Any]:
        """Return an item's place in the row, and the item."""
        row = jnp.asarray(row).astype(jnp.uint32)  # unsigned indices need no wrap-around
        width: Any = self.width
        if width is None:
            first = jnp.asarray(self.offsets)[row]
            width = jnp.asarray(self.offsets)[row + 1] - first
            alias_bits = jnp.uint32(_CELL - 1) >> jax.lax.clz(width - 1)
        else:
            first, alias_bits = row * width, jnp.uint32((1 << (width - 1).bit_length()) - 1)
        word = draws.word(key)
        column = draws.scale_word(word, width).astype(jnp.uint32)
        cell = jnp.asarray(self.cells)[first + column]
        is_own = word * jnp.uint32(width) < cell & ~alias_bits
        column = jnp.where(is_own, column, cell & alias_bits)
        item = jax.tree.map(lambda each: jnp.asarray(each)[first + column], self.items)
        return column.astype(jnp.int32), item


def _fill_rows(weight: np.ndarray, widths: np.ndarray) -> np.ndarray:
    """Give each row's rounding error to its heaviest cell, so that the row adds up exactly."""
    widths = widths[widths > 0]
    starts = np.cumsum(widths) - widths
    is_most = weight == np.repeat(np.maximum.reduceat(weight, starts), widths)
    heaviest = np.maximum.reduceat(is_most * np.arange(len(weight)), starts)
    weight[heaviest] += widths * _CELL - np.add.reduceat(weight, starts)
    return weight


def _pair_cells(weight: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return each cell's cut and alias.

    Heavy cells fill light ones in order. One that gives too much is filled by the next heavy one.
    The sums are exact and each row balances, so one pass over all the rows never crosses a row.
    """
    cut, alias = weight.copy(), np.arange(len(weight))
    light, heavy = np.flatnonzero(weight < _CELL), np.flatnonzero(weight > _CELL)
    lacking = _CELL - weight[light]
    taken, given = np.cumsum(lacking), np.cumsum(weight[heavy] - _CELL)
    alias[light] = heavy[np.searchsorted(given, taken - lacking, side="right")]
    overdrawn = taken[np.searchsorted(taken, given)] - given
    cut[heavy] = _CELL - overdrawn
    alias[heavy] = np.where(overdrawn > 0, np.roll(heavy, -1), heavy)
    return cut, alias
