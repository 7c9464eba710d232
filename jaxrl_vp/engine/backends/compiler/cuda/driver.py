"""The few calls of CUDA's driver that load a kernel and launch it on JAX's memory."""

import ctypes
import functools
import weakref
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from ctypes import byref, c_char_p, c_int, c_void_p
from typing import Any

from jaxrl_vp.errors import BackendError

_OWN_STREAM = c_void_p(2)  # CU_STREAM_PER_THREAD


class LoadedKernel:
    """A function of PTX whose parameters are all pointers, on the GPU with this number."""

    def __init__(self, ptx: str, name: str, ordinal: int) -> None:
        self._ordinal, module, self._function = ordinal, c_void_p(), c_void_p()
        with _on(ordinal):
            _call("cuModuleLoadData", byref(module), ptx.encode())
            _call("cuModuleGetFunction", byref(self._function), module, name.encode())
        weakref.finalize(self, _unload, module, ordinal).atexit = False

    def __call__(self, addresses: Sequence[int], blocks: int, threads: int) -> None:
        """Run so many blocks of threads, and wait for them."""
        values = [c_void_p(each) for each in addresses]
        parameters = (c_void_p * len(values))(*map(ctypes.addressof, values))
        grid = blocks, 1, 1, threads, 1, 1
        with _on(self._ordinal):
            _call("cuLaunchKernel", self._function, *grid, 0, _OWN_STREAM, parameters, None)
            _call("cuStreamSynchronize", _OWN_STREAM)


def _unload(module: c_void_p, ordinal: int) -> None:
    with _on(ordinal):
        _call("cuModuleUnload", module)


@contextmanager
def _on(ordinal: int) -> Iterator[None]:
    _call("cuCtxPushCurrent_v2", _context(ordinal))
    try:
        yield
    finally:
        _call("cuCtxPopCurrent_v2", byref(c_void_p()))


@functools.cache
def _context(ordinal: int) -> c_void_p:
    """Return a GPU's primary context, which is the one that JAX has opened."""
    device, context = c_int(), c_void_p()
    _call("cuDeviceGet", byref(device), ordinal)
    _call("cuDevicePrimaryCtxRetain", byref(context), device)
    return context


def _call(name: str, *arguments: Any) -> None:
    if status := getattr(_library(), name)(*arguments):
        cause = c_char_p(b"unknown error")
        _library().cuGetErrorString(status, byref(cause))
        raise BackendError(
            f"CUDA's {name} failed: {(cause.value or b'').decode()} ({status}). To go on, give "
            'backend="plain", or --backend plain: it computes the same, more slowly.'
        )


@functools.cache
def _library() -> ctypes.CDLL:
    return ctypes.CDLL("libcuda.so.1")
