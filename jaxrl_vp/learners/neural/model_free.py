"""Q-learning with a network."""

from typing import Any, NamedTuple

from jax import Array

from jaxrl_vp.learners.neural.base import STEP_SIZE, NeuralLearner, Running
from jaxrl_vp.learners.neural.network import Fit
from jaxrl_vp.protocols import Spec, Transition
from jaxrl_vp.pytrees import pytree
from jaxrl_vp.schedules import StepSize


class NeuralQState(NamedTuple):
    """What one seed carries from step to step."""

    q: Fit
    running: Running
    exploration: Any


@pytree
class NeuralQ(NeuralLearner):
    """Model-free Q-learning with a neural network, for discounted or average reward.

        Q(i, a) moves toward r + discount max Q(j, .), or toward r + max Q(j, .) - Q(i*, a*)

    Each transition makes one gradient step on the squared error. (i*, a*) is a reference pair
    from the start of the stream. Rewards are centred and scaled, so their units do not matter.

    Attributes:
        discount: The factor for each transition, or None for average reward in an MDP or an SMDP.
        hidden: The widths of the tanh layers. There is one output for each action.
        features: An (observations, K) table, or a JAX function from an observation to K numbers.
            Without it, a discrete observation is one-hot, and a continuous one is its own features.
        optimizer: A function from a step size to an optax optimiser, by default `optax.adam`. Or
            an optimiser, such as `optax.sgd(0.01)`, which then has its own step size.
        exploration: How it chooses actions while it learns.
        step_size: A number or a schedule.
    """

    step_size: StepSize = STEP_SIZE

    def check(self) -> None:
        self.check_with(step_size=self.step_size)

    def init(self, key: Array, spec: Spec) -> NeuralQState:
        q = self.fitter(self.step_size).start(key, spec)
        return NeuralQState(q, Running.start(spec), self.first_memory(spec))

    def update(self, state: NeuralQState, transition: Transition) -> NeuralQState:
        rho = self.value(state.q, *state.running.reference)
        running, reward = self.observed(state.running, transition, rho)
        target = self.target(reward, self.best_next(state, transition, reward), rho)
        q = self.fitter(self.step_size).toward(state.q, transition, target)
        return state._replace(q=q, running=running)
