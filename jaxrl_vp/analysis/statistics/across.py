"""Findings that span several points: across models, and between learners."""

from dataclasses import replace
from typing import Any

import numpy as np

from jaxrl_vp.analysis.assessing import assess
from jaxrl_vp.analysis.statistics.findings import Findings
from jaxrl_vp.analysis.statistics.names import OF_POLICIES, SHARES
from jaxrl_vp.analysis.statistics.quantities import (
    Quantity,
    clipped,
    summarise_paired_share,
    unjudged,
)
from jaxrl_vp.analysis.statistics.series import Series
from jaxrl_vp.errors import InputError
from jaxrl_vp.results.descriptions import describe


def across_models(points: list[Findings], paired: bool = False) -> list[Findings]:
    """Reduce each model to its mean over seeds, and take intervals across the models.

    Models differ in scale, so regret and errors are taken relative to each model's own.
    """
    groups: dict[tuple[Any, ...], list[Findings]] = {}
    for point in points:
        others = tuple((key, label) for key, label in point.coords.items() if key != "model")
        groups.setdefault(others, []).append(point)

    pooled = []
    for others, group in groups.items():
        if len(group) < 2:
            continue
        findings = Findings(group[0].case, group[0].settings, dict(others))
        by_model = [_relative(point, paired) for point in group]
        for name in dict.fromkeys(name for each in by_model for name in each):
            found = [each[name] for each in by_model if name in each]
            steps = max((series.steps for series in found), key=len)
            values = np.concatenate([series.at(steps) for series in found], axis=-1)
            quantity = findings.compare(
                unjudged(name, 0.0 if paired else np.nan), Series(steps, values)
            )
            most = 1 if name in SHARES else np.inf
            findings.quantities[name] = clipped(quantity, -most if paired else 0, most)
        pooled.append(findings)
    return pooled


def _relative(point: Findings, paired: bool) -> dict[str, Series]:
    curves = {}
    for name, quantity in point.quantities.items():
        mean = quantity.learned.estimate[:, :1]
        if name in SHARES:
            curves[name] = Series.of_numbers(quantity.steps, mean)
        elif name == "regret" and np.isfinite(point.regret_scale):
            curves["relative regret"] = Series.of_numbers(quantity.steps, mean / point.regret_scale)
        elif quantity.verdict and name != point.answer and not paired:
            scale = np.nanmedian(quantity.tolerance) / point.settings.tolerance
            error = quantity.error[:, None] / scale
            curves[f"relative error of {name}"] = Series.of_numbers(quantity.steps, error)
    return curves


def paired_differences(points: list[Findings], baseline: str) -> list[Findings]:
    """Subtract the baseline from each other learner, seed by seed, wherever their labels agree."""
    bases = [point for point in points if point.coords["learner"] == baseline]
    others = [point for point in points if point not in bases]
    pairs = [(point, base) for point in others for base in bases if _is_alike(point, base)]
    matched = {point.coords["learner"] for point, _ in pairs}
    for name in (point.coords["learner"] for point in others):
        if name not in matched:
            raise InputError(
                f"{name!r} and the baseline {baseline!r} share no problem and grid point, so "
                "they cannot be paired"
            )
    return [_difference(point, base) for point, base in pairs]


def _is_alike(point: Findings, base: Findings) -> bool:
    shared = (point.coords.keys() & base.coords.keys()) - {"learner", "point"}
    if any(point.coords[key] != base.coords[key] for key in shared):
        return False
    return describe(point.case.problem) == describe(base.case.problem)


def _difference(point: Findings, base: Findings) -> Findings:
    coords = point.coords | {k: v for k, v in base.coords.items() if k not in point.coords}
    findings = Findings(
        point.case, point.settings, coords, answer=point.answer, regret_scale=point.regret_scale
    )
    is_same_aim = point.case.objective == base.case.objective
    if not is_same_aim:
        case = replace(base.case, objective=point.case.objective)
        base = assess(case, base.settings._replace(paths=False), {})
        findings.note(
            "In the differences, both policies are scored by the objective of the learner."
        )
    if (steps := point.case.final.attrs["steps"]) != base.case.final.attrs["steps"]:
        findings.note(
            f"The runs are compared as they ended: after {steps:,} steps, and the baseline's "
            f"{base.case.final.attrs['steps']:,}."
        )

    seeds = _paired_seeds(*(each.case.final["seed"].values for each in (point, base)))
    for name, ours in point.quantities.items():
        if (theirs := base.quantities.get(name)) is None:
            continue
        if name in SHARES:
            differences = _subtract(ours, theirs, *seeds)
            findings.quantities[name] = summarise_paired_share(name, differences, findings.settings)
        elif name in OF_POLICIES or (is_same_aim and ours.verdict and theirs.verdict):
            label = name if ours.is_number else f"error of {name}"
            findings.compare(unjudged(label, 0.0), _subtract(ours, theirs, *seeds))
    return findings


def _paired_seeds(ours: np.ndarray, theirs: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Index the seeds in common. Any pairing of independent runs is valid, if there are none."""
    shared, in_ours, in_theirs = np.intersect1d(ours, theirs, return_indices=True)
    first = np.arange(min(len(ours), len(theirs)))
    return (in_ours, in_theirs) if len(shared) > 1 else (first, first)


def _subtract(ours: Quantity, theirs: Quantity, left: np.ndarray, right: np.ndarray) -> Series:
    steps, mine, other = np.intersect1d(ours.steps, theirs.steps, return_indices=True)
    if ours.steps[-1] != theirs.steps[-1]:
        steps, mine, other = ours.steps[-1:], np.array([-1]), np.array([-1])
    return Series.of_numbers(steps, ours.by_seed[mine][:, left] - theirs.by_seed[other][:, right])
