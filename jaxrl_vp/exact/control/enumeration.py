"""Every deterministic policy of a small model, scored, as in Gosavi's Table 2."""

import math
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from jaxrl_vp.errors import ModelError, check_penalty
from jaxrl_vp.exact.arguments import check_model
from jaxrl_vp.exact.chains.evaluation import long_run
from jaxrl_vp.exact.chains.process import Process
from jaxrl_vp.exact.display import Tabular, frame, policy_labels
from jaxrl_vp.exact.notes import long_run_note
from jaxrl_vp.model import Model

if TYPE_CHECKING:
    import pandas as pd

ENUMERATION_LIMIT = 10**8  # policies times the square of the states, or of 10 if there are fewer


@dataclass(frozen=True, eq=False, repr=False)
class Enumeration(Tabular):
    """All deterministic memoryless policies. The last observation's action changes fastest."""

    model: Model
    penalty: float
    policies: np.ndarray  # action indices (policies, O)
    mean: np.ndarray
    variance: np.ndarray
    note: str | None

    @property
    def score(self) -> np.ndarray:
        return self.mean - self.penalty * self.variance

    @property
    def best_policy(self) -> np.ndarray:
        return self.policies[self.score.argmax()]

    def heading(self) -> str:
        return f"{self.model.name} at penalty {self.penalty:g}: {len(self.policies):,} policies"

    def to_frame(self) -> "pd.DataFrame":
        amounts = self.shown(mean=self.mean, variance=self.variance, score=self.score)
        return frame(policy=policy_labels(self.model, self.policies), **amounts)


def can_enumerate(model: Model) -> bool:
    size = max(len(model.sightings[0]), 10) ** 2
    return math.prod(model.allowed_by_observation.sum(axis=1).tolist()) * size <= ENUMERATION_LIMIT


def enumerate_policies(model: Model, penalty: float = 0.0) -> Enumeration:
    """Score every deterministic memoryless policy of an MDP, SMDP or POMDP.

    The limit is 1,000,000 policies for up to 10 states, and 10^8 / states^2 for more. In a POMDP
    each (state, observation) counts as a state, and a randomised policy may beat all of these.
    """
    check_model(model)
    penalty = check_penalty(penalty)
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

    def tables(batch: slice) -> np.ndarray:
        return 1.0 * (policies[batch, :, None] == np.arange(model.n_actions))

    mean, variance, _ = long_run(model, Process.of(model), len(policies), tables)
    note = long_run_note(model, policies[(mean - penalty * variance).argmax()], "The best policy")
    return Enumeration(model, penalty, policies, mean, variance, note)
