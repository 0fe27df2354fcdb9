"""How many threads a job gets, and who provides them: OpenMP, or cgnb itself where that is absent or unsafe."""

from __future__ import annotations

import os
from typing import TypedDict

from .cores import MAX_THREADS, openmp_is_usable, unbound_cores, usable_cores
from .dispatch import ISA, ISAS, compiled

# The least work, in rough nanoseconds, that repays one more thread.
OPENMP_WORK = 50_000
POOL_WORK = 250_000

check_n_jobs = compiled.check_n_jobs


def thread_count(n_jobs: int | None) -> int:
    if n_jobs is not None and n_jobs > 0:
        return min(int(n_jobs), MAX_THREADS)
    return max(1, usable_cores() + 1 + int(n_jobs or -1))


def _run_unbound(job: compiled.Job, threads: int, cores: set[int]) -> bool:
    """New threads inherit this one's cores, so it must not stay bound to one place while it starts them."""
    place = os.sched_getaffinity(0)
    try:
        os.sched_setaffinity(0, cores)
        return job.run(threads, True)
    finally:
        os.sched_setaffinity(0, place)


def run(job: compiled.Job, n_jobs: int | None) -> bool:
    """Run every block. False if one failed; `job.failed_row` then says where to look."""
    check_n_jobs(n_jobs)
    threads, pooled = 1, False
    if job.work >= 2 * OPENMP_WORK:
        pooled = not openmp_is_usable()
        worthwhile = int(job.work // (POOL_WORK if pooled else OPENMP_WORK))
        threads = max(1, min(thread_count(n_jobs), worthwhile, job.n_blocks))
    if pooled and threads > 1 and (cores := unbound_cores()):
        return _run_unbound(job, threads, cores)
    return job.run(threads, pooled)


class RuntimeInfo(TypedDict):
    isa: str
    isas: list[str]
    threads: int
    threading: str


def runtime_info() -> RuntimeInfo:
    """Say which kernels and threads cgnb uses in this process.

    Returns
    -------
    dict
        With these keys:

        - "isa": the instruction set of the kernels in use. The variable `CGNB_ISA` chooses another at import.
        - "isas": those that were built and that this CPU can run, slowest first.
        - "threads": the number of threads that `n_jobs=None` stands for.
        - "threading": "openmp", or "pool" where cgnb starts its own threads, as it does in a forked child.

    Examples
    --------
    >>> import cgnb
    >>> info = cgnb.runtime_info()
    >>> info["isa"] in info["isas"], info["threads"] >= 1
    (True, True)
    """
    threading = "openmp" if openmp_is_usable() else "pool"
    return {"isa": ISA, "isas": list(ISAS), "threads": usable_cores(), "threading": threading}
