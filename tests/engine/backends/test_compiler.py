"""Every layout against the plain back end."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import random_learners
from jax import lax
from native_calls import program_of
from toys import PlainQ, random_model

import jaxrl_vp as vp
from jaxrl_vp.engine.backends import cpu, kernels
from jaxrl_vp.engine.backends.compiler import jaxprs, native
from jaxrl_vp.engine.backends.compiler.native import prefetching
from jaxrl_vp.engine.backends.compiler.rewriting.guards import with_guards
from jaxrl_vp.engine.backends.compiler.rewriting.preparing import prepared
from jaxrl_vp.engine.backends.compiler.rewriting.short_vectors import with_short_vectors_apart
from jaxrl_vp.engine.backends.cpu import Cpu
from jaxrl_vp.engine.backends.tuned import Gpu
from jaxrl_vp.engine.planning import tracing
from jaxrl_vp.engine.planning.structure import separate
from jaxrl_vp.learners import registry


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


FIXED_KEYS = jax.random.split(jax.random.key(3), 2)


def short_vectors(x, i, a, r, k):
    """Vectors that end in scalars, and one that is also needed whole."""
    column, shared = x[:, a] + r, jnp.tanh(x[i])
    joined = jnp.concatenate([column, jnp.stack([r, 2.0]), np.float32([0.5, -1]), x[i]])
    with_nan = jnp.where(jnp.arange(3) == i, jnp.nan, column)
    scalars = [
        lax.cumsum(column, reverse=True)[0] - jnp.cumsum(joined)[4] + joined[1::3].sum(),
        jnp.tanh(joined).prod() + joined.min() - jnp.unstack(column * 2)[1] + shared.max(),
        jnp.isnan(with_nan.max()) + 2.0 * (column > 3).all() + (joined < 0).sum(),
        jnp.sum(column, axis=())[2] + jnp.broadcast_to(column[:1], (4,)).sum(),
        jax.random.uniform(jax.random.fold_in(FIXED_KEYS[1], i)),
        jnp.arange(10, 15, dtype="int32")[3 * i - a - 1] + jnp.float32([1, 4, 9])[i + a],
    ]
    return [*(x / 2 + each / 20 for each in scalars), x.at[i].set(shared)]


def indexing_alone(x, i, a, r, k):
    """Rules that touch single entries or parts of rows of a longer table."""
    row = 3 * i + k % 5 - 3  # sometimes from the end, and sometimes outside
    return [
        x.at[row, a].add(r),
        x.at[row, a].set(r + x[row + 2, 1 - a] / 2).at[i, a].mul(0.5),
        x.at[row].set(x[i] / 2 + r).at[0, 1].add(x[k % 7, a] / 9),
        lax.dynamic_update_slice(x, lax.dynamic_slice(x, (i, 0), (2, 2)) / 2 + r, (row, a)),
        x.at[row, a].add(r) / 2,  # touches all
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
        lax.cond(r > 7, lambda: jnp.sin(x) * jnp.cos(x + r) + jnp.tanh(x), lambda: x),  # skipped
        lax.switch(i, [lambda: jnp.sin(x + r) * 2 - 1, lambda: x, lambda: jnp.cos(x - r) / 2 + a]),
    ]


def selections(x, i, a, r, k):
    """Those that the clock decides become branches."""
    written, is_due = x.at[i, a].add(r), k % 3 == 0
    return [
        x / 2 + jnp.where(is_due, x[i] + r, x[2 - i]),
        x / 2 + jnp.where(is_due, jnp.where(k % 2 == 0, x[i], 1.0) * x[a], 0.5) / 9,
        written / 2 + jnp.where(is_due, x[i], written[a]) / 4,  # reads what is written over
        jnp.where(is_due, written - x[i], x) / 2,
        x / 2 + lax.select_n(k % 3, x[i], x[i] + x[a], x[0]) / 4,
    ]


def loops(x, i, a, r, k):
    def visit(x, row):
        return x.at[row, a].add(x[i].sum() / 9 + row), x[row, 0]

    backwards, seen = lax.scan(visit, x / 2, jnp.array([i, 2, a]), reverse=True)
    return [
        lax.fori_loop(0, i, lambda _, x: x / 2 + r, x),
        backwards + seen[:, None] / 7,
        lax.while_loop(lambda x: x.sum() > r + 1, lambda x: (x / 2).at[i].min(r), x + 1),
    ]


def scatters(x, i, a, r, k):
    many = (i + k * jnp.arange(7)) % 5 - 1  # with repeats, from the end, and outside
    chosen = (a + jnp.arange(3)[:, None]) % 2
    return [
        x.at[many, a].add(r / 9).at[many[:2]].max(x[::-1][:2]),
        x.at[:, jnp.array([a, 5])].mul(0.5) + r,
        x.at[many[:6].reshape(2, 3), 1].min(jnp.arange(6.0).reshape(2, 3), mode="clip") + 1,
        x + jax.grad(lambda x: jnp.sin(jnp.take_along_axis(x, chosen, 1)).sum())(x),
        x.at[many[:0]].add(1.0) + r,
    ]


def products(x, i, a, r, k):
    def wide(*shape):
        return jnp.sin(jnp.arange(np.prod(shape)).reshape(shape) * x[i, a] / 1e5 + r)

    return [
        (wide(40, 130) @ wide(50, 130).T)[31:34, -2:] / 130,
        jnp.einsum("kbi,jkb->bij", wide(20, 3, 4), wide(2, 20, 3))[:, 1] / 20,
        (wide(40, 20) @ wide(20))[:6].reshape(3, 2) / 20,
    ]


def bits(x, i, a, r, k):
    """Types of other widths, and keys."""
    whole = (x + k).astype("int32")
    keys = jax.random.split(jax.random.key(k), 3)
    keys = lax.dynamic_update_slice(keys, keys[1:], (a,))
    return [whole.view("uint8")[::-1].view("int32") % 7 + x, jax.random.key_data(keys) % 7 + x]


def not_native(x, i, a, r, k):
    return [
        jnp.sort(x.at[i, a].set(r), axis=0).at[jnp.array([i, a]), 0].add(1.0),
        x.at[i, a].apply(jnp.cos),
        jnp.linalg.solve(jnp.roll(9 * jnp.eye(3), i, axis=0) + jnp.cos(x @ x.T), x + r),
        lax.cond(r > 7, lambda: jnp.sort(x + r, axis=0), lambda: x / 2),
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


def traced_on(model, learner):
    return tracing.trace(separate(vp.envs.Simulator.of(model), learner, np.dtype("f4"))[0], None)


@pytest.mark.parametrize(
    "rules",
    [indexing, reductions, branches, selections, loops, scatters, products, bits, not_native],
)
def test_every_layout_computes_what_plain_jax_does(rules):
    layouts = random_learners.check_every_layout(random_model(3, 2), Probe(rules))
    assert any(each.is_native for each in layouts) == (rules is not not_native)


def test_short_vectors_compute_what_plain_jax_does():
    random_learners.check_every_layout(random_model(3, 2), Probe(short_vectors))


def test_a_choice_among_few_actions_becomes_arithmetic_on_scalars():
    def choose(key, values):
        return vp.draws.among(key, vp.tables.is_greedy(values, np.ones(4, bool)))

    program = program_of(choose, jax.random.key(0), jnp.zeros(4))
    assert with_short_vectors_apart(program, fewest=100) is program
    apart = with_short_vectors_apart(program)
    names = {each.primitive.name for each in apart.jaxpr.eqns}
    assert not names & {"cumsum", "reduce_or", "reduce_sum"}
    assert jaxprs.call(apart, [jax.random.key(0), jnp.float32([1, 0, 3, 2])]) == [2]


@pytest.mark.parametrize("rows", [14, 3000])  # reads of the larger one are prefetched
def test_long_tables_compute_what_plain_jax_does(rows):
    random_learners.check_every_layout(random_model(6, 2), Probe(indexing_alone, rows))


@pytest.mark.parametrize("seed", range(6))
def test_a_random_learner_computes_what_plain_jax_does(seed, monkeypatch):
    if seed % 2:
        monkeypatch.setattr(prefetching, "_FAR_BYTES", 1)
    random_learners.check(seed)


@pytest.mark.parametrize(("states", "is_vectorised"), [(2, True), (100, False)])
def test_only_small_tables_are_vectorised(states, is_vectorised):
    with jax.enable_x64():
        layout = Cpu().layout(traced_on(random_model(states, 3), vp.learners.published.A1()))
    assert (layout.is_native, layout.is_vectorised, layout.group) == (True, is_vectorised, 16)


@pytest.mark.parametrize(
    "learner",
    [vp.learners.published.A1(), vp.learners.QLearning(), vp.learners.OLPOMDP(), PlainQ()],
    ids=lambda learner: type(learner).__name__,
)
def test_a_step_copies_no_table(learner):
    """A copy would need scratch memory, or room between the stages."""
    traced = traced_on(vp.problems.load("garnet", states=3000, actions=2, successors=2), learner)
    with jax.enable_x64():
        _, steps, _ = cpu._stages(traced, Cpu().layout(traced))
    assert steps.working_bytes < 3000 * 2 * 4


@pytest.mark.parametrize("order", [1, -1])
def test_a_target_table_is_copied_only_in_the_branch_that_renews_it(order):
    def transition(step, origin, table, target):
        table = table.at[step].add(target[step])
        return table, lax.switch(step % 9, [lambda: table, lambda: target][::order])

    with jax.enable_x64():
        program = program_of(transition, np.int32(1), np.uint64(0), *np.ones((2, 3000)))
        assert native.Steps(program, False, 1, 1).working_bytes < 3000


@pytest.mark.parametrize("is_written_first", [False, True])
def test_a_read_that_the_clock_discards_is_skipped_unless_that_takes_a_copy(is_written_first):
    def transition(step, origin, table, seen):
        place = (origin % 3000).astype(np.uint32)
        before, table = table[place], table.at[step].add(seen) if is_written_first else table
        return table, jnp.where(step % 2 == 0, before, table.sum())

    with jax.enable_x64():
        program = with_guards(program_of(transition, np.int32(1), np.uint64(0), np.ones(3000), 1.0))
        assert native.Steps(program, False, 1, 1).working_bytes < 3000
    assert any(each.primitive.name == "cond" for each in program.eqns) != is_written_first


def test_a_long_chain_of_selections_by_the_clock_is_compiled():
    def transition(step, origin, table, row):
        for k in range(200):  # as in an n-step return, where each term needs the one before
            row = jnp.where(step > k, row + table[step - k], 1.0)
        return table, row

    table, row = np.arange(600.0).reshape(300, 2), np.zeros(2)
    with jax.enable_x64():
        program = with_guards(program_of(transition, np.int32(1), np.uint64(0), table, row))
        steps = native.Steps(program, False, 1, 1)
    for step, expected in (195, [1, 1]), (250, table[51:251].sum(axis=0)):
        memory = steps.records.packed(1, lambda _: [np.zeros(1, np.uint64), table[None], row[None]])
        steps([], memory, step - 1, step, 1)
        np.testing.assert_array_equal(steps.records.unpacked(memory, 1)[-1], [expected])


@pytest.mark.parametrize("name", registry.names())
@pytest.mark.parametrize("states", [2, 3000])
def test_no_built_in_learner_is_left_to_the_runtime_of_xla(name, states):
    model = vp.problems.load("garnet", states=states, actions=2, successors=2)
    traced = traced_on(model, registry.lookup(name)())
    with jax.enable_x64():
        assert [list(native.obstacles(each)) for each in prepared(traced, True)] == [[], [], []]


@pytest.mark.parametrize(("rules", "is_compiled"), [(loops, False), (not_native, True)])
def test_xla_compiles_nothing_for_a_native_sweep(rules, is_compiled, monkeypatch):
    compile_by_xla, calls = jax.stages.Lowered.compile, []
    monkeypatch.setattr(
        jax.stages.Lowered, "compile", lambda *x: calls.append(x) or compile_by_xla(*x)
    )
    vp.sweep(random_model(4, 2), Probe(rules), 2, 2)
    assert bool(calls) == is_compiled


def never_ending(x, i, a, r, k):
    endless = lambda: lax.while_loop(lambda x: x[0, 0] >= 0, jnp.abs, jnp.abs(x))  # noqa: E731
    return [lax.cond(r > 1e9, endless, lambda: x + 1)]


@pytest.mark.parametrize("finish", [lambda x: x, jnp.sort], ids=["native", "by XLA"])
def test_a_branch_that_no_seed_takes_is_not_run(finish):
    learner = Probe(lambda *inputs: [finish(each) for each in never_ending(*inputs)])
    final = vp.sweep(random_model(3, 2), learner, 20, 5, record=None).final
    assert (final["x"].values == np.arange(6).reshape(3, 2) + 5).all()


def test_estimates_that_cannot_be_native_leave_the_steps_native():
    @vp.pytree
    class Sorting(Probe):
        def estimates(self, state, allowed):
            return {"x": jnp.sort(jnp.stack(state[1]), axis=1)}

    layouts = random_learners.check_every_layout(random_model(3, 2), Sorting(branches))
    assert layouts[-1].is_native


@pytest.mark.parametrize("rules", [indexing, loops, products, not_native])
def test_a_seed_runs_the_same_alone_and_among_others(rules):
    def run(seeds):
        return vp.sweep(random_model(3, 2), Probe(rules), seeds, 50, record=None).final["x"]

    assert run(range(17, 18)).equals(run(40).sel(seed=[17]))


@pytest.mark.parametrize("learner", [PlainQ(), vp.learners.published.A1()], ids=["user", "A1"])
@pytest.mark.parametrize("states", [2, 100])
def test_the_gpu_path_lowers_for_cuda(learner, states):
    traced = traced_on(random_model(states, 2), learner)
    shape = Gpu().block_shape(traced, seeds=4096, cases=3)
    with jax.enable_x64():
        _, advance = kernels.functions(Gpu(), traced, shape, "gpu")
        inputs = kernels.arguments(traced, shape)
        lowered = jax.jit(advance).trace(*inputs).lower(lowering_platforms=("cuda",))
    assert Gpu().layout(traced).unroll > 1
    assert "stablehlo.while" in lowered.as_text()
