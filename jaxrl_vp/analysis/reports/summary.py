"""A comparison's last step, in tables."""

from typing import Any

import pandas as pd

from jaxrl_vp.analysis.statistics.findings import Findings
from jaxrl_vp.analysis.statistics.names import (
    OF_POLICIES,
    PATHS,
    SECOND_READINGS,
    SHARES,
    shown_name,
)
from jaxrl_vp.analysis.statistics.quantities import Quantity, worst_entries
from jaxrl_vp.support.documents import Table, percent

_ENTRIES = 8  # of one quantity, in a table
_STATES = 12
_IN_SENTENCES = SHARES | PATHS | {"regret"}
_FORMATS: dict[str, Any] = {
    **dict.fromkeys(["bias", "difference", "low", "high", "regret"], ".3g"),
    **dict.fromkeys(["+/-", "rmse", "tolerance"], ".2g"),
    **dict.fromkeys(["share", "optimal time share", "optimal", "near-optimal", "ODE gap"], percent),
    **dict.fromkeys(["rate", "rate low", "rate high"], "z.2f"),
}


def labelled(coords: dict[str, Any], frame: pd.DataFrame) -> pd.DataFrame:
    """Put a point's labels before the columns, renaming any that would hide one."""
    names = [f"{key}_setting" if key in frame else key for key in coords]
    labels = pd.DataFrame(dict(zip(names, coords.values(), strict=True)), frame.index)
    return pd.concat([labels, frame], axis=1)


def stacked(rows: list[tuple[dict[str, Any], pd.DataFrame]]) -> pd.DataFrame:
    """Join the points' frames. A point gets a blank for a label that only others have."""
    blank = dict.fromkeys(key for coords, _ in rows for key in coords)
    frames = [labelled(blank | coords, frame) for coords, frame in rows]
    return pd.concat(frames, ignore_index=True).infer_objects() if rows else pd.DataFrame()


def _formats(points: list[Findings], **more: str) -> dict[str, Any]:
    """A grid's key that is spelled like one of our columns keeps the format of a label."""
    labels = {key for point in points for key in point.coords}
    return {name: form for name, form in (_FORMATS | more).items() if name not in labels}


def choice_table(frame: pd.DataFrame) -> Table:
    """A row for each state, or for the most visited."""
    caption = "The action that seeds learned most often, and the share of seeds that take it."
    if len(frame) > _STATES and "optimal time share" in frame:
        frame = frame.sort_values("optimal time share", ascending=False, kind="stable")
        caption += " The most visited states come first."
    return Table("policy", frame, caption, _FORMATS, rows=_STATES)


def quantity_table(points: list[Findings], name: str) -> Table:
    """A row for each quantity, or for those of its entries that are furthest off."""
    rows, is_cut = [], False
    for point in points:
        shown = [q for q in point.quantities.values() if q.name not in _IN_SENTENCES]
        has_exact = any(q.has_exact for q in shown)
        shown = [q for q in shown if q.has_exact or q.is_number or not has_exact]
        shown = [q for q in shown if q.has_exact or len(q.entries) <= _ENTRIES]
        is_cut |= any(len(q.entries) > _ENTRIES for q in shown)
        cells = [_row(q, k) for q in shown for k in worst_entries(q, _ENTRIES)]
        rows.append((point.coords if len(points) > 1 else {}, pd.DataFrame(cells)))
    caption = _about_means(points)
    if points[0].answer:
        caption += ' "Policy" rows are what the learned policies earn.'
    if points[0].answer and any(name.startswith("own ") for name in points[0].quantities):
        caption += ' "Estimated" rows are the learner\'s own estimates.'
    caption += (
        f" Of a large array, the {_ENTRIES} entries with the largest bias are shown." * is_cut
    )
    return Table(name, stacked(rows).dropna(axis=1, how="all"), caption, _formats(points))


def _about_means(points: list[Findings]) -> str:
    return f"Means over seeds; +/- is half of the {percent(points[0].settings.level)} interval."


def _row(quantity: Quantity, k: int) -> dict[str, Any]:
    interval = quantity.bias if quantity.has_exact else quantity.learned
    return {
        "quantity": quantity.label + quantity.entries[k],
        "exact": quantity.exact[-1, k],
        "learned": quantity.learned.estimate[-1, k],
        "bias": quantity.bias.estimate[-1, k],
        "+/-": interval.margin[-1, k],
        "rmse": quantity.rmse[-1, k],
        "tolerance": quantity.tolerance[k],
        "verdict": quantity.verdicts[k],
    }


def rate_table(points: list[Findings]) -> Table:
    """A row for each tested quantity whose error has a fitted rate."""
    rows = []
    for point in points:
        fits = [
            (quantity.label, *quantity.rate[:3], quantity.rate.first_step)
            for quantity in point.quantities.values()
            if quantity.rate and quantity.verdict
        ]
        columns = ["error of", "rate", "rate low", "rate high", "from step"]
        if fits:
            rows.append((point.coords, pd.DataFrame(fits, columns=columns)))
    caption = "Convergence: the root mean squared error is proportional to steps ** rate."
    return Table("rates", stacked(rows), caption, _formats(points))


def main_estimates(point: Findings) -> list[str]:
    """Name what says the most of a learner beside its policies, the most telling first."""
    found = [q for q in point.quantities.values() if q.name not in OF_POLICIES | SECOND_READINGS]
    own_answer = str(point.answer).replace("policy", "own")
    found.sort(key=lambda q: (not q.has_exact, q.name != own_answer, q.name.startswith("own ")))
    return [q.name for q in found if q.has_exact or q.is_number or not point.answer]


def grid_table(points: list[Findings]) -> Table:
    """A row for each point: how good its policies are, and the verdict on all its quantities."""
    rows, estimates = [], main_estimates(points[0])
    shared = [name for name in estimates if all(name in point.quantities for point in points)]
    for point in points:
        quantities, row = point.quantities, {}
        if point.answer:
            cells = _row(quantities[point.answer], 0)
            row = {"exact": cells["exact"], point.answer: cells["learned"], "+/-": cells["+/-"]}
        if "share optimal" in quantities:
            for name in "optimal", "near-optimal":
                row[name] = quantities[f"share {name}"].learned.estimate[-1, 0]
        for name in quantities.keys() & (shared or estimates)[:1]:
            if quantities[name].has_exact:
                row[f"{shown_name(name)} rmse"] = quantities[name].error[-1]
            elif quantities[name].is_number:
                row[f"mean {shown_name(name)}"] = quantities[name].learned.estimate[-1, 0]
        row["ODE gap"] = point.path and point.path.gap
        row["overflowed"] = len(point.overflowed) or None
        rows.append((point.coords, pd.DataFrame([row]).astype(float).assign(verdict=point.verdict)))
    frame = stacked(rows)
    frame = frame[[*frame.columns.drop("verdict"), "verdict"]].dropna(axis=1, how="all")
    if {"optimal", "near-optimal"} <= set(frame) and frame["optimal"].equals(frame["near-optimal"]):
        frame = frame.drop(columns="near-optimal")
    caption = _about_means(points) + ' "Optimal" is a share of the seeds.' * ("optimal" in frame)
    aims = {point.coords.get("learner"): point.case.objective for point in points}
    if len(set(aims.values())) > 1:
        caption += " Each learner is scored by its own objective."
    errors = {name: ".2g" for name in frame if name.endswith(" rmse")}
    return Table("points", frame, caption, _formats(points, **errors))


def interval_table(points: list[Findings], name: str, column: str, caption: str) -> Table:
    """A row for each quantity of each point: its mean, and the ends of the interval."""
    rows = []
    for point in points:
        cells = [
            (quantity.label, *quantity.learned.at((-1, 0)))
            for quantity in point.quantities.values()
            if quantity.name != "regret"
        ]
        if cells:
            frame = pd.DataFrame(cells, columns=["quantity", column, "low", "high"])
            is_repeat = frame.duplicated([column, "low"]) & frame["quantity"].str.contains("near-")
            frame = frame[~is_repeat]
            rows.append((point.coords, frame))
    return Table(name, stacked(rows), caption, _formats(points, **{column: ".3g"}))
