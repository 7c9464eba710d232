"""Small learners and environments, written as a user would, for testing the engine."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

import jaxrl_vp as vp


def random_model(states, actions, seed=0):
    rng = np.random.default_rng(seed)
    transitions = rng.dirichlet(np.ones(states), (states, actions))
    return vp.Model.from_arrays(transitions, rng.uniform(0, 10, transitions.shape))


@vp.pytree
class PlainQ:
    """Q-learning in everyday JAX, with none of the library's helpers."""

    discount: float = 0.5
    step_size: Any = 0.1

    @property
    def objective(self):
        return vp.Discounted(self.discount)

    def init(self, key, spec):
        return jnp.zeros(spec.table_shape)

    def act(self, key, q, timestep):
        return q, jax.random.categorical(key, jnp.where(timestep.allowed, 0.0, -jnp.inf))

    def update(self, q, t):
        best = jnp.where(t.next_allowed, q[t.next_observation], -jnp.inf).max()
        error = t.reward + self.discount * best - q[t.observation, t.action]
        return q.at[t.observation, t.action].add(vp.schedules.rate(self.step_size, t.step) * error)

    def estimates(self, q, allowed):
        return {"q": q, "policy": vp.tables.greedy_policy(q, allowed)}


@vp.pytree
class Listener:
    """Always takes action 0 and sums what it is paid, after making `draws` draws of its own."""

    draws: int = vp.static(default=0)
    objective = vp.MeanVariance()

    def init(self, key, spec):
        return {"total": 0.0, "noise": 0.0}

    def act(self, key, state, timestep):
        noise = state["noise"] + jax.random.normal(key, (self.draws,)).sum()
        return state | {"noise": noise}, 0

    def update(self, state, transition):
        return state | {"total": state["total"] + transition.reward}

    def estimates(self, state, allowed):
        return state


@vp.pytree
class Corridor:
    """Three cells with no Model. Only the middle one allows action 1, which pays."""

    pay: float = 1.0
    spec = vp.Spec(vp.Discrete(3), vp.Discrete(2))

    def reset(self, key):
        return 0, vp.Timestep(0, allowed=jnp.array([True, False]))

    def step(self, key, state, action):
        cell = jax.random.randint(key, (), 0, 3)
        return cell, vp.Timestep(cell, self.pay * action - 2, allowed=jnp.array([True, cell == 1]))
