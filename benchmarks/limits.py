"""Memory read bandwidth and the peak float64 multiply-add rate, on all cores. Needs a C compiler, `cc`."""

from __future__ import annotations

import ctypes
import subprocess
import tempfile
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
from harness import best_time

BUFFER_DOUBLES = 2**27  # 1 GB, far beyond any cache
ROUNDS = 20_000_000


class Limits(NamedTuple):
    bandwidth: float  # bytes a second
    multiply_adds: float  # a second

    def roofline(self, n_bytes: float, multiply_adds: float = 0) -> float:
        return max(n_bytes / self.bandwidth, multiply_adds / self.multiply_adds)


def measure_limits(threads: int) -> Limits:
    with tempfile.TemporaryDirectory() as folder:
        source, built = Path(__file__).with_suffix(".c"), Path(folder, "limits.so")
        flags = ["-O3", "-march=native", "-ffp-contract=fast", "-shared", "-fPIC"]
        subprocess.run(["cc", *flags, source, "-o", built], check=True)
        library = ctypes.CDLL(str(built))
    library.read_all.argtypes = [ctypes.c_void_p, ctypes.c_ssize_t, ctypes.c_int, ctypes.c_int]
    library.multiply_add.argtypes = [ctypes.c_ssize_t, ctypes.c_double, ctypes.c_void_p]
    library.multiply_add.restype = ctypes.c_double
    shares = np.array_split(np.ones(BUFFER_DOUBLES), threads)

    def read(streams: int, ahead: int) -> None:
        list(pool.map(lambda x: library.read_all(x.ctypes.data, len(x), streams, ahead), shares))

    def compute() -> float:
        return sum(pool.map(lambda x: library.multiply_add(ROUNDS, 0.5, x.ctypes.data), shares))

    with ThreadPoolExecutor(threads) as pool:
        seconds = min(best_time(partial(read, streams, ahead), 0.3) for streams in (1, 2, 4) for ahead in (0, 512))
        return Limits(8 * BUFFER_DOUBLES / seconds, compute() / best_time(compute, 1))
