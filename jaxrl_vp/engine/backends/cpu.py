"""The back end for a CPU: native code, and XLA for any stage that cannot be."""

import functools
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import jax
import numpy as np

from jaxrl_vp.engine.backends import kernels
from jaxrl_vp.engine.backends.backend import BlockShape, Kernel, iterates
from jaxrl_vp.engine.backends.compiler import jaxprs, layouts, native
from jaxrl_vp.engine.backends.compiler.layouts import Layout
from jaxrl_vp.engine.backends.compiler.native.rules.views import is_read_at_once
from jaxrl_vp.engine.backends.compiler.native.staging import STAGE_INSTRUCTIONS
from jaxrl_vp.engine.backends.compiler.rewriting.clamps import with_clamps_apart
from jaxrl_vp.engine.backends.compiler.rewriting.preparing import prepared
from jaxrl_vp.engine.backends.compiler.rewriting.short_vectors import with_short_vectors_apart
from jaxrl_vp.engine.backends.compiler.rewriting.simplify import simplify
from jaxrl_vp.engine.backends.compiler.vectorising import vectorised
from jaxrl_vp.engine.backends.tuned import Tuned
from jaxrl_vp.engine.planning.tracing import Traced

Leaves = list[np.ndarray]
OverSeeds = Callable[[Leaves, Leaves, int], Leaves]  # (settings, inputs, seeds) -> outputs

_XLA_SEEDS = 16  # in each call of a stage that is not native


@dataclass(frozen=True)
class _PackedCarry:
    """A block's carry in native code's own order. It gives its leaves only when they are read."""

    steps: native.Steps
    memory: np.ndarray
    seeds: int

    def leaves(self) -> Leaves:
        _origins, *carry = self.steps.records.unpacked(self.memory, self.seeds)
        return carry

    def __iter__(self) -> Iterator[np.ndarray]:
        return iter(_one_case(self.leaves()))


class Cpu(Tuned):
    """Small blocks that stay in a core's cache.

    Every seed runs the same instructions wherever it is in a block, so its run is the same, bit
    for bit, in every sweep that holds it.
    """

    def layout(self, traced: Traced) -> Layout:
        return _layout(traced)

    def block_shape(self, traced: Traced, seeds: int, cases: int) -> BlockShape:
        layout = self.layout(traced)
        transition = prepared(traced, layout.is_native).transition
        width = layouts.cpu_width(layout, transition, traced.state_bytes)
        return BlockShape(width, skips_padding=layout.is_native)

    def own_kernel(self, traced: Traced, shape: BlockShape, device: Any) -> Kernel | None:
        layout = self.layout(traced)
        if not layout.is_native:
            return None
        first, steps, report = _stages(traced, layout)

        def packed(origins: np.ndarray, carry_of: Callable[[slice], Leaves]) -> _PackedCarry:
            memory = steps.records.packed(len(origins), lambda k: [origins[k], *carry_of(k)])
            return _PackedCarry(steps, memory, len(origins))

        def begin(settings: Leaves, origins: np.ndarray) -> _PackedCarry:
            own = [each[0] for each in settings]
            return packed(origins, lambda k: first(own, [origins[k]], len(origins[k])))

        def advance(settings: Leaves, origins: np.ndarray, given: Any, span: np.ndarray) -> Any:
            own, (done, stop, seeds, read) = [each[0] for each in settings], span.tolist()
            carry = given
            if not isinstance(given, _PackedCarry):
                carry = packed(origins, lambda k: [each[0, k] for each in given])
            steps(own, carry.memory, done, stop, seeds)
            found = report(own, carry.leaves(), read) if read else []
            return carry, _one_case(found)

        needed = 3 * shape.width * traced.state_bytes + steps.working_bytes
        return Kernel(begin, advance, needed, place=lambda arrays: arrays)


@functools.lru_cache(maxsize=128)
def _layout(traced: Traced) -> Layout:
    transition = prepared(traced, True).transition
    if any(native.obstacles(transition)):
        return Layout(is_native=False, is_vectorised=False)
    return layouts.for_native(transition)


@functools.lru_cache(maxsize=128)
def _stages(traced: Traced, layout: Layout) -> tuple[OverSeeds, native.Steps, OverSeeds]:
    begin, transition, report = prepared(traced, True)
    if layout.is_vectorised:
        wide = vectorised(with_short_vectors_apart(transition), layout.group, is_read_at_once)
        transition, _ = simplify(wide, to_native=True)
    elif layout.group > 1:
        transition = with_clamps_apart(with_short_vectors_apart(transition, STAGE_INSTRUCTIONS))
    groups = layouts.groups_taking_turns(layout, traced.state_bytes)
    steps = native.Steps(transition, layout.is_vectorised, layout.group, groups)
    shared = len(traced.settings)
    return _over_seeds(begin, shared), steps, _over_seeds(report, shared)


def _over_seeds(program: Any, shared: int) -> OverSeeds:
    if not any(native.obstacles(program)):
        return native.EachSeed(program, shared)
    width = 1 if iterates(program) or program.effects else _XLA_SEEDS
    device = jax.local_devices(backend="cpu")[0]

    def one(settings: Any, inputs: Any) -> Any:
        return jaxprs.call(program, [*settings, *inputs])

    def placed(forms: Any, *leading: int) -> list[jax.ShapeDtypeStruct]:
        sharding = jax.device_put(0, device).sharding
        return [
            jax.ShapeDtypeStruct((*leading, *x.shape), x.dtype, sharding=sharding) for x in forms
        ]

    function = jax.jit(kernels.each_seed(one, program, BlockShape(width), "cpu"))
    forms = placed(program.in_avals[:shared]), placed(program.in_avals[shared:], width)
    compiled = function.lower(*forms).compile()

    def run(settings: Leaves, inputs: Leaves, count: int) -> Leaves:
        parts = np.minimum(np.arange(count + -count % width), count - 1).reshape(-1, width)
        settings = jax.device_put(settings, device)
        found = [compiled(settings, [leaf[part] for leaf in inputs]) for part in parts]
        return [np.concatenate(each)[:count] for each in zip(*found, strict=True)]

    return run


def _one_case(leaves: Leaves) -> Leaves:
    return [each[None] for each in leaves]
