"""Memory read bandwidth and the peak float64 multiply-add rate, on all cores. Needs a C compiler, `cc`."""

from __future__ import annotations

import ctypes
import subprocess
import tempfile
from concurrent.futures import ThreadPoolExecutor
from itertools import cycle, product
from pathlib import Path
from typing import NamedTuple

import numpy as np

BUFFER_DOUBLES = 2**27  # 1 GB, far beyond any cache
ROUNDS = 3_000_000


class Limits(NamedTuple):
    bandwidth: float  # bytes a second
    multiply_adds: float  # a second

    def roofline(self, n_bytes: float, multiply_adds: float = 0, filling: float = 0) -> float:
        """Seconds. `filling` is the time to fill a fresh output, which adds to that of reading."""
        return max(n_bytes / self.bandwidth + filling, multiply_adds / self.multiply_adds)


class Probes:
    """Two calls to be timed in turn with those that they are the limit of, since a shared machine's limits drift."""

    def __init__(self, threads: int) -> None:
        with tempfile.TemporaryDirectory() as folder:
            source, built = Path(__file__).with_suffix(".c"), Path(folder, "limits.so")
            flags = ["-O3", "-march=native", "-ffp-contract=fast", "-shared", "-fPIC"]
            subprocess.run(["cc", *flags, source, "-o", built], check=True)
            self.library = ctypes.CDLL(str(built))
        self.library.read_all.argtypes = [ctypes.c_void_p, ctypes.c_ssize_t, ctypes.c_int, ctypes.c_int]
        self.library.multiply_add.argtypes = [ctypes.c_ssize_t, ctypes.c_double, ctypes.c_void_p]
        self.library.multiply_add.restype = ctypes.c_double
        self.shares, self.pool = np.array_split(np.ones(BUFFER_DOUBLES), threads), ThreadPoolExecutor(threads)
        self.threads, self.ways = threads, cycle(product((1, 2, 4), (0, 512)))
        self.n_multiply_adds = self.compute()

    def read(self) -> None:
        """Each call tries another number of streams and prefetch distance, so the best time is the best way's."""
        streams, ahead = next(self.ways)
        list(self.pool.map(lambda x: self.library.read_all(x.ctypes.data, len(x), streams, ahead), self.shares))

    def compute(self) -> float:
        return sum(self.pool.map(lambda x: self.library.multiply_add(ROUNDS, 0.5, x.ctypes.data), self.shares))

    def limits(self, read_seconds: float, compute_seconds: float) -> Limits:
        return Limits(8 * BUFFER_DOUBLES / read_seconds, self.n_multiply_adds / compute_seconds)
