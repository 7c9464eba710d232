"""The same routines for other processors than this one."""

import functools
import platform
import re
from unittest import mock

import jax.numpy as jnp
import llvmlite.binding as llvm
import numpy as np
import pytest
from toys import random_model

import jaxrl_vp as vp
from jaxrl_vp.engine.backends import cpu, kernels
from jaxrl_vp.engine.backends.compiler.native import machine
from jaxrl_vp.engine.backends.compiler.native.arrays import Workspace
from jaxrl_vp.engine.backends.compiler.native.rules import elementary


@pytest.fixture
def uncached():
    def clear():
        cpu._stages.cache_clear()
        kernels._compiled.cache_clear()

    yield clear
    clear()


@pytest.mark.skipif(platform.machine() != "x86_64", reason="runs older x86 code")
@pytest.mark.parametrize("states", [2, 30])
def test_the_oldest_x86_code_learns_the_same(monkeypatch, uncached, states):
    def run():
        uncached()
        learner = vp.learners.VariancePenalizedQ(0.1, exploration=vp.policies.Uniform(), lanes=1)
        return vp.sweep(random_model(states, 3), learner, 20, 300, record=None).final["q"]

    here, target = run(), llvm.Target.from_triple(llvm.get_process_triple())
    oldest = functools.partial(target.create_target_machine, "x86-64", jit=True)
    monkeypatch.setattr(machine, "this_machine", oldest)
    monkeypatch.setattr(machine, "features", dict)
    there = run()
    assert not there.equals(here)  # it has no fused product and sum
    np.testing.assert_allclose(there, here, 1e-3, 1e-3)


@pytest.mark.skipif(platform.machine() != "x86_64", reason="compiles x86 code")
def test_code_for_avx2_has_no_masked_store_and_reads_a_small_model_at_once(monkeypatch, uncached):
    routines = []
    monkeypatch.setattr(machine, "features", lambda: {"avx": True, "avx2": True})
    monkeypatch.setattr(machine, "Executable", routines.append)
    monkeypatch.setattr(cpu, "_over_seeds", mock.Mock(side_effect=vp.InputError))
    uncached()
    with pytest.raises(vp.InputError):  # once the step is written, since it may not run here
        vp.sweep(random_model(2, 2), vp.learners.QLearning(0.9), 16, 1, record=None)
    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    zen = llvm.Target.from_triple(llvm.get_process_triple()).create_target_machine("znver3")
    text = zen.emit_assembly(machine.optimised(*routines, zen))
    assert not re.search("vp?maskmov|gather", text)
    assert re.search(r"vperm(ps|d)\s", text)


@pytest.mark.skipif(platform.machine() != "x86_64", reason="reads x86 code")
def test_the_stack_is_aligned_to_a_line_of_the_cache():
    code, here = Workspace(), machine.this_machine()
    with machine.flushing_subnormals(code):  # which keeps a number on the stack
        pass
    assert re.search(r"andq\s+\$-64, %rsp", here.emit_assembly(machine.optimised(code, here)))


@pytest.mark.parametrize("triple", ["aarch64-unknown-linux-gnu", "arm64-apple-darwin"])
def test_a_routine_compiles_for_arm(triple):
    llvm.initialize_all_targets()
    llvm.initialize_all_asmprinters()
    code = Workspace()
    pointer = code.parameter()
    with machine.flushing_subnormals(code, "arm64"):
        code.store(pointer, elementary.exp(code.load(pointer, np.dtype(jnp.float32), 16)))
    arm = llvm.Target.from_triple(triple).create_target_machine()
    text = arm.emit_assembly(machine.optimised(code, arm))
    assert text.lower().count("msr\tfpcr") == 2
    assert "fmla" in text
