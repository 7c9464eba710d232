"""Q-learning with a network.

Q(i, a) moves toward r + discount max over b of Q(j, b), or r + max over b of Q(j, b) - Q(i*, a*).
"""

from typing import Any, NamedTuple

from jax import Array

from jaxrl_vp.learners.neural.base import STEP_SIZE, NeuralLearner, Running
from jaxrl_vp.learners.neural.network import Fit
from jaxrl_vp.protocols import Spec, Transition
from jaxrl_vp.pytrees import pytree
from jaxrl_vp.schedules import StepSize


class State(NamedTuple):
    q: Fit
    running: Running
    exploration: Any


@pytree
class NeuralQ(NeuralLearner):
    """Model-free Q-learning with a neural network, for discounted or average reward."""

    step_size: StepSize = STEP_SIZE

    def check(self) -> None:
        self.check_with(step_size=self.step_size)

    def init(self, key: Array, spec: Spec) -> State:
        q = self.fitter(self.step_size).start(key, spec)
        return State(q, Running.start(spec), self.first_memory(spec))

    def update(self, state: State, transition: Transition) -> State:
        rho = self.value(state.q, *state.running.reference)
        running, reward = self.observed(state.running, transition, rho)
        target = self.target(reward, self.best_next(state, transition, reward), rho)
        q = self.fitter(self.step_size).toward(state.q, transition, target)
        return state._replace(q=q, running=running)
