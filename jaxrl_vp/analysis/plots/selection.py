"""Which quantity, and which of a comparison's points and entries, a plot draws."""

from collections.abc import Sequence
from typing import Any, NamedTuple, Protocol

import numpy as np

from jaxrl_vp.analysis.plots.canvas import colours, plain
from jaxrl_vp.analysis.reports.sentences import label, number
from jaxrl_vp.analysis.statistics.findings import Findings
from jaxrl_vp.analysis.statistics.names import find_name
from jaxrl_vp.analysis.statistics.quantities import Quantity, worst_entries
from jaxrl_vp.errors import InputError

MOST_LINES = 6


class Compared(Protocol):
    """What the plots read of a `Comparison`."""

    @property
    def points(self) -> list[Findings]: ...
    @property
    def differences(self) -> list[Findings]: ...
    @property
    def baseline(self) -> str | None: ...
    @property
    def heading(self) -> str: ...


Source = Compared | Findings | Sequence[Findings]


class Line(NamedTuple):
    """One entry of a quantity at one point, and how to draw it."""

    point: Findings
    quantity: Quantity
    entry: int
    label: str
    colour: Any


def points_of(source: Source) -> list[Findings]:
    """The points of a comparison, or those that were given."""
    points = (
        list(source) if isinstance(source, list | tuple) else getattr(source, "points", [source])
    )
    if not points or not all(isinstance(point, Findings) for point in points):
        raise InputError("a plot takes what `compare` returns, or some of its points")
    return points


def having(points: list[Findings], name: str | None) -> tuple[str, list[Findings]]:
    """Return the name, by default that of the policies' score, and the points that have it."""
    known = dict.fromkeys(each for point in points for each in point.quantities)
    name = find_name(name or points[0].answer or next(iter(known), ""), known)
    return name, [point for point in points if name in point.quantities]


def exact_label(point: Findings, name: str) -> str:
    """What to call the exact value of a quantity."""
    if name not in (point.answer, "regret"):
        return "exact"
    return "bound" if point.is_bound else "optimum"


def varying(points: list[Findings]) -> list[str]:
    """The keys in which the points' labels differ."""
    keys = dict.fromkeys(key for point in points for key in point.coords)
    found = [key for key in keys if len({point.coords.get(key) for point in points}) > 1]
    return [key for key in found if key != "point" or len(found) == 1]


def short_label(point: Findings, keys: list[str]) -> str:
    """Name a point by these keys alone."""
    return label({key: point.coords[key] for key in keys if key in point.coords})


def lines(
    points: list[Findings], name: str, by_entry: bool = True, most: int = MOST_LINES
) -> list[Line]:
    """A line for evenly spaced points, and for some entries of each: at most `most` in all."""
    keys = varying(points)
    points = [
        points[k] for k in np.unique(np.linspace(0, len(points) - 1, most).round()).astype(int)
    ]
    found = []
    for point in points:
        quantity = point[name]
        place = short_label(point, keys)
        if len(keys) > 1:  # the legend's title names the keys
            place = ", ".join(number(point.coords[key]) for key in keys if key in point.coords)
        for k in worst_entries(quantity, most // len(points) if by_entry else 1):
            entry = name + quantity.entries[k] if by_entry and not quantity.is_number else ""
            found.append((point, quantity, int(k), plain(": ".join(filter(None, [place, entry])))))
    return [Line(*each, colour) for each, colour in zip(found, colours(len(found)), strict=True)]


def legend_title(points: list[Findings]) -> str | None:
    """Name the keys, where `lines` gives only their values."""
    keys = varying(points)
    return plain(", ".join(keys)) if len(keys) > 1 else None
