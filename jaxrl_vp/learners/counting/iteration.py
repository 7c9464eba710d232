"""Value iteration and the stationary distribution on a counted model, within a budget of sweeps."""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax

from jaxrl_vp import tables
from jaxrl_vp.learners.counting.experience import CountedModel

TOLERANCE = 1e-5  # of a gain, as a share of the typical reward
_LEAST_SHARE = 1e-7  # of the time that a state takes: less is an error of the iteration
_ROUNDING = 1e-13
_FIRST_WINDOW = 8.0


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


def choose(condition: Array, if_true: Any, if_false: Any) -> Any:
    """Select between two pytrees."""
    return jax.tree.map(lambda a, b: jnp.where(condition, a, b), if_true, if_false)


def settle(residual: Callable[[Array], Residual], start: Array, left: Array) -> Iterate:
    """Iterate x <- x + residual(x).step until the residual is small, or no sweeps are left.

    Plain iteration circles for ever on a periodic chain, and creeps where transitions are rare. So
    each window of sweeps ends by trying its average, which cancels a cycle, and then ever longer
    steps along the residual. A window that gains little is followed by one twice as long.
    """

    def goes_on(now: Iterate) -> Array:
        return ~now.residual.is_small & (now.left > 0)

    def sweep(carry: tuple[Iterate, Array, Array]) -> tuple[Iterate, Array, Array]:
        now, total, remaining = carry
        vector = now.vector + now.residual.step
        return Iterate(vector, residual(vector), now.left - 1), total + vector, remaining - 1

    def leap(carry: tuple[Iterate, Array, Array, Array]) -> tuple[Iterate, Array, Array, Array]:
        now, vector, length, is_first = carry
        trial = Iterate(vector, residual(vector), now.left - 1)
        # Until a value has fallen enough to change an action, the size stays as it is.
        is_better = trial.residual.size <= jnp.where(is_first, 1, 1.001) * now.residual.size
        now = choose(is_better, trial, now._replace(left=trial.left))
        length = jnp.where(is_better | is_first, 2 * length, 0)
        return now, now.vector + length * now.residual.direction, length, jnp.bool_(False)

    def window(carry: tuple[Iterate, Array]) -> tuple[Iterate, Array]:
        before, length = carry
        now, total, _ = lax.while_loop(
            lambda c: goes_on(c[0]) & (c[2] > 0), sweep, (before, jnp.zeros_like(start), length)
        )
        first_leap = now, total / length, length / 2, jnp.bool_(True)
        now, *_ = lax.while_loop(lambda c: goes_on(c[0]) & (c[2] > 0), leap, first_leap)
        return now, jnp.where(4 * now.residual.size < before.residual.size, length, 2 * length)

    blank = jax.tree.map(jnp.zeros_like, jax.eval_shape(residual, start))
    first = Iterate(start, blank._replace(size=jnp.float64(jnp.inf)), jnp.maximum(left, 1))
    last, _ = lax.while_loop(lambda c: goes_on(c[0]), window, (first, jnp.float64(_FIRST_WINDOW)))
    is_done = last.residual.is_small & (left > 0)
    return last._replace(left=jnp.where(is_done, last.left, -1))


class CountedValues(NamedTuple):
    """What value iteration found."""

    values: Array  # 0 at home
    q: Array
    gain: Array  # for each transition: no policy has more
    left: Array


def value_iteration(
    model: CountedModel,
    rewards: Array,
    choices: Array,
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
        change = tables.best(q, choices) - values
        high = jnp.max(jnp.where(model.recurrent, change, -jnp.inf))
        # A state that was left for good may have a higher gain, so that its value never settles.
        low = jnp.min(jnp.where(model.known, change, jnp.inf))
        step = jnp.where(model.known, change - model.at_home(change), 0)
        wanted = jnp.maximum(tolerance, jnp.where(only_if_gaining, -high / 4, 0))
        wanted += _ROUNDING * jnp.max(jnp.where(model.recurrent, abs(values), 0))
        direction = jnp.where(model.recurrent, step, jnp.minimum(step, 0))
        return Residual(step, direction, high - low, ~(high - low > wanted), (q, high))

    values, last, left = settle(
        residual, jnp.where(model.known, start - model.at_home(start), 0), left
    )
    q, gain = last.detail
    return CountedValues(values, q - gain, gain, left)


def flow_iteration(
    model: CountedModel, policy: Array, start: Array, source: Any, tolerance: Any, left: Array
) -> tuple[Array, Array]:
    """Solve x = x P + source for the policy's transitions P. Return x and the sweeps left."""

    def residual(mass: Array) -> Residual:
        step = model.arrivals(mass[:, None] * policy) + source - mass
        size = jnp.sum(abs(step))
        return Residual(step, step, size, ~(size > tolerance))

    mass, _, left = settle(residual, start, left)
    return mass, left


def frequencies(model: CountedModel, policy: Array, left: Array) -> tuple[Array, Array]:
    """Return each pair's long-run share of the transitions from home, and the sweeps left."""
    mass, left = flow_iteration(model, policy, model.home.astype(float), 0, _LEAST_SHARE, left)
    mass = jnp.where(mass > _LEAST_SHARE, mass, 0)
    return mass[:, None] * policy / jnp.sum(mass), left


def greedy(q: Array, choices: Array) -> Array:
    """Share each state equally among its best choices. A state with none has a row of zeros."""
    return jnp.where(jnp.any(choices, axis=1, keepdims=True), tables.greedy_policy(q, choices), 0)
