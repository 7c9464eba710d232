"""What a study found, and the page of several conclusions."""

import os
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pandas as pd

from jaxrl_vp.analysis import Plot, Section, Table, plots, write_page
from jaxrl_vp.errors import InputError, unknown_name
from jaxrl_vp.studies.registry import study_named
from jaxrl_vp.support.documents import as_html, to_html, to_text

_VERDICTS = {True: "held", False: "did not hold", None: "undecided"}


@dataclass(frozen=True, eq=False, repr=False)
class Conclusion:
    """What one run of a study says about a claim. Print it to read its tables and verdict.

    Attributes:
        name: The name of the study.
        claim: The claim, as a clause that follows "It held that".
        criterion: How it was tested, as a clause that follows "The claim holds if".
        held: Whether the claim held, or None if the run cannot tell, as with too few seeds.
        evidence: The numbers that decided it, as a clause.
        parts: The study's sentences, tables and plots, in order.
    """

    name: str
    claim: str
    criterion: str
    held: bool | None
    evidence: str
    parts: Sequence[str | Table | Plot]

    @property
    def title(self) -> str:
        """The title of the study."""
        return study_named(self.name).summary

    @property
    def sentence(self) -> str:
        """The verdict, with the numbers that decided it."""
        opening = f"It {_VERDICTS[self.held]} that"
        opening = "This run cannot tell whether" if self.held is None else opening
        return f"{opening} {self.claim}: {self.evidence}."

    @property
    def tables(self) -> dict[str, pd.DataFrame]:
        """The data frame of each table, by name."""
        return {part.name: part.frame for part in self.parts if isinstance(part, Table)}

    @property
    def plots(self) -> dict[str, Plot]:
        """The figures, by name."""
        return {part.name: part for part in self.parts if isinstance(part, Plot)}

    def plot(self, name: str, ax: Any = None) -> Any:
        """Draw one of the figures.

        Args:
            name: A key of `plots`.
            ax: The Matplotlib axes to draw on. By default, those of a new figure.

        Returns:
            The axes.
        """
        if name not in self.plots:
            raise InputError(unknown_name("plot", name, self.plots))
        self.plots[name].draw(ax := plots.axes(ax))
        return ax

    def section(self) -> Section:
        """Return the conclusion as a section of a page, for `analysis.write_page`."""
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
    """Write one web page, which opens with a table of the verdicts.

    Args:
        conclusions: What one or more studies returned.
        folder: Where to write report.html, with its figures and tables as files beside it.

    Returns:
        The path of the page.
    """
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
