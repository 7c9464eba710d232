"""A comparison's last step, in sentences."""

import re
from collections import Counter
from collections.abc import Iterator
from typing import Any

import numpy as np

from jaxrl_vp.analysis.statistics.findings import Findings
from jaxrl_vp.analysis.statistics.quantities import Quantity
from jaxrl_vp.support.documents import percent

_SEEDS = 10  # named when they overflow
_OVERFLOWS = 3  # points at which they are
_FALLING = -0.1  # the rate of an error: fading noise makes even a fixed bias seem to fall a little
BLANK_INTERVAL = "A blank interval means that all seeds agree; a rare exception is still possible."


def heading(points: list[Findings]) -> str:
    """Say what was run, leaving to the tables whatever differs between points."""

    def distinct(describe: Any, many: str) -> str:
        found = list(dict.fromkeys(describe(point.case) for point in points))
        return " and ".join(found) if len(found) <= 2 else f"{len(found)} {many}"

    learners = dict.fromkeys(p.coords.get("learner", p.case.learner_name) for p in points)
    models = {point.coords.get("model") for point in points}
    problem = f"{len(models)} models" if len(models) > 1 else distinct(_problem_name, "problems")
    aims = {point.case.objective for point in points}
    aim = f", {aims.pop().describe()}" if len(aims) == 1 else ""
    seeds = distinct(lambda case: f"{case.final.sizes['seed']:,}", "numbers of")
    steps = distinct(lambda case: f"{case.final.attrs['steps']:,}", "numbers of")
    runs = f"{seeds} seed{'s' * (seeds != '1')}, {steps} step{'s' * (steps != '1')}"
    return f"{', '.join(map(str, learners))} on {problem}{aim}: {runs}"


def _problem_name(case: Any) -> str:
    return str(getattr(case.problem, "name", type(case.problem).__name__))


def label(coords: dict[str, Any]) -> str:
    """Name a point, as in "mine, penalty 0.15"."""
    return ", ".join(
        str(value) if key in ("learner", "model") else f"{key} {number(value)}"
        for key, value in coords.items()
        if key != "point" or len(coords) == 1
    )


def number(value: Any) -> str:
    """Write a label of the grid briefly."""
    return f"{value:g}" if isinstance(value, float) else str(value)


def about_policies(findings: Findings) -> Iterator[str]:
    """Say how many seeds found the optimum, and how far the others fell short."""
    quantities = findings.quantities
    if "share optimal" in quantities:
        optimal, near = (
            _share(quantities[f"share {n}optimal"], findings.settings.level) for n in ("", "near-")
        )
        if quantities["share optimal"].learned.estimate[-1, 0] or near == optimal:
            yield f"The learned policy is optimal in {optimal}."
        if near != optimal:
            yield f"The policy scores within the tolerance of the optimum in {near}."
    regret = quantities.get("regret")
    if regret and regret.learned.estimate[-1, 0] > 0:
        yield (
            f"Regret, the shortfall from the optimum: mean {regret.learned.estimate[-1, 0]:.3g}, "
            f"median {regret.quantiles[2, -1, 0]:.3g}, largest {np.nanmax(regret.by_seed[-1]):.3g}."
        )
    if findings.path and np.isfinite(findings.path.gap):
        yield (
            f"The mean over seeds stays within {percent(findings.path.gap)} of the path that "
            "theory predicts, relative to that path's largest norm."
        )


def _share(quantity: Quantity, level: float) -> str:
    share, low, high = quantity.learned.at((-1, 0))
    runs = quantity.runs[-1, 0]
    interval = f"{percent(level)} interval {percent(low)} to {percent(high)}"
    return f"{round(share * runs):,} of {runs:,} seeds ({interval})"


def overflows(points: list[Findings]) -> Iterator[str]:
    """Name the seeds that overflowed at the first few points, and count the other points."""
    points = [point for point in points if point.overflowed]
    for point in points[:_OVERFLOWS]:
        seeds, place = point.overflowed, f" at {label(point.coords)}" if point.coords else ""
        named = ", ".join(map(str, seeds[:_SEEDS])) + ", ..." * (len(seeds) > _SEEDS)
        yield (
            f"{len(seeds):,} of {point.case.final.sizes['seed']:,} seeds overflowed{place}: "
            f"{named}. Their estimates or scores are not finite. They count as not optimal, "
            "and are left out of the other statistics."
        )
    if len(points) > _OVERFLOWS:
        yield f"In all, seeds overflowed at {len(points):,} points."


def remarks(points: list[Findings]) -> Iterator[str]:
    """The overflowed seeds by name, and each note once."""
    yield from overflows(points)
    if any(_is_unanimous(q) for point in points for q in point.quantities.values()):
        yield BLANK_INTERVAL
    notes = [note for point in points for note in point.notes]
    if len(points) > 1:  # or each point's own count would make another note
        notes = [re.sub(r"^[\d,]+ of [\d,]+ ", "Some ", note) for note in notes]
    for note, count in Counter(notes).items():
        yield note + f" (At {count} of {len(points)} points.)" * (count < len(points))


def _is_unanimous(quantity: Quantity) -> bool:
    is_blank = np.isnan(quantity.learned.low[-1]) & (quantity.runs[-1] > 1)
    return quantity.has_exact and bool(is_blank.any())


def about_verdict(points: list[Findings], verdict: str) -> str:
    """Give the verdict, and name the quantities that decide it."""
    start = f"Verdict at a tolerance of {percent(points[0].settings.tolerance)}: {verdict}."
    if all(point.verdict is None for point in points):
        return f"{start} There is no exact answer here to test the learner against."
    if verdict == "pass":
        return f"{start} Every tested quantity has a bias within its tolerance."
    at_fault = [point for point in points if point.verdict == verdict]
    found = [q for point in at_fault for q in point.quantities.values() if q.verdict == verdict]
    names = ", ".join(dict.fromkeys(quantity.label for quantity in found))
    where = f" at {len(at_fault)} of {len(points)} points" * (len(points) > 1)
    if verdict == "undecided":
        return f"{start} Neither shown to pass nor to fail{where}: {names}."
    beyond = f" Beyond the tolerance{where}: {names}." * bool(names)
    if any(point.overflowed for point in points):
        return f"{start} Some seeds overflowed.{beyond}"
    is_falling = all(q.rate and q.rate.high < _FALLING for q in found)
    advice = " These errors are still falling, so the run may be too short: try more steps."
    return start + beyond + advice * is_falling


def about_least_errors(point: Findings) -> str:
    """Say how far the errors are from the least that the samples allow."""
    multiples = point.error_multiples.items()
    found = " and ".join(f"{x:,.2f} for {point[name].label}" for name, x in multiples)
    return (
        found and f"Error as a multiple of the least possible under uniform exploration: {found}."
    )
