# This file declares the base class of the compiled terms, and the scratch space in which they score rows.
#
# A term computes each class's log-likelihood of some columns. It is built from a term of cgnb/_terms, and does not
# change afterwards. The methods are documented in term.pyx.

cimport numpy as cnp
from libc.stdint cimport uint64_t
from libc.string cimport memcpy

from cgnb._runtime.memory cimport Owner
from cgnb._runtime.prefetching cimport LOAD_STEPS, Prefetcher
from cgnb._runtime.rows cimport Dense, Rows, Sparse
from cgnb._runtime.tiles cimport GROUP, Row, on_line

# cgnb/_terms/transforms.py defines these transforms and their parameters.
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

# A clock is a column that rises with time. A value outside the range seen in training is scored as a missing value.
# For any other column, both ends are infinite.
cdef struct Range:
    double low
    double high

# A float64 score of -2^22 has a rounding error near 1e-9. A row whose best score is lower is scored again, as
# differences between classes.
cdef extern from *:
    const double FAR_SCORE "0x1p22"

# This is one thread's scratch space. A tile is TILE rows, and a panel is up to PANEL columns of a tile.
cdef struct Workspace:
    Row row             # the row that is being scored
    double* offsets     # (padded,): what the row's scores start from
    double* cells       # one term's transformed cells of the row
    double* row_scores  # (padded,): the row's scores
    double* own_scores  # (padded,): a linked term's scores of the row, before its link
    double* partial_scores  # (padded,): the scores that `rescore` starts from
    double* row_offsets     # (padded,): the offsets plus the votes of the row's free text
    double* scores      # (padded, TILE) for a tile, or (padded, lanes) for one row
    double* linked      # (padded, TILE): a linked term's scores of the tile, if there is such a term
    double* panel       # (PANEL, TILE): the cells of a panel
    double* stage       # (PANEL, TILE): where cells are converted on their way to the panel
    double* spare       # as many doubles as the largest `tile_spare` of any term

# Gains and losses are summed apart, so that an overflow in both gives NaN and not an arbitrary winner.
cdef struct Balance:
    double gains
    double losses


cdef class Screen(Owner):
    cdef uint64_t find_winners(self, Dense rows, Py_ssize_t first, Py_ssize_t n, Workspace* work,
                               double* out) noexcept nogil


cdef class Term(Owner):
    cdef Py_ssize_t n_classes
    cdef Py_ssize_t width       # the number of this term's columns
    cdef Py_ssize_t padded      # n_classes, rounded up to a multiple of GROUP
    cdef Py_ssize_t* columns    # (width,): their indices, or NULL if they are all the model's columns, in order
    cdef Transform transform
    cdef Range* ranges          # (width,), or NULL if no column is a clock
    cdef bint skips_missing     # whether NaN is a missing value, rather than an error
    cdef bint sparse            # whether rows come as their stored entries
    cdef bint adds_duplicates   # whether two entries of a sparse row in one column score as their sum would
    cdef bint needs_order       # whether a sparse row's entries must be in column order
    cdef bint joint             # whether scores must be true log densities, with nothing common to the classes dropped
    cdef double* constants      # (padded,): added to each class's score, by way of the scorer's offsets
    cdef double limit           # A row is scored again if the size of its best score exceeds this.
    cdef double row_work        # the estimated cost of one row, in the units of `Job.work`
    cdef Py_ssize_t tile_spare  # how many doubles `add_tile` needs in `work.spare`
    cdef bint has_common        # whether `common_score` can be other than 0
    cdef bint linked            # whether the scores pass through `link`, whose settings follow
    cdef bint logarithmic_link
    cdef double largest_shortfall
    cdef double link_weight
    cdef list table_arrays      # the arrays that `new_table` made, or None
    cdef cnp.ndarray weights    # (width,): each column's weight

    cdef int keep_ranges(self, cnp.ndarray ranges) except -1
    cdef int set_constants(self, cnp.ndarray constants) except -1
    cdef int copy_entries(self, cnp.ndarray entries, Py_ssize_t n, double* table) except -1
    cdef Row cells_to_score(self, const Row* row, double* room) noexcept nogil
    cdef Row cells_to_learn(self, const Row* row, double* room) noexcept nogil
    cdef void load_panel(self, Dense rows, Py_ssize_t first, Py_ssize_t n, Py_ssize_t col, Py_ssize_t width,
                         double* stage, double* panel, Prefetcher* ahead=*) noexcept nogil
    cdef void apply_range(self, Py_ssize_t j, double* values, Py_ssize_t n) noexcept nogil
    cdef void add_row(self, const Row* cells, double* scores) noexcept nogil
    cdef void add_tile(self, Dense rows, Py_ssize_t first, Py_ssize_t n, Workspace* work, double* scores) noexcept nogil
    cdef Py_ssize_t score_span(self, Sparse rows, Py_ssize_t first, Py_ssize_t n, Workspace* work,
                               Py_ssize_t place) noexcept nogil
    cdef void vote(self, Py_ssize_t col, Py_ssize_t width, const double* cells, double* scores) noexcept nogil
    cdef bint add_carefully(self, const Row* cells, double* scores) noexcept nogil
    cdef double advantage(self, const Row* cells, Py_ssize_t k, Py_ssize_t rival) noexcept nogil
    cdef double common_score(self, const Row* row) noexcept nogil
    cdef Screen screen(self, const double* offsets, Rows rows)
    cdef void link(self, const double* own, double* scores, Py_ssize_t stride) noexcept nogil

    cdef inline double* new_table(self, Py_ssize_t size) except NULL:
        """Return what `zeros` does, but in NumPy's memory. NumPy asks for huge pages, which are quicker to fill."""
        cdef cnp.npy_intp shape = size + 2 * GROUP
        cdef cnp.ndarray memory = cnp.PyArray_ZEROS(1, &shape, cnp.NPY_DOUBLE, 0)
        self.table_arrays = [memory, *(self.table_arrays or [])]
        return on_line(cnp.PyArray_DATA(memory))

    cdef inline Py_ssize_t column(self, Py_ssize_t j) noexcept nogil:
        """Return the index in the model of this term's column j."""
        return j if self.columns == NULL else self.columns[j]

    cdef inline Py_ssize_t load_steps(self) noexcept nogil:
        """Return how many steps of its prefetcher `load_panel` takes for each column."""
        return LOAD_STEPS if self.columns == NULL else 0

    cdef inline void add_linked(self, const Row* cells, double* own, double* scores) noexcept nogil:
        """Score one row into `own`, and add the link of that to `scores`. Both have shape (padded,)."""
        memcpy(own, self.constants, sizeof(double) * self.padded)
        self.add_row(cells, own)
        self.link(own, scores, 1)


cdef class Squares(Term):
    cdef bint add_carefully(self, const Row* cells, double* scores) noexcept nogil


cdef inline void add_to_balance(Balance* balance, double loss) noexcept nogil:
    """Add a positive loss to the losses, or the size of a negative one to the gains."""
    if loss < 0:
        balance.gains -= loss
    else:
        balance.losses += loss
