"""The reference back end: `vmap` of a loop over the user's own functions, in JAX's stable API."""

import numpy as np
from jax import Array, lax

from jaxrl_vp.engine.backends.backend import Backend, BlockShape, mapped
from jaxrl_vp.engine.planning.keys import step_keys
from jaxrl_vp.engine.planning.tracing import Arrays, Stages, Traced

_MOST_SEEDS = 65_536


class Plain(Backend):
    """Rewrites nothing, so it works on every device and with every release of JAX."""

    def block_shape(self, traced: Traced, seeds: int, cases: int) -> BlockShape:
        return BlockShape(seeds).at_most(_MOST_SEEDS)

    def stages(self, traced: Traced, width: int) -> Stages:
        def begin(settings: Arrays, origin: Array) -> Arrays:
            return traced.functions.begin(settings, step_keys(origin, lax.full((), 0, np.int32)))

        def run(settings: Arrays, origin: Array, carry: Arrays, span: Array) -> Arrays:
            def transition(step: Array, carry: Arrays) -> Arrays:
                return traced.functions.transition(settings, step, step_keys(origin, step), carry)

            # This is `scan`, with a length that need not be known when it is compiled.
            return lax.fori_loop(span[0] + 1, span[1] + 1, transition, carry)

        return Stages(begin, mapped(run, (None, 0, 0, None), width), traced.functions.report)
