"""What a study is about: the paper's model, learners and policy, or a user's own."""

from typing import Any

from jaxrl_vp import exact, policies, problems
from jaxrl_vp.analysis import Findings, Quantity
from jaxrl_vp.errors import InputError
from jaxrl_vp.exact.arguments import check_fully_observed
from jaxrl_vp.learners import published
from jaxrl_vp.model import Model

AMOUNTS = "mean", "variance", "score"
BAND = "the mean over seeds, with a band that contains 90% of them."


def model_or(model: Model | None, papers: str) -> Model:
    """The user's model, or else the problem named `papers`."""
    if model is None:
        return problems.load(papers)
    if not isinstance(model, Model):
        sources = "from `problems.load`, `read_model` or `Model.from_arrays`"
        raise InputError(f"a study needs a finite Model, {sources}, not a {type(model).__name__}")
    return model


def without_durations(model: Model, algorithms: str) -> Model:
    """Refuse a semi-Markov model on behalf of algorithms that ignore time."""
    if model.has_durations:
        raise InputError(f"model {model.name!r} has durations, which {algorithms} cannot see")
    return model


def printed_learners(model: Model, discount: float) -> dict[str, Any]:
    """A-1 and A-2. The reference must recur, so it is in the state that is visited most."""
    check_fully_observed(without_durations(model, "A-1 and A-2"))
    state = int(exact.evaluate(model, model.uniform_policy).time_share.argmax())
    action = int(model.allowed[state].argmax())
    average = published.A2(reference_state=state, reference_action=action)
    return {"A-1": published.A1(discount), "A-2": average}


def policy_or_papers(model: Model | None, policy: Any) -> Any:
    """On `three-state` the default is a softmax of its features, and on other models a table."""
    if model is None and policy is None:
        return policies.Softmax(features=problems.features("three-state"))
    return policy


def amount(point: Findings, name: str) -> Quantity:
    """Look up a quantity by the name that it has in a model of rewards."""
    return point[f"{name} cost" if point.has_costs else name]
