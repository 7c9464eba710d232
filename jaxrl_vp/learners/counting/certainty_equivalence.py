"""The classical route: count the transitions, and solve the model that the counts describe."""

import warnings
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxrl_vp import tables
from jaxrl_vp.errors import InputError, check_count, check_number
from jaxrl_vp.learners.counting.experience import CountedModel, Counts
from jaxrl_vp.learners.counting.levels import TailPlanner, UtilityPlanner, VariancePlanner
from jaxrl_vp.learners.counting.planner import CountedSolution, DiscountedPlanner, Planner
from jaxrl_vp.learners.counting.total_variance import TotalVariancePlanner
from jaxrl_vp.learners.risks import refusal
from jaxrl_vp.learners.tabular.action_values import ValueLearner
from jaxrl_vp.objectives import (
    Discounted,
    MeanCVaR,
    MeanVariance,
    Objective,
    TotalVariance,
    Utility,
    objective_from,
)
from jaxrl_vp.policies.exploration import Curious, Exploration
from jaxrl_vp.protocols import Spec, Transition
from jaxrl_vp.pytrees import pytree, static

_PLANNERS: dict[type, type[Planner]] = {
    Discounted: DiscountedPlanner,
    MeanVariance: VariancePlanner,
    MeanCVaR: TailPlanner,
    TotalVariance: TotalVariancePlanner,
}
_LEAST_CAPACITY, _MOST_CAPACITY, _SUCCESSORS = 2**18, 2**26, 32
_FREE_STEPS = 10_000  # whose effort every plan has, however early
_QUICKER = 4.0  # how much less a plan gets if it does not search


class CountingState(NamedTuple):
    """One seed's counts, and its latest plan."""

    counts: Counts
    record: Any  # what else the objective needs
    solution: CountedSolution
    is_solved: Array
    exploration: Any


@pytree
class CertaintyEquivalence(ValueLearner):
    """Count the transitions and solve the counted model: the learner for when samples are dear.

    It counts the successors of each state and action, and keeps the moments of their rewards and
    durations. About 30 times in each decade of steps it solves that model again, by value iteration
    in float64 from the last answer. For `MeanVariance` and `MeanCVaR` it also scans the level y,
    which finds the global optimum. It takes MDPs and SMDPs of thousands of states.

    Its estimates are those of the latest plan: "policy", "q", "mean", "variance", "score", and
    "converged", which is 0 if planning ran out of `effort`. With a discount it has no rates, and
    with `TotalVariance` no "q".

    Attributes:
        penalty: The price of a unit of variance. At 0 the objective is the average reward.
        discount: If given, the objective is the discounted reward instead.
        risk: If given, the objective instead: `MeanCVaR`, `Downside`, `TotalVariance`, or a
            `Utility` of your own that has no level.
        exploration: How it picks its actions.
        effort: The most counts that one plan may read, for each step so far and 10,000 more.
        successors: The mean number of successors of a pair that there is room for. By default it
            is 32, or more while the room is for under 262,144 in all. A run that sees more raises
            an `InputError`.

    Examples:
        >>> import jaxrl_vp as vp
        >>> model, learner = vp.problems.load("gosavi-2"), vp.learners.CertaintyEquivalence(0.15)
        >>> vp.sweep(model, learner, seeds=1, steps=20_000).final["policy"].values.argmax(-1)
        array([[0, 1]])
    """

    penalty: float = 0.0
    discount: float | None = None
    risk: Objective | None = None
    exploration: Exploration = Curious()
    effort: float = 1000.0
    successors: int | None = static(default=None)

    @property
    def objective(self) -> Objective:
        if self.risk is not None:
            return self.risk
        return MeanVariance(self.penalty) if self.discount is None else Discounted(self.discount)

    def check(self) -> None:
        _planner(objective_from(self.penalty, self.discount, self.risk)).objective.check()
        check_number("effort", self.effort, above=0)
        if self.successors is not None:
            check_count("successors", self.successors)

    def init(self, key: Array, spec: Spec) -> CountingState:
        counts = Counts.empty(spec, self._capacity(*spec.table_shape))
        record = _planner(self.objective).first_record(counts)
        solution = CountedSolution.start(spec)
        return CountingState(counts, record, solution, jnp.bool_(True), self.first_memory(spec))

    def _capacity(self, states: int, actions: int) -> int:
        pairs = states * actions
        wanted = max(_LEAST_CAPACITY, _SUCCESSORS * pairs)
        capacity = min(states * pairs, int(self.successors or 0) * pairs or wanted)
        if capacity > _MOST_CAPACITY:
            raise InputError(
                f"CertaintyEquivalence has room for at most {_MOST_CAPACITY:,} successors in all, "
                f"but {pairs:,} pairs need {capacity:,}. Lower `successors`, or use "
                "VariancePenalizedQ, whose memory does not depend on them"
            )
        return capacity

    def update(self, state: CountingState, transition: Transition) -> CountingState:
        counts, sighting = state.counts.add(transition)
        record = _planner(self.objective).record(state.record, transition, sighting)
        is_due, search = _schedule(transition.step)

        def plan(carry: Any) -> Any:
            return jnp.bool_(False), *self._plan(counts, record, carry[1], transition.step, search)

        # A loop that runs at most once: unlike a branch, it copies nothing when it is skipped.
        start = is_due, state.solution, state.is_solved
        _, solution, is_solved = lax.while_loop(lambda carry: carry[0], plan, start)
        return CountingState(counts, record, solution, is_solved, state.exploration)

    def _plan(
        self, counts: Counts, record: Any, before: CountedSolution, step: Array, search: Array
    ) -> tuple[CountedSolution, Array]:
        """Solve the counted model in float64. Also say whether the effort was enough."""
        with jax.enable_x64():
            objective, start, effort, steps = _as_type(
                (self.objective, before, self.effort, step), float
            )
            model = CountedModel(counts, objective.discount is not None)
            work = effort * (steps + _FREE_STEPS) / jnp.where(search > 0, 1.0, _QUICKER)
            sweeps = jnp.ceil(work / model.sweep_cost)
            found, left = _planner(objective).solve(model, record, start, sweeps, search)
            # An untried action ties with the best, so that greedy exploration tries it.
            best = tables.best(found.q, model.tried)
            best = jnp.where(jnp.isneginf(best), model.at_home(best), best)
            found = found._replace(q=jnp.where(model.tried, found.q, best[:, None]))
            return _as_type(found, before.q.dtype), left >= 0

    def action_values(self, state: CountingState, observation: Array | slice) -> Array:
        return state.solution.q[observation]

    def estimates(self, state: CountingState, allowed: Array) -> dict[str, Array]:
        found, policy = _planner(self.objective).estimates(state.solution), state.solution.policy
        is_untried = jnp.all(policy == 0, axis=1, keepdims=True)
        found["policy"] = jnp.where(is_untried, tables.greedy_policy(policy, allowed), policy)
        if "q" in found:
            found["q"] = tables.hide_barred(found["q"], allowed)
        found["converged"] = state.is_solved.astype(float)
        has_overflowed = state.counts.successors.has_overflowed
        return {name: jnp.where(has_overflowed, jnp.nan, each) for name, each in found.items()}

    def check_estimates(self, estimates: Any) -> None:
        """Refuse a run whose counts or rewards overflowed, and warn of one that is not solved.

        Args:
            estimates: One grid point's final or recorded estimates.
        """
        if "step" in estimates.dims or "converged" not in estimates:
            return
        if estimates["converged"].isnull().any():
            raise InputError(
                "CertaintyEquivalence saw more successors than it has room for. Raise "
                "`successors`, their mean number for a pair, above "
                f"{self.successors or _SUCCESSORS}, or use VariancePenalizedQ, which keeps none"
            )
        if any(estimates[name].isnull().any() for name in {"policy", "score"} & set(estimates)):
            raise InputError(
                "CertaintyEquivalence met a reward that is not finite, or whose square is not. Use "
                'larger units, or dtype="float64"'
            )
        if unsolved := int((estimates["converged"] == 0).sum()):
            warnings.warn(
                f"CertaintyEquivalence had not solved its counted model at the end of {unsolved:,} "
                f'of {estimates.sizes["seed"]:,} runs, which the estimate "converged" marks. '
                f"Raise `effort` above {self.effort:g}, or run more steps",
                stacklevel=2,
            )


def _planner(objective: Objective) -> Planner:
    if type(objective) in _PLANNERS:
        return _PLANNERS[type(objective)](objective)
    if isinstance(objective, Utility) and not objective.has_level:
        return UtilityPlanner(objective)
    raise refusal("CertaintyEquivalence", objective)


def _schedule(step: Array) -> tuple[Array, Array]:
    """Say whether to plan at this step, and give its only digit if a search is due, or else 0.

    The steps are a power of ten times 1, 1.1, ... 2, 2.25, ... 5, 5.5, ... 9.5. They are round,
    because a learner is not told which step is the last, and few, so that planning costs little.
    """
    powers = 10 ** np.arange(10, dtype=np.int32)
    unit = jnp.max(jnp.where(step >= powers, powers, 1))
    digit = step // unit
    stride = jnp.maximum(unit // jnp.where(digit < 2, 10, jnp.where(digit < 5, 4, 2)), 1)
    return step % stride == 0, jnp.where(step % unit == 0, digit, 0)


def _as_type(tree: Any, dtype: Any) -> Any:
    return jax.tree.map(lambda leaf: jnp.asarray(leaf, dtype), tree)
