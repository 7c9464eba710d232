"""Gosavi's Algorithms B-1 and B-2, as printed."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from jaxrl_vp import tables
from jaxrl_vp.errors import InputError, check_penalty
from jaxrl_vp.learners.published.gosavi import MU, NU, TwoTimescaleLearner
from jaxrl_vp.learners.tabular.action_values import greedy_action, scored_rates
from jaxrl_vp.objectives import MeanVariance
from jaxrl_vp.policies.exploration import Exploration, Uniform
from jaxrl_vp.protocols import Spec, Transition
from jaxrl_vp.pytrees import pytree
from jaxrl_vp.schedules import StepSize


class B1Moments(NamedTuple):
    """The estimated moments of one transition."""

    reward: Array  # rho
    squared_reward: Array  # sigma
    duration: Array  # tau, which stays 1 in B-1


class B1State(NamedTuple):
    """What one seed of `B1` or `B2` has learned."""

    q: Array
    moments: B1Moments
    visits: Array | None
    exploration: Any


@pytree
class B1(TwoTimescaleLearner):
    """Gosavi's B-1 as printed: variance-penalized Q-learning for an MDP. It does not converge.

    With the variance psi = sigma - rho^2 and the score phi = rho - theta psi, transition k moves

        Q(i, a) <- (1 - mu) Q(i, a) + mu [r - theta (r - rho)^2 - phi + max over b of Q(j, b)]

    and, if the action was greedy (of tied actions, the first):

        rho   <- (1 - nu) rho   + nu (r   + rho k)   / (k + 1)
        sigma <- (1 - nu) sigma + nu (r^2 + sigma k) / (k + 1)

    These two move by nu / (k + 1), which has a finite sum, so they freeze on the first few rewards.
    `VariancePenalizedQ` is the learner to use. A problem with durations is refused.

    Source: A. Gosavi, "Reinforcement learning for model building and variance-penalized control".

    Attributes:
        penalty: The price of a unit of variance, theta.
        fast: The step size mu, by default log(k + 1) / (k + 1) at transition k.
        slow: The step size nu, by default 10 / (k + 9).
        exploration: The rule that picks actions, from `vp.policies`.
    """

    penalty: float = 0.15
    fast: StepSize = MU
    slow: StepSize = NU
    exploration: Exploration = Uniform()
    _FIRST_DURATION = 1.0

    @property
    def objective(self) -> MeanVariance:
        return MeanVariance(self.penalty)

    def check(self) -> None:
        super().check()
        check_penalty(self.penalty)

    def check_durations(self) -> None:
        """Refuse a problem with durations, which B-1 would ignore."""
        raise InputError("B1 is for MDPs, but this problem has durations: use B2")

    def init(self, key: Array, spec: Spec) -> B1State:
        moments = B1Moments(jnp.zeros(()), jnp.zeros(()), jnp.asarray(self._FIRST_DURATION, float))
        return B1State(tables.zeros(spec), moments, self.no_visits(spec), self.first_memory(spec))

    def action_values(self, state: B1State, observation: Array | slice) -> Array:
        return state.q[observation]

    def update(self, state: B1State, transition: Transition) -> B1State:
        i, a, j = transition.observation, transition.action, transition.next_observation
        r, t, k = transition.reward, transition.duration, transition.step
        visits, mu, nu = self.step_sizes(state.visits, transition)
        was_greedy = a == greedy_action(state.q[i], transition.allowed)

        rho, phi = state.moments.reward, self.rates(state)["score"]
        best = tables.best(state.q[j], transition.next_allowed)
        target = r - self.penalty * (r - rho) ** 2 - phi * t + best
        q = tables.move_toward(state.q, (i, a), target, mu)

        rate = jnp.where(was_greedy, nu / (jnp.asarray(k, float) + 1), 0)  # step 5, collected
        seen = B1Moments(r, r**2, t)
        moments = jax.tree.map(lambda old, new: old + rate * (new - old), state.moments, seen)
        return B1State(q, moments, visits, state.exploration)

    def rates(self, state: B1State) -> dict[str, Array]:
        rho, sigma, tau = state.moments
        return scored_rates(rho, sigma - rho**2, tau, self.penalty)


@pytree
class B2(B1):
    """Gosavi's B-2 as printed: variance-penalized Q-learning for an SMDP. It does not converge.

    It is `B1` for transitions that take a time t. The score is phi = (rho - theta psi) / tau, the
    target of Q has phi t in place of phi, and after a greedy action

        tau <- (1 - nu) tau + nu (t + tau k) / (k + 1)

    Attributes:
        penalty: The price of a unit of variance, theta.
        fast: The step size mu, by default log(k + 1) / (k + 1) at transition k.
        slow: The step size nu, by default 10 / (k + 9).
        exploration: The rule that picks actions, from `vp.policies`.
    """

    _FIRST_DURATION = 1e-6  # "a very small positive quantity"

    def check_durations(self) -> None:
        """Accept a problem with durations."""
