# What the compiled forms of term share. Each is built from a term of cgnb/_terms, and never changes.

cimport numpy as cnp
from libc.stdint cimport uint64_t
from libc.string cimport memcpy

from cgnb._runtime.memory cimport Owner
from cgnb._runtime.prefetching cimport LOAD_STEPS, Prefetcher
from cgnb._runtime.rows cimport Dense, Rows
from cgnb._runtime.tiles cimport Row

cdef enum TransformKind:
    IDENTITY
    LOGARITHM
    BOX_COX
    THRESHOLD
    SHARE
    FLAG
    WHOLE_COUNT
    HOUR
    WEEKDAY
    MONTH
    IS_MISSING

cdef struct Transform:
    TransformKind kind
    double parameter
    double centre

cdef struct Range:      # outside which a clock's value is taken for a missing one
    double low, high    # both infinite for any other column

# Scores this far below zero have rounding errors near 1e-9: such rows are rescored as differences between classes.
cdef extern from *:
    const double FAR_SCORE "0x1p22"

cdef struct Work:       # one thread's scratch space
    Row row
    double* offsets     # what the row's scores start from
    double* cells       # one term's cells of the row
    double* row_scores  # n_classes, rounded up to GROUP
    double* own_scores  # twice that: a linked term's scores, and what `rescore` starts from
    double* scores      # n_classes x TILE, or x GROUP for one row
    double* linked      # n_classes x TILE, if a term has a link
    double* panel       # PANEL x TILE
    double* stage       # the same
    double* spare       # as much as a term's `tile_spare`

cdef struct Balance:    # gains and losses apart, so that overflow on both sides gives NaN and not a guess
    double gains
    double losses


# Settles most winners more cheaply than their scores can be computed.
cdef class Screen(Owner):
    # Returns a bit for each row that it cannot vouch for.
    cdef uint64_t winners(self, Dense rows, Py_ssize_t first, Py_ssize_t n, Work* work, double* out) noexcept nogil


# A form supplies `add_row`, `add_tile` and `vote`. A bad cell must leave no class with a finite score.
# Tiles and single rows add the same numbers in the same order, so their bits agree.
cdef class Term(Owner):
    cdef Py_ssize_t n_classes, width
    cdef Py_ssize_t padded      # n_classes, rounded up to GROUP
    cdef Py_ssize_t* columns    # NULL if they are all the model's, in order
    cdef Transform transform
    cdef Range* ranges          # of each column. NULL if none is a clock
    cdef bint skips_missing, sparse, joint
    cdef double* constants      # added to each class's score; the scorer folds them into its offsets
    cdef double limit           # a row whose best score is beyond this is rescored
    cdef double row_work
    cdef Py_ssize_t tile_spare
    cdef bint has_common        # whether `common_score` can be other than 0
    cdef bint linked, logarithmic_link
    cdef double largest_shortfall, link_weight
    cdef cnp.ndarray weights    # of each column

    cdef int keep_ranges(self, cnp.ndarray ranges) except -1
    cdef int set_constants(self, cnp.ndarray constants) except -1
    # From n x n_classes to n x padded.
    cdef int copy_entries(self, cnp.ndarray entries, Py_ssize_t n, double* table) except -1
    # This term's columns of a row, transformed.
    cdef Row cells_of(self, const Row* row, double* room) noexcept nogil
    # The same, but a clock keeps a value that is outside its range.
    cdef Row cells_to_learn(self, const Row* row, double* room) noexcept nogil
    # Up to PANEL of this term's columns from `col` on, transformed, TILE apart.
    cdef void load_panel(self, Dense rows, Py_ssize_t first, Py_ssize_t n, Py_ssize_t col, Py_ssize_t width,
                         double* stage, double* panel, Prefetcher* ahead=*) noexcept nogil
    # If this term's column j is a clock, make those of its n values missing that are outside its range.
    cdef void apply_range(self, Py_ssize_t j, double* values, Py_ssize_t n) noexcept nogil
    # Add to each class's score.
    cdef void add_row(self, const Row* cells, double* scores) noexcept nogil
    # Add to each class's run of TILE scores.
    cdef void add_tile(self, Dense rows, Py_ssize_t first, Py_ssize_t n, Work* work, double* scores) noexcept nogil
    # Write what each of up to PANEL columns adds, `padded` apart, give or take what all classes share.
    cdef void vote(self, Py_ssize_t col, Py_ssize_t width, const double* cells, double* scores) noexcept nogil
    # For a suspect row: add all but what `advantage` gives. False refuses the row.
    cdef bint add_carefully(self, const Row* cells, double* scores) noexcept nogil
    # What `add_carefully` left out of class k's score, less the rival's.
    cdef double advantage(self, const Row* cells, Py_ssize_t k, Py_ssize_t rival) noexcept nogil
    # What a whole row adds to every class alike. Only joint scores have it.
    cdef double common_score(self, const Row* row) noexcept nogil
    # For a model that has no other term.
    cdef Screen screen(self, const double* offsets, Rows rows)
    # Add the weighted link of one row's own scores. Each class's lie `stride` after the last's.
    cdef void link(self, const double* own, double* scores, Py_ssize_t stride) noexcept nogil

    cdef inline Py_ssize_t column(self, Py_ssize_t j) noexcept nogil:
        return j if self.columns == NULL else self.columns[j]

    cdef inline Py_ssize_t load_steps(self) noexcept nogil:
        """That `load_panel` takes of its prefetcher, for each column."""
        return LOAD_STEPS if self.columns == NULL else 0

    cdef inline void add_linked(self, const Row* cells, double* own, double* scores) noexcept nogil:
        memcpy(own, self.constants, 8 * self.padded)
        self.add_row(cells, own)
        self.link(own, scores, 1)


# A form that subtracts squares. Far from every class they round away the differences, so `advantage` gives those.
cdef class Squares(Term):
    cdef bint add_carefully(self, const Row* cells, double* scores) noexcept nogil


cdef inline void weigh(Balance* balance, double loss) noexcept nogil:
    if loss < 0:
        balance.gains -= loss
    else:
        balance.losses += loss
