"""The little that the passes need to read and run a jaxpr."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any

import jax
import numpy as np
from jax.extend.core import ClosedJaxpr, Literal, jaxprs_in_params

Equation = Any  # a JaxprEqn, whose annotations hide that its variables have shapes
Values = dict[Any, Any]  # by variable
Apply = Callable[[Equation, list[Any]], Sequence[Any]]


def bind(equation: Equation, operands: Sequence[Any]) -> Sequence[Any]:
    """Apply the equation's primitive to new operands."""
    params = equation.primitive.get_bind_params(equation.params)
    with equation.ctx.manager:  # settings that the user's code had in force
        results = equation.primitive.bind(*operands, **params)
    return list(results) if equation.primitive.multiple_results else [results]


def read(values: Values, atoms: Iterable[Any]) -> list[Any]:
    """Look up variables and literals."""
    return [atom.val if isinstance(atom, Literal) else values[atom] for atom in atoms]


def literal_array(literal: Any) -> np.ndarray:
    """Return a literal's value in the type that the program gives it."""
    return np.asarray(literal.val).astype(literal.aval.dtype)


def variables(atoms: Iterable[Any]) -> list[Any]:
    """Leave out the literals."""
    return [atom for atom in atoms if not isinstance(atom, Literal)]


def run(equations: Iterable[Equation], values: Values, apply: Apply = bind) -> Values:
    """Return `values`, with the results of the equations added."""
    values = dict(values)
    for equation in equations:
        results = apply(equation, read(values, equation.invars))
        values.update(zip(equation.outvars, results, strict=True))
    return values


def constants(program: ClosedJaxpr) -> Values:
    """Return the values that a program closes over."""
    return dict(zip(program.jaxpr.constvars, program.consts, strict=True))


def call(program: ClosedJaxpr, arguments: Sequence[Any], apply: Apply = bind) -> list[Any]:
    """Run the equations that a program's outputs need."""
    values = constants(program) | dict(zip(program.jaxpr.invars, arguments, strict=True))
    return read(run(live_equations(program), values, apply), program.jaxpr.outvars)


def live_equations(program: ClosedJaxpr) -> list[Equation]:
    """Return the equations that an output needs, in order."""
    needed, live = set(variables(program.jaxpr.outvars)), []
    for equation in reversed(program.jaxpr.eqns):
        if equation.effects or not needed.isdisjoint(equation.outvars):
            needed.update(variables(equation.invars))
            live.append(equation)
    return live[::-1]


def is_flat(program: ClosedJaxpr) -> bool:
    """Say whether the program has no loop or call, and no jaxpr inside it but branches."""
    return all(map(is_simple, live_equations(program)))


def is_simple(equation: Equation) -> bool:
    """Say whether an equation always ends soon and calls nothing, whatever its operands."""
    if equation.primitive.name == "cond":
        return all(map(is_flat, equation.params["branches"]))
    return "callback" not in equation.params and not list(jaxprs_in_params(equation.params))


def size(equation: Equation) -> int:
    """Count an equation and all those inside it."""
    return 1 + sum(size(each) for inner in jaxprs_in_params(equation.params) for each in inner.eqns)


def shapes(atoms: Iterable[Any]) -> list[jax.ShapeDtypeStruct]:
    """Return the shape and type of each variable."""
    return [jax.ShapeDtypeStruct(atom.aval.shape, atom.aval.dtype) for atom in atoms]
