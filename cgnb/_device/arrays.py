"""Views CuPy arrays and CUDA tensors alike as CuPy arrays, and launches the kernels of kernels.cu on them."""

from __future__ import annotations

import functools
import sys
from importlib.resources import files
from typing import Any

import numpy as np

from .._data.checks import Array, is_on_device
from .._data.tables import ArrayTable

try:
    import cupy
except ImportError as error:
    raise ImportError("cgnb reads a CUDA tensor through CuPy. Install CuPy, or pass X.cpu().numpy().") from error

DeviceArray = Any  # A `cupy.ndarray`.

BLOCK_THREADS = 128  # The kernels were timed on an H100 with blocks of this size.
LOAD_BYTES = 16  # This is the most that one thread loads in one instruction.
C_TYPES = {
    "float32": "float",
    "float64": "double",
    "bool": "bool",
    "int8": "signed char",
    "int16": "short",
    "int32": "int",
    "int64": "long long",
    "uint8": "unsigned char",
    "uint16": "unsigned short",
    "uint32": "unsigned int",
    "uint64": "unsigned long long",
}
NULL = np.uint64(0)  # A kernel takes this in place of an array that is absent.


def as_cupy(values: Any) -> DeviceArray:
    """Return a CuPy view of a CuPy array or a CUDA tensor.

    DLPack makes CuPy's current stream wait for the work that PyTorch has queued. PyTorch exports no tensor that
    requires gradients, and CuPy needs another package for bfloat16, which float32 holds exactly.
    """
    if isinstance(values, cupy.ndarray):
        return values
    tensor = values.detach()
    return cupy.from_dlpack(tensor.float() if tensor.dtype == sys.modules["torch"].bfloat16 else tensor)


def on_host(values: object) -> object:
    """Return a NumPy copy of what lives on a GPU, and anything else as it is."""
    return as_cupy(values).get() if is_on_device(values) else values


def read_rows(X: object) -> DeviceArray:
    """Return X as a float32 or float64 CuPy array of shape (n_rows, n_features). One of those types is not copied."""
    rows = as_cupy(X)
    ArrayTable(np.broadcast_to(0.0, rows.shape))  # This raises the host's error for any other number of dimensions.
    if rows.dtype.kind == "c":
        raise ValueError("Complex data not supported: X is an array of complex numbers.")
    if rows.dtype in (np.float32, np.float64):
        return rows
    with rows.device:
        return rows.astype(np.float64)


def allocate_like(X: Any, shape: tuple[int, ...], dtype: np.dtype) -> Any:
    """Return an empty array of X's own library, on the current device, which must be X's.

    PyTorch allocates a tensor itself, since CuPy would use the memory again without waiting for PyTorch's streams.
    """
    if not isinstance(X, cupy.ndarray):
        return X.new_empty(shape, dtype=getattr(sys.modules["torch"], dtype.name))
    return cupy.empty(shape, dtype)


def upload(array: Array) -> DeviceArray:
    """Return a C-contiguous copy of a host array on the current device."""
    return cupy.asarray(np.ascontiguousarray(array))


def steps_of(array: DeviceArray) -> list[np.int64]:
    """Return an array's strides, counted in cells."""
    return [np.int64(stride // array.itemsize) for stride in array.strides]


def load_width(rows: DeviceArray) -> int:
    """Return how many cells a thread loads at once: LOAD_BYTES' worth if rows are contiguous and aligned, or else 1."""
    width = LOAD_BYTES // rows.itemsize
    contiguous = rows.strides[1] == rows.itemsize and rows.shape[1] % width == 0
    aligned = rows.strides[0] % LOAD_BYTES == 0 and rows.data.ptr % LOAD_BYTES == 0
    return width if contiguous and aligned else 1


class Kernels:
    """One build of kernels.cu, whose first lines say what the arguments mean."""

    def __init__(
        self, rows: DeviceArray, label_type: np.dtype, missing: bool = False, weighted: bool = False, classes: int = 1
    ) -> None:
        self.width = load_width(rows)
        self.module = _compile(
            CELL=C_TYPES[rows.dtype.name],
            LABEL=C_TYPES[label_type.name],
            WIDTH=self.width,
            MISSING=int(missing),
            WEIGHTED=int(weighted),
            CLASSES=classes,
        )

    def launch(self, name: str, n_threads: int, *arguments: object, shared_bytes: int = 0) -> None:
        """Queue a kernel on the current stream. A number must be a NumPy scalar of its parameter's exact type."""
        n_blocks = -(-n_threads // BLOCK_THREADS)
        self.module.get_function(name)((n_blocks,), (BLOCK_THREADS,), arguments, shared_mem=shared_bytes)


@functools.cache
def _compile(**macros: object) -> Any:
    """Return the `cupy.RawModule` of kernels.cu with those macros. CuPy compiles it at first use on each device."""
    definitions = "".join(f"#define {name} {value}\n" for name, value in macros.items())
    source = files(__package__).joinpath("kernels.cu").read_text("utf-8")
    return cupy.RawModule(code=definitions + source, options=("--std=c++17",))
