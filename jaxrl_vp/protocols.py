"""What an environment and a learner must provide, and what passes between them."""

from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol

from jax import Array

from jaxrl_vp.errors import InputError
from jaxrl_vp.objectives import Objective
from jaxrl_vp.pytrees import pytree, static


@dataclass(frozen=True)
class Discrete:
    """The integers from 0 to n - 1."""

    n: int


@dataclass(frozen=True)
class Box:
    """Real arrays of one shape."""

    shape: tuple[int, ...]


@dataclass(frozen=True)
class Spec:
    observations: Discrete | Box
    actions: Discrete | Box
    has_durations: bool = True  # False promises that every duration is 1, which saves work

    @property
    def is_finite(self) -> bool:
        return isinstance(self.observations, Discrete) and isinstance(self.actions, Discrete)

    @property
    def table_shape(self) -> tuple[int, int]:
        """(observations, actions), for whatever keeps a table."""
        if isinstance(self.observations, Discrete) and isinstance(self.actions, Discrete):
            return self.observations.n, self.actions.n
        raise InputError(
            f"a table needs discrete observations and actions, but the environment has "
            f"{self.observations} and {self.actions}"
        )


class Timestep(NamedTuple):
    """What an environment shows after a reset or a step.

    An environment may leave `allowed` as None when it bars nothing. A learner always gets a
    boolean for each action, unless actions are continuous. The engine fills in `step`.

    An environment with episodes shows the last observation of each like any other. Its next step
    begins a new episode, whatever the action, and says so with `restarted`.
    """

    observation: Any
    reward: Any = 0.0
    duration: Any = 1.0
    allowed: Any = None
    step: Any = None  # the number of the transition that starts here, from 1
    restarted: Any = None  # a boolean, or None if there are no episodes


class Transition(NamedTuple):
    """What a learner learns from.

    For a discounted learner, an episode ends with one transition that stays in its last state, as
    the process then would for ever. `is_last` marks it. The next one begins at a new start, so
    this is where to clear a trace. It is None for other learners, and where there are no episodes.
    """

    observation: Array
    allowed: Array
    action: Array
    reward: Array
    duration: Array
    next_observation: Array
    next_allowed: Array
    step: Array  # the papers' k: 1 for the first transition
    is_last: Array | None = None
    key: Any = None  # for draws in `update`, independent of those in `act`


@pytree
class Labelled:
    """An estimate with names for its axes. "observation" and "action" get the model's labels."""

    value: Array
    axes: tuple[str, ...] = static()


class Environment(Protocol):
    """A task as pure functions. It never stops: see `Timestep` for one that has episodes.

    It is a pytree, so a grid can sweep its numbers. Keys work with all of `jax.random`.
    """

    @property
    def spec(self) -> Spec: ...

    def reset(self, key: Array) -> tuple[Any, Timestep]: ...

    def step(self, key: Array, state: Any, action: Array) -> tuple[Any, Timestep]: ...


class Learner(Protocol):
    """The mathematics of one transition of one seed, as a pytree whose numbers are leaves."""

    @property
    def objective(self) -> Objective: ...

    def init(self, key: Array, spec: Spec) -> Any: ...

    def act(self, key: Array, state: Any, timestep: Timestep) -> tuple[Any, Array]: ...

    def update(self, state: Any, transition: Transition) -> Any: ...

    def estimates(self, state: Any, allowed: Any) -> dict[str, Any]:
        """Return the arrays, or pytrees of arrays, that are worth recording.

        `allowed` is the (observation, action) table of what the environment allows, or None
        if a space is continuous. "q" and "policy" have those two axes; wrap another
        estimate in `Labelled` to name its own.
        """
        ...
