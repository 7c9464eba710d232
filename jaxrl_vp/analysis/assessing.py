"""Hold one point of a sweep against all that is known exactly about it."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

from jaxrl_vp.analysis.statistics.findings import Findings
from jaxrl_vp.analysis.statistics.names import RATES, free_name
from jaxrl_vp.analysis.statistics.quantities import Settings, summarise
from jaxrl_vp.analysis.statistics.series import Series, estimate_names, leaves, overflowed, read
from jaxrl_vp.analysis.targets import gradients, mean_odes, policy_scores, value_estimates
from jaxrl_vp.analysis.targets.optimum import Optimum, optimum_of
from jaxrl_vp.analysis.targets.parameters import Parameters
from jaxrl_vp.analysis.targets.policy_scores import Scores
from jaxrl_vp.analysis.targets.scales import Scales
from jaxrl_vp.analysis.targets.simulated import score_by_simulation
from jaxrl_vp.envs.regulator import Regulator
from jaxrl_vp.errors import InputError
from jaxrl_vp.exact import regulator
from jaxrl_vp.learners import published
from jaxrl_vp.results import Case, is_whole
from jaxrl_vp.results.wrappers import layers, setting

_MOST_ENTRIES = 100  # of an estimate with no exact answer: nobody reads a network's weights


def assess(case: Case, settings: Settings, coords: dict[str, Any]) -> Findings:
    findings = Findings(case, settings, coords)
    findings.overflowed = case.final["seed"].values[overflowed(case)].tolist()
    names = [name for name in estimate_names(case) if name != "policy"]
    names.sort(key=lambda name: RATES.index(name) if name in RATES else len(RATES))
    params = Parameters.of(case)
    if case.model is not None:
        tables = policy_scores.read_policies(case, case.model)
        optimum = optimum_of(case.model, case.objective)
        scales = Scales(optimum, policy_scores.last_policies(case.model, tables))
        scores = _assess_policies(findings, scales, tables, params)
        names = [name for name in names if not _assess_estimate(findings, scales, name, scores)]
        _assess_dynamics(findings, optimum, params)
    elif params and isinstance(case.problem, Regulator) and regulator.is_linear(params.policy):
        is_judged = _seeks_optimum(case, params) and not setting(case.learner, "weight_decay")
        with _noting(findings, "The regulator's exact answers"):
            gradients.assess_regulator(findings, params, is_judged)
            gradients.hold_gradients(findings, params)
    else:
        with _noting(findings, "The policies' scores"):
            score_by_simulation(findings)

    if "gradient" in findings.quantities:
        names.remove("gradient")
    for name in names:
        series = read(case, name)
        series = series.take(~np.isnan(series.values).all(axis=(0, 2)))
        if 0 < len(series.entries) <= _MOST_ENTRIES:
            findings.hold(free_name(name, findings.quantities), series)
    return findings


@contextmanager
def _noting(findings: Findings, what: str) -> Iterator[None]:
    """One answer that is out of reach must not cost the user all the others."""
    try:
        yield
    except InputError as error:
        findings.notes.append(f"{what} are left out: {error}.")


def _seeks_optimum(case: Case, params: Parameters | None) -> bool:
    """Not if it only estimates a gradient, at parameters that are the same in every seed.

    Nor if its target is the equilibrium to which weight decay holds it.
    """
    if params is None:
        return True
    values = params.series.values
    if leaves(case.final, "gradient") and not (np.abs(values - values[-1, :, :1]) > 0).any():
        return False
    learner = _published(case)
    return not (isinstance(learner, published.OLPOMDP) and learner.weight_decay)


def _published(case: Case) -> Any:
    """The learner, or the one that it wraps, if its mean ODE is known."""
    known = published.OLPOMDP, published.A1, published.A2
    return next((each for each in layers(case.learner) if type(each) in known), None)


def _assess_policies(
    findings: Findings, scales: Scales, tables: Series | None, params: Parameters | None
) -> Scores:
    case, optimum, model = findings.case, scales.optimum, scales.optimum.model
    findings.stakes, findings.is_bound = scales.regret.passing, True
    if optimum.solution is None:
        findings.notes.append("`exact.solve` refuses this model, so its optimum is unknown.")
    elif model.is_partially_observed:
        findings.notes.append(
            "The state is hidden, so the exact score is only a bound: that of the best policy "
            "that sees the state."
        )
    elif params and not params.is_table:
        findings.notes.append(
            "The optimum is only a bound: this policy may have no way to form it."
        )
    elif params and setting(case.learner, "weight_decay"):
        findings.notes.append("The optimum is only a bound: weight decay holds the policy back.")
    else:
        findings.is_bound = False
    if optimum.solution is not None and optimum.solution.note:
        findings.notes.append(optimum.solution.note)

    scores: Scores = {}
    if len(scales.learned):
        findings.choices = policy_scores.choices(optimum, scales.learned)
    has_longer_params = params and (tables is None or len(params.series.steps) > len(tables.steps))
    if params and has_longer_params and optimum.discount is None:
        with _noting(findings, "The policies' exact scores"):
            scores = gradients.score_params(findings, params)
    elif tables is not None:
        scores = policy_scores.score_tables(findings, optimum, tables)
    if scores:
        _judge_policies(findings, scales, scores, _seeks_optimum(case, params))
    elif params:
        score_by_simulation(findings)
    return scores


def _judge_policies(findings: Findings, scales: Scales, scores: Scores, is_judged: bool) -> None:
    optimum, best, stakes = scales.optimum, scales.optimum.best, scales.regret.passing
    answer = policy_scores.hold_scores(findings, scores, best, scales.regret, is_judged)
    if findings.is_bound and is_judged and answer.verdict != "pass":
        # To fall short of a bound is no fault, unless acting at random would do better.
        edge = summarise("", scores["score"], findings.settings, optimum.uniform["score"], stakes)
        is_poor = edge.verdict == "fail" and edge.bias.estimate[-1, 0] < 0
        answer.verdicts[:] = "fail" if is_poor else "undecided"
        findings.notes.append(
            "The policies do worse than picking actions at random."
            if is_poor
            else "The policies do not reach the bound, so it is unknown whether they are the best."
        )
    elif answer.is_excused:
        findings.notes.append(
            "The regret misses its tolerance, but is undecided: it is small beside the spread of "
            "the optimal policy's rewards."
        )
    if is_judged and not optimum.model.is_partially_observed and optimum.solution is not None:
        policy_scores.hold_shares(findings, scores["score"], best["score"], stakes)


def _assess_estimate(findings: Findings, scales: Scales, name: str, scores: Scores) -> bool:
    """Say whether the estimate has a meaning that is known here, and if so assess it."""
    optimum = scales.optimum
    is_rate = name in RATES and optimum.discount is None
    if not (is_rate or name == "q") or not leaves(findings.case.final, name):
        return False
    series = read(findings.case, name)
    if is_rate and series.entries == ("",):
        value_estimates.hold_rate(findings, scales, name, series, scores)
    elif name == "q" and len(series.entries) == optimum.model.allowed_by_observation.size:
        value_estimates.hold_q(findings, scales, series, scores)
    else:
        return False
    return True


def _assess_dynamics(findings: Findings, optimum: Optimum, params: Parameters | None) -> None:
    learner, model = _published(findings.case), optimum.model
    wants_path = findings.settings.paths and findings.case.trace is not None and is_whole(learner)
    if params and optimum.discount is None:
        with _noting(findings, "Exact gradients"):
            gradients.hold_gradients(findings, params)
    with _noting(findings, "The mean ODE's answers"):
        if params and isinstance(learner, published.OLPOMDP):
            if learner.weight_decay:
                mean_odes.hold_end_points(findings, model, learner, params)
            if wants_path:
                mean_odes.hold_parameter_path(findings, model, learner, params)
        elif wants_path and isinstance(learner, published.A1 | published.A2):
            mean_odes.hold_q_path(findings, model, learner)
