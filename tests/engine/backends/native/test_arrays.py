"""Native code for whole arrays, on shapes that fit a register, several, or only a loop."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax
from native_calls import check_against_xla, natively

SHAPES = pytest.mark.parametrize("shape", [(3, 2), (8, 4), (7, 5), (3, 63), (70, 3), (37, 41)])


def whole_numbers(*shape, dtype="float32"):
    """Their sums are exact in any order."""
    return np.random.default_rng(0).integers(-9, 10, shape).astype(dtype)


@SHAPES
def test_rearranging(shape):
    def everything(x, k):
        cube = x[:, None] * jnp.arange(3)[:, None]
        return [
            [x.T, x[::-1], x[1:, :1], x[::2, 1::2], x.reshape(shape[::-1]), (x + 1).T.ravel()],
            [
                cube.transpose(2, 0, 1),
                lax.reshape(cube, (cube.size,), (1, 2, 0)),
                jnp.tile(x, (2, 3)),
            ],
            [
                jnp.concatenate([x, x[:0], 2 * x[1:]]),
                jnp.stack([x, -x], 1),
                jnp.stack([x + n for n in range(17)], 2),
                jnp.hstack([x > 0] * 2),
            ],
            [jnp.unstack(cube, axis=1), jnp.split(x, [1], axis=1), jnp.roll(x, k, 0), x[:0].T],
            [
                jnp.pad(x, ((1, 2), (0, 3)), constant_values=k),
                lax.pad(x, x[0, 0], [(-1, 2, 1), (1, -1, 0)]),
            ],
            [x.view("uint8"), x.view("int32"), lax.broadcasted_iota("float32", shape, 0)],
            [lax.dynamic_slice(x + 1, (at, k), (2, 1)) for at in (k, -9 * k, 99 * k)],
            [lax.dynamic_update_slice(x, -x[1:], (at, k)) for at in (k, -9 * k, 99 * k)],
        ]

    check_against_xla(everything, whole_numbers(*shape), np.int32(1))


@SHAPES
@pytest.mark.parametrize("mode", ["clip", "fill"])
def test_gathering_and_scattering(shape, mode):
    def everything(x, i):
        rows = i[: len(x), None] if len(x) <= len(i) else jnp.resize(i, (len(x), 1))
        return [
            [x.at[at].get(mode=mode) for at in (i, i[:3], (i, i[::-1]), (slice(None), i[:5]))],
            (x > 0).at[i.astype("uint8")].get(mode=mode),
            jnp.take_along_axis(x, rows, 1, mode=mode),
            jax.vmap(lambda at: lax.dynamic_slice(x, (at, -at), (2, 2)))(i),
            [x.at[i].add(1, mode=mode), x.at[i[:3], i[3:6]].max(5, mode=mode)],
        ]

    check_against_xla(everything, whole_numbers(*shape), whole_numbers(20, dtype="int32") * 5)


@pytest.mark.parametrize("dtype", ["float32", "int32", "float64"])
@pytest.mark.parametrize("size", [1, 3, 8, 9])
def test_gathering_from_a_table_that_may_fit_a_register(size, dtype):
    def gathered(x, i):
        return [
            x.at[i[:count]].get(mode=mode) for count in (8, 16, 100) for mode in ("clip", "fill")
        ]

    check_against_xla(gathered, whole_numbers(size, dtype=dtype), whole_numbers(100, dtype="int32"))


@SHAPES
@pytest.mark.parametrize("dtype", ["float32", "float64", "int32", "uint8"])
def test_reducing(shape, dtype):
    def everything(x):
        cube = jnp.stack([x, x[::-1], x + 1], 1)
        return [
            [f(x, axis) for f in (jnp.sum, jnp.max, jnp.min, jnp.argmax) for axis in (0, 1, None)],
            [f(x > -8, axis) for f in (jnp.all, jnp.any, jnp.argmin) for axis in (0, 1)],
            [cube.sum((0, 2)), cube.max(1), jnp.sign(x).prod(0), x[:0].sum(0), x[:0].all(0)],
            [f(x, axis, axis == 0) for f in (lax.cumsum, lax.cummax) for axis in (0, 1)],
        ]

    check_against_xla(everything, whole_numbers(*shape, dtype=dtype))


@SHAPES
def test_extremes_among_nans_infinities_and_zeros(shape):
    def everything(x):
        extremes = [f(x, axis) for f in (jnp.max, jnp.min) for axis in (0, 1)]
        return extremes, [f(x, axis) for f in (jnp.argmax, jnp.argmin) for axis in (0, 1)]

    values = np.array([np.nan, -np.nan, np.inf, -np.inf, 0.0, -0.0, -1], "f4")
    chances = np.array([1, 1, 2, 2, 20, 20, 54]) / 100
    check_against_xla(everything, np.random.default_rng(1).choice(values, shape, p=chances))


@SHAPES
def test_products(shape):
    def everything(x):
        cube = jnp.stack([x, x + 1, -x])
        return [
            [
                x @ x.T,
                x.T @ x,
                x @ x[0],
                x[:, 0] @ x,
                x[0] @ x.T,
                x[0] @ x[1],
                jnp.outer(x[0], x[1]),
            ],
            [jnp.einsum(how, cube, cube) for how in ("bij,bkj->bki", "bij,bik->jk", "bij,bij->i")],
            jnp.dot(x.astype("int8"), x.T.astype("int8"), preferred_element_type="int32"),
        ]

    check_against_xla(everything, whole_numbers(*shape))


@pytest.mark.parametrize("size", [1, 3, 16, 41, 70])
def test_linear_systems(size):
    def everything(a, b):
        square, solve = a @ a.T + jnp.eye(size), lax.linalg.triangular_solve
        heavy = a / size + 2 * jnp.eye(size)
        return [
            [lax.linalg.lu(a), jnp.linalg.solve(a, b), jnp.linalg.inv(jnp.stack([a, square]))],
            [jnp.linalg.cholesky(square), jnp.linalg.cholesky(-square), jnp.linalg.slogdet(a)],
            [
                solve(heavy, b if left else b.T, left_side=left, lower=lower, transpose_a=turned)
                for left, lower, turned in np.ndindex(2, 2, 2)
                for left, lower, turned in [map(bool, (left, lower, turned))]
            ],
        ]

    rng = np.random.default_rng(size)
    a, b = rng.normal(size=(size, size)), rng.normal(size=(size, 2))
    check_against_xla(everything, a, b, rtol=1e-8, atol=1e-9)


def test_a_singular_system_has_no_finite_solution():
    (found,) = natively(jnp.linalg.solve, np.ones((3, 3)), np.arange(3.0))
    assert not np.isfinite(found).any()


@SHAPES
def test_a_write_in_place_changes_no_other_array(shape):
    """Each of these has an old version, or a view of it, that outlives a write."""

    def swapping(_, pair):
        a, b = pair
        return b.at[0].set(a[1]), a.at[1].add(b[0] + a[::-1][0])

    def everything(x, k):
        x = x + 1  # which the program owns
        view, flat, y = x.T * 2, x.ravel(), x.at[k].set(7.0)
        shifted = lax.dynamic_update_slice(y, y[:-1], (k, 0 * k))
        kept = lax.cond(k > 0, lambda: (shifted, shifted.at[0].mul(2)), lambda: (y, shifted))
        turned = lax.fori_loop(0, 2 + k, lambda _, a: a[::-1] + shifted + jnp.roll(a, 1), shifted)
        last, seen = lax.scan(lambda a, row: (a.at[0].add(row), a), turned, x[:3], reverse=True)
        return view, flat, y, kept, lax.fori_loop(0, 3, swapping, (last, last)), seen, x

    for k in 0, 1:
        check_against_xla(everything, whole_numbers(*shape), np.int32(k))


def test_a_long_chain_of_operations_compiles():
    def chain(x):
        for k in range(600):
            x = x + k
        return x

    check_against_xla(chain, whole_numbers(100))
