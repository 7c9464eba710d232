"""The learners by their command-line names."""

import inspect
import math
from typing import Any, NamedTuple

from jaxrl_vp import learners
from jaxrl_vp.errors import InputError, unknown_name
from jaxrl_vp.protocols import Spec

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
_MOST_COUNTED, _MOST_TABULATED = 50_000, 1_000_000  # observations times actions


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


def recommended(spec: Spec, is_partially_observed: bool = False) -> tuple[str, str]:
    """Return the name of the learner for a problem, by the manual's table, and the reason."""
    if is_partially_observed:
        return "olpomdp", "the state is only partly observed"
    if not spec.is_finite or math.prod(spec.table_shape) > _MOST_TABULATED:
        return "actor-critic", "the problem is too large for a table"
    if math.prod(spec.table_shape) > _MOST_COUNTED:
        return "variance-penalized-q", "the problem is too large to count its transitions"
    return "certainty-equivalence", "the problem fits in a table"


def names() -> list[str]:
    """Return the learners' command-line names."""
    return list(LEARNERS)


def catalogue() -> list[LearnerEntry]:
    """Return every named learner with its summary and default settings."""
    return [
        LearnerEntry(name, (inspect.getdoc(kind) or "").partition("\n")[0], vars(kind()))
        for name, kind in LEARNERS.items()
    ]
