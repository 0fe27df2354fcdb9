# A job is work that is cut into blocks, which threads share.
#
# The blocks' bounds depend only on the data's shape, and their results are added in order, so the number of threads
# cannot change an answer. Blocks run in waves, between which Python can notice Ctrl-C.

from cgnb._runtime.memory cimport Owner

cdef enum:
    # A block returns one of these two, or else the row at which it failed.
    DONE = -1
    OUT_OF_MEMORY = -2
    # Work is counted in rough nanoseconds of one core. Below this, the GIL is kept: winning it back can take 5 ms.
    BRIEF_WORK = 50000
    # Each thread works for this long, 50 ms, in a wave, so that Ctrl-C seems to act at once.
    WAVE_WORK = 50000000


# A subclass sets `n_blocks`, `work` and `scratch_bytes`, and supplies `do_block`. `run` drives them all.
cdef class Job(Owner):
    cdef readonly Py_ssize_t n_blocks, failed_row
    cdef readonly double work
    cdef Py_ssize_t scratch_bytes   # the scratch space that one block needs
    cdef Py_ssize_t first_block     # the first block of the wave that is running
    cdef Py_ssize_t* outcomes       # what each block of that wave returned

    # Do one block. `slot` is its place in the wave. `scratch` starts on a cache line, and is not zeroed.
    cdef Py_ssize_t do_block(self, Py_ssize_t index, Py_ssize_t slot, double* scratch) noexcept nogil
    # Make room for the partial results of at most `wave` blocks, and return how many there is room for.
    cdef Py_ssize_t reserve(self, Py_ssize_t wave, int threads) except -1
    # Add a block's partial result to the total. Blocks come in order.
    cdef void fold(self, Py_ssize_t slot) noexcept nogil
