"""Policy-gradient runs against the exact gradient, on a finite model or on the regulator."""

from collections.abc import Callable
from typing import Any

import numpy as np

from jaxrl_vp.analysis.statistics.findings import Findings
from jaxrl_vp.analysis.statistics.quantities import Scale
from jaxrl_vp.analysis.statistics.series import Series, leaves, read
from jaxrl_vp.analysis.targets.optimum import amounts
from jaxrl_vp.analysis.targets.parameters import Parameters
from jaxrl_vp.analysis.targets.policy_scores import (
    Scores,
    chain_work,
    evaluate_each,
    hold_scores,
    hold_shares,
)
from jaxrl_vp.exact import regulator
from jaxrl_vp.exact.gradients.differentiation import gradient as exact_gradient
from jaxrl_vp.exact.gradients.parameterised import Parameterised, evaluate_params
from jaxrl_vp.results.wrappers import setting

Gradient = Callable[..., Any]  # of a batch of params and, by keyword, a trace decay

_FLAT = 0.01  # of the stakes: the scale of a gradient that is smaller still
_REGULATOR_WORK = 10_000


def evaluation_work(params: Parameters) -> float:
    """What one exact evaluation of this policy costs."""
    model = params.case.model
    if model is None:
        return _REGULATOR_WORK
    nodes = Parameterised.of(model, params.policy, None).process.n_nodes
    return chain_work(nodes) + 10 * model.n_observations * len(params.series.entries) + 2000


def score_params(findings: Findings, params: Parameters) -> Scores:
    case = findings.case
    evaluate: Any = evaluate_params if case.model else regulator.evaluate
    penalty = case.objective.penalty

    def of_rows(rows: np.ndarray) -> dict[str, Any]:
        return amounts(evaluate(case.problem, params.policy, params.tree(rows), penalty))

    return evaluate_each(findings, params.series, of_rows, evaluation_work(params))


def hold_gradients(findings: Findings, params: Parameters) -> None:
    """Hold an estimate of the gradient against both exact ones, or else add the true one's norm."""
    case, penalty = findings.case, findings.case.objective.penalty
    if case.model is None and penalty:
        return

    def gradient(rows: np.ndarray, trace_decay: float | None = None) -> np.ndarray:
        policy: Any = params.policy
        given = case.problem, policy, params.tree(rows)
        if case.model is None:
            return params.rows(regulator.gradient(*given, trace_decay=trace_decay))
        return params.rows(exact_gradient(*given, penalty, trace_decay))

    if leaves(case.final, "gradient"):
        _hold_estimate(findings, read(case, "gradient"), params.series, gradient)
        return

    def norm(rows: np.ndarray) -> dict[str, np.ndarray]:
        return {"norm": np.linalg.norm(gradient(rows), axis=-1)}

    norms = evaluate_each(findings, params.series, norm, evaluation_work(params))["norm"]
    findings.hold("gradient norm", norms)


def _hold_estimate(findings: Findings, own: Series, params: Series, gradient: Gradient) -> None:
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
    scale = np.fmax(abs(aim[:, sound]).max(), _FLAT * findings.stakes)
    findings.hold("gradient", own, aim, scale)
    if trace_decay is not None:
        findings.hold("true gradient", own, by_seed(None))
        findings.notes.append(
            'The estimate is judged in "gradient", against the beta-gradient that its trace aims '
            'at. "True gradient" holds the same estimate against the gradient itself.'
        )


def assess_regulator(findings: Findings, params: Parameters, is_judged: bool) -> None:
    """Hold each seed's exact cost and its gain against Riccati's, which knows no penalty."""
    case, policy = findings.case, params.policy
    scores = score_params(findings, params)
    findings.count_overflowed(scores["score"])
    if case.objective.penalty:
        hold_scores(findings, scores, {"score": np.nan}, Scale(np.nan, np.nan))
        return

    riccati, learns_spread = regulator.solve(case.problem), getattr(policy, "learn_spread", 0)
    if learns_spread:
        findings.is_bound, best, idle = True, {"score": riccati.mean}, -np.inf
        findings.notes.append("The exact cost is a bound: that of controls with no noise.")
    else:
        best = amounts(regulator.evaluate(case.problem, policy, riccati.params))  # type: ignore[arg-type]
        idle = regulator.evaluate(case.problem, policy, 0 * riccati.params).score  # type: ignore[arg-type]
        findings.notes.append("The exact cost is that of Riccati's gain with the policy's noise.")
    stakes = min(best["score"] - idle, abs(best["score"])) or abs(best["score"])
    hold_scores(
        findings, scores, best, Scale(stakes, stakes), judged=is_judged and not learns_spread
    )
    if not is_judged:
        return
    hold_shares(findings, scores["score"], best["score"], stakes)
    of_gain = params.series.take(np.array(["log_spread" not in e for e in params.series.entries]))
    states, controls = riccati.params.shape
    gain = -of_gain.values.reshape(-1, states, controls, of_gain.values.shape[-1]).swapaxes(1, 2)
    entries = tuple(f"({u}, {x})" for u, x in np.ndindex(controls, states))
    series = Series(of_gain.steps, gain.reshape(of_gain.values.shape), entries)
    findings.hold("gain", series, riccati.gain.reshape(-1, 1), abs(riccati.gain).max() or 1.0)
