"""Random learners built from ordinary JAX, to compare every layout with the plain back end.

Usage: python tests/kit/random_learners.py COUNT [FIRST]

Indices and branches depend on whole numbers alone, and every table is pulled towards 0, so that a
difference in rounding stays as small as it began.
"""

import random
import sys
from dataclasses import dataclass
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

import jaxrl_vp as vp
from jaxrl_vp import draws
from jaxrl_vp.engine.backends import BlockShape, Plain
from jaxrl_vp.engine.backends.compiler import layouts, native
from jaxrl_vp.engine.backends.compiler.layouts import Layout
from jaxrl_vp.engine.backends.compiler.rewriting.preparing import prepared
from jaxrl_vp.engine.backends.cpu import Cpu

SEEDS, STEPS = 5, 140  # more than a tile of steps
MODEL = vp.problems.load("garnet", states=5, actions=3, successors=2)
MODES = None, None, "clip", "drop", "fill", "promise_in_bounds"


def index(rng, t, key, size):
    """A whole number, often negative or past the end, in one of JAX's integer types."""
    value = rng.choice(
        [
            lambda: t.observation,
            lambda: t.action,
            lambda: t.next_observation * 3 + t.action - 4,
            lambda: t.step % (size + 2),
            lambda: t.observation - 1,
            lambda: draws.below(key, size),
            lambda: jax.random.randint(key, (), -size - 2, size + 2),
            lambda: jnp.maximum(t.observation - 2, -1),
            lambda: jnp.minimum(t.step % 40, size),
            lambda: (t.observation - 2) * 2**29,
        ]
    )()
    types = ["int32"] * 4 + ["uint32", "uint32", "uint8", "int16", int]
    return value.astype(rng.choice(types))


def place(rng, x, t, key):
    first, second = (index(rng, t, key, size) for size in x.shape)
    if rng.random() < 0.1:
        return jnp.stack([first, first + 1]), second
    column = rng.choice([second, second, rng.randrange(x.shape[1]), slice(None), slice(1, None)])
    return first if rng.random() < 0.85 else slice(None), column


def read(rng, x, t, key):
    if rng.random() < 0.3:
        starts = [index(rng, t, key, size).astype("int32") for size in x.shape]
        return lax.dynamic_slice(x, starts, (2, 1)).sum()
    where, mode = place(rng, x, t, key), rng.choice(MODES)
    return jnp.mean(x.at[where].get(mode=mode, fill_value=0.25 if mode in MODES[3:5] else None))


def draw(rng, x, t, key):
    sampler = rng.choice(
        [
            jax.random.uniform,
            jax.random.normal,
            draws.uniform,
            draws.normal,
            lambda key: jax.random.bernoulli(key, 0.3),
            lambda key: jax.random.uniform(key, (3,))[1],
            lambda key: jax.random.categorical(key, jnp.zeros(3)),
            lambda key: draws.choice(key, jnp.array([1.0, 2.0, 1.0])),
            lambda key: jax.random.bits(key, (), "uint8") / 256,
        ]
    )
    source = rng.choice(
        [
            lambda: key,
            lambda: t.key,
            lambda: jax.random.split(key)[1],
            lambda: jax.random.fold_in(key, t.observation),
            lambda: jax.random.fold_in(jax.random.key(3), t.step),
            lambda: jax.random.wrap_key_data(jax.random.key_data(key)),
        ]
    )
    return sampler(source()).astype(float)


def number(rng, x, t, key):
    return rng.choice([read, read, draw, by_the_clock, lambda *_: t.reward])(rng, x, t, key)


def by_the_clock(rng, x, t, key):
    either = read(rng, x, t, key), number(rng, x, t, key)
    return jnp.where(t.step % rng.choice([2, 3]) == 0, *either[:: rng.choice([1, -1])])


def write(rng, x, t, key):
    how = rng.choice(["set", "set", "add", "subtract", "multiply", "min", "max"])
    value, mode = jnp.tanh(number(rng, x, t, key) / 2), rng.choice(MODES)
    where = place(rng, x, t, key)
    if how == "set" and getattr(where[0], "ndim", 0):
        how = "add"  # JAX does not say which of two writes to one place wins
    return getattr(x.at[where], how)(value, mode=mode)


def write_window(rng, x, t, key):
    kind = rng.choice(["int32", "uint32"])
    starts = [index(rng, t, key, size).astype(kind) for size in x.shape]
    window = jnp.tanh(number(rng, x, t, key) / 2 + jnp.arange(2.0))
    return lax.dynamic_update_slice(x, window.reshape(rng.choice([(2, 1), (1, 2)])), starts)


def arithmetic(rng, x, t, key):
    rounded = (jnp.arange(x.size).reshape(x.shape) * t.step + t.observation) % 5
    change = rng.choice(
        [
            lambda: x.mean(0) - x.max(1, keepdims=True),
            lambda: jnp.cumsum(x, rng.randrange(2)) / x.size,
            lambda: lax.cumsum(x, 1, reverse=True) / x.size,
            lambda: x @ x.T @ x / x.size**2,
            lambda: jnp.einsum("ij,ik->k", x, x) / x.size,
            lambda: jnp.roll(x, t.action, 0)[::-1],
            lambda: jnp.argmax(rounded, 0) + jnp.argmin(rounded, 1)[:, None],
            lambda: jnp.where((rounded > 1).all(0), x, -1.0),
            lambda: jnp.sort(x, 0),
            lambda: jnp.take_along_axis(x, rounded % x.shape[1], 1),
            lambda: jax.nn.softmax(x) * jax.nn.one_hot(t.action, x.shape[1]),
            lambda: jnp.linalg.solve(jnp.eye(x.shape[1]) + x.T @ x, x[0]),
            lambda: rounded.astype("bfloat16").sum(0).astype(float) / x.size,
            lambda: jnp.abs(x + 1j * t.reward),
        ]
    )()
    return x / 2 + jnp.tanh(change.astype(float)) / 4


def gradient(rng, x, t, key):
    seed = rng.random()

    def loss(x):
        own = random.Random(seed)
        return jnp.sin(read(own, x, t, key) + draw(own, x, t, key)) + jnp.sum(jnp.cos(x)) / 9

    wrap = rng.choice([lambda f: f, jax.jit, jax.checkpoint])
    return x / 2 + jax.grad(wrap(loss))(x) / 4


def control(rng, x, t, key):
    def rule():
        seed = rng.random()
        return lambda x: random.Random(seed).choice(SIMPLE)(random.Random(seed), x, t, key)

    chosen, body = index(rng, t, key, 3).astype("int32"), rule()
    return rng.choice(
        [
            lambda: lax.cond(chosen % 2 == 0, body, rule(), x),
            lambda: lax.cond(t.step % 3 == 0, body, lambda x: x, x),
            lambda: lax.switch(chosen, [body, rule(), jnp.sin], x),
            lambda: lax.fori_loop(0, chosen % 3, lambda _, x: body(x), x),
            lambda: lax.scan(lambda x, k: (body(x) / k, None), x, jnp.arange(1.0, 3.0))[0],
            lambda: jax.jit(body)(x),
            lambda: jax.vmap(body)(jnp.stack([x, -x]))[1],
        ]
    )()


SIMPLE = [write, write, write, write_window, arithmetic, gradient]


@vp.pytree
class RandomLearner:
    """Applies a few random rules to each of two tables, and keeps its key for a step."""

    seed: int = vp.static()
    objective = vp.MeanVariance()

    def init(self, key, spec):
        rng = random.Random(self.seed)
        shapes = [(rng.choice([2, 3, 5, 14, 20, 75]), rng.choice([2, 3, 4, 11])) for _ in range(2)]
        return key, key, [jnp.sin(jnp.arange(1.0, a * b + 1)).reshape(a, b) for a, b in shapes]

    def act(self, key, state, timestep):
        return (key, state[0], state[2]), draws.among(key, timestep.allowed)

    def update(self, state, transition):
        rng, (*keys, (indexed, mixed)) = random.Random(self.seed), state
        for _ in range(rng.randint(1, 3)):  # these alone leave a table where it is
            rule = rng.choice([write, write, write_window])
            indexed = rule(rng, indexed, transition, rng.choice(keys))
        for _ in range(rng.randint(1, 2)):
            rule = rng.choice([*SIMPLE, control, control, control])
            mixed = rule(rng, mixed, transition, rng.choice(keys))
        return *keys, [indexed, mixed]

    def estimates(self, state, allowed):
        return dict(zip(["indexed", "mixed"], state[2], strict=True))


@dataclass(frozen=True)
class Forced(Cpu):
    """Runs one layout, whatever the engine would choose."""

    chosen: Any

    def layout(self, traced):
        return self.chosen

    def block_shape(self, traced, seeds, cases):
        return BlockShape(8, skips_padding=self.chosen.is_native)


def every_layout(traced):
    with jax.enable_x64():
        kept, transition = (prepared(traced, each).transition for each in (False, True))
        is_native = not any(native.obstacles(transition))
    is_small = traced.state_bytes < 2**14  # or selecting would take minutes to compile
    yield Layout(is_native=False, is_vectorised=False)
    if is_small and layouts.can_be_vectorised(kept):
        yield Layout(is_native=False, is_vectorised=True, unroll=2)
    if is_native:
        yield from (Layout(is_native=True, is_vectorised=False, group=size) for size in (1, 4))
        if is_small and layouts.can_be_vectorised(transition):
            yield Layout(is_native=True, is_vectorised=True, group=layouts.LANES)


def check(seed):
    return check_every_layout(MODEL, RandomLearner(seed), "float64" if seed % 5 == 4 else "float32")


def check_every_layout(model, learner, dtype="float32"):
    """Raise unless every layout agrees with the plain back end, and return the layouts."""
    seen = []

    class Spying(Plain):
        def stages(self, traced, width):
            seen.append(traced)
            return super().stages(traced, width)

    def run(backend):
        options = {"record": None, "threads": 1, "dtype": dtype, "backend": backend}
        return vp.sweep(model, learner, SEEDS, STEPS, **options).final

    expected = run(Spying())
    tried = list(every_layout(seen[0]))
    for layout in tried:
        for name, values in run(Forced(layout)).items():
            where = f"{name} of {learner} in {layout}"
            np.testing.assert_allclose(values, expected[name], 1e-4, 1e-4, False, where)
    return tried


if __name__ == "__main__":
    count, first = int(sys.argv[1]), int((sys.argv[2:] or [0])[0])
    failed = 0
    for seed in range(first, first + count):
        try:
            print(seed, "agrees in", len(check(seed)), "layouts", flush=True)
        except (AssertionError, vp.InputError) as error:
            failed += 1
            print(seed, "FAILS", error, flush=True)
        if seed % 20 == 19:
            jax.clear_caches()  # or they fill the memory
    sys.exit(f"{failed} of {count} learners disagree" if failed else 0)
