"""The model file: an uncompressed .npz of plain arrays and one JSON header. docs/model-files.md describes it."""

from __future__ import annotations

import json
import math
import os
import shutil
import tokenize
import zipfile
from typing import Any, BinaryIO

import numpy as np

from .._data.checks import Array
from .state import State, check_version

HEADER = "cgnb"
ZIP_MAGIC = b"PK\x03\x04"
DAMAGE = (
    zipfile.BadZipFile, ValueError, TypeError, EOFError, OSError, OverflowError, RuntimeError, SyntaxError,
    tokenize.TokenError,
)  # fmt: skip


def write(state: State, path: str | os.PathLike[str]) -> None:
    """Readers see the old file or the whole new one."""
    header = np.frombuffer(json.dumps(state.header, allow_nan=False).encode("ascii"), np.uint8)
    arrays: dict[str, Any] = {HEADER: header, **state.arrays}
    target = os.path.realpath(path)
    draft = os.path.join(os.path.dirname(target), f".cgnb-{os.urandom(8).hex()}.tmp")
    try:
        with open(draft, "xb") as file:
            np.savez(file, **arrays)
            file.flush()
            os.fsync(file.fileno())
        if os.path.isfile(target):
            shutil.copymode(target, draft)
        os.replace(draft, target)
    except OSError as error:
        raise OSError(error.errno, error.strerror, os.fspath(path)) from None
    finally:
        if os.path.exists(draft):
            os.remove(draft)


def read(path: str | os.PathLike[str]) -> State:
    what = repr(os.fspath(path))
    with open(path, "rb") as file:
        if not ZIP_MAGIC.startswith(file.read(4)):
            raise ValueError(f"{what} is not a cgnb model file: it is not an .npz archive.")
        try:
            archive = zipfile.ZipFile(file)
        except DAMAGE:
            raise ValueError(f"{what} is truncated or corrupt: the archive's directory is unreadable.") from None
        if f"{HEADER}.npy" not in archive.namelist():
            raise ValueError(f"{what} is not a cgnb model file: it has no {HEADER!r} header.")
        try:
            _check_sizes(archive, file)
            header = json.loads(_read_array(archive, f"{HEADER}.npy").tobytes())
            if not isinstance(header, dict):
                raise ValueError("its header is not a JSON object")
        except DAMAGE as error:
            raise ValueError(f"{what} is corrupt: {error}") from None
        check_version(header, what)
        try:
            return State(header, {name.removesuffix(".npy"): _read_array(archive, name) for name in archive.namelist()})
        except DAMAGE as error:
            raise ValueError(f"{what} is corrupt: {error}") from None


def _check_sizes(archive: zipfile.ZipFile, file: BinaryIO) -> None:
    """Nothing read can be larger than the file itself."""
    members = archive.infolist()
    if any(member.compress_type != zipfile.ZIP_STORED for member in members):
        raise ValueError("it is compressed, and cgnb writes and reads only uncompressed archives")
    if sum(max(member.file_size, member.compress_size) for member in members) > file.seek(0, os.SEEK_END):
        raise ValueError("it claims more data than it holds")


def _read_array(archive: zipfile.ZipFile, name: str) -> Array:
    with archive.open(name) as member:
        if np.lib.format.read_magic(member) != (1, 0):
            raise ValueError(f"{name} has an unknown array format")
        shape, fortran, dtype = np.lib.format.read_array_header_1_0(member)
        data = member.read()  # to the end, which checks the CRC
    if dtype.kind not in "biufUS" or math.prod(shape) * dtype.itemsize != len(data):
        raise ValueError(f"{name} does not hold the plain array that its header claims")
    return np.frombuffer(data, dtype).reshape(shape, order="F" if fortran else "C")
