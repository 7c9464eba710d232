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
    """scale * ((offset + 1) / (offset + n)) ** exponent, for n = 1, 2, ...

    The first step is `scale`. Gosavi's 10 / (k + 9) is `Polynomial(offset=9)`.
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
    """A Polynomial that a learner may fit to the problem. Any other step size is used as written.

    It is the default of the learners that stretch their clock to the discount, or scale their
    steps to their features. To the rest it is a plain Polynomial.
    """


@pytree
class Logarithmic:
    """scale * log(n + 1) / (n + 1), for n = 1, 2, ...: Gosavi's mu."""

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
    """An optax schedule on a chosen clock. Like optax, it counts from 0."""

    schedule: Callable[[Any], Any] = static()
    clock: Clock = static(default="global")

    def __call__(self, n: Array) -> Array:
        return jnp.asarray(self.schedule(n - 1), float)

    def check(self) -> None:
        _check_clock(self.clock)


Schedule = Polynomial | Logarithmic | Optax
StepSize = Schedule | float | Callable[[Any], Any]


def rate(step_size: StepSize, step: Any, visits: Any = None) -> Array:
    """Return the step size at transition `step`, which is visit `visits`. Both count from 1."""
    if not callable(step_size):
        return jnp.asarray(step_size, float)
    schedule = step_size if isinstance(step_size, Schedule) else Optax(step_size)
    if schedule.clock == "global":
        return schedule(step)
    if visits is None:
        raise InputError('no visits are counted here, so the schedule needs clock="global"')
    return schedule(visits)


def counts_visits(*step_sizes: StepSize | None) -> bool:
    """Say whether a learner must keep visit counts for these step sizes."""
    return any(isinstance(each, Schedule) and each.clock == "visits" for each in step_sizes)


def check_step_size(name: str, step_size: StepSize) -> None:
    if not callable(step_size):
        check_number(name, step_size, at_least=0)


class Conditions(NamedTuple):
    """Which convergence conditions hold. None means that the schedules do not tell."""

    fast_robbins_monro: bool | None
    slow_robbins_monro: bool | None
    borkar: bool | None

    @property
    def met(self) -> bool | None:
        return False if False in self else None if None in self else True

    def __bool__(self) -> bool:
        return self.met is True


@pytree
class TwoTimescale:
    """The step sizes of two coupled iterations."""

    fast: StepSize
    slow: StepSize

    def __call__(self, step: Any, visits: Any = None) -> tuple[Array, Array]:
        return rate(self.fast, step, visits), rate(self.slow, step, visits)

    def conditions(self) -> Conditions:
        """Decide the conditions, taking every pair to be visited a steady share of the time."""
        fast, slow = _decay(self.fast), _decay(self.slow)
        borkar = None if fast is None or slow is None else slow > fast
        return Conditions(meets_robbins_monro(self.fast), meets_robbins_monro(self.slow), borkar)


def meets_robbins_monro(step_size: StepSize) -> bool | None:
    """Say whether the steps sum to infinity while their squares do not. None for a closure."""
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
