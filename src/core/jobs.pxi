# Work cut into blocks whose bounds depend on the data's shape alone, so that threads cannot change a result.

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

cdef enum:
    DONE = -1            # what a block returns, unless it returns the row at which it failed
    OUT_OF_MEMORY = -2
    # Work is counted in rough nanoseconds of one core.
    BRIEF_WORK = 50000   # below this, keep the GIL: winning it back can take 5 ms
    WAVE_WORK = 50000000  # per thread between returns to Python, where Ctrl-C is noticed


def check_n_jobs(n_jobs) -> None:
    """Every call checks it, however small, so that a bad value does not wait for the first large one."""
    if n_jobs is None or (type(n_jobs) is int and n_jobs):
        return
    if isinstance(n_jobs, bool) or not isinstance(n_jobs, Integral) or n_jobs == 0:
        raise ValueError(f"n_jobs must be None or a non-zero integer, got {n_jobs!r}.")


def openmp_limit() -> int:
    """The calling thread's OpenMP limit, which threadpoolctl sets; 0 in a build without OpenMP."""
    return openmp_threads()


cdef struct Share:  # one thread's part of a wave, where OpenMP does not provide the threads
    PyObject* job
    Py_ssize_t first, start, stop
    PyThread_type_lock busy  # held until the share is done; NULL if no thread was started for it


cdef void run_share(void* argument) noexcept nogil:
    cdef Share* share = <Share*>argument
    (<Job>share.job).run_slots(share.first, share.start, share.stop)
    if share.busy != NULL:
        PyThread_release_lock(share.busy)


cdef void start_thread(Share* share) noexcept:
    share.busy = new_held_lock()
    if share.busy != NULL and PyThread_start_new_thread(run_share, share) == PYTHREAD_INVALID_THREAD_ID:
        PyThread_free_lock(share.busy)
        share.busy = NULL


cdef class Job:
    """Blocks run a wave at a time: `plan`, then `run` or `run_without_openmp`, then `collect`."""

    cdef readonly Py_ssize_t n_blocks, failed_row
    cdef readonly double work
    cdef Py_ssize_t* outcomes

    def __dealloc__(self):
        free(self.outcomes)

    cdef Py_ssize_t block(self, Py_ssize_t index, Py_ssize_t slot) noexcept nogil:
        """Do one block. `slot` is its place in the wave."""
        return DONE

    cdef Py_ssize_t reserve(self, Py_ssize_t wave, int threads) except -1:
        """Make room for the partial results of at most `wave` blocks, and say how many."""
        return wave

    cdef void fold(self, Py_ssize_t slot) noexcept nogil:
        """Add a block's partial result to the total."""

    def plan(self, int threads) -> int:
        """The number of blocks in a wave."""
        cdef Py_ssize_t each = 1 + <Py_ssize_t>(self.n_blocks * <double>WAVE_WORK / (self.work + 1))
        cdef Py_ssize_t wave = self.reserve(max(1, min(self.n_blocks, each * threads)), threads)
        self.outcomes = <Py_ssize_t*>zeroed(wave * sizeof(Py_ssize_t))
        self.failed_row = DONE
        return wave

    def run(self, Py_ssize_t first, Py_ssize_t count, int threads) -> None:
        cdef Py_ssize_t slot
        if threads > 1:
            # Guided gives each thread long runs, so that two seldom fault on the same huge page.
            for slot in prange(count, nogil=True, schedule="guided", num_threads=threads):
                self.outcomes[slot] = self.block(first + slot, slot)
        elif self.work < BRIEF_WORK:
            self.run_slots(first, 0, count)
        else:
            with nogil:
                self.run_slots(first, 0, count)

    def run_without_openmp(self, Py_ssize_t first, Py_ssize_t count, int threads) -> None:
        """On threads that end with the wave, so that a fork or Python's shutdown finds nothing of them to break."""
        cdef Share* shares = <Share*>zeroed(threads * sizeof(Share))
        cdef int thread
        for thread in range(threads):
            shares[thread].job, shares[thread].first = <PyObject*>self, first
            shares[thread].start, shares[thread].stop = count * thread // threads, count * (thread + 1) // threads
            if thread > 0:
                start_thread(&shares[thread])
        with nogil:
            for thread in range(threads):
                if shares[thread].busy == NULL:  # this thread's own share, or one that the system refused a thread
                    run_share(&shares[thread])
                else:
                    PyThread_acquire_lock(shares[thread].busy, WAIT_LOCK)
                    PyThread_free_lock(shares[thread].busy)
        free(shares)

    cdef void run_slots(self, Py_ssize_t first, Py_ssize_t start, Py_ssize_t stop) noexcept nogil:
        cdef Py_ssize_t slot
        for slot in range(start, stop):
            self.outcomes[slot] = self.block(first + slot, slot)

    def collect(self, Py_ssize_t count) -> bool:
        """Fold the wave in block order. False if a block failed, at `failed_row` or after it."""
        cdef Py_ssize_t slot
        for slot in range(count):
            if self.outcomes[slot] == OUT_OF_MEMORY:
                raise MemoryError()
            if self.outcomes[slot] != DONE:
                self.failed_row = self.outcomes[slot]
                return False
            self.fold(slot)
        return True
