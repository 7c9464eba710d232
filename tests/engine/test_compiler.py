"""Every layout against the same transitions under plain `vmap` and `scan`."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax
from jax.extend.random import define_prng_impl
from toys import PlainQ, random_model

import jaxrl_vp as vp
from jaxrl_vp.engine import kernel, keys, layouts, one_seed, tracing
from jaxrl_vp.engine.compiler import fusion, packed
from jaxrl_vp.engine.compiler.phases import Phases
from jaxrl_vp.engine.layouts import Layout, Seeds
from jaxrl_vp.engine.structure import separate

SEEDS, STEPS = 8, 150  # more than a tile of steps
LAYOUTS = {
    "lanes": Layout(Seeds.IN_LANES, SEEDS, native=True),
    "in turn": Layout(Seeds.IN_TURN, SEEDS, native=True),
    "gpu lanes": Layout(Seeds.IN_LANES, SEEDS, native=False, unroll=2, cases=2),
    "rows": Layout(Seeds.IN_ROWS, SEEDS, native=False),
}


def indexing(x, i, a, r, k):
    return [
        x.at[i, a].add(r),
        x.at[i - 3, -1 - a].set(r),  # from the end
        x.at[i + 1, a].mul(0.5).at[2 * i - 5].max(r),  # sometimes outside, and so dropped
        x.at[:, a].min(r).at[0, 1].add(1.0),
        x + x[i + 2, a] / 99 - x[i - 1] / 7 + x[k % 3, a] / 50,  # clamped
        x.at[k % 3].set(r).at[:, :].mul(0.5).at[1:].add(1.0),
        lax.dynamic_update_slice(x, lax.dynamic_slice(x, (a, 0), (2, 2)) / 2 + r, (i, 0)),
    ]


def indexing_alone(x, i, a, r, k):
    """Rules that touch single entries or parts of rows, so that their tables can be packed."""
    row = 3 * i + k % 5 - 3  # sometimes from the end, and sometimes outside
    return [
        x.at[row, a].add(r),
        x.at[row, a].set(r + x[row + 2, 1 - a] / 2).at[i, a].mul(0.5),
        x.at[row].set(x[i] / 2 + r).at[0, 1].add(x[k % 7, a] / 9),
        lax.dynamic_update_slice(x, lax.dynamic_slice(x, (i, 0), (2, 2)) / 2 + r, (row, a)),
        x.at[row, a].add(r) / 2,  # touches all, and so stays in lanes
    ]


def reductions(x, i, a, r, k):
    x = x.at[i, a].set(r)
    with_nan = jnp.where(k % 5 == 0, x.at[1, 0].set(jnp.nan), x)
    return [
        x - x.sum() / 7 + x.max(0) / 3 - x.min(1, keepdims=True) / 2,
        x + jnp.argmax(with_nan[:, 0]) - jnp.argmin(x, 1)[:, None] + (x > 5).any(),
        jnp.cumsum(x, 0) / 4 + jnp.cumsum(x[::-1], 1) / 4,
        jnp.tanh(x @ x.T @ x / 100) + x[0] @ x[1] / 500,
        jnp.concatenate([x[1:], x[:1] / 2]).reshape(2, 3).T,
        jax.grad(lambda x: jax.nn.log_softmax(jax.nn.relu(x[i]))[a])(x) + x,
    ]


def branches(x, i, a, r, k):
    return [
        lax.cond(k % 4 == 0, lambda: x / 2, lambda: x.at[i, a].add(r)),
        lax.cond(r > 5, lambda: x / 2, lambda: x.at[i, a].add(jnp.log(k + 1.0))),
        lax.switch(i, [lambda: x + 1, lambda: -x, lambda: jnp.ones_like(x)]),
        lax.fori_loop(0, i, lambda _, x: x / 2 + r, x),
    ]


def not_native(x, i, a, r, k):
    return [
        jnp.sort(x.at[i, a].set(r), axis=0).at[jnp.array([i, a]), 0].add(1.0),
        x.at[i, a].apply(jnp.cos),
    ]


@vp.pytree
class Probe:
    """Applies each of a family of rules to a table of its own."""

    rules: Any = vp.static()
    rows: int = vp.static(default=3)
    objective = vp.MeanVariance()

    def init(self, key, spec):
        x = jnp.arange(2.0 * self.rows).reshape(-1, 2)
        return key, [x] * len(self.rules(x, 0, 0, 0.0, 1))

    def act(self, key, state, timestep):
        key, own = jax.random.split(state[0])  # a key that lives in the state
        return (key, state[1]), jax.random.randint(own, (), 0, 2)

    def update(self, state, t):
        inputs = t.observation, t.action, t.reward, t.step
        return state[0], [self.rules(x, *inputs)[n] for n, x in enumerate(state[1])]

    def estimates(self, state, allowed):
        return {"x": jnp.stack(state[1])}


def traced_with_settings(model, learner):
    structure, settings = separate(vp.envs.Simulator.of(model), learner, np.dtype("f4"))
    with jax.enable_x64():
        return tracing.trace(structure, None), settings, structure


# The engine's shortcut for a single draw, as a generator that plain JAX can run.
FIRST_WORD = define_prng_impl(
    key_shape=(2,), seed=None, split=None, fold_in=None, random_bits=lambda words, *_: words[0]
)


def by_plain_jax(structure, settings, origins):
    env, learner = structure.filled(settings)
    steps = jnp.arange(STEPS + 1)
    with jax.enable_x64():
        all_keys = jax.vmap(lambda x: jax.vmap(lambda k: keys.step_keys(x, k))(steps))(origins)

    def one(env_keys, learner_keys):
        env_keys = jax.random.wrap_key_data(jax.random.key_data(env_keys), impl=FIRST_WORD)

        def step(carry, inputs):
            return one_seed.advance(env, learner, *inputs, carry), None

        carry = one_seed.begin(env, learner, env_keys[0], learner_keys[0])
        carry, _ = lax.scan(step, carry, (env_keys[1:], learner_keys[1:], steps[1:]))
        return one_seed.estimates(env, learner, carry)["x"]

    return jax.jit(jax.vmap(one))(*all_keys)


def by_the_engine(traced, settings, origins, layout):
    with jax.enable_x64():
        begin, advance = kernel.compiled(traced, layout, jax.devices("cpu")[0])
        inputs = [np.stack([each] * layout.cases) for each in settings], origins
        _, (x,) = advance(*inputs, begin(*inputs), np.int32([0, STEPS, SEEDS]))
    return np.asarray(x)[-1]


@pytest.mark.parametrize("rules", [indexing, reductions, branches, not_native])
def test_every_layout_computes_what_plain_jax_does(rules):
    traced, settings, structure = traced_with_settings(random_model(3, 2), Probe(rules))
    origins = keys.origins(0, np.arange(SEEDS))
    expected = by_plain_jax(structure, settings, origins)
    with jax.enable_x64():
        is_native = layouts.for_cpu(traced.transition).native
    assert is_native == (rules is not not_native)
    for name, layout in LAYOUTS.items():
        if is_native or not layout.native:
            x = by_the_engine(traced, settings, origins, layout)
            np.testing.assert_allclose(x, expected, 1e-4, 1e-4, err_msg=name)


def test_packed_tables_compute_what_plain_jax_does():
    probe = Probe(indexing_alone, rows=14)
    traced, settings, structure = traced_with_settings(random_model(6, 2), probe)
    tables = packed.worth_packing(Phases(traced.transition), SEEDS)
    assert len(tables) == 4
    layout = Layout(Seeds.IN_LANES, SEEDS, native=True, packed=frozenset(tables))
    origins = keys.origins(0, np.arange(SEEDS))
    x = by_the_engine(traced, settings, origins, layout)
    np.testing.assert_allclose(x, by_plain_jax(structure, settings, origins), 1e-4, 1e-4)


@pytest.mark.parametrize(
    ("states", "seeds", "tables"),
    [(2, Seeds.IN_LANES, 0), (100, Seeds.IN_LANES, 3), (400, Seeds.IN_TURN, 0)],
)
def test_the_loop_is_one_native_function_that_copies_no_large_table(states, seeds, tables):
    traced, _, _ = traced_with_settings(random_model(states, 3), vp.learners.published.A1())
    with jax.enable_x64():
        layout = layouts.for_cpu(traced.transition)
        text = kernel.compiled(traced, layout, jax.devices("cpu")[0]).advance.as_text()
    *computations, entry = text.strip().split("\n\n")
    step = max(computations, key=lambda each: each.count("identity"))
    assert (layout.seeds, len(layout.packed)) == (seeds, tables)
    assert fusion.NATIVE_CALL in entry
    assert " while(" not in entry
    assert step.count(" call(") > 3  # the stores outlived XLA's passes
    if states > 2:
        table = f"f32[{layout.width * states * 3}]" if tables else f"f32[{states},3]"
        makers = [line for line in step.splitlines() if f"= {table}" in line]
        assert makers
        assert not any(" copy(" in line for line in makers)


@pytest.mark.parametrize("learner", [PlainQ(), vp.learners.published.A1()], ids=["user", "A1"])
@pytest.mark.parametrize("states", [2, 100])
def test_the_gpu_path_lowers_for_cuda(learner, states):
    traced, _, _ = traced_with_settings(random_model(states, 2), learner)
    layout = layouts.for_accelerator(traced.transition, seeds=4096, cases=3, memory=2**34)
    with jax.enable_x64():
        advance = jax.jit(kernel.functions(traced, layout).advance)
        lowered = advance.trace(*kernel.arguments(traced, layout)).lower(
            lowering_platforms=("cuda",)
        )
    assert (layout.width, layout.cases) == (4096, 3)
    assert layout.unroll > 1
    assert "stablehlo.while" in lowered.as_text()
    assert "xla_cpu" not in lowered.as_text()
