"""This module runs compiled jobs on threads, and has the lock that an estimator's writers share.

It finds how many cores the system allows, and how many threads a job's work repays. Long jobs run on OpenMP's
threads. Short ones run on cgnb's own pool, as all do where OpenMP is absent or unsafe. A *place* is OpenMP's word for a
set of cores to which it binds a thread.
"""

from __future__ import annotations

import math
import os
import re
import sys
from functools import cache
from typing import TypedDict

from .dispatch import ISA, ISAS, compiled

MAX_THREADS = 256  # This is about the largest machines' cores. It keeps a huge n_jobs from exhausting the system.
PF_FORKNOEXEC = 0x40  # This is Linux's process flag for "forked, and has not called exec".
BINDING_VARIABLES = ("OMP_PROC_BIND", "OMP_PLACES", "GOMP_CPU_AFFINITY")  # Any of these makes libgomp bind threads.
IMPORTING_PROCESS = os.getpid()
JOBS_LIBRARY = sys.modules[compiled.Job.__module__].__file__ or ""  # Only this module links to OpenMP.
# One more thread needs this much work, in rough nanoseconds, which is several times what it costs to wake it.
THREAD_WORK = 50_000
# OpenMP waits for each of its threads, and one that has no core is late by some time slices, or about 10 ms. Only a job
# with several times that much work can afford the risk.
OPENMP_WORK = 50_000_000

check_n_jobs = compiled.check_n_jobs

# Readers take no lock.
# `with updating(estimator):` runs after the writers that came before it, and may be nested. Nothing is stored in the
# estimator, so no lock is pickled or copied; and neither a fork nor Ctrl-C can leave it held.
updating = compiled.Turn


# What the system lets this process use


def _read(path: str) -> str:
    """Return a file's text, or an empty string if it cannot be read."""
    try:
        with open(path, encoding="utf-8", errors="replace") as file:
            return file.read()
    except OSError:
        return ""


@cache
def cpu_quota(root: str = "/sys/fs/cgroup", membership: str = "/proc/self/cgroup") -> int:
    """Return the tightest CPU quota on this process's control group and its ancestors, in whole cores."""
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


@cache
def _places(library: str) -> list[set[int]]:
    """Return the places of the OpenMP runtime that this shared library is, or links to."""
    import ctypes

    runtime, places = ctypes.CDLL(library), []
    for place in range(runtime.omp_get_num_places() if hasattr(runtime, "omp_get_num_places") else 0):
        cores = (ctypes.c_int * runtime.omp_get_place_num_procs(place))()
        runtime.omp_get_place_proc_ids(place, cores)
        places.append(set(cores))
    return places


@cache
def _all_places() -> list[set[int]]:
    """Return the places of the OpenMP runtime that loaded first, or none if threads are not bound.

    That runtime bound the main thread to one place, so any runtime that loaded later saw only that place.
    """
    if sys.platform != "linux" or not any(name in os.environ for name in BINDING_VARIABLES):
        return []
    others = re.findall(r" (/.*/libgomp[^/ ]*)$", _read("/proc/self/maps"), re.MULTILINE)
    return max(map(_places, [JOBS_LIBRARY, *others]), key=len)


def unbound_cores() -> set[int]:
    """Return the cores that this thread had before OpenMP bound it to a place, or none if it is not bound."""
    places = _all_places()
    return set().union(*places) if places and os.sched_getaffinity(0) == places[0] else set()


@cache
def _openmp_has_every_core() -> bool:
    """Return whether cgnb was built with OpenMP, and its runtime can reach all the places."""
    return compiled.openmp_limit() > 0 and (not _all_places() or _all_places() == _places(JOBS_LIBRARY))


@cache
def _was_forked(process: int) -> bool:
    """Return whether this process, whose id that is, is a forked child.

    The id is compared, since a fork from C runs no Python hook. Linux's flag shows a fork from before cgnb was
    imported.
    """
    fields = _read("/proc/self/stat").rpartition(")")[2].split() if sys.platform == "linux" else []
    return process != IMPORTING_PROCESS or bool(fields and int(fields[6]) & PF_FORKNOEXEC)


def openmp_is_usable() -> bool:
    """Return whether jobs may run on OpenMP. libgomp hangs in a child forked after any library used it."""
    return _openmp_has_every_core() and not _was_forked(os.getpid())


def usable_cores() -> int:
    """Return how many cores the affinity mask, OpenMP's thread limit and the CPU quota all allow."""
    cores = len(unbound_cores() or os.sched_getaffinity(0)) if sys.platform == "linux" else (os.cpu_count() or 1)
    if _openmp_has_every_core():
        limit = compiled.openmp_limit()  # It follows OMP_NUM_THREADS and threadpoolctl.
    else:
        asked = os.environ.get("OMP_NUM_THREADS", "").partition(",")[0].strip()
        limit = int(asked) if asked.isdecimal() else 0
    return min(cores, limit or cores, cpu_quota())


# Running a job


def thread_count(n_jobs: int | None) -> int:
    """Return the number of threads that `n_jobs` stands for. None and -1 are all cores, and -2 is all but one."""
    if n_jobs is not None and n_jobs > 0:
        return min(int(n_jobs), MAX_THREADS)
    return max(1, usable_cores() + 1 + int(n_jobs or -1))


def _run_unbound(job: compiled.Job, threads: int, cores: set[int]) -> bool:
    """Run a job on cgnb's own pool, with this thread free to use those cores meanwhile.

    New threads inherit this one's cores, so it must not stay bound to one place while it starts them.
    """
    place = os.sched_getaffinity(0)
    try:
        os.sched_setaffinity(0, cores)
        return job.run(threads, True)
    finally:
        os.sched_setaffinity(0, place)


def run(job: compiled.Job, n_jobs: int | None) -> bool:
    """Run every block of a job. Return False if one failed, and `job.failed_row` then says where to look."""
    check_n_jobs(n_jobs)
    threads, pooled = 1, False
    if job.work >= 2 * THREAD_WORK:
        pooled = job.work < OPENMP_WORK or not openmp_is_usable()
        threads = max(1, min(thread_count(n_jobs), int(job.work // THREAD_WORK), job.n_blocks))
    if pooled and threads > 1 and (cores := unbound_cores()):
        return _run_unbound(job, threads, cores)
    return job.run(threads, pooled)


class RuntimeInfo(TypedDict):
    """This is the dict that `runtime_info` returns."""

    isa: str
    isas: list[str]
    threads: int
    threading: str


def runtime_info() -> RuntimeInfo:
    """Say which compiled code and threads cgnb uses in this process.

    Returns
    -------
    dict
        With these keys:

        - "isa": the instruction set of the code in use. The variable `CGNB_ISA` chooses another at import.
        - "isas": those that were built and that this CPU can run, slowest first.
        - "threads": the number of threads that `n_jobs=None` stands for.
        - "threading": what runs long jobs: "openmp", or cgnb's own "pool", as in a forked child. Short jobs always
          use the pool.

    Examples
    --------
    >>> import cgnb
    >>> info = cgnb.runtime_info()
    >>> info["isa"] in info["isas"], info["threads"] >= 1
    (True, True)
    """
    threading = "openmp" if openmp_is_usable() else "pool"
    return {"isa": ISA, "isas": list(ISAS), "threads": usable_cores(), "threading": threading}
