"""Tables of one seed, indexed by (observation, action).

Plain indexing, `q[i, a]` and `q.at[i, a].add(x)`, is as fast as anything here: the engine
rewrites it to suit the layout of the seeds. These are the steps that tabular learners share.
"""

import functools
from typing import Any, NamedTuple

import jax.numpy as jnp
from jax import Array, lax

from jaxrl_vp.protocols import Spec

Index = Array | tuple[Array, ...]


def zeros(spec: Spec, *entry_shape: int, dtype: Any = float) -> Array:
    """Return an (observation, action, ...) table. `float` is the precision of the sweep."""
    return jnp.zeros((*spec.table_shape, *entry_shape), dtype)


def write(table: Array, index: Index, value: Array) -> Array:
    return table.at[index].set(value, mode="promise_in_bounds")


def move_toward(table: Array, index: Index, target: Array, rate: Array | float) -> Array:
    """The Robbins-Monro step: table[index] <- (1 - rate) table[index] + rate target."""
    return write(table, index, table[index] + rate * (target - table[index]))


def count(visits: Array, index: Index) -> tuple[Array, Array]:
    """Count a visit. Return the new table and the visit's number, from 1."""
    number = visits[index] + 1
    return write(visits, index, number), number


def best(values: Array, allowed: Array) -> Array:
    """The largest allowed value along the last axis, which is NaN if any allowed one is."""
    values = masked(values, allowed, -jnp.inf)
    if values.shape[-1] > 12:
        return jnp.max(values, axis=-1)
    return functools.reduce(_larger, jnp.moveaxis(values, -1, 0))


def _larger(a: Array, b: Array) -> Array:
    # Fewer instructions than `maximum`, which also orders -0 and 0.
    return jnp.where(jnp.isnan(a), a, jnp.where(a > b, a, b))


def masked(values: Array, allowed: Array, fill: float | bool) -> Array:
    """Put `fill` where an action is barred. `allowed` may be one row for all."""
    shape = jnp.broadcast_shapes(jnp.shape(values), jnp.shape(allowed))
    return jnp.where(jnp.broadcast_to(allowed, shape), jnp.broadcast_to(values, shape), fill)


def is_greedy(values: Array, allowed: Array) -> Array:
    """Mark the allowed actions that tie for the largest value. If that is NaN, none does."""
    # XLA could compute the values twice and round the copies differently, so that none would tie.
    values = lax.optimization_barrier(values)
    return masked(values == best(values, allowed)[..., None], allowed, False)


def greedy_policy(values: Array, allowed: Array) -> Array:
    """Probabilities that share each row equally among its greedy actions.

    A row with an allowed value of NaN is all NaN, so that a diverged run has no policy.
    """
    greedy = is_greedy(values, allowed).astype(values.dtype)
    return greedy / jnp.sum(greedy, axis=-1, keepdims=True)


def hide_barred(values: Array, allowed: Array) -> Array:
    """Put NaN where an action is barred, as the exact Q-values do."""
    return masked(values, allowed, jnp.nan)


class Compensated(NamedTuple):
    """A number that keeps what rounding took from it (Kahan summation).

    In float32, a running mean stops moving once its increments fall below 1e-7 of its value.
    This one goes on.
    """

    value: Array
    lost: Array

    @classmethod
    def zeros(cls, *shape: int) -> "Compensated":
        return cls(jnp.zeros(shape), jnp.zeros(shape))

    def add(self, increment: Array) -> "Compensated":
        increment = increment + self.lost
        value = self.value + increment
        return Compensated(value, increment - (value - self.value))

    def toward(self, target: Array, rate: Array | float) -> "Compensated":
        return self.add(rate * (target - self.value))

    def toward_at(self, index: Index, target: Array, rate: Array | float) -> "Compensated":
        entry = Compensated(self.value[index], self.lost[index]).toward(target, rate)
        return Compensated(
            write(self.value, index, entry.value), write(self.lost, index, entry.lost)
        )
