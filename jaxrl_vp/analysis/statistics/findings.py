"""What is found at one point of a sweep."""

from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from jaxrl_vp.analysis.statistics.intervals import Verdict, worst
from jaxrl_vp.analysis.statistics.names import as_cost_name
from jaxrl_vp.analysis.statistics.quantities import Quantity, Settings, summarise
from jaxrl_vp.analysis.statistics.series import Series
from jaxrl_vp.envs.regulator import Regulator
from jaxrl_vp.errors import InputError, unknown_name
from jaxrl_vp.model.costs import as_cost
from jaxrl_vp.results import Case


class MeanPath(NamedTuple):
    """Seeds held against the solution of their mean ODE, which is the quantity's `exact`."""

    quantity: Quantity
    clock: str
    times: np.ndarray  # of the quantity's steps

    @property
    def gap(self) -> float:
        """The largest distance of the seeds' mean from the solution, over its largest norm."""
        parts = self.quantity.bias.estimate, self.quantity.exact
        gap, size = (np.linalg.norm(each, axis=1).max() for each in parts)
        return float(gap / size) if size else np.nan


@dataclass(eq=False, repr=False)
class Findings:
    """Quantities by name, with what a reader must know to interpret them.

    Attributes:
        coords: The labels of the learner, the model and the grid point, where there are several.
        answer: The name of the quantity that says how good the learned policies are.
        stakes: The scale of regret: what learning can gain, at most the spread of the rewards.
        is_bound: The optimum may be out of this learner's reach, as in a POMDP.
        choices: For each observation, the optimal action and the one that seeds chose most.
        overflowed: The seeds whose last estimates are not finite.
        path: The seeds against their mean ODE, where the learner has one.
    """

    case: Case
    settings: Settings
    coords: dict[str, Any]
    quantities: dict[str, Quantity] = field(default_factory=dict)
    answer: str | None = None
    stakes: float = np.nan
    is_bound: bool = False
    choices: pd.DataFrame | None = None
    overflowed: list[int] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    path: MeanPath | None = None

    @property
    def verdict(self) -> Verdict | None:
        if self.overflowed:
            return "fail"
        return worst(quantity.verdict for quantity in self.quantities.values())

    @property
    def has_costs(self) -> bool:
        problem = self.case.problem
        return isinstance(problem, Regulator) or bool(getattr(problem, "costs", False))

    def exact_label(self, name: str) -> str:
        """What to call the exact value of a quantity."""
        if name not in (self.answer, "regret"):
            return "exact"
        return "bound" if self.is_bound else "optimum"

    def count_overflowed(self, score: Series) -> None:
        """Count as overflowed the seeds whose last policy has no finite score."""
        lost = self.case.final["seed"].values[np.isnan(score.values[-1, 0])]
        self.overflowed = sorted({*self.overflowed, *lost.tolist()})

    def note(self, text: str) -> None:
        if text not in self.notes:
            self.notes.append(text)

    def add(self, quantity: Quantity) -> Quantity:
        self.quantities[quantity.name] = quantity
        return quantity

    def hold(self, name: str, series: Series, exact: Any = np.nan, scale: Any = np.nan) -> Quantity:
        """Summarise a series against its exact value, and keep the quantity."""
        return self.add(summarise(name, series, self.settings, exact, scale))

    def hold_amount(
        self, owner: str, name: str, series: Series, exact: Any = np.nan, scale: Any = np.nan
    ) -> Quantity:
        """As `hold`, for an amount of reward, which a cost model shows as a cost."""
        if self.has_costs:
            series, exact = series.with_values(as_cost(name, series.values)), as_cost(name, exact)
            name = as_cost_name(name)
        return self.hold(f"{owner} {name}".strip(), series, exact, scale)

    def __getitem__(self, name: str) -> Quantity:
        if name not in self.quantities:
            raise InputError(unknown_name("quantity", name, self.quantities))
        return self.quantities[name]

    def __repr__(self) -> str:
        return f"<Findings at {self.coords}: {', '.join(self.quantities)}>"
