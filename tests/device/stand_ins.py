"""Stand-ins for the parts of CuPy and PyTorch that cgnb uses. The real kernel source runs, built by the C++ compiler.

They are as strict as the libraries: a device array is no NumPy array, a kernel takes only device arrays and scalars of
its parameters' exact sizes, and a tensor that requires gradients is not exported.
"""

import contextlib
import ctypes
import re
import subprocess
import tempfile
from types import ModuleType, SimpleNamespace

import numpy as np

SHARED_BYTES = 48 * 1024
PRELUDE = f"""
#include <utility>
using std::size_t;
extern "C" {{ double exp(double), log(double), shared[{SHARED_BYTES // 8}]; }}
#define __global__
#define __device__
#define __shared__
static struct {{ unsigned x; }} threadIdx, blockIdx, blockDim, gridDim;
template <class T> T min(T a, T b) {{ return a < b ? a : b; }}
template <class T> void atomicMin(T *at, T value) {{ *at = min(*at, value); }}

template <class... T, size_t... I>
bool run(void (*kernel)(T...), void **values, size_t *sizes, std::index_sequence<I...>) {{
    if (((sizes[I] != sizeof(T)) || ...) || sizes[sizeof...(T)]) return false;
    for (blockIdx.x = gridDim.x; blockIdx.x--;)  // No kernel may count on the order of the blocks.
        for (threadIdx.x = 0; threadIdx.x < blockDim.x; threadIdx.x++) kernel(*(T *)values[I]...);
    return true;
}}
template <class... T> bool run(void (*kernel)(T...), void **values, size_t *sizes) {{
    return run(kernel, values, sizes, std::index_sequence_for<T...>());
}}
#define LAUNCHER(name) extern "C" bool launch_##name(unsigned grid, unsigned block, void **values, size_t *sizes) \\
    {{ gridDim.x = grid, blockDim.x = block; return run(name, values, sizes); }}
"""
DEVICE = contextlib.nullcontext()
copied_to_host = []  # The bytes of each copy.


def inside(value):
    """Return the NumPy array behind a device array, and refuse a host array."""
    if isinstance(value, np.ndarray):
        raise TypeError("A host array was passed where a device array is needed.")
    return value.cells if isinstance(value, DeviceArray) else value


def on_device(function):
    return lambda *arguments, **options: DeviceArray(function(*map(inside, arguments), **options))


class DeviceArray:
    def __init__(self, cells):
        self.cells, self.device, self.data = cells, DEVICE, SimpleNamespace(ptr=cells.ctypes.data)
        self.shape, self.strides, self.size, self.ndim = cells.shape, cells.strides, cells.size, cells.ndim
        self.dtype, self.itemsize = cells.dtype, cells.itemsize

    __getitem__, __invert__ = on_device(np.ndarray.__getitem__), on_device(np.invert)
    astype, any, T = on_device(np.ndarray.astype), on_device(np.any), property(on_device(np.transpose))

    def __len__(self):
        return len(self.cells)

    def __setitem__(self, index, value):
        self.cells[inside(index)] = inside(value)

    def __array__(self, *_, **__):
        raise TypeError("Implicit conversion to a NumPy array is not allowed.")

    def get(self):
        copied_to_host.append(self.cells.nbytes)
        return self.cells.copy()


class RawModule:
    def __init__(self, *, code, options):
        launchers = "".join(f"LAUNCHER({name})\n" for name in re.findall(r"__global__ void (\w+)", code))
        with tempfile.TemporaryDirectory() as folder:
            command = ["c++", "-O0", "-w", "-shared", "-fPIC", *options, "-xc++", "-", "-o", f"{folder}/kernels.so"]
            subprocess.run(command, input=PRELUDE + code + launchers, text=True, check=True)
            self.library = ctypes.CDLL(f"{folder}/kernels.so")

    def get_function(self, name):
        def launch(grid, block, arguments, *, shared_mem):
            assert grid[0] > 0 and shared_mem <= SHARED_BYTES
            assert all(isinstance(each, DeviceArray | np.generic) for each in arguments)
            values = [
                np.array(each.data.ptr, np.uintp) if isinstance(each, DeviceArray) else np.array(each)
                for each in arguments
            ]
            addresses = (ctypes.c_void_p * len(values))(*[value.ctypes.data for value in values])
            sizes = (ctypes.c_size_t * 64)(*[value.itemsize for value in values])
            launcher = self.library[f"launch_{name}"]
            launcher.restype = ctypes.c_bool
            assert launcher(grid[0], block[0], addresses, sizes), f"The arguments do not match {name}'s parameters."

        return launch


class Tensor:
    is_cuda = True

    def __init__(self, array, requires_grad=False):
        self.array, self.requires_grad = array, requires_grad
        self.dtype, self.shape, self.ndim, self.device = array.dtype.name, array.shape, array.ndim, array.device

    T = property(lambda self: Tensor(self.array.T))

    def detach(self):
        return Tensor(self.array)

    def requires_grad_(self):
        return Tensor(self.array, True)

    def new_empty(self, shape, *, dtype):
        return Tensor(empty(shape, dtype))


def from_dlpack(tensor):
    if tensor.requires_grad:
        raise BufferError("A tensor that requires gradients cannot be exported.")
    return tensor.array


def empty(shape, dtype):
    """Return an array of rubbish, so that a cell that no kernel writes shows."""
    return DeviceArray(np.full(shape, 77, dtype))


def module(name, **members):
    made = ModuleType(name)
    vars(made).update(members)
    return made


cupy = module(
    "cupy",
    ndarray=DeviceArray,
    RawModule=RawModule,
    from_dlpack=from_dlpack,
    empty=empty,
    asarray=lambda array: DeviceArray(np.array(array, order="K")),
    argsort=on_device(lambda keys: np.argsort(keys, kind="stable").astype(np.int64)),
    cuda=SimpleNamespace(get_current_stream=lambda: SimpleNamespace(synchronize=lambda: None)),
    **{
        name: on_device(getattr(np, name))
        for name in ["zeros", "ascontiguousarray", "searchsorted", "flatnonzero", "isinf", "isfinite"]
    },
)
torch = module(
    "torch", Tensor=Tensor, from_dlpack=Tensor, **{name: name for name in ["bfloat16", "float32", "float64", "int64"]}
)
