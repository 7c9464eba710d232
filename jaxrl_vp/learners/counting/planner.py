"""What planning for any objective takes and gives, and the simplest case: a discount."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import jax.numpy as jnp
from jax import Array

from jaxrl_vp import tables
from jaxrl_vp.learners.counting.experience import CountedModel, Counts, Sighting
from jaxrl_vp.learners.counting.iteration import TOLERANCE, average, greedy, value_iteration
from jaxrl_vp.protocols import Spec, Transition


class CountedRates(NamedTuple):
    """A policy's rates per unit of time in the counted model."""

    mean: Array
    variance: Array
    score: Array

    @classmethod
    def of(cls, model: CountedModel, shares: Array, utilities: Array) -> "CountedRates":
        """Take the rates of a policy that gives each pair these shares of the transitions."""
        mean = average(shares, model.reward)
        variance = average(shares, model.variance + (model.reward - mean) ** 2)
        duration = average(shares, model.duration)
        return cls(mean / duration, variance / duration, average(shares, utilities) / duration)


class CountedSolution(NamedTuple):
    """The answer of one round of planning, from which the next starts."""

    q: Array
    policy: Array  # a row of zeros where no action has been tried
    level: Array  # the objective's y, if it has one
    rates: CountedRates

    @classmethod
    def start(cls, spec: Spec) -> "CountedSolution":
        zero, zeros = jnp.zeros(()), tables.zeros(spec)
        return cls(zeros, zeros, zero, CountedRates(zero, zero, zero))

    @property
    def values(self) -> Array:
        return average(self.policy, self.q, axis=1)


@dataclass(frozen=True)
class Planner:
    """How to optimise one kind of objective, and what to record for it beyond the counts."""

    objective: Any

    def first_record(self, counts: Counts) -> Any:
        return None

    def record(self, record: Any, transition: Transition, sighting: Sighting) -> Any:
        return record

    def solve(
        self, model: CountedModel, record: Any, before: CountedSolution, left: Array, search: Array
    ) -> tuple[CountedSolution, Array]:
        """Improve on a solution with `left` sweeps. Return it and the sweeps left, or -1.

        `search` is 0 for a quick round, which climbs to the nearest optimum. Otherwise it is a
        number that differs from round to round, and the planner looks for other optima too.
        """
        raise NotImplementedError

    def estimates(self, solution: CountedSolution) -> dict[str, Array]:
        return {"q": solution.q, **solution.rates._asdict()}


class DiscountedPlanner(Planner):
    """Value iteration on relative values, which converges as fast as the chain mixes."""

    def solve(
        self, model: CountedModel, record: Any, before: CountedSolution, left: Array, search: Array
    ) -> tuple[CountedSolution, Array]:
        discount = self.objective.discount
        per_step = (1 - discount) * model.at_home(before.values)
        tolerance = TOLERANCE * (1 - discount) * model.typical(model.reward, per_step)
        _, q, gain, left = value_iteration(
            model, model.reward, before.values, tolerance, left, discount
        )
        return before._replace(q=q + gain / (1 - discount), policy=greedy(q, model.tried)), left

    def estimates(self, solution: CountedSolution) -> dict[str, Array]:
        return {"q": solution.q}
