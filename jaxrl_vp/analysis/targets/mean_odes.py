"""The printed algorithms against the differential equations that their means follow."""

from typing import Any

import numpy as np

from jaxrl_vp.analysis.statistics.findings import Findings, MeanPath
from jaxrl_vp.analysis.statistics.series import Series, read
from jaxrl_vp.analysis.targets.gradients import evaluation_work
from jaxrl_vp.analysis.targets.parameters import Parameters
from jaxrl_vp.exact.limits.ode import parameter_path, summed_step_sizes
from jaxrl_vp.exact.limits.q_ode import q_path
from jaxrl_vp.exact.limits.rest_points import MOST_PARAMETERS, equilibria
from jaxrl_vp.learners import published
from jaxrl_vp.model import Model
from jaxrl_vp.policies.exploration import StatelessExploration
from jaxrl_vp.policies.parameters import conform

_OWN_STARTS = 32  # seeds that are followed, if each starts somewhere else
_EQUILIBRIUM_WORK = 1e7
_FEWEST_END_POINTS = 32


def hold_q_path(findings: Findings, model: Model, learner: Any) -> None:
    if not isinstance(learner.exploration, StatelessExploration):
        return
    q = read(findings.case, "q").take(model.allowed.ravel())
    is_discounted = isinstance(learner, published.A1)
    aim = {"discount": learner.discount} if is_discounted else {"reference": learner.reference}
    path = q_path(
        model, q.steps, learner.fast, learner.slow, exploration=learner.exploration, **aim
    )
    quantity = findings.hold_amount("path of", "q", q, path.q[:, model.allowed, None])
    findings.path = MeanPath(quantity, "steps", q.steps)


def hold_parameter_path(findings: Findings, model: Model, learner: Any, params: Parameters) -> None:
    series = params.series
    if series.steps[0] == 0:
        starts = series.values[0].T
    elif learner.params is not None:
        given, _ = conform(params.policy, params.spec, learner.params, batched=False)
        starts = params.rows(given)[None]
    else:
        return
    if np.ptp(starts, axis=0).any():
        starts, series = starts[:_OWN_STARTS], series.with_values(series.values[..., :_OWN_STARTS])
    else:
        starts = starts[:1]
    times = summed_step_sizes(learner.step_size, series.steps)
    decays = learner.trace_decay, learner.weight_decay
    solution = params.rows(
        parameter_path(model, params.policy, params.tree(starts), times, *decays)
    )
    quantity = findings.hold("path of params", series, solution.transpose(1, 2, 0))
    findings.path = MeanPath(quantity, "summed step sizes", times)


def hold_end_points(findings: Findings, model: Model, learner: Any, params: Parameters) -> None:
    """Hold each seed's last parameters against the equilibrium to which the ODE takes them."""
    series = params.series
    if (size := len(series.entries)) > MOST_PARAMETERS:
        return
    ends = series.values[-1].T
    affordable = max(int(_EQUILIBRIUM_WORK / (size * evaluation_work(params))), _FEWEST_END_POINTS)
    ends = ends[~np.isnan(ends).any(axis=1)][: findings.settings.curve_seeds or affordable]
    if not len(ends):
        return
    decays = learner.trace_decay, learner.weight_decay
    found = equilibria(model, params.policy, params.tree(ends), *decays)
    settled = found.index >= 0
    findings.notes.append(
        f"From the last parameters of {settled.sum():,} of the first {len(ends):,} seeds, the ODE "
        f"comes to rest. Equilibria found: {len(found.stable)}, of which stable: "
        f"{found.stable.sum()}."
    )
    if settled.any():
        rests = params.rows(found.params)[found.index[settled]].T
        last = Series(series.steps[-1:], ends[settled].T[None], series.entries)
        findings.hold("end point", last, rests, max(abs(rests).max(), 1.0))
