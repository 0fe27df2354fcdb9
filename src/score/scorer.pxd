# This file declares the scorer, which sums a model's terms, and the base class of the jobs that work on blocks of rows.
# The classes and their methods are documented in scorer.pyx.

cimport cython
cimport numpy as cnp
from libc.stdint cimport int32_t

from cgnb._runtime.cells cimport RowCoder
from cgnb._runtime.jobs cimport Job
from cgnb._runtime.loops cimport LABELS, LOG_TOTAL, Output
from cgnb._runtime.memory cimport Owner
from cgnb._runtime.rows cimport Dense, Rows, Sparse
from cgnb._runtime.term cimport Screen, Term, Workspace
from cgnb._runtime.tiles cimport GROUP, Column, Row, ceil_div, round_up

cdef enum:
    NO_WINNER = -1          # This stands in for the winning class of a row that is refused.
    STACK_DOUBLES = 1024    # One row's scratch space is on the stack if it fits in 8 KB, which any thread can spare.


cdef class TermSum(Owner):
    cdef readonly Py_ssize_t n_classes, n_features
    cdef Py_ssize_t padded      # n_classes, rounded up to a multiple of GROUP
    cdef tuple owned            # the terms, which this keeps alive
    cdef void** terms           # (n_terms,): the same terms, for use without the GIL
    cdef Py_ssize_t n_terms
    cdef double* log_priors     # (padded,): also the scores of a row that is impossible in every class
    cdef double* offsets        # (padded,): the log priors plus the terms' constants
    cdef double limit           # A row goes to `rescore` if the size of its best score exceeds this.
    cdef double row_work        # the estimated cost of one row, in the units of `Job.work`
    cdef Py_ssize_t tile_spare  # the largest `tile_spare` of any term
    cdef Py_ssize_t widest      # the largest number of columns in any term
    cdef Py_ssize_t tile_bytes  # the size of the scratch space that `lay_out_tile` needs
    cdef bint sparse, joint     # as in `Term`
    cdef readonly bint needs_distinct   # whether a sparse row must have no column twice
    cdef readonly bint needs_order      # whether its entries must also be in column order
    cdef bint has_common        # whether any term has a common score
    cdef bint linked            # whether any term has a link

    cdef int add_term(self, Term term) except -1
    cdef int check_rows(self, Rows rows, cnp.ndarray out=*, Py_ssize_t offset=*) except -1
    cdef double estimate_work(self, Rows rows) noexcept
    cdef void lay_out_tile(self, Workspace* work, double* scratch, Py_ssize_t n_rows) noexcept nogil
    cdef double common_score(self, const Row* row) noexcept nogil
    cdef void score_row(self, Workspace* work) noexcept nogil
    cdef void score_sparse_tile(self, Sparse rows, Py_ssize_t first, Py_ssize_t n, Workspace* work) noexcept nogil
    cdef void score_tile(self, Dense rows, Py_ssize_t first, Py_ssize_t n, Workspace* work) noexcept nogil
    cdef double advantage(self, Workspace* work, const double* starts, Py_ssize_t k, Py_ssize_t rival) noexcept nogil
    cdef bint rescore(self, Workspace* work) noexcept nogil
    cdef Screen screen(self, Rows rows)

    cdef inline Py_ssize_t row_doubles(self, Py_ssize_t n_cells) noexcept nogil:
        """Return how many doubles `lay_out_row` uses before `work.scores`, for a row of n_cells."""
        cdef Py_ssize_t index_doubles = ceil_div(n_cells, 2)  # Column indices are int32.
        cdef Py_ssize_t term_cells = min(n_cells, self.widest)
        return round_up(n_cells + index_doubles + term_cells, GROUP) + 4 * self.padded

    cdef inline void lay_out_row(self, double* memory, Py_ssize_t n_cells, Workspace* work) noexcept nogil:
        """Point the fields of `work` that one row needs into `memory`."""
        work.row.values = memory
        work.row.count = n_cells
        work.cells = memory + n_cells
        work.row.columns = <int32_t*>(work.cells + min(n_cells, self.widest))
        work.scores = memory + self.row_doubles(n_cells)
        work.row_scores = work.scores - self.padded
        work.partial_scores = work.row_scores - self.padded
        work.own_scores = work.partial_scores - self.padded
        work.row_offsets = work.own_scores - self.padded
        work.offsets = self.offsets

    cdef inline void add_common_score(self, const Row* row, double* scores, Py_ssize_t stride) noexcept nogil:
        """Add the row's common score to each class's score. The classes lie `stride` apart."""
        cdef double common = self.common_score(row)
        cdef Py_ssize_t k
        for k in range(self.n_classes):
            scores[k * stride] += common


@cython.final
cdef class Scorer(TermSum):
    cdef bint takes_rows        # whether a row of numbers can be scored as it is, with no encoding first
    cdef cnp.ndarray labels     # (n_classes,): fixed-size items, which are copied into the output
    cdef list plain_labels      # the same labels as Python objects
    cdef object keys            # each column's key in a row that is a dict, or None if the keys repeat
    cdef public tuple targets   # the target's names, which such a row may also have as keys
    cdef public RowCoder coder  # encodes a row of raw cells; None if rows hold only numbers
    cdef public tuple texts     # (column, Vocabulary, table, weight) for each column of free text, or None
    cdef public object threshold    # the binarizing threshold, if float32 or float16 would round it
    cdef bint takes_sparse      # whether a row may be a sparse matrix
    cdef bint absent_zeros      # whether a key that a dict lacks means 0, rather than a missing value
    cdef dict places            # with `absent_zeros`, each key's column; None if the keys are column numbers

    cdef int allocate_row(self, Py_ssize_t n_cells, double* stack, void** heap, Workspace* work) except -1
    cdef int read_one(self, x, double* stack, void** heap, Workspace* work) except -1
    cdef bint read_texts(self, cells, Workspace* work) except -1
    cdef bint compares_alike(self, x) except -1
    cdef list cells_by_name(self, dict row)
    cdef int read_sparse(self, tuple entries, double* stack, void** heap, Workspace* work) except -1
    cdef Py_ssize_t find_row_winner(self, Workspace* work) noexcept nogil
    cdef bint predict_row(self, Workspace* work, Output output, char* out) noexcept nogil
    cpdef predict_one(self, x, bint proba)
    cpdef cnp.ndarray allocate(self, Py_ssize_t n, int output)
    cdef bint predict_few(self, Column row, Py_ssize_t n, Py_ssize_t row_stride, Output output, char* out) except -1
    cdef Py_ssize_t predict_rows(self, Rows rows, Py_ssize_t first, Py_ssize_t stop, Screen screen, Output output,
                                 char* out, double* scratch) noexcept nogil
    cdef bint screen_tile(self, Screen screen, Dense rows, Py_ssize_t first, Py_ssize_t n, Workspace* work,
                          char* out) noexcept nogil
    cdef Py_ssize_t score_and_check_tile(self, Rows rows, Py_ssize_t first, Py_ssize_t n, Workspace* work, double* best,
                                         double* winners) noexcept nogil
    cdef Py_ssize_t predict_tile(self, Rows rows, Py_ssize_t first, Py_ssize_t n, Workspace* work, Output output,
                                 char* out) noexcept nogil

    cdef inline Py_ssize_t argmax(self, const double* scores) noexcept nogil:
        """Return the class with the highest score, and the first one in a tie."""
        cdef Py_ssize_t k, winner = 0
        for k in range(1, self.n_classes):
            winner = k if scores[k] > scores[winner] else winner
        return winner

    cdef inline Py_ssize_t bytes_in_row(self, Output output) noexcept nogil:
        """Return the size of one row of that output."""
        if output == LABELS:
            return cnp.PyArray_ITEMSIZE(self.labels)
        return 8 if output == LOG_TOTAL else 8 * self.n_classes


cdef class RowJob(Job):
    cdef Rows rows
    cdef Py_ssize_t block_rows

    cdef void split_rows(self, Rows rows, double work, Py_ssize_t scratch_bytes) noexcept
    cdef Py_ssize_t do_rows(self, Py_ssize_t first, Py_ssize_t stop, Py_ssize_t slot, double* scratch) noexcept nogil
    cdef Py_ssize_t do_block(self, Py_ssize_t index, Py_ssize_t slot, double* scratch) noexcept nogil
