"""Writes, branches and loops: the equations whose results take over their operands' memory."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from jaxrl_vp.engine.backends.compiler import control
from jaxrl_vp.engine.backends.compiler.jaxprs import Equation
from jaxrl_vp.engine.backends.compiler.native import arrays
from jaxrl_vp.engine.backends.compiler.native.arrays import InMemory, InRegisters, Value
from jaxrl_vp.engine.backends.compiler.native.ordering import overwritten, passed_through
from jaxrl_vp.engine.backends.compiler.native.rules import views
from jaxrl_vp.engine.backends.compiler.native.scope import Scope


def _write(scope: Scope, equation: Equation, operands: list[Value]) -> Sequence[Value]:
    table, update, *starts = operands
    corner = views.clamped_corner(starts, table.shape, update.shape)
    if update.size == 1 and arrays.is_one_vector(table.size) and not scope.owns(table):
        entries = table.whole().with_entry(arrays.offset(corner, table.shape), update.whole())
        return [InRegisters(scope.code, table.shape, table.dtype, entries)]
    updates = [update]
    return [scope.claim(table, updates).filled(updates[0], corner)]


def _cond(scope: Scope, equation: Equation, operands: list[Value]) -> Sequence[Value]:
    index, kept = operands[0].whole(), overwritten(equation)
    branches = equation.params["branches"]
    passed = [passed_through(each) for each in branches]
    homes: list[InMemory] = []
    for k, result in enumerate(equation.outvars):
        spare = [each[k] + 1 for each in passed if k in each and each[k] + 1 not in kept.values()]
        olds = [operands[x] for x in ([kept[k], *spare] if k in kept else spare)]
        olds = [x for x in olds if scope.owns(x) and not x.reads & arrays.reads(homes)]
        if olds:  # a branch minds the other operands itself
            homes.append(scope.claim(min(olds, key=scope.still_reads), []))
        else:
            homes.append(_room_for(scope, result))
    for number in scope.code.cases(index, len(branches)):
        scope.call(branches[number], operands[1:], homes)
    return homes


def _while(scope: Scope, equation: Equation, operands: list[Value]) -> Sequence[Value]:
    test, body = control.bodies(equation)
    carry, fixed = _entered(scope, equation, operands)
    tested = equation.params["cond_nconsts"]
    with scope.code.loop_while(lambda: scope.call(test, [*fixed[:tested], *carry])[0].whole()):
        scope.call(body, [*fixed[tested:], *carry], carry)
    return carry


def _scan(scope: Scope, equation: Equation, operands: list[Value]) -> Sequence[Value]:
    (body,), length = control.bodies(equation), equation.params["length"]
    carry, others = _entered(scope, equation, operands)
    first = control.carried(equation).start
    stacks = [_room_for(scope, each) for each in equation.outvars[len(carry) :]]
    if not length:
        return [*carry, *stacks]
    with scope.code.loop(0, length) as count:
        place = length - 1 - count if equation.params["reverse"] else count
        rows = [views.row(each, place) for each in others[first:]]
        results = scope.call(body, [*others[:first], *carry, *rows], carry)
        for stack, result in zip(stacks, results[len(carry) :], strict=True):
            corner = [place, *[0] * len(result.shape)]
            stack.filled(views.reshaped(result, (1, *result.shape)), corner)
    return [*carry, *stacks]


def _entered(
    scope: Scope, loop: Equation, operands: list[Value]
) -> tuple[list[InMemory], list[Value]]:
    """Return the memory of a loop's carry, and its other operands, ready to be read many times."""
    others, positions = list(operands), control.carried(loop)
    carry = [scope.claim(others.pop(positions.start), others) for _ in positions]
    return carry, [arrays.reusable(each) for each in others]


def _room_for(scope: Scope, variable: Any) -> InMemory:
    dtype: np.dtype = arrays.native_type(variable.aval.dtype)
    return scope.code.allocate(variable.aval.shape, dtype)


RULES = {"dynamic_update_slice": _write, "cond": _cond, "while": _while, "scan": _scan}
