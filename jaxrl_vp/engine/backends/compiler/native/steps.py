"""The loops over a block's steps and seeds."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from typing import Any

import numpy as np
from jax.extend.core import ClosedJaxpr, Literal

from jaxrl_vp.engine.backends.compiler import jaxprs
from jaxrl_vp.engine.backends.compiler.jaxprs import Equation
from jaxrl_vp.engine.backends.compiler.native import arrays, calls, machine, moves, rules, staging
from jaxrl_vp.engine.backends.compiler.native.arrays import InMemory, Shape, Value, Workspace
from jaxrl_vp.engine.backends.compiler.native.ir import BYTE, INDEX, Index, Vector
from jaxrl_vp.engine.backends.compiler.native.prefetching import FarRead
from jaxrl_vp.engine.backends.compiler.native.records import RecordField, RecordLayout
from jaxrl_vp.engine.backends.compiler.native.rules import views
from jaxrl_vp.engine.backends.compiler.native.scope import Scope
from jaxrl_vp.engine.backends.compiler.phases import Phases
from jaxrl_vp.engine.backends.compiler.rewriting import clamps

_TILE = 32  # steps whose step sizes are computed together

Values = dict[Any, Value]


class Steps:
    """Advances seeds in place. They lie in groups, and several groups take turns at each step.

    Args:
        transition: The program of a step: for one seed, or if `is_vectorised` for a whole group.
        is_vectorised: Whether its arrays have the seeds on their last axis.
        seeds: In a group.
        groups: That take turns, and so share the work on the step number.

    Attributes:
        records: How a group's origins and carry lie in memory.
        working_bytes: The memory that a call needs beside them.
    """

    def __init__(
        self, transition: ClosedJaxpr, is_vectorised: bool, seeds: int, groups: int
    ) -> None:
        writer = _LoopWriter(transition, is_vectorised, seeds)
        writer.write(groups)
        self.records, self._passed_bytes = writer.records, writer.passed.length
        self.working_bytes = writer.code.scratch_bytes + self._passed_bytes
        self._settings, self._executable = writer.settings, machine.Executable(writer.code)

    def __call__(
        self, settings: Sequence[Any], memory: np.ndarray, done: int, stop: int, seeds: int
    ) -> None:
        """Make steps `done` + 1 to `stop` for the first seeds in some records."""
        if len(memory) < self.records.bytes_for(seeds):
            raise ValueError(f"the records do not hold {seeds} seeds")
        numbers, passed = np.array([seeds, done, stop], INDEX), machine.aligned(self._passed_bytes)
        self._executable([numbers, *calls.checked(settings, self._settings), memory, passed])


class _LoopWriter:
    def __init__(self, transition: ClosedJaxpr, is_vectorised: bool, seeds: int) -> None:
        self.code, self._constants = Workspace(), jaxprs.constants(transition)
        self._phases = phases = Phases(transition)
        self._is_vectorised, self._seeds = is_vectorised, seeds
        self._limits = clamps.limits(phases.each_step)
        is_staged = seeds > 1 and not is_vectorised
        step = moves.in_stages(phases) if is_staged else moves.in_one_stage(phases, is_vectorised)
        self._moves, self.settings = step.moves, jaxprs.shapes(phases.settings)
        forms = jaxprs.shapes([phases.origin, *phases.carry])
        if is_vectorised:
            forms = [each.update(shape=each.shape[:-1]) for each in forms]
        self.records = RecordLayout(forms, seeds, is_vectorised)
        self.passed = RecordLayout(jaxprs.shapes(step.passed), seeds, is_vectorised=False)

    def write(self, groups: int) -> None:
        code, phases, seeds = self.code, self._phases, self._seeds
        count, done, stop = calls.counts(code, 3)
        values: Values = {name: code.known(each) for name, each in self._constants.items()}
        values |= zip(phases.settings, calls.settings(code, self.settings), strict=True)
        records, passed = code.parameter(), code.parameter()
        with machine.flushing_subnormals(code):
            values = self._hoisted(phases.once, values, phases.fixed)
            with (
                code.loop(0, count, seeds * groups) as turn,
                self._each_step(values, done, stop) as shared,
                code.loop(turn, count.minimum(turn + seeds * groups), seeds) as first,
            ):
                own = code.advanced(records, BYTE, code.index(first) / seeds * self.records.length)
                fields = [(each, own) for each in self.records.fields]
                fields += [(each, passed) for each in self.passed.fields]
                active = 1 if seeds == 1 else (count - first).minimum(seeds)
                for move in self._moves:
                    self._stage(move, shared, fields, active)

    @contextmanager
    def _each_step(self, values: Values, done: Vector, stop: Vector) -> Iterator[Values]:
        """Loop over the steps. Arithmetic on their numbers is done for many of them at once."""
        code, phases = self.code, self._phases
        ahead, of_tile, rest = [], {phases.step}, []
        for equation in phases.clocked:
            is_ready = all(x in of_tile or x in values for x in jaxprs.variables(equation.invars))
            if is_ready and staging.is_scalar_arithmetic(equation):
                ahead.append(equation)
                of_tile.update(equation.outvars)
            else:
                rest.append(equation)
        read = jaxprs.variables([*(x for each in rest for x in each.invars), *phases.ticks])
        names = [each for each in dict.fromkeys(read) if each in of_tile]
        with code.loop(done, stop, _TILE) as before:
            steps = (code.constant(np.arange(1, _TILE + 1)) + before).converted(np.int32)
            numbers = {phases.step: arrays.InRegisters(code, (_TILE,), steps.dtype, steps)}
            tile = self._hoisted(ahead, values | numbers, names, (_TILE,))
            with code.loop(0, (stop - before).minimum(_TILE)) as k:
                own = values | {name: views.row(tile[name], k) for name in names}
                yield self._hoisted(rest, own, phases.ticks)

    def _hoisted(
        self, equations: list[Equation], values: Values, names: list[Any], widened: Shape = ()
    ) -> Values:
        found = self._scope(widened).run(equations, values, names)
        return values | dict(zip(names, map(arrays.reusable, found), strict=True))

    def _stage(
        self, move: moves.Move, shared: Values, fields: list[tuple[RecordField, str]], active: Index
    ) -> None:
        code, (stage, before, after) = self.code, move
        widened = (self._seeds,) if stage.is_wide and not self._is_vectorised else ()
        if widened:  # it touches only scalars, and the rest stay where they are
            before = {name: k for name, k in before.items() if not name.aval.shape}
            after = [(name, k) for name, k in after if not name.aval.shape]
        after = [(x, k) for x, k in after if isinstance(x, Literal) or before.get(x) != k]
        kept = {name: k for k, name in enumerate(self._phases.carry, 1)}
        tables = {read.table: kept[read.table] for read in stage.prefetched if read.table in kept}
        used = {k: fields[k] for k in [*before.values(), *(k for _, k in after), *tables.values()]}

        def run(places: dict[int, InMemory]) -> None:
            values = shared | {name: places[k] for name, k in before.items()}
            if not stage.is_wide:
                values |= {
                    x: self._within(values[x], self._limits[x]) for x in before if x in self._limits
                }
            outputs, homes = [name for name, _ in after], [places[k] for _, k in after]
            self._scope(widened).run(stage.equations, values, outputs, homes)
            values |= {x: places[k] for x, k in after if not isinstance(x, Literal)}
            values |= {x: places[k] for x, k in tables.items()}
            for read in stage.prefetched:
                self._prefetch(read, values)

        if stage.is_wide:
            run({k: field.of_all(code, start, self._seeds) for k, (field, start) in used.items()})
            return
        with code.loop(0, active) as count:
            # Or LLVM would advance a pointer for each field, and run out of registers.
            seed = count.hidden() if isinstance(count, Vector) else count
            run({k: field.at(code, start, seed) for k, (field, start) in used.items()})

    def _prefetch(self, read: FarRead, values: Values) -> None:
        table, code = values[read.table], self.code
        starts = [code.known(x) if isinstance(x, int) else values[x] for x in read.starts]
        is_read = code.constant(True)
        if read.branch:
            is_read = values[read.branch[0]].whole().equals(read.branch[1])
        for case in code.cases(is_read.converted(np.int32), 2):
            if case and isinstance(table, InMemory):
                table.prefetch(views.clamped_corner(starts, table.shape, read.sizes), read.sizes)

    def _within(self, index: Value, limit: int) -> Value:
        """Tell LLVM that an earlier stage has clamped an index."""
        index = index.detached()
        self.code.call("llvm.assume", None, index.whole() <= limit)
        return index

    def _scope(self, widened: Shape) -> Scope:
        return Scope(self.code, partial(rules.apply, widened=widened))
