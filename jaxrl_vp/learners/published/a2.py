"""Gosavi's Algorithm A-2, as printed: A-1 with another target, for a fixed pair (i*, a*).

    Q(i, a) <- (1 - mu) Q(i, a) + mu [r~(i, a) + Q~(i, a) - Q~(i*, a*)]

Q~(i*, a*) tends to the optimal mean reward of a transition, provided that the pair recurs.
"""

import numpy as np
from jax import Array

from jaxrl_vp import tables
from jaxrl_vp.errors import InputError, check_count
from jaxrl_vp.learners.published.gosavi import MU, NU, ModelBuilder, ModelBuilderState
from jaxrl_vp.learners.tabular.three_tables import ThreeTables
from jaxrl_vp.objectives import MeanVariance
from jaxrl_vp.policies.exploration import Exploration, Uniform
from jaxrl_vp.protocols import Spec
from jaxrl_vp.pytrees import pytree, static
from jaxrl_vp.schedules import StepSize


@pytree
class A2(ModelBuilder):
    """Gosavi's A-2 as printed: model-building Q-learning for the average reward of an MDP."""

    fast: StepSize = MU
    slow: StepSize = NU
    exploration: Exploration = Uniform()
    reference_state: int = static(default=0)  # i*, as an index from 0
    reference_action: int = static(default=0)  # a*

    @property
    def objective(self) -> MeanVariance:
        return MeanVariance()

    @property
    def reference(self) -> tuple[int, int]:
        return (
            check_count("reference_state", self.reference_state, at_least=0),
            check_count("reference_action", self.reference_action, at_least=0),
        )

    def check_allowed(self, allowed: np.ndarray) -> None:
        """A barred pair is never updated, so the Q-values would drift without end."""
        (state, action), (states, actions) = self.reference, allowed.shape
        if state < states and action < actions and not allowed[state, action]:
            raise InputError(
                f"the reference pair {self.reference} is barred: give "
                f"reference_action={allowed[state].argmax()}, or another reference_state"
            )

    def init(self, key: Array, spec: Spec) -> ModelBuilderState:
        (state, action), (states, actions) = self.reference, spec.table_shape
        if state >= states or action >= actions:
            raise InputError(
                f"the reference pair {self.reference} is not among {states} states and {actions} "
                "actions, which are numbered from 0"
            )
        return super().init(key, spec)

    def target(self, model: ThreeTables, pair: tables.Index) -> Array:
        return model.reward[pair] + model.next_value[pair] - model.next_value[self.reference]

    def rates(self, state: ModelBuilderState) -> dict[str, Array]:
        return {"mean": state.model.next_value[self.reference]}
