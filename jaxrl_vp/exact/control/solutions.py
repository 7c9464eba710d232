"""What the solvers return."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np

from jaxrl_vp.exact.chains.evaluation import Evaluation
from jaxrl_vp.exact.control.totals import start_total
from jaxrl_vp.exact.display import Tabular, frame, json_safe
from jaxrl_vp.model import Model

if TYPE_CHECKING:
    import pandas as pd


@dataclass(frozen=True, eq=False, repr=False)
class _PolicyAnswer(Tabular):
    model: Model
    policy: np.ndarray  # action indices (S,)
    note: str | None

    _keys: ClassVar[tuple[str, ...]]

    @property
    def actions(self) -> dict[str, str]:
        """The policy as labels, in a form that `evaluate` takes."""
        labels = self.model.labels
        return {s: labels.actions[a] for s, a in zip(labels.states, self.policy, strict=True)}

    def to_dict(self) -> dict[str, Any]:
        """The attributes as JSON values. Amounts are rewards, even if the model has costs."""
        values = {key: json_safe(getattr(self, key)) for key in ("policy", *self._keys)}
        return values | {"actions": self.actions, "costs": self.model.costs, "note": self.note}

    def _frame(self, **columns: Any) -> "pd.DataFrame":
        return frame(state=self.model.labels.states, action=self.actions.values(), **columns)


@dataclass(frozen=True, eq=False, repr=False)
class PolicyRates(_PolicyAnswer):
    """A policy with its long-run rates per unit of time, from the start distribution."""

    evaluation: Evaluation

    _keys: ClassVar[tuple[str, ...]] = ("mean", "variance", "total_variance", "time_share")

    @property
    def mean(self) -> float:
        return float(self.evaluation.mean)

    @property
    def variance(self) -> float:
        return float(self.evaluation.variance)

    @property
    def total_variance(self) -> float:
        return float(self.evaluation.total_variance)

    @property
    def time_share(self) -> np.ndarray:
        return self.evaluation.time_share

    def to_frame(self) -> "pd.DataFrame":
        """A row for each state: its label, its action's label and its share of time."""
        return self._frame(time_share=self.time_share)


@dataclass(frozen=True, eq=False, repr=False)
class Solution(PolicyRates):
    """A policy whose Q-values solve the variance-penalized Bellman equation."""

    penalty: float
    q: np.ndarray  # (S, A); NaN at barred actions; the policy's own have a long-run mean of 0

    _keys = ("penalty", "score", *PolicyRates._keys, "q")

    @property
    def score(self) -> float:
        return self.mean - self.penalty * self.variance

    def heading(self) -> str:
        amounts = self.listed(mean=self.mean, variance=self.variance, score=self.score)
        return f"{self.model.name} at penalty {self.penalty:g}: {amounts}"


@dataclass(frozen=True, eq=False, repr=False)
class DiscountedSolution(_PolicyAnswer):
    """A policy with the best discounted value from every state; at 1, the best expected total."""

    discount: float
    values: np.ndarray
    q: np.ndarray  # (S, A); NaN at barred actions
    time_share: np.ndarray  # of the discounted time, from the start distribution

    _keys = ("discount", "values", "start_value", "time_share", "q")

    @property
    def start_value(self) -> float:
        return float(start_total(self.model.start, self.values))

    @property
    def score(self) -> float:
        """The same as `start_value`."""
        return self.start_value

    def heading(self) -> str:
        amounts = self.listed(start_value=self.start_value)
        return f"{self.model.name} at discount {self.discount:.15g}: {amounts}"

    def to_frame(self) -> "pd.DataFrame":
        """A row for each state: its label, its action's label, its value and its share of time."""
        return self._frame(**self.shown(value=self.values), time_share=self.time_share)
