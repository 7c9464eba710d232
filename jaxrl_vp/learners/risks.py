"""Which learner learns which objective, and the refusal that names one that can."""

import dataclasses
import functools
from typing import Any

from jaxrl_vp.errors import InputError
from jaxrl_vp.objectives import RISKS, MeanVariance, Objective, Utility, objective_from


def able_to_learn(risk: Objective) -> list[str]:
    """Name the built-in learners that take an objective as their `risk`."""
    is_utility = isinstance(risk, Utility)
    can_plan = type(risk) in RISKS or (isinstance(risk, Utility) and not risk.has_level)
    takers = {"CertaintyEquivalence": can_plan, "ActorCritic": is_utility, "OLPOMDP": is_utility}
    return [name for name, can in takers.items() if can]


def refusal(name: str, risk: Objective) -> InputError:
    """Return the error for an objective that the named learner cannot learn."""
    kind = type(risk).__name__
    if risk.discount is not None:
        return InputError(f"{kind} is not a risk: give a discount= to a learner such as QLearning")
    able = " or ".join(able_to_learn(risk))
    advice = f"Use {able}" if able else "No built-in learner can, unless it extends vp.Utility"
    return InputError(f"{name} cannot take {kind} as its risk. {advice}")


def check_utility(learner: Any) -> None:
    """Raise unless a learner's `penalty` and `risk` name one objective, which is a Utility."""
    objective = objective_from(learner.penalty, risk=learner.risk)
    if not isinstance(objective, Utility):
        raise refusal(type(learner).__name__, objective)
    objective.check()


def with_risk(learner: Any, risk: Any) -> Any:
    """Give an objective to a learner with no field `risk`: as its penalty, or else not at all."""
    field = getattr(learner, "__dataclass_fields__", {}).get("penalty")
    was_given = field and learner.penalty != field.default
    risk = objective_from(learner.penalty if was_given else 0.0, risk=risk)
    if field and type(risk) is MeanVariance:
        return dataclasses.replace(learner, penalty=risk.penalty)
    raise refusal(type(learner).__name__, risk)


def answer_risk(kind: Any) -> None:
    """Let the constructor of a learner with no field `risk` answer one as `with_risk` does."""
    construct = kind.__init__

    @functools.wraps(construct)
    def answering(self: Any, *args: Any, risk: Any = None, **settings: Any) -> None:
        construct(self, *args, **settings)
        if risk is not None:
            vars(self).update(vars(with_risk(self, risk)))

    if "risk" not in kind.__dataclass_fields__:
        kind.__init__ = answering
