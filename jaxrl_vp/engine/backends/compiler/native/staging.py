"""Cut a step into stages, each of which a group of seeds finishes before the next begins.

A step is one long chain of results that wait for each other, and a processor sees too little of it
at once to start on the next seed. In a short stage it overlaps many. A read that is likely to miss
the cache is prefetched in an earlier stage. And a stage of arithmetic on scalars is done for the
whole group in one vector.
"""

from collections.abc import Sequence
from typing import NamedTuple

from jaxrl_vp.engine.backends.compiler.jaxprs import Equation
from jaxrl_vp.engine.backends.compiler.native import ordering
from jaxrl_vp.engine.backends.compiler.native.prefetching import FarRead, far_reads
from jaxrl_vp.engine.backends.compiler.native.rules.elementwise import FROM_LIBRARY
from jaxrl_vp.engine.backends.compiler.phases import Phases
from jaxrl_vp.engine.backends.compiler.primitives import ELEMENTWISE

_INSTRUCTIONS = dict.fromkeys(["erf_inv", "exp", "expm1", "log", "log1p", "logistic", "tanh"], 30)
_INSTRUCTIONS |= dict.fromkeys(["random_bits", "random_fold_in"], 70)
_INSTRUCTIONS |= dict.fromkeys(["div", "rsqrt", "sqrt"], 4)
STAGE_INSTRUCTIONS = 8  # that another loop over the seeds costs each of them


class Stage(NamedTuple):
    """Equations that run for all seeds at once if `is_wide`, and else for one after another."""

    is_wide: bool
    equations: list[Equation]
    prefetched: Sequence[FarRead] = ()  # for a later stage


def staged(phases: Phases) -> list[Stage]:
    """Return stages in their order. The last is not wide, and may be empty."""
    plan = _Staging(phases)
    while poor := plan.not_worth_widening():
        plan.wide -= poor
    levels, prefetches = plan.final_levels()
    stages = [
        Stage(
            level % 2 == 0,
            [each for each, own in zip(plan.equations, levels, strict=True) if own == level],
            [read for read, own in prefetches if own == level],
        )
        for level in range((max(levels, default=0) | 1) + 1)
    ]
    return [each for each in stages[:-1] if each.equations or each.prefetched] + stages[-1:]


def is_scalar_arithmetic(equation: Equation) -> bool:
    """Say whether an equation is on scalars, and a vector would do it for many at once."""
    name, atoms = equation.primitive.name, [*equation.invars, *equation.outvars]
    is_known = name in ELEMENTWISE or name in _INSTRUCTIONS or name == "bitcast_convert_type"
    return is_known and name not in FROM_LIBRARY and not any(each.aval.shape for each in atoms)


class _Staging:
    """Gives each equation a level, which is even for a wide stage. Sets hold their positions."""

    def __init__(self, phases: Phases) -> None:
        self.equations = equations = ordering.reads_before_writes(phases.each_step)
        precedence = enumerate(ordering.precedence(equations))
        self._waits_for = [{each for each in awaited if each < k} for k, awaited in precedence]
        self.wide = {k for k, each in enumerate(equations) if is_scalar_arithmetic(each)}
        self._makers = {name: k for k, each in enumerate(equations) for name in each.outvars}
        self._far = far_reads(equations, phases)

    def final_levels(self) -> tuple[list[int], list[tuple[FarRead, int]]]:
        """Put off all that is not wide, so that few values must be passed on.

        Also return the level of each prefetch, which is as early as can be.
        """
        levels = self._earliest_levels()
        prefetches = [(x, self._known_at(x, levels)) for reads in self._far for x in reads]
        latest = [max(levels, default=0) | 1] * len(levels)
        for read, level in prefetches:
            for earlier in self._needed_for(read):
                latest[earlier] = min(latest[earlier], level)
        for k in reversed(range(len(levels))):
            if k not in self.wide:
                levels[k] = latest[k] - 1 | 1
            for earlier in self._waits_for[k]:
                latest[earlier] = min(latest[earlier], levels[k])
        return levels, prefetches

    def not_worth_widening(self) -> set[int]:
        """Find wide equations that save fewer instructions than it takes to pass values on."""
        levels, waits_for = self._earliest_levels(), self._waits_for
        exported = set().union(*(each for k, each in enumerate(waits_for) if k not in self.wide))
        poor: set[int] = set()
        savings: dict[int, int] = {}
        for clump in self._clumps(levels):
            imported = set().union(*(waits_for[k] for k in clump)) - self.wide
            saved = sum(_INSTRUCTIONS.get(self.equations[k].primitive.name, 1) for k in clump)
            saved -= len(imported) + len(clump & exported)
            poor |= clump if saved <= 0 else set()
            savings[levels[min(clump)]] = savings.get(levels[min(clump)], 0) + saved
        weak = [level for level in sorted(savings) if level and savings[level] < STAGE_INSTRUCTIONS]
        return poor or {k for k in self.wide if levels[k] in weak[:1]}

    def _earliest_levels(self) -> list[int]:
        levels: list[int] = []
        for k, awaited in enumerate(self._waits_for):
            prefetched = (self._known_at(x, levels) + 2 for x in self._far[k] if not x.is_next)
            level = max([*(levels[each] for each in awaited), *prefetched], default=0)
            levels.append(level + level % 2 if k in self.wide else level | 1)
        return levels

    def _known_at(self, read: FarRead, levels: list[int]) -> int:
        return max((levels[k] for k in self._needed_for(read)), default=0) | 1

    def _needed_for(self, read: FarRead) -> list[int]:
        return [self._makers[each] for each in read.variables if each in self._makers]

    def _clumps(self, levels: list[int]) -> list[set[int]]:
        """Return the sets of wide equations of one level that pass values to each other."""
        clumps = {k: {k} for k in self.wide}
        for k in sorted(self.wide):
            for earlier in self._waits_for[k]:
                if levels[earlier] == levels[k] and clumps[earlier] is not clumps[k]:
                    joined = clumps[earlier] | clumps[k]
                    clumps.update(dict.fromkeys(joined, joined))
        return list({id(each): each for each in clumps.values()}.values())
