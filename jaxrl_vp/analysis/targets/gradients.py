"""Policy-gradient runs against the exact gradient, on a finite model or on the regulator."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np

from jaxrl_vp.analysis.statistics.findings import Findings
from jaxrl_vp.analysis.statistics.quantities import Scale, unjudged
from jaxrl_vp.analysis.statistics.series import Series, leaves, read
from jaxrl_vp.analysis.targets.optimum import amounts
from jaxrl_vp.analysis.targets.parameters import Parameters
from jaxrl_vp.analysis.targets.policy_scores import (
    Scores,
    add_shares,
    chain_work,
    compare_scores,
    count_overflowed,
    evaluate_each,
)
from jaxrl_vp.errors import InputError
from jaxrl_vp.exact import regulator
from jaxrl_vp.exact.gradients.differentiation import gradient as exact_gradient
from jaxrl_vp.exact.gradients.differentiation import is_batched
from jaxrl_vp.exact.gradients.parameterised import Parameterised, evaluate_params
from jaxrl_vp.results.wrappers import setting
from jaxrl_vp.targets import Target

Gradient = Callable[..., Any]  # of a batch of params and, by keyword, a trace decay

_FLAT = 0.01  # of the regret's scale: the scale of a gradient that is smaller still
_REGULATOR_WORK = 10_000
_SINGLE_GRADIENT_WORK = 2e6


def evaluation_work(params: Parameters) -> float:
    """What one exact evaluation of this policy costs."""
    model = params.case.model
    if model is None:
        return _REGULATOR_WORK
    nodes = Parameterised.of(model, params.policy, None).process.n_nodes
    return chain_work(nodes) + 10 * model.n_observations * len(params.series.entries) + 2000


def score_params(findings: Findings, params: Parameters) -> Scores:
    """Score each seed's parameters exactly."""
    case, objective = findings.case, findings.scoring
    is_averse = not objective.is_risk_neutral

    def of_rows(rows: np.ndarray) -> dict[str, Any]:
        given: Any = case.problem, params.policy, params.tree(rows)
        if case.model:
            return amounts(evaluate_params(*given, risk=objective))
        rates = regulator.evaluate(*given)
        with suppress(AttributeError):
            return amounts(replace(rates, objective=objective) if is_averse else rates)
        raise InputError(f"no formula is known for {objective.describe()}")

    return evaluate_each(findings, params.series, of_rows, evaluation_work(params))


def compare_gradients(findings: Findings, params: Parameters) -> None:
    """Compare an estimate of the gradient with both exact ones, or else add the true one's norm."""
    case = findings.case

    def gradient(rows: np.ndarray, trace_decay: float | None = None) -> np.ndarray:
        policy: Any = params.policy
        given = case.problem, policy, params.tree(rows)
        if case.model is None:
            return params.rows(regulator.gradient(*given, trace_decay=trace_decay))
        return params.rows(exact_gradient(*given, trace_decay=trace_decay, risk=case.objective))

    if leaves(case.final, "gradient"):
        _compare_estimate(findings, read(case, "gradient"), params.series, gradient)
        return

    def norm(rows: np.ndarray) -> dict[str, np.ndarray]:
        return {"norm": np.linalg.norm(gradient(rows), axis=-1)}

    task, work = (
        case.model and Parameterised.of(case.model, params.policy, None),
        evaluation_work(params),
    )
    if task and not is_batched(task, case.objective):
        work += _SINGLE_GRADIENT_WORK
    norms = evaluate_each(findings, params.series, norm, work, "gradient norms")["norm"]
    findings.compare(unjudged("gradient norm"), norms)


def _compare_estimate(findings: Findings, own: Series, params: Series, gradient: Gradient) -> None:
    last = params.values[-1].T
    sound = ~np.isnan(last).any(axis=1)
    if len(own.entries) != last.shape[1] or not sound.any():
        return
    distinct, which = np.unique(last[sound], axis=0, return_inverse=True)

    def by_seed(trace_decay: float | None) -> np.ndarray:
        values = np.full_like(last, np.nan)
        values[sound] = gradient(distinct, trace_decay)[which.ravel()]
        return values.T

    trace_decay = setting(findings.case.learner, "trace_decay")
    aim = by_seed(trace_decay)
    scale = np.fmax(abs(aim[:, sound]).max(), _FLAT * findings.regret_scale)
    findings.compare(Target("gradient", aim, scale), own)
    if trace_decay is not None:
        findings.compare(unjudged("true gradient", by_seed(None)), own)
        findings.note(
            'A decaying trace estimates the discounted (beta) gradient, which the "gradient" rows '
            'test. The "true gradient" rows compare the same estimate with the true gradient.'
        )


def assess_regulator(findings: Findings, params: Parameters, is_judged: bool) -> None:
    """Compare each seed's exact cost and its gain with Riccati's, which are risk-neutral."""
    case, policy = findings.case, params.policy
    scores = score_params(findings, params)
    count_overflowed(findings, scores["score"])
    if not case.objective.is_risk_neutral:
        compare_scores(findings, scores)
        return

    riccati, learns_spread = regulator.solve(case.problem), getattr(policy, "learn_spread", 0)
    if learns_spread:
        findings.is_bound, best, idle = True, {"score": riccati.mean}, -np.inf
        findings.note("The optimum is only a bound: it is the cost of controls with no noise.")
    else:
        best = amounts(regulator.evaluate(case.problem, policy, riccati.params))  # type: ignore[arg-type]
        idle = regulator.evaluate(case.problem, policy, 0 * riccati.params).score  # type: ignore[arg-type]
        findings.note("The optimum is the cost of the Riccati gain, with the policy's noise added.")
    scale = min(best["score"] - idle, abs(best["score"])) or abs(best["score"])
    compare_scores(findings, scores, best, Scale(scale, scale), is_judged and not learns_spread)
    if is_judged:
        add_shares(findings, scores["score"], best["score"], scale)
        _compare_gain(findings, params, riccati.gain)
    compare_gradients(findings, params)


def _compare_gain(findings: Findings, params: Parameters, exact: np.ndarray) -> None:
    of_gain = params.series.take(np.array(["log_spread" not in e for e in params.series.entries]))
    controls, states = exact.shape
    gain = -of_gain.values.reshape(-1, states, controls, of_gain.values.shape[-1]).swapaxes(1, 2)
    entries = tuple(f"({u}, {x})" for u, x in np.ndindex(controls, states))
    series = Series(of_gain.steps, gain.reshape(of_gain.values.shape), entries)
    findings.compare(Target("gain", exact.reshape(-1, 1), abs(exact).max() or 1.0), series)
