"""The few plots that say the most about a comparison."""

from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from itertools import islice

import numpy as np
from matplotlib.figure import Figure

from jaxrl_vp import exact
from jaxrl_vp.analysis import plots
from jaxrl_vp.analysis.plots import canvas
from jaxrl_vp.analysis.plots.flows import sharing_a_field
from jaxrl_vp.analysis.plots.selection import MOST_LINES, Compared, varying
from jaxrl_vp.analysis.plots.steps import has_curve
from jaxrl_vp.analysis.reports.page import Plot
from jaxrl_vp.analysis.reports.summary import main_estimates
from jaxrl_vp.analysis.statistics.findings import Findings
from jaxrl_vp.analysis.statistics.names import Q_VALUES, shown_name
from jaxrl_vp.analysis.targets.value_estimates import SHIFTED
from jaxrl_vp.errors import ModelError
from jaxrl_vp.support.documents import percent

_MOST_IN_OVERVIEW = 4
_MOST_FRONTIERS = 2
_MOST_FRONTIER_PAIRS = 60  # of states and actions: a larger frontier takes seconds


def gallery(comparison: Compared) -> Iterator[Plot]:
    """Yield the plots of a report, the most telling first."""
    yield from _differences(comparison)
    for choose in _grid, _flows, _policies, _estimates, _frontier:
        yield from choose(comparison.points)


def overview(comparison: Compared) -> Figure:
    """Draw the first few plots in one figure."""
    shown = list(islice(gallery(comparison), _MOST_IN_OVERVIEW))
    columns, rows = 1 + (len(shown) > 1), 1 + (len(shown) > 2)
    figure = canvas.Canvas((columns * canvas.SIZE[0], rows * canvas.SIZE[1]), layout="constrained")
    figure.suptitle(plots.plain(comparison.heading, 70 * columns), size="medium")
    for k, plot in enumerate(shown):
        canvas.tidy(ax := figure.add_subplot(rows, columns, k + 1))
        plot.draw(ax)
    return figure


def _differences(comparison: Compared) -> Iterator[Plot]:
    points = comparison.differences
    if not points or not points[0].quantities:
        return
    first = points[0]
    name = str(first.answer) if first.answer in first.quantities else next(iter(first.quantities))
    caption = (
        f"The {shown_name(name)} of each learner minus that of {comparison.baseline}, paired by "
        f"seed: the mean and its {percent(first.settings.level)} interval.{_left_out(points, name)}"
    )
    yield Plot("differences", partial(plots.differences, comparison, name), caption)


def _grid(points: list[Findings]) -> Iterator[Plot]:
    if not (keys := varying(points)) or keys == ["learner"]:
        return
    first = points[0]
    is_map = len(keys) > 1 and len(points) > MOST_LINES
    has_regret = "regret" in first.quantities and (is_map or "model" in keys)
    names = "regret" if has_regret else first.answer, *main_estimates(first)[:1]
    for name in filter(None, names):
        found = [point[name] for point in points if name in point.quantities]
        last = [q.learned.estimate[-1, 0] if q.is_number else q.error[-1] for q in found]
        if len({value for value in last if np.isfinite(value)}) > 1:
            what = "mean" if first[name].is_number else "root mean squared error of"
            draw = partial(plots.heat_map if is_map else plots.by_point, points, name)
            yield Plot(
                f"{name} by point", draw, f"The {what} {shown_name(name)}, at the last step."
            )


def _flows(points: list[Findings]) -> Iterator[Plot]:
    if points[0].path is None or len(points[0].path.times) < 3:
        return
    caption = "The mean over seeds, with a band that holds 90% of them, beside the mean ODE."
    caption += " The first point is shown." * (len(points) > 1)
    yield Plot("paths", partial(plots.paths, points[0]), caption)
    if alike := sharing_a_field(points):
        caption = "The parameters of a few seeds, over the exact gradient field that they climb."
        yield Plot("gradient field", partial(plots.gradient_field, alike), caption)


def _policies(points: list[Findings]) -> Iterator[Plot]:
    first = points[0]
    optima = {point[point.answer].exact[-1, 0] for point in points if point.answer}
    if len(optima) > 1 and "regret" in first.quantities:
        yield _curves(points, "regret", "How far each seed's policy falls short of the optimum")
    elif first.answer and "gradient" not in first.quantities:
        yield _curves(points, first.answer, "What the learned policies earn")
    if "share optimal" in first.quantities and has_curve(first["share optimal"]):
        near = not first["share optimal"].learned.estimate[-1, 0]  # as for a stochastic policy
        what = "within the tolerance of the optimum" if near else "optimal"
        caption = f"The share of seeds whose policy is {what}.{_left_out(points, 'share optimal')}"
        yield Plot("share optimal", partial(plots.share_optimal, points, near), caption)


def _estimates(points: list[Findings]) -> Iterator[Plot]:
    first = points[0]
    names = main_estimates(first)[: 2 if len(points) == 1 else 1]
    curves = [_curves(points, name, f"The learner's {shown_name(name)}") for name in names]
    yield from curves[:1]
    fitted = [name for name in [*names, first.answer] if name and first[name].rate]
    for name in [each for each in fitted if first[each].verdict][:1]:
        caption = (
            f"The root mean squared error of {shown_name(name)}. The rate is the slope of the "
            f"fitted line; a sample mean has -0.5.{_left_out(points, name)}"
        )
        yield Plot(f"{name} error", partial(plots.errors, points, name), caption)
    yield from curves[1:]


def _frontier(points: list[Findings]) -> Iterator[Plot]:
    model, *others = {point.case.model for point in points}
    priced = (point.case.objective for point in points if point.case.objective.risk_setting)
    averse = [objective for objective in priced if not objective.is_risk_neutral]
    if others or model is None or model.allowed.sum() > _MOST_FRONTIER_PAIRS:
        return
    for objective in list(dict.fromkeys(each.priced(1.0) for each in averse))[:_MOST_FRONTIERS]:
        caption = f"What less risk costs: the optimal policy for each {objective.risk_setting}."
        with suppress(ModelError):  # a hidden state, for one
            if len(found := exact.frontier(model, objective)) > 1:
                yield Plot("frontier", partial(plots.frontier, found), caption)


def _curves(points: list[Findings], name: str, start: str) -> Plot:
    quantity = points[0][name]
    how = "the median, with bands that hold 50% and 90% of the seeds"
    caption = f"{start}: {how}." if has_curve(quantity) else f"{start}, at the end of the run."
    if not quantity.is_number and len(quantity.entries) * len(points) > MOST_LINES:
        caption += f" Of {len(quantity.entries):,} entries, those with the largest bias are shown."
    if name in Q_VALUES and SHIFTED in points[0].notes:
        caption += f" {SHIFTED}"
    return Plot(name, partial(plots.curves, points, name), caption + _left_out(points, name))


def _left_out(points: list[Findings], name: str) -> str:
    is_cut = len(points) > MOST_LINES and has_curve(points[0][name])
    return f" {MOST_LINES} of the {len(points)} points are shown." * is_cut
