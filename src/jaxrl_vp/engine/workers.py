"""Threads that keep every core or device busy, while the caller's thread watches."""

import itertools
import threading
from collections.abc import Callable
from concurrent.futures import FIRST_EXCEPTION, ThreadPoolExecutor, wait
from typing import Any

import jax

from jaxrl_vp.engine.blocks import Batch, Runner
from jaxrl_vp.engine.ledger import Ledger

_WATCH_SECONDS = 0.1


def run_batches(
    batches: list[Batch], ledger: Ledger, devices: list[Any], watch: Callable[[int], None]
) -> None:
    """Finish every block, with a thread for each entry of `devices`.

    `watch` is called now and then with the transitions made so far. Whatever is raised in this
    thread, Ctrl-C included, the workers end their chunks first, so the ledger stays consistent.
    """
    done = ledger.done.copy()
    blocks = itertools.chain.from_iterable(batch.blocks(done, len(devices)) for batch in batches)
    taking, stopping = threading.Lock(), threading.Event()
    made = [0] * len(devices)

    def work(number: int) -> None:
        runner = Runner(devices[number])
        with jax.enable_x64():  # the context belongs to a thread
            while not stopping.is_set():
                with taking:
                    block = next(blocks, None)
                if block is None:
                    return
                for transitions in runner.run(block, ledger, stopping):
                    made[number] += transitions

    with ThreadPoolExecutor(len(devices), "jaxrl_vp") as pool:
        try:
            running = {pool.submit(work, number) for number in range(len(devices))}
            while running:
                ended, running = wait(running, _WATCH_SECONDS, FIRST_EXCEPTION)
                for future in ended:
                    future.result()
                watch(sum(made))
        finally:
            stopping.set()
