"""The names that `compare` gives its own quantities, which no learner's estimate may take."""

from collections.abc import Container

from jaxrl_vp.model.costs import cost_name


def as_cost_name(amount: str) -> str:
    return cost_name(amount).replace("_", " ")


def _spellings(owner: str, *amounts: str) -> set[str]:
    return {f"{owner} {name}".strip() for each in amounts for name in (each, as_cost_name(each))}


RATES = "score", "mean", "variance"
SHARES = {"share optimal", "share near-optimal"}
OF_POLICIES = _spellings("policy", *RATES, "value") | SHARES | {"regret"}
PATHS = _spellings("path of", "q", "params")
Q_VALUES = _spellings("", "q")
SECOND_READINGS = PATHS | {"true gradient", "end point"}  # of an estimate that has another row
_RESERVED = OF_POLICIES | SECOND_READINGS | {*RATES, "q cost", "gradient norm", "improvement"}


def free_name(estimate: str, taken: Container[str]) -> str:
    """Put "own" before the name of a learner's estimate until it cannot be mistaken."""
    while estimate in _RESERVED or estimate in taken:
        estimate = f"own {estimate}"
    return estimate
