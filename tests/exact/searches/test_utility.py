"""CVaR, downside risk and a user's own objectives, against enumeration written apart."""

import brute_force
import numpy as np
import pytest

import jaxrl_vp as vp
from jaxrl_vp import exact

GOSAVI = vp.problems.load("gosavi-2")


@pytest.mark.parametrize(
    ("policy", "expected"),
    [
        ([0, 0], [5.828571, 30.142041, 24.523382, -5, -1.542857, 17.142857]),
        ([0, 1], [8.625, 31.284375, 80.90625, -4.25, 0.3, 11.175]),
        ([1, 0], [11.04, 287.2384, 262.944, 5, 5, 0]),
        ([1, 1], [10.95, 187.5475, 164.2725, 1.5, 3.6, 2.45]),
    ],
)
def test_the_risks_of_gosavis_policies(policy, expected):
    rates = exact.evaluate(GOSAVI, policy, risk=vp.Downside(5, 1))
    tails = [exact.evaluate(GOSAVI, policy, risk=vp.MeanCVaR(x)).score for x in (0.1, 0.25)]
    found = [rates.mean, rates.variance, rates.total_variance, *tails, rates.mean - rates.score]
    assert found == pytest.approx(expected, abs=1e-6)


def drawn(seed):
    """A random model, and two objectives with the mean and the risk of every policy."""
    arrays, rng = brute_force.random_arrays(seed, timed=seed % 4 > 1), np.random.default_rng(seed)
    policies = arrays.policies()
    mean = brute_force.rates(arrays, policies).mean
    tail, weight = rng.choice([0.01, 0.1, 0.25, 0.5, 0.9]), rng.choice([1, 1, 0.8, 0.3])
    target, power = rng.choice([-0.5, 1, 2.5]), rng.choice([0, 1, 2, 2.5])
    risks = {
        vp.MeanCVaR(tail, weight): mean - brute_force.cvar(arrays, policies, tail),
        vp.Downside(target, rng.lognormal(), power): brute_force.shortfall(
            arrays, policies, target, power
        ),
    }
    return arrays, mean, risks


def price(objective):
    return getattr(objective, objective.risk_setting)


@pytest.mark.parametrize("first", range(0, 500, 125))
def test_the_optimum_equals_enumeration(first):
    for seed in range(first, first + 125):
        arrays, mean, risks = drawn(seed)
        for objective, risk in risks.items():
            scores, found = (
                mean - price(objective) * risk,
                exact.solve(arrays.model(), risk=objective),
            )
            own = scores[(arrays.policies() == found.policy).all(axis=1)].item()
            assert [found.score, own] == pytest.approx([scores.max()] * 2, abs=1e-9), seed
            assert found.is_global


@pytest.mark.parametrize("seed", range(16))
def test_the_frontier_is_the_upper_envelope(seed):
    arrays, mean, risks = drawn(seed)
    for objective, risk in risks.items():
        found = exact.frontier(arrays.model(), objective)
        ends = np.append(found.penalty_from, min(found.penalty_to[-1], 1e4))
        for x in (*ends, *(ends[1:] + ends[:-1]) / 2):
            k = np.searchsorted(found.penalty_from, x, "right") - 1
            assert found.mean[k] - x * found.risk[k] == pytest.approx((mean - x * risk).max())
        assert [each.mean for each in found] == pytest.approx(found.mean)


def test_of_policies_with_the_same_cvar_the_one_with_more_mean_is_chosen():
    rewards = np.array([[[0, 1], [0, 9], [-1, 50]]] * 2)
    model = vp.Model.from_arrays(np.full((2, 3, 2), 0.5), rewards)
    assert exact.solve(model, risk=vp.MeanCVaR(0.25)).policy.tolist() == [1, 1]


def test_a_huge_cost_that_is_not_paid_changes_nothing():
    arrays = next(x for x in map(brute_force.random_arrays, range(9)) if not x.allowed.all())
    rewards = np.where(arrays.allowed[..., None], arrays.rewards, -1e30)
    priced = arrays._replace(rewards=rewards, allowed=np.ones_like(arrays.allowed))
    for objective in vp.MeanCVaR(0.2, 0.7), vp.Downside(1, 2):
        scores = [exact.solve(each.model(), risk=objective).score for each in (arrays, priced)]
        assert scores[0] == pytest.approx(scores[1], abs=1e-12)


@vp.pytree
class OwnVariance(vp.Utility):
    """`MeanVariance(0.5)` as a user would write it, so that the general search solves it."""

    has_level = True

    def utility(self, reward, level):
        return reward - 0.5 * (reward - level) ** 2

    def best_level(self, rewards, weights):
        return weights @ rewards / weights.sum(axis=-1)


@vp.pytree
class OwnScore(vp.Objective):
    def score(self, rates):
        return rates.mean - 0.5 * rates.variance


def test_a_users_own_objective_is_solved_like_the_built_in_one():
    for seed in range(6):
        model = brute_force.random_arrays(seed).model()
        best = exact.solve(model, 0.5).score
        for objective in OwnVariance(), OwnScore():
            assert exact.solve(model, risk=objective).score == pytest.approx(best, abs=1e-9)
        searched = exact.solve(model, risk=OwnScore(), exhaustive=False)
        assert (searched.score, searched.is_global) == (pytest.approx(best), False)


def test_an_objective_may_bring_its_solver_or_have_no_score():
    class Stubborn(OwnScore):
        def solve(self, model):
            return [1, 1]

    assert exact.solve(GOSAVI, risk=Stubborn()).mean == pytest.approx(10.95)
    assert exact.evaluate(GOSAVI, [1, 1], risk=vp.Objective()).mean == pytest.approx(10.95)
    with pytest.raises(vp.ModelError, match="no exact score"):
        exact.solve(GOSAVI, risk=vp.Objective())
    with pytest.raises(vp.InputError, match="no `risk_setting`"):
        exact.frontier(GOSAVI, OwnScore())
    with pytest.raises(vp.InputError, match="no exact gradient"):
        exact.gradient(GOSAVI, None, None, risk=OwnScore())


def test_a_utility_that_overflows_is_refused():
    with pytest.raises(vp.ModelError, match="the reward -5 overflows"):
        exact.solve(GOSAVI, risk=vp.Downside(5, 1, power=400))
