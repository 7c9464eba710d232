import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy import stats
from value_learning import changed, final, regret

import jaxrl_vp as vp
from jaxrl_vp.engine.planning.plan import trace_points
from jaxrl_vp.envs.simulator import as_environment, most_successors
from jaxrl_vp.learners import CertaintyEquivalence
from jaxrl_vp.learners.counting.histograms import BINS, Histograms
from jaxrl_vp.learners.counting.successors import RowSet, Successors
from jaxrl_vp.results import Point

QUEUE = vp.problems.load("service-rate", states=12, waiting_cost=0.25)


def test_it_learns_an_smdp_and_compare_passes_it():
    model = vp.problems.load("gosavi-smdp")
    result = vp.sweep(model, CertaintyEquivalence(0.15), 64, 100_000, threads=1)
    assert regret(model, result.final["policy"], 0.15).max() < 1e-9
    assert vp.compare(result).points[0].verdict == "pass"


def test_its_runs_do_not_depend_on_the_unit_or_the_zero_of_the_rewards():
    found = final(QUEUE, CertaintyEquivalence(0.05), 4, 30_000)
    for scale, shift in (2.0**-20, 0), (1024, 0), (1, 1000):
        moved = changed(QUEUE, reward=lambda r, scale=scale, shift=shift: scale * r + shift)
        other = final(moved, CertaintyEquivalence(0.05 / scale), 4, 30_000)
        np.testing.assert_array_equal(other["policy"], found["policy"])
        np.testing.assert_allclose((other["score"] - shift) / scale, found["score"], atol=1e-3)


def test_its_memory_is_linear_in_the_states():
    def size(states):
        spec = vp.Spec(vp.Discrete(states), vp.Discrete(4))
        state = jax.eval_shape(lambda: CertaintyEquivalence().init(jax.random.key(0), spec))
        return sum(leaf.size * leaf.dtype.itemsize for leaf in jax.tree.leaves(state))

    assert size(40_000) < 15 * size(4_000)
    with pytest.raises(vp.InputError, match="room for at most 67,108,864 successors"):
        size(1_000_000)


def test_a_dense_model_fits_by_default():
    model = vp.problems.load("garnet", states=100, actions=2, successors=100)
    q = final(model, CertaintyEquivalence(discount=0.9), 1, 100_000)["q"][0]
    np.testing.assert_allclose(q, vp.exact.solve(model, discount=0.9).q, rtol=0.02)


def fanning_out(has_ends=False, **parts):
    """A chain whose first state leads anywhere. So do its last three, unless they are ends."""
    transitions = np.roll(np.eye(20), 1, axis=1)[:, None].repeat(2, axis=1)
    transitions[0] = 1 / 20
    transitions[17:] = np.eye(20)[17:, None] if has_ends else 1 / 20
    rewards = np.arange(40.0).reshape(20, 2) % 7 * (np.arange(20) < 17)[:, None]
    return vp.Model.from_arrays(transitions, rewards, **parts)


@pytest.mark.parametrize(
    ("model", "most"),
    [
        (vp.problems.load("garnet", states=60, actions=3, successors=4), 4),
        (fanning_out(), 5),
        (fanning_out(has_ends=True, start=(np.arange(20) < 16) / 16), 5),
        (fanning_out(observations=np.full((20, 10), 0.1)), 10),
    ],
    ids=["sparse", "uneven", "episodic", "hidden"],
)
def test_the_room_that_a_model_is_given_holds_all_that_it_can_show(model, most):
    assert most_successors(model) == most
    sized, roomy = (
        final(model, CertaintyEquivalence(0.1, successors=each), 2, 30_000) for each in (None, 60)
    )
    np.testing.assert_array_equal(sized["q"], roomy["q"])


def test_a_sparse_model_reserves_less_memory_than_its_simulator():
    model = vp.problems.load("garnet", states=1000, actions=10, successors=5)
    problems, learner = (model, as_environment(model)), CertaintyEquivalence()
    points = [Point({}, each, learner, learner.objective) for each in problems]
    _, (known, unknown) = trace_points(points, np.dtype("f4"), None)
    assert 3 * known.state_bytes < unknown.state_bytes


def test_more_successors_than_there_is_room_for_are_refused():
    model, learner = (
        vp.problems.load("garnet", successors=10),
        CertaintyEquivalence(0, 0.5, successors=3),
    )
    with pytest.raises(vp.InputError, match=r"more successors than it has room for.* above 3,"):
        final(model, learner, 1, 5000)


def test_a_model_that_is_not_solved_gives_no_answer():
    with pytest.raises(vp.InputError, match=r"in 2 of 2 runs\. Raise `effort` above 3 sweeps"):
        final(QUEUE, CertaintyEquivalence(0.05, effort=3.0), 2, 1000)


def test_it_solves_a_large_model_from_however_few_samples():
    model, learner = vp.problems.load("garnet", states=1000, actions=10), CertaintyEquivalence(0.15)
    trace = vp.sweep(model, learner, 1, 10_000, record=[0, 1, 110, 1100, 10_000], threads=1).trace
    assert trace["converged"].all()
    assert all(np.isfinite(each).all() for each in trace.values())


def test_a_checkpoint_resumes_to_the_same_run_whichever_steps_are_read(tmp_path):
    learner, path = CertaintyEquivalence(0.05), tmp_path / "run.npz"
    whole = final(QUEUE, learner, 3, 27_001)
    for steps in 21_234, 27_001:
        resumed = final(QUEUE, learner, 3, steps, checkpoint=path)
    assert resumed.equals(whole)


def test_the_gpu_layout_learns_the_same():
    model, learner = vp.problems.load("gosavi-smdp"), CertaintyEquivalence(0.15)
    expected, found = (final(model, learner, 2, 300, layout=each) for each in ("cpu", "gpu"))
    for name in "policy", "q", "score":
        np.testing.assert_allclose(found[name], expected[name], rtol=1e-4, atol=1e-4)


def test_it_samples_most_the_actions_that_may_be_best():
    @vp.pytree
    class Showing(CertaintyEquivalence):
        def estimates(self, state, allowed):
            return {"visits": state.counts.visits[0]}

    # Every action pays 10 more or less than its mean. Two all but tie, and one is far behind.
    rewards = np.array([0, -0.01, -5])[:, None] + [10, -10]
    model = vp.Model.from_arrays(np.full((2, 3, 2), 0.5), np.stack([rewards, rewards]))
    learner, grid = Showing(exploration=vp.policies.EpsilonGreedy(0.03)), {"jitter": [0.0, 2.0]}
    visits = final(model, learner, 32, 20_000, grid=grid)["visits"].values
    without, with_jitter = np.median(visits[..., :2].min(axis=-1) / visits[..., 2], axis=1)
    assert with_jitter > max(3, 2 * without)


def test_rewards_whose_squares_overflow_are_refused():
    noisy = changed(QUEUE, reward=lambda r: 1e25 * np.arange(len(r)))
    with pytest.raises(vp.InputError, match="or whose square is not"):
        final(noisy, CertaintyEquivalence(), 1, 1000)


def test_an_objective_with_a_level_of_its_own_is_refused():
    @vp.pytree
    class Levelled(vp.Utility):
        has_level = True

    with pytest.raises(vp.InputError, match=r"cannot take Levelled.*OLPOMDP"):
        final(vp.problems.load("gosavi-1"), CertaintyEquivalence(risk=Levelled()), 1, 1)


def counted(pairs, successors, capacity, shape):
    def add(table, seen):
        table, slot, count = table.add(*seen, shape)
        return table, (slot, count)

    return jax.lax.scan(add, Successors.empty(capacity, *shape), (pairs, successors))


@pytest.mark.parametrize("states", [12, 10_000, 2**30], ids=["indexed", "hashed", "long keys"])
@pytest.mark.parametrize("capacity", [126, 200])
@pytest.mark.parametrize("platform", ["cpu", "default"])
def test_the_table_of_successors_counts_exactly_until_it_is_full(
    monkeypatch, platform, capacity, states
):
    monkeypatch.setattr(jax.lax, "platform_dependent", lambda **branches: branches[platform]())
    pairs, successors = np.random.default_rng(0).integers(12, size=(2, 2000), dtype=np.int32)
    table, _ = counted(pairs, successors, capacity, (12, states))
    found = RowSet.of(table).summed(144, lambda rows: (12 * rows.pair + rows.successor, 1))
    seen = 12 * pairs + successors
    if capacity < 144:  # it keeps all before the first that does not fit, and the latest
        first_sights = np.sort(np.unique(seen, return_index=True)[1])
        seen = np.append(seen[: first_sights[capacity]], seen[-1:])
    assert table.has_overflowed == (capacity < 144)
    np.testing.assert_array_equal(found, np.bincount(seen, minlength=144))


def test_one_pair_can_take_all_the_room_and_each_successor_keeps_its_slot():
    successors = np.resize(np.random.default_rng(0).permutation(5000)[:1022], 3067).astype("i4")
    table, (slots, counts) = counted(0 * successors + 3, successors, 1022, (10, 5000))
    assert not table.has_overflowed
    np.testing.assert_array_equal(counts, [0, *np.repeat([1, 2, 3], 1022)])
    np.testing.assert_array_equal(slots[1:], np.tile(slots[1:1023], 3))
    assert len(np.unique(slots[1:])) == 1022
    assert slots.max() < table.spare_slot
    assert counted(0 * successors + 3, np.arange(3067), 1022, (10, 5000))[0].has_overflowed


@pytest.mark.parametrize("platform", ["cpu", "default"])
def test_a_pass_over_some_pairs_reads_only_their_rows(monkeypatch, platform):
    monkeypatch.setattr(jax.lax, "platform_dependent", lambda **branches: branches[platform]())
    pairs, successors = np.random.default_rng(0).integers(20, size=(2, 500), dtype=np.int32)
    table, _ = counted(pairs, successors, 400, (20, 20))
    marked = np.arange(20) % 3 == 0
    found = RowSet.of(table).only(jnp.asarray(marked)).summed(20, lambda rows: (rows.pair, 1))
    np.testing.assert_array_equal(found, marked * np.bincount(pairs))


@jax.jit
def histogram_of(rewards):
    def add(histograms, reward):
        return histograms.add((0, 0), reward), None

    return jax.lax.scan(add, Histograms.empty((1, 1)), rewards)[0]


def test_a_histogram_keeps_few_distinct_rewards_exactly():
    rewards = np.random.default_rng(0).integers(BINS, size=20_000) ** 3 - 100.0
    found, (values, counts) = histogram_of(rewards), np.unique(rewards, return_counts=True)
    assert found.rewards.ravel().tolist() == values.tolist()
    assert found.counts.ravel().tolist() == counts.tolist()
    assert found.quantile(jnp.ones((1, 1)), 0.3) == np.quantile(rewards, 0.3, method="lower")


@pytest.mark.parametrize("tail", [0.01, 0.1, 0.5])
@pytest.mark.parametrize("law", [stats.norm, stats.t(2), stats.lognorm(1.5), stats.uniform])
def test_a_histogram_keeps_the_tail_of_continuous_rewards(law, tail):
    rewards = law.rvs(size=20_000, random_state=0)
    found = histogram_of(rewards)
    level = found.quantile(jnp.ones((1, 1)), tail)
    cvar = found.means(lambda r: vp.MeanCVaR(tail).utility(r, level)).item()
    exact = np.sort(rewards)[: int(tail * len(rewards))].mean()
    assert cvar == pytest.approx(exact, abs=0.02 * (np.median(rewards) - exact))
