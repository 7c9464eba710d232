"""How native code holds an array.

Every array can give a tile, a box of its entries, as one vector. A small array is its own tile. A
large one is in memory, or is deferred: only a recipe for its tiles, so that a chain of operations
becomes one loop when something needs the result.
"""

import math
import weakref
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

import jax
import numpy as np

from jaxrl_vp.engine.backends.compiler.native.ir import BYTE, INDEX, Index, Routine, Vector, joined

SMALL = 64  # entries
CACHE_LINE = 64  # bytes
_MOST_LOADS = 8  # of single entries for one vector; more would take long to compile
_REGISTER = 16  # entries
_LOOP_ENTRIES = 32  # that one round of a loop handles

Shape = tuple[int, ...]
Starts = Sequence[Index]


@dataclass(eq=False)
class Buffer:
    """Memory that overlaps no other. Its place is free again once no array refers to it."""

    pointer: str
    is_constant: bool = False
    span: range = range(0)  # its bytes in the scratch memory, if it lies there


@dataclass(frozen=True, eq=False)
class Value:
    """An array in native code."""

    code: "Workspace"
    shape: Shape
    dtype: np.dtype

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def reads(self) -> frozenset[Buffer]:
        """The memory that must not change while this is needed."""
        return frozenset()

    def tile(self, starts: Starts, sizes: Shape) -> Vector:
        """Return the entries of a box that lies inside the array, in row-major order."""
        raise NotImplementedError

    def whole(self) -> Vector:
        return self.tile([0] * len(self.shape), self.shape)

    def copied(self) -> "InMemory":
        return self.code.allocate(self.shape, self.dtype).filled(self)

    def in_memory(self) -> "InMemory":
        return self.copied()

    def detached(self) -> "Value":
        """Return the same entries, in a place that no write to other memory can change."""
        if is_one_vector(self.size):
            return InRegisters(self.code, self.shape, self.dtype, self.whole())
        return self.copied()


@dataclass(frozen=True, eq=False)
class InRegisters(Value):
    """A small array as one vector."""

    vector: Vector

    def tile(self, starts: Starts, sizes: Shape) -> Vector:
        first = offset(starts, self.shape)
        if isinstance(first, int):
            return self.vector.picked(first + offsets(sizes, self.shape))
        if math.prod(sizes) == 1:
            return self.vector.entry(first)
        return self.in_memory().tile(starts, sizes)


@dataclass(frozen=True, eq=False)
class InMemory(Value):
    """A whole buffer, in row-major order."""

    buffer: Buffer

    @property
    def reads(self) -> frozenset[Buffer]:
        return frozenset([self.buffer])

    def in_memory(self) -> "InMemory":
        return self

    def load(self, first: Index, count: int) -> Vector:
        return self.code.load(self._pointer(first), self.dtype, count)

    def tile(self, starts: Starts, sizes: Shape) -> Vector:
        first, runs = offset(starts, self.shape), self._runs(sizes)
        span = int(runs[-1, -1]) + 1
        if span <= min(4 * runs.size, SMALL):
            return self.load(first, span).picked(runs)
        return joined([self.load(first + int(run[0]), len(run)) for run in runs])

    def prefetch(self, starts: Starts, sizes: Shape) -> None:
        """Ask for the lines of the cache that hold a tile, without waiting for them."""
        first, places = offset(starts, self.shape), offsets(sizes, self.shape)
        _, opening = np.unique(places * self.dtype.itemsize // CACHE_LINE, return_index=True)
        # A tile can reach into one more line than it fills, unless it is a row that divides them.
        is_aligned = len(places).bit_count() == 1 and places[-1] < len(places)
        for place in sorted({*places[opening], places[0 if is_aligned else -1]}):
            pointer = f"ptr {self._pointer(first + int(place))}"
            # To be read, and kept in every level of the cache for data.
            self.code.call("llvm.prefetch.p0", None, pointer, "i32 0", "i32 3", "i32 1")

    def gathered(self, places: Vector, run: int) -> Vector:
        """Return so many entries from each of some places."""
        if run == 1 and places.size > _MOST_LOADS:
            return self.code.gather(self.buffer.pointer, self.dtype, places)
        return joined(
            [self.load(places.entry(k).converted(INDEX), run) for k in range(places.size)]
        )

    def write_tile(self, starts: Starts, sizes: Shape, entries: Vector) -> None:
        first, runs = offset(starts, self.shape), self._runs(sizes)
        for run, places in zip(runs, np.arange(runs.size).reshape(runs.shape), strict=True):
            self.code.store(self._pointer(first + int(run[0])), entries.picked(places))

    def filled(self, value: Value, corner: Starts | None = None) -> "InMemory":
        """Write an array into this one, from its first entry or from `corner`."""
        if corner is None and isinstance(value, InMemory) and value.size:  # as one long row
            flat = (value.size,)
            target = InMemory(self.code, flat, self.dtype, self.buffer)
            target.filled(InMemory(self.code, flat, self.dtype, value.buffer), [0])
            return self
        tile = value.shape if isinstance(value, InRegisters) else None
        for starts, sizes in tiles(self.code, value.shape, tile):
            moved = starts if corner is None else shifted(starts, corner)
            self.write_tile(moved, sizes, value.tile(starts, sizes))
        return self

    def _pointer(self, place: Index) -> str:
        return self.code.advanced(self.buffer.pointer, self.dtype, place)

    def _runs(self, sizes: Shape) -> np.ndarray:
        """Return the offsets of a tile's entries, with a row for each unbroken run."""
        places = offsets(sizes, self.shape)
        return places.reshape(-1, int(np.sum(places == np.arange(len(places)))))


@dataclass(frozen=True, eq=False)
class Deferred(Value):
    """A large array that is computed where its tiles are asked for.

    Attributes:
        recipe: Writes the code for a tile.
        sources: The arrays that it reads.
        computes: Whether it does arithmetic, which should not be done twice.
        is_aligned: Whether a tile needs only the same tile of each source.
    """

    recipe: Callable[[Starts, Shape], Vector]
    sources: Sequence[Value]
    computes: bool
    is_aligned: bool
    depth: int
    buffers: frozenset[Buffer] = field(repr=False)

    @property
    def reads(self) -> frozenset[Buffer]:
        return self.buffers

    def tile(self, starts: Starts, sizes: Shape) -> Vector:
        return self.recipe(starts, sizes)


def computed(
    code: "Workspace",
    shape: Shape,
    dtype: Any,
    recipe: Callable[[Starts, Shape], Vector],
    sources: Sequence[Value] = (),
    *,
    computes: bool = False,
    is_aligned: bool = False,
) -> Value:
    """Return the array whose tiles a recipe gives. A small one is computed at once."""
    shape, dtype = tuple(shape), np.dtype(dtype)
    if not math.prod(shape):
        return code.allocate(shape, dtype)
    if is_one_vector(math.prod(shape)):
        return InRegisters(code, shape, dtype, recipe([0] * len(shape), shape))
    inner = [each for each in sources if isinstance(each, Deferred)]
    computes = computes or any(each.computes for each in inner)
    depth = 1 + max((each.depth for each in inner), default=0)
    return Deferred(
        code, shape, dtype, recipe, sources, computes, is_aligned, depth, reads(sources)
    )


def is_one_vector(size: int) -> bool:
    """LLVM takes a vector apart, entry by entry, if it fills several registers unevenly."""
    return 0 < size <= _REGISTER or (size <= SMALL and size.bit_count() == 1)


def reads(values: Iterable[Value]) -> frozenset[Buffer]:
    """Return the memory that any of the arrays reads."""
    return frozenset().union(*(each.reads for each in values))


def can_replace(value: Value, target: InMemory) -> bool:
    """Say whether an array can be written, tile by tile, over one that it may read."""
    if not isinstance(value, Deferred) or target.buffer not in value.reads:
        return True
    return value.is_aligned and all(can_replace(each, target) for each in value.sources)


def reusable(value: Value) -> Value:
    """Return an array whose tiles can be asked for in a loop, with no work done again."""
    is_free = value.size == 1 or (isinstance(value, Deferred) and not value.computes)
    return value if is_free else value.in_memory()


class Workspace(Routine):
    """A routine with memory for its arrays. Its first pointer is to scratch memory.

    Attributes:
        arrays: What each later pointer is to: a constant, or None for an array of the caller's.
    """

    def __init__(self) -> None:
        super().__init__()
        self.arrays: list[np.ndarray | None] = []
        self.scratch_bytes = 0
        self._scratch = self.argument(0)
        self._in_use: weakref.WeakSet[Buffer] = weakref.WeakSet()

    def parameter(self, constant: np.ndarray | None = None) -> str:
        """Return the next pointer of the table."""
        self.arrays.append(constant)
        return self.argument(len(self.arrays))

    def at(self, pointer: str, form: Any, is_constant: bool = False) -> InMemory:
        """Return the array of this shape and type that lies at a pointer."""
        return InMemory(self, form.shape, native_type(form.dtype), Buffer(pointer, is_constant))

    def known(self, array: Any) -> Value:
        array = on_host(array)
        if 0 < array.size <= SMALL:
            return InRegisters(self, array.shape, array.dtype, self.constant(array))
        return self.at(self.parameter(array.copy()), array, is_constant=True)

    def allocate(self, shape: Shape, dtype: np.dtype) -> InMemory:
        if math.prod(shape) <= SMALL:
            return InMemory(self, shape, dtype, Buffer(self.on_stack(dtype, math.prod(shape))))
        start, length = 0, whole_lines(math.prod(shape) * dtype.itemsize)
        for taken in sorted((each.span for each in self._in_use), key=lambda span: span.start):
            if start + length <= taken.start:
                break
            start = taken.stop
        buffer = Buffer(
            self.advanced(self._scratch, BYTE, start), span=range(start, start + length)
        )
        self._in_use.add(buffer)
        self.scratch_bytes = max(self.scratch_bytes, start + length)
        return InMemory(self, shape, dtype, buffer)


def native_type(dtype: Any) -> np.dtype:
    """A key is held as one 64-bit word, so that an array of keys is like any other."""
    return np.dtype(np.uint64 if jax.dtypes.issubdtype(dtype, jax.dtypes.prng_key) else dtype)


def on_host(array: Any) -> np.ndarray:
    """Return an array as native code reads it."""
    if isinstance(array, jax.Array) and native_type(array.dtype) != array.dtype:
        return np.array(jax.random.key_data(array), order="C").view(np.uint64)[..., 0]
    return np.asarray(array, order="C")


def byte_count(form: Any) -> int:
    """Return the bytes of an array of this shape and type."""
    return math.prod(form.shape) * native_type(form.dtype).itemsize


def whole_lines(count: int) -> int:
    """Round a number of bytes up to whole lines of the cache."""
    return count + -count % CACHE_LINE


def offset(starts: Starts, shape: Shape) -> Index:
    """Return the place of an entry in row-major order."""
    place: Any = 0
    for axis, start in enumerate(starts):
        place = place + start * math.prod(shape[axis + 1 :])
    return place


def offsets(sizes: Shape, shape: Shape) -> np.ndarray:
    """Return the places of a tile's entries, from its first."""
    places = np.zeros(1, int)
    for size, whole in zip(sizes, shape, strict=True):
        places = (places[:, None] * whole + np.arange(size)).ravel()
    return places


def shifted(starts: Starts, corner: Starts) -> list[Index]:
    """Move the starts of a tile."""
    return [start + shift for start, shift in zip(starts, corner, strict=True)]


def tile_shape(shape: Shape) -> Shape:
    """Choose the tile of a loop: as many whole rows as make one vector, or else a part of one."""
    sizes = [1] * len(shape)
    for axis in reversed(range(len(shape))):
        row = math.prod(sizes)
        if not is_one_vector(row * shape[axis]):
            most = min(shape[axis], (_LOOP_ENTRIES if row.bit_count() == 1 else _REGISTER) // row)
            sizes[axis] = 1 << max(most.bit_length() - 1, 0)
            break
        sizes[axis] = shape[axis]
    return tuple(sizes)


def tiles(
    code: Routine, shape: Shape, tile: Shape | None = None
) -> Iterator[tuple[list[Index], Shape]]:
    """Write loops over an array. What is written at each yield runs for all tiles of that size."""
    if not shape:
        yield [], ()
        return
    (length, *_), (size, *later) = shape, tile or tile_shape(shape)
    start = 0
    while start < length:
        stop = length - (length - start) % size
        if start < stop:
            with code.loop(start, stop, size) as first:
                for starts, sizes in tiles(code, shape[1:], tuple(later)):
                    yield [first, *starts], (size, *sizes)
        start, rest = stop, length - stop
        size = rest if rest * math.prod(later) <= _REGISTER else (1 << rest.bit_length()) // 2
