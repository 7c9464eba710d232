"""Gosavi's A-1 and A-2, with a network in place of each of their three tables."""

from typing import Any, NamedTuple

import jax
from jax import Array

from jaxrl_vp.learners.neural.base import STEP_SIZE, NeuralLearner, Running
from jaxrl_vp.learners.neural.network import Fit
from jaxrl_vp.protocols import Spec, Transition
from jaxrl_vp.pytrees import pytree
from jaxrl_vp.schedules import StepSize


class NeuralModelState(NamedTuple):
    """What one seed carries from step to step."""

    q: Fit
    next_value: Fit  # the paper's Q with a tilde
    reward: Fit  # r with a tilde
    running: Running
    exploration: Any


@pytree
class NeuralModelBuildingQ(NeuralLearner):
    """Gosavi's A-1 (with a discount) or A-2 (without), with neural networks for their tables.

        Q(i, a)  moves fast toward r~(i, a) + discount Q~(i, a), or toward r~ + Q~ - Q~(i*, a*)
        Q~(i, a) moves slowly toward the best Q-value of the next state
        r~(i, a) moves slowly toward the reward

    So no sample reaches the network of Q-values directly. The tabular algorithms are from Gosavi,
    "Reinforcement learning for model building and variance-penalized control".

    Attributes:
        discount: The factor for each transition, or None for average reward in an MDP or an SMDP.
        hidden: The widths of the tanh layers. There is one output for each action.
        features: An (observations, K) table, or a JAX function from an observation to K numbers.
            Without it, a discrete observation is one-hot, and a continuous one is its own features.
        optimizer: A function from a step size to an optax optimiser, by default `optax.adam`. Or
            an optimiser, such as `optax.sgd(0.01)`, which then has its own step size.
        exploration: How it chooses actions while it learns.
        fast: The step size of Q, the paper's mu.
        slow: The step size of the other two networks, the paper's nu.
    """

    fast: StepSize = STEP_SIZE
    slow: StepSize = STEP_SIZE

    def check(self) -> None:
        self.check_with(fast=self.fast, slow=self.slow)

    def init(self, key: Array, spec: Spec) -> NeuralModelState:
        # Q starts as NeuralQ's does, so that the two learners are paired.
        next_value, reward = (
            self.fitter(self.slow).start(each, spec) for each in jax.random.split(key)
        )
        q = self.fitter(self.fast).start(key, spec)
        return NeuralModelState(q, next_value, reward, Running.start(spec), self.first_memory(spec))

    def update(self, state: NeuralModelState, transition: Transition) -> NeuralModelState:
        fast, slow = self.fitter(self.fast), self.fitter(self.slow)
        next_value, reward = (
            self.value(fit, transition.observation, transition.action)
            for fit in (state.next_value, state.reward)
        )
        rho = self.value(state.next_value, *state.running.reference)
        running, seen = self.observed(state.running, transition, rho)
        best = self.best_next(state, transition, seen)
        return state._replace(
            q=fast.toward(state.q, transition, self.target(reward, next_value, rho)),
            next_value=slow.toward(state.next_value, transition, best),
            reward=slow.toward(state.reward, transition, seen),
            running=running,
        )
