"""How a block of seeds is laid out for a device.

On the CPU the choice depends on the learner and the problem alone. It never depends on the number
of seeds, so a seed's run is the same, bit for bit, in every sweep that holds it.
"""

import functools
import math
from dataclasses import dataclass
from enum import Enum, auto

from jax.extend.core import ClosedJaxpr

from jaxrl_vp.engine.compiler import fusion, indexing, jaxprs, packed
from jaxrl_vp.engine.compiler.jaxprs import Equation
from jaxrl_vp.engine.compiler.phases import Phases
from jaxrl_vp.engine.compiler.primitives import VIEWS

TILE = 128  # steps whose step sizes are computed together

_LANES = 32  # seeds; LLVM would unroll a loop over fewer, and so not vectorise it
_SMALL_STATE_BYTES = 256  # twice the lanes of this still fit the first-level cache
_MOST_ENTRIES_IN_LANES = 2048  # of one seed's state, for a block to stay in the second-level cache
_LANES_SPEEDUP = 4.5  # what vector instructions gain on the same work, as measured with AVX2
_PACKED_ENTRY = 8  # the work of reading or writing one, where one seed alone does 1
_SERIAL_SEEDS = 32
_DISPATCHED_SEEDS = 256  # to spread the cost of dispatching each operation
_CPU_BLOCK_BYTES = 2**26
_GPU_UNROLL = 8
_MOST_EQUATIONS_UNROLLED = 2000  # compile time grows with them


class Seeds(Enum):
    IN_LANES = auto()  # all at once, along the last axis
    IN_ROWS = auto()  # all at once, along the first, as `vmap` has them
    IN_TURN = auto()  # one after another


@dataclass(frozen=True)
class Layout:
    seeds: Seeds
    width: int  # seeds in a block
    native: bool  # the loop is one native CPU function
    packed: frozenset[int] = frozenset()  # in lanes: the positions in the carry of `Packed` tables
    unroll: int = 1
    cases: int = 1  # grid points in a block


@functools.lru_cache(maxsize=128)
def for_cpu(transition: ClosedJaxpr) -> Layout:
    native = fusion.can_be_one_function(transition)
    tables = packed.worth_packing(Phases(transition), _LANES) if native else {}
    if tables and _suits_lanes(transition, tables):
        return Layout(Seeds.IN_LANES, _LANES, native, frozenset(tables))
    if _suits_lanes(transition, {}):
        lanes = 2 * _LANES if _state_bytes(transition) <= _SMALL_STATE_BYTES else _LANES
        return Layout(Seeds.IN_LANES, lanes if native else _DISPATCHED_SEEDS, native)
    fitting = _power_of_two_below(_CPU_BLOCK_BYTES // _state_bytes(transition))
    if native:
        return Layout(Seeds.IN_TURN, min(_SERIAL_SEEDS, fitting), native)
    return Layout(Seeds.IN_ROWS, min(_DISPATCHED_SEEDS, fitting), native)


def for_accelerator(transition: ClosedJaxpr, seeds: int, cases: int, memory: int) -> Layout:
    """Put as many seeds and grid points in a block as fit: each launch then does the most."""
    # The carry, its successor, the estimates and XLA's temporaries are all alive together.
    fitting = max(1, memory // (8 * _state_bytes(transition)))
    width = _even_share(seeds, fitting)
    equations = max(1, len(jaxprs.live_equations(transition)))
    return Layout(
        Seeds.IN_LANES if _suits_lanes(transition, {}) else Seeds.IN_ROWS,
        width,
        native=False,
        unroll=min(_GPU_UNROLL, _power_of_two_below(_MOST_EQUATIONS_UNROLLED // equations)),
        cases=_even_share(cases, fitting // width),
    )


def _suits_lanes(transition: ClosedJaxpr, tables: dict[int, list[Equation]]) -> bool:
    """Lanes are vectorised, but there each read or write touches all of a table that is not packed.

    `tables` holds the reads and writes of the packed ones.
    """
    phases = Phases(transition)
    entries = sum(each.aval.size for k, each in enumerate(phases.carry) if k not in tables)
    if entries > _MOST_ENTRIES_IN_LANES or transition.effects or not jaxprs.is_flat(transition):
        return False
    of_packed = {id(each) for accesses in tables.values() for each in accesses}
    alone = extra = 0
    for equation in jaxprs.live_equations(transition):
        name = equation.primitive.name
        if indexing.is_access(equation):
            table, size = equation.invars[0], math.prod(indexing.window(equation))
            alone += size
            if id(equation) in of_packed:
                extra += _PACKED_ENTRY * size
            elif not any(table is each for each in phases.settings):  # a model's is gathered
                extra += table.aval.size
        elif name not in VIEWS and name != "cond":
            alone += equation.outvars[0].aval.size
    return alone + extra <= _LANES_SPEEDUP * alone


def _state_bytes(transition: ClosedJaxpr) -> int:
    return sum(each.size * each.dtype.itemsize for each in jaxprs.shapes(transition.jaxpr.outvars))


def _even_share(total: int, most: int) -> int:
    """The size of the fewest equal parts that are no larger than `most`."""
    return math.ceil(total / math.ceil(total / most))


def _power_of_two_below(count: int) -> int:
    return 1 << max(count.bit_length() - 1, 0)
