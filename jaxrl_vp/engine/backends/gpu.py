"""The back end for a GPU: a thread for each run, and XLA for a step that is too much for one."""

import functools
from typing import Any

import numpy as np

from jaxrl_vp.engine.backends import kernels
from jaxrl_vp.engine.backends.backend import BlockShape, Kernel
from jaxrl_vp.engine.backends.compiler import cuda, layouts, native
from jaxrl_vp.engine.backends.compiler.layouts import Layout
from jaxrl_vp.engine.backends.compiler.rewriting.preparing import prepared
from jaxrl_vp.engine.backends.tuned import Tuned
from jaxrl_vp.engine.planning.tracing import Arrays, Traced


class Gpu(Tuned):
    """As many seeds and grid points in a block as fit, so that each launch does the most."""

    def layout(self, traced: Traced) -> Layout:
        return layouts.for_gpu(prepared(traced, False).transition)

    def uses_threads(self, traced: Traced) -> bool:
        """Say whether each run is to have a thread of native code."""
        return not any(native.obstacles(prepared(traced, True).transition))

    def block_shape(self, traced: Traced, seeds: int, cases: int) -> BlockShape:
        return BlockShape(seeds, cases)

    def own_kernel(self, traced: Traced, shape: BlockShape, device: Any) -> Kernel | None:
        if not (cuda.has_threads(device) and self.uses_threads(traced)):
            return None
        steps = _steps(traced, device)
        stages = self.stages(traced, shape.width)
        idle = stages._replace(transition=lambda settings, origins, carry, span: carry)
        rest = kernels.by_xla(idle, traced, shape, device)

        def advance(settings: Arrays, origins: Any, carry: Arrays, span: np.ndarray) -> Any:
            steps(settings, origins, carry, *span[:2])
            # This also copies the carry, as it must: JAX keeps what the host has read of an array.
            return rest.advance(settings, origins, carry, span)

        needed = rest.needed_bytes + shape.runs * steps.scratch_bytes
        return rest._replace(advance=advance, needed_bytes=needed)


@functools.lru_cache(maxsize=128)
def _steps(traced: Traced, device: Any) -> cuda.ThreadedSteps:
    return cuda.ThreadedSteps(prepared(traced, True).transition, device)
