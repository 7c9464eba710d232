"""A routine as the kernel of an NVIDIA GPU, in PTX, which the driver compiles for the card."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import llvmlite.binding as llvm
import numpy as np
from cuda.pathfinder import find_bitcode_lib

from jaxrl_vp.engine.backends.compiler.native import arrays, machine
from jaxrl_vp.engine.backends.compiler.native.arrays import InMemory, Workspace
from jaxrl_vp.engine.backends.compiler.native.ir import BYTE, INDEX, Index, Vector

NAME = "kernel"
BLOCK = 32  # threads. One warp, so that few seeds still spread over the whole card.
SHARED_BYTES = 1528  # for each thread
TUNING = '.pragma "nounroll";'
LOCAL_BYTES = 2**13
_NEWEST = 80  # compute capability; a later card has no instruction that this code would use


class ThreadCode(Workspace):
    """The routine of one thread. Its pointers are the kernel's parameters."""

    has_vectors = False

    def __init__(self) -> None:
        super().__init__()
        self._shared_bytes, self._alignment = 0, 4

    @property
    def global_scratch_bytes(self) -> int:
        """The memory that each thread needs behind the first pointer."""
        return self.scratch_bytes * (self.scratch_bytes > LOCAL_BYTES)

    @contextmanager
    def each_run(self, count: Vector) -> Iterator[Index]:
        """Write what the first `count` threads do, given their number."""
        run = Vector(self, "%run", INDEX, 1)
        with self.loop(run, count.minimum(run + 1)):
            yield run

    def on_chip(self, form: Any) -> InMemory | None:
        """Return room in the thread's part of its block's shared memory, if enough is left."""
        entry = arrays.native_type(form.dtype).itemsize
        start = self._shared_bytes + -self._shared_bytes % entry
        if start + arrays.byte_count(form) > SHARED_BYTES:
            return None
        self._shared_bytes = start + arrays.byte_count(form)
        self._alignment = max(self._alignment, entry)
        return self.at(self.advanced("%own", BYTE, start), form)

    def argument(self, position: int) -> str:
        return f"%p{position}" if position else "%scratch"

    def call(self, name: str, result: tuple[np.dtype, int] | None, *arguments: Any) -> Any:
        return super().call(
            name if name.startswith("llvm.") else f"__nv_{name}", result, *arguments
        )

    def header(self, name: str) -> list[str]:
        # With an odd number of words for each, the same entry of all threads is in distinct banks.
        stride = (math.ceil(self._shared_bytes / self._alignment) | 1) * self._alignment
        parameters = ", ".join(f"ptr noalias %p{k}" for k in range(1 + len(self.arrays)))
        # A thread's own stack is interleaved with its neighbours', so their accesses coalesce.
        scratch = f"alloca [{self.scratch_bytes} x i8], align 16"
        if self.global_scratch_bytes:
            scratch = f"getelementptr [{self.scratch_bytes} x i8], ptr %p0, i64 %run"
        return [
            f"@shared = internal addrspace(3) global [{BLOCK * stride} x i8] undef, align 8",
            f"define ptx_kernel void @{name}({parameters}) nounwind {{",
            "%block = call i32 @llvm.nvvm.read.ptx.sreg.ctaid.x()",
            "%thread = call i32 @llvm.nvvm.read.ptx.sreg.tid.x()",
            f"%first = mul i32 %block, {BLOCK}",
            "%number = add i32 %first, %thread",
            "%run = zext i32 %number to i64",
            "%chip = addrspacecast ptr addrspace(3) @shared to ptr",
            f"%own = getelementptr [{stride} x i8], ptr %chip, i32 %thread",
            f"%scratch = {scratch}",
        ]


def compiled(code: ThreadCode, capability: int) -> str:
    """Return the PTX for cards of a compute capability, such as 75 for 7.5."""
    llvm.initialize_all_targets()
    llvm.initialize_all_asmprinters()
    target = llvm.Target.from_triple("nvptx64-nvidia-cuda")
    card = target.create_target_machine(f"sm_{min(capability, _NEWEST)}")
    module = machine.parsed(code, NAME, card, [Path(find_bitcode_lib("device")).read_bytes()])
    text = card.emit_assembly(machine.optimised(module, card))
    return text.replace("\n{\n", f"\n{TUNING}\n{{\n", 1)
