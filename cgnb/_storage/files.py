"""Reads and writes the model file, which is an uncompressed .npz of plain arrays and one JSON header.

docs/model-files.md describes the format.
"""

from __future__ import annotations

import binascii
import io
import json
import math
import os
import re
import shutil
import struct
import zipfile
from typing import IO, TypeAlias

import numpy as np

from .._data.checks import Array
from .state import State, check_version

File: TypeAlias = str | os.PathLike[str] | IO[bytes]

PATHS = (str, bytes, os.PathLike)
HEADER = "cgnb"  # The array of this name holds the JSON header, as bytes.
ZIP_MAGIC = b"PK\x03\x04"  # Every zip archive with members starts with these bytes.
# In the zip format, this precedes each member: the magic bytes, and the lengths of its name and of its extra field.
MEMBER_HEADER = struct.Struct("<4s22xHH")
# This is the header that NumPy writes for an array of booleans, numbers or text, in version 1.0 of the .npy format.
ARRAY_HEADER = re.compile(
    rb"\x93NUMPY\x01\x00(?P<length>..)\{'descr': '(?P<dtype>[<>|][biufUS]\d+)', "
    rb"'fortran_order': (?P<fortran>True|False), 'shape': \((?P<shape>[\d, ]*)\), \} *\n",
    re.DOTALL,
)

# zipfile, struct, json and NumPy raise these for damaged data.
DAMAGE_ERRORS = zipfile.BadZipFile, struct.error, EOFError, ValueError, TypeError, OverflowError, RuntimeError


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
        directory = zipfile.ZipFile(io.BytesIO(data)).filelist
        members = {member.filename.removesuffix(".npy"): member for member in directory}
    except DAMAGE_ERRORS:
        raise ValueError(f"{what} is truncated or corrupt: the archive's directory is unreadable.") from None
    if HEADER not in members:
        raise ValueError(f"{what} is not a cgnb model file: it has no {HEADER!r} header.")
    try:
        if sum(member.compress_size for member in members.values()) > len(data):
            raise ValueError("it claims more data than it holds")
        header = json.loads(_read_array(data, members.pop(HEADER)).tobytes().decode())
        if not isinstance(header, dict):
            raise ValueError("its header is not a JSON object")
    except DAMAGE_ERRORS as error:
        raise ValueError(f"{what} is corrupt: {error}") from None
    check_version(header, what)
    try:
        return State(header, {name: _read_array(data, member) for name, member in members.items()})
    except DAMAGE_ERRORS as error:
        raise ValueError(f"{what} is corrupt: {error}") from None


def _read_array(data: bytes, member: zipfile.ZipInfo) -> Array:
    """Return a view of a member's bytes in the archive's data.

    `numpy.load` would first allocate whatever the array's header claims, and takes longer to parse that header than a
    small model takes to train.
    """
    content = _read_member(data, member)
    header = ARRAY_HEADER.match(content)
    if header and int.from_bytes(header["length"], "little") == header.end() - header.end("length"):
        dtype = np.dtype(header["dtype"].decode())
        shape = tuple(map(int, header["shape"].replace(b",", b" ").split()))
        if math.prod(shape) * dtype.itemsize == len(content) - header.end():
            return np.ndarray(shape, dtype, content, header.end(), order="F" if header["fortran"] == b"True" else "C")
    raise ValueError(f"{member.filename} does not hold the plain array that its header claims")


def _read_member(data: bytes, member: zipfile.ZipInfo) -> bytes:
    """Return a member's bytes, after the checks that `ZipFile.read` makes, in a fifth of its time."""
    if member.compress_type != zipfile.ZIP_STORED:
        raise ValueError("it is compressed, and cgnb writes and reads only uncompressed archives")
    magic, name_length, extra_length = MEMBER_HEADER.unpack_from(data, member.header_offset)
    name_start = member.header_offset + MEMBER_HEADER.size
    start = name_start + name_length + extra_length
    if magic != ZIP_MAGIC or data[name_start : name_start + name_length] != member.orig_filename.encode():
        raise ValueError(f"{member.filename} is not where the archive's directory says")
    content = data[start : start + member.compress_size]
    if len(content) != member.file_size or binascii.crc32(content) != member.CRC:
        raise ValueError(f"{member.filename} does not match its length or its checksum")
    return content
