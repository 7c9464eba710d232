"""The tasks that are timed, and each way of running one: `run(seeds, steps)` -> estimates."""

import functools
import time
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

import jaxrl_vp as vp


class Task(NamedTuple):
    learner: Any
    estimate: str  # compared between contenders
    numba_loop: str


TASKS = {
    "A-1": Task(vp.learners.published.A1(discount=0.8), "q", "a1"),
    "VariancePenalizedQ": Task(
        vp.learners.VariancePenalizedQ(0.15, exploration=vp.policies.Uniform()),
        "q",
        "variance_penalized_q",
    ),
    "OLPOMDP": Task(vp.learners.OLPOMDP(), "params", "olpomdp"),
}


def random_arrays(states, actions):
    rng = np.random.default_rng(0)
    transitions = rng.dirichlet(np.ones(states), (states, actions))
    return transitions, rng.uniform(0, 10, transitions.shape)


def random_model(states, actions):
    return vp.Model.from_arrays(*random_arrays(states, actions), start=np.eye(states)[0])


def library(task, size, **options):
    model = random_model(*size)

    def run(seeds, steps):
        result = vp.sweep(model, task.learner, seeds, steps, record=None, progress=False, **options)
        return result.final[task.estimate].values

    return run


def scalar_numba(task, size):
    import numba_loops

    tables = numba_loops.sampling_tables(random_model(*size))
    return functools.partial(getattr(numba_loops, task.numba_loop), tables)


def plain_jax(task, size):
    """The same learner under `vmap` of `scan`, with JAX's own keys and `categorical`."""
    transitions, rewards = (jnp.asarray(each, jnp.float32) for each in random_arrays(*size))
    learner, allowed = task.learner, np.ones(size, bool)

    def step(carry, k):
        key, i, state = carry
        key, action_key, next_key = jax.random.split(key, 3)
        state, a = learner.act(action_key, state, vp.Timestep(i, allowed=allowed[0], step=k))
        j = jax.random.categorical(next_key, logits[i, a])
        transition = vp.Transition(i, allowed[0], a, rewards[i, a, j], 1.0, j, allowed[0], k)
        return (key, j, learner.update(state, transition)), None

    @functools.partial(jax.jit, static_argnums=1)
    def run(keys, steps):
        def one(key):
            start = key, 0, learner.init(key, vp.Spec(*map(vp.Discrete, size)))
            (_, _, state), _ = jax.lax.scan(step, start, jnp.arange(1, steps + 1))
            estimate = learner.estimates(state, allowed)[task.estimate]
            return getattr(estimate, "value", estimate)

        return jax.vmap(one)(keys)

    logits = jnp.log(transitions)
    return lambda seeds, steps: np.asarray(run(jax.random.split(jax.random.key(0), seeds), steps))


def seconds(function, *arguments):
    start = time.perf_counter()
    function(*arguments)
    return time.perf_counter() - start


def check_same_work(name, ours, theirs):
    """Stop unless two sets of seeds have the same mean and spread, within 6 standard errors."""
    centre = ours.mean(axis=0)
    for moment in (lambda x: x, lambda x: abs(x - centre)):
        a, b = moment(ours.astype(float)), moment(theirs.astype(float))
        error = np.sqrt(a.var(axis=0) / len(a) + b.var(axis=0) / len(b))
        if not (abs(a.mean(axis=0) - b.mean(axis=0)) <= 6 * error + 1e-6).all():
            raise SystemExit(f"{name} did not do the same work as the library")
