# Learning one row in place. A live term holds a private copy of some statistics, and scores a row straight from them,
# so nothing is rebuilt between rows. It takes only the ordinary cases: the general merge decides all the others.

cimport numpy as cnp

from cgnb._runtime.layouts cimport Change
from cgnb._runtime.term cimport Term
from cgnb._runtime.tiles cimport Row


# A form supplies `admits`, `commit` and `add_row`. A NaN score declines the row.
cdef class LiveTerm(Term):
    cdef cnp.ndarray class_weights
    cdef const double* weight   # of each class, as it stands
    cdef double row_weight      # that counts as one row, as it stands
    cdef Py_ssize_t stride       # the width, in whole vectors
    cdef Py_ssize_t size        # of its statistics

    # Whether `commit` can follow. Nothing that a score depends on changes.
    cdef bint admits(self, const Row* cells, Change change) noexcept nogil
    # Called just before the class's weight changes.
    cdef void commit(self, const Row* cells, Change change) noexcept nogil
    cdef bint add_carefully(self, const Row* cells, double* scores) noexcept nogil
