"""Gymnasium's toy-text environments, whose table P lists every outcome."""

import warnings
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
import pandas as pd

from jaxrl_vp.errors import ModelError

# Gymnasium's own wrappers that pass every transition on as it is. No trial of any other could show
# that it does the same in every state and after any number of steps.
_CHECKERS = {"PassiveEnvChecker", "OrderEnforcing", "TimeLimit", "RecordEpisodeStatistics"}
_WATCHERS = {"Env", "Wrapper", *_CHECKERS, "RenderCollection", "RecordVideo", "HumanRendering"}


def frame_from_gymnasium(environment: Any) -> tuple[pd.DataFrame, tuple[str, ...]]:
    """Return the table P as a list of transitions, and what that leaves out."""
    core = getattr(environment, "unwrapped", environment)
    if not hasattr(core, "P"):
        raise ModelError(
            f"this {type(core).__name__} has no transition table P. Pass a toy-text environment, "
            "as gymnasium.make returns it"
        )
    if getattr(core, "fickle_passenger", False):
        raise ModelError("Taxi's table P leaves out the fickle passenger, so it is not the model")
    left_out = []
    while environment is not core:
        _refuse_a_changing_wrapper(environment)
        if steps := vars(environment).get("_max_episode_steps"):
            left_out.append(f"the time limit of {steps:,} steps")
        environment = environment.env
    _refuse_a_changing_subclass(core)

    rows = [
        (state, action, *outcome)
        for state, actions in _entries(core.P)
        for action, outcomes in _entries(actions)
        for outcome in outcomes
    ]
    if any(len(row) != 6 for row in rows):
        raise ModelError("P[state][action] must list (probability, next state, reward, terminated)")
    names = ["state", "action", "probability", "next_state", "reward", "terminated"]
    frame = pd.DataFrame(rows, columns=names)
    if hasattr(core, "initial_state_distrib"):
        start = np.asarray(core.initial_state_distrib)[frame["state"]]
    else:
        start = np.full(len(frame), 1 / len(core.P))
        warnings.warn(
            f"{type(core).__name__} has no initial_state_distrib, so the model starts in any state "
            "alike. Give it the start of reset() with model.with_start",
            stacklevel=3,
        )
    return frame.assign(start_probability=start), tuple(left_out)


def _entries(table: Any) -> Iterable[tuple[Any, Any]]:
    return table.items() if isinstance(table, Mapping) else enumerate(table)


def _refuse_a_changing_wrapper(wrapper: Any) -> None:
    for method in ("step", "reset"):
        if not all(_is_gymnasiums(owner, _WATCHERS) for owner in _owners(wrapper, method)):
            raise ModelError(
                f"the wrapper {type(wrapper).__name__} can change rewards, actions, observations "
                f"or endings in its {method}, which the table P does not show. Pass "
                "environment.unwrapped to do without it"
            )


def _refuse_a_changing_subclass(core: Any) -> None:
    for method in ("step", "reset"):
        if sum(not _is_gymnasiums(owner, {"Env"}) for owner in _owners(core, method)) > 1:
            raise ModelError(
                f"this {type(core).__name__} overrides the {method} that it inherits, so the table "
                "P may not describe it. Make the change in P or initial_state_distrib instead"
            )


def _owners(environment: Any, method: str) -> list[Any]:
    """Return the instance and those of its classes that define a method."""
    places = environment, *type(environment).__mro__
    return [place for place in places if method in getattr(place, "__dict__", ())]


def _is_gymnasiums(owner: Any, names: set[str]) -> bool:
    is_theirs = isinstance(owner, type) and owner.__module__.startswith(("gymnasium.", "gym."))
    return is_theirs and owner.__name__ in names
