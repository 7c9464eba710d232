"""Solve a small estimated model inside JAX, so that every seed's can be solved at once.

Policy iteration finds F(y), the best mean per transition of r - penalty (r - y)^2 - s t, where s is
the best score so far. A policy with mean m that scores above s earns more than -penalty (m - y)^2
there. So if F(y) < 0, no better policy has its mean within sqrt(-F(y) / penalty) of y. Marching y
across the rewards in steps of that size therefore misses nothing.

Both searches are bounded. Compiled code cannot raise, so one that meets its bound answers NaN.
"""

from typing import NamedTuple

import jax.numpy as jnp
from jax import Array, lax

from jaxrl_vp import tables
from jaxrl_vp.support import linear

# Each transition leaks this chance to one state, which gives every policy a single recurrent class.
_LEAK = 1e-12
_TIE = 1e-13  # relative
MOST_IMPROVEMENTS = 1000
MOST_AIMS = 10_000
_SETTLED = -1  # in place of the improvements that are left


class EstimatedModel(NamedTuple):
    """Arrays by (state, action), in float64. A row of `transitions` is 0 for an untried pair."""

    transitions: Array
    mean: Array
    variance: Array
    duration: Array
    choices: Array  # the actions that a policy may take
    home: Array  # a state that recurs


class CountedOptimum(NamedTuple):
    """A policy's Q-values and moments."""

    q: Array
    mean: Array  # of one transition, like the next two
    variance: Array
    duration: Array

    def score(self, penalty: Array) -> Array:
        return (self.mean - penalty * self.variance) / self.duration


class _March(NamedTuple):
    left: Array  # of the aims that may be tried
    aim: Array  # y
    policy: Array
    best: CountedOptimum


def discounted(model: EstimatedModel, discount: Array) -> Array:
    """Return the optimal Q-values."""
    return _policy_iteration(model, model.mean, _first_policy(model), discount)[1]


def mean_variance(model: EstimatedModel, penalty: Array) -> CountedOptimum:
    """Return the global optimum, with the Q-values of equation (3)."""
    low = jnp.min(jnp.where(model.choices, model.mean, jnp.inf))
    high = jnp.max(jnp.where(model.choices, model.mean, -jnp.inf))

    def respond(policy: Array, aim: Array, score: Array) -> tuple[Array, Array, CountedOptimum]:
        loss = penalty * (model.variance + (model.mean - aim) ** 2)
        rewards = model.mean - loss - score * model.duration
        policy, q, gain = _policy_iteration(model, rewards, policy)
        return policy, gain, _plan(model, policy, q)

    def march(search: _March) -> _March:
        left, aim, policy, best = search
        policy, gain, plan = respond(policy, aim, best.score(penalty))
        is_better = plan.score(penalty) > best.score(penalty)
        slack = 1e-9 * (abs(best.mean) + penalty * best.variance)
        cleared = jnp.sqrt((jnp.maximum(-gain, 0) + slack) / penalty)
        stride = jnp.maximum(cleared, 1e-9 * (high - low))
        stride = jnp.where((penalty > 0) & (high > low), stride, jnp.inf)
        aim = jnp.where(is_better, aim, jnp.nextafter(aim + stride, jnp.inf))
        aim = jnp.where(jnp.isnan(gain), gain, aim)
        return _March(left - 1, aim, policy, lax.cond(is_better, lambda: plan, lambda: best))

    policy = _first_policy(model)
    start = _March(jnp.int32(MOST_AIMS), low, policy, _plan(model, policy, model.mean))
    _, aim, policy, best = lax.while_loop(lambda s: (s.left > 0) & (s.aim <= high), march, start)
    _, gain, plan = respond(policy, best.mean, best.score(penalty))
    return CountedOptimum(
        *(jnp.where((aim > high) & ~jnp.isnan(gain), each, jnp.nan) for each in plan)
    )


def first(marked: Array) -> Array:
    """The first True of each row. JAX cannot compile a 64-bit argmax inside a 32-bit program."""
    length = marked.shape[-1]
    return jnp.min(jnp.where(marked, jnp.arange(length), length - 1), axis=-1)


def _first_policy(model: EstimatedModel) -> Array:
    return first(tables.is_greedy(model.mean, model.choices))


def _taken(table: Array, policy: Array) -> Array:
    return table[jnp.arange(len(policy)), policy]


def _values(
    model: EstimatedModel, rewards: Array, policy: Array, discount: Array | None = None
) -> tuple[Array, Array]:
    """Return a policy's values and its gain, which is 0 when discounted."""
    factor = 1 - _LEAK if discount is None else discount
    system = jnp.eye(len(policy)) - factor * _taken(model.transitions, policy)
    if discount is not None:
        return linear.solve(system, _taken(rewards, policy)), jnp.zeros(())
    # The value at home is 0, which frees its column for the gain.
    solution = linear.solve(system.at[:, model.home].set(1), _taken(rewards, policy))
    return solution.at[model.home].set(0), solution[model.home]


def _policy_iteration(
    model: EstimatedModel, rewards: Array, policy: Array, discount: Array | None = None
) -> tuple[Array, Array, Array]:
    """Return an optimal policy, its Q-values and its gain."""

    def improve(carry: tuple[Array, ...]) -> tuple[Array, ...]:
        left, policy, *_ = carry
        values, gain = _values(model, rewards, policy, discount)
        factor = 1 - _LEAK if discount is None else discount
        q = rewards - gain + factor * model.transitions @ values
        greedy, own = first(tables.is_greedy(q, model.choices)), _taken(q, policy)
        is_beaten = _taken(q, greedy) > own + _TIE * (abs(own) + abs(gain))
        policy = jnp.where(is_beaten, greedy, policy)
        return jnp.where(jnp.any(is_beaten), left - 1, _SETTLED), policy, q, gain

    start: tuple[Array, ...] = jnp.int32(MOST_IMPROVEMENTS), policy, rewards, jnp.zeros(())
    left, policy, q, gain = lax.while_loop(lambda carry: carry[0] > 0, improve, start)
    q, gain = (jnp.where(left == _SETTLED, each, jnp.nan) for each in (q, gain))
    return policy, q, gain


def _plan(model: EstimatedModel, policy: Array, q: Array) -> CountedOptimum:
    mean, duration = (_values(model, each, policy)[1] for each in (model.mean, model.duration))
    _, variance = _values(model, model.variance + (model.mean - mean) ** 2, policy)
    return CountedOptimum(q, mean, jnp.maximum(variance, 0), duration)
