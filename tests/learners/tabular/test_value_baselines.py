import numpy as np
import pytest
from value_learning import centred, final, regret

import jaxrl_vp as vp
from jaxrl_vp.learners import RVIQ, DifferentialQ, QLearning, RelaxedSMART


@pytest.mark.parametrize("name", ["gosavi-1", "tijms"])
def test_q_learning_reaches_the_discounted_values(name):
    model = vp.problems.load(name)
    q = final(model, QLearning(), 32, 200_000)["q"].mean("seed", skipna=False)
    np.testing.assert_allclose(q, vp.exact.solve(model, discount=0.8).q, rtol=0.01)


@pytest.mark.parametrize("name", ["gosavi-1", "gosavi-smdp"])
@pytest.mark.parametrize(
    "learner", [RVIQ(), DifferentialQ(), RelaxedSMART()], ids=["rvi", "differential", "smart"]
)
def test_average_reward_learners_reach_the_optimum(learner, name):
    model = vp.problems.load(name)
    found, exact = final(model, learner, 16, 500_000), vp.exact.solve(model)
    assert regret(model, found["policy"]).max() < 1e-9
    assert found["mean"].mean() == pytest.approx(exact.mean, rel=0.02)
    if not isinstance(learner, RelaxedSMART):  # which stops trying the other actions
        q = centred(found["q"].mean("seed"))
        np.testing.assert_allclose(q, centred(exact.q), atol=0.03 * np.ptp(exact.q))
