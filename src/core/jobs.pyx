# Running a job's blocks on threads, with OpenMP or without it. jobs.pxd says what a job is, and how to write one.

from cpython.exc cimport PyErr_CheckSignals
from cpython.object cimport PyObject
from cython.parallel cimport prange

from cgnb._runtime.memory cimport Owner, free, malloc
from cgnb._runtime.system cimport (PYTHREAD_INVALID_THREAD_ID, WAIT_LOCK, PyThread_acquire_lock, PyThread_free_lock,
                                   PyThread_release_lock, PyThread_start_new_thread, PyThread_type_lock, new_held_lock)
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

    cdef Py_ssize_t block(self, Py_ssize_t index, Py_ssize_t slot, double* scratch) noexcept nogil:
        return DONE

    cdef Py_ssize_t reserve(self, Py_ssize_t wave, int threads) except -1:
        return wave

    cdef void fold(self, Py_ssize_t slot) noexcept nogil:
        pass

    def run(self, int threads, bint pooled) -> bool:
        """Run the blocks a wave at a time. Return False if one failed, at `failed_row` or after it.

        If `pooled`, plain threads are used in place of OpenMP's.
        """
        cdef Py_ssize_t slot, count, each = 1 + <Py_ssize_t>(self.n_blocks * <double>WAVE_WORK / (self.work + 1))
        cdef Py_ssize_t wave = self.reserve(max(1, min(self.n_blocks, each * threads)), threads)
        self.outcomes = <Py_ssize_t*>self.zeroed(wave * sizeof(Py_ssize_t))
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


cdef int run_wave(Job job, Py_ssize_t count, int threads, bint pooled) except -1:
    """Run the next `count` blocks on that many threads."""
    cdef Py_ssize_t slot
    if threads > 1 and pooled:
        run_without_openmp(job, count, threads)
    elif threads > 1:
        # The guided schedule gives each thread long runs, so that two seldom fault on the same huge page.
        for slot in prange(count, nogil=True, schedule="guided", num_threads=threads):
            run_slots(job, slot, slot + 1)
    elif job.work < BRIEF_WORK:
        run_slots(job, 0, count)
    else:
        with nogil:
            run_slots(job, 0, count)
    return 0


cdef void run_slots(Job job, Py_ssize_t start, Py_ssize_t stop) noexcept nogil:
    """Run the wave's blocks from `start` up to `stop` on this thread, and record their outcomes."""
    cdef void* scratch = malloc(job.scratch_bytes + 2 * LINE)
    cdef Py_ssize_t slot
    for slot in range(start, stop):
        job.outcomes[slot] = job.block(job.first_block + slot, slot, on_line(scratch)) if scratch else OUT_OF_MEMORY
    free(scratch)


# A portion is one thread's part of a wave, where OpenMP does not provide the threads.
cdef struct Portion:
    PyObject* job
    Py_ssize_t start, stop
    PyThread_type_lock busy  # This is held until the portion is done. It is NULL if no thread was started.


cdef void run_portion(void* argument) noexcept nogil:
    """Run a portion's blocks, and then release its lock."""
    cdef Portion* portion = <Portion*>argument
    run_slots(<Job>portion.job, portion.start, portion.stop)
    if portion.busy != NULL:
        PyThread_release_lock(portion.busy)


cdef int run_without_openmp(Job job, Py_ssize_t count, int threads) except -1:
    """Run a wave on threads that end with it, so that neither a fork nor Python's shutdown can break them."""
    cdef Owner memory = Owner()
    cdef Portion* portions = <Portion*>memory.zeroed(threads * sizeof(Portion))
    cdef PyThread_type_lock busy
    cdef int thread
    for thread in range(threads):
        busy = new_held_lock() if thread > 0 else NULL
        portions[thread] = Portion(<PyObject*>job, count * thread // threads, count * (thread + 1) // threads, busy)
        if busy != NULL and PyThread_start_new_thread(run_portion, portions + thread) == PYTHREAD_INVALID_THREAD_ID:
            PyThread_free_lock(busy)
            portions[thread].busy = NULL
    with nogil:
        for thread in range(threads):
            if portions[thread].busy == NULL:  # This is the caller's portion, or the system refused it a thread.
                run_portion(portions + thread)
            else:
                PyThread_acquire_lock(portions[thread].busy, WAIT_LOCK)
                PyThread_free_lock(portions[thread].busy)
    return 0
