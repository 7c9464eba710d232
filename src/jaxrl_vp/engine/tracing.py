"""Trace an environment and a learner once, into jaxprs on flat lists of arrays."""

import functools
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.extend.core import ClosedJaxpr

from jaxrl_vp.engine import keys, one_seed
from jaxrl_vp.engine.columns import Column, flatten_estimates
from jaxrl_vp.engine.compiler import jaxprs
from jaxrl_vp.engine.compiler.simplify import simplify
from jaxrl_vp.engine.recording import Record
from jaxrl_vp.engine.structure import Structure
from jaxrl_vp.errors import InputError

_ORIGIN = jax.ShapeDtypeStruct((), np.uint64)
_STEP = jax.ShapeDtypeStruct((), np.int32)


@dataclass(frozen=True, eq=False)
class Traced:
    begin: ClosedJaxpr  # (settings..., origin) -> carry
    transition: ClosedJaxpr  # (settings..., step, origin, carry...) -> carry
    report: ClosedJaxpr  # (settings..., carry...) -> final columns, then traced columns
    settings: list[jax.ShapeDtypeStruct]
    carry: dict[str, jax.ShapeDtypeStruct]  # by path
    final: list[Column]
    traced: list[Column]


def trace_afresh(structure: Structure, record: Record | None) -> Traced:
    """Trace the three functions of one seed. 64-bit types must be on, for the random stream."""
    settings = structure.settings
    found: dict[str, Any] = {}

    def precision() -> Any:
        return jax.enable_x64(structure.dtype == np.float64)

    def begin(settings: list[Array], origin: Array) -> list[Array]:
        step_keys = keys.step_keys(origin, jnp.int32(0))
        with precision():
            carry = one_seed.begin(*structure.filled(settings), *step_keys)
            found["form"] = form = _CarryForm(carry)
            return form.flatten(carry)

    def transition(settings: list[Array], step: Array, origin: Array, leaves: Any) -> list[Array]:
        step_keys = keys.step_keys(origin, step)
        with precision():
            carry = form.unflatten(leaves)
            return form.flatten(
                one_seed.advance(*structure.filled(settings), *step_keys, step, carry)
            )

    def report(settings: list[Array], leaves: list[Array]) -> list[Array]:
        with precision():
            estimates = one_seed.estimates(*structure.filled(settings), form.unflatten(leaves))
            final = flatten_estimates(estimates)
            traced = {} if record is None else flatten_estimates(record.select(estimates))
        found["columns"] = list(final), list(traced)
        return [*final.values(), *traced.values()]

    begun = simplify(jax.make_jaxpr(begin)(settings, _ORIGIN))
    form, carry = found["form"], jaxprs.shapes(begun.jaxpr.outvars)
    stepped = simplify(jax.make_jaxpr(transition)(settings, _STEP, _ORIGIN, carry))
    stepped = _skipping_unread(stepped, [path.startswith("timestep.") for path in form.paths])
    reported = jax.make_jaxpr(report)(settings, carry)
    named = dict(zip(form.paths, carry, strict=True))
    return Traced(begun, stepped, reported, settings, named, *found["columns"])


trace = functools.lru_cache(maxsize=128)(trace_afresh)


def _skipping_unread(transition: ClosedJaxpr, optional: list[bool]) -> ClosedJaxpr:
    """Stop updating the optional parts of the carry that no step reads, such as the last reward."""
    jaxpr = transition.jaxpr
    operands = (each for equation in jaxprs.live_equations(transition) for each in equation.invars)
    read = set(jaxprs.variables([*operands, *jaxpr.outvars]))
    skipped = [
        may and old not in read
        for may, old in zip(optional, jaxpr.invars[-len(optional) :], strict=True)
    ]

    def step(*inputs: Array) -> list[Array]:
        pairs = zip(skipped, inputs[-len(skipped) :], jaxprs.call(transition, inputs), strict=True)
        return [old if skip else new for skip, old, new in pairs]

    return jax.make_jaxpr(step)(*jaxprs.shapes(jaxpr.invars))


class _CarryForm:
    """The form that the carry has at the start and must keep. Keys are held as their raw words."""

    def __init__(self, carry: one_seed.Carry) -> None:
        leaves, self._tree = jax.tree.flatten_with_path(carry)
        self.paths = [jax.tree_util.keystr(path, simple=True, separator=".") for path, _ in leaves]
        arrays = [jnp.asarray(leaf) for _, leaf in leaves]
        self._types = [(array.shape, array.dtype) for array in arrays]
        self._generators = [jax.random.key_impl(x) if is_key(x) else None for x in arrays]

    def flatten(self, carry: one_seed.Carry) -> list[Array]:
        leaves, tree = jax.tree.flatten(carry)
        if tree != self._tree:  # type: ignore[operator]
            raise InputError(
                "the learner's state, the environment's state and its `allowed` must keep their "
                f"structure, but a step changed {self._tree} to {tree}"
            )
        arrays = [jnp.asarray(leaf) for leaf in leaves]
        for path, array, (shape, dtype) in zip(self.paths, arrays, self._types, strict=True):
            is_same = (array.shape, array.dtype) == (shape, dtype)
            if not (is_same or _only_wider(array, shape, dtype)):
                raise InputError(
                    f"the state at {path!r} starts as {dtype}{list(shape)}, but a step changed it "
                    f"to {array.dtype}{list(array.shape)}"
                )
        return [
            jax.random.key_data(x) if is_key(x) else jax.lax.convert_element_type(x, dtype)
            for x, (_, dtype) in zip(arrays, self._types, strict=True)
        ]

    def unflatten(self, leaves: Sequence[Array]) -> one_seed.Carry:
        arrays = [
            leaf if generator is None else jax.random.wrap_key_data(leaf, impl=generator)
            for leaf, generator in zip(leaves, self._generators, strict=True)
        ]
        return jax.tree.unflatten(self._tree, arrays)


def _only_wider(array: Array, shape: tuple[int, ...], dtype: Any) -> bool:
    """In float64 sweeps, JAX's default integer and an index of ours differ in width alone."""
    both_integers = all(jnp.issubdtype(each, jnp.signedinteger) for each in (array.dtype, dtype))
    return array.shape == shape and both_integers and min(array.itemsize, dtype.itemsize) >= 4


def is_key(array: Array) -> bool:
    return jax.dtypes.issubdtype(array.dtype, jax.dtypes.prng_key)
