"""The sizes of which a tolerance is a share.

Whatever can fail is measured by how much rewards differ under the optimal policy. That grows with
the rewards' unit, and depends neither on their offset nor on an action that the policy avoids.
Sizes that do depend on those can only withhold a pass.
"""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from jaxrl_vp import exact
from jaxrl_vp.analysis.statistics.quantities import ROUNDING, Scale
from jaxrl_vp.analysis.targets.optimum import TIE, KnownOptimum, outcome_rates
from jaxrl_vp.analysis.targets.visits import often_visited
from jaxrl_vp.model.sparse import reachable
from jaxrl_vp.objectives import Utility

_FOLLOWED_SEEDS = 32  # whose policies say where the learner spends its time
_LAST_BITS = 1e-14  # of a reward: two that differ by less are the same
_NEARLY_EXACT = 1e-3  # of a reward: 2% of this is some hundred roundings in float32
_TINY = 1e-30  # so that an estimate of exactly 0 can pass
_NUDGE = 1e-6  # of each outcome's chance
_SECOND_BESTS = 10  # acting at random loses more than this many only by a ruinous action


@dataclass(frozen=True, eq=False)
class Scales:
    """The scale of each built-in target, for one model and objective."""

    optimum: KnownOptimum
    learned: np.ndarray  # (seed, observation, action): the last policies, if they are tables

    @cached_property
    def regret(self) -> Scale:
        """A policy passes only if its regret is also small beside what learning can gain."""
        optimum, (passing, failing) = self.optimum, self._total(self._score_spread)
        if optimum.solution is None:
            return Scale(passing, failing)
        best = optimum.amounts["score"]
        gains = best - optimum.uniform["score"], best - optimum.second_best_score(self.tie)
        for gain, factor in zip(gains, (1, _SECOND_BESTS), strict=True):
            if gain > self.tie + ROUNDING * abs(best):
                passing = min(passing, factor * gain)
        return Scale(passing, failing)

    def rate(self, name: str, value: float) -> Scale:
        """For an estimate of the "mean", "score" or "variance", whose exact value is `value`."""
        if name == "score":
            return self._total(self._score_spread)
        spread = self._reward_spread
        if name == "mean":
            return self._total(spread)
        return Scale(*np.fmax(value, np.square(spread) / self._duration))

    def q_values(self) -> Scale:
        """(S, A): the spread of rewards, plus the range of the optimal values and this one.

        So a ruinous action widens no tolerance but its own.
        """
        q, spread = self.optimum.solution.q, self._score_spread
        values = np.nanmax(q[self.optimum.visited], axis=1)
        extent = np.maximum(q, values.max()) - np.minimum(q, values.min())
        return Scale(*(each * self._horizon + extent for each in spread))

    @cached_property
    def tie(self) -> float:
        """The difference below which two Q-values count as equal."""
        return TIE * self._score_spread.passing + ROUNDING * abs(self.optimum.amounts["score"])

    @cached_property
    def visited(self) -> np.ndarray:
        """(S,): the states that the optimal policy or the learned ones visit often."""
        optimum, learned = self.optimum, self.learned[:_FOLLOWED_SEEDS]
        if not len(learned):
            return optimum.visited
        return optimum.visited | often_visited(optimum.model, learned, optimum.discount)

    @property
    def has_tied_levels(self) -> bool:
        """Whether the optimum's best level jumps at the least change, as a quantile can."""
        objective, reward = self.optimum.objective, self.optimum.in_view.outcomes.reward
        if objective.is_risk_neutral or not isinstance(objective, Utility):
            return False
        tilt = np.outer([-_NUDGE, _NUDGE], reward.argsort().argsort() / len(reward))
        jump = np.ptp(objective.best_level(reward, self._rates * (1 + tilt)))
        return bool(
            jump
            > 1000 * _NUDGE * self._reward_spread.failing + ROUNDING * self._rates @ abs(reward)
        )

    @property
    def caveat(self) -> str | None:
        """Say so if the policies here give no scale."""
        differs = self._differences(self.optimum.in_view.outcomes.reward)[0]
        if not differs.any() or self._rates[differs].any() or self._is_met[differs].any():
            return None
        return (
            "The optimal and the learned policies earn one constant reward, which gives no scale "
            "for a tolerance. So an estimate passes only if it is nearly exact, and fails if it is "
            "far off beside the nearest other reward. To choose the scale, pass a `vp.Target`."
        )

    @cached_property
    def _reward_spread(self) -> Scale:
        return self._spread(self.optimum.in_view.outcomes.reward)

    @cached_property
    def _score_spread(self) -> Scale:
        """The spread of what each transition adds to the score."""
        objective, reward = self.optimum.objective, self.optimum.in_view.outcomes.reward
        if objective.is_risk_neutral:
            return self._reward_spread
        if not isinstance(objective, Utility):
            return Scale(*map(self._response, self._reward_spread))
        utility = objective.utility(reward, objective.best_level(reward, self._rates))
        if self._differences(utility)[0][self._rates > 0].any():
            return self._spread(utility)
        return self._reward_spread  # the optimum's rewards differ only where that does not count

    def _response(self, spread: float) -> float:
        """How far the score moves if the rewards all rise by their spread, or double theirs."""
        model, reward = self.optimum.in_view, self.optimum.in_view.outcomes.reward
        policy = self.optimum.policy if self.optimum.solution else model.uniform_policy
        centre = self._rates @ reward / self._duration * self._durations
        first, *others = (
            self.optimum.score(replace(model, outcomes=model.outcomes._replace(reward=x)), policy)
            for x in (
                reward,
                reward + spread * self._durations / self._duration,
                2 * reward - centre,
            )
        )
        moves = abs(np.subtract(others, first)) * self._duration / self._horizon
        return float(moves.max(initial=0, where=np.isfinite(moves))) or spread

    def _differences(self, paid: np.ndarray) -> tuple[np.ndarray, np.ndarray, float]:
        """Which outcomes pay other than the optimum's rate, by how much, and the usual amount."""
        rates = self._rates
        size, excess = rates @ abs(paid), paid - (rates @ paid) / self._duration * self._durations
        return abs(excess) > _LAST_BITS * size, excess, size

    def _spread(self, paid: np.ndarray) -> Scale:
        """The mean difference between what two transitions of the optimum pay.

        If the optimum always pays the same, it is the distance to the nearest other amount that
        it or the learned policies meet. If they meet none, the model's nearest can fail an
        estimate, but only one that is nearly exact passes: an unused action may cost anything.
        """
        differs, excess, size = self._differences(paid)
        if (spread := mean_difference(excess, self._rates)) > _LAST_BITS * size:
            return Scale(spread, spread)
        if not differs.any():
            return Scale(size or 1.0, size or 1.0)
        is_earned = differs & self._is_met
        gap = abs(excess[is_earned if is_earned.any() else differs]).min()
        return Scale(gap if is_earned.any() else min(gap, _NEARLY_EXACT * size or _TINY), gap)

    @cached_property
    def _rates(self) -> np.ndarray:
        """Each outcome's share of the optimum's transitions or, failing that, of the learner's."""
        optimum = self.optimum
        if optimum.solution is None:
            return self._earned
        return outcome_rates(optimum.in_view, optimum.policy, optimum.solution.time_share)

    @cached_property
    def _earned(self) -> np.ndarray:
        """The same for the seeds' average policy, which is the random one if they have no table."""
        model = self.optimum.in_view
        is_table = len(self.learned) and not self.optimum.model.is_partially_observed
        policy = self.learned.mean(axis=0) if is_table else model.uniform_policy
        return outcome_rates(model, policy, exact.evaluate(model, policy).time_share)

    @cached_property
    def _is_met(self) -> np.ndarray:
        """Which outcomes the learned policies keep getting, or the optimum gets on its way."""
        optimum, model = self.optimum, self.optimum.in_view
        if optimum.solution is None:
            return self._earned > 0
        state, after = model.outcomes.state, model.outcomes.next_state
        is_taken = optimum.policy.flat[model.pair] > 0
        is_reached = reachable(model.start > 0, state[is_taken], after[is_taken])
        return (self._earned > 0) | (is_taken & is_reached[state])

    @property
    def _durations(self) -> np.ndarray:
        durations = self.optimum.in_view.outcomes.duration
        return durations if self.optimum.discount is None else np.ones_like(durations)

    @property
    def _duration(self) -> float:
        return self._rates @ self._durations

    @property
    def _horizon(self) -> float:
        return 1 / (1 - (self.optimum.discount or 0))

    def _total(self, spread: Scale) -> Scale:
        """From an amount for each transition to a rate, or to a discounted sum."""
        return Scale(*(each * self._horizon / self._duration for each in spread))


def mean_difference(values: np.ndarray, chances: np.ndarray) -> float:
    """Gini's mean of |x - y| for two draws. A rare jackpot moves it only as it moves the mean."""
    values, chances = values[chances > 0], chances[chances > 0]
    order = np.argsort(values)
    below, above = np.cumsum(chances[order])[:-1], np.cumsum(chances[order[::-1]])[::-1][1:]
    return float(2 * (below * above) @ np.diff(values[order]))
