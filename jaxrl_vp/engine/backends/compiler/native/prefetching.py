"""Find the reads of a step that are likely to miss the cache, to ask for them early."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from jax.extend.core import Literal

from jaxrl_vp.engine.backends.compiler import indexing, jaxprs
from jaxrl_vp.engine.backends.compiler.jaxprs import Equation
from jaxrl_vp.engine.backends.compiler.native import arrays, ordering
from jaxrl_vp.engine.backends.compiler.phases import Phases

_FAR_BYTES = 2**14  # of a table whose entries are seldom in the nearest cache
_CLAMPING = "convert_element_type", "max", "min"

Branch = tuple[Any, int] | None  # an index that all seeds share, and the value that it must have


class FarRead(NamedTuple):
    """A window to prefetch.

    Attributes:
        table: The variable that holds it when the step begins.
        starts: Variables, and whole numbers.
        sizes: The window's shape.
        branch: When it is read, if not always.
        is_next: Whether it is the next step's read, at a place that this step carries on.
    """

    table: Any
    starts: tuple[Any, ...]
    sizes: tuple[int, ...]
    branch: Branch
    is_next: bool

    @property
    def variables(self) -> list[Any]:
        return [each for each in self.starts if not isinstance(each, int)]


def far_reads(equations: Sequence[Equation], phases: Phases) -> list[list[FarRead]]:
    """Return, for each equation of a step, the far reads that no earlier one has made."""
    makers = {name: each for each in equations for name in each.outvars}
    following = dict(zip(phases.carry, phases.outputs, strict=True))

    def as_it_began(table: Any) -> Any:
        while maker := makers.get(table):
            operand = ordering.overwritten(maker).get(maker.outvars.index(table))
            if operand is None:
                return None  # it was just computed
            table = maker.invars[operand]
        return table

    def at_next_step(index: Any) -> Any:
        """Return what an index will be, if it is only carried and clamped. Else return None."""
        if isinstance(index, Literal):
            return index
        if maker := makers.get(index):
            names = jaxprs.variables(maker.invars)
            is_clamp = maker.primitive.name in _CLAMPING and len(names) == 1
            return at_next_step(names[0]) if is_clamp else None
        return following.get(index) if index.aval.dtype.kind in "iu" else None

    seen: set[FarRead] = set()
    found: list[list[FarRead]] = []
    for equation in equations:
        found.append([])
        for (table, *starts), sizes, branch in _reads(equation):
            is_own_branch = branch and (branch[0] in makers or branch[0] in following)
            if is_own_branch or (table := as_it_began(table)) is None:
                continue
            later = list(map(at_next_step, starts))
            is_next = all(each is not None for each in later)
            starts = later if is_next else starts
            places = tuple(int(x.val) if isinstance(x, Literal) else x for x in starts)
            read = FarRead(table, places, sizes, branch, is_next)
            if seen.isdisjoint([read, read._replace(branch=None)]):
                seen.add(read)
                found[-1].append(read)
    return found


def _reads(equation: Equation) -> Iterator[tuple[list[Any], tuple[int, ...], Branch]]:
    """Yield the operands and the window of each far read, also of one just inside a branch."""
    if _is_far(equation):
        yield equation.invars, indexing.window(equation), None
    for number, branch in enumerate(equation.params.get("branches", ())):
        index, *operands = equation.invars
        outer = dict(zip(branch.jaxpr.invars, operands, strict=True))
        for read in filter(_is_far, branch.jaxpr.eqns):
            if all(each in outer for each in jaxprs.variables(read.invars)):
                given = [x if isinstance(x, Literal) else outer[x] for x in read.invars]
                yield given, indexing.window(read), (index, number)


def _is_far(equation: Equation) -> bool:
    if equation.primitive.name != "dynamic_slice":
        return False
    table, window = equation.invars[0].aval, equation.outvars[0].aval
    return arrays.byte_count(table) >= _FAR_BYTES and 0 < window.size <= arrays.SMALL
