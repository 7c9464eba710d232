"""Where each value of a seed lies from one stage of a step to the next."""

from typing import Any, NamedTuple

from jaxrl_vp.engine.backends.compiler import jaxprs
from jaxrl_vp.engine.backends.compiler.jaxprs import Equation
from jaxrl_vp.engine.backends.compiler.native import arrays, ordering
from jaxrl_vp.engine.backends.compiler.native.staging import Stage, staged
from jaxrl_vp.engine.backends.compiler.phases import Phases

_MOST_PASSED = 2048  # bytes of each seed; copying more would cost what the stages gain


class Move(NamedTuple):
    """A stage, with the field that holds each variable before it and each output after it."""

    stage: Stage
    before: dict[Any, int]
    after: list[tuple[Any, int]]


class StepMoves(NamedTuple):
    """A whole step. Its fields are the origin, the carry, and then the passed variables."""

    moves: list[Move]
    passed: list[Any]


def in_one_stage(phases: Phases, is_wide: bool) -> StepMoves:
    """Run the whole step for a seed, or for all seeds at once, before anything else."""
    return _placed([Stage(is_wide, phases.each_step)], phases)


def in_stages(phases: Phases) -> StepMoves:
    """Cut the step of one seed into stages, unless they would pass on large arrays."""
    step = _placed(staged(phases), phases)
    is_light = sum(arrays.byte_count(each.aval) for each in step.passed) <= _MOST_PASSED
    return step if is_light else in_one_stage(phases, is_wide=False)


def _placed(stages: list[Stage], phases: Phases) -> StepMoves:
    """Give a field to each variable that outlasts a stage: its home if that is free."""
    kept, outputs = [phases.origin, *phases.carry], [phases.origin, *phases.outputs]
    homes = _homes([each for stage in stages for each in stage.equations], kept, outputs)
    step, places = StepMoves([], []), {name: k for k, name in enumerate(kept)}
    for number, stage in enumerate(stages[:-1]):
        later = (x for each in stages[number + 1 :] for eq in each.equations for x in eq.invars)
        needed = set(jaxprs.variables([*later, *outputs]))
        after = {name: k for name, k in places.items() if name in needed}
        for name in (x for equation in stage.equations for x in equation.outvars if x in needed):
            if name in homes and homes[name] not in after.values():
                after[name] = homes[name]
            else:
                after[name] = len(kept) + len(step.passed)
                step.passed.append(name)
        step.moves.append(Move(stage, places, list(after.items())))
        places = after
    step.moves.append(Move(stages[-1], places, [(name, k) for k, name in enumerate(outputs)]))
    return step


def _homes(equations: list[Equation], kept: list[Any], outputs: list[Any]) -> dict[Any, int]:
    """A table stays in its field as it is written to, and an output belongs in its own."""
    homes = {name: k for k, name in enumerate(kept)}
    for equation in equations:
        for result, operand in ordering.overwritten(equation).items():
            for name in jaxprs.variables([equation.invars[operand]]):
                if name in homes:
                    homes[equation.outvars[result]] = homes[name]
    return {
        name: k for k, output in enumerate(outputs) for name in jaxprs.variables([output])
    } | homes
