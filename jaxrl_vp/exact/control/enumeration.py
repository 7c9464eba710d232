"""Every deterministic policy of a small model, scored, as in Gosavi's Table 2."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from jaxrl_vp.errors import ModelError, check_penalty
from jaxrl_vp.exact.arguments import check_model
from jaxrl_vp.exact.chains.process import measure_tables
from jaxrl_vp.exact.chains.rates import LongRuns
from jaxrl_vp.exact.display import Tabular, frame, policy_labels, with_measures
from jaxrl_vp.exact.notes import long_run_note
from jaxrl_vp.exact.progress import report
from jaxrl_vp.model import Model

if TYPE_CHECKING:
    import pandas as pd

ENUMERATION_LIMIT = 10**8  # policies times the square of the states, or of 10 if there are fewer
_PART = 2**14  # policies whose frequencies are held at once


@dataclass(frozen=True, eq=False, repr=False)
class Enumeration(Tabular):
    """All deterministic memoryless policies of a model, with their long-run rates.

    Attributes:
        model: The model.
        penalty: The price of a unit of variance.
        policies: Action indices (policies, O). The last observation's action changes fastest.
        mean: Each policy's reward per unit of time.
        variance: Each policy's variance of one transition's reward, per unit of time.
        note: What the numbers alone would hide, in words, or None.
    """

    model: Model
    penalty: float
    policies: np.ndarray
    mean: np.ndarray
    variance: np.ndarray
    note: str | None

    @property
    def score(self) -> np.ndarray:
        """Each policy's mean, less the penalty times its variance."""
        return self.mean - self.penalty * self.variance

    @property
    def best_policy(self) -> np.ndarray:
        """The action indices of the policy with the best score."""
        return self.policies[self.score.argmax()]

    @cached_property
    def measures(self) -> dict[str, np.ndarray]:
        """Each policy's rate of each of the model's measures, by name."""
        tables = {name: x.ravel() for name, x in measure_tables(self.model).items()}
        parts = np.array_split(self.policies, len(self.policies) // _PART + 1) if tables else []
        runs = (LongRuns.of_actions(self.model, part) for part in parts)
        rates = [[each.frequencies @ x for x in tables.values()] for each in runs]
        return {name: np.concatenate([x[k] for x in rates]) for k, name in enumerate(tables)}

    def heading(self) -> str:
        """Return the line that is printed above the table."""
        return f"{self.model.name} at penalty {self.penalty:g}: {len(self.policies):,} policies"

    def to_frame(self) -> "pd.DataFrame":
        """Return a row for each policy, with its actions and its rates."""
        amounts = self.shown(mean=self.mean, variance=self.variance, score=self.score)
        table = frame(policy=policy_labels(self.model, self.policies), **amounts)
        return with_measures(table, self.measures)


def can_enumerate(model: Model) -> bool:
    """Say whether a model is small enough to score all its deterministic policies."""
    size = max(len(model.sightings[0]), 10) ** 2
    return math.prod(model.allowed_by_observation.sum(axis=1).tolist()) * size <= ENUMERATION_LIMIT


def enumerate_policies(model: Model, penalty: float = 0.0) -> Enumeration:
    """Score every deterministic memoryless policy of an MDP, SMDP or POMDP.

    The limit is 1,000,000 policies for up to 10 states, and 10^8 / states^2 for more. In a POMDP
    each (state, observation) counts as a state, and a randomised policy may beat all of these.

    Args:
        model: Any finite model within the limit.
        penalty: The price of a unit of variance.

    Returns:
        The policies and their rates.
    """
    check_model(model)
    penalty = check_penalty(penalty)
    policies = all_policies(model)
    runs = (LongRuns.of_actions(model, part) for part in in_parts(policies))
    mean, variance = np.hstack([(each.mean, each.variance) for each in runs])
    note = long_run_note(model, policies[(mean - penalty * variance).argmax()], "The best policy")
    return Enumeration(model, penalty, policies, mean, variance, note)


def all_policies(model: Model) -> np.ndarray:
    """Return every deterministic memoryless policy, as action indices."""
    allowed = model.allowed_by_observation
    counts = allowed.sum(axis=1)
    if not can_enumerate(model):
        raise ModelError(
            f"model {model.name!r} is too large to enumerate: it has about "
            f"10^{np.log10(counts).sum():.1f} deterministic policies, and the limit is 10^6, or "
            "10^8 / states^2 beyond 10 states. solve and frontier need no enumeration"
        )
    numbers = np.arange(counts.prod())
    policies = np.empty((len(numbers), len(counts)), int)
    for observation in reversed(range(len(counts))):
        numbers, digit = np.divmod(numbers, counts[observation])
        policies[:, observation] = np.flatnonzero(allowed[observation])[digit]
    return policies


def in_parts(policies: np.ndarray) -> Iterator[np.ndarray]:
    """Yield so few policies at a time that their frequencies fit in memory."""
    for first in range(0, len(policies), _PART):
        yield policies[first : first + _PART]
        if len(policies) > _PART:
            report(done=f"{min((first + _PART) / len(policies), 1):.0%}")
