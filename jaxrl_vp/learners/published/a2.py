"""Gosavi's Algorithm A-2, as printed."""

from typing import Any

import numpy as np
from jax import Array

from jaxrl_vp import tables
from jaxrl_vp.errors import InputError, check_count
from jaxrl_vp.learners.published.gosavi import MU, NU, ModelBuilder, ModelBuilderState
from jaxrl_vp.learners.tabular.three_tables import ThreeTables
from jaxrl_vp.policies.exploration import Exploration, Uniform
from jaxrl_vp.protocols import Spec
from jaxrl_vp.pytrees import pytree, static
from jaxrl_vp.schedules import StepSize
from jaxrl_vp.targets import Target


@pytree
class A2(ModelBuilder):
    """Gosavi's A-2 as printed: model-building Q-learning for the average reward of an MDP.

    It is `A1` with another target for Q, in which (i*, a*) is a fixed reference pair:

        Q(i, a) <- (1 - mu) Q(i, a) + mu [r~(i, a) + Q~(i, a) - Q~(i*, a*)]

    Q~(i*, a*) tends to the optimal mean reward, provided that the pair recurs. A problem with
    durations is refused.

    Attributes:
        fast: The step size mu, by default log(k + 1) / (k + 1) at transition k.
        slow: The step size nu, by default 10 / (k + 9).
        exploration: The rule that picks actions, from `vp.policies`.
        reference_state: The index of i*, from 0.
        reference_action: The index of a*, from 0.
    """

    fast: StepSize = MU
    slow: StepSize = NU
    exploration: Exploration = Uniform()
    reference_state: int = static(default=0)
    reference_action: int = static(default=0)

    @property
    def reference(self) -> tuple[int, int]:
        """The pair (i*, a*)."""
        return (
            check_count("reference_state", self.reference_state, at_least=0),
            check_count("reference_action", self.reference_action, at_least=0),
        )

    def check_allowed(self, allowed: np.ndarray) -> None:
        """Refuse a barred reference pair, under which the Q-values would drift without end.

        Args:
            allowed: A boolean for each state and action.
        """
        (state, action), (states, actions) = self.reference, allowed.shape
        if state < states and action < actions and not allowed[state, action]:
            raise InputError(
                f"the reference pair {self.reference} is barred: give "
                f"reference_action={allowed[state].argmax()}, or another reference_state"
            )

    def check_durations(self) -> None:
        """Refuse a problem with durations, which A-2 would ignore."""
        raise InputError("A2 is for MDPs, but this problem has durations: use ModelBuildingQ")

    def init(self, key: Array, spec: Spec) -> ModelBuilderState:
        (state, action), (states, actions) = self.reference, spec.table_shape
        if state >= states or action >= actions:
            raise InputError(
                f"the reference pair {self.reference} is not among {states} states and {actions} "
                "actions, which are numbered from 0"
            )
        return super().init(key, spec)

    def targets(self, case: Any, exact: Any) -> list[Target]:
        return self._mean_path(case, exact, reference=self.reference)

    def _target(self, model: ThreeTables, pair: tables.Index) -> Array:
        return model.reward[pair] + model.next_value[pair] - model.next_value[self.reference]

    def rates(self, state: ModelBuilderState) -> dict[str, Array]:
        return {"mean": state.model.next_value[self.reference]}
