"""A sweep runs the user's code as it is now, with the meaning that it has under `jax.jit`."""

import os
import signal
import subprocess
import sys
import threading
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax
from toys import random_model

import jaxrl_vp as vp
from jaxrl_vp import draws
from jaxrl_vp.engine.backends import BlockShape, Plain, compile_kernels
from jaxrl_vp.engine.backends.compiler.native import rules
from jaxrl_vp.engine.backends.tuned import Gpu
from jaxrl_vp.engine.planning import keys, tracing
from jaxrl_vp.engine.planning.structure import separate

BACKENDS = pytest.mark.parametrize("backend", ["tuned", "plain"])


@vp.pytree
class Idle:
    spec = vp.Spec(vp.Discrete(1), vp.Discrete(1))

    def reset(self, key):
        return None, vp.Timestep(0)

    def step(self, key, state, action):
        return None, vp.Timestep(0)


@vp.pytree
class Applying:
    """Replaces its state by `rule(key, state)` at each step."""

    rule: Any = vp.static()
    first: Any = 0.0
    shown: Any = vp.static(default=lambda state: state)
    objective = vp.MeanVariance()

    def init(self, key, spec):
        return self.first

    def act(self, key, state, timestep):
        return self.rule(key, state), 0

    def update(self, state, transition):
        return state

    def estimates(self, state, allowed):
        return {"x": self.shown(state)}


def swept(learner, seeds=2, steps=2, **options):
    return vp.sweep(Idle(), learner, seeds, steps, record=None, **options).final.x.values


def by_hand(learner, seeds=2, steps=2):
    """The same run, one jitted step at a time, with nothing of the engine but its keys."""
    finals = []
    for origin in keys.origins(0, np.arange(seeds)):
        state = learner.first
        for step in range(1, steps + 1):
            with jax.enable_x64():
                _, key = keys.step_keys(jnp.asarray(origin), jnp.int32(step))
            state = jax.jit(learner.rule)(key, state)
        finals.append(learner.shown(state))
    return np.array(finals)


@jax.jit
def as_index(x):
    return x.astype(int)


def noisy_square(key, _):
    return jax.grad(lambda w: jax.checkpoint(lambda w: w * jax.random.normal(key))(w) ** 2)(1.0)


def drawn_in_every_way(key, state):
    last_key, last_values = state
    copy = jax.random.wrap_key_data(jax.random.key_data(key))

    def uses(sampler):
        in_branch = lax.cond(last_values.sum() < 99, sampler, lambda _: 0.0, key)
        return [sampler(key), in_branch, sampler(copy), sampler(last_key)]

    return key, jnp.array([uses(jax.random.uniform), uses(draws.uniform)])


def on_one_shard(function):
    mesh, whole = jax.make_mesh((1,), ["i"], (jax.sharding.AxisType.Auto,)), jax.P()
    return jax.shard_map(function, mesh=mesh, in_specs=whole, out_specs=whole)


LEARNERS = {
    "a gradient under checkpoint": lambda: Applying(noisy_square),
    "one key everywhere": lambda: Applying(
        drawn_in_every_way, (jax.random.key(1), jnp.zeros((2, 4))), lambda state: state[1]
    ),
    "a helper with a name of ours": lambda: Applying(
        lambda key, x: as_index(x) + 100.0 * (x < 0), -0.5
    ),
    "an unsigned index that wraps": lambda: Applying(
        lambda key, s: (s[0], s[1] + s[1][s[0] - 1]),
        (np.uint32(0), jnp.arange(5.0)),
        lambda state: state[1],
    ),
    "a broken promise": lambda: Applying(
        lambda key, s: (s[0], s[1].at[s[0]].set(1.0, mode="promise_in_bounds")),
        (7, jnp.zeros(5)),
        lambda state: state[1],
    ),
    "a copy of an index that began out of range": lambda: Applying(
        lambda key, s: (jnp.clip(s[0], 0, 4), s[0], s[2].at[s[1]].add(1.0)),
        (7, 0, jnp.zeros(5)),
        lambda state: state[2],
    ),
    "shard_map": lambda: Applying(lambda key, x: on_one_shard(jnp.cos)(x)),
    "complex numbers": lambda: Applying(lambda key, z: z * 1j + 1, np.ones(2, "c8"), jnp.real),
}


@BACKENDS
@pytest.mark.parametrize("name", LEARNERS)
def test_a_sweep_gives_what_jit_gives(name, backend):
    learner = LEARNERS[name]()
    np.testing.assert_allclose(swept(learner, backend=backend), by_hand(learner), 1e-5)


@BACKENDS
def test_an_edit_between_two_sweeps_takes_effect(backend):
    bonus, table = [1.0], np.zeros(300, "f4")
    learner = Applying(lambda key, x: x + bonus[0] + jnp.sum(table))
    assert (swept(learner, backend=backend) == 2).all()
    bonus[0] = 10.0
    assert (swept(learner, backend=backend) == 20).all()
    table[150] = 5
    assert (swept(learner, backend=backend) == 30).all()


@BACKENDS
def test_an_edit_takes_effect_inside_traces_that_jax_reuses(backend):
    table = np.zeros(300, "f4")
    helper = jax.jit(lambda x: x + jnp.sum(table))

    def body(_, x):
        return helper(x)

    learner = Applying(lambda key, x: lax.fori_loop(0, 1, body, x))
    assert (swept(learner, backend=backend) == 0).all()
    table[150] = 5
    assert (swept(learner, backend=backend) == 10).all()


def test_a_replaced_method_takes_effect(monkeypatch):
    learner = Applying(lambda key, x: x + 1)
    assert (swept(learner) == 2).all()
    monkeypatch.setattr(Applying, "update", lambda self, state, transition: state - 2)
    assert (swept(learner) == -2).all()


def test_a_replaced_callback_takes_effect():
    def learner(added):
        def add(x):
            return np.float32(x + added)

        return Applying(lambda key, x: jax.pure_callback(add, x, x, vmap_method="sequential"))

    assert [swept(learner(added))[0] for added in (1, 5)] == [2, 10]


@BACKENDS
def test_the_settings_of_jax_hold_and_then_end(backend):
    def features(key, _):
        return jax.random.normal(jax.random.key(0), (3,)) + jax.random.uniform(key)

    learner = Applying(features, jnp.zeros(3))
    usual = swept(learner, backend=backend)
    with jax.threefry_partitionable(False):
        older = swept(learner, backend=backend)
        np.testing.assert_allclose(older, by_hand(learner), 1e-5)
    assert not np.allclose(older, usual)
    with jax.disable_jit():
        np.testing.assert_array_equal(swept(learner, backend=backend), usual)
    np.testing.assert_array_equal(swept(learner, backend=backend), usual)


@BACKENDS
def test_strict_promotion_stops_the_users_code_and_not_ours(backend):
    model, learner = random_model(3, 2), vp.learners.QLearning()
    usual = vp.sweep(model, learner, 2, 20, backend=backend).final.q
    with jax.numpy_rank_promotion("raise"), jax.numpy_dtype_promotion("strict"):
        assert vp.sweep(model, learner, 2, 20, backend=backend).final.q.equals(usual)
        with pytest.raises(ValueError, match="rank_promotion"):
            swept(Applying(lambda key, x: x + x[0], jnp.ones((2, 2))), backend=backend)


@BACKENDS
@pytest.mark.parametrize("ordered", [False, True])
def test_a_callback_is_called_once_for_each_transition(backend, ordered):
    calls = []

    def telling(key, x):
        jax.debug.callback(lambda x: calls.append(float(x)), x, ordered=ordered)
        return x + 1

    swept(Applying(telling), seeds=3, steps=3, backend=backend)
    jax.effects_barrier()
    assert sorted(calls) == [0, 0, 0, 1, 1, 1, 2, 2, 2]


def traced(learner):
    return tracing.trace(separate(Idle(), learner, np.dtype("f4"))[0], None)


def test_products_are_in_full_float32_unless_the_user_asks_for_less():
    learner = Applying(lambda key, x: x @ x, jnp.ones((32, 32)))
    assert "HIGHEST" in str(traced(learner).jaxprs.transition)
    with jax.default_matmul_precision("tensorfloat32"):
        assert "HIGHEST" not in str(traced(learner).jaxprs.transition)


def test_a_block_is_sized_by_what_its_steps_need():
    class SmallCard(Gpu):
        def block_bytes(self, device):
            return 2**26

    learner = Applying(lambda key, x: x + jnp.sort(jax.random.normal(key, (10_000,)))[500])
    device = jax.devices("cpu")[0]
    shape, kernels = compile_kernels(SmallCard(), traced(learner), [device], 100_000, 1)
    assert 2**24 < kernels[device].advance.memory_analysis().temp_size_in_bytes <= 2**26
    assert shape.width < 2**26 / 40_000


def test_a_failure_of_the_tuned_code_points_to_the_plain_back_end(monkeypatch):
    monkeypatch.setitem(rules._PURE, "add", lambda result, x, y, parameter_that_is_gone: x)
    learner = Applying(lambda key, x: x + 0.125)
    with pytest.raises(vp.InputError, match='backend="plain"'):
        swept(learner)
    assert (swept(learner, backend="plain") == 0.25).all()


def run_apart(script, **options):
    start = f"import sys; sys.path[:0] = {[str(Path(__file__).parent), *sys.path]}\n"
    command = [sys.executable, "-c", f"{start}from test_backends import *\n{script}"]
    return subprocess.run(command, capture_output=True, text=True, timeout=240, **options)


def test_the_plain_back_end_loads_none_of_the_compiler():
    script = """
import re
for name in [name for name in sys.modules if re.search(r"backends.(compiler|tuned|cpu)", name)]:
    sys.modules[name] = None
assert (swept(Applying(lambda key, x: x + 1), backend="plain") == 2).all()
swept(Applying(lambda key, x: x + 1))
"""
    assert 'To go on, give backend="plain"' in run_apart(script).stderr


def two_solves(key, x):
    eye = jnp.eye(48)
    return jnp.linalg.solve(2 * eye + 0 * x, x + 1) + jnp.linalg.solve(4 * eye - 0 * x, x + 1)


def test_independent_linear_solves_do_not_deadlock():
    script = """
for backend in "tuned", "plain":
    x = swept(Applying(two_solves, jnp.zeros(48)), 64, 60, backend=backend)
    np.testing.assert_allclose(x, 3, 1e-4)
many = Applying(lambda key, x: jax.vmap(two_solves, (None, 0))(key, x), jnp.zeros((16, 48)))
np.testing.assert_allclose(swept(many, 4, 60), 3, 1e-4)
"""
    run_apart(script, check=True)


def interrupt_soon(made, total):
    if threading.active_count() < 4:
        threading.Timer(0.3, os.kill, [os.getpid(), signal.SIGINT]).start()


def test_ctrl_c_ends_a_process_whose_step_never_ends():
    script = """
signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job ignores it
endless = Applying(lambda key, x: lax.while_loop(lambda x: x < 2, jnp.sin, x), 1.0)
swept(endless, device="cpu", threads=1, progress=interrupt_soon)
"""
    assert "KeyboardInterrupt" in run_apart(script).stderr


def test_a_back_end_of_ones_own_runs_the_same_seeds():
    widths = []

    class Pairs(vp.Backend):
        def block_shape(self, traced, seeds, cases):
            return BlockShape(2)

        def stages(self, traced, width):
            widths.append(width)
            return Plain().stages(traced, width)

    learner = Applying(lambda key, x: x + draws.uniform(key))
    np.testing.assert_allclose(swept(learner, 5, backend=Pairs()), by_hand(learner, 5), 1e-6)
    assert widths == [2]


def test_a_program_that_wraps_a_key_shares_its_compiled_code():
    def rule(key, x):
        return x + jax.random.uniform(jax.random.wrap_key_data(jax.random.key_data(key)))

    assert traced(Applying(rule)) == traced(Applying(rule))
