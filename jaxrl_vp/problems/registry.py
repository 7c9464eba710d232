"""The problems by name."""

import inspect
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from jaxrl_vp.envs import puck, regulator
from jaxrl_vp.errors import InputError, unknown_name
from jaxrl_vp.problems import admission, bartlett_baxter, corridors, garnet, gosavi, operations

# A builder returns a Model or an Environment. Its arguments, which all have defaults, are the
# problem's parameters, and the first line of its docstring is the problem's summary.
PROBLEMS: dict[str, Callable[..., Any]] = {
    "gosavi-1": gosavi.example_1,
    "gosavi-2": gosavi.example_2,
    "gosavi-2-as-printed": gosavi.example_2_as_printed,
    "gosavi-smdp": gosavi.smdp,
    "two-state": bartlett_baxter.two_state,
    "three-state": bartlett_baxter.three_state,
    "two-loops": corridors.two_loops,
    "river-swim": corridors.river_swim,
    "load-unload": corridors.load_unload,
    "inventory": operations.inventory,
    "maintenance": operations.maintenance,
    "tijms": operations.tijms,
    "access-control": admission.access_control,
    "call-admission": admission.call_admission,
    "garnet": garnet.garnet,
    "regulator": regulator.regulator,
    "puck": puck.puck,
}


class Entry(NamedTuple):
    name: str
    summary: str
    parameters: dict[str, Any]  # with their defaults


def load(name: str, /, **parameters: Any) -> Any:
    """Build a named problem: a Model, or an Environment if it has no finite model."""
    if name not in PROBLEMS:
        raise InputError(unknown_name("problem", name, PROBLEMS))
    known = _defaults(PROBLEMS[name])
    for key in parameters:
        if not known:
            raise InputError(f"{name} has no parameters, but {key!r} was given")
        if key not in known:
            raise InputError(unknown_name(f"{name} parameter", key, known))
    return PROBLEMS[name](**parameters)


def names() -> list[str]:
    return list(PROBLEMS)


def catalogue() -> list[Entry]:
    """Describe every problem, without building any."""
    return [
        Entry(name, (inspect.getdoc(build) or "").partition("\n")[0], _defaults(build))
        for name, build in PROBLEMS.items()
    ]


def features(name: str) -> np.ndarray:
    """Return the (state, feature) matrix that a problem's source uses."""
    if name not in bartlett_baxter.FEATURES:
        raise InputError(unknown_name("problem with features", name, bartlett_baxter.FEATURES))
    return np.array(bartlett_baxter.FEATURES[name])


def _defaults(build: Callable[..., Any]) -> dict[str, Any]:
    return {name: p.default for name, p in inspect.signature(build).parameters.items()}
