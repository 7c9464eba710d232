"""The operations that pick or rearrange entries."""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from jax import lax

from jaxrl_vp.engine.backends.compiler.native import arrays, machine
from jaxrl_vp.engine.backends.compiler.native.arrays import (
    SMALL,
    Deferred,
    Shape,
    Starts,
    Value,
    Workspace,
    computed,
)
from jaxrl_vp.engine.backends.compiler.native.ir import INDEX, Index, Vector, joined

_MOST_COLUMNS = 16  # written one by one, as each takes an instruction for every entry of a tile
_PERMUTED = 8  # entries of 32 bits in a register of AVX2


def mapped(function: Callable[..., Vector], dtype: Any, shape: Shape, *operands: Value) -> Value:
    """Apply a function of vectors to each entry. The operands are broadcast to `shape`."""
    sources = [broadcast(each, shape, range(len(each.shape))) for each in operands]

    def recipe(starts: Starts, sizes: Shape) -> Vector:
        return function(*(each.tile(starts, sizes) for each in sources))

    code = operands[0].code
    return computed(code, shape, dtype, recipe, sources, computes=True, is_aligned=True)


def broadcast(source: Value, shape: Shape, axes: Sequence[int]) -> Value:
    """Return an array in which the source's k-th axis is `axes[k]`, which also transposes."""
    if source.shape == shape and list(axes) == sorted(axes):
        return source
    if source.size == math.prod(shape) and list(axes) == sorted(axes):
        return reshaped(source, shape)
    if math.prod(shape) > max(source.size, SMALL) and source.size > 1:
        source = source.in_memory()  # each entry will be read many times
    pairs = zip(axes, source.shape, strict=True)
    return _following(source, shape, [axis if length > 1 else None for axis, length in pairs])


def _following(source: Value, shape: Shape, axes: Sequence[int | None]) -> Value:
    """Index each axis of the source as one of the result's, or at 0 for None."""

    def recipe(starts: Starts, sizes: Shape) -> Vector:
        own = tuple(1 if axis is None else sizes[axis] for axis in axes)
        entries = source.tile([0 if axis is None else starts[axis] for axis in axes], own)
        grid = np.indices(sizes)
        places = arrays.offset([0 if axis is None else grid[axis] for axis in axes], own)
        return entries.picked(np.broadcast_to(np.asarray(places), sizes))

    return computed(source.code, shape, source.dtype, recipe, [source])


def reshaped(source: Value, shape: Shape) -> Value:
    """Return the same entries in the same order."""
    if not isinstance(source, Deferred):
        return replace(source, shape=tuple(shape))
    if [n for n in source.shape if n > 1] != [n for n in shape if n > 1]:
        return reshaped(source.in_memory(), shape)
    long_axes = (axis for axis, length in enumerate(shape) if length > 1)
    return _following(source, shape, [next(long_axes) if n > 1 else None for n in source.shape])


def window(source: Value, corner: Starts, shape: Shape) -> Value:
    """Return a box that lies inside an array."""
    if source.shape == shape:
        return source

    def recipe(starts: Starts, sizes: Shape) -> Vector:
        return source.tile(arrays.shifted(starts, corner), sizes)

    return computed(source.code, shape, source.dtype, recipe, [source])


def row(source: Value, place: Index, axis: int = 0) -> Value:
    """Index one axis."""
    before, after = source.shape[:axis], source.shape[axis + 1 :]
    corner = [*[0] * len(before), place, *[0] * len(after)]
    return reshaped(window(source, corner, (*before, 1, *after)), (*before, *after))


def clamped_corner(starts: Sequence[Value], shape: Shape, sizes: Shape) -> list[Index]:
    """Move a window inside its array, as XLA does."""
    axes = zip(starts, shape, sizes, strict=True)
    return [_clamped(at.whole(), whole - size) if whole > size else 0 for at, whole, size in axes]


def _clamped(start: Vector, last: int) -> Vector:
    start = start.maximum(0) if start.dtype.kind == "i" else start
    return start.minimum(min(last, np.iinfo(start.dtype).max)).converted(INDEX)


def iota(code: Workspace, shape: Shape, weights: Sequence[int], dtype: Any) -> Value:
    """Return the array in which an entry is a weighted sum of its indices."""

    def recipe(starts: Starts, sizes: Shape) -> Vector:
        first: Any = sum(start * w for start, w in zip(starts, weights, strict=True) if w)
        others = np.tensordot(weights, np.indices(sizes), 1).astype(counted)
        return (code.constant(others) + code.index(first).converted(counted)).converted(dtype)

    counted = np.dtype(dtype if np.dtype(dtype).kind in "iu" else np.int32)
    return computed(code, shape, dtype, recipe)


def _gathered(source: Value, places: Value, has_runs: bool = False) -> Value:
    """Return the entries at these places in row-major order, which must all be inside.

    With `has_runs`, the places along the last axis follow each other.
    """
    table = source.in_memory()

    def recipe(starts: Starts, sizes: Shape) -> Vector:
        run = sizes[-1] if has_runs else 1
        firsts = places.tile(starts, (*sizes[:-1], 1) if has_runs else sizes)
        if run == 1 and firsts.size % _PERMUTED == 0 and is_read_at_once(table):
            return _permuted(table.whole(), firsts)
        return table.gathered(firsts, run)

    return computed(table.code, places.shape, table.dtype, recipe, [table, places], computes=True)


def is_read_at_once(table: Any) -> bool:
    """Say whether one instruction can read an entry of a table for each lane of a register."""
    fits = table.size <= _PERMUTED and table.dtype.itemsize == 4
    return fits and machine.features().get("avx2", False)


def _permuted(table: Vector, places: Vector) -> Vector:
    """LLVM finds this instruction only now and then, so it is named."""
    filled = table.picked(np.arange(_PERMUTED) % table.size).viewed(np.float32)
    parts = [
        table.code.call("llvm.x86.avx2.permps", (filled.dtype, _PERMUTED), filled, places.picked(k))
        for k in np.arange(places.size).reshape(-1, _PERMUTED)
    ]
    return joined(parts).viewed(table.dtype)


def _rearranged(source: Value, rearrange: Callable[[np.ndarray], np.ndarray]) -> Value:
    """Move entries as a function of NumPy's would."""
    places = rearrange(np.arange(source.size, dtype=np.uint32).reshape(source.shape))
    if max(source.size, places.size) > SMALL:
        return _gathered(source, source.code.known(places))
    return arrays.InRegisters(
        source.code, places.shape, source.dtype, source.whole().picked(places)
    )


def concatenated(parts: Sequence[Value], axis: int, shape: Shape) -> Value:
    """Join arrays along an axis."""
    code, dtype = parts[0].code, parts[0].dtype
    parts = [each for each in parts if each.size]
    if arrays.is_one_vector(math.prod(shape)):
        ends = np.cumsum([each.size for each in parts])
        pairs = zip(parts, ends, strict=True)
        places = [np.arange(end - each.size, end).reshape(each.shape) for each, end in pairs]
        entries = joined([each.whole() for each in parts]).picked(np.concatenate(places, axis))
        return arrays.InRegisters(code, shape, dtype, entries)
    if axis and len(parts) > _MOST_COLUMNS and math.prod(shape[axis:]) == len(parts):
        order = [axis, *(k for k in range(len(shape)) if k != axis)]
        turned = [_transposed(each, order) for each in parts]
        rows = concatenated(turned, 0, tuple(shape[k] for k in order))
        return _transposed(rows, np.argsort(order).tolist()).copied()
    result, corner = code.allocate(shape, dtype), [0] * len(shape)
    for part in parts:
        result.filled(part, corner)
        corner[axis] += part.shape[axis]
    return result


def _stack(result: Any, *parts: Value, axis: int) -> Value:
    shape = (*result.shape[:axis], 1, *result.shape[axis + 1 :])
    return concatenated([reshaped(each, shape) for each in parts], axis, result.shape)


def _split(_: Any, x: Value, *, sizes: Sequence[int], axis: int) -> list[Value]:
    def part(start: int, size: int) -> Value:
        corner = [start if k == axis else 0 for k in range(len(x.shape))]
        return window(x, corner, (*x.shape[:axis], size, *x.shape[axis + 1 :]))

    return [part(int(sum(sizes[:k])), int(size)) for k, size in enumerate(sizes)]


def _slice(result: Any, x: Value, *, start_indices: Any, limit_indices: Any, strides: Any) -> Value:
    if not strides or set(strides) == {1}:
        return window(x, [int(each) for each in start_indices], result.shape)
    return _rearranged(x, lambda a: a[tuple(map(slice, start_indices, limit_indices, strides))])


def _reshape(result: Any, x: Value, *, dimensions: Any, **_: Any) -> Value:
    return reshaped(_transposed(x, dimensions) if dimensions else x, result.shape)


def _transposed(x: Value, permutation: Sequence[int]) -> Value:
    shape = tuple(x.shape[axis] for axis in permutation)
    return broadcast(x, shape, np.argsort(permutation).tolist())


def _pad(result: Any, x: Value, padding: Value, *, padding_config: Any) -> Value:
    if all(min(low, high) >= 0 and not gap for low, high, gap in padding_config):
        filled = broadcast(padding, result.shape, ()).copied()
        return filled.filled(x, [int(low) for low, _, _ in padding_config])
    places = np.full(result.shape, x.size, np.uint32)  # of the padding, after the entries
    targets, sources = [], []
    for (low, _, gap), length, whole in zip(padding_config, x.shape, result.shape, strict=True):
        moved = low + (gap + 1) * np.arange(length)
        sources.append(np.flatnonzero((moved >= 0) & (moved < whole)))
        targets.append(moved[sources[-1]])
    places[np.ix_(*targets)] = np.arange(x.size).reshape(x.shape)[np.ix_(*sources)]
    both = concatenated([reshaped(x, (x.size,)), reshaped(padding, (1,))], 0, (x.size + 1,))
    return _rearranged(both, lambda _: places)


def _gather(result: Any, table: Value, indices: Value, **params: Any) -> Value:
    numbers, sizes, shape = params["dimension_numbers"], params["slice_sizes"], result.shape
    strides = [math.prod(table.shape[axis + 1 :]) for axis in range(len(table.shape))]
    batch = [axis for axis in range(len(shape)) if axis not in numbers.offset_dims]
    absent = *numbers.collapsed_slice_dims, *numbers.operand_batching_dims
    weights = dict(
        zip(numbers.offset_dims, (s for k, s in enumerate(strides) if k not in absent), strict=True)
    )
    has_runs = weights.get(len(shape) - 1) == 1
    for own, of_indices in zip(
        numbers.operand_batching_dims, numbers.start_indices_batching_dims, strict=True
    ):
        weights[batch[of_indices]] = strides[own]

    indexed = numbers.start_index_map
    lasts = [table.shape[axis] - sizes[axis] for axis in indexed]
    fills = params["mode"] == lax.GatherScatterMode.FILL_OR_DROP
    indices = arrays.reusable(indices) if fills or len(indexed) > 1 else indices
    starts = [
        broadcast(row(indices, k, len(batch)), shape, batch) for k in range(indices.shape[-1])
    ]

    def place(within: Vector, *starts: Vector) -> Vector:
        for start, axis, last in zip(starts, indexed, lasts, strict=True):
            within += _clamped(start, last).converted(np.uint32) * strides[axis]
        return within

    def filled(entries: Vector, *starts: Vector) -> Vector:
        fill = params["fill_value"]
        fill = fill if table.dtype == result.dtype else fill << 32 | fill  # both words of a key
        for start, last in zip(starts, lasts, strict=True):
            is_inside = _clamped(start, last).equals(start.converted(INDEX))
            entries = is_inside.where(entries, np.asarray(fill))
        return entries

    within = iota(table.code, shape, [weights.get(k, 0) for k in range(len(shape))], np.uint32)
    found = _gathered(table, mapped(place, np.uint32, shape, within, *starts), has_runs)
    return mapped(filled, table.dtype, shape, found, *starts) if fills else found


def _bitcast(result: Any, x: Value, **_: Any) -> Value:
    dtype = arrays.native_type(result.dtype)
    if x.shape == result.shape:
        return mapped(lambda entries: entries.viewed(dtype), dtype, x.shape, x)
    if isinstance(x, arrays.InRegisters):
        return arrays.InRegisters(x.code, result.shape, dtype, x.vector.viewed(dtype))
    return replace(x.in_memory(), shape=result.shape, dtype=dtype)


def _dynamic_slice(result: Any, x: Value, *starts: Value, **_: Any) -> Value:
    return window(x, clamped_corner(starts, x.shape, result.shape), result.shape)


# Each takes the shape and type of the first result, the operands, and the equation's parameters.
RULES: dict[str, Callable[..., Any]] = {
    "bitcast_convert_type": _bitcast,
    "broadcast_in_dim": lambda result, x, *, broadcast_dimensions, **_: broadcast(
        x, result.shape, broadcast_dimensions
    ),
    "concatenate": lambda result, *parts, dimension: concatenated(parts, dimension, result.shape),
    "dynamic_slice": _dynamic_slice,
    "gather": _gather,
    "pad": _pad,
    "random_unwrap": _bitcast,
    "random_wrap": _bitcast,
    "reshape": _reshape,
    "rev": lambda _, x, *, dimensions: _rearranged(x, lambda a: np.flip(a, dimensions)),
    "slice": _slice,
    "split": _split,
    "squeeze": lambda result, x, **_: reshaped(x, result.shape),
    "stack": _stack,
    "tile": lambda _, x, *, reps: _rearranged(x, lambda a: np.tile(a, reps)),
    "transpose": lambda _, x, *, permutation: _transposed(x, permutation),
    "unstack": lambda _, x, *, axis: [row(x, k, axis) for k in range(x.shape[axis])],
}
