"""The compiled functions that start and advance a block of seeds.

Outside them every array of a block has the axes (case, seed, ...), whatever the layout.
"""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.extend.core import ClosedJaxpr, jaxpr_as_fun

from jaxrl_vp.engine.compiler import fusion
from jaxrl_vp.engine.layouts import Layout, Seeds
from jaxrl_vp.engine.loop import Loop
from jaxrl_vp.engine.tracing import Traced

Arrays = list[Array]


class Kernel(NamedTuple):
    begin: Callable[..., Arrays]  # (settings, origins) -> carry
    advance: Callable[..., tuple[Arrays, Arrays]]  # (..., carry, span) -> carry, estimates


@functools.lru_cache(maxsize=128)
def compiled(traced: Traced, layout: Layout, device: Any) -> Kernel:
    options = fusion.COMPILER_OPTIONS if layout.native else None
    begin, advance = functions(traced, layout)
    inputs = arguments(traced, layout, jax.device_put(0, device).sharding)
    return Kernel(
        jax.jit(begin).lower(*inputs[:2]).compile(),
        jax.jit(advance, compiler_options=options).lower(*inputs).compile(),
    )


def arguments(traced: Traced, layout: Layout, sharding: Any = None) -> tuple[Any, ...]:
    """Return the shapes of the settings, origins, carry and span of `Kernel.advance`."""

    def shape(leading: tuple[int, ...], leaf: Any) -> jax.ShapeDtypeStruct:
        return jax.ShapeDtypeStruct((*leading, *leaf.shape), leaf.dtype, sharding=sharding)

    return (
        [shape((layout.cases,), each) for each in traced.settings],
        shape((layout.width,), np.uint64(0)),
        [shape((layout.cases, layout.width), each) for each in traced.carry.values()],
        shape((3,), np.int32(0)),  # steps done, the step to stop at, and the seeds in use
    )


def functions(traced: Traced, layout: Layout) -> Kernel:
    loop = Loop(traced.transition, layout)

    def in_lanes(settings: Arrays, origins: Array, carry: Arrays, span: Array) -> Arrays:
        laid_out = [
            leaf.ravel() if k in layout.packed else jnp.moveaxis(leaf, 0, -1)
            for k, leaf in enumerate(carry)
        ]
        laid_out = _native(layout, loop, settings, origins, laid_out, span[0], span[1])
        return [
            leaf.reshape(carry[k].shape) if k in layout.packed else jnp.moveaxis(leaf, -1, 0)
            for k, leaf in enumerate(laid_out)
        ]

    def in_turn(settings: Arrays, origins: Array, carry: Arrays, span: Array) -> Arrays:
        def run_seed(seed: Array, carry: Arrays) -> Arrays:
            own = loop(settings, origins[seed], [leaf[seed] for leaf in carry], span[0], span[1])
            pairs = zip(carry, own, strict=True)
            return [lax.dynamic_update_index_in_dim(leaf, new, seed, 0) for leaf, new in pairs]

        return lax.fori_loop(np.int32(0), span[2], run_seed, carry)

    def in_rows(settings: Arrays, origins: Array, carry: Arrays, span: Array) -> Arrays:
        return jax.vmap(lambda origin, own: loop(settings, origin, own, span[0], span[1]))(
            origins, carry
        )

    def begin(settings: Arrays, origins: Array) -> Arrays:
        return _each_seed(traced.begin, settings, [origins])

    def advance(settings: Arrays, origins: Array, carry: Arrays, span: Array) -> Any:
        if layout.seeds is Seeds.IN_TURN:
            carry = _native(layout, in_turn, settings, origins, carry, span)
        else:
            together = in_lanes if layout.seeds is Seeds.IN_LANES else in_rows
            carry = together(settings, origins, carry, span)
        return carry, _each_seed(traced.report, settings, carry)

    return Kernel(
        _each_case(layout, begin, (0, None)), _each_case(layout, advance, (0, None, 0, None))
    )


def _native(layout: Layout, function: Callable[..., Arrays], *inputs: Any) -> Arrays:
    return fusion.as_one_function(function, *inputs) if layout.native else function(*inputs)


def _each_seed(program: ClosedJaxpr, settings: Arrays, inputs: Arrays) -> Arrays:
    return jax.vmap(lambda own: jaxpr_as_fun(program)(*settings, *own))(inputs)


def _each_case(layout: Layout, function: Callable[..., Any], axes: tuple[int | None, ...]) -> Any:
    if layout.cases > 1:
        return jax.vmap(function, in_axes=axes)

    def only_case(*inputs: Any) -> Any:
        own = [
            each if axis is None else [leaf[0] for leaf in each]
            for each, axis in zip(inputs, axes, strict=True)
        ]
        return jax.tree.map(lambda leaf: leaf[None], function(*own))

    return only_case
