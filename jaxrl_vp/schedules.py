"""Step sizes, on the global clock or on the visit count of each (observation, action).

Wherever a learner takes a step size it takes a schedule from here, a number, or an optax
schedule. A learner reads any of them with `rate`.

Stochastic approximation converges when the steps sum to infinity and their squares do not
(Robbins and Monro). Two coupled iterations also need slow / fast -> 0 (Borkar).
"""

from collections.abc import Callable
from typing import Any, Literal, NamedTuple

import jax.numpy as jnp
from jax import Array

from jaxrl_vp.errors import InputError, check_number, unknown_name
from jaxrl_vp.pytrees import pytree, static

Clock = Literal["global", "visits"]


@pytree
class Polynomial:
    """Step sizes that decay as a power of n = 1, 2, ...

    The n-th is

        scale * ((offset + 1) / (offset + n)) ** exponent

    Attributes:
        scale: The first step.
        offset: Delays the decay: the larger it is, the longer steps stay near `scale`.
        exponent: The power at which steps decay. At 0 they are constant.
        clock: "global" if n is the number of the transition, or "visits" if it counts the visits to
            the pair that is updated.

    Examples:
        Gosavi's 10 / (k + 9), at k = 11:

        >>> import jaxrl_vp as vp
        >>> round(float(vp.schedules.Polynomial(offset=9)(11)), 3)
        0.5
    """

    scale: float = 1.0
    offset: float = 0.0
    exponent: float = 1.0
    clock: Clock = static(default="global")

    def __call__(self, n: Array) -> Array:
        # exp and log have vector instructions on the CPU, and pow has none.
        ratio = (self.offset + 1) / (self.offset + jnp.asarray(n, float))
        return self.scale * jnp.exp(self.exponent * jnp.log(ratio))

    def check(self) -> None:
        check_number("scale", self.scale, at_least=0)
        check_number("offset", self.offset, above=-1)
        check_number("exponent", self.exponent, at_least=0)
        _check_clock(self.clock)


@pytree
class Adaptive(Polynomial):
    """A `Polynomial` that a learner may fit to the problem. Other step sizes are used as written.

    It is the default of the learners that stretch their clock to the discount, or scale their
    steps to their features. To the rest it is a plain `Polynomial`.

    Attributes:
        scale: The first step.
        offset: Delays the decay: the larger it is, the longer steps stay near `scale`.
        exponent: The power at which steps decay. At 0 they are constant.
        clock: "global" if n is the number of the transition, or "visits" if it counts the visits to
            the pair that is updated.
    """


@pytree
class Logarithmic:
    """Gosavi's step sizes mu: scale * log(n + 1) / (n + 1), for n = 1, 2, ...

    Attributes:
        scale: A factor on every step.
        clock: "global" if n is the number of the transition, or "visits" if it counts the visits to
            the pair that is updated.
    """

    scale: float = 1.0
    clock: Clock = static(default="global")

    def __call__(self, n: Array) -> Array:
        later = jnp.asarray(n, float) + 1
        return self.scale * jnp.log(later) / later

    def check(self) -> None:
        check_number("scale", self.scale, at_least=0)
        _check_clock(self.clock)


@pytree
class Optax:
    """An optax schedule on a chosen clock.

    Attributes:
        schedule: A function of a count. It is given n - 1, since optax counts from 0.
        clock: "global" if n is the number of the transition, or "visits" if it counts the visits to
            the pair that is updated.
    """

    schedule: Callable[[Any], Any] = static()
    clock: Clock = static(default="global")

    def __call__(self, n: Array) -> Array:
        return jnp.asarray(self.schedule(n - 1), float)

    def check(self) -> None:
        _check_clock(self.clock)


Schedule = Polynomial | Logarithmic | Optax
StepSize = Schedule | float | Callable[[Any], Any]


def rate(step_size: StepSize, step: Any, visits: Any = None) -> Array:
    """Read a step size of any kind.

    Args:
        step_size: A schedule, an optax schedule or a number.
        step: The number of the transition, from 1.
        visits: The number of this visit to the pair, from 1, if the learner counts them.

    Returns:
        The step size, as a scalar.
    """
    if not callable(step_size):
        return jnp.asarray(step_size, float)
    schedule = step_size if isinstance(step_size, Schedule) else Optax(step_size)
    if schedule.clock == "global":
        return schedule(step)
    if visits is None:
        raise InputError('no visits are counted here, so the schedule needs clock="global"')
    return schedule(visits)


def counts_visits(*step_sizes: StepSize | None) -> bool:
    """Say whether a learner must keep visit counts.

    Args:
        *step_sizes: The learner's step sizes.

    Returns:
        True if any of them has `clock="visits"`.
    """
    return any(isinstance(each, Schedule) and each.clock == "visits" for each in step_sizes)


def check_step_size(name: str, step_size: StepSize) -> None:
    """Raise an `InputError` unless a step size is a schedule, or a number that is at least 0.

    Args:
        name: The setting's name, for the message.
        step_size: Its value.
    """
    if not callable(step_size):
        check_number(name, step_size, at_least=0)


class Conditions(NamedTuple):
    """Which convergence conditions hold. Each is None where the schedules do not tell.

    Attributes:
        fast_robbins_monro: The fast steps sum to infinity, and their squares do not.
        slow_robbins_monro: The same of the slow steps.
        borkar: The ratio of slow to fast steps tends to 0.
    """

    fast_robbins_monro: bool | None
    slow_robbins_monro: bool | None
    borkar: bool | None

    @property
    def met(self) -> bool | None:
        """Whether all three hold, or None if that cannot be told."""
        return False if False in self else None if None in self else True

    def __bool__(self) -> bool:
        return self.met is True


@pytree
class TwoTimescale:
    """The step sizes of two coupled iterations. Call it with a step and visits to read both.

    Attributes:
        fast: The step size of the iteration that tracks the other.
        slow: The step size of the iteration that is tracked.
    """

    fast: StepSize
    slow: StepSize

    def __call__(self, step: Any, visits: Any = None) -> tuple[Array, Array]:
        return rate(self.fast, step, visits), rate(self.slow, step, visits)

    def conditions(self) -> Conditions:
        """Return which conditions hold, if every pair is visited a steady share of the time."""
        fast, slow = _decay(self.fast), _decay(self.slow)
        borkar = None if fast is None or slow is None else slow > fast
        return Conditions(meets_robbins_monro(self.fast), meets_robbins_monro(self.slow), borkar)


def meets_robbins_monro(step_size: StepSize) -> bool | None:
    """Say whether the steps sum to infinity while their squares do not.

    Args:
        step_size: A schedule or a number.

    Returns:
        The answer, or None for an optax schedule, whose form cannot be seen.
    """
    decay = _decay(step_size)
    return None if decay is None else 0.5 < decay[0] <= 1


def _decay(step_size: StepSize) -> tuple[float, float] | None:
    """Return (p, q) for steps of order n^-p log(n)^-q, so that a larger pair decays faster."""
    if isinstance(step_size, Polynomial | Logarithmic):
        scale = step_size.scale
        order = (float(step_size.exponent), 0) if isinstance(step_size, Polynomial) else (1.0, -1)
    elif callable(step_size):
        return None
    else:
        scale, order = step_size, (0.0, 0)
    return order if scale else (float("inf"), 0)


def _check_clock(clock: str) -> None:
    if clock not in ("global", "visits"):
        raise InputError(unknown_name("clock", clock, ("global", "visits")))
