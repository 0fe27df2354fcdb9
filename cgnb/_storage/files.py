"""Reads and writes the model file, which is an uncompressed .npz of plain arrays and one JSON header.

docs/model-files.md describes the format.
"""

from __future__ import annotations

import io
import json
import math
import os
import shutil
import zipfile
from tokenize import TokenError
from typing import IO, TypeAlias

import numpy as np

from .._data.checks import Array
from .state import State, check_version

File: TypeAlias = str | os.PathLike[str] | IO[bytes]

PATHS = (str, bytes, os.PathLike)
HEADER = "cgnb"  # The array of this name holds the JSON header, as bytes.
ZIP_MAGIC = b"PK\x03\x04"  # Every zip archive with members starts with these bytes.

# zipfile, json and NumPy's parser of array headers raise these for damaged data.
DAMAGE_ERRORS = (
    zipfile.BadZipFile,
    EOFError,
    SyntaxError,
    TokenError,
    ValueError,
    TypeError,
    OverflowError,
    RuntimeError,
)


def name_of(file: File) -> str:
    """Return what to call the file in a message."""
    name = file if isinstance(file, PATHS) else getattr(file, "name", None)
    return repr(os.fspath(name)) if isinstance(name, PATHS) else "The file"


def _check_open(file: IO[bytes], method: str) -> None:
    """Raise a TypeError unless this is a binary file that has the method."""
    if isinstance(file, io.TextIOBase) or not hasattr(file, method):
        raise TypeError(f"Expected a path, or a file that is open in binary mode; got {type(file).__name__}.")


def write(state: State, file: File) -> None:
    """Write the state to a path or an open file.

    Readers of a path see the old file or the whole new one. An open file or a pipe is written at its current position.
    """
    header = np.frombuffer(json.dumps(state.header, allow_nan=False).encode("ascii"), np.uint8)
    arrays = {HEADER: header, **state.arrays}
    if not isinstance(file, PATHS):
        _check_open(file, "write")
        _write_to(file, arrays)
    elif os.path.exists(file) and not os.path.isfile(file):  # A rename would replace a pipe or a device.
        with open(file, "wb") as opened:
            _write_to(opened, arrays)
    else:
        _replace(os.fsdecode(file), arrays)


def _write_to(file: IO[bytes], arrays: dict[str, Array]) -> None:
    """Write the arrays as one archive to a file that may be unable to seek."""
    archive = io.BytesIO()  # zipfile seeks, and counts its offsets from the start of the file.
    _archive(archive, arrays)
    left = archive.getvalue()
    while left:
        written = file.write(left)  # An unbuffered file may take only a part.
        left = left[written:] if written else b""


def _archive(file: IO[bytes], arrays: dict[str, Array]) -> None:
    np.savez(file, **arrays)  # type: ignore[arg-type]


def _replace(path: str, arrays: dict[str, Array]) -> None:
    """Write a temporary file beside the path, and rename it over the path, keeping the old file's permissions."""
    target = os.path.realpath(path)
    temporary = os.path.join(os.path.dirname(target), f".cgnb-{os.urandom(8).hex()}.tmp")
    try:
        with open(temporary, "xb") as file:
            _archive(file, arrays)
            file.flush()
            os.fsync(file.fileno())
        if os.path.isfile(target):
            shutil.copymode(target, temporary)
        os.replace(temporary, target)
    except OSError as error:
        raise OSError(error.errno, error.strerror, path) from None
    finally:
        if os.path.exists(temporary):
            os.remove(temporary)


def read(file: File) -> State:
    """Return the state in a file, or raise a ValueError if it is damaged. An open file is read to its end."""
    if isinstance(file, bytes) and file.startswith(ZIP_MAGIC):
        raise TypeError("Expected a path or an open file, but got a file's contents: pass io.BytesIO(contents).")
    if isinstance(file, PATHS):
        with open(file, "rb", buffering=0) as opened:
            return read(opened)
    _check_open(file, "read")
    what, data = name_of(file), file.read(len(ZIP_MAGIC))
    if not ZIP_MAGIC.startswith(data):
        raise ValueError(f"{what} is not a cgnb model file: it is not an .npz archive.")
    data += file.read()
    try:
        archive = zipfile.ZipFile(io.BytesIO(data))
        members = {member.filename.removesuffix(".npy"): member for member in archive.filelist}
    except DAMAGE_ERRORS:
        raise ValueError(f"{what} is truncated or corrupt: the archive's directory is unreadable.") from None
    if HEADER not in members:
        raise ValueError(f"{what} is not a cgnb model file: it has no {HEADER!r} header.")
    try:
        if sum(member.compress_size for member in members.values()) > len(data):
            raise ValueError("it claims more data than it holds")
        header = json.loads(_read_array(archive, members.pop(HEADER)).tobytes().decode())
        if not isinstance(header, dict):
            raise ValueError("its header is not a JSON object")
    except DAMAGE_ERRORS as error:
        raise ValueError(f"{what} is corrupt: {error}") from None
    check_version(header, what)
    try:
        return State(header, {name: _read_array(archive, member) for name, member in members.items()})
    except DAMAGE_ERRORS as error:
        raise ValueError(f"{what} is corrupt: {error}") from None


def _read_array(archive: zipfile.ZipFile, member: zipfile.ZipInfo) -> Array:
    """Return a view of the member's own bytes. `numpy.load` would first allocate whatever its header claims."""
    if member.compress_type != zipfile.ZIP_STORED:
        raise ValueError("it is compressed, and cgnb writes and reads only uncompressed archives")
    content = archive.read(member)
    np.lib.format.read_magic(stream := io.BytesIO(content))
    shape, fortran, dtype = np.lib.format.read_array_header_1_0(stream)
    if dtype.kind not in "biufUS" or math.prod(shape) * dtype.itemsize != len(content) - stream.tell():
        raise ValueError(f"{member.filename} does not hold the plain array that its header claims")
    return np.frombuffer(content, dtype, offset=stream.tell()).reshape(shape, order="F" if fortran else "C")
