# The structs and constants that other modules share with the loops, and inline functions that find places in them.
#
# Shapes are in C order. A plane is one statistic, such as the mean, for every column of one class. `padded` is the
# number of classes, rounded up to a multiple of GROUP. A form is the kind of a term, as in docs/architecture.md.

from libc.stdint cimport int32_t, int64_t, uint8_t

from cgnb._runtime.search cimport EdgeSearch, held
from cgnb._runtime.tiles cimport GROUP, PANEL, QUAD, TILE, Column, Row, ceil_div

# ---- Training

cdef enum:
    # Integer labels this close together need no hashing. A table of that many codes takes 16 KB, and stays in L1.
    WINDOW = 4096
    # A training tile has at most this many rows, so that an int32 for each takes only 8 KB of the stack.
    FIT_TILE_ROWS = 2048
    # This ends a chain of rows.
    NO_ROW = -1

# A class's moments are four planes. The mean is MEAN + REST: with one float, the mean of a long stream of
# timestamps would stop moving. While rows are being summed the same planes hold a shift and two sums.
cdef enum:
    COUNT = 0
    MEAN = 1
    REST = 2
    VARIANCE = 3
    PLANES = 4
    STORED = PLANES     # a sparse table's fifth plane: the stored entries' weight, with missing values
    SHIFT = MEAN
    SUM = REST
    SQUARES = VARIANCE
    # A shift far from the mean cancels digits. Past this factor, or 10 bits, the rows are summed again around it.
    MAX_CANCELLATION = 1024
    # Each pass brings the shift some 15 digits nearer to the mean, and float64 spans 630 digits.
    MAX_PASSES = 48

# A sliding window adds and subtracts for ever, and what each step rounds away stays behind as the data moves on.
# So moments that learn by rows, or forget, have five more planes: the low halves of pairs, and estimated errors.
cdef enum:
    COUNT_REST = 0
    VARIANCE_REST = 1
    COUNT_ERROR = 2     # as a share of the count
    MEAN_ERROR = 3
    VARIANCE_ERROR = 4
    ROUNDING_PLANES = 5
    ALL_PLANES = PLANES + ROUNDING_PLANES

cdef extern from *:
    # A relative error or difference below this, which is six digits, is taken not to matter.
    const double TOLERANCE "1e-06"
    # Errors are only estimated, so a true one is allowed to be this many times larger.
    const double SLACK "8.0"
    # If forgetting divides a variance by this, and so halves the deviation, it is taken to have removed an outlier.
    const double OUTLIER_FALL "4.0"

# A chain links one class's rows in a tile. Row i is followed by row following[i], and the last by NO_ROW.
cdef struct Chain:
    const double* x     # (n_rows, stride)
    Py_ssize_t stride
    int32_t* following
    Py_ssize_t first
    const double* weights
    double before       # the class's weight without these rows

# This is a run of training rows, with the sums that they are added to.
cdef struct Tile:
    Chain chain         # the rows; `first` and `before` are set for each class in turn
    Py_ssize_t n_rows
    Py_ssize_t width
    # These are the rows' classes. A row of weight 0 has a spare class after the last, which is dropped.
    int32_t* codes
    int32_t* firsts     # each class's first row, or NO_ROW
    bint fresh          # whether this is the block's first pass, which chooses the shifts
    bint weighted, skips_missing
    Py_ssize_t n_classes
    double* weights     # each class's weight so far
    double* sums        # (n_classes, PLANES, stride)
    Py_ssize_t stride

# This says how a cell becomes a count. It must lie strictly between `low` and `high`.
cdef struct Reading:
    double low
    double high
    double threshold    # Unless this is NaN, a cell counts 1 above it and 0 otherwise.

# These are the places in a table for cells that are not among a column's category codes.
cdef struct Strays:
    int32_t above
    int32_t below
    int32_t infinite
    int32_t missing

cdef enum:
    # This many rows repay loading a covariance matrix, while a queue of 64 columns (16 KB) stays in L1.
    QUEUE_ROWS = 32
    # Each block of a matrix makes this many prefetches, which is one for every two queued rows.
    PRODUCT_STEPS = 16

# These are the covariances of one block of rows so far, and the rows that wait to be added to them.
cdef struct Queues:
    Py_ssize_t width, stride
    const double* means     # (n_classes, 2, stride): each mean as the sum of two doubles
    const double* weights   # each class's weight in the whole table
    double* lengths         # the rows in each class's queue
    double* matrices        # (n_classes, stride + QUEUE_ROWS, stride): each matrix, and then its queue
    bint pooled             # If this is true, all the classes share the first matrix and queue.


cdef inline double* matrix_of(const Queues* queues, Py_ssize_t k) noexcept nogil:
    """Return class k's matrix, which its queue follows."""
    return queues.matrices + k * queues.stride * (queues.stride + QUEUE_ROWS)


# ---- Histograms

# Pieces are the intervals in which one column's rows are counted. Each widens to span the values that fall in it.
cdef struct Pieces:
    double* lows
    double* highs
    double* rows        # This is NULL if every row has a weight of 1.
    double* counts      # (n_pieces, n_classes)
    int32_t* places     # Unless this is NULL, it receives each value's piece, and `counts` is not used.
    Py_ssize_t n_classes
    double largest      # A value's magnitude must be below this.
    bint skips_missing

# These are one column's bins, in ascending order. Each holds the rows from its low up to, but not at, its high.
# Their weights by class are dense, or else sparse, as train/bins.pyx describes. Only dense ones can be smoothed.
cdef struct Bins:
    Py_ssize_t size, room       # how many bins there are, and how many fit
    Py_ssize_t n_classes
    double* lows
    double* highs
    double* rows        # each bin's number of rows, whatever they weigh
    double* totals      # each bin's effective rows
    double* counts      # the weights: (size, n_classes) if dense, and one for each entry if sparse
    const double* per_weight    # each class's effective rows for a unit of its weight
    bint is_sparse
    Py_ssize_t* firsts          # Bin b has the entries from firsts[b] up to stops[b].
    Py_ssize_t* stops
    int32_t* classes            # each entry's class
    Py_ssize_t n_entries, entry_room    # how many entries have been written, and how many fit


cdef inline Py_ssize_t smoothing_room(Py_ssize_t n_bins, Py_ssize_t padded_classes) noexcept nogil:
    """Return how many doubles `smooth_bins` works in: three for each class, and two and five vectors for each bin."""
    return 3 * padded_classes + (2 + 5 * GROUP) * (n_bins + GROUP)


# ---- The normal form

# For one column and one group of classes, the table holds GROUP centres, GROUP scales and, if missing values are
# skipped, GROUP log deviations. These are their offsets, and the depth is their total length.
cdef enum:
    CENTRE = 0
    SCALE = GROUP
    LOG_DEVIATION = 2 * GROUP

cdef extern from *:
    # This is the largest relative error of rounding to float32.
    const double UNIT_ROUNDOFF "0x1p-24"
    # A cost below this is so far under float32's limit of 2^128 that a rival whose cost overflowed has truly lost.
    const double COST_RANGE "0x1p100"

cdef enum:
    # The screen prefetches while it scores this many pairs of classes. Any more would ask for each line again.
    FETCHING_PAIRS = 2

# This is the normal form for sparse rows. A column is far if 0 is so far from a class's mean that correcting a row of
# zeros would cancel digits. Such a column is scored directly in every row.
cdef struct SparseNormal:
    Py_ssize_t n_classes, width
    Py_ssize_t stride   # the length of one column's parameters
    bint skips_missing
    double* table       # (width, groups, depth), so that a stored entry reads one run of memory
    int32_t* far        # the far columns in ascending order, and then the width
    uint8_t* is_far


cdef inline Py_ssize_t depth_of(bint skips_missing) noexcept nogil:
    """Return how many parameters one column has for one group of classes."""
    return 3 * GROUP if skips_missing else 2 * GROUP


cdef inline Py_ssize_t normal_place(Py_ssize_t k, Py_ssize_t j, Py_ssize_t width, bint skips_missing) noexcept nogil:
    """Return where class k's centre for column j lies, in a dense table of shape (groups, width, depth)."""
    return (k // GROUP * width + j) * depth_of(skips_missing) + k % GROUP


cdef inline double* sparse_cell(const SparseNormal* form, Py_ssize_t k, Py_ssize_t j) noexcept nogil:
    """Return the address of class k's centre for column j."""
    return form.table + j * form.stride + k // GROUP * depth_of(form.skips_missing) + k % GROUP


# ---- The linear form

cdef struct Linear:
    Py_ssize_t n_classes, padded, width
    bint skips_missing
    double* slopes      # (width, padded)
    double* intercepts  # (width, padded), or NULL
    double* origins     # (width,)

cdef enum:
    SPAN_ENTRIES = PANEL * TILE  # A span has at most this many entries, so that it fits in a panel.

# A span is some neighbouring rows of a sparse matrix, whose entries lie one after another.
cdef struct Span:
    Row entries
    Py_ssize_t n_rows
    const int64_t* starts   # (n_rows + 1,): the rows' bounds in the whole matrix
    Column values, indices  # the whole matrix's arrays, from which the next span is prefetched


cdef inline double centred_cell(const Linear* form, double x, Py_ssize_t j) noexcept nogil:
    """Return x less column j's origin, or 0 for a missing value that is skipped."""
    return 0 if form.skips_missing and x != x else x - form.origins[j]


cdef inline Py_ssize_t passes_for(Py_ssize_t n_classes) noexcept nogil:
    """Return how many passes over a panel score all the classes.

    A pass takes 4 or 5 classes. Fewer sums would wait on one another, and more would not fit AVX2's registers.
    """
    return ceil_div(n_classes, QUAD + 1)


# ---- The lookup form

# This is a table of scores, with the entries that a panel's cells name in it.
cdef struct Lookup:
    const double* table         # (n_entries, padded)
    Py_ssize_t n_classes, padded, width
    const int32_t* places
    const double* fractions     # each cell's share of the way to the next entry, or NULL

# An axis finds the interval between knots that a column's value falls in. An interval has its first entry's number.
cdef struct Axis:
    EdgeSearch search       # This searches the knots. Its `last` is 0 if the column has none.
    double origin
    double step
    bint per_interval       # whether a joint score also has the interval's mass over its width


cdef inline double position_on(const Axis* axis, double x) noexcept nogil:
    """Return (x - origin) / step, clipped to the outermost knots."""
    return held(&axis.search, x - axis.origin if axis.step == 1 else (x - axis.origin) / axis.step)


# ---- The quadratic form

cdef struct Quadratic:
    Py_ssize_t n_classes, width, n_blocks
    Py_ssize_t table_stride  # the distance between the classes' tables, or 0 if they share one
    bint skips_missing
    double sign     # The squares are subtracted if this is 1, and added if it is -1.
    double* means   # (n_classes, width)
    double* origins  # (width,): what replaces a missing value
    # This is A, in blocks of GROUP rows. A block has GROUP entries for each column from its diagonal on.
    double* table


cdef inline Py_ssize_t block_start(Py_ssize_t block, Py_ssize_t width) noexcept nogil:
    """Return where a block of rows starts in one class's table."""
    return GROUP * (block * width - GROUP * block * (block - 1) // 2)


cdef inline double* factor_entry(const Quadratic* form, Py_ssize_t k, Py_ssize_t i, Py_ssize_t j) noexcept nogil:
    """Return the address of row i, column j of class k's A. The column must not lie before that row's block."""
    cdef Py_ssize_t block = i // GROUP
    cdef double* table = form.table + k * form.table_stride
    return table + block_start(block, form.width) + (j - block * GROUP) * GROUP + i % GROUP


cdef inline double observed_cell(const Quadratic* form, double x, Py_ssize_t j) noexcept nogil:
    """Return x, or column j's origin for a missing value that is skipped."""
    return form.origins[j] if form.skips_missing and x != x else x


# ---- The mixture form

cdef enum:
    # These limits size arrays on the stack, which then take at most 16 KB each.
    MOST_COORDINATES = 64   # dimensions of a mixture
    MOST_CLUSTERS = 32      # clusters in a class

# A cluster's cost at a point is a constant plus |A point + b|^2, where A is zero above its diagonal. The table has
# clusters in the lanes: the constants, and then each row's b and its part of A. Every GROUP classes start a new vector.
cdef struct Mixture:
    Py_ssize_t n_classes, width
    const Py_ssize_t* starts    # (n_classes + 1,): the bounds of each class's clusters
    double factor               # This multiplies the scores.
    const double* table


cdef inline Py_ssize_t cluster_size(Py_ssize_t width) noexcept nogil:
    """Return how many parameters a cluster has: its constant, b, and the triangle of A."""
    return (width + 1) * (width + 2) // 2


# ---- Held-out losses

cdef enum:
    # This many steps of sqrt(2) reach from the hottest temperature, 1024, down to about 0.09.
    TEMPERATURES = 28

cdef extern from *:
    # A row's loss is clipped at -log(2^-52), as it is in scikit-learn's log_loss.
    const double WORST_LOSS "36.04365338911715"

# These are the held-out rows whose losses are wanted.
cdef struct HeldOut:
    Py_ssize_t n_classes
    const double* truth     # each row's class
    const double* weights   # each row's weight, or NULL if all are 1
    double* priors          # (2, n_classes): the priors, and then their logarithms
    double hottest, least_log_prior

# ---- The guards

# A condition of the guards starts to hold at `low`, and holds fully from `high`.
cdef struct Range:
    double low, high

# The guards read these moments of some normal columns.
cdef struct MomentTable:
    Py_ssize_t n_classes, width, stride, class_stride
    const double* moments   # A class's planes lie `stride` apart, and `class_stride` after the last class's.
    const double* overall   # This is each column's variance over all classes. A column with 0 is passed over.
    double row_weight       # This much weight counts as one row.

# These sums are over the classes that are nearly constant in a column.
cdef struct Constants:
    bint need_floors        # If this is false, no variance is below its floor.
    double sparse_columns   # A column that looks sparse adds up to 1, and one that looks like noise takes up to 2.
    double vetoes           # This counts the classes that are constant at a value which many other rows lack.

# The guards find these facts about all the columns together. Each number is a degree from 0 to 1.
cdef struct Findings:
    bint needs_floors       # If this is false, no class's variance is below its floor.
    double sparsity         # Several columns hold one value in most rows.
    double strength         # The columns with no constant class tell the classes apart by themselves.
    double outvoting        # The other columns are strong enough to overrule those in which a class is constant.
    double swamping         # The smoothing that the columns share would hide what separates the classes.

# ---- One-row learning

# This is what learning or forgetting one row does to the weight of its class, k.
cdef struct Change:
    Py_ssize_t k
    double weight       # the row's weight, which is negative to forget it
    double left         # the class's weight afterwards
    double peak         # the most that it has weighed
    double total        # all classes' weight afterwards

# These are the counts that some cells of one row name, and the scores that are summed from them.
cdef struct Panels:
    Py_ssize_t n_classes
    double alpha
    double* counts  # (n_classes, PANEL), with zeros to fill the last vector
    double* sums    # (n_classes, LANES)

# These are the moments that one-row learning changes in place.
cdef struct Planes:
    Py_ssize_t n_classes, width, stride
    double ddof
    double* values          # (n_classes + 1, ALL_PLANES, stride); the last holds a change until it is committed
    const double* weights   # each column's weight in the scores


cdef inline double* planes_of(const Planes* planes, Py_ssize_t k) noexcept nogil:
    """Return class k's moments, of shape (ALL_PLANES, stride)."""
    return planes.values + k * ALL_PLANES * planes.stride
