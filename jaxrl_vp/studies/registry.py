"""The studies by name."""

from importlib import import_module
from typing import TYPE_CHECKING, Any, NamedTuple

from jaxrl_vp.errors import InputError, unknown_name

if TYPE_CHECKING:
    from jaxrl_vp.studies.conclusion import Conclusion


class Entry(NamedTuple):
    name: str
    folder: str
    summary: str
    by_default: bool = True

    @property
    def function(self) -> str:
        """Its name in `studies`."""
        return self.name.replace("-", "_")

    @property
    def module(self) -> str:
        """Where it is defined, below `studies`."""
        return f"{self.folder}.{self.function}"


STUDIES = (
    Entry("q-values", "value_learning", "Gosavi's Table 1: printed, exact and learned Q-values"),
    Entry("q-paths", "value_learning", "A-1 and A-2 against their mean ODE"),
    Entry("policy-scores", "value_learning", "Gosavi's Table 2, and the misprint in Example II"),
    Entry("risk-learners", "value_learning", "B-1 and B-2 as printed, beside VariancePenalizedQ"),
    Entry("false-solutions", "value_learning", "False solutions of Gosavi's equation (3)"),
    Entry("td-counterexample", "policy_gradient", "The TD(1) counter-example, beside OLPOMDP"),
    Entry(
        "bias-variance",
        "policy_gradient",
        "Bias and variance of the gradient estimate against beta",
    ),
    Entry(
        "wrong-direction", "policy_gradient", "The direction of the gradient estimate against beta"
    ),
    Entry(
        "parameter-paths", "policy_gradient", "OLPOMDP's parameters against the ODE of Theorem 6"
    ),
    Entry(
        "neural-networks",
        "value_learning",
        "Does model building steady a network?",
        by_default=False,
    ),
)


def catalogue() -> list[Entry]:
    """Describe every study, without importing any."""
    return list(STUDIES)


def entry(name: str) -> Entry:
    known = {each.name: each for each in STUDIES}
    if name not in known:
        raise InputError(unknown_name("study", name, known))
    return known[name]


def run(name: str, /, **arguments: Any) -> "Conclusion":
    """Run a study: the paper's case, unless `arguments` to its function say otherwise."""
    study = entry(name)
    return getattr(import_module(f"{__package__}.{study.module}"), study.function)(**arguments)
