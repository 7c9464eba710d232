"""Gosavi's Algorithm B-1, as printed.

With psi = sigma - rho^2 and phi = rho - theta psi:

    Q(i, a) <- (1 - mu) Q(i, a) + mu [r - theta (r - rho)^2 - phi + max over b of Q(j, b)]

and, if the action was greedy (the paper is silent on ties; here the first action wins them):

    rho   <- (1 - nu) rho   + nu (r   + rho k)   / (k + 1)
    sigma <- (1 - nu) sigma + nu (r^2 + sigma k) / (k + 1)

These last two move by nu / (k + 1), which has a finite sum, so they freeze on the first few
rewards. `VariancePenalizedQ` is the learner to use.
"""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from jaxrl_vp import tables
from jaxrl_vp.errors import check_penalty
from jaxrl_vp.learners.published.gosavi import MU, NU, TwoTimescaleLearner
from jaxrl_vp.learners.tabular.action_values import greedy_action, scored_rates
from jaxrl_vp.objectives import MeanVariance
from jaxrl_vp.policies.exploration import Exploration, Uniform
from jaxrl_vp.protocols import Spec, Transition
from jaxrl_vp.pytrees import pytree
from jaxrl_vp.schedules import StepSize


class RewardMoments(NamedTuple):
    """Of one transition."""

    reward: Array  # rho
    squared_reward: Array  # sigma
    duration: Array  # tau, which B-1 leaves at 1


class B1State(NamedTuple):
    q: Array
    moments: RewardMoments
    visits: Array | None
    exploration: Any


@pytree
class B1(TwoTimescaleLearner):
    """Gosavi's B-1 as printed: variance-penalized Q-learning for an MDP. It does not converge."""

    penalty: float = 0.15  # theta
    fast: StepSize = MU
    slow: StepSize = NU
    exploration: Exploration = Uniform()

    @property
    def objective(self) -> MeanVariance:
        return MeanVariance(self.penalty)

    def check(self) -> None:
        super().check()
        check_penalty(self.penalty)

    def first_duration(self) -> float:
        return 1.0

    def duration(self, transition: Transition) -> Any:
        return 1.0

    def init(self, key: Array, spec: Spec) -> B1State:
        moments = RewardMoments(
            jnp.zeros(()), jnp.zeros(()), jnp.asarray(self.first_duration(), float)
        )
        return B1State(tables.zeros(spec), moments, self.no_visits(spec), self.first_memory(spec))

    def update(self, state: B1State, transition: Transition) -> B1State:
        i, a, j = transition.observation, transition.action, transition.next_observation
        r, t, k = transition.reward, self.duration(transition), transition.step
        visits, mu, nu = self.step_sizes(state.visits, transition)
        was_greedy = a == greedy_action(state.q[i], transition.allowed)

        rho, phi = state.moments.reward, self.rates(state)["score"]
        best = tables.best(state.q[j], transition.next_allowed)
        target = r - self.penalty * (r - rho) ** 2 - phi * t + best
        q = tables.move_toward(state.q, (i, a), target, mu)

        rate = jnp.where(was_greedy, nu / (jnp.asarray(k, float) + 1), 0)  # step 5, collected
        seen = RewardMoments(r, r**2, t)
        moments = jax.tree.map(lambda old, new: old + rate * (new - old), state.moments, seen)
        return B1State(q, moments, visits, state.exploration)

    def rates(self, state: B1State) -> dict[str, Array]:
        rho, sigma, tau = state.moments
        return scored_rates(rho, sigma - rho**2, tau, self.penalty)
