"""Run one seed's equations on many seeds, kept along the last axis of every array.

This is `vmap` with two differences. The seeds never leave the last axis, where vector
instructions want them. And a small table is read and written by comparing and selecting, because
a gather or a scatter handles one seed at a time.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.extend.core import ClosedJaxpr

from jaxrl_vp.engine.backends.compiler import costs, indexing, jaxprs
from jaxrl_vp.engine.backends.compiler.jaxprs import Equation
from jaxrl_vp.engine.backends.compiler.primitives import ELEMENTWISE, REDUCTIONS

_ALONG_AXES = "argmax", "argmin", "concatenate", "cumsum", "rev", "squeeze", "stack", "unstack"
_MOST_SELECTED = 16  # places that an index can point to; beyond that a gather is faster
_LEAST_SKIPPED = 16  # entries; a cheaper branch takes less time than the test of who takes it


class PerSeed(NamedTuple):
    """Marks a value that has the axis of seeds. All others are the same for every seed."""

    array: Array


def vectorised(
    transition: ClosedJaxpr, width: int, is_read_at_once: Callable[[Any], bool] = lambda _: False
) -> ClosedJaxpr:
    """Return a transition whose origin and carry have `width` seeds on their last axis.

    An entry of a shared table is gathered, however small the table, if `is_read_at_once` says so.
    """
    vectoriser, forms = Vectoriser(width, is_read_at_once), jaxprs.shapes(transition.jaxpr.invars)
    shared = len(forms) - len(transition.out_avals) - 1

    def step(*inputs: Array) -> list[Array]:
        marked = [*inputs[:shared], *map(PerSeed, inputs[shared:])]
        return [vectoriser.spread(each) for each in jaxprs.call(transition, marked, vectoriser)]

    wide = [each.update(shape=(*each.shape, width)) for each in forms[shared:]]
    return jax.make_jaxpr(step)(*forms[:shared], *wide)


@dataclass(frozen=True)
class Vectoriser:
    """Applies equations to operands of which some are `PerSeed`."""

    width: int
    is_read_at_once: Callable[[Any], bool]

    def __call__(self, equation: Equation, operands: list[Any]) -> Sequence[Any]:
        if not any(isinstance(each, PerSeed) for each in operands):
            return jaxprs.bind(equation, operands)
        return [PerSeed(each) for each in self._apply(equation, operands)]

    def spread(self, value: Any, shape: tuple[int, ...] | None = None) -> Array:
        """Return the value with an axis of seeds, broadcast to `shape` before it."""
        array = value.array if isinstance(value, PerSeed) else lax.expand_dims(value, [-1])
        shape = array.shape[:-1] if shape is None else shape
        return jnp.broadcast_to(array, (*shape, self.width))

    def _apply(self, equation: Equation, operands: list[Any]) -> Sequence[Array]:
        name, params = equation.primitive.name, equation.params
        first, *rest = operands
        if name == "cond" and not isinstance(first, PerSeed):
            return lax.switch(first, [self._branch(each, rest) for each in params["branches"]])
        if name == "cond":
            return self._taken_branches(first.array, params["branches"], rest)

        shape = equation.outvars[0].aval.shape
        wide = (*shape, self.width)
        is_recast = name == "bitcast_convert_type" and shape == equation.invars[0].aval.shape
        if name in ELEMENTWISE or is_recast:
            return jaxprs.bind(equation, [self.spread(each, shape) for each in operands])
        if name == "bitcast_convert_type":  # it adds or takes away a last axis, even under `vmap`
            (recast,) = jaxprs.bind(equation, [jnp.moveaxis(first.array, -1, 0)])
            return [jnp.moveaxis(recast, 0, -1)]
        if name in REDUCTIONS or name in _ALONG_AXES:
            return jaxprs.bind(equation, [self.spread(each) for each in operands])
        if name == "broadcast_in_dim":
            axes = (*params["broadcast_dimensions"], len(shape))
            return [lax.broadcast_in_dim(first.array, wide, axes)]
        if name == "reshape" and params["dimensions"] is None:
            return [first.array.reshape(wide)]
        if name == "transpose":
            return [lax.transpose(first.array, (*params["permutation"], len(shape)))]
        if name == "slice":
            bounds = params["start_indices"], params["limit_indices"]
            strides = params["strides"] or [None] * len(shape)
            return [first.array[tuple(map(slice, *bounds, strides))]]
        if name == "dynamic_slice" and self._is_selected(equation, first, rest):
            return [self._read(self.spread(first), rest, shape)]
        if name == "dynamic_update_slice":
            return [self._write(self.spread(first), self.spread(rest[0]), rest[1:])]
        return jax.vmap(
            lambda *xs: jaxprs.bind(equation, xs),
            in_axes=[-1 if isinstance(each, PerSeed) else None for each in operands],
            out_axes=-1,
        )(*(each.array if isinstance(each, PerSeed) else each for each in operands))

    def _is_selected(self, read: Equation, table: Any, starts: list[Any]) -> bool:
        places = indexing.places(read, (isinstance(each, PerSeed) for each in starts))
        is_shared_entry = not isinstance(table, PerSeed) and costs.entries(read) == 1
        is_gathered = is_shared_entry and places > 2 and self.is_read_at_once(table)
        return places <= _MOST_SELECTED and not is_gathered

    def _branch(self, branch: ClosedJaxpr, operands: list[Any]) -> Callable[[], list[Array]]:
        return lambda: [self.spread(each) for each in jaxprs.call(branch, operands, self)]

    def _taken_branches(
        self, index: Array, branches: Sequence[ClosedJaxpr], operands: list[Any]
    ) -> list[Array]:
        """Give each seed its own branch's results. A costly one runs only if some seed takes it."""
        works = [costs.work(jaxprs.live_equations(each)) for each in branches]
        cheapest, *others = np.argsort(works, kind="stable").tolist()
        results = self._branch(branches[cheapest], operands)()
        for k in others:
            is_taken = index == np.array(k, index.dtype)

            def merged(results: list[Array], k: int = k, is_taken: Array = is_taken) -> list[Array]:
                pairs = zip(self._branch(branches[k], operands)(), results, strict=True)
                return [lax.select(jnp.broadcast_to(is_taken, a.shape), a, b) for a, b in pairs]

            if works[k] < _LEAST_SKIPPED:
                results = merged(results)
            else:
                results = lax.cond(is_taken.any(), merged, lambda results: results, results)
        return results

    def _read(self, table: Array, starts: list[Any], window: tuple[int, ...]) -> Array:
        for axis, (start, size) in enumerate(zip(starts, window, strict=True)):
            if isinstance(start, PerSeed):
                places = range(table.shape[axis] - size + 1)
                cases = [lax.slice_in_dim(table, k, k + size, axis=axis) for k in places]
                table = _pick(start.array, cases)
            elif size < table.shape[axis]:
                table = lax.dynamic_slice_in_dim(
                    table, start, size, axis, allow_negative_indices=False
                )
        return table

    def _write(self, table: Array, update: Array, starts: list[Any]) -> Array:
        if starts and not any(isinstance(start, PerSeed) for start in starts):
            starts = [*starts, np.zeros((), jax.typeof(starts[0]).dtype)]
            return lax.dynamic_update_slice(table, update, starts, allow_negative_indices=False)
        # One comparison with a table of positions: LLVM would widen an iota to 64 bits.
        place, position = jnp.zeros((), np.int32), np.zeros((1,) * table.ndim, np.int32)
        is_inside: Any = True
        for axis, start in enumerate(starts):
            size, whole = update.shape[axis], table.shape[axis]
            if size == whole:
                continue
            start = indexing.clamped(self.spread(start), whole - size)
            along = np.arange(whole, dtype=np.int32).reshape(-1, *[1] * (table.ndim - axis - 1))
            if size == 1:
                place, position = place * whole + start, position * whole + along
            else:
                is_inside &= (along >= start) & (along < start + size)
                places = range(whole - size + 1)
                update = _pick(start, [_padded(update, axis, k, whole - size - k) for k in places])
        return jnp.where(is_inside & (position == place), update, table)


def _padded(array: Array, axis: int, before: int, after: int) -> Array:
    def zeros(length: int) -> Array:
        return jnp.zeros((*array.shape[:axis], length, *array.shape[axis + 1 :]), array.dtype)

    return lax.concatenate([zeros(before), array, zeros(after)], axis)  # JAX cannot pad keys


def _pick(index: Array, cases: Sequence[Array], first: int = 0) -> Array:
    """Select each seed's case by bisection, which clamps an index as JAX does."""
    if len(cases) == 1:
        return cases[0]
    half = len(cases) // 2
    is_low = jnp.broadcast_to(index < np.array(first + half, index.dtype), cases[0].shape)
    low, high = _pick(index, cases[:half], first), _pick(index, cases[half:], first + half)
    return lax.select(is_low, low, high)
