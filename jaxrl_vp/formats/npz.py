"""NumPy archives: the lossless form of `Model.to_columns`, or the arrays of `Model.from_arrays`."""

import math
import zipfile
import zlib
from pathlib import Path
from tokenize import TokenError
from typing import IO, Any

import numpy as np

from jaxrl_vp.errors import ModelError, unknown_name
from jaxrl_vp.model import Model
from jaxrl_vp.model.limits import check_size
from jaxrl_vp.support.files import replacing

VERSION = 1
_VERSION_KEY = "jaxrl_vp_model"
_LABELS = ("state_labels", "action_labels", "observation_labels")
_ARRAYS = ("transitions", "rewards", "durations", "allowed", "observations", "start", *_LABELS)
# What zipfile and NumPy raise on damaged input; RuntimeError is for encrypted members.
_DAMAGE = (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError, TokenError, SyntaxError)


def read(path: Path) -> Model:
    try:
        arrays = _load(path)
        return _from_columns(arrays) if _VERSION_KEY in arrays else _from_arrays(arrays, path.stem)
    except ModelError:
        raise
    except KeyError as error:
        raise ModelError(f"the archive lacks {error}") from None
    except (*_DAMAGE, ValueError, TypeError, AttributeError) as error:
        raise ModelError(
            f"the archive is damaged, or does not hold a model: {error!s:.200}"
        ) from None


def write(model: Model, path: Path) -> None:
    arrays: dict[str, Any] = {_VERSION_KEY: VERSION, **model.to_columns()}
    with replacing(path) as temporary, temporary.open("wb") as file:
        np.savez_compressed(file, **arrays)


def _load(path: Path) -> dict[str, np.ndarray]:
    with zipfile.ZipFile(path) as archive:
        total = 0
        for member in archive.infolist():
            with archive.open(member) as file:
                total += _declared_bytes(member.filename.removesuffix(".npy"), file)
        check_size("bytes", total)
        arrays = {}
        for member in archive.infolist():
            with archive.open(member) as file:
                name = member.filename.removesuffix(".npy")
                if name in arrays:
                    raise ModelError(f"the archive holds {name!r} twice")
                arrays[name] = np.lib.format.read_array(file, allow_pickle=False)
        return arrays


def _declared_bytes(name: str, file: IO[bytes]) -> int:
    """Return the size that a member's header declares, counting each number as a float64."""
    npy = np.lib.format
    old = npy.read_magic(file) == (1, 0)
    shape, _, dtype = (npy.read_array_header_1_0 if old else npy.read_array_header_2_0)(file)
    if dtype.hasobject:
        raise ModelError(
            f"{name!r} holds Python objects, which only pickle could load. Save it as a "
            "rectangular array of numbers or of text"
        )
    if dtype.kind not in "biufU":
        raise ModelError(f"{name!r} must hold real numbers or text, not {dtype}")
    return math.prod(max(abs(length), 1) for length in shape) * max(dtype.itemsize, 8)


def _from_columns(arrays: dict[str, np.ndarray]) -> Model:
    if (version := arrays[_VERSION_KEY].item()) != VERSION:
        raise ModelError(f"the file has format {version!r}, but this release reads {VERSION}")
    check_size("outcomes", arrays["probability"].size)
    model = Model.from_columns(arrays)
    if extra := arrays.keys() - {_VERSION_KEY, *model.to_columns()}:
        raise ModelError(f"the array {min(extra)!r} is no part of a saved model")
    return model


def _from_arrays(arrays: dict[str, Any], name: str) -> Model:
    for key in arrays:
        if key not in _ARRAYS:
            raise ModelError(unknown_name("array", key, _ARRAYS))
    for key in _ARRAYS[:2]:
        if key not in arrays:
            raise ModelError(f"the archive lacks {key!r}")
    check_size("outcomes", int(np.count_nonzero(arrays["transitions"])))
    return Model.from_arrays(**arrays, name=name)
