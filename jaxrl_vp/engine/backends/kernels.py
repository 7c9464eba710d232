"""Compile a back end's functions for a device, in blocks that fit its memory.

Every array of a block has the axes (case, seed, ...), whatever the back end does inside.
"""

import functools
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxrl_vp.engine.backends import lapack
from jaxrl_vp.engine.backends.backend import Backend, BlockShape, Kernel, iterates, mapped
from jaxrl_vp.engine.planning.tracing import Arrays, Traced
from jaxrl_vp.errors import InputError

_TRIAL_RUNS = 4096  # no larger block is compiled until one this large has shown that it would fit


def compile_kernels(
    backend: Backend, traced: Traced, devices: list[Any], seeds: int, cases: int
) -> tuple[BlockShape, dict[Any, Kernel]]:
    """Return the shape of a block, and its kernel for each device."""
    with (
        backend.compiling(),
        jax.enable_x64(),
        # The user's code has met these settings when it was traced. They are not meant for ours.
        jax.disable_jit(False),
        jax.debug_key_reuse(False),
        jax.numpy_rank_promotion("allow"),
        jax.numpy_dtype_promotion("standard"),
    ):
        smallest = min(devices, key=backend.block_bytes)
        shape = _fitted(backend, traced, backend.block_shape(traced, seeds, cases), smallest)
        return shape, {each: _compiled(backend, traced, shape, each) for each in devices}


def _fitted(backend: Backend, traced: Traced, wanted: BlockShape, device: Any) -> BlockShape:
    """Shrink a block until it fits. Only the compiled program knows what its steps need."""
    budget = backend.block_bytes(device)
    if traced.has_effects:  # a seed that only pads a block must not print or call back
        wanted = BlockShape(1)
    elif device.platform == "cpu" and not wanted.skips_padding:
        wanted = wanted.at_most(lapack.safe_seeds(traced.jaxprs.transition))

    def needed(shape: BlockShape) -> int:
        return _compiled(backend, traced, shape, device).needed_bytes

    trial = wanted.at_most(min(_TRIAL_RUNS, budget // traced.state_bytes))
    shape = wanted.at_most(trial.runs * budget // needed(trial))
    while shape.runs > 1 and needed(shape) > budget:
        shape = wanted.at_most(shape.runs // 2)
    if device.platform != "cpu" and needed(shape) > budget:
        raise InputError(
            f"one seed needs {needed(shape) / 1e9:,.1f} GB, and {device.device_kind} has "
            f'{budget / 1e9:,.1f} GB to use: try device="cpu"'
        )
    return shape


@functools.lru_cache(maxsize=128)
def _compiled(backend: Backend, traced: Traced, shape: BlockShape, device: Any) -> Kernel:
    if kernel := backend.own_kernel(traced, shape, device):
        return kernel
    begin, advance = functions(backend, traced, shape, device.platform)
    inputs = arguments(traced, shape, jax.device_put(0, device).sharding)
    begin = jax.jit(begin).lower(*inputs[:2]).compile()
    advance = jax.jit(advance).lower(*inputs).compile(backend.compiler_options(traced))
    uses = [use for each in (begin, advance) if (use := each.memory_analysis())]
    working = max((use.temp_size_in_bytes + use.output_size_in_bytes for use in uses), default=0)
    place = functools.partial(jax.device_put, device=device)
    return Kernel(begin, advance, working + shape.runs * traced.state_bytes, place)


def functions(backend: Backend, traced: Traced, shape: BlockShape, platform: str) -> Any:
    """Return a kernel's `begin` and `advance`, before they are compiled."""
    stages = backend.stages(traced, shape.width)

    def report(settings: Arrays, carry: Arrays, read: Array) -> Arrays:
        """If estimates take iterating to find, find only those of the first `read` seeds."""
        program = traced.jaxprs.report
        together = functools.partial(
            each_seed(stages.report, program, shape, platform), settings, carry
        )
        if not iterates(program):
            return together()
        blank = [jnp.zeros((shape.width, *each.shape), each.dtype) for each in program.out_avals]
        if platform != "cpu":
            return lax.cond(read > 0, together, lambda: blank)

        def enter(seed: Array, found: Arrays) -> Arrays:
            own = stages.report(settings, [leaf[seed] for leaf in carry])
            return [each.at[seed].set(new) for each, new in zip(found, own, strict=True)]

        return lax.fori_loop(np.int32(0), read, enter, blank)

    def advance(settings: Arrays, origins: Array, carry: Arrays, span: Array) -> Any:
        carry = stages.transition(settings, origins, carry, span)
        return carry, report(settings, carry, span[3])

    begin = each_seed(stages.begin, traced.jaxprs.begin, shape, platform)
    return mapped(begin, (0, None), shape.cases), mapped(advance, (0, None, 0, None), shape.cases)


def each_seed(function: Any, program: Any, shape: BlockShape, platform: str) -> Any:
    """Map a function of the settings and one seed over a block, all at once if that is safe."""
    if platform == "cpu" and lapack.safe_seeds(program) < shape.runs:
        return lambda settings, seeds: lax.map(lambda own: function(settings, own), seeds)
    return mapped(function, (None, 0), shape.width)


def arguments(traced: Traced, shape: BlockShape, sharding: Any = None) -> tuple[Any, ...]:
    """Return the forms of the settings, origins, carry and span of `Kernel.advance`."""

    def form(leading: tuple[int, ...], leaf: Any) -> jax.ShapeDtypeStruct:
        return jax.ShapeDtypeStruct((*leading, *leaf.shape), leaf.dtype, sharding=sharding)

    return (
        [form((shape.cases,), each) for each in traced.settings],
        form((shape.width,), np.uint64(0)),
        [form((shape.cases, shape.width), each) for each in traced.carry.values()],
        form((4,), np.int32(0)),
    )
