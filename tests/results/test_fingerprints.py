"""Neither a checkpoint nor `merge` mixes two versions of a user's code."""

import importlib.util
import linecache
import sys
from dataclasses import replace

import pytest
import xarray as xr

import jaxrl_vp as vp
from jaxrl_vp.results import fingerprints

CODE = '''
import jax, jax.numpy as jnp, numpy as np
import helpers
import jaxrl_vp as vp

FLOOR = 0.002
WEIGHTS = {"reward": np.ones(1)}

@jax.jit
def rate(step, power=1.0):
    return jnp.maximum(1 / step**power, FLOOR)

@vp.pytree
class Tiny:
    spec = vp.Spec(vp.Discrete(1), vp.Discrete(1))

    def reset(self, key):
        return 0, vp.Timestep(0)

    def step(self, key, age, action):
        return age + 1, vp.Timestep(0, 1e-9 * jax.random.uniform(key) * (age < 5000))

@vp.pytree
class Mine:
    LIMIT = 7.0
    objective = vp.Discounted(0.0)

    def init(self, key, spec):
        return jnp.zeros(spec.table_shape)

    def act(self, key, q, timestep):
        return q, 0

    def estimates(self, q, allowed):
        return {"q": q}

    def update(self, q, t):
        """A running mean."""
        target = WEIGHTS["reward"][0] * helpers.clipped(+t.reward, self.LIMIT)  # of one step
        return q + rate(t.step) * (target - q)
'''
HELPERS = "def clipped(x, limit):\n    return x.clip(-100, limit)\n"
EDITS = {
    "a global that shows late": ("0.002", "0.001"),
    "a sign": ("+t.reward", "-t.reward"),
    "a helper": ("jnp.maximum", "jnp.fmax"),
    "a default": ("power=1.0", "power=1.0001"),
    "another module": ("-100", "-200"),
    "an array": ("np.ones(1)", "np.ones(1) * 1.0001"),
    "a constant of the class": ("7.0", "8.0"),
    "the environment": ("5000", "6000"),
}


@pytest.fixture
def load(tmp_path, monkeypatch):
    """Return a function that imports the user's files afresh, with some text replaced."""
    monkeypatch.setattr(sys, "dont_write_bytecode", True)

    def load(old="", new=""):
        for name, text in ("helpers", HELPERS), ("mine", CODE):
            (path := tmp_path / f"{name}.py").write_text(text.replace(old, new), "utf-8")
            spec = importlib.util.spec_from_file_location(name, path)
            monkeypatch.setitem(sys.modules, name, module := importlib.util.module_from_spec(spec))
            spec.loader.exec_module(module)
        linecache.clearcache()
        return module.Tiny(), module.Mine()

    return load


def upgrade(monkeypatch):
    """Stand for another release of JAX, which traces everything differently."""
    of = fingerprints.Fingerprint.of
    monkeypatch.setattr(fingerprints, "_libraries", lambda: "later")
    monkeypatch.setattr(
        fingerprints.Fingerprint, "of", lambda *a, **k: of(*a, **k)._replace(program="other")
    )


@pytest.mark.parametrize("is_upgraded", [False, True])
@pytest.mark.parametrize("edit", EDITS)
def test_an_edit_is_refused(load, tmp_path, monkeypatch, edit, is_upgraded):
    vp.sweep(*load(), 2, 10, checkpoint=tmp_path / "c").save(tmp_path / "first.nc")
    if is_upgraded:
        upgrade(monkeypatch)
    edited = load(*EDITS[edit])
    with pytest.raises(vp.CheckpointError, match="code of the learner"):
        vp.sweep(*edited, 2, 10, checkpoint=tmp_path / "c")
    with pytest.raises(vp.InputError, match="code of the learner"):
        vp.merge([vp.load_result(tmp_path / "first.nc"), vp.sweep(*edited, range(2, 4), 10)])


@pytest.mark.parametrize("is_upgraded", [False, True])
@pytest.mark.parametrize("edit", [("# of one step", "\n\n# moved"), ("A running", "The")])
def test_comments_and_upgrades_do_not_count(load, tmp_path, monkeypatch, edit, is_upgraded):
    first = vp.sweep(*load(), 2, 10, checkpoint=tmp_path / "c")
    if is_upgraded:
        upgrade(monkeypatch)
    edited = load(*edit)
    resumed = vp.sweep(*edited, 2, 20, checkpoint=tmp_path / "c")
    xr.testing.assert_identical(resumed.final, vp.sweep(*edited, 2, 20).final)
    assert len(vp.merge([first, vp.sweep(*edited, range(2, 4), 10)]).seeds) == 4


def test_the_source_reads_alike_in_every_version_of_python_and_jax(load):
    # Stored files hold this digest, so it must not change with our own code either.
    source = fingerprints.Fingerprint.of([], load(), calls_python=False).source
    assert source == "4762cbe4b7796de3e66e9610a8d87919"


def test_code_is_read_as_it_was_imported_and_not_as_its_file_is_now(load):
    old = load()
    new = load("+t.reward", "-t.reward")
    one, other = (fingerprints.Fingerprint.of([], x, calls_python=False) for x in (old, new))
    assert not one.has_source_of(other)


def test_an_edit_to_a_callback_is_refused(load):
    call = "jax.pure_callback(lambda r: {}r, t.reward, t.reward, vmap_method='broadcast_all')"
    parts = [
        vp.sweep(*load("+t.reward", call.format(sign)), range(k, k + 1), 3)
        for k, sign in enumerate("++-")
    ]
    assert len(vp.merge(parts[:2]).seeds) == 2
    with pytest.raises(vp.InputError, match="results 1 and 3"):
        vp.merge(parts)


def test_a_changed_rule_of_ours_is_seen_at_any_scale(tmp_path, monkeypatch):
    model, learner = vp.problems.load("gosavi-1"), vp.learners.published.A1()
    outcomes = model.outcomes._replace(reward=1e-9 * model.outcomes.reward)
    arguments = replace(model, outcomes=outcomes), learner, 2, 10
    first = vp.sweep(*arguments, checkpoint=tmp_path / "c")

    def update(self, state, transition, unchanged=vp.learners.published.A1.update):
        return unchanged(self, state, transition._replace(reward=-transition.reward))

    upgrade(monkeypatch)
    monkeypatch.setattr(type(learner), "update", update)
    with pytest.raises(vp.CheckpointError, match="load_result opens it as the result so far"):
        vp.sweep(*arguments, checkpoint=tmp_path / "c")
    xr.testing.assert_identical(vp.load_result(tmp_path / "c").trace, first.trace)
