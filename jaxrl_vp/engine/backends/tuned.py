"""The back ends that rewrite a program for their device."""

import functools
from abc import abstractmethod
from contextlib import AbstractContextManager
from typing import Any

from jaxrl_vp.engine.backends import lapack
from jaxrl_vp.engine.backends.backend import Backend, BlockShape, pointing_to_plain
from jaxrl_vp.engine.backends.compiler import fusion, layouts
from jaxrl_vp.engine.backends.compiler.blockwise import blockwise
from jaxrl_vp.engine.backends.compiler.layouts import Layout, Seeds
from jaxrl_vp.engine.backends.compiler.preparing import prepared
from jaxrl_vp.engine.planning.tracing import Stages, Traced


class Tuned(Backend):
    """Runs the compiler's loop, in the layout that a subclass chooses."""

    @abstractmethod
    def layout(self, traced: Traced) -> Layout:
        """Return how a block holds its seeds."""

    def stages(self, traced: Traced, width: int) -> Stages:
        return blockwise(prepared(traced), self.layout(traced), width)

    def compiler_options(self, traced: Traced) -> dict[str, Any]:
        if self.layout(traced).native:
            return fusion.COMPILER_OPTIONS
        is_split = not lapack.safe_seeds(traced.jaxprs.transition)
        return fusion.ONE_AT_A_TIME if is_split else {}

    def compiling(self) -> AbstractContextManager[None]:
        return pointing_to_plain()


class Cpu(Tuned):
    """Small blocks that stay in a core's cache, each run by one native function.

    The block never depends on the number of seeds, so a seed's run is the same, bit for bit, in
    every sweep that holds it.
    """

    def layout(self, traced: Traced) -> Layout:
        return _cpu_layout(traced)

    def block_shape(self, traced: Traced, seeds: int, cases: int) -> BlockShape:
        layout = self.layout(traced)
        largest = max(each.size * each.dtype.itemsize for each in traced.carry.values())
        width = layouts.cpu_width(layout, traced.state_bytes, largest)
        return BlockShape(width, skips_padding=layout.seeds is Seeds.IN_TURN)


class Gpu(Tuned):
    """As many seeds and grid points in a block as fit, so that each launch does the most."""

    def layout(self, traced: Traced) -> Layout:
        return layouts.for_gpu(prepared(traced).transition)

    def block_shape(self, traced: Traced, seeds: int, cases: int) -> BlockShape:
        return BlockShape(seeds, cases)


@functools.lru_cache(maxsize=128)
def _cpu_layout(traced: Traced) -> Layout:
    return layouts.for_cpu(prepared(traced).transition)
