"""A short run, on the engine's own steps, that keeps every transition."""

import random
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxrl_vp.engine.planning import one_seed
from jaxrl_vp.engine.planning.estimates import flatten_estimates
from jaxrl_vp.engine.planning.structure import Structure, is_key, separate
from jaxrl_vp.engine.planning.tracing import trace
from jaxrl_vp.errors import InputError
from jaxrl_vp.protocols import Environment, Learner, Transition

_TRACES = 3
_QUICK_COMPILE = {"xla_backend_optimization_level": 0}


class _Watched:
    """Stands in for a learner during one step, and keeps the transition that it was given."""

    def __init__(self, learner: Learner) -> None:
        self.act, self._learner = learner.act, learner

    @property
    def objective(self) -> Any:
        return self._learner.objective

    def update(self, state: Any, transition: Transition) -> Any:
        self.transition = transition._replace(key=None)
        return self._learner.update(state, transition)


def run(env: Environment, learner: Learner, seeds: int, steps: int, dtype: np.dtype) -> Any:
    """Return a Transition of arrays (step, seed, ...), and the last estimates (seed, ...)."""
    structure, settings = separate(env, learner, dtype)
    generators = _generators()
    # Python runs only while tracing, so whatever it draws or counts is frozen into the code.
    digests = {trace(structure, None).digest for _ in range(_TRACES)}
    if len(digests) > 1 or _generators() != generators:
        raise InputError(
            "the same call does not give the same result twice, so it has hidden state or "
            "draws from NumPy or `random`, and a sweep would repeat one value at every step. "
            "Draw with jax.random from the key, and return all that changes in the state"
        )
    with jax.enable_x64(dtype == np.float64), jax.debug_key_reuse(True):
        keys = jax.random.split(jax.random.key(0), seeds)
        return jax.tree.map(np.asarray, _program(structure, steps)(settings, keys))


def _program(structure: Structure, steps: int) -> Any:
    def one_run(settings: list[Array], key: Array) -> tuple[Transition, dict[str, Array]]:
        env, learner = structure.filled(settings)
        watched: Any = _Watched(learner)

        def keys_of(step: Any) -> Array:
            return jax.random.split(jax.random.fold_in(key, step))

        def advance(carry: one_seed.Carry, step: Any) -> tuple[one_seed.Carry, Transition]:
            env_key, learner_key = keys_of(step)
            after = one_seed.advance(env, watched, env_key, learner_key, step, carry)
            return jax.tree.map(_in_type_of, carry, after), watched.transition

        carry = one_seed.begin(env, learner, *keys_of(0))
        carry, transitions = jax.lax.scan(advance, carry, np.arange(1, steps + 1, dtype=np.int32))
        columns = flatten_estimates(one_seed.estimates(env, learner, carry))
        return transitions, {column.name: array for column, array in columns.items()}

    return jax.jit(jax.vmap(one_run, (None, 0), (1, 0)), compiler_options=_QUICK_COMPILE)


def _generators() -> Any:
    _, words, position, *_ = np.random.get_state()  # noqa: NPY002
    return random.getstate(), np.asarray(words).tobytes(), position


def _in_type_of(old: Any, new: Any) -> Any:
    if is_key(jnp.asarray(new)):
        return new
    return jax.lax.convert_element_type(new, jax.typeof(old).dtype)
