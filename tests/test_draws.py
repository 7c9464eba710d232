import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy import stats

import jaxrl_vp as vp
from jaxrl_vp import draws
from jaxrl_vp.envs.alias import AliasTable
from jaxrl_vp.policies import Boltzmann, EpsilonGreedy, Uniform

DRAWS = 40_000


def sample(draw):
    return jax.jit(jax.vmap(draw))(jax.random.split(jax.random.key(0), DRAWS))


def assert_follows(indices, probabilities):
    counts, possible = (
        np.bincount(indices, minlength=len(probabilities)),
        np.array(probabilities) > 0,
    )
    assert not counts[~possible].any()
    assert (
        stats.chisquare(counts[possible], DRAWS * np.array(probabilities)[possible]).pvalue > 1e-4
    )


@pytest.mark.parametrize("count", [1, 2, 3, 64, 65535, 65537, 2**31 - 1])
def test_scaling_a_word_is_exact(count):
    words = np.append(np.random.default_rng(0).integers(2**32, size=1000), [0, 2**32 - 1])
    expected = [int(word) * count >> 32 for word in words]
    for each in (count, jnp.int32(count)):
        assert draws.scale_word(jnp.asarray(words.astype(np.uint32)), each).tolist() == expected


@pytest.mark.parametrize("seed", range(40))
def test_the_cells_of_an_alias_table_add_up_to_each_probability(seed):
    rng = np.random.default_rng(seed)
    counts = np.append(rng.integers(0, 5, 20), rng.choice([1, 4, 90]))
    rows = [rng.dirichlet(np.full(n, rng.choice([0.05, 1, 1e20]))) for n in counts if n]
    row, probability = np.repeat(np.arange(21), counts), np.concatenate(rows)
    table = AliasTable.build(row, probability, np.arange(len(row)), rows=21)
    widths = np.diff(table.offsets.astype(int)) if table.width is None else np.full(21, table.width)
    cell_row = np.repeat(np.arange(21), widths)
    unit = np.array([2 ** (int(width) - 1).bit_length() for width in widths])[cell_row]
    alias = table.items[(np.cumsum(widths) - widths)[cell_row] + table.cells % unit]
    share, below = (counts > 0)[cell_row] / widths[cell_row], table.cells // unit * unit / 2**32
    total = np.bincount(table.items, share * below) + np.bincount(
        alias, share * (1 - below), len(row)
    )
    assert (abs(total - probability) <= widths[row] * 2.0**-31).all()
    assert (row[alias] == cell_row)[share > 0].all()


@pytest.mark.parametrize("others", [2, 30], ids=["even rows", "ragged rows"])
def test_the_simulator_draws_outcomes_with_their_rewards_durations_and_observations(others):
    rng = np.random.default_rng(1)
    transitions = np.tile(np.eye(others + 1)[:, None], (1, 2, 1))
    transitions[1, 1] = rng.dirichlet(np.full(others + 1, 5.0))
    rewards = np.broadcast_to(np.arange(others + 1.0), transitions.shape)
    seen = np.tile([0.25, 0.75], (others + 1, 1))
    start = transitions[1, 1]
    model = vp.Model.from_arrays(transitions, rewards, rewards + 1, observations=seen, start=start)
    env = vp.envs.Simulator.of(model)
    assert (env.outcomes.width is None) == (others == 30)
    for draw in (env.reset, lambda key: env.step(key, jnp.int32(1), jnp.int32(1))):
        state, timestep = sample(draw)
        assert_follows(2 * state + timestep.observation, np.outer(start, seen[0]).ravel())
    assert np.array_equal(timestep.reward, state)
    assert np.array_equal(timestep.duration, state + 1)


@pytest.mark.parametrize(
    ("rule", "expected"),
    [
        (Uniform(), [1 / 3, 0, 1 / 3, 1 / 3, 0]),
        (EpsilonGreedy(0.3), [0.45, 0, 0.1, 0.45, 0]),
        (EpsilonGreedy(0.0), [0.5, 0, 0, 0.5, 0]),
        (EpsilonGreedy(vp.schedules.Polynomial(1.2)), [0.45, 0, 0.1, 0.45, 0]),
        (Boltzmann(1 / np.log(2)), [0.4, 0, 0.2, 0.4, 0]),
        (Boltzmann(lambda count: 0.0), [0.5, 0, 0, 0.5, 0]),
    ],
)
def test_exploration_keeps_to_allowed_actions_and_splits_ties(rule, expected):
    values, allowed = jnp.array([-1001, 9e9, -1002, -1001, 0]), jnp.array([1, 0, 1, 1, 0], bool)
    timestep = vp.Timestep(0, allowed=allowed, step=4)
    np.testing.assert_allclose(rule.probabilities(values, allowed, 4), expected, atol=1e-6)
    assert_follows(sample(lambda key: rule.choose(key, values, timestep)), expected)
