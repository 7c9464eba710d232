"""The classical route: count the transitions, and solve the model that the counts describe."""

import functools
from collections.abc import Callable
from dataclasses import replace
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax

from jaxrl_vp import tables
from jaxrl_vp.errors import InputError, check_count, check_number
from jaxrl_vp.learners.counting.experience import CountedModel, Counts
from jaxrl_vp.learners.counting.iteration import choose
from jaxrl_vp.learners.counting.levels import TailPlanner, UtilityPlanner, VariancePlanner
from jaxrl_vp.learners.counting.planner import (
    CountedSolution,
    DiscountedPlanner,
    Planner,
    hashed_noise,
)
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
from jaxrl_vp.policies.exploration import Curious, Exploration, Uniform
from jaxrl_vp.protocols import Spec, Timestep, Transition
from jaxrl_vp.pytrees import pytree, reusing_traces, static

_PLANNERS: dict[type, type[Planner]] = {
    Discounted: DiscountedPlanner,
    MeanVariance: VariancePlanner,
    MeanCVaR: TailPlanner,
    TotalVariance: TotalVariancePlanner,
}
_LEAST_CAPACITY, _MOST_CAPACITY, _SUCCESSORS = 2**18, 2**26, 32
_reused = functools.cache(reusing_traces)
_GUIDE_WORK = 20.0  # the counts that a rough plan may read, for each step so far


class Guide(NamedTuple):
    """The latest rough plan, which steers exploration."""

    solution: CountedSolution
    spread: Array  # the standard deviation of one sample of each Q-value


class CountingState(NamedTuple):
    """One seed's counts, and its latest rough plan."""

    counts: Counts
    record: Any  # what else the objective needs
    guide: Guide
    exploration: Any


@pytree
class CertaintyEquivalence(ValueLearner):
    """Count the transitions and solve the counted model: the learner for when samples are dear.

    It counts the successors of each state and action, and keeps the moments of their rewards and
    durations. Whenever its estimates are read it solves that model, by value iteration in float64.
    For `MeanVariance` and `MeanCVaR` it also scans the level y, which finds the global optimum. It
    takes MDPs and SMDPs of thousands of states.

    Twice in each doubling of the steps it makes a rough plan. Exploration sees that plan's Q-values
    with noise the size of their standard errors, and so samples most the actions that may be best.

    Its estimates are "policy", "q", "mean", "variance", "score" and "converged". With a discount it
    has no rates, and with `TotalVariance` no "q".

    Attributes:
        penalty: The price of a unit of variance. At 0 the objective is the average reward.
        discount: If given, the objective is the discounted reward instead.
        risk: If given, the objective instead: `MeanCVaR`, `Downside`, `TotalVariance`, or a
            `Utility` of your own that has no level.
        exploration: How it picks its actions.
        effort: The most sweeps over the counted model that one solve may take. Past that,
            "converged" is 0 and the other estimates are NaN, or at the last step a sweep raises an
            `InputError`.
        jitter: The most standard errors by which exploration sees a Q-value moved.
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
    exploration: Exploration = Curious(epsilon=0.0)
    effort: float = 1e6
    jitter: float = 2.0
    successors: int | None = static(default=None)

    @property
    def objective(self) -> Objective:
        if self.risk is not None:
            return self.risk
        return MeanVariance(self.penalty) if self.discount is None else Discounted(self.discount)

    def check(self) -> None:
        _planner(objective_from(self.penalty, self.discount, self.risk)).objective.check()
        check_number("effort", self.effort, above=0)
        check_number("jitter", self.jitter, at_least=0)
        if self.successors is not None:
            check_count("successors", self.successors)

    def sized_for(self, successors: int) -> "CertaintyEquivalence":
        """Reserve less than the default room, if the problem cannot fill it.

        Args:
            successors: A bound on the mean number of successors of a pair.

        Returns:
            A learner that learns the same.
        """
        is_smaller = self.successors is None and successors <= _SUCCESSORS
        return replace(self, successors=successors) if is_smaller else self

    def init(self, key: Array, spec: Spec) -> CountingState:
        counts = Counts.empty(spec, self._capacity(*spec.table_shape))
        record = _planner(self.objective).first_record(counts)
        guide = Guide(CountedSolution.start(spec), tables.zeros(spec))
        return CountingState(counts, record, guide, self.first_memory(spec))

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
        state = state._replace(counts=counts, record=record)
        if isinstance(self.exploration, Uniform):  # which needs no guide
            return state

        guide = self._traced_once(CertaintyEquivalence._guide)

        def plan(carry: tuple[Array, Guide]) -> tuple[Array, Guide]:
            return jnp.bool_(False), guide(self, state._replace(guide=carry[1]), transition.step)

        # A loop that runs at most once: unlike a branch, it copies nothing when it is skipped.
        start = _is_due(transition.step), state.guide
        return state._replace(guide=lax.while_loop(lambda carry: carry[0], plan, start)[1])

    def _traced_once(self, solve: Callable[..., Any]) -> Callable[..., Any]:
        """A solve is most of the tracing. But code of the user's own must be read every time."""
        is_ours = type(self) is CertaintyEquivalence and type(self.objective) in _PLANNERS
        return _reused(solve) if is_ours else solve

    def _guide(self, state: CountingState, step: Array) -> Guide:
        """Solve the counted model roughly, with work in proportion to the steps so far."""
        with jax.enable_x64():
            planner, model, before = self._problem(state, is_rough=True)
            sweeps = jnp.ceil(_GUIDE_WORK * jnp.asarray(step, float) / model.sweep_cost)
            found, _ = planner.solve(model, state.record, before, sweeps)
            spread = planner.spread(model, found)
            # An untried action often ranks first, so that greedy exploration tries it.
            spread = jnp.where(model.tried, spread, jnp.max(spread, axis=1, keepdims=True))
            return _as_type(Guide(_filled(model, found), spread), state.guide.spread.dtype)

    def _problem(
        self, state: CountingState, is_rough: bool
    ) -> tuple[Planner, CountedModel, CountedSolution]:
        """Return a planner, the model and the solution to start from, all in float64."""
        objective, before = _as_type((self.objective, state.guide.solution), float)
        model = CountedModel(state.counts, objective.discount is not None)
        return _planner(objective, is_rough), model, before

    def action_values(self, state: CountingState, observation: Array | slice) -> Array:
        return state.guide.solution.q[observation]

    def act(self, key: Array, state: CountingState, timestep: Timestep) -> tuple[Any, Array]:
        here = timestep.observation
        visits = jnp.maximum(state.counts.visits[here], 1).astype(float)
        error = state.guide.spread[here] * lax.rsqrt(visits)
        noise = self.jitter * hashed_noise(timestep.step, len(error))
        values = self.action_values(state, here) + noise * error
        memory, action = self.exploration.explore(key, state.exploration, values, timestep)
        return state._replace(exploration=memory), action

    def _answer(self, state: CountingState) -> tuple[CountedSolution, Array]:
        """Solve the counted model in full. Also say whether the effort was enough."""
        with jax.enable_x64():
            planner, model, before = self._problem(state, is_rough=False)
            found, left = planner.solve(model, state.record, before, _as_type(self.effort, float))
            is_empty = ~jnp.any(model.tried)
            found = choose(is_empty, before, _filled(model, found))
            return _as_type(found, state.guide.spread.dtype), is_empty | (left >= 0)

    def estimates(self, state: CountingState, allowed: Array) -> dict[str, Array]:
        solution, is_solved = self._traced_once(CertaintyEquivalence._answer)(self, state)
        found, policy = _planner(self.objective).estimates(solution), solution.policy
        is_untried = jnp.all(policy == 0, axis=1, keepdims=True)
        found["policy"] = jnp.where(is_untried, tables.greedy_policy(policy, allowed), policy)
        if "q" in found:
            found["q"] = tables.hide_barred(found["q"], allowed)
        found = {name: jnp.where(is_solved, each, jnp.nan) for name, each in found.items()}
        found["converged"] = is_solved.astype(float)
        has_overflowed = state.counts.successors.has_overflowed
        return {name: jnp.where(has_overflowed, jnp.nan, each) for name, each in found.items()}

    def check_estimates(self, estimates: Any) -> None:
        """Refuse a run whose counts or rewards overflowed, or whose model is not solved.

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
        if unsolved := int((estimates["converged"] == 0).sum()):
            raise InputError(
                f"CertaintyEquivalence could not solve its counted model in {unsolved:,} of "
                f"{estimates.sizes['seed']:,} runs. Raise `effort` above {self.effort:g} sweeps"
            )
        if any(estimates[name].isnull().any() for name in {"policy", "score"} & set(estimates)):
            raise InputError(
                "CertaintyEquivalence met a reward that is not finite, or whose square is not. Use "
                'larger units, or dtype="float64"'
            )


def _planner(objective: Objective, is_rough: bool = False) -> Planner:
    if type(objective) in _PLANNERS:
        return _PLANNERS[type(objective)](objective, is_rough)
    if isinstance(objective, Utility) and not objective.has_level:
        return UtilityPlanner(objective, is_rough)
    raise refusal("CertaintyEquivalence", objective)


def _is_due(step: Array) -> Array:
    """Say whether the step is a power of two, or one and a half times one."""
    lowest_bit = step & -step
    return (step == lowest_bit) | (step - lowest_bit == 2 * lowest_bit)


def _filled(model: CountedModel, solution: CountedSolution) -> CountedSolution:
    """Give each untried action the Q-value of its state's best."""
    best = tables.best(solution.q, model.tried)
    best = jnp.where(jnp.isneginf(best), model.at_home(best), best)
    return solution._replace(q=jnp.where(model.tried, solution.q, best[:, None]))


def _as_type(tree: Any, dtype: Any) -> Any:
    return jax.tree.map(lambda leaf: jnp.asarray(leaf, dtype), tree)
