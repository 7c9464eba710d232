"""Take short vectors apart, so that one instruction does an entry's work for a group of seeds.

Choosing among a few actions is a long chain of moves within one register. As arithmetic on scalars
it has no such moves, and joins a wide stage. A vector that is needed whole, such as a row to be
written, stays as it is.
"""

import functools
import itertools
from collections.abc import Sequence
from typing import Any

import jax
from jax import lax
from jax.extend.core import ClosedJaxpr

from jaxrl_vp.engine.backends.compiler import jaxprs
from jaxrl_vp.engine.backends.compiler.jaxprs import Equation
from jaxrl_vp.engine.backends.compiler.primitives import ELEMENTWISE, REDUCTIONS

_LONGEST = 12  # entries; more would take longer to pass between stages than they save
_IN_ORDER = "concatenate", "reshape", "squeeze", "stack", "unstack"
_MOVES = *_IN_ORDER, "broadcast_in_dim", "slice"
_KNOWN = ELEMENTWISE | {*REDUCTIONS, *_MOVES, "cumsum"}


def with_short_vectors_apart(program: ClosedJaxpr, fewest: int = 1) -> ClosedJaxpr:
    """Return the same program, with scalars for each short vector that only leads to scalars.

    It is left as it is unless there are at least `fewest` operations on such vectors.
    """
    apart = _leading_to_scalars(program)
    if sum(each.primitive.name not in _MOVES for each in apart) < fewest:
        return program
    known: dict[int, list[Any]] = {}

    def entries(atom: Any, value: Any) -> list[Any]:
        if not atom.aval.shape:
            return [value]
        if isinstance(value, list):
            return value
        if id(atom) not in known:  # a literal has no hash
            known[id(atom)] = [lax.index_in_dim(value, k, 0, False) for k in range(len(value))]
        return known[id(atom)]

    def apply(equation: Equation, operands: list[Any]) -> Sequence[Any]:
        if equation not in apart:
            return jaxprs.bind(equation, operands)
        found = _on_entries(equation, list(map(entries, equation.invars, operands)))
        return [found] if equation.outvars[0].aval.shape else found

    inputs = jaxprs.shapes(program.jaxpr.invars)
    return jax.make_jaxpr(lambda *values: jaxprs.call(program, values, apply))(*inputs)


def _leading_to_scalars(program: ClosedJaxpr) -> set[Equation]:
    apart, whole = set(), set(jaxprs.variables(program.jaxpr.outvars))
    for equation in reversed(jaxprs.live_equations(program)):
        forms = [each.aval for each in (*equation.invars, *equation.outvars)]
        is_short = all(0 < x.size <= _LONGEST for x in forms) and max(x.ndim for x in forms) == 1
        is_needed_whole = any(each.aval.shape and each in whole for each in equation.outvars)
        if equation.primitive.name in _KNOWN and is_short and not is_needed_whole:
            apart.add(equation)
        else:
            whole.update(jaxprs.variables(equation.invars))
    return apart


def _on_entries(equation: Equation, operands: list[list[Any]]) -> list[Any]:
    """Return the entries of an equation's results, given those of each operand."""
    name, params, size = equation.primitive.name, equation.params, equation.outvars[0].aval.size
    first = operands[0]
    if name in _IN_ORDER or params.get("axes") == ():
        return [entry for each in operands for entry in each]
    if name in REDUCTIONS:
        return [functools.reduce(REDUCTIONS[name], first)]
    if name == "cumsum":
        way = -1 if params["reverse"] else 1
        return list(itertools.accumulate(first[::way], lax.add))[::way]
    if name == "slice":
        bounds = params["start_indices"], params["limit_indices"], params["strides"] or [1]
        return first[slice(*itertools.chain(*bounds))]
    spread = [each * (size // len(each)) for each in operands]
    if name == "broadcast_in_dim":
        return spread[0]
    return [jaxprs.bind(equation, each)[0] for each in zip(*spread, strict=True)]
