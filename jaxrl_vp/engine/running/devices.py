"""The devices and hosts that share a sweep's seeds."""

import contextlib
import hashlib
import os
import threading
from collections.abc import Sequence
from concurrent.futures import Future
from pathlib import Path
from typing import Any

import jax
import numpy as np
import psutil

from jaxrl_vp.errors import InputError, check_count, unknown_name

_PLATFORMS = "cpu", "gpu", "cuda", "rocm", "tpu"
_MOST_THREADS = 4096
_OWN_CGROUPS, _CGROUPS = Path("/proc/self/cgroup"), Path("/sys/fs/cgroup")
_MEMORY_LIMITS = {"": "memory.max", "memory": "memory.limit_in_bytes"}  # cgroups v2, and v1


def find(device: Any) -> list[Any]:
    """Return this host's devices of a kind, or check those that the user lists."""
    if device is None:
        return jax.local_devices()
    if isinstance(device, str):
        if device not in _PLATFORMS:
            raise InputError(unknown_name("device", device, _PLATFORMS))
        try:
            return jax.local_devices(backend=device)
        except RuntimeError:
            raise InputError(
                f"JAX finds no {device} here, only {jax.default_backend()}. For an NVIDIA GPU, "
                "install jaxrl_vp with its `cuda` extra."
            ) from None
    devices = list(device) if isinstance(device, Sequence) else [device]
    if not devices or not all(isinstance(each, jax.Device) for each in devices):
        raise InputError(f"device must be a name, a jax.Device or a list of them, not {device!r}")
    return devices


def for_threads(devices: list[Any], threads: int | None) -> list[Any]:
    """Return the device of each worker thread. A native loop uses one core."""
    if threads is None:
        cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
        threads = max(len(devices), (cores or 1) if devices[0].platform == "cpu" else 1)
    return [
        devices[k % len(devices)]
        for k in range(check_count("threads", threads, at_most=_MOST_THREADS))
    ]


def free_memory() -> int:
    """Return the bytes free on this host, or fewer if a job or a container has its own limit."""
    free, used = psutil.virtual_memory().available, psutil.Process().memory_info().rss
    for line in _OWN_CGROUPS.read_text("utf-8").splitlines() if _OWN_CGROUPS.exists() else ():
        _, controller, group = line.split(":", 2)
        own = Path(group.lstrip("/"))
        for folder in (own, *own.parents) if controller in _MEMORY_LIMITS else ():
            limit = _CGROUPS / controller / folder / _MEMORY_LIMITS[controller]
            with contextlib.suppress(OSError, ValueError):  # "max" stands for no limit
                free = min(free, max(0, int(limit.read_text("utf-8")) - used))
    return free


def own_seeds(seeds: range) -> range:
    """Return this host's share. Under `jax.distributed`, the last hosts may get fewer."""
    share = _share(len(seeds))
    return seeds[jax.process_index() * share :][:share]


def wait_for_hosts() -> None:
    """Return when every host has called this. A collective call would give up after 30 seconds."""
    if jax.process_count() == 1:
        return
    from jax.experimental import multihost_utils

    met: Future[None] = Future()

    def meet() -> None:
        try:
            with multihost_utils.live_devices(jax.devices()):
                pass
            met.set_result(None)
        except Exception as error:
            met.set_exception(error)

    threading.Thread(target=meet, daemon=True).start()  # so that this thread still hears Ctrl-C
    met.result()


def hosts_agree(text: str) -> bool:
    """Say whether every host has the same text. All hosts must call this."""
    wait_for_hosts()
    digest = hashlib.sha256(text.encode()).digest()
    digests = gathered(np.frombuffer(digest, np.uint8)[None, None], jax.process_count())
    return bool((digests == digests[:, :1]).all())


def gathered(array: np.ndarray, seeds: int) -> np.ndarray:
    """Join every host's part of an array on (case, seed, ...). All hosts must call this."""
    if jax.process_count() == 1:
        return array
    from jax.experimental import multihost_utils

    padding = [(0, 0)] * array.ndim
    padding[1] = 0, _share(seeds) - array.shape[1]
    with jax.enable_x64():
        parts = multihost_utils.process_allgather(np.pad(array, padding))
    return np.concatenate(parts, axis=1)[:, :seeds]


def _share(seeds: int) -> int:
    return -(-seeds // jax.process_count())
