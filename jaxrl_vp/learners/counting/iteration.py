"""Value iteration and the stationary distribution on a counted model, within a budget of sweeps."""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax

from jaxrl_vp import tables
from jaxrl_vp.learners.counting.experience import CountedChain, CountedModel

TOLERANCE = 1e-5  # of a gain, as a share of the typical reward
_LEAST_SHARE = 1e-7  # of the time that a state takes: less is an error of the iteration
_ROUNDING = 1e-13
_FIRST_WINDOW = 8.0
_LONG_WINDOW = 64.0  # whose average is kept even if it looks worse
_QUICK = 8.0  # the factor by which a window must shrink the residual to need no help


class Residual(NamedTuple):
    """How far a vector is from a fixed point."""

    step: Array  # leads to the next iterate
    direction: Array  # the part of the step that may be extrapolated
    size: Array
    is_small: Array
    detail: Any = None  # what else was found on the way


class Iterate(NamedTuple):
    """A vector with its residual, and the sweeps that are left: -1 if they were too few."""

    vector: Array
    residual: Residual
    left: Array


class SweepWindow(NamedTuple):
    """Where `settle` stands."""

    now: Iterate
    vector: Array  # to try next
    total: Array  # of the window's iterates
    length: Array
    remaining: Array  # plain sweeps. At 0 the next try is the average, and below 0 a long step.
    opening_size: Array


def choose(condition: Array, if_true: Any, if_false: Any) -> Any:
    """Select between two pytrees."""
    return jax.tree.map(lambda a, b: jnp.where(condition, a, b), if_true, if_false)


def settle(
    residual: Callable[[Array], Residual], start: Array, left: Array, cost: Any = 1
) -> Iterate:
    """Iterate x <- x + residual(x).step until the residual is small, or no sweeps are left.

    Each residual costs `cost` sweeps of the whole model.

    Plain iteration circles for ever on a periodic chain, and creeps where transitions are rare. So
    each window of sweeps ends by trying its average, which cancels a cycle, and then ever longer
    steps along the residual. A window that gains much skips those, and one that gains little is
    followed by one twice as long.
    """

    def attempt(window: SweepWindow) -> SweepWindow:
        now, vector, total, length, remaining, opening_size = window
        trial = Iterate(vector, residual(vector), now.left - cost)
        # Until a value has fallen enough to change an action, the size stays as it is.
        is_kept = (remaining > 0) | (trial.residual.size <= 1.001 * now.residual.size)
        # If the best action changes round a cycle, the way out of it leads through a worse average.
        is_kept |= (remaining == 0) & (length >= _LONG_WINDOW)
        now = choose(is_kept, trial, now._replace(left=trial.left))
        size = now.residual.size
        is_quick = (remaining == 1) & (_QUICK * size < opening_size)
        is_over = (remaining < 0) & ~is_kept | is_quick
        length = jnp.where(is_over & (4 * size > opening_size), 2 * length, length)
        total = jnp.where(is_over, 0, total + vector)
        remaining = jnp.where(is_over, length, remaining - 1)
        leap = length * 2 ** (-1 - jnp.minimum(remaining, 0)) * now.residual.direction
        vector = now.vector + jnp.where(remaining > 0, now.residual.step, leap)
        vector = jnp.where(remaining == 0, total / length, vector)
        opening_size = jnp.where(is_over | jnp.isinf(opening_size), size, opening_size)
        return SweepWindow(now, vector, total, length, remaining, opening_size)

    def goes_on(window: SweepWindow) -> Array:
        return ~window.now.residual.is_small & (window.now.left > 0)

    blank = jax.tree.map(jnp.zeros_like, jax.eval_shape(residual, start))
    length, first = jnp.asarray(_FIRST_WINDOW), Iterate(start, blank, jnp.maximum(left, 1))
    window = SweepWindow(first, start, 0 * start, length, length, jnp.inf * length)
    last = lax.while_loop(goes_on, attempt, window).now
    is_done = last.residual.is_small & (left > 0)
    return last._replace(left=jnp.where(is_done, jnp.maximum(last.left, 0), -1))


class CountedValues(NamedTuple):
    """What value iteration found."""

    values: Array  # 0 at home
    q: Array
    gain: Array  # for each transition: no policy has more
    left: Array


def value_iteration(
    model: CountedModel,
    rewards: Array,
    start: Array,
    tolerance: Array,
    left: Array,
    discount: Any = 1.0,
    only_if_gaining: Any = False,
) -> CountedValues:
    """Run relative value iteration until its bounds on the optimal gain are within `tolerance`.

    With `only_if_gaining`, a rough bound will do once it shows that the gain is negative.
    """

    def residual(values: Array) -> Residual:
        q = rewards + discount * model.expected(values)
        change = tables.best(q, model.tried) - values
        high = jnp.max(jnp.where(model.recurrent, change, -jnp.inf))
        # A state that was left for good may have a higher gain, so that its value never settles.
        low = jnp.min(jnp.where(model.known, change, jnp.inf))
        step = jnp.where(model.known, change - model.at_home(change), 0)
        wanted = jnp.maximum(tolerance, jnp.where(only_if_gaining, -high / 4, 0))
        wanted += _ROUNDING * jnp.max(jnp.where(model.recurrent, abs(values), 0))
        direction = jnp.where(model.recurrent, step, jnp.minimum(step, 0))
        return Residual(step, direction, high - low, ~(high - low > wanted), (q, high))

    start = jnp.where(model.known, start - model.at_home(start), 0)
    values, last, left = settle(residual, start, left)
    q, gain = last.detail
    return CountedValues(values, q - gain, gain, left)


def relative_values(
    chain: CountedChain, rewards: Array, start: Array, tolerance: Array, left: Array
) -> tuple[Array, Array]:
    """Return the relative values of a chain with one recurrent class, and the sweeps left."""
    model, rewards = chain.model, average(chain.policy, rewards, axis=1)

    def residual(values: Array) -> Residual:
        change = rewards + chain.expected(values) - values
        step = jnp.where(model.known, change - model.at_home(change), 0)
        size = jnp.max(step) - jnp.min(step)
        return Residual(step, step, size, ~(size > tolerance + _ROUNDING * jnp.max(abs(values))))

    values, _, left = settle(residual, start, left, chain.cost)
    return values, left


def flow(
    chain: CountedChain, start: Array, source: Any, tolerance: Any, left: Array
) -> tuple[Array, Array]:
    """Solve x = x P + source for the chain's transitions P. Return x and the sweeps left."""

    def residual(mass: Array) -> Residual:
        step = chain.arrivals(mass) + source - mass
        size = jnp.sum(abs(step))
        return Residual(step, step, size, ~(size > tolerance))

    mass, _, left = settle(residual, start, left, chain.cost)
    return mass, left


def frequencies(
    model: CountedModel, policy: Array, left: Array, slack: float = 1.0
) -> tuple[Array, Array]:
    """Return each pair's long-run share of the transitions from home, and the sweeps left."""
    chain, start = CountedChain(model, policy), model.home.astype(float)
    mass, left = flow(chain, start, 0, slack**2 * _LEAST_SHARE, left)
    mass = jnp.where(mass > _LEAST_SHARE, mass, 0)
    return mass[:, None] * policy / jnp.sum(mass), left


def average(weights: Array, amounts: Array, axis: int | None = None) -> Array:
    """Sum amounts by weight. One without weight may be infinite."""
    return jnp.sum(jnp.where(weights > 0, weights * amounts, 0), axis)


def greedy(q: Array, choices: Array) -> Array:
    """Share each state equally among its best choices. A state with none has a row of zeros."""
    return jnp.where(jnp.any(choices, axis=1, keepdims=True), tables.greedy_policy(q, choices), 0)
