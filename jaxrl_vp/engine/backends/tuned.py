"""The back ends that rewrite a program for their device."""

from abc import abstractmethod
from contextlib import AbstractContextManager
from typing import Any

from jaxrl_vp.engine.backends import lapack
from jaxrl_vp.engine.backends.backend import Backend, BlockShape, pointing_to_plain
from jaxrl_vp.engine.backends.compiler import layouts
from jaxrl_vp.engine.backends.compiler.layouts import Layout
from jaxrl_vp.engine.backends.compiler.loop import ONE_AT_A_TIME, blockwise
from jaxrl_vp.engine.backends.compiler.rewriting.preparing import prepared
from jaxrl_vp.engine.planning.tracing import Stages, Traced


class Tuned(Backend):
    """Runs the compiler's loop, in the layout that a subclass chooses."""

    @abstractmethod
    def layout(self, traced: Traced) -> Layout:
        """Return how a block holds its seeds."""

    def stages(self, traced: Traced, width: int) -> Stages:
        return blockwise(prepared(traced, False), self.layout(traced), width)

    def compiler_options(self, traced: Traced) -> dict[str, Any]:
        return {} if lapack.safe_seeds(traced.jaxprs.transition) else ONE_AT_A_TIME

    def compiling(self) -> AbstractContextManager[None]:
        return pointing_to_plain()


class Gpu(Tuned):
    """As many seeds and grid points in a block as fit, so that each launch does the most."""

    def layout(self, traced: Traced) -> Layout:
        return layouts.for_gpu(prepared(traced, False).transition)

    def block_shape(self, traced: Traced, seeds: int, cases: int) -> BlockShape:
        return BlockShape(seeds, cases)
