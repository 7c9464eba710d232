"""Streams of experience and ways to judge the learners of Q-values."""

import dataclasses

import jax
import numpy as np

import jaxrl_vp as vp


def final(problem, learner, seeds, steps, **options):
    return vp.sweep(problem, learner, seeds, steps, record=None, threads=1, **options).final


def changed(model, **changes):
    """Return the model with functions applied to its columns, such as `reward`."""
    outcomes = model.outcomes
    new = {name: change(getattr(outcomes, name)) for name, change in changes.items()}
    return dataclasses.replace(model, outcomes=outcomes._replace(**new))


def explored(model, steps, seed=0):
    """Simulate uniform exploration in NumPy. Return one Transition of arrays."""
    random, outcomes, rows = np.random.default_rng(seed), model.outcomes, []
    i = random.choice(model.n_states, p=model.start)
    for k in range(1, steps + 1):
        a = random.choice(np.flatnonzero(model.allowed[i]))
        candidates = np.flatnonzero(model.pair == i * model.n_actions + a)
        drawn = random.choice(candidates, p=outcomes.probability[candidates])
        j, r, t = outcomes.next_state[drawn], outcomes.reward[drawn], outcomes.duration[drawn]
        rows.append((i, model.allowed[i], a, r, t, j, model.allowed[j], k))
        i = j
    columns = map(np.array, zip(*rows, strict=True))
    return vp.Transition(*(x.astype(np.int32) if x.dtype.kind == "i" else x for x in columns))


def first_state(learner, model):
    spec = vp.Spec(vp.Discrete(model.n_states), vp.Discrete(model.n_actions))
    return learner.init(jax.random.key(0), spec)


def fed(learner, state, transitions):
    return jax.lax.scan(
        lambda state, each: (learner.update(state, each), None), state, transitions
    )[0]


def regret(model, policies, penalty=0.0):
    best = vp.exact.solve(model, penalty).score
    return best - vp.exact.evaluate(model, np.asarray(policies), penalty).score


def centred(q):
    """Remove the free constant of average-reward Q-values."""
    return np.asarray(q) - np.nanmean(q, axis=(-2, -1), keepdims=True)
