"""The best policy for an objective that has a score, but no Bellman equation.

A small model's deterministic policies are all scored. In a larger one, several policies are each
improved by switching actions for as long as that helps. The search is seeded, and its effort is
counted in policies, so that the answer does not depend on the machine.
"""

import contextlib
from collections.abc import Iterator
from functools import cached_property
from itertools import pairwise

import numpy as np

from jaxrl_vp.errors import ModelError
from jaxrl_vp.exact.chains.rates import LongRuns
from jaxrl_vp.exact.control.enumeration import all_policies, can_enumerate, in_parts
from jaxrl_vp.exact.progress import report
from jaxrl_vp.exact.searches.base import (
    LEAST_RISK,
    MOST_MEAN,
    RELATIVE_TIE,
    Candidate,
    Search,
    Weights,
)
from jaxrl_vp.model import Model
from jaxrl_vp.objectives import Objective

_WORK = 1e10  # multiplications for one price: about a quarter of a minute
_FEWEST_TRIES = 100  # policies, however large the model
_STEP_WORK = 1e7  # for the single switches of one step
_FEWEST_SWITCHES = 6
_KNOWN_STARTS, _RANDOM_STARTS = 4, 28  # at most
_USUAL_STEPS = 30  # of one climb
_FEW_SWITCHES = 100  # trying so many is quicker than ranking them
_PRICES = 2.0 ** np.arange(-6, 7, 2)  # for a frontier, as multiples of its average slope


class ScoreSearch(Search):
    """The search for any objective with a `score`. A subclass may add starts and proposals."""

    _why_infinite = "Check the objective's `score`"

    def __init__(self, model: Model, objective: Objective, exhaustive: bool | None = None) -> None:
        super().__init__(model, objective, exhaustive)
        self.is_global = can_enumerate(model) if exhaustive is None else bool(exhaustive)
        self.note = (
            "This is the global optimum: every deterministic policy was scored."
            if self.is_global
            else "This is the best that a local search found. It may not be the global optimum."
        )
        self._is_settled, self._rng = False, np.random.default_rng(0)
        self._policies = self._neutral[None]  # all that may be the answer
        self._rates = self._scored(self._policies)

    def best(self, weights: Weights, means: tuple[float, float] | None = None) -> Candidate:
        if self.is_global and not self._is_settled:
            self._policies = self._choice[np.arange(self.model.n_states), all_policies(self.model)]
            self._rates = np.hstack([self._scored(part) for part in in_parts(self._policies)])
            self._is_settled = True
        elif not self._is_settled:
            self._explore(weights)
        scores, rounding = _scores(self._rates, weights)
        if (most := scores.max()) == -np.inf:
            raise ModelError(
                f"no policy {'has' if self.is_global else 'was found with'} a finite score in "
                f"model {self.model.name!r}, for {self.objective.describe()}. {self._why_infinite}"
            )
        # Of equals, take the most mean, and then the most like the risk-neutral policy.
        tied = np.flatnonzero(scores >= most - rounding[scores.argmax()])
        mean, _, size, _ = self._rates[:, tied]
        tied = tied[mean >= mean.max() - RELATIVE_TIE * size]
        k = tied[(self._policies[tied] != self._neutral).sum(axis=1).argmin()]
        return Candidate(self._policies[k], *self._rates[:, k])

    def survey(self) -> None:
        """Search at a ladder of prices. The frontier is then that of the policies found."""
        careful = self.best(LEAST_RISK)
        if not self.is_global:
            self._is_settled = True
            bold = self.best(MOST_MEAN)
            if bold.risk > careful.risk:
                slope = (bold.mean - careful.mean) / (bold.risk - careful.risk)
                for k, price in enumerate(slope * _PRICES, 1):
                    report(penalty=f"{k} of {len(_PRICES)}")
                    self._explore(Weights(price))

    def _starts(self, weights: Weights) -> Iterator[np.ndarray]:
        """Yield policies that are likely to be good, besides those met so far."""
        yield from ()

    def _guess(self, policy: np.ndarray, weights: Weights) -> tuple[np.ndarray, list[np.ndarray]]:
        """Estimate what switching to each choice would gain, and propose any whole policies."""
        return self._rng.random(len(self.process.node)), []

    @cached_property
    def _neutral(self) -> np.ndarray:
        return self.optimiser.optimise(self.process.reward, self.process.duration).policy

    @cached_property
    def _choice(self) -> np.ndarray:
        """(S, A): the number of each allowed action among the choices."""
        return np.cumsum(self.model.allowed).reshape(self.model.allowed.shape) - 1

    def _measure(self, policy: np.ndarray) -> Candidate:
        return Candidate(policy, *self._scored(policy[None])[:, 0])

    def _scored(self, policies: np.ndarray) -> np.ndarray:
        """Return rows of the mean, the risk and their sizes. A risk that is NaN is infinite."""
        runs = LongRuns.of_actions(self.model, self.process.action[policies])
        with np.errstate(all="ignore"):
            risk = self.objective.risk(runs.evaluation(self.objective))
        risk = np.where(np.isnan(risk), np.inf, risk)
        size = runs.frequencies[:, self.process.pair] @ abs(self.process.reward)
        return np.array([runs.mean, risk, size, 100 * np.where(np.isfinite(risk), abs(risk), 0)])

    def _tried(self, policies: np.ndarray) -> np.ndarray:
        """The same, but a proposal whose chain is beyond floats is only passed over."""
        with contextlib.suppress(ModelError):
            return np.hstack([self._scored(part) for part in in_parts(policies)])
        if len(policies) == 1:
            return np.array([[0], [np.inf], [0], [0]])
        return np.hstack([self._tried(half) for half in np.array_split(policies, 2)])

    def _keep(self, policies: np.ndarray, rates: np.ndarray) -> None:
        self._policies = np.vstack([self._policies, policies])
        self._rates = np.hstack([self._rates, rates])

    def _explore(self, weights: Weights) -> None:
        process, n = self.process, self.process.n_nodes
        work = max(min(n**3, 2e4 * n), 1e4, 20 * process.successors.nnz)  # for one policy
        budget, switches = int(max(_WORK / work, _FEWEST_TRIES)), len(process.node) - n
        if not switches:
            return
        if starts := list(self._starts(weights)):
            self._keep(np.array(starts), self._tried(np.array(starts)))
        # The best that are known climb, and so do random ones where that is cheap.
        width = min(max(int(_STEP_WORK / work), _FEWEST_SWITCHES), switches)
        climbs = budget // (_USUAL_STEPS * 2 * width)
        draws = self._rng.random((min(climbs // 10, _RANDOM_STARTS), len(process.node)))
        known = self._ranked(weights)[: min(max(climbs, 1), _KNOWN_STARTS)]
        self._climb(np.array([*known, *map(process.greedy, draws)]), weights, width, budget)
        # A guess can rank a good switch low, so the winner then looks further.
        if (wide := min(switches, budget // 16)) > width:
            self._climb(self._ranked(weights)[:1], weights, wide, budget // 4)

    def _ranked(self, weights: Weights) -> np.ndarray:
        """The distinct policies that are known, the best first."""
        policies, first = np.unique(self._policies, axis=0, return_index=True)
        return policies[np.argsort(-_scores(self._rates[:, first], weights)[0], kind="stable")]

    def _climb(self, policies: np.ndarray, weights: Weights, width: int, tries: int) -> None:
        """Move each policy to its best proposal, until none helps or the tries run out."""
        rates = self._tried(policies)
        self._keep(policies, rates)
        while len(policies) and tries > 0:
            proposals = [self._proposals(policy, weights, width) for policy in policies]
            ends = np.cumsum([0, *map(len, proposals)])
            found = self._tried(proposed := np.vstack(proposals))
            scores, (old, rounding) = _scores(found, weights)[0], _scores(rates, weights)
            best = np.array([a + scores[a:b].argmax() for a, b in pairwise(ends)])
            best = best[scores[best] > old + rounding]
            best = best[np.unique(proposed[best], axis=0, return_index=True)[1]]
            policies, rates, tries = proposed[best], found[:, best], tries - len(proposed)
            self._keep(policies, rates)
            report(best_score=f"{_scores(self._rates, weights)[0].max():.6g}")

    def _proposals(self, policy: np.ndarray, weights: Weights, width: int) -> np.ndarray:
        """The `width` likeliest single switches, and fewer and fewer of the likeliest at once."""
        node = self.process.node
        switches, others = np.setdiff1d(np.arange(len(node)), policy), list[np.ndarray]()
        if len(switches) > min(width, _FEW_SWITCHES):
            gains, others = self._guess(policy, weights)
            switches = switches[np.argsort(-gains[switches], kind="stable")]
            firsts = switches[np.sort(np.unique(node[switches], return_index=True)[1])]
            count = int((gains[firsts] > 0).sum())
            while count > 1:
                others.append(policy.copy())
                others[-1][node[firsts[:count]]] = firsts[:count]
                count //= 3
        singles = np.tile(policy, (width, 1))
        singles[np.arange(width), node[switches[:width]]] = switches[:width]
        return np.vstack([singles, *others])


def _scores(rates: np.ndarray, weights: Weights) -> tuple[np.ndarray, np.ndarray]:
    """Return each policy's score and its rounding. An infinite risk is never worth taking."""
    mean, risk, size, risk_size = rates
    with np.errstate(invalid="ignore"):
        scores = np.where(risk == np.inf, -np.inf, weights.mean * mean - weights.penalty * risk)
    return scores, RELATIVE_TIE * (weights.mean * size + weights.penalty * risk_size)
