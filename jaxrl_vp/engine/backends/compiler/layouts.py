"""How a block of seeds is laid out for a device. The choice depends on the program alone."""

import math
from dataclasses import dataclass

from jax.extend.core import ClosedJaxpr

from jaxrl_vp.engine.backends.compiler import costs, indexing, jaxprs
from jaxrl_vp.engine.backends.compiler.jaxprs import Equation
from jaxrl_vp.engine.backends.compiler.native import staging
from jaxrl_vp.engine.backends.compiler.native.arrays import byte_count
from jaxrl_vp.engine.backends.compiler.phases import Phases

LANES = 16  # seeds in a native vector: the float32 entries of the widest registers

_MOST_ENTRIES = 2048  # of one seed's state, if seeds are to be vectorised
# Rough costs, where an operation on one register is 1.
_SELECTED_WRITE = 8  # for each entry of the table
_GATHERED_READ = 4 * LANES  # for each entry that is read
_STAGED_SCALAR = 0.25  # as most are done for a whole group
_ADDRESS = 2  # of a read or a write
_GPU_SELECTING = 4.5  # the most that selecting in tables may multiply a step's work by
_GROUP_BYTES = 2**26  # which every thread holds
_LEAST_IN_GROUP = 4  # fewer do not repay the stages
_LONGEST_STAGED = 2000  # operations; a longer step has loops that keep a core busy by themselves
_TURN_BYTES = 2**15  # for the groups that take turns to stay in the first cache
_BLOCK_BYTES, _MOST_IN_BLOCK = 2**22, 256
_DISPATCH_WORK = 100_000  # entries of arithmetic, in the time that XLA's runtime adds to a step
_LIBRARY_ENTRY = dict.fromkeys(["sort", "top_k"], 100) | dict.fromkeys(
    ["conv_general_dilated", "dot_general", "fft", "lu", "cholesky", "triangular_solve"], 4
)  # the work for each entry that a call is given
_MOST_ROWS = 16
_GPU_UNROLL = 8
_MOST_EQUATIONS_UNROLLED = 2000  # compile time grows with them


@dataclass(frozen=True)
class Layout:
    """How the loop is compiled for a block of seeds.

    Attributes:
        is_native: Whether it is our own machine code, and not XLA's.
        is_vectorised: Whether the seeds lie on the last axis of every array. If not, native code
            takes them in turn, and XLA's is a `vmap`.
        group: The seeds that native code holds side by side.
        unroll: The steps in each round of XLA's loop.
    """

    is_native: bool
    is_vectorised: bool
    group: int = 1
    unroll: int = 1


def for_native(transition: ClosedJaxpr) -> Layout:
    """Put seeds in the lanes of vectors if that takes fewer instructions for each of them."""
    phases = Phases(transition)

    def for_all_lanes(equation: Equation) -> float:
        if not indexing.is_access(equation):
            return costs.entries(equation)
        table, window = equation.invars[0].aval.size, costs.entries(equation)
        if indexing.is_write(equation):
            return _SELECTED_WRITE * table
        return min(2 * table, _GATHERED_READ * window)

    def for_one_seed(equation: Equation) -> float:
        if staging.is_scalar_arithmetic(equation):
            return _STAGED_SCALAR
        return math.ceil(costs.entries(equation) / 8) + _ADDRESS * indexing.is_access(equation)

    in_lanes = costs.work(phases.each_step, for_all_lanes, is_least=True) / LANES
    in_turn = costs.work(phases.each_step, for_one_seed, is_least=True)
    if in_lanes < in_turn and _has_small_tables(transition, phases):
        return Layout(is_native=True, is_vectorised=True, group=LANES)
    state_bytes = sum(byte_count(each.aval) for each in phases.carry)
    group = min(LANES, _power_of_two_below(_GROUP_BYTES // state_bytes))
    is_grouped = group >= _LEAST_IN_GROUP and in_turn <= _LONGEST_STAGED
    return Layout(is_native=True, is_vectorised=False, group=group if is_grouped else 1)


def groups_taking_turns(layout: Layout, state_bytes: int) -> int:
    """Return how many groups of seeds make each step before any makes the next."""
    return _power_of_two_below(_TURN_BYTES // (layout.group * state_bytes))


def cpu_width(layout: Layout, transition: ClosedJaxpr, state_bytes: int) -> int:
    """Return the number of seeds in a block."""
    if layout.is_native:
        fitting = min(_MOST_IN_BLOCK, _power_of_two_below(_BLOCK_BYTES // state_bytes))
        return max(fitting, layout.group)

    def by_xla(equation: Equation) -> int:
        if each_entry := _LIBRARY_ENTRY.get(equation.primitive.name):
            return each_entry * sum(each.aval.size for each in equation.invars)
        return costs.entries(equation)

    if _has_own_branches(Phases(transition)):  # `vmap` would run every side, for every seed
        return 1
    # Seeds share the cost of dispatching a step, but a lone seed pays for all the block's work.
    work = costs.work(jaxprs.live_equations(transition), by_xla)
    return min(_MOST_ROWS, _power_of_two_below(int(_DISPATCH_WORK / max(work, 1))))


def for_gpu(transition: ClosedJaxpr) -> Layout:
    """Unroll as many steps as compile in good time, since each launch has a cost."""
    phases, equations = Phases(transition), jaxprs.live_equations(transition)

    def selecting(equation: Equation) -> int:
        is_own = indexing.is_access(equation) and not any(
            equation.invars[0] is each for each in phases.settings
        )
        # A model's table is gathered.
        return equation.invars[0].aval.size if is_own else costs.entries(equation)

    is_cheap = costs.work(equations, selecting) <= _GPU_SELECTING * costs.work(equations)
    copies = _MOST_EQUATIONS_UNROLLED // max(1, sum(map(jaxprs.size, equations)))
    unroll = min(_GPU_UNROLL, _power_of_two_below(copies))
    return Layout(False, is_cheap and _has_small_tables(transition, phases), unroll=unroll)


def can_be_vectorised(transition: ClosedJaxpr) -> bool:
    """Say whether all seeds can run every equation, whichever branches they take."""
    return not transition.effects and jaxprs.is_flat(transition)


def _has_small_tables(transition: ClosedJaxpr, phases: Phases) -> bool:
    is_small = sum(each.aval.size for each in phases.carry) <= _MOST_ENTRIES
    return is_small and can_be_vectorised(transition)


def _has_own_branches(phases: Phases) -> bool:
    return any(
        each.primitive.name == "cond"
        and not any(each.invars[0] is shared for shared in (*phases.ticks, *phases.fixed))
        for each in phases.each_step
    )


def _power_of_two_below(count: int) -> int:
    return 1 << max(count.bit_length() - 1, 0)
