"""From a routine's text to code that this processor runs. Nothing else here imports LLVM."""

import ctypes
import functools
import itertools
import platform
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import llvmlite.binding as llvm
import numpy as np

from jaxrl_vp.engine.backends.compiler.native.arrays import CACHE_LINE, Workspace
from jaxrl_vp.engine.backends.compiler.native.ir import Routine

_NAME = "routine"
# LLVM's newer linker keeps code near its constants, so that one instruction reaches each.
_HAS_JITLINK = sys.platform == "linux"
_libraries = itertools.count()


@contextmanager
def flushing_subnormals(code: Routine, processor: str = platform.machine()) -> Iterator[None]:
    """Treat the tiniest floats as 0, as XLA does. A fading trace would otherwise be very slow."""
    if processor.lower() in ("x86_64", "amd64"):
        before, during = (code.on_stack(np.dtype(np.int32), 1) for _ in range(2))
        code.call("llvm.x86.sse.stmxcsr", None, f"ptr {before}")
        code.store(during, code.load(before, np.dtype(np.int32)) | 0x8040)
        code.call("llvm.x86.sse.ldmxcsr", None, f"ptr {during}")
        yield
        code.call("llvm.x86.sse.ldmxcsr", None, f"ptr {before}")
    elif processor.lower() in ("aarch64", "arm64"):
        mode = code.call("llvm.aarch64.get.fpcr", (np.dtype(np.int64), 1))
        code.call("llvm.aarch64.set.fpcr", None, mode | 1 << 24)
        yield
        code.call("llvm.aarch64.set.fpcr", None, mode)
    else:
        yield


def optimised(code: Routine, machine: llvm.TargetMachine) -> llvm.ModuleRef:
    """Return a routine as a module that is ready for a processor."""
    module = llvm.parse_assembly(code.text(_NAME), llvm.create_context())
    module.triple, module.data_layout = machine.triple, str(machine.target_data)
    module.verify()
    # The vectors are written out already. And two copies of a loop's body could round differently.
    tuning = llvm.create_pipeline_tuning_options(speed_level=1)
    tuning.loop_unrolling = tuning.loop_vectorization = tuning.slp_vectorization = False
    builder = llvm.create_pass_builder(machine, tuning)
    builder.getModulePassManager().run(module, builder)
    if not features().get("avx") or features().get("avx512f"):
        return module
    # LLVM would turn a load, a selection and a store into a masked store, which before AVX-512
    # takes AMD's processors many times as long. It does not if the load is volatile.
    text = str(module).replace("= load <", "= load volatile <")
    return llvm.parse_assembly(text, llvm.create_context())


@functools.cache
def features() -> llvm.FeatureMap:
    """Say which extensions this processor has, by LLVM's names."""
    return llvm.get_host_cpu_features()


def this_machine() -> llvm.TargetMachine:
    """Describe this processor to LLVM."""
    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    nearby = {"reloc": "pic", "codemodel": "small"} if _HAS_JITLINK else {}
    return llvm.Target.from_triple(llvm.get_process_triple()).create_target_machine(
        llvm.get_host_cpu_name(), features().flatten(), jit=True, **nearby
    )


@functools.cache
def _linker() -> Any:
    return llvm.create_lljit_compiler(
        this_machine(), use_jit_link=_HAS_JITLINK, suppress_errors=True
    )


class Executable:
    """A compiled routine. Threads can call it at once, as it does not hold Python's lock."""

    def __init__(self, code: Workspace) -> None:
        self._scratch_bytes, self._arrays = code.scratch_bytes, code.arrays
        machine = this_machine()
        image = machine.emit_object(optimised(code, machine))
        library = llvm.JITLibraryBuilder().add_object_img(image).add_current_process()
        self._library = library.export_symbol(_NAME).link(_linker(), f"jaxrl_vp{next(_libraries)}")
        self._function = ctypes.CFUNCTYPE(None, ctypes.c_void_p)(self._library[_NAME])

    def __call__(self, arguments: Sequence[np.ndarray]) -> None:
        """Run it on arrays, which must have the forms that it was written for."""
        given = iter(arguments)
        held = [aligned(self._scratch_bytes)]
        held += [next(given) if each is None else each for each in self._arrays]
        self._function((ctypes.c_void_p * len(held))(*(each.ctypes.data for each in held)))


def aligned(count: int) -> np.ndarray:
    """Return so many bytes, from the start of a line of the cache."""
    memory = np.empty(count + CACHE_LINE, np.uint8)
    return memory[-memory.ctypes.data % CACHE_LINE :][:count]
