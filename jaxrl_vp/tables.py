"""Tables of one seed, indexed by (observation, action).

Plain indexing, `q[i, a]` and `q.at[i, a].add(x)`, is as fast as anything here: the engine
rewrites it to suit the layout of the seeds. These are the steps that tabular learners share.
"""

import functools
from typing import Any, NamedTuple

import jax.numpy as jnp
from jax import Array, lax

from jaxrl_vp.protocols import Spec
from jaxrl_vp.pytrees import reusing_traces

Index = Array | tuple[Array, ...]


def zeros(spec: Spec, *entry_shape: int, dtype: Any = float) -> Array:
    """Make a table of zeros with an entry for each observation and action.

    Args:
        spec: The environment's spaces, which must be discrete.
        *entry_shape: The shape of an entry, if it is more than one number.
        dtype: The entries' type. `float` is the precision of the sweep.

    Returns:
        An array of shape (observations, actions, *entry_shape).
    """
    return jnp.zeros((*spec.table_shape, *entry_shape), dtype)


@reusing_traces
def write(table: Array, index: Index, value: Array) -> Array:
    """Set one entry of a table.

    Args:
        table: The table.
        index: Where, such as `(observation, action)`. It must be in bounds.
        value: The new entry.

    Returns:
        The new table.
    """
    return table.at[index].set(value, mode="promise_in_bounds")


@reusing_traces
def move_toward(table: Array, index: Index, target: Array, rate: Array | float) -> Array:
    """Take a Robbins-Monro step: table[index] += rate (target - table[index]).

    Args:
        table: The table.
        index: Where, such as `(observation, action)`. It must be in bounds.
        target: What the entry moves toward.
        rate: The step size.

    Returns:
        The new table.

    Examples:
        >>> import jax.numpy as jnp
        >>> import jaxrl_vp as vp
        >>> vp.tables.move_toward(jnp.zeros((2, 2)), (0, 1), 10.0, 0.5).tolist()
        [[0.0, 5.0], [0.0, 0.0]]
    """
    return write(table, index, table[index] + rate * (target - table[index]))


@reusing_traces
def count(visits: Array, index: Index) -> tuple[Array, Array]:
    """Count a visit.

    Args:
        visits: A table of integers.
        index: Where, such as `(observation, action)`. It must be in bounds.

    Returns:
        The new table, and the visit's number, from 1.
    """
    number = visits[index] + 1
    return write(visits, index, number), number


def best(values: Array, allowed: Array) -> Array:
    """Find the largest value of an allowed action.

    Args:
        values: An array with the actions on its last axis.
        allowed: A boolean for each action: one row for all, or a whole table.

    Returns:
        The largest in each row, which is NaN if any allowed value is.
    """
    values = masked(values, allowed, -jnp.inf)
    if values.size > 12:
        return jnp.max(values, axis=-1)
    # Fewer instructions than `maximum`, which must also order -0 and 0.
    largest = functools.reduce(lambda a, b: jnp.where(a > b, a, b), jnp.moveaxis(values, -1, 0))
    return jnp.where(jnp.any(jnp.isnan(values), axis=-1), jnp.nan, largest)


def masked(values: Array, allowed: Array, fill: float | bool) -> Array:
    """Replace the values of barred actions.

    Args:
        values: An array with the actions on its last axis.
        allowed: A boolean for each action: one row for all, or a whole table.
        fill: What to put where an action is barred.

    Returns:
        The values, with `fill` in those places.
    """
    shape = jnp.broadcast_shapes(jnp.shape(values), jnp.shape(allowed))
    return jnp.where(jnp.broadcast_to(allowed, shape), jnp.broadcast_to(values, shape), fill)


def is_greedy(values: Array, allowed: Array) -> Array:
    """Mark the allowed actions that tie for the largest value.

    Args:
        values: An array with the actions on its last axis.
        allowed: A boolean for each action: one row for all, or a whole table.

    Returns:
        A boolean for each value. A row with an allowed value of NaN is all False.
    """
    # XLA could compute the values twice and round the copies differently, so that none would tie.
    values = lax.optimization_barrier(values)
    return masked(values == best(values, allowed)[..., None], allowed, False)


def greedy_policy(values: Array, allowed: Array) -> Array:
    """Make the policy that shares each row equally among its greedy actions.

    Args:
        values: An array with the actions on its last axis.
        allowed: A boolean for each action: one row for all, or a whole table.

    Returns:
        Probabilities. A row with an allowed value of NaN is all NaN: a diverged run has no policy.
    """
    greedy = is_greedy(values, allowed).astype(values.dtype)
    ties = jnp.sum(greedy, axis=-1, keepdims=True)
    return jnp.where(ties > 0, greedy / ties, jnp.nan)  # compiled, this 0 / 0 would give 0


def hide_barred(values: Array, allowed: Array) -> Array:
    """Put NaN where an action is barred, as the exact Q-values do.

    Args:
        values: An array with the actions on its last axis.
        allowed: A boolean for each action: one row for all, or a whole table.

    Returns:
        The values, with NaN in those places.
    """
    return masked(values, allowed, jnp.nan)


class Compensated(NamedTuple):
    """A number that keeps what rounding took from it (Kahan summation).

    In float32, a running mean stops moving once its increments fall below 1e-7 of its value.
    This one goes on.

    Attributes:
        value: The number, or an array of them.
        lost: What rounding took from `value`, which the next addition restores.
    """

    value: Array
    lost: Array

    @classmethod
    def zeros(cls, *shape: int) -> "Compensated":
        """Start at 0.

        Args:
            *shape: The shape of the array.

        Returns:
            Zeros, with nothing lost.
        """
        return cls(jnp.zeros(shape), jnp.zeros(shape))

    def add(self, increment: Array) -> "Compensated":
        """Add to the value.

        Args:
            increment: What to add.

        Returns:
            The sum.
        """
        increment = increment + self.lost
        value = self.value + increment
        return Compensated(value, increment - (value - self.value))

    def toward(self, target: Array, rate: Array | float) -> "Compensated":
        """Take a Robbins-Monro step: value += rate (target - value).

        Args:
            target: What the value moves toward.
            rate: The step size.

        Returns:
            The moved value.
        """
        return self.add(rate * (target - self.value))

    @reusing_traces
    def toward_at(self, index: Index, target: Array, rate: Array | float) -> "Compensated":
        """Take a Robbins-Monro step at one entry of a table.

        Args:
            index: Where, such as `(observation, action)`. It must be in bounds.
            target: What the entry moves toward.
            rate: The step size.

        Returns:
            The new table.
        """
        entry = Compensated(self.value[index], self.lost[index]).toward(target, rate)
        return Compensated(
            write(self.value, index, entry.value), write(self.lost, index, entry.lost)
        )
