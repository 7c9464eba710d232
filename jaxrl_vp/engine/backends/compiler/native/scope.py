"""The arrays of a program that are still needed, and which memory it may write over.

A write is always in place. Any array that still reads the old entries is moved away first, which
`ordering` makes rare.
"""

from collections import Counter
from collections.abc import Callable, Sequence
from typing import Any

from jax.extend.core import ClosedJaxpr, Literal

from jaxrl_vp.engine.backends.compiler import jaxprs
from jaxrl_vp.engine.backends.compiler.jaxprs import Equation
from jaxrl_vp.engine.backends.compiler.native import arrays
from jaxrl_vp.engine.backends.compiler.native.arrays import (
    Deferred,
    InMemory,
    InRegisters,
    Value,
    Workspace,
)
from jaxrl_vp.engine.backends.compiler.native.ordering import overwritten, reads_before_writes

_DEEPEST = 40  # deferred operations in a chain, each of which takes a few of Python's frames

Apply = Callable[["Scope", Equation, list[Value]], Sequence[Value]]


class Scope:
    """Writes the code of one program: the whole step, a branch, or the body of a loop."""

    def __init__(self, code: Workspace, apply: Apply) -> None:
        self.code, self._apply = code, apply
        self._values: dict[Any, Value] = {}
        self._scalars: dict[Any, Value] = {}  # as first loaded: LLVM would after each write again
        self._borrowed: frozenset[arrays.Buffer] = frozenset()

    def call(
        self, program: ClosedJaxpr, inputs: Sequence[Value], homes: Sequence[InMemory] = ()
    ) -> list[Value]:
        """Run a program inside this one. See `run`."""
        values = {name: self.code.known(x) for name, x in jaxprs.constants(program).items()}
        values |= zip(program.jaxpr.invars, inputs, strict=True)
        return self.run(jaxprs.live_equations(program), values, program.jaxpr.outvars, homes)

    def run(
        self,
        equations: list[Equation],
        values: dict[Any, Value],
        outputs: Sequence[Any],
        homes: Sequence[InMemory] = (),
    ) -> list[Value]:
        """Run equations in a scope of their own, and return the outputs.

        The first outputs are left in `homes`. No other memory of the inputs is written to.
        """
        inner = Scope(self.code, self._apply)
        inner._borrowed = arrays.reads(values.values()) - arrays.reads(homes)
        return inner._run(reads_before_writes(equations), values, outputs, homes)

    def owns(self, value: Value) -> bool:
        """Say whether an array is in memory that this program may write over."""
        if not isinstance(value, InMemory):
            return False
        return not value.buffer.is_constant and value.buffer not in self._borrowed

    def still_reads(self, value: Value) -> bool:
        """Say whether anything after this equation needs what is in an array's memory."""
        return bool(value.reads & arrays.reads(self._values.values()))

    def claim(self, value: Value, others: list[Value]) -> InMemory:
        """Return an array in memory that nothing else reads. `others` may be replaced for that."""
        if not (isinstance(value, InMemory) and self.owns(value)):
            return value.copied()
        for name, each in self._values.items():
            if value.buffer in each.reads:
                self._values[name] = each.detached()
        others[:] = [each.detached() if value.buffer in each.reads else each for each in others]
        return value

    def _run(
        self,
        equations: list[Equation],
        values: dict[Any, Value],
        outputs: Sequence[Any],
        homes: Sequence[InMemory],
    ) -> list[Value]:
        uses = Counter(
            jaxprs.variables([*(x for each in equations for x in each.invars), *outputs])
        )
        pairs = zip(outputs, homes, strict=False)
        home_of = {output: home for output, home in pairs if not isinstance(output, Literal)}
        self._values = {name: value for name, value in values.items() if uses[name]}
        for equation in equations:
            names = jaxprs.variables(equation.invars)
            for name in names:
                value = self._values[name]
                is_shared = isinstance(value, Deferred) and value.computes and uses[name] > 1
                if is_shared or (isinstance(value, Deferred) and value.depth > _DEEPEST):
                    del self._values[name]
                    self._values[name] = self._stored(value, home_of.get(name))
            in_place = overwritten(equation).values()  # so a loop that is skipped moves nothing
            operands = [
                self._read(atom) if k in in_place else self._operand(atom)
                for k, atom in enumerate(equation.invars)
            ]
            for name in names:
                uses[name] -= 1
                if not uses[name]:
                    del self._values[name]
            results = zip(equation.outvars, self._apply(self, equation, operands), strict=True)
            self._values.update((name, result) for name, result in results if uses[name])
            for name in equation.outvars:
                if name in home_of and uses[name] == 1:
                    self._retire(name, home_of[name])
        return _moved([self._read(atom) for atom in outputs], homes)

    def _retire(self, output: Any, home: InMemory) -> None:
        """Store a vector that no equation reads, if its place is free, to free its registers."""
        value = self._values[output]
        if isinstance(value, InRegisters) and value.size > 1 and not self.still_reads(home):
            self._values[output] = home.filled(value)

    def _stored(self, value: Value, home: InMemory | None) -> InMemory:
        """Compute an array, straight into its final place if that is free."""
        if home is None or self.still_reads(home):
            return value.copied()
        return home.filled(value) if arrays.can_replace(value, home) else value.copied()

    def _operand(self, atom: Any) -> Value:
        value = self._read(atom)
        if value.shape or not isinstance(value, InMemory):
            return value
        if atom not in self._scalars:
            self._scalars[atom] = value.detached()
        return self._scalars[atom]

    def _read(self, atom: Any) -> Value:
        if isinstance(atom, Literal):
            return self.code.known(jaxprs.literal_array(atom))
        return self._values[atom]


def _moved(values: list[Value], homes: Sequence[InMemory]) -> list[Value]:
    """Put the first arrays in their homes, as if all at once."""
    for k, home in enumerate(homes):
        value = values[k]
        if isinstance(value, InMemory) and value.buffer is home.buffer:
            continue
        for later in range(k + 1, len(values)):
            if home.buffer in values[later].reads:
                values[later] = values[later].detached()
        values[k] = home.filled(value if arrays.can_replace(value, home) else value.detached())
    return values
