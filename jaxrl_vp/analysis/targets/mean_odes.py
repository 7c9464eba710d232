"""Plain gradient ascent beside the differential equation that its mean follows."""

from typing import Any

import numpy as np

from jaxrl_vp.analysis.statistics.findings import Findings, MeanPath
from jaxrl_vp.analysis.statistics.quantities import unjudged
from jaxrl_vp.analysis.statistics.series import Series
from jaxrl_vp.analysis.targets.gradients import evaluation_work
from jaxrl_vp.analysis.targets.parameters import Parameters
from jaxrl_vp.exact.limits.ode import parameter_path, summed_step_sizes
from jaxrl_vp.exact.limits.rest_points import MOST_PARAMETERS, equilibria
from jaxrl_vp.model import Model
from jaxrl_vp.policies.parameters import conform
from jaxrl_vp.results import Case, is_whole
from jaxrl_vp.results.wrappers import layers
from jaxrl_vp.targets import Target

_OWN_STARTS = 32  # seeds that are followed, if each starts somewhere else
_EQUILIBRIUM_WORK = 1e7
_FEWEST_END_POINTS = 32


def ode_follower(case: Case) -> Any:
    """The learner, or the one that it wraps, that says that it follows `exact.parameter_path`."""
    found = (each for each in layers(case.learner) if getattr(each, "follows_gradient_ode", False))
    return next(found, None)


def compare_with_ode(findings: Findings, model: Model, params: Parameters) -> None:
    """Add the path of the parameters and, under weight decay, their end point."""
    learner = ode_follower(findings.case)
    if learner and learner.weight_decay:
        _compare_end_points(findings, model, learner, params)
    if learner and findings.settings.paths and findings.case.trace and is_whole(learner):
        _compare_path(findings, model, learner, params)


def _compare_path(findings: Findings, model: Model, learner: Any, params: Parameters) -> None:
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
    quantity = findings.compare(unjudged("path of params", solution.transpose(1, 2, 0)), series)
    findings.path = MeanPath(quantity, "summed step sizes", times)


def _compare_end_points(findings: Findings, model: Model, learner: Any, params: Parameters) -> None:
    """Compare each seed's last parameters with the equilibrium to which the ODE takes them."""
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
    findings.note(
        f"Started at a seed's last parameters, the ODE reaches an equilibrium for "
        f"{settled.sum():,} of the first {len(ends):,} seeds. Distinct equilibria: "
        f"{len(found.stable)}, of which stable: {found.stable.sum()}."
    )
    if settled.any():
        rests = params.rows(found.params)[found.index[settled]].T
        last = Series(series.steps[-1:], ends[settled].T[None], series.entries)
        findings.compare(Target("end point", rests, max(abs(rests).max(), 1.0)), last)
