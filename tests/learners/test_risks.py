"""Learning tail risks by policy gradient, and the refusal of what a learner cannot learn."""

import numpy as np
import pytest

import jaxrl_vp as vp
from jaxrl_vp import learners
from jaxrl_vp.learners import registry, risks
from jaxrl_vp.pytrees import check_values

# From either state, action 0 pays 0 or 14, action 1 pays 4, and action 2 pays 3 or 9.
GAMBLES = vp.Model.from_arrays([[[0.5, 0.5]] * 3] * 2, [[[0.0, 14.0], [4.0, 4.0], [3.0, 9.0]]] * 2)


@pytest.mark.parametrize("kind", [learners.OLPOMDP, learners.ActorCritic])
@pytest.mark.parametrize(
    ("risk", "action"),
    [
        (vp.MeanCVaR(0.2, 1.0), 1),
        (vp.MeanCVaR(0.2, 0.45), 2),
        (vp.MeanCVaR(0.2, 0.05), 0),
        (vp.Downside(4.0, 0.5), 2),
        (vp.Downside(4.0, 10.0), 1),
    ],
    ids=repr,
)
def test_each_objective_leads_to_its_own_optimum(kind, risk, action):
    assert vp.exact.solve(GAMBLES, risk=risk).policy.tolist() == [action, action]
    final = vp.sweep(GAMBLES, kind(risk=risk), seeds=3, steps=200_000, record=None).final
    assert np.median(final["policy"].values[..., action].min(axis=1)) > 0.95  # maxima are local


@vp.pytree
class Sharpe(vp.Objective):
    pass


@vp.pytree
class Semivariance(vp.Utility):
    has_level = True


def takes(kind, risk):
    try:
        check_values(kind(risk=risk))
    except vp.InputError as error:
        return str(error)
    return True


@pytest.mark.parametrize(
    "risk",
    [vp.MeanCVaR(), vp.Downside(0, 1), vp.TotalVariance(1), Sharpe(), Semivariance()],
    ids=repr,
)
def test_a_refusal_names_just_the_learners_that_take_the_objective(risk):
    answers = {kind: takes(kind, risk) for kind in registry.LEARNERS.values()}
    able = [kind.__name__ for kind, answer in answers.items() if answer is True]
    assert sorted(able) == sorted(risks.able_to_learn(risk))
    for answer in answers.values():
        assert answer is True or all(name in answer for name in able)


def test_the_variance_as_a_risk_is_a_penalty():
    learner = learners.VariancePenalizedQ
    assert learner(risk=vp.MeanVariance(0.25)) == learner(penalty=0.25)
    assert "not both" in takes(lambda risk: learner(penalty=0.3, risk=risk), vp.MeanVariance(0.2))
    assert "not both" in takes(lambda risk: learners.OLPOMDP(penalty=1, risk=risk), vp.MeanCVaR())
    assert "discount=" in takes(learners.ActorCritic, vp.Discounted(0.9))
