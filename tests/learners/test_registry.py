"""What holds for every learner that has a name."""

import dataclasses

import jax
import numpy as np
import pytest
from value_learning import explored, first_state

import jaxrl_vp as vp
from jaxrl_vp import learners
from jaxrl_vp.learners import published, registry
from jaxrl_vp.learners.tabular.action_values import ValueLearner
from jaxrl_vp.schedules import Polynomial


def test_every_public_learner_has_a_name_a_summary_and_defaults():
    public = [getattr(each, name) for each in (learners, published) for name in each.__all__]
    assert set(registry.LEARNERS.values()) == set(filter(dataclasses.is_dataclass, public))
    for entry in registry.catalogue():
        assert entry.summary.endswith(".")
        assert registry.lookup(entry.name)(**entry.settings) == registry.lookup(entry.name)()


def test_an_unknown_name_gets_the_nearest():
    with pytest.raises(vp.InputError, match="Did you mean 'variance-penalized-q'"):
        registry.lookup("variance-penalised-q")


TABULAR = [name for name, kind in registry.LEARNERS.items() if issubclass(kind, ValueLearner)]


@pytest.mark.parametrize("name", TABULAR)
def test_estimates_are_finite_from_the_start_and_respect_barred_actions(name):
    learner, model = registry.lookup(name)(), vp.problems.load("tijms")

    def step(state, transition):
        return learner.update(state, transition), learner.estimates(state, model.allowed)

    _, found = jax.lax.scan(step, first_state(learner, model), explored(model, 200))
    q = found.pop("q")
    assert (np.isfinite(q) == model.allowed).all()
    assert all(np.isfinite(each).all() for each in found.values())
    assert not found["policy"][:, ~model.allowed].any()
    np.testing.assert_allclose(found["policy"].sum(axis=-1), 1, rtol=1e-6)


@pytest.mark.parametrize(
    ("learner", "message"),
    [
        (published.A1(discount=1.0), "discount must be at least 0 and below 1, not 1"),
        (published.B2(penalty=-1), "penalty must be at least 0, not -1"),
        (published.A2(fast=-0.1), "fast must be at least 0, not -0.1"),
        (learners.ModelBuildingQ(discount=-0.1), "discount must be at least 0 and below 1"),
        (learners.ModelBuildingQ(stretch=0), "stretch must be above 0"),
        (learners.QLearning(discount=None), "discount must be a number, not None"),
        (learners.VariancePenalizedQ(penalty=float("nan")), "penalty must be finite"),
        (learners.VariancePenalizedQ(lanes=0), "lanes must be at least 1"),
        (learners.VariancePenalizedQ(slow=Polynomial(scale=-1)), "slow: scale must be at least 0"),
        (learners.DifferentialQ(gain_ratio=0), "gain_ratio must be above 0"),
        (learners.CertaintyEquivalence(0.1, 0.9), "a penalty or a discount, not both"),
    ],
)
def test_a_bad_setting_is_named(learner, message):
    with pytest.raises(vp.InputError, match=message):
        vp.sweep(vp.problems.load("gosavi-1"), learner, seeds=1, steps=1)


@pytest.mark.parametrize(
    ("observations", "is_hidden", "name"),
    [
        (vp.Discrete(500), False, "certainty-equivalence"),
        (vp.Discrete(500), True, "olpomdp"),
        (vp.Discrete(50_000), False, "variance-penalized-q"),
        (vp.Discrete(5_000_000), False, "actor-critic"),
        (vp.Box((3,)), False, "actor-critic"),
    ],
)
def test_the_recommended_learner_follows_the_manuals_table(observations, is_hidden, name):
    assert registry.recommended(vp.Spec(observations, vp.Discrete(4)), is_hidden)[0] == name
