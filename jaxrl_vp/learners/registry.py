"""The learners by their command-line names."""

import inspect
from typing import Any, NamedTuple

from jaxrl_vp import learners
from jaxrl_vp.errors import InputError, unknown_name

# Each is a dataclass whose fields all have defaults. Its docstring starts with its summary.
LEARNERS: dict[str, type] = {
    "variance-penalized-q": learners.VariancePenalizedQ,
    "model-building-q": learners.ModelBuildingQ,
    "actor-critic": learners.ActorCritic,
    "olpomdp": learners.OLPOMDP,
    "gpomdp": learners.GPOMDP,
    "q-learning": learners.QLearning,
    "rvi-q": learners.RVIQ,
    "differential-q": learners.DifferentialQ,
    "relaxed-smart": learners.RelaxedSMART,
    "certainty-equivalence": learners.CertaintyEquivalence,
    "neural-model-building-q": learners.NeuralModelBuildingQ,
    "neural-q": learners.NeuralQ,
    "linear-td": learners.LinearTD,
    "published-a1": learners.published.A1,
    "published-a2": learners.published.A2,
    "published-b1": learners.published.B1,
    "published-b2": learners.published.B2,
    "published-olpomdp": learners.published.OLPOMDP,
}


class LearnerEntry(NamedTuple):
    """A learner as `jaxrl-vp list` shows it."""

    name: str
    summary: str
    settings: dict[str, Any]  # with their defaults


def lookup(name: str) -> type:
    """Return the class of a named learner."""
    if name not in LEARNERS:
        raise InputError(unknown_name("learner", name, LEARNERS))
    return LEARNERS[name]


def names() -> list[str]:
    """Return the learners' command-line names."""
    return list(LEARNERS)


def catalogue() -> list[LearnerEntry]:
    """Return every named learner with its summary and default settings."""
    return [
        LearnerEntry(name, (inspect.getdoc(kind) or "").partition("\n")[0], vars(kind()))
        for name, kind in LEARNERS.items()
    ]
