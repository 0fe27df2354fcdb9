# This declares the base classes of the training jobs. training.pyx documents them.

cimport cython
cimport numpy as cnp

from cgnb._runtime.jobs cimport Job
from cgnb._runtime.labels cimport LabelCodes
from cgnb._runtime.rows cimport ROWS_AHEAD, Dense, Rows, Sparse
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
    cdef Py_ssize_t do_block(self, Py_ssize_t index, Py_ssize_t slot, double* scratch) noexcept nogil

    cdef inline double* partial(self, Py_ssize_t slot) noexcept nogil:
        """Return the partial result in that slot."""
        return on_line(cnp.PyArray_DATA(self.memory)) + slot * self.slot_size


# A piece is one block of a sparse matrix: the rows order[first:stop], which all belong to class k.
cdef struct Piece:
    Py_ssize_t k, first, stop
    double* totals      # where its rows are added: to the class's own totals, or else to a partial result
    bint is_partial
    double weight       # its rows' weight, once they have been added


cdef class SparseTraining(TrainingJob):
    cdef Sparse rows
    cdef Py_ssize_t* order  # These are the rows' numbers, by class and then ascending.
    cdef Piece* pieces  # The shape is (n_blocks,).
    cdef Py_ssize_t size  # One class's totals take this many doubles.
    cdef cnp.ndarray memory  # This holds the partial results.

    cdef int plan_pieces(self, cnp.ndarray totals, Py_ssize_t size) except -1
    cdef bint summarise(self, Piece* piece, double* scratch) noexcept nogil
    cdef void merge(self, double* totals, const double* partial) noexcept nogil

    cdef inline bint read_member(self, Py_ssize_t place, Row* row) noexcept nogil:
        """Read the row at that place in `order`."""
        return self.rows.read_row(self.order[place], self.order[min(place + ROWS_AHEAD, self.rows.n_rows - 1)], row)


cdef Py_ssize_t count_piece_rows(Sparse rows, Py_ssize_t size) noexcept
