"""Writing a file one at a time, and so that a crash or a full disk never leaves half of it."""

import os
import secrets
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path


@contextmanager
def replacing(path: str | os.PathLike[str]) -> Iterator[Path]:
    """Yield a temporary path to write, and on success move it over `path` in one step."""
    path = Path(path)
    partial = path.with_name(f".{path.stem}.{secrets.token_hex(4)}.partial{path.suffix}")
    try:
        yield partial
        with partial.open("r+b") as file:
            os.fsync(file.fileno())
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


@contextmanager
def locked(path: Path) -> Iterator[None]:
    """Hold the right to write `path`, or raise BlockingIOError if another holds it.

    The lock is the operating system's, so it ends with its process, however that ends.
    """
    marker = path.with_name(f".{path.name}.lock")
    with marker.open("ab") as file:
        _lock(file.fileno())
        # The last holder may have removed this file between our opening and our locking it.
        if not marker.exists() or not os.path.samestat(marker.stat(), os.fstat(file.fileno())):
            raise BlockingIOError
        try:
            yield
        finally:
            with suppress(OSError):  # Windows removes no open file
                marker.unlink()


def _lock(descriptor: int) -> None:
    try:
        if sys.platform == "win32":
            import msvcrt

            msvcrt.locking(descriptor, msvcrt.LK_NBLCK, 1)
        else:
            import fcntl

            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except (BlockingIOError, PermissionError) as error:
        raise BlockingIOError from error
    except OSError:
        pass  # some cluster file systems have no locks


def remove_partials(path: Path) -> None:
    """Delete what `replacing(path)` left behind when its process was killed."""
    for sibling in path.parent.iterdir():
        stem, _, rest = sibling.name.rpartition(".partial")
        if stem.rpartition(".")[0] == f".{path.stem}" and rest == path.suffix:
            sibling.unlink(missing_ok=True)
