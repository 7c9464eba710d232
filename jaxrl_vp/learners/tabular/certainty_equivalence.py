"""The classical route: count the transitions, then solve the model that the counts describe."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from jaxrl_vp import draws, tables
from jaxrl_vp.errors import InputError, check_discount, check_penalty
from jaxrl_vp.learners.step_sizes import one_over
from jaxrl_vp.learners.tabular import planning
from jaxrl_vp.learners.tabular.action_values import greedy_estimates, scored_rates, tried_or_any
from jaxrl_vp.objectives import Discounted, MeanVariance, Objective
from jaxrl_vp.protocols import Spec, Timestep, Transition
from jaxrl_vp.pytrees import pytree
from jaxrl_vp.tables import Compensated

MOST_COUNTS = 2**18  # states * actions * states: each seed has a dense model


class DenseCounts(NamedTuple):
    """What one seed has counted."""

    counts: Array  # (observation, action, next observation)
    visits: Array
    mean: Compensated  # of each pair's reward
    variance: Compensated
    duration: Compensated


@pytree
class CertaintyEquivalence:
    """Count transitions and solve the estimated model, for any objective. Small models only.

    It explores uniformly. The model is solved afresh at every recorded step.

    Attributes:
        penalty: The price of a unit of variance. At 0 the objective is average reward.
        discount: If given, the objective is discounted reward instead.
    """

    penalty: float = 0.0
    discount: float | None = None

    @property
    def objective(self) -> Objective:
        return MeanVariance(self.penalty) if self.discount is None else Discounted(self.discount)

    def check(self) -> None:
        penalty = check_penalty(self.penalty)
        if self.discount is not None:
            check_discount(self.discount)
            if penalty:
                raise InputError("give a penalty or a discount, not both")

    def init(self, key: Array, spec: Spec) -> DenseCounts:
        states, actions = spec.table_shape
        if states * actions * states > MOST_COUNTS:
            raise InputError(
                f"CertaintyEquivalence keeps states * actions * states counts, at most "
                f"{MOST_COUNTS:,}, but {states:,} states and {actions:,} actions need "
                f"{states * actions * states:,}. Use ModelBuildingQ or VariancePenalizedQ."
            )
        counts = tables.zeros(spec, states, dtype="int32")
        zeros = Compensated.zeros(states, actions)
        return DenseCounts(counts, tables.zeros(spec, dtype="int32"), zeros, zeros, zeros)

    def act(self, key: Array, state: DenseCounts, timestep: Timestep) -> tuple[DenseCounts, Array]:
        return state, draws.among(key, timestep.allowed)

    def update(self, state: DenseCounts, transition: Transition) -> DenseCounts:
        pair = transition.observation, transition.action
        counts, _ = tables.count(state.counts, (*pair, transition.next_observation))
        visits, visit = tables.count(state.visits, pair)
        share, surprise = one_over(visit), transition.reward - state.mean.value[pair]
        return DenseCounts(
            counts,
            visits,
            mean=state.mean.toward_at(pair, transition.reward, share),
            variance=state.variance.toward_at(pair, (1 - share) * surprise**2, share),  # Welford
            duration=state.duration.toward_at(pair, transition.duration, share),
        )

    def estimates(self, state: DenseCounts, allowed: Array) -> dict[str, Array]:
        with jax.enable_x64():
            model = _estimated_model(state, allowed)
            if self.discount is None:
                penalty = jnp.asarray(self.penalty, float)
                q, mean, variance, duration = planning.mean_variance(model, penalty)
                rates = scored_rates(mean, variance, duration, penalty)
            else:
                q, rates = planning.discounted(model, jnp.asarray(self.discount, float)), {}
            found = greedy_estimates(q, allowed, tried=state.visits > 0) | rates
            return {name: each.astype(state.mean.value.dtype) for name, each in found.items()}

    def check_estimates(self, estimates: Any) -> None:
        """Raise if a search gave up, which it shows by an estimate that is all NaN."""
        for values in estimates.values():
            if values.isnull().all(set(values.dims) - {"seed", "step"}).any():
                raise InputError(
                    "CertaintyEquivalence could not solve a counted model within "
                    f"{planning.MOST_IMPROVEMENTS:,} improvements of a policy and "
                    f"{planning.MOST_AIMS:,} candidate means, or its rewards overflowed. Use "
                    "VariancePenalizedQ or ModelBuildingQ."
                )


def _estimated_model(state: DenseCounts, allowed: Array) -> planning.EstimatedModel:
    tried, visits = state.visits > 0, jnp.sum(state.visits, axis=1)
    mean, variance, duration = (
        each.value.astype(float) for each in (state.mean, state.variance, state.duration)
    )
    return planning.EstimatedModel(
        transitions=state.counts.astype(float)
        / jnp.maximum(state.visits, 1).astype(float)[..., None],
        mean=mean,
        variance=variance,
        duration=jnp.where(tried, duration, 1),
        choices=tried_or_any(tried) & allowed,
        home=planning.first(visits == jnp.max(visits)),
    )
