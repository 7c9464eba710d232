"""With no model, each seed's policy is scored by simulation, on streams that it has not met."""

from dataclasses import replace

import numpy as np

from jaxrl_vp.analysis.statistics.findings import Findings
from jaxrl_vp.analysis.statistics.quantities import unjudged
from jaxrl_vp.analysis.statistics.series import Series, leaves
from jaxrl_vp.analysis.targets.policy_scores import compare_scores, count_overflowed
from jaxrl_vp.simulation import score_learned

_STARTING_SEEDS = 32


def score_by_simulation(findings: Findings) -> None:
    """Score the last policies and, if the trace has them, some of the first."""
    case, settings = findings.case, findings.settings
    cases_by_step = {case.final.attrs["steps"]: case}
    policy = {each.name for name in ("policy", "params") for each in leaves(case.final, name)}
    if case.trace is not None and policy <= set(case.trace) and 0 in case.trace["step"]:
        first = case.trace.isel(step=0, seed=slice(settings.curve_seeds or _STARTING_SEEDS))
        cases_by_step = {0: replace(case, final=first)} | cases_by_step
    options = {"horizon": settings.horizon, "backend": settings.backend}
    played = [
        score_learned(replace(each, objective=findings.scoring), **options)
        for each in cases_by_step.values()
    ]

    scores = {}
    for name in "score", "mean", "variance":
        values = np.full((len(cases_by_step), case.final.sizes["seed"]), np.nan)
        for row, simulation in zip(values, played, strict=True):
            row[: len(simulation.mean)] = getattr(simulation, name)
        values[np.isinf(values)] = np.nan
        scores[name] = Series.of_numbers(np.array(list(cases_by_step)), values)
    count_overflowed(findings, scores["score"])
    compare_scores(findings, scores)
    if len(cases_by_step) > 1:
        start, end = scores["score"].values
        gain = Series.of_numbers(scores["score"].steps[-1:], end - start)
        findings.compare(unjudged("improvement"), gain)
    findings.note(
        f"Each learned policy is scored by {played[0].totals.shape[-1]} new simulations of "
        f"{settings.horizon:,} steps."
    )
