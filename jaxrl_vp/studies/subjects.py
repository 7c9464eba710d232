"""What a study is about: the paper's model, learners and policy, or a user's own."""

from typing import Any

from jaxrl_vp import exact, policies, problems
from jaxrl_vp.analysis import Findings, Quantity
from jaxrl_vp.errors import InputError
from jaxrl_vp.exact.arguments import check_fully_observed
from jaxrl_vp.learners import published
from jaxrl_vp.model import Model


def model_or(model: Model | None, papers: str) -> Model:
    if model is None:
        return problems.load(papers)
    if not isinstance(model, Model):
        raise InputError(
            f"a study needs a finite Model, from `problems.load`, `read_model` or `Model."
            f"from_arrays`, not a {type(model).__name__}"
        )
    return model


def without_durations(model: Model, algorithms: str) -> Model:
    if model.has_durations:
        raise InputError(f"model {model.name!r} has durations, which {algorithms} cannot see")
    return model


def printed_learners(model: Model, discount: float) -> dict[str, Any]:
    """A-1 and A-2. The reference must recur, so it is in the state that is visited most."""
    check_fully_observed(without_durations(model, "A-1 and A-2"))
    state = int(exact.evaluate(model, model.uniform_policy).time_share.argmax())
    action = int(model.allowed[state].argmax())
    return {
        "A-1": published.A1(discount),
        "A-2": published.A2(reference_state=state, reference_action=action),
    }


def policy_or_papers(model: Model | None, policy: Any) -> Any:
    """On `three-state` the default is a softmax of its features, and on other models a table."""
    if model is None and policy is None:
        return policies.Softmax(features=problems.features("three-state"))
    return policy


def amount(point: Findings, name: str) -> Quantity:
    """Look up a quantity by the name that it has in a model of rewards."""
    return point[f"{name} cost" if point.has_costs else name]
