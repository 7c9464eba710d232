"""A table in which the last statement to touch a cell wins, kept as its statements.

Wildcards are not expanded when they are set. Assignments with wildcards in the same places form a
layer, and a cell's value is that of the latest assignment to match it in any layer. So a reward for
`* : * : * : *` costs one entry, and is looked up only for the transitions that can happen.
"""

from array import array
from collections.abc import Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np

from jaxrl_vp.errors import ModelError
from jaxrl_vp.formats.cassandra.syntax import ANY
from jaxrl_vp.model.limits import check_size
from jaxrl_vp.model.sparse import spread


class _Layer(NamedTuple):
    wild: np.ndarray  # for each axis
    keys: np.ndarray  # sorted and distinct
    assignments: np.ndarray  # the latest for each key


class Cells:
    """One of the tables T, O and R. Cells that are never set are 0."""

    def __init__(self, shape: tuple[int, ...]) -> None:
        self.shape = shape
        self._indices, self._values, self._lines = array("i"), array("d"), array("i")
        self.fill((), 0.0, line=0)

    def fill(self, head: Sequence[int], value: float, line: int) -> None:
        """Set every cell whose index starts with `head`."""
        self._indices.extend([*head, *[ANY] * (len(self.shape) - len(head))])
        self._values.append(value)
        self._lines.append(line)

    def replace(
        self, head: Sequence[int], tails: Sequence[np.ndarray], values: np.ndarray, line: int
    ) -> None:
        """Set the cells that start with `head` to 0, but those that go on with `tails`."""
        check_size("outcomes", len(self._values) + len(values))
        self.fill(head, 0.0, line)
        indices = np.stack(np.broadcast_arrays(*head, *tails), axis=1)
        self._indices.frombytes(indices.astype(np.intc).tobytes())
        self._values.frombytes(values.tobytes())
        self._lines.extend([line] * len(values))

    def values_at(self, *index: np.ndarray) -> np.ndarray:
        return np.asarray(self._values)[self._latest(index)]

    def last_line(self, *head: int) -> int:
        """Return the line of the last statement to touch cells that start with `head`, or 0."""
        start = self._table[:, : len(head)]
        return self._lines[np.flatnonzero(((start == head) | (start == ANY)).all(axis=1))[-1]]

    def nonzero(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Return the row, column and value of the cells of a table of three axes, sorted.

        Rows run over the first two axes.
        """
        _, height, width = self.shape
        values = np.asarray(self._values)
        whole = np.zeros(self.shape[:2], np.intc)  # the last assignment to all of each row
        for wild, _, assignments in self._layers:
            if wild[2]:
                where = tuple(
                    slice(None) if wild[k] else self._table[assignments, k] for k in (0, 1)
                )
                latest = assignments[:, None] if wild[1] else assignments
                whole[where] = np.maximum(whole[where], latest)
        full = np.flatnonzero((values != 0)[whole])
        self._check_count(len(full) * width, whole.flat[full[:1]])

        single = np.concatenate([layer.assignments for layer in self._layers])
        single = single[(self._table[single, 2] != ANY) & (values[single] != 0)]
        sizes = np.where(self._table[single, :2] == ANY, self.shape[:2], 1)
        counts = sizes.prod(axis=1)
        self._check_count(counts.sum(), single[counts.argsort()[-1:]])
        k, offset = spread(counts)
        first, second, column = self._table[single[k]].clip(0).T
        down, across = np.divmod(offset, sizes[k, 1])
        row = (first + down) * height + second + across
        live = single[k] > whole.flat[row]

        cells = (full[:, None] * width + np.arange(width)).ravel(), (row * width + column)[live]
        row, column = np.divmod(np.unique(np.concatenate(cells)), width)
        found = self.values_at(*np.divmod(row, height), column)
        return row[found != 0], column[found != 0], found[found != 0]

    def _check_count(self, count: int, culprits: np.ndarray) -> None:
        try:
            check_size("outcomes", int(count))
        except ModelError as error:
            line = self._lines[culprits[0]]
            raise ModelError(f"line {line}: with wildcards and uniform expanded, {error}") from None

    def _latest(self, index: Sequence[np.ndarray]) -> np.ndarray:
        latest = np.zeros(len(index[0]), np.int64)
        for wild, keys, assignments in self._layers:
            wanted = self._keys(index, wild)
            k = np.searchsorted(keys, wanted).clip(max=len(keys) - 1)
            np.maximum(latest, assignments[k], out=latest, where=keys[k] == wanted)
        return latest

    def _keys(self, index: Sequence[np.ndarray], wild: np.ndarray) -> np.ndarray:
        keys = np.zeros(len(index[0]), np.uint64)  # the limits keep a table under 2**64 cells
        for k in np.flatnonzero(~wild).tolist():
            keys = keys * self.shape[k] + index[k].astype(np.uint64)
        return keys

    @cached_property
    def _table(self) -> np.ndarray:
        return np.asarray(self._indices).reshape(-1, len(self.shape))

    @cached_property
    def _layers(self) -> list[_Layer]:
        patterns = (self._table == ANY) @ 2 ** np.arange(len(self.shape))
        layers = []
        for pattern in np.unique(patterns):
            newest_first = np.flatnonzero(patterns == pattern)[::-1]
            wild = self._table[newest_first[0]] == ANY
            keys = self._keys(list(self._table[newest_first].T), wild)
            keys, k = np.unique(keys, return_index=True)
            layers.append(_Layer(wild, keys, newest_first[k]))
        return layers
