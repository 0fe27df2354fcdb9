# What the training jobs share: labels and weights, and the two ways of cutting a table into blocks.

cimport numpy as cnp

from cgnb._runtime.jobs cimport Job
from cgnb._runtime.labels cimport LabelCodes
from cgnb._runtime.rows cimport Dense, Sparse
from cgnb._runtime.tiles cimport Row, on_line


# Adds the statistics of `rows`, whose labels and weights start at `offset`, to `weight` and `totals`.
cdef class TrainingJob(Job):
    cdef LabelCodes codes
    cdef object owned
    cdef readonly bint overflowed   # in merging two blocks' moments
    cdef Py_ssize_t offset, n_classes
    cdef const double* weights  # NULL: all 1
    cdef double* total_weight   # of each class
    cdef double* total          # a subclass finds it, since it knows the shape

    cdef inline double weight_of(self, Py_ssize_t i) noexcept nogil:
        return 1 if self.weights == NULL else self.weights[i]

    cdef inline const double* weights_from(self, Py_ssize_t i) noexcept nogil:
        return self.weights + i if self.weights != NULL else self.weights


# A block is a run of rows. Its partial result is each class's weight and then, from `head`, each class's sums.
cdef class DenseTraining(TrainingJob):
    cdef Dense rows
    cdef Py_ssize_t block_rows, tile_rows, stride, head, slot_size
    cdef Py_ssize_t n_slabs     # above 1, a block is instead `stride` columns of all the rows
    cdef cnp.ndarray memory

    cdef void set_stride(self, Py_ssize_t stride) noexcept
    # Each class has that many sums, which with their padding take `stored` doubles.
    cdef void cut(self, Py_ssize_t sums, Py_ssize_t stored) noexcept
    cdef void cut_rows(self, Py_ssize_t least_cells) noexcept
    cdef Py_ssize_t reserve(self, Py_ssize_t wave, int threads) except -1
    # False if those rows hold a bad cell, or their sums overflow.
    cdef bint summarise(self, Py_ssize_t first, Py_ssize_t stop, Py_ssize_t col, double* partial,
                        double* stage) noexcept nogil
    cdef Py_ssize_t block(self, Py_ssize_t index, Py_ssize_t slot, double* scratch) noexcept nogil

    cdef inline double* partial(self, Py_ssize_t slot) noexcept nogil:
        return on_line(cnp.PyArray_DATA(self.memory)) + slot * self.slot_size


# A block is one class, so its sums stay in cache and there is nothing to fold.
cdef class SparseTraining(TrainingJob):
    cdef Sparse rows
    cdef Py_ssize_t* starts     # class k's rows are order[starts[k]:starts[k + 1]], ascending
    cdef Py_ssize_t* order

    cdef inline bint member(self, Py_ssize_t place, Row* row) noexcept nogil:
        """Read the row at that place in `order`. A class's rows lie apart, so the next is fetched meanwhile."""
        self.rows.prefetch_row(self.order[min(place + 1, self.rows.n_rows - 1)])
        return self.rows.row(self.order[place], row)
