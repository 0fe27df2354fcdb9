# This file declares the base class of the live terms, which learn one row in place and score rows straight from their
# statistics. The class and its methods are documented in learner.pyx.

cimport numpy as cnp

from cgnb._runtime.layouts cimport Change
from cgnb._runtime.term cimport Term
from cgnb._runtime.tiles cimport Row


cdef class LiveTerm(Term):
    cdef cnp.ndarray class_weights
    cdef const double* weight   # (n_classes,): the data of `class_weights`, which the learner keeps up to date
    cdef double row_weight      # the sample weight that now counts as one row
    cdef double unit            # what a new row's weight is multiplied by: 1, unless the rows fade
    cdef Py_ssize_t stride      # the width, rounded up to whole vectors
    cdef Py_ssize_t size        # how many numbers its statistics hold

    cdef bint admits(self, const Row* cells, Change change) noexcept nogil
    cdef void commit(self, const Row* cells, Change change) noexcept nogil
    cdef bint add_carefully(self, const Row* cells, double* scores) noexcept nogil
