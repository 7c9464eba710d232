"""Skip the reads that a step would throw away.

`jnp.where(is_due, a, b)` computes both sides. If the step number alone decides between them, all
seeds agree and a processor predicts it, so a branch around what only one side needs is cheaper.
"""

from collections.abc import Collection
from functools import partial
from itertools import takewhile
from typing import Any

import jax
from jax import Array, lax
from jax.extend.core import ClosedJaxpr

from jaxrl_vp.engine.backends.compiler import indexing, jaxprs
from jaxrl_vp.engine.backends.compiler.jaxprs import Equation, Values
from jaxrl_vp.engine.backends.compiler.native.ordering import overwritten
from jaxrl_vp.engine.backends.compiler.native.staging import is_scalar_arithmetic
from jaxrl_vp.engine.backends.compiler.phases import Phases

_DEEPEST = 8  # branches inside each other, each of which takes several of Python's frames

Sides = tuple[tuple[int, int], ...]  # each selection's position and case, the outermost first


def with_guards(transition: ClosedJaxpr) -> ClosedJaxpr:
    """Make a branch of each selection by the clock that would save a read from a table."""
    phases, equations = Phases(transition), jaxprs.live_equations(transition)
    choices = _shared_choices(equations, phases)
    placed = zip(equations, _sides(equations, choices, phases), strict=True)
    saving = {k for each, sides in placed if indexing.is_access(each) for k, _ in sides}
    if not saving:
        return transition
    places = _sides(equations, saving, phases)

    def run(sides: Sides, values: Values, outputs: list[Any]) -> list[Array]:
        values = dict(values)
        for k, equation in enumerate(equations):
            if places[k] == sides and k in saving:
                cases = enumerate(equation.invars[1:])
                branches = [partial(run, (*sides, (k, n)), values, [case]) for n, case in cases]
                index = values[choices[k]].astype("int32")
                values.update(zip(equation.outvars, lax.switch(index, branches), strict=True))
            elif places[k] == sides:
                results = jaxprs.bind(equation, jaxprs.read(values, equation.invars))
                values.update(zip(equation.outvars, results, strict=True))
        return jaxprs.read(values, outputs)

    def step(*inputs: Array) -> list[Array]:
        given = dict(zip(transition.jaxpr.invars, inputs, strict=True))
        return run((), jaxprs.constants(transition) | given, phases.outputs)

    return jax.make_jaxpr(step)(*jaxprs.shapes(transition.jaxpr.invars))


def _shared_choices(equations: list[Equation], phases: Phases) -> dict[int, Any]:
    """Map the position of each selection that all seeds make alike to the scalar that decides."""
    shared: list[Any] = [x for each in phases.once + phases.clocked for x in each.outvars]
    shared += phases.settings
    scalars = {each: each for each in shared if not each.aval.shape}
    choices = {}
    for k, equation in enumerate(equations):
        for first in filter(scalars.__contains__, jaxprs.variables(equation.invars[:1])):
            if equation.primitive.name == "broadcast_in_dim":
                scalars[equation.outvars[0]] = scalars[first]
            elif equation.primitive.name == "select_n":
                choices[k] = scalars[first]
    return choices


def _sides(equations: list[Equation], selections: Collection[int], phases: Phases) -> list[Sides]:
    """Return, for each equation, the sides that hold all its uses."""
    # Work that seeds share, or that a vector does for many of them, is cheaper where it is.
    movable = {id(x) for x in phases.each_step if not (x.effects or is_scalar_arithmetic(x))}
    lost_at = {
        name: k
        for k, each in reversed(list(enumerate(equations)))
        for name in jaxprs.variables(each.invars[x] for x in overwritten(each).values())
    }
    uses: dict[Any, list[Sides]] = {each: [()] for each in jaxprs.variables(phases.outputs)}
    places: list[Sides] = []
    for k, equation in reversed(list(enumerate(equations))):
        own = _common([x for each in equation.outvars for x in uses.get(each, ())])
        # To put off a read until after a write would take a copy of the table.
        writes = [lost_at[x] for x in jaxprs.variables(equation.invars) if x in lost_at]
        if id(equation) not in movable or any(at < own[0][0] for at in writes if own):
            own = ()
        places.append(own)
        for position, atom in enumerate(equation.invars):
            for name in jaxprs.variables([atom]):
                is_case = k in selections and position > 0 and len(own) < _DEEPEST
                uses.setdefault(name, []).append((*own, (k, position - 1)) if is_case else own)
    return places[::-1]


def _common(uses: list[Sides]) -> Sides:
    return tuple(x[0] for x in takewhile(lambda x: len(set(x)) == 1, zip(*uses, strict=False)))
