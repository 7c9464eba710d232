"""Hold one point of a sweep against all that is known exactly about it."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

from jaxrl_vp.analysis import gradients, mean_odes, policy_scores, value_estimates
from jaxrl_vp.analysis.findings import Findings
from jaxrl_vp.analysis.intervals import average
from jaxrl_vp.analysis.optimum import Optimum, optimum_of
from jaxrl_vp.analysis.parameters import Parameters
from jaxrl_vp.analysis.policy_scores import Scores
from jaxrl_vp.analysis.quantities import Settings
from jaxrl_vp.analysis.series import estimate_names, leaves, overflowed, read
from jaxrl_vp.analysis.simulated import score_by_simulation
from jaxrl_vp.envs.regulator import Regulator
from jaxrl_vp.errors import InputError
from jaxrl_vp.exact import regulator
from jaxrl_vp.exact.display import episodic_note
from jaxrl_vp.learners import published
from jaxrl_vp.objectives import Discounted
from jaxrl_vp.results import Case, is_whole

_POLICY_AMOUNTS = "score", "mean", "variance", "regret"  # a learner's are called "own ..."
_MOST_ENTRIES = 100  # of an estimate with no exact answer: nobody reads a network's weights


def assess(case: Case, settings: Settings, coords: dict[str, Any]) -> Findings:
    findings = Findings(case, settings, coords)
    findings.overflowed = case.final["seed"].values[overflowed(case)].tolist()
    names = [name for name in estimate_names(case) if name != "policy"]
    first = [name for name in _POLICY_AMOUNTS if name in names]
    names = first + [name for name in names if name not in first]
    params = Parameters.of(case)
    if case.model is not None:
        optimum = optimum_of(case.model, case.objective)
        scores = _assess_policies(findings, optimum, params)
        names = [name for name in names if not _assess_estimate(findings, optimum, name, scores)]
        value_estimates.excuse_unexplored(findings, optimum)
        _assess_dynamics(findings, optimum, params)
    elif params and isinstance(case.problem, Regulator) and regulator.is_linear(params.policy):
        with _noting(findings, "The regulator's exact answers"):
            gradients.assess_regulator(findings, params, _seeks_optimum(case))
            gradients.hold_gradients(findings, params)
    else:
        with _noting(findings, "The policies' scores"):
            score_by_simulation(findings)

    left = [name for name in names if name not in findings.quantities or name in _POLICY_AMOUNTS]
    for name in left:
        series = read(case, name)
        series = series.take(~np.isnan(series.values).all(axis=(0, 2)))
        if 0 < len(series.entries) <= _MOST_ENTRIES:
            findings.hold(f"own {name}" if name in _POLICY_AMOUNTS else name, series)
    return findings


@contextmanager
def _noting(findings: Findings, what: str) -> Iterator[None]:
    """One answer that is out of reach must not cost the user all the others."""
    try:
        yield
    except InputError as error:
        findings.notes.append(f"{what} are left out: {error}.")


def _seeks_optimum(case: Case) -> bool:
    """A learner that only estimates a gradient does not, nor one held back by weight decay."""
    settings = [*leaves(case.final, "params"), *leaves(case.final, "policy")]
    has_moved = any((leaf.values != leaf.values[0]).any() for leaf in settings)
    only_estimates = bool(leaves(case.final, "gradient")) and not has_moved
    return not only_estimates and getattr(case.learner, "weight_decay", 0) == 0


def _assess_policies(findings: Findings, optimum: Optimum, params: Parameters | None) -> Scores:
    case, model = findings.case, optimum.model
    findings.stakes, findings.is_bound = optimum.stakes, True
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
    else:
        findings.is_bound = False
    if not isinstance(case.objective, Discounted) and (note := episodic_note(model)):
        findings.notes.append(note)

    scores: Scores = {}
    tables = policy_scores.read_policies(case, model)
    if tables is not None:
        findings.choices = policy_scores.choices(optimum, tables)
    has_longer_params = params and (tables is None or len(params.series.steps) > len(tables.steps))
    if params and has_longer_params and not isinstance(case.objective, Discounted):
        with _noting(findings, "The policies' exact scores"):
            scores = gradients.score_params(findings, params)
    elif tables is not None:
        scores = policy_scores.score_tables(findings, optimum, tables)
    if scores:
        _judge_policies(findings, optimum, scores)
    elif params:
        score_by_simulation(findings)
    return scores


def _judge_policies(findings: Findings, optimum: Optimum, scores: Scores) -> None:
    best, stakes, is_judged = optimum.best, optimum.stakes, _seeks_optimum(findings.case)
    answer = policy_scores.hold_scores(findings, scores, best, stakes, is_judged)
    if is_judged and findings.is_bound and answer.verdict != "pass":
        # To fall short of a bound is no fault, unless acting at random would do better.
        ceiling = answer.learned.margin[-1, 0] + average(scores["score"].values[-1, 0])
        if ceiling < optimum.uniform["score"] - findings.settings.tolerance * stakes:
            answer.verdicts[:] = "fail"
            findings.notes.append("The policies do worse than picking actions at random.")
        else:
            policy_scores.hold_scores(findings, scores, best, stakes, judged=False)
    if is_judged and not optimum.model.is_partially_observed and optimum.solution is not None:
        policy_scores.hold_shares(findings, scores["score"], best["score"], stakes)


def _assess_estimate(findings: Findings, optimum: Optimum, name: str, scores: Scores) -> bool:
    """Say whether the estimate has a meaning that is known here, and if so assess it."""
    is_rate = name in optimum.best and not isinstance(optimum.objective, Discounted)
    if not (is_rate or name == "q") or not leaves(findings.case.final, name):
        return False
    series = read(findings.case, name)
    if is_rate and series.entries == ("",):
        value_estimates.hold_rate(findings, optimum, name, series, scores)
    elif name == "q" and len(series.entries) == optimum.model.allowed_by_observation.size:
        value_estimates.hold_q(findings, optimum, series, scores)
    else:
        return False
    return True


def _assess_dynamics(findings: Findings, optimum: Optimum, params: Parameters | None) -> None:
    learner, model = findings.case.learner, optimum.model
    wants_path = findings.settings.paths and findings.case.trace is not None and is_whole(learner)
    if params and not isinstance(optimum.objective, Discounted):
        with _noting(findings, "Exact gradients"):
            gradients.hold_gradients(findings, params)
    with _noting(findings, "The mean ODE's answers"):
        if params and type(learner) is published.OLPOMDP:
            if learner.weight_decay:
                mean_odes.hold_end_points(findings, model, params)
            if wants_path:
                mean_odes.hold_parameter_path(findings, model, params)
        elif wants_path and type(learner) in (published.A1, published.A2):
            mean_odes.hold_q_path(findings, model)
