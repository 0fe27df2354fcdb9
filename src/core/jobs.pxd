# Work cut into blocks whose bounds depend on the data's shape alone, so that threads cannot change a result.

from cgnb._runtime.memory cimport Owner

cdef enum:
    DONE = -1            # what a block returns, unless it returns the row at which it failed
    OUT_OF_MEMORY = -2
    # Work is counted in rough nanoseconds of one core.
    BRIEF_WORK = 50000   # below this, keep the GIL: winning it back can take 5 ms
    WAVE_WORK = 50000000  # per thread between returns to Python, where Ctrl-C is noticed


# A subclass sets `n_blocks`, `work` and `scratch_bytes`, and supplies `block`. `run` drives them all.
cdef class Job(Owner):
    cdef readonly Py_ssize_t n_blocks, failed_row
    cdef readonly double work
    cdef Py_ssize_t scratch_bytes   # that a block needs for itself
    cdef Py_ssize_t first_block     # of the wave that is running
    cdef Py_ssize_t* outcomes       # of that wave

    # Do one block. `slot` is its place in the wave. `scratch` starts on a cache line, and is not zeroed.
    cdef Py_ssize_t block(self, Py_ssize_t index, Py_ssize_t slot, double* scratch) noexcept nogil
    # Make room for the partial results of at most `wave` blocks, and say how many.
    cdef Py_ssize_t reserve(self, Py_ssize_t wave, int threads) except -1
    # Add a block's partial result to the total. Blocks come in order.
    cdef void fold(self, Py_ssize_t slot) noexcept nogil
