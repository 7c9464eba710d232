"""How far a long solve has come, on standard error. A quick one prints nothing."""

import shutil
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

QUIET_SECONDS = 2.0
_TERMINAL_SECONDS, _LOG_SECONDS = 0.2, 10.0  # between two reports


class _Status:
    """One line that is rewritten in a terminal, or a line now and then for a log."""

    def __init__(self) -> None:
        self.began, self.is_terminal = time.monotonic(), sys.stderr.isatty()
        self.due, self.scored, self.width = self.began + QUIET_SECONDS, 0, 0
        self.details: dict[str, str] = {}

    def show(self) -> None:
        if (now := time.monotonic()) < self.due:
            return
        self.due = now + (_TERMINAL_SECONDS if self.is_terminal else _LOG_SECONDS)
        details = "".join(f", {name} {text}" for name, text in self.details.items() if text)
        line = f"Solving for {now - self.began:.0f} s: {self.scored:,} policies scored{details}"
        self.write(line if self.is_terminal else line + "\n")

    def write(self, line: str) -> None:
        if self.is_terminal:
            line = line[: shutil.get_terminal_size().columns - 1]
            line, self.width = f"\r{line:<{self.width}}\r", len(line)
        print(line, end="", file=sys.stderr, flush=True)


_STATUS: ContextVar[_Status | None] = ContextVar("status", default=None)


@contextmanager
def showing(progress: bool | None) -> Iterator[None]:
    """Show the reports made within, if `progress` is True, or is None and a terminal is there."""
    if _STATUS.get() or not (sys.stderr.isatty() if progress is None else progress):
        yield
        return
    token = _STATUS.set(status := _Status())
    try:
        yield
    finally:
        _STATUS.reset(token)
        if status.width:
            status.write("")


def report(scored: int = 0, **details: str) -> None:
    """Count policies that have been scored, and set other details. An empty one is not shown."""
    if status := _STATUS.get():
        status.scored += scored
        status.details |= {name.replace("_", " "): text for name, text in details.items()}
        status.show()
