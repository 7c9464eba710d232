"""What a study found, and the page of several conclusions."""

import os
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pandas as pd

from jaxrl_vp.analysis import Plot, Section, Table, write_page
from jaxrl_vp.errors import InputError, unknown_name
from jaxrl_vp.studies.registry import entry
from jaxrl_vp.support.documents import as_html, to_html, to_text

_VERDICTS = {True: "held", False: "did not hold", None: "undecided"}
_OPENINGS = {
    True: "It held that",
    False: "It did not hold that",
    None: "This run cannot tell whether",
}


@dataclass(frozen=True, eq=False, repr=False)
class Conclusion:
    """A claim, held against the numbers of one run.

    Attributes:
        name: The study's.
        claim: A clause that follows "It held that".
        criterion: A clause that follows "The claim holds if".
        held: None if the run cannot tell, as with too few seeds.
        evidence: The numbers that decided it, as a clause.
        parts: Sentences, tables and plots.
    """

    name: str
    claim: str
    criterion: str
    held: bool | None
    evidence: str
    parts: Sequence[str | Table | Plot]

    @property
    def title(self) -> str:
        return entry(self.name).summary

    @property
    def sentence(self) -> str:
        return f"{_OPENINGS[self.held]} {self.claim}: {self.evidence}."

    @property
    def tables(self) -> dict[str, pd.DataFrame]:
        return {part.name: part.frame for part in self.parts if isinstance(part, Table)}

    @property
    def plots(self) -> dict[str, Plot]:
        return {part.name: part for part in self.parts if isinstance(part, Plot)}

    def plot(self, name: str, ax: Any = None) -> Any:
        """Draw one of `plots` on Matplotlib axes, or on a new figure. Return the axes."""
        from jaxrl_vp.analysis.plots import axes

        if name not in self.plots:
            raise InputError(unknown_name("plot", name, self.plots))
        self.plots[name].draw(ax := axes(ax))
        return ax

    def section(self) -> Section:
        return Section(self.title, [self.sentence, self._criterion(), *self.parts])

    def __repr__(self) -> str:
        return f"{self.title}\n{'=' * len(self.title)}\n{to_text(self._without_plots())}"

    def _repr_html_(self) -> str:
        return f"<h3>{as_html(self.title)}</h3>{to_html(self._without_plots())}"

    def _criterion(self) -> str:
        return f"Criterion: the claim holds if {self.criterion}."

    def _without_plots(self) -> list[str | Table]:
        shown = [part for part in self.parts if not isinstance(part, Plot)]
        return [*shown, self._criterion(), self.sentence]


def write_conclusions(conclusions: Iterable[Conclusion], folder: str | os.PathLike[str]) -> Path:
    """Write report.html, with its figures and tables beside it. Return the page's path."""
    conclusions = list(conclusions)
    if not conclusions or not all(isinstance(each, Conclusion) for each in conclusions):
        raise InputError("write_conclusions takes a list of one or more conclusions of studies")
    rows = [(each.name, _VERDICTS[each.held], each.claim) for each in conclusions]
    verdicts = Table("verdicts", pd.DataFrame(rows, columns=["study", "verdict", "claim"]))
    about = (
        "The papers are Gosavi's \"Reinforcement learning for model building and variance-"
        'penalized control" and Bartlett and Baxter\'s "Stochastic optimization of controlled '
        'partially observable Markov decision processes". Each verdict was decided from the '
        "numbers of this run, by the criterion that its section states."
    )
    sections = [Section("Verdicts", [verdicts, about]), *(each.section() for each in conclusions)]
    return write_page(folder, "Two papers, recomputed", sections)
