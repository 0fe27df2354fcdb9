# This declares the base classes of the training jobs. training.pyx documents them.

cimport cython
cimport numpy as cnp

from cgnb._runtime.jobs cimport Job
from cgnb._runtime.labels cimport LabelCodes
from cgnb._runtime.rows cimport Dense, Rows, Sparse
from cgnb._runtime.tiles cimport Row, on_line


@cython.final
cdef class LabelledRows:
    cdef Rows rows
    cdef LabelCodes codes
    cdef cnp.ndarray weights
    cdef Py_ssize_t offset


cdef class TrainingJob(Job):
    cdef LabelCodes codes
    cdef object owned  # This keeps alive the arrays that the pointers point into.
    cdef readonly bint overflowed  # Merging two blocks' moments overflowed.
    cdef Py_ssize_t offset, n_classes
    cdef const double* weights  # These are the rows' weights, or NULL if all are 1.
    cdef double* total_weight  # The shape is (n_classes,).
    cdef double* total  # A subclass sets this, since it knows the shape.

    cdef inline double weight_of(self, Py_ssize_t i) noexcept nogil:
        return 1 if self.weights == NULL else self.weights[i]

    cdef inline const double* weights_from(self, Py_ssize_t i) noexcept nogil:
        """Return the weights from row i on, or NULL if all are 1."""
        return self.weights + i if self.weights != NULL else self.weights


cdef class DenseTraining(TrainingJob):
    cdef Dense rows
    cdef Py_ssize_t block_rows, tile_rows
    cdef Py_ssize_t stride  # This is the number of columns in a block, padded to whole SIMD vectors.
    cdef Py_ssize_t head  # The class weights take this many doubles at the start of a partial result.
    cdef Py_ssize_t slot_size  # A whole partial result takes this many doubles.
    cdef Py_ssize_t n_slabs  # If this is above 1, a block is instead `stride` columns of all the rows.
    cdef cnp.ndarray memory

    cdef void set_stride(self, Py_ssize_t stride) noexcept
    cdef void plan_blocks(self, Py_ssize_t sums, Py_ssize_t stored) noexcept
    cdef void plan_row_blocks(self, Py_ssize_t least_cells) noexcept
    cdef Py_ssize_t reserve(self, Py_ssize_t wave, int threads) except -1
    cdef bint summarise(self, Py_ssize_t first, Py_ssize_t stop, Py_ssize_t col, double* partial,
                        double* stage) noexcept nogil
    cdef Py_ssize_t block(self, Py_ssize_t index, Py_ssize_t slot, double* scratch) noexcept nogil

    cdef inline double* partial(self, Py_ssize_t slot) noexcept nogil:
        """Return the partial result in that slot."""
        return on_line(cnp.PyArray_DATA(self.memory)) + slot * self.slot_size


cdef class SparseTraining(TrainingJob):
    cdef Sparse rows
    cdef Py_ssize_t* starts  # Class k's rows are order[starts[k]:starts[k + 1]], in ascending order.
    cdef Py_ssize_t* order

    cdef inline bint read_member(self, Py_ssize_t place, Row* row) noexcept nogil:
        """Read the row at that place in `order`. A class's rows lie apart, so the next is fetched meanwhile."""
        self.rows.prefetch_row(self.order[min(place + 1, self.rows.n_rows - 1)])
        return self.rows.row(self.order[place], row)
