# Running a job's blocks on threads, OpenMP's or the pool's. jobs.pxd says what a job is, and how to write one.

from cpython.exc cimport PyErr_CheckSignals
from cpython.object cimport PyObject
from cython.parallel cimport prange

from cgnb._runtime.memory cimport Owner, free, malloc
from cgnb._runtime.pool cimport POOL_SIZE, Worker, hire_workers, share_task
from cgnb._runtime.system cimport atomic_load, atomic_replace
from cgnb._runtime.tiles cimport LINE, on_line

from numbers import Integral

cdef extern from *:
    """
    #ifdef _OPENMP
    #include <omp.h>
    #define openmp_threads() omp_get_max_threads()
    #else
    #define openmp_threads() 0
    #endif
    """
    int openmp_threads()


def check_n_jobs(n_jobs) -> None:
    """Raise an error unless `n_jobs` is valid. Small calls check it too, so that a mistake shows before a large one."""
    if n_jobs is None or (type(n_jobs) is int and n_jobs):
        return
    if isinstance(n_jobs, bool) or not isinstance(n_jobs, Integral) or n_jobs == 0:
        raise ValueError(f"n_jobs must be None or a non-zero integer, got {n_jobs!r}.")


def openmp_limit() -> int:
    """Return the calling thread's OpenMP limit, which threadpoolctl sets, or 0 in a build without OpenMP."""
    return openmp_threads()


cdef class Job(Owner):
    """This is the base class of all work that threads can share."""

    cdef Py_ssize_t do_block(self, Py_ssize_t index, Py_ssize_t slot, double* scratch) noexcept nogil:
        return DONE

    cdef Py_ssize_t reserve(self, Py_ssize_t wave, int threads) except -1:
        return wave

    cdef void fold(self, Py_ssize_t slot) noexcept nogil:
        pass

    def run(self, int threads, bint pooled) -> bool:
        """Run the blocks a wave at a time. Return False if one failed, at `failed_row` or after it.

        If `pooled`, the threads are those of pool.pxd, and otherwise OpenMP's.
        """
        cdef Py_ssize_t slot, count, each = 1 + <Py_ssize_t>(self.n_blocks * <double>WAVE_WORK / (self.work + 1))
        cdef Py_ssize_t wave = self.reserve(max(1, min(self.n_blocks, each * threads)), threads)
        self.outcomes = <Py_ssize_t*>self.allocate_zeros(wave * sizeof(Py_ssize_t))
        self.first_block, self.failed_row = 0, DONE
        while self.first_block < self.n_blocks:
            count = min(wave, self.n_blocks - self.first_block)
            run_wave(self, count, threads, pooled)
            PyErr_CheckSignals()
            for slot in range(count):
                if self.outcomes[slot] == OUT_OF_MEMORY:
                    raise MemoryError()
                if self.outcomes[slot] != DONE:
                    self.failed_row = self.outcomes[slot]
                    return False
                self.fold(slot)
            self.first_block += count
        return True


# A wave's threads each claim a run of its slots, do those blocks, and come back for more.
cdef struct Wave:
    PyObject* job
    long n_slots
    long n_claimed
    int threads

cdef Worker[POOL_SIZE] pool


cdef int run_wave(Job job, Py_ssize_t count, int threads, bint pooled) except -1:
    """Run the next `count` blocks on up to that many threads."""
    cdef Wave wave = Wave(<PyObject*>job, <long>count, 0, threads)
    cdef Worker* workers
    cdef int _thread
    if threads == 1 and job.work < BRIEF_WORK:
        run_blocks(&wave)
    elif threads == 1 or pooled:
        workers = hire_workers(pool, threads - 1) if threads > 1 else NULL
        with nogil:
            share_task(workers, run_blocks, &wave)
    else:
        for _thread in prange(threads, nogil=True, schedule="static", num_threads=threads):
            run_blocks(&wave)
    return 0


cdef void run_blocks(void* address) noexcept nogil:
    """Run blocks of the wave at that address until none is unclaimed, and record their outcomes.

    The first runs are long, so that two threads seldom fault on the same huge page. The last are short, so that the
    threads end together.
    """
    cdef Wave* wave = <Wave*>address
    cdef void* scratch = malloc((<Job>wave.job).scratch_bytes + 2 * LINE)
    cdef long slot, stop, start = 0
    while start < wave.n_slots:
        stop = start + 1 + (wave.n_slots - start - 1) // (2 * wave.threads - 1)
        if atomic_replace(&wave.n_claimed, start, stop):
            for slot in range(start, stop):
                run_block(<Job>wave.job, slot, scratch)
        start = atomic_load(&wave.n_claimed)
    free(scratch)


cdef inline void run_block(Job job, Py_ssize_t slot, void* scratch) noexcept nogil:
    """Run the block in that slot of the wave, and record its outcome. `scratch` is NULL if memory ran out."""
    job.outcomes[slot] = job.do_block(job.first_block + slot, slot, on_line(scratch)) if scratch else OUT_OF_MEMORY
