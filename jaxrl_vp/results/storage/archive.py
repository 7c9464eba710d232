"""A checkpoint's file: an .npz archive of plain arrays, one of which is JSON."""

import json
import zipfile
import zlib
from pathlib import Path
from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np

from jaxrl_vp.errors import CheckpointError
from jaxrl_vp.results.storage.migration import migrated
from jaxrl_vp.results.storage.seals import is_sealed

FORMAT_VERSION = 2
_VERSION = "jaxrl_vp_checkpoint_version"
_UNREADABLE = OSError, ValueError, KeyError, EOFError, RuntimeError, zipfile.BadZipFile, zlib.error


class Archive(NamedTuple):
    """What a checkpoint holds: a description of the sweep, and arrays by name."""

    about: dict[str, Any]
    arrays: dict[str, np.ndarray]

    def group(self, name: str) -> dict[str, np.ndarray]:
        """Return the arrays "<name>/...", by the rest of their names."""
        start = f"{name}/"
        return {key[len(start) :]: x for key, x in self.arrays.items() if key.startswith(start)}


def is_archive(path: Path) -> bool:
    """Tell a checkpoint from a result by its first bytes."""
    with path.open("rb") as file:
        return file.read(2) == b"PK"


def previous_of(path: Path) -> Path:
    """Return where the save before the last is kept."""
    return path.with_name(f"{path.name}.previous")


def write(file: Any, archive: Archive) -> None:
    """Write a checkpoint to an open file."""
    arrays: Any = archive.arrays
    np.savez(file, about=json.dumps({_VERSION: FORMAT_VERSION} | archive.about), **arrays)


def read(path: Path) -> Archive:
    """Check a checkpoint, read it and bring it up to date."""
    try:
        with path.open("rb") as file:
            has_checksum = is_sealed(file)
            with np.lib.npyio.NpzFile(file) as stored:
                arrays = dict(stored)
        about = json.loads(arrays.pop("about").item())
        version = about.pop(_VERSION)
        if 1 < version <= FORMAT_VERSION and not has_checksum:
            raise ValueError("its checksum is missing")
    except _UNREADABLE as error:
        spare = f" The save before it is {previous_of(path)}: move that over it to go on."
        raise CheckpointError(
            f"{path} is damaged or is not a checkpoint ({error}), and was left as it is."
            + spare * previous_of(path).exists()
        ) from error
    if version > FORMAT_VERSION:
        raise CheckpointError(
            f"{path} has format version {version}, and this release reads up to "
            f"{FORMAT_VERSION}: upgrade jaxrl_vp"
        )
    for name, array in arrays.items():
        if array.dtype == "V2":  # how version 1 left bfloat16
            arrays[name] = array.view(jnp.bfloat16).astype(np.float32)
    return Archive(migrated(about, version), arrays)
