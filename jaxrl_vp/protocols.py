"""What an environment and a learner must provide, and what passes between them."""

from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol

from jax import Array

from jaxrl_vp.errors import InputError
from jaxrl_vp.objectives import Objective
from jaxrl_vp.pytrees import pytree, static


@dataclass(frozen=True)
class Discrete:
    """A space of the integers from 0 to n - 1.

    Attributes:
        n: Their number.
    """

    n: int


@dataclass(frozen=True)
class Box:
    """A space of real arrays.

    Attributes:
        shape: The shape of each.
    """

    shape: tuple[int, ...]


@dataclass(frozen=True)
class Spec:
    """The spaces of an environment, from which a learner sizes its tables or networks.

    Attributes:
        observations: What the learner sees.
        actions: What it chooses from.
        has_durations: False promises that every duration is 1, which saves some learners work.
    """

    observations: Discrete | Box
    actions: Discrete | Box
    has_durations: bool = True

    @property
    def is_finite(self) -> bool:
        """Whether both spaces are discrete."""
        return isinstance(self.observations, Discrete) and isinstance(self.actions, Discrete)

    @property
    def table_shape(self) -> tuple[int, int]:
        """The numbers of observations and of actions. Both spaces must be discrete."""
        if isinstance(self.observations, Discrete) and isinstance(self.actions, Discrete):
            return self.observations.n, self.actions.n
        raise InputError(
            f"a table needs discrete observations and actions, but the environment has "
            f"{self.observations} and {self.actions}"
        )


class Timestep(NamedTuple):
    """What an environment shows after a reset or a step.

    An environment with episodes shows the last observation of each like any other. Its next step
    begins a new episode, whatever the action, and says so with `restarted`.

    Attributes:
        observation: What the learner sees now.
        reward: What the step paid.
        duration: How long it took.
        allowed: A boolean for each action, or None if none is ever barred. A learner always gets
            the booleans, unless actions are continuous.
        step: The number of the transition that starts here, from 1. The engine fills it in.
        restarted: Whether the step began a new episode, or None if there are no episodes.
        measures: Further amounts of the step, by name. `simulate` reports those that the
            environment lists in its attribute `measure_names`.
    """

    observation: Any
    reward: Any = 0.0
    duration: Any = 1.0
    allowed: Any = None
    step: Any = None
    restarted: Any = None
    measures: Any = None


class Transition(NamedTuple):
    """One step of experience, which a learner's `update` learns from.

    For a discounted learner, an episode ends with one transition that stays in its last state, as
    the process then would for ever. So it learns the values of an episode with no code for that.

    Attributes:
        observation: Where the step began.
        allowed: A boolean for each action there.
        action: The action taken.
        reward: What it paid.
        duration: How long it took.
        next_observation: Where it ended.
        next_allowed: A boolean for each action there.
        step: The number of the transition, from 1.
        is_last: Whether it ends an episode, which is where to clear a trace. It is None for a
            long-run learner, and where there are no episodes.
        key: A random key, independent of the one that `act` got. It costs nothing unless used.
        measures: The timestep's further measures, by name, if the environment gives any.
    """

    observation: Array
    allowed: Array
    action: Array
    reward: Array
    duration: Array
    next_observation: Array
    next_allowed: Array
    step: Array
    is_last: Array | None = None
    key: Any = None
    measures: Any = None


@pytree
class Labelled:
    """An estimate with names for its axes, which become the dimensions of the result.

    Attributes:
        value: The array.
        axes: A name for each axis. "observation" and "action" get the model's labels.
    """

    value: Array
    axes: tuple[str, ...] = static()


class Environment(Protocol):
    """A task, written as pure functions for one seed.

    It is a `pytree`, so a grid can sweep its numbers. It never stops: see `Timestep` for how to
    write one that has episodes.
    """

    @property
    def spec(self) -> Spec:
        """The spaces of observations and actions."""

    def reset(self, key: Array) -> tuple[Any, Timestep]:
        """Begin a run.

        Args:
            key: A random key.

        Returns:
            The state, which may be any pytree of arrays, and the first timestep.
        """

    def step(self, key: Array, state: Any, action: Array) -> tuple[Any, Timestep]:
        """Take an action.

        Args:
            key: A random key.
            state: What `reset` or the last `step` returned.
            action: The learner's choice.

        Returns:
            The next state, with the same shapes and types, and its timestep.
        """


class Learner(Protocol):
    """A learning rule, written for one transition of one seed.

    It is a `pytree`, so a grid can sweep its numbers. `sweep` adds the seeds and the loop.
    """

    @property
    def objective(self) -> Objective:
        """What the learner maximises, which tells `compare` the exact answer to look for."""

    def init(self, key: Array, spec: Spec) -> Any:
        """Begin a run.

        Args:
            key: A random key.
            spec: The environment's spaces.

        Returns:
            The state: any pytree of arrays, which must then keep its shapes and types.
        """

    def act(self, key: Array, state: Any, timestep: Timestep) -> tuple[Any, Array]:
        """Choose an action.

        Args:
            key: A random key.
            state: The learner's state.
            timestep: The observation, the allowed actions and the step.

        Returns:
            The state and the action.
        """

    def update(self, state: Any, transition: Transition) -> Any:
        """Learn from one transition.

        Args:
            state: What `act` returned.
            transition: What followed.

        Returns:
            The new state.
        """

    def estimates(self, state: Any, allowed: Any) -> dict[str, Any]:
        """Report what has been learned.

        Args:
            state: The learner's state.
            allowed: The (observation, action) table of what the environment allows, or None if a
                space is continuous.

        Returns:
            Arrays, or pytrees of arrays, by name. "q" and "policy" have the axes (observation,
            action); wrap another estimate in `Labelled` to name its own.
        """
