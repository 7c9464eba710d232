"""The finite model."""

import json
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from jaxrl_vp.errors import ModelError
from jaxrl_vp.model import edits, episodes
from jaxrl_vp.model.checks import check_labels, checked_outcomes, checked_start
from jaxrl_vp.model.parts import Labels, Outcomes, Start
from jaxrl_vp.model.sources.arrays import parts_from_arrays

_REAL_COLUMNS = ("probability", "reward", "duration")


@dataclass(frozen=True, eq=False, repr=False)
class Model:
    """A finite MDP, SMDP or POMDP: a list of outcomes for each allowed (state, action).

    Every Model has been checked, and its arrays are read-only. Its outcomes are sorted by
    (state, action) and all have a probability above 0.
    """

    outcomes: Outcomes
    first: Start
    labels: Labels
    name: str = "model"
    discount: float | None = None  # the one that a file suggests; nothing applies it unasked
    costs: bool = False  # rewards are negated costs, and answers are shown as costs
    left_out: tuple[str, ...] = ()  # what its source held and it does not, in words
    restarting_pairs: tuple[int, ...] = ()  # after `with_restart`, those that may end an episode

    def __post_init__(self) -> None:
        labels = Labels(*(tuple(map(str, names)) for names in self.labels))
        check_labels(labels)
        if self.discount is not None and not 0 <= self.discount <= 1:
            raise ModelError(f"the discount must be from 0 to 1, not {self.discount:g}")
        outcomes = checked_outcomes(Outcomes(*_typed(self.outcomes)), labels)
        first = checked_start(Start(*_typed(self.first)), labels)
        for column in (*outcomes, *first):
            column.setflags(write=False)
        vars(self).update(outcomes=outcomes, first=first, labels=labels)
        vars(self).update(restarting_pairs=tuple(self.restarting_pairs))
        if not self.allowed.all():
            self._check_observations_tell_what_is_allowed()

    @classmethod
    def from_arrays(
        cls,
        transitions: ArrayLike,
        rewards: ArrayLike,
        durations: ArrayLike | None = None,
        allowed: ArrayLike | None = None,
        observations: ArrayLike | None = None,
        start: ArrayLike | None = None,
        *,
        state_labels: Sequence[Any] | None = None,
        action_labels: Sequence[Any] | None = None,
        observation_labels: Sequence[Any] | None = None,
        name: str = "model",
    ) -> "Model":
        """Build a model from dense arrays.

        Args:
            transitions: (S, A, S) probabilities. Rows of barred actions are ignored.
            rewards: (S, A, S) or (S, A).
            durations: (S, A, S) or (S, A); 1 by default.
            allowed: (S, A) booleans; all by default.
            observations: (S, O), the distribution of what is seen in each state.
            start: (S,) probabilities; uniform by default.
        """
        names = state_labels, action_labels, observation_labels
        parts = parts_from_arrays(
            transitions, rewards, durations, allowed, observations, start, names
        )
        return cls(*parts, name=name)

    # The next four import pandas or SciPy, so they load their modules on first use.

    @classmethod
    def from_frame(
        cls,
        frame: Any,
        *,
        columns: Mapping[Any, str] | None = None,
        ignore: Iterable[Any] = (),
        distinct: Iterable[Any] = (),
        terminal: Iterable[Any] = (),
        outcome: Any = None,
        name: str = "model",
    ) -> "Model":
        """Build a model from a data frame, or a dict of columns, with one row for each outcome.

        Args:
            frame: columns state, action, next_state, probability, and reward or cost; optionally
                duration, terminated, start_probability, discount and idoutcome. Any other column
                of numbers or flags is refused, unless it is in `columns` or `ignore`.
            columns: what columns with other titles hold, such as `{"days": "duration"}`.
            ignore: the titles of columns to set aside.
            distinct: labels that look like slips, but are meant as written.
            terminal: the named states that have no rows because they end an episode.
            outcome: which model to take, if an idoutcome column packs several.
            name: what the model is called in tables and plots.

        Returns:
            The model. Its `left_out` lists what was set aside.
        """
        from jaxrl_vp.model.sources.frames import fields_from_frame

        fields = fields_from_frame(frame, columns, ignore, distinct, terminal, outcome)
        return cls(**fields, name=name)

    @classmethod
    def from_samples(
        cls,
        log: Any,
        *,
        columns: Mapping[Any, str] | None = None,
        ignore: Iterable[Any] = (),
        distinct: Iterable[Any] = (),
        terminal: Iterable[Any] = (),
        drop_dead_ends: bool = False,
        name: str = "model",
    ) -> "Model":
        """Estimate a model by counting logged transitions. Actions never tried are barred.

        Args:
            log: as for `from_frame`, with one row for each transition and no probabilities.
            columns: as for `from_frame`. A column mapped to "count" says how often its row
                was seen.
            ignore: the titles of columns to set aside.
            distinct: labels that look like slips, but are meant as written.
            terminal: the states that end an episode.
            drop_dead_ends: leave out other states that are never left, and the transitions that
                lead to them, with a warning that lists them. By default they are refused: the
                log says nothing of their worth.
            name: what the model is called in tables and plots.

        Returns:
            The model. Its `left_out` lists what was set aside or dropped.
        """
        from jaxrl_vp.model.sources.frames import fields_from_samples

        fields = fields_from_samples(log, columns, ignore, distinct, terminal, drop_dead_ends)
        return cls(**fields, name=name)

    @classmethod
    def from_mdptoolbox(
        cls,
        transitions: Any,
        rewards: Any,
        *,
        allowed: ArrayLike | None = None,
        name: str = "model",
    ) -> "Model":
        """Build a model from pymdptoolbox's arrays, dense or sparse.

        Args:
            transitions: (A, S, S) probabilities. Rows of barred actions are ignored.
            rewards: (S,), (S, A) or (A, S, S).
            allowed: (S, A) booleans; all by default.
            name: what the model is called in tables and plots.

        Returns:
            The model, with a uniform start.
        """
        from jaxrl_vp.model.sources.toolbox import parts_from_mdptoolbox

        return cls(*parts_from_mdptoolbox(transitions, rewards, allowed), name=name)

    @classmethod
    def from_gymnasium(cls, environment: Any) -> "Model":
        """Build a model from the transition table `P` of a Gymnasium environment.

        Args:
            environment: a toy-text environment. A wrapper or subclass with a `step` or `reset`
                of its own is refused, except those of Gymnasium that only watch or truncate.

        Returns:
            The model, without the time limit. Episodes end in an added state, "(end)".
        """
        from jaxrl_vp.model.sources.toy_text import frame_from_gymnasium

        frame, left_out = frame_from_gymnasium(environment)
        name = getattr(getattr(environment, "spec", None), "id", "model")
        return replace(cls.from_frame(frame, name=name), left_out=left_out)

    @property
    def n_states(self) -> int:
        return len(self.labels.states)

    @property
    def n_actions(self) -> int:
        return len(self.labels.actions)

    @property
    def n_observations(self) -> int:
        """The number of states, in a fully observed model."""
        return len(self.labels.observations)

    @cached_property
    def pair(self) -> np.ndarray:
        """For each outcome, state * n_actions + action."""
        return _read_only(self.outcomes.state * self.n_actions + self.outcomes.action)

    @cached_property
    def allowed(self) -> np.ndarray:
        """(S, A) booleans."""
        allowed = np.zeros((self.n_states, self.n_actions), bool)
        allowed.flat[self.pair] = True
        return _read_only(allowed)

    @cached_property
    def allowed_by_observation(self) -> np.ndarray:
        """(O, A) booleans. An observation that is never made allows everything."""
        if not self.is_partially_observed:
            return self.allowed
        allowed = np.ones((self.n_observations, self.n_actions), bool)
        states, observations = self.sightings
        allowed[observations] = self.allowed[states]
        return _read_only(allowed)

    @property
    def uniform_policy(self) -> np.ndarray:
        """(O, A) probabilities that are equal over the allowed actions."""
        allowed = self.allowed_by_observation
        return allowed / allowed.sum(axis=1, keepdims=True)

    @cached_property
    def sightings(self) -> tuple[np.ndarray, np.ndarray]:
        """The states and observations of all the (state, observation) pairs that can occur."""
        states = np.concatenate([self.outcomes.next_state, self.first.state])
        seen = np.concatenate([self.outcomes.observation, self.first.observation])
        return np.divmod(np.unique(states * self.n_observations + seen), self.n_observations)

    @cached_property
    def start(self) -> np.ndarray:
        """(S,) probabilities of the first state."""
        return _read_only(np.bincount(self.first.state, self.first.probability, self.n_states))

    @cached_property
    def is_partially_observed(self) -> bool:
        return self.n_observations != self.n_states or not np.array_equal(*self.sightings)

    @cached_property
    def has_durations(self) -> bool:
        return bool((self.outcomes.duration != 1).any())

    @cached_property
    def terminal(self) -> np.ndarray:
        """(S,) booleans: the states that no action leaves, and where nothing is paid."""
        return _read_only(episodes.terminal_states(self.outcomes, self.n_states))

    @cached_property
    def is_episodic(self) -> bool:
        """Whether a terminal state is within reach wherever the process goes from its start."""
        return episodes.can_always_end(self.outcomes, self.start, self.terminal)

    def with_restart(self) -> "Model":
        """Return the continuing task in which a step into a terminal state leads to the start.

        Terminal states keep their indices, so policies carry over, but are no longer visited.
        """
        outcomes, first = episodes.restarted(self.outcomes, self.first, self.terminal)
        pairs = np.unique(self.pair[self.terminal[self.outcomes.next_state]])
        return replace(self, outcomes=outcomes, first=first, restarting_pairs=tuple(pairs.tolist()))

    def with_reward(self, value: float, state: Any, action: Any, next_state: Any = None) -> "Model":
        """Return a copy in which an action, or only its step to `next_state`, pays `value`."""
        return replace(self, outcomes=edits.set_reward(self, value, state, action, next_state))

    def with_probability(
        self,
        value: float,
        state: Any,
        action: Any,
        next_state: Any,
        *,
        reward: float | None = None,
        duration: float | None = None,
    ) -> "Model":
        """Return a copy with one probability set, and the rest of its row scaled to fit.

        A new transition needs a `reward` and a `duration`, unless all in its row have the same.
        """
        outcomes = edits.set_probability(
            self, value, state, action, next_state, reward=reward, duration=duration
        )
        return replace(self, outcomes=outcomes)

    def with_start(self, start: Any) -> "Model":
        """Return a copy that starts in one state, or by a dict of states and probabilities."""
        return replace(self, first=edits.set_start(self, start))

    def fully_observed(self) -> "Model":
        """Return the same process with its state in view."""
        return replace(
            self,
            outcomes=self.outcomes._replace(observation=self.outcomes.next_state),
            first=Start.in_view(self.start),
            labels=self.labels._replace(observations=self.labels.states),
        )

    def to_columns(self) -> dict[str, np.ndarray]:
        """Return the whole model as named arrays. `from_columns` reads them back exactly."""
        about: dict[str, Any] = {"name": self.name, "discount": self.discount, "costs": self.costs}
        if self.restarting_pairs:
            about["restarting_pairs"] = self.restarting_pairs
        return {
            **self.outcomes._asdict(),
            **{f"start_{name}": column for name, column in self.first._asdict().items()},
            "about": np.array(json.dumps(about | {"labels": self.labels})),
        }

    @classmethod
    def from_columns(cls, columns: Mapping[Any, Any]) -> "Model":
        about = json.loads(np.asarray(columns["about"]).item())
        return cls(
            Outcomes(*(columns[name] for name in Outcomes._fields)),
            Start(*(columns[f"start_{name}"] for name in Start._fields)),
            Labels(*about.pop("labels")),
            **about,
        )

    def __repr__(self) -> str:
        seen = f", {self.n_observations} observations" if self.is_partially_observed else ""
        timed = ", with durations" if self.has_durations else ""
        return f"<Model {self.name}: {self.n_states} states, {self.n_actions} actions{seen}{timed}>"

    def _check_observations_tell_what_is_allowed(self) -> None:
        states, observations = self.sightings
        differs = (self.allowed[states] != self.allowed_by_observation[observations]).any(axis=1)
        if differs.any():
            k = differs.argmax()
            raise ModelError(
                f"state {self.labels.states[states[k]]!r} allows other actions than another state "
                f"that shows observation {self.labels.observations[observations[k]]!r}, so a "
                "policy could not tell what is allowed"
            )


def _typed(part: Outcomes | Start) -> list[np.ndarray]:
    columns = []
    for name, given in part._asdict().items():
        with np.errstate(invalid="ignore"):
            columns.append(np.asarray(given, np.float64 if name in _REAL_COLUMNS else np.int64))
        if name not in _REAL_COLUMNS and not np.array_equal(columns[-1], given):
            raise ModelError(f"the {name} column of {type(part).__name__} must hold whole numbers")
    if any(column.shape != (columns[0].size,) for column in columns):
        raise ModelError(f"the columns of {type(part).__name__} must be vectors of one length")
    return columns


def _read_only(array: np.ndarray) -> np.ndarray:
    array.setflags(write=False)
    return array
