"""Where the values of a group of seeds lie in memory."""

from collections.abc import Callable, Sequence
from itertools import compress
from typing import Any, NamedTuple

import jax
import numpy as np

from jaxrl_vp.engine.backends.compiler.native import arrays
from jaxrl_vp.engine.backends.compiler.native.arrays import CACHE_LINE, InMemory, Workspace
from jaxrl_vp.engine.backends.compiler.native.ir import BYTE, Index
from jaxrl_vp.engine.backends.compiler.native.machine import aligned

_PART_BYTES = 2**22


class RecordField(NamedTuple):
    """One array of each seed of a group. Offsets and strides are in bytes."""

    form: jax.ShapeDtypeStruct
    offset: int
    stride: int  # from one seed to the next

    def at(self, code: Workspace, record: str, seed: Index) -> InMemory:
        """Return one seed's array."""
        start = code.advanced(record, BYTE, seed * self.stride)
        return code.at(code.advanced(start, BYTE, self.offset), self.form)

    def of_all(self, code: Workspace, record: str, seeds: int) -> InMemory:
        """Return the arrays of all seeds, which must lie side by side, on a last axis."""
        wide = jax.ShapeDtypeStruct((*self.form.shape, seeds), self.form.dtype)
        return code.at(code.advanced(record, BYTE, self.offset), wide)


class RecordLayout:
    """A group's record: first the arrays that its seeds hold side by side, then each seed's own.

    Attributes:
        fields: One for each of the given forms.
        length: The bytes of a record.
    """

    def __init__(self, forms: Sequence[Any], seeds: int, is_vectorised: bool) -> None:
        forms = [jax.ShapeDtypeStruct(x.shape, arrays.native_type(x.dtype)) for x in forms]
        self._seeds, self._is_wide = seeds, [is_vectorised or not x.shape for x in forms]
        sizes = list(zip(map(arrays.byte_count, forms), self._is_wide, strict=True))
        shared, start = _packed([size * seeds * is_wide for size, is_wide in sizes])
        own, stride = _packed([size * (not is_wide) for size, is_wide in sizes])
        self.length = start + seeds * stride * (not all(self._is_wide))
        self.fields = [
            RecordField(form, shared[k], form.dtype.itemsize)
            if self._is_wide[k]
            else RecordField(form, start + own[k], stride)
            for k, form in enumerate(forms)
        ]

    def bytes_for(self, seeds: int) -> int:
        return -(-seeds // self._seeds) * self.length

    def packed(self, count: int, leaves_of: Callable[[slice], Sequence[np.ndarray]]) -> np.ndarray:
        """Return the records of so many seeds, given each field of some of them, on (seed, ...).

        Large states are asked for a few at a time, since fresh memory is slow to touch.
        """
        memory, part = aligned(self.bytes_for(count)), _PART_BYTES * self._seeds // self.length + 1
        views = self._views(memory)
        for first in range(0, count, part):
            seeds = slice(first, min(first + part, count))
            places = np.divmod(np.r_[seeds], self._seeds)
            for view, leaf in zip(views, leaves_of(seeds), strict=True):
                view[places] = leaf
        last = (count - 1) % self._seeds
        for view in compress(views, self._is_wide):
            view[-1, last:] = view[-1, last]  # vectors compute on every lane
        return memory

    def unpacked(self, memory: np.ndarray, seeds: int) -> list[np.ndarray]:
        """Return each field of the first seeds in some records, on (seed, ...)."""
        views = self._views(memory)
        return [each.reshape(len(each) * self._seeds, *each.shape[2:])[:seeds] for each in views]

    def _views(self, memory: np.ndarray) -> list[np.ndarray]:
        """Return each field of whole records, on (record, seed, ...)."""
        found = []
        for (form, offset, stride), is_wide in zip(self.fields, self._is_wide, strict=True):
            entry = form.dtype.itemsize * (self._seeds if is_wide else 1)
            within = [entry * int(np.prod(form.shape[k + 1 :])) for k in range(form.ndim)]
            shape = len(memory) // self.length, self._seeds, *form.shape
            found.append(
                np.ndarray(shape, form.dtype, memory, offset, (self.length, stride, *within))
            )
        return found


def _packed(sizes: Sequence[int]) -> tuple[list[int], int]:
    """Return an offset for each size, the smallest first, and the length of them all."""
    offsets, end = [0] * len(sizes), 0
    for k in sorted(range(len(sizes)), key=sizes.__getitem__):
        offsets[k] = end + -end % min(CACHE_LINE, 1 << (sizes[k] - 1).bit_length())
        end = offsets[k] + sizes[k]
    # With an even number of lines, the same field of all records would compete for a few of them.
    return offsets, arrays.whole_lines(end) | CACHE_LINE
