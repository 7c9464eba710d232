import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest

import jaxrl_vp as vp
from jaxrl_vp.schedules import Logarithmic, Optax, Polynomial, TwoTimescale, rate


def test_the_papers_step_sizes():
    k = np.array([1, 2, 100, 10**9], np.int32)
    np.testing.assert_allclose(rate(Polynomial(offset=9), k), 10 / (k + 9), rtol=3e-6)
    np.testing.assert_allclose(rate(Logarithmic(), k), np.log(k + 1) / (k + 1), rtol=1e-6)


def test_each_schedule_reads_its_own_clock_and_optax_counts_from_zero():
    falling = optax.linear_schedule(1.0, 0.0, 10)
    pair = TwoTimescale(Polynomial(clock="visits"), falling)
    np.testing.assert_allclose(pair(step=6, visits=4), [0.25, 0.5], rtol=1e-6)
    assert rate(Optax(falling, clock="visits"), step=6, visits=1) == 1
    with pytest.raises(vp.InputError, match="no visits are counted"):
        pair(step=6)


@pytest.mark.parametrize(
    ("fast", "slow", "expected", "met"),
    [
        (Logarithmic(), Polynomial(offset=9), (True, True, True), True),
        (Polynomial(offset=9), Logarithmic(), (True, True, False), False),
        (Polynomial(exponent=0.6), Logarithmic(), (True, True, True), True),
        (Polynomial(), Polynomial(0.01), (True, True, False), False),
        (Polynomial(exponent=0.5), Polynomial(exponent=1.1), (False, False, True), False),
        (0.1, Polynomial(0.0), (False, False, True), False),
        (optax.constant_schedule(0.1), Polynomial(), (None, True, None), None),
    ],
)
def test_a_pair_knows_its_convergence_conditions(fast, slow, expected, met):
    conditions = TwoTimescale(fast, slow).conditions()
    assert (tuple(conditions), conditions.met, bool(conditions)) == (expected, met, bool(met))


def test_a_compensated_mean_moves_where_a_plain_one_stalls():
    def step(_, means):
        plain, compensated = means
        return plain + 1e-8 * (2 - plain), compensated.toward(2.0, 1e-8)

    start = jnp.float32(1), vp.tables.Compensated(jnp.float32(1), jnp.float32(0))
    plain, compensated = jax.lax.fori_loop(0, 100_000, step, start)
    assert plain == 1
    assert compensated.value == pytest.approx(2 - np.exp(-1e-3), abs=1e-6)
