"""Threads that keep every core or device busy, while the caller's thread watches."""

import contextlib
import itertools
import queue
import threading
import time
from collections.abc import Callable
from typing import Any

import jax

from jaxrl_vp.engine.running.blocks import Batch, Runner
from jaxrl_vp.engine.running.ledger import Ledger

_WATCH_SECONDS = 0.1
_PATIENCE_SECONDS = 2.0


def run_batches(
    batches: list[Batch], ledger: Ledger, devices: list[Any], watch: Callable[[int], None]
) -> None:
    """Finish every block, with a thread for each entry of `devices`.

    `watch` is called now and then with the transitions made so far. Whatever is raised in this
    thread, Ctrl-C included, the workers get a moment to end their chunks. Compiled code cannot be
    interrupted, so a worker that is stuck in an endless loop is left behind.
    """
    done = ledger.done.copy()
    blocks = itertools.chain.from_iterable(batch.blocks(done, len(devices)) for batch in batches)
    taking, stopping = threading.Lock(), threading.Event()
    endings: queue.SimpleQueue[BaseException | None] = queue.SimpleQueue()
    made = [0] * len(devices)

    def work(number: int) -> None:
        runner = Runner(devices[number])
        while not stopping.is_set():
            with taking:
                block = next(blocks, None)
            if block is None:
                return
            for transitions in runner.run(block, ledger, stopping):
                made[number] += transitions

    def work_and_tell(number: int) -> None:
        try:
            with jax.enable_x64():  # the context belongs to a thread
                work(number)
        except BaseException as error:
            endings.put(error)
        else:
            endings.put(None)

    workers = [
        threading.Thread(target=work_and_tell, args=[number], name="jaxrl_vp", daemon=True)
        for number in range(len(devices))
    ]
    try:
        for worker in workers:
            worker.start()
        running = len(workers)
        while running:
            with contextlib.suppress(queue.Empty):
                if error := endings.get(timeout=_WATCH_SECONDS):
                    raise error
                running -= 1
            watch(sum(made))
    finally:
        stopping.set()
        deadline = time.monotonic() + _PATIENCE_SECONDS
        for worker in filter(threading.Thread.is_alive, workers):
            worker.join(max(0, deadline - time.monotonic()))
