"""The problems by name."""

import inspect
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from jaxrl_vp.envs import airline, puck, regulator
from jaxrl_vp.errors import InputError, unknown_name
from jaxrl_vp.problems import bartlett_baxter, corridors, garnet, gosavi, operations, queues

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
    "lost-sales": operations.lost_sales,
    "maintenance": operations.maintenance,
    "bus-engine": operations.bus_engine,
    "tijms": operations.tijms,
    "access-control": queues.access_control,
    "call-admission": queues.call_admission,
    "service-rate": queues.service_rate,
    "garnet": garnet.garnet,
    "airline": airline.airline,
    "regulator": regulator.regulator,
    "puck": puck.puck,
}


class ProblemEntry(NamedTuple):
    """One problem of the catalogue.

    Attributes:
        name: What `load` and the command line call it.
        summary: One sentence that describes it.
        parameters: The name and the default of each parameter.
    """

    name: str
    summary: str
    parameters: dict[str, Any]


def load(name: str, /, **parameters: Any) -> Any:
    """Build a named problem.

    Args:
        name: One of `names()`, such as "maintenance".
        **parameters: Values for the problem's parameters, which `catalogue()` lists.

    Returns:
        A `Model`, or an `Environment` if the problem has no finite model.

    Examples:
        >>> import jaxrl_vp as vp
        >>> model = vp.problems.load("river-swim", states=12)
        >>> model.n_states, model.labels.actions
        (12, ('left', 'right'))
    """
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
    """Return the name of every problem."""
    return list(PROBLEMS)


def catalogue() -> list[ProblemEntry]:
    """Return the name, summary and parameters of every problem, without building any."""
    return [
        ProblemEntry(name, (inspect.getdoc(build) or "").partition("\n")[0], _defaults(build))
        for name, build in PROBLEMS.items()
    ]


def features(name: str) -> np.ndarray:
    """Look up the features with which a paper approximates a problem's values or policy.

    Args:
        name: "two-state" or "three-state".

    Returns:
        A matrix with a row for each state and a column for each feature.
    """
    if name not in bartlett_baxter.FEATURES:
        raise InputError(unknown_name("problem with features", name, bartlett_baxter.FEATURES))
    return np.array(bartlett_baxter.FEATURES[name])


def _defaults(build: Callable[..., Any]) -> dict[str, Any]:
    return {name: p.default for name, p in inspect.signature(build).parameters.items()}
