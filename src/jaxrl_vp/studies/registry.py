"""The studies by name. A module is named for its place in a paper, its function for the topic."""

from importlib import import_module
from typing import TYPE_CHECKING, Any, NamedTuple

from jaxrl_vp.errors import InputError, unknown_name

if TYPE_CHECKING:
    from jaxrl_vp.studies.conclusion import Conclusion


class Entry(NamedTuple):
    name: str
    module: str
    summary: str
    by_default: bool = True

    @property
    def function(self) -> str:
        """Its name in `studies`."""
        return self.name.replace("-", "_")


STUDIES = (
    Entry("q-values", "table_1", "Gosavi's Table 1: printed, exact and learned Q-values"),
    Entry("q-paths", "algorithms_a", "A-1 and A-2 against their mean ODE"),
    Entry("policy-scores", "table_2", "Gosavi's Table 2, and the misprint in Example II"),
    Entry("risk-learners", "algorithms_b", "B-1 and B-2 as printed, beside VariancePenalizedQ"),
    Entry("false-solutions", "equation_3", "False solutions of Gosavi's equation (3)"),
    Entry("td-counterexample", "section_2", "The TD(1) counter-example, beside OLPOMDP"),
    Entry("bias-variance", "theorem_5", "Bias and variance of the gradient estimate against beta"),
    Entry("wrong-direction", "equation_6", "The direction of the gradient estimate against beta"),
    Entry("parameter-paths", "theorem_6", "OLPOMDP's parameters against the ODE of Theorem 6"),
    Entry(
        "neural-networks", "conjecture", "Does model building steady a network?", by_default=False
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
