"""The targets that a learner, or the caller of `compare`, supplies."""

from collections.abc import Callable, Iterable
from typing import Any

import jax
import numpy as np

from jaxrl_vp import exact
from jaxrl_vp.analysis.statistics.findings import Findings, MeanPath
from jaxrl_vp.analysis.statistics.names import RATES, free_name
from jaxrl_vp.analysis.statistics.quantities import unjudged
from jaxrl_vp.analysis.statistics.series import estimate_names, leaves, read
from jaxrl_vp.errors import InputError
from jaxrl_vp.results import Case, is_whole
from jaxrl_vp.results.wrappers import layers
from jaxrl_vp.targets import Target

Targets = Target | Iterable[Target] | Callable[[Case], Target | Iterable[Target]]


def as_list(targets: Any) -> list[Target]:
    """Take one target or several, and refuse anything else."""
    found = list(targets) if isinstance(targets, Iterable) else [targets]
    for each in found:
        if not isinstance(each, Target):
            raise InputError(f"a target must be a vp.Target(name, exact, scale), not {each!r:.60}")
    return found


def compare_supplied(findings: Findings, given: list[Target]) -> set[str]:
    """Compare the caller's targets, and the learner's. Name the estimates that now have a row."""
    case, done = findings.case, set[tuple[str, bool]]()

    def compare_new(targets: list[Target]) -> None:
        for target in targets:
            if (key := (target.name, callable(target.exact))) not in done:
                _compare(findings, target)
                done.add(key)

    compare_new([target for target in given if target.name in estimate_names(case)])
    for layer in layers(case.learner):
        if callable(getattr(layer, "targets", None)) and is_whole(layer):
            with findings.noting("The learner's targets"):
                compare_new(as_list(layer.targets(case, exact)))
    return {name for name, is_path in done if not is_path}


def _compare(findings: Findings, target: Target) -> None:
    case, name = findings.case, target.name
    if name not in estimate_names(case):
        raise InputError(f"the result has no estimate {name!r}")
    series, arrays = read(case, name), leaves(case.final, name) or leaves(case.trace, name)
    shapes = [array.shape[1 + ("step" in array.dims) :] for array in arrays]
    kept = ~np.isnan(series.values).all(axis=(0, 2)) | np.isnan(series.values).all()
    series = series.take(kept)
    if callable(target.exact):
        if findings.settings.paths and case.trace is not None:
            shapes = [(len(series.steps), *shape) for shape in shapes]
            path = _flat(f"the path of {name!r}", target.exact(series.steps), shapes, leading=1)
            quantity = findings.compare(unjudged(name, path[:, kept, None]), series, "path of")
            findings.path = MeanPath(quantity, "steps", series.steps)
        return

    value = _flat(f"the exact value of {name!r}", target.exact, shapes)[kept]
    if np.isinf(value).any():
        raise InputError(f"the exact value of {name!r} must not be infinite")
    scale = np.fmax.reduce(abs(value), initial=0) or 1.0
    if target.scale is not None:
        scale = _flat(f"the scale of {name!r}", target.scale, shapes)[kept]
    if np.any(scale <= 0):
        raise InputError(f"the scale of {name!r} must be above 0")
    scale = np.where(np.isnan(value), np.nan, scale)
    owner = {"q": "", **dict.fromkeys(RATES, "own")}.get(name)
    row = free_name(name, findings.quantities) if owner is None else name
    findings.compare(Target(row, value[:, None], scale), series, owner)


def _flat(what: str, value: Any, shapes: list[tuple[int, ...]], leading: int = 0) -> np.ndarray:
    """Lay a value out as the estimate's entries are, after any leading axes."""
    is_one = len(shapes) == 1 or jax.tree_util.all_leaves([value])
    try:
        trees = [value] * len(shapes) if is_one else jax.tree.leaves(value)
        parts = [np.asarray(each, float) for each in trees]
    except (TypeError, ValueError):
        raise InputError(f"{what} must hold numbers, not {value!r:.60}") from None
    found = [part.shape or shape for part, shape in zip(parts, shapes, strict=False)]
    if len(parts) != len(shapes) or found != shapes:
        given, wanted = (", ".join(map(str, each)) for each in (map(np.shape, parts), shapes))
        raise InputError(f"{what} has shape {given}, but needs {wanted}")
    full = map(np.broadcast_to, parts, shapes)
    return np.concatenate([each.reshape(*each.shape[:leading], -1) for each in full], axis=-1)
