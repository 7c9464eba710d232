"""Ending tidily when a cluster's scheduler stops the job."""

import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any


class _Terminated(BaseException):
    pass


@contextmanager
def unwinding_on_sigterm() -> Iterator[None]:
    """Let the `finally` clauses inside run on SIGTERM, then pass the signal on."""
    if threading.current_thread() is not threading.main_thread():
        yield
        return

    def unwind(*_: Any) -> None:
        signal.signal(signal.SIGTERM, signal.SIG_IGN)  # a second one must not spoil the save
        raise _Terminated

    # None stands for a handler that was not set from Python, such as jax.distributed's.
    previous = signal.signal(signal.SIGTERM, unwind) or signal.SIG_DFL
    try:
        try:
            yield
        finally:
            signal.signal(signal.SIGTERM, previous)
    except _Terminated:
        signal.raise_signal(signal.SIGTERM)
        raise SystemExit(128 + signal.SIGTERM) from None
