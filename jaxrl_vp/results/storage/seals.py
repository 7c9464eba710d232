"""A checksum of a whole file, at its end, where the readers of HDF5 and zip pass over it.

It is checked before either reader sees a byte: HDF5 can hang or crash on a damaged file.
"""

import hashlib
import os
from typing import BinaryIO

_MARK = b"\njaxrl_vp sha256 "
_LENGTH = len(_MARK) + 64
_CHUNK = 2**20


def seal(file: BinaryIO) -> None:
    """Append the checksum to an open file."""
    file.write(_MARK + _checksum(file, file.seek(0, os.SEEK_END)))


def is_sealed(file: BinaryIO) -> bool:
    """Say whether a file has a checksum. Raise ValueError if it has one that is wrong."""
    end = file.seek(max(0, file.seek(0, os.SEEK_END) - _LENGTH))
    mark, stored = file.read(len(_MARK)), file.read()
    if mark == _MARK and stored != _checksum(file, end):
        raise ValueError("its checksum does not match")
    file.seek(0)
    return mark == _MARK


def _checksum(file: BinaryIO, end: int) -> bytes:
    digest = hashlib.sha256()
    for start in range(file.seek(0), end, _CHUNK):
        digest.update(file.read(min(_CHUNK, end - start)))
    return digest.hexdigest().encode()
