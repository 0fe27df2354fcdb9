# The scorer, and the job that predicts a table.

cimport cython
cimport numpy as cnp
from libc.stdint cimport int32_t

from cgnb._runtime.cells cimport RowCoder
from cgnb._runtime.jobs cimport Job
from cgnb._runtime.loops cimport LABELS, LOG_TOTAL, Output
from cgnb._runtime.memory cimport Owner
from cgnb._runtime.rows cimport Dense, Rows
from cgnb._runtime.term cimport Screen, Term, Work
from cgnb._runtime.tiles cimport GROUP, Column, Row, ceil_div, round_up

cdef enum:
    NO_WINNER = -1          # the row is refused
    STACK_DOUBLES = 1024    # a one-row call that needs no more allocates nothing


# Its scores lead to the posterior, or with `joint` are the log densities themselves.
cdef class TermSum(Owner):
    cdef readonly Py_ssize_t n_classes, n_features
    cdef Py_ssize_t padded      # n_classes, rounded up to GROUP
    cdef tuple owned
    cdef void** terms
    cdef Py_ssize_t n_terms
    cdef double* log_priors     # also the scores of a row that is impossible in every class
    cdef double* offsets        # those, and the terms' constants
    cdef double limit           # a row whose best score is beyond this goes to `rescore`
    cdef double row_work
    cdef Py_ssize_t tile_spare, widest
    cdef Py_ssize_t tile_bytes  # of scratch space, for `equip`
    cdef bint sparse, joint
    cdef bint has_common, linked    # whether any term has, or is

    cdef int enlist(self, Term term) except -1
    cdef int check_suits(self, Rows rows, cnp.ndarray out=*, Py_ssize_t offset=*) except -1
    cdef double work_for(self, Rows rows) noexcept
    # Lay out `tile_bytes` of scratch space for n_rows.
    cdef void equip(self, Work* work, double* scratch, Py_ssize_t n_rows) noexcept nogil
    cdef double common_score(self, const Row* row) noexcept nogil
    # From work.row to work.row_scores.
    cdef void score_row(self, Work* work) noexcept nogil
    cdef void score_sparse_tile(self, Rows rows, Py_ssize_t first, Py_ssize_t n, Work* work) noexcept nogil
    cdef void score_tile(self, Dense rows, Py_ssize_t first, Py_ssize_t n, Work* work) noexcept nogil
    # Class k's score less the rival's.
    cdef double advantage(self, Work* work, const double* starts, Py_ssize_t k, Py_ssize_t rival) noexcept nogil
    # Score a suspect row again, with care. False refuses it.
    cdef bint rescore(self, Work* work) noexcept nogil
    cdef Screen screen(self, Rows rows)

    cdef inline Py_ssize_t row_doubles(self, Py_ssize_t n_cells) noexcept nogil:
        return round_up(n_cells + ceil_div(n_cells, 2) + min(n_cells, self.widest), GROUP) + 4 * self.padded

    cdef inline void lay_out(self, double* memory, Py_ssize_t n_cells, Work* work) noexcept nogil:
        work.row.values, work.row.count, work.cells = memory, n_cells, memory + n_cells
        work.row.columns = <int32_t*>(work.cells + min(n_cells, self.widest))
        work.scores = memory + self.row_doubles(n_cells)
        work.row_scores = work.scores - self.padded
        work.own_scores = work.row_scores - 2 * self.padded  # after room for one row's own offsets
        work.offsets = self.offsets

    cdef inline void add_common_score(self, const Row* row, double* scores, Py_ssize_t stride) noexcept nogil:
        cdef double common = self.common_score(row)
        cdef Py_ssize_t k
        for k in range(self.n_classes):
            scores[k * stride] += common


# An immutable model, which knows its labels and how its caller writes a row.
@cython.final
cdef class Scorer(TermSum):
    cdef bint takes_rows        # whether the caller's own rows can be scored, with no step before
    cdef cnp.ndarray labels     # fixed-size items, copied into the output
    cdef list plain_labels
    cdef object keys            # of a row that is a dict, in order; None if they repeat
    cdef public tuple targets   # keys that such a row may also have
    cdef public RowCoder coder  # None if a row holds only numbers
    cdef public tuple texts     # for each column of free text: its place, Vocabulary, table and weight. Or None
    cdef public object threshold    # that cells are compared with, if a narrower float would round it
    cdef bint takes_sparse, absent_zeros
    cdef dict places            # with `absent_zeros`, each name's column; None if the keys are column numbers

    cdef int equip_one(self, Py_ssize_t n_cells, double* stack, void** heap, Work* work) except -1
    # Put it in work.row, and say what became of it. `stack` has STACK_DOUBLES, and the caller frees heap[0].
    cdef int read_one(self, x, double* stack, void** heap, Work* work) except -1
    # Add the votes of a row's free text to work.offsets. False unless each is a string or None.
    cdef bint read_texts(self, cells, Work* work) except -1
    # False for narrow floats that may hold the rounded threshold: in their own precision it is not above.
    cdef bint compares_alike(self, x) except -1
    # None if it has a key that it may not. An absent key is a missing value, which the terms refuse unless they skip missing values.
    cdef list cells_by_name(self, dict row)
    cdef int read_sparse(self, tuple entries, double* stack, void** heap, Work* work) except -1
    # Score work.row into work.row_scores. Returns the winner, or NO_WINNER to refuse the row.
    cdef Py_ssize_t row_winner(self, Work* work) noexcept nogil
    # The same bits as the row would get in a tile.
    cdef bint predict_row(self, Work* work, Output output, char* out) noexcept nogil
    # A plain row's label, or its probabilities by label. None leaves the row to the Python layer.
    cpdef predict_one(self, x, bint proba)
    cpdef cnp.ndarray allocate(self, Py_ssize_t n, int output)
    # That row and the next, which lie `down` bytes apart, one by one.
    cdef bint predict_few(self, Column row, Py_ssize_t n, Py_ssize_t down, Output output, char* out) except -1
    # Predict rows[first:stop] into out[first:stop], with `tile_bytes` of scratch. Returns what a block does.
    cdef Py_ssize_t predict_rows(self, Rows rows, Py_ssize_t first, Py_ssize_t stop, Screen screen, Output output,
                                 char* out, double* scratch) noexcept nogil
    # False if the tile has to be scored in full.
    cdef bint screen_tile(self, Screen screen, Dense rows, Py_ssize_t first, Py_ssize_t n, Work* work,
                          char* out) noexcept nogil
    # Sound scores in work.scores, and each row's best and winner. Returns what a block does.
    cdef Py_ssize_t settle_tile(self, Rows rows, Py_ssize_t first, Py_ssize_t n, Work* work, double* best,
                                double* winners) noexcept nogil
    cdef Py_ssize_t predict_tile(self, Rows rows, Py_ssize_t first, Py_ssize_t n, Work* work, Output output,
                                 char* out) noexcept nogil

    cdef inline Py_ssize_t first_best(self, const double* scores) noexcept nogil:
        cdef Py_ssize_t k, winner = 0
        for k in range(1, self.n_classes):
            winner = k if scores[k] > scores[winner] else winner
        return winner

    cdef inline Py_ssize_t bytes_in_row(self, Output output) noexcept nogil:
        if output == LABELS:
            return cnp.PyArray_ITEMSIZE(self.labels)
        return 8 if output == LOG_TOTAL else 8 * self.n_classes


# A block is a run of rows, in whole tiles. A subclass calls `cut`, and supplies `do_rows`.
cdef class RowJob(Job):
    cdef Rows rows
    cdef Py_ssize_t block_rows

    cdef void cut(self, Rows rows, double work, Py_ssize_t scratch_bytes) noexcept
    # Returns what a block does.
    cdef Py_ssize_t do_rows(self, Py_ssize_t first, Py_ssize_t stop, Py_ssize_t slot, double* scratch) noexcept nogil
    cdef Py_ssize_t block(self, Py_ssize_t index, Py_ssize_t slot, double* scratch) noexcept nogil
