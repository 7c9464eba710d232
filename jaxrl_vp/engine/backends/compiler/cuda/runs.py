"""The loop over the steps of one run, for each run of a block at once."""

import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.extend.core import ClosedJaxpr

from jaxrl_vp.engine.backends.compiler import jaxprs
from jaxrl_vp.engine.backends.compiler.cuda import driver, ptx
from jaxrl_vp.engine.backends.compiler.native import arrays, calls, machine, rules
from jaxrl_vp.engine.backends.compiler.native.arrays import InMemory, Value, Workspace
from jaxrl_vp.engine.backends.compiler.native.ir import BYTE, Index, Vector
from jaxrl_vp.engine.backends.compiler.native.scope import Scope
from jaxrl_vp.engine.backends.compiler.phases import Phases

STACK_BYTES = 8
LOCAL_TOTAL = 0


def has_threads(device: Any) -> bool:
    """Say whether a device is NVIDIA's, or a CPU, which can stand in for one."""
    return device.platform == "cpu" or "cuda" in device.client.platform_version


class ThreadedSteps:
    """Advances a block in place, with a thread for each run. A CPU takes the threads in turn.

    Attributes:
        scratch_bytes: The memory that each run needs beside its carry.
    """

    def __init__(self, transition: ClosedJaxpr, device: Any) -> None:
        self._device = device
        self._launch: Callable[[list[int], int], None]
        code = _ThreadsInTurn() if device.platform == "cpu" else ptx.ThreadCode()
        write_steps(code, transition)
        if isinstance(code, ptx.ThreadCode):
            text = ptx.compiled(code, int(device.compute_capability.replace(".", "")))
            kernel = driver.LoadedKernel(text, ptx.NAME, device.local_hardware_id)
            self._launch = lambda given, runs: kernel(given, math.ceil(runs / ptx.BLOCK), ptx.BLOCK)
            self.scratch_bytes = code.global_scratch_bytes
        else:
            executable = machine.Executable(code)
            self._launch = lambda given, _: executable.at(given)
            self.scratch_bytes = code.scratch_bytes
        self._arrays = jax.device_put(code.arrays, device)

    def __call__(
        self,
        settings: Sequence[Array],
        origins: Array,
        carry: Sequence[Array],
        done: int,
        stop: int,
    ) -> None:
        """Make steps `done` + 1 to `stop`. The carry has the axes (case, seed, ...)."""
        cases, width = carry[0].shape[:2]
        numbers = jax.device_put(np.array([cases * width, width, done, stop]), self._device)
        given = iter([numbers, *settings, origins, *carry])
        held = [next(given) if each is None else each for each in self._arrays]
        scratch = numbers
        if self.scratch_bytes:
            scratch = jnp.empty((cases * width, self.scratch_bytes), BYTE, device=self._device)
        held = jax.block_until_ready([scratch, *held])
        self._launch([each.unsafe_buffer_pointer() for each in held], cases * width)


class _ThreadsInTurn(Workspace):
    @contextmanager
    def each_run(self, count: Vector) -> Iterator[Index]:
        with machine.flushing_subnormals(self), self.loop(0, count) as run:
            yield run

    def on_chip(self, form: Any) -> InMemory | None:
        is_small = arrays.byte_count(form) <= ptx.SHARED_BYTES
        return self.allocate(form.shape, arrays.native_type(form.dtype)) if is_small else None


def write_steps(code: ptx.ThreadCode | _ThreadsInTurn, transition: ClosedJaxpr) -> None:
    """Write a routine whose pointers are to its counts, the settings, origins and carry."""
    phases, scope = Phases(transition), Scope(code, rules.apply)
    runs, width, done, stop = calls.counts(code, 4)
    pointers = {name: code.parameter() for name in [*phases.settings, phases.origin, *phases.carry]}

    def own(name: Any, place: Index, is_constant: bool = False) -> InMemory:
        start = code.advanced(pointers[name], BYTE, place * arrays.byte_count(name.aval))
        return code.at(start, name.aval, is_constant)

    with code.each_run(runs) as run:
        values: dict[Any, Value] = {
            name: code.known(each) for name, each in jaxprs.constants(transition).items()
        }
        for name in phases.settings:
            values[name] = own(name, run / width, is_constant=True)
        values[phases.origin] = own(phases.origin, run % width, is_constant=True)
        values = {name: x.detached() if x.size == 1 else x for name, x in values.items()}
        fixed = scope.run(phases.once, values, phases.fixed)
        values |= zip(phases.fixed, map(arrays.reusable, fixed), strict=True)

        stored = [own(name, run) for name in phases.carry]
        homes = _nearest(code, stored)
        with code.loop(done, stop) as before:
            step = (code.index(before) + 1).converted(np.int32)
            values[phases.step] = arrays.InRegisters(code, (), step.dtype, step)
            values |= zip(phases.carry, homes, strict=True)
            scope.run(phases.clocked + phases.each_step, values, phases.outputs, homes)
        for home, leaf in zip(homes, stored, strict=True):
            if home is not leaf:
                leaf.filled(home)


def _nearest(code: ptx.ThreadCode | _ThreadsInTurn, stored: list[InMemory]) -> list[InMemory]:
    """Copy the smallest arrays onto the chip. The others stay where they are."""
    homes, local = list(stored), 0
    for k, leaf in sorted(enumerate(stored), key=lambda pair: arrays.byte_count(pair[1])):
        if arrays.byte_count(leaf) <= STACK_BYTES:
            homes[k] = leaf.copied()
        elif room := code.on_chip(leaf):
            homes[k] = room.filled(leaf)
        elif (local := local + arrays.byte_count(leaf)) <= LOCAL_TOTAL:
            homes[k] = code.at(code.on_stack(leaf.dtype, leaf.size), leaf).filled(leaf)
    return homes
