# Work cut into blocks whose bounds depend on the data's shape alone, so that threads cannot change a result.

cdef extern from *:
    """
    #ifdef _OPENMP
    #include <omp.h>
    #define openmp_threads() omp_get_max_threads()
    #else
    #define openmp_threads() 0
    #endif
    #if defined(_OPENMP) && _OPENMP >= 201511
    #define cores_of_places() (omp_get_num_places() ? omp_get_num_procs() : 0)
    #else
    #define cores_of_places() 0
    #endif
    """
    int openmp_threads()
    int cores_of_places()

cdef enum:
    DONE = -1            # what a block returns, unless it returns the row at which it failed
    OUT_OF_MEMORY = -2
    # Work is counted in rough nanoseconds of one core.
    BRIEF_WORK = 50000   # below this, keep the GIL: winning it back can take 5 ms
    WAVE_WORK = 50000000  # per thread between returns to Python, where Ctrl-C is noticed


def openmp_limit() -> int:
    """The calling thread's OpenMP limit, which threadpoolctl sets; 0 in a build without OpenMP."""
    return openmp_threads()


def openmp_cores() -> int:
    """The cores that the process had before OpenMP bound its first thread to one place; 0 if it binds none."""
    return cores_of_places()


cdef class Job:
    """Blocks run a wave at a time: `plan`, then `run` or `run_share`, then `collect`."""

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
            for slot in range(count):
                self.outcomes[slot] = self.block(first + slot, slot)
        else:
            self.run_share(first, count, 0, 1)

    def run_share(self, Py_ssize_t first, Py_ssize_t count, int thread, int threads) -> None:
        """One thread's part of a wave, for threads that Python owns."""
        cdef Py_ssize_t slot
        with nogil:
            for slot in range(count * thread // threads, count * (thread + 1) // threads):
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
