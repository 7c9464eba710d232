"""Join a seed's program to its random stream, and simplify the two together."""

import functools

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.extend.core import ClosedJaxpr, jaxpr_as_fun

from jaxrl_vp.engine.backends.compiler import jaxprs
from jaxrl_vp.engine.backends.compiler.rewriting.bounds import Bounds, joined
from jaxrl_vp.engine.backends.compiler.rewriting.guards import with_guards
from jaxrl_vp.engine.backends.compiler.rewriting.simplify import simplify
from jaxrl_vp.engine.planning.keys import step_keys
from jaxrl_vp.engine.planning.tracing import Arrays, Stages, Traced

_ORIGIN = jax.ShapeDtypeStruct((), np.uint64)
_STEP = jax.ShapeDtypeStruct((), np.int32)


@functools.lru_cache(maxsize=128)
def prepared(traced: Traced, to_native: bool) -> Stages:
    """Return jaxprs that take a seed's origin in place of its keys."""

    def begin(settings: Arrays, origin: Array) -> Arrays:
        return jaxpr_as_fun(traced.jaxprs.begin)(*settings, *step_keys(origin, jnp.int32(0)))

    def transition(settings: Arrays, step: Array, origin: Array, carry: Arrays) -> Arrays:
        inputs = [*settings, step, *step_keys(origin, step), *carry]
        return jaxpr_as_fun(traced.jaxprs.transition)(*inputs)

    begun = jax.make_jaxpr(begin)(traced.settings, _ORIGIN)
    stepped = jax.make_jaxpr(transition)(traced.settings, _STEP, _ORIGIN, [*traced.carry.values()])
    (begun, first), (stepped, later) = simplify(begun, to_native), simplify(stepped, to_native)
    stepped, _ = simplify(stepped, to_native, _lasting_bounds(stepped, first, later))
    optional = [path.startswith("timestep.") for path in traced.carry]
    report = simplify(traced.jaxprs.report, to_native)[0] if to_native else traced.jaxprs.report
    stepped = _skipping_unread(stepped, optional)
    return Stages(begun, with_guards(stepped) if to_native else stepped, report)


def _lasting_bounds(
    transition: ClosedJaxpr, first: list[Bounds | None], later: list[Bounds | None]
) -> list[Bounds | None]:
    """Bounds that hold at the start, and after a step from anywhere, hold for good.

    They hold too for a copy that the next step keeps, such as the last observation.
    """
    carry = transition.jaxpr.invars[-len(first) :]
    lasting = dict(zip(map(id, carry), map(joined, first, later), strict=True))
    copied = map(lasting.get, map(id, transition.jaxpr.outvars), later)
    return list(map(joined, first, copied))


def _skipping_unread(transition: ClosedJaxpr, optional: list[bool]) -> ClosedJaxpr:
    """Stop updating the optional parts of the carry that no step reads, such as the last reward."""
    jaxpr = transition.jaxpr
    operands = (each for equation in jaxprs.live_equations(transition) for each in equation.invars)
    read = set(jaxprs.variables([*operands, *jaxpr.outvars]))
    skipped = [
        may and old not in read
        for may, old in zip(optional, jaxpr.invars[-len(optional) :], strict=True)
    ]

    def step(*inputs: Array) -> Arrays:
        pairs = zip(skipped, inputs[-len(skipped) :], jaxprs.call(transition, inputs), strict=True)
        return [old if skip else new for skip, old, new in pairs]

    return jax.make_jaxpr(step)(*jaxprs.shapes(jaxpr.invars))
