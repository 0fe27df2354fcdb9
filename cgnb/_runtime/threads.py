"""How many threads a job gets, and who provides them: OpenMP, or a pool where that is absent or unsafe."""

from __future__ import annotations

import math
import os
import sys
from functools import cache
from numbers import Integral
from typing import TYPE_CHECKING, Any

from .dispatch import ISA, ISAS, kernels

if TYPE_CHECKING:
    from concurrent.futures import ThreadPoolExecutor

MAX_THREADS = 256
# The least work, in rough nanoseconds, that repays waking a thread.
OPENMP_WORK = 50_000
POOL_WORK = 250_000
PF_FORKNOEXEC = 0x40  # Linux's process flag for "forked, and has not called exec"

_forked = False


def check_n_jobs(n_jobs: Any) -> None:
    if n_jobs is not None and (isinstance(n_jobs, bool) or not isinstance(n_jobs, Integral) or n_jobs == 0):
        raise ValueError(f"n_jobs must be None or a non-zero integer, got {n_jobs!r}.")


def _read(path: str) -> str:
    try:
        with open(path, encoding="utf-8", errors="replace") as file:
            return file.read()
    except OSError:
        return ""


@cache
def cpu_quota(root: str = "/sys/fs/cgroup", membership: str = "/proc/self/cgroup") -> int:
    """The tightest CPU quota on this process's control group and its ancestors, in whole cores."""
    cores = MAX_THREADS
    for line in _read(membership).splitlines():
        _, controllers, path = line.split(":", 2)
        if controllers and "cpu" not in controllers.split(","):
            continue
        steps = path.rstrip("/").split("/")
        for depth in range(len(steps)):
            folder = f"{root}/{controllers}{'/'.join(steps[: depth + 1])}/"
            files = ("cpu.cfs_quota_us", "cpu.cfs_period_us") if controllers else ("cpu.max",)
            fields = [field for name in files for field in _read(folder + name).split()]
            if len(fields) == 2 and fields[0].isdigit():
                cores = min(cores, max(1, math.ceil(int(fields[0]) / int(fields[1]))))
    return cores


def usable_cores() -> int:
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    limit = kernels.openmp_limit()  # follows OMP_NUM_THREADS and threadpoolctl
    if not limit:
        asked = os.environ.get("OMP_NUM_THREADS", "").partition(",")[0].strip()
        limit = int(asked) if asked.isdecimal() else 0
    return min(cores, limit or cores, cpu_quota())


def thread_count(n_jobs: int | None) -> int:
    check_n_jobs(n_jobs)
    if n_jobs is not None and n_jobs > 0:
        return min(int(n_jobs), MAX_THREADS)
    return max(1, usable_cores() + 1 + int(n_jobs or -1))


@cache
def _openmp_is_safe() -> bool:
    """libgomp hangs in a child forked after anything used it, and that fork may have come before this import."""
    if _forked or not kernels.openmp_limit():
        return False
    fields = _read("/proc/self/stat").rpartition(")")[2].split() if sys.platform == "linux" else []
    return not (fields and int(fields[6]) & PF_FORKNOEXEC)


@cache
def _pool() -> ThreadPoolExecutor:
    from concurrent.futures import ThreadPoolExecutor

    return ThreadPoolExecutor(MAX_THREADS, "cgnb")  # it starts threads only as they are needed


def _after_fork() -> None:
    global _forked
    _forked = True
    _openmp_is_safe.cache_clear()
    _pool.cache_clear()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)


def run(job: kernels.Job, n_jobs: int | None) -> bool:
    """Run every block. False if one failed; `job.failed_row` then says where to look."""
    threads, pooled = 1, False
    if job.work >= 2 * OPENMP_WORK:
        pooled = not _openmp_is_safe()
        worthwhile = int(job.work // (POOL_WORK if pooled else OPENMP_WORK))
        threads = max(1, min(thread_count(n_jobs), worthwhile, job.n_blocks))
    wave = job.plan(threads)
    for first in range(0, job.n_blocks, wave):
        count = min(wave, job.n_blocks - first)
        if pooled and threads > 1:
            others = [_pool().submit(job.run_share, first, count, thread, threads) for thread in range(1, threads)]
            job.run_share(first, count, 0, threads)
            for other in others:
                other.result()
        else:
            job.run(first, count, threads)
        if not job.collect(count):
            return False
    return True


def runtime_info() -> dict[str, Any]:
    """The kernels in use ("isa"), those usable here ("isas"), the default "threads", and their "threading"."""
    means = "openmp" if _openmp_is_safe() else "pool"
    return {"isa": ISA, "isas": list(ISAS), "threads": usable_cores(), "threading": means}
