# The plain data that a module hands to its loops, and where things lie in it. All of it is inline.

from libc.stdint cimport int32_t, uint8_t

from cgnb._runtime.search cimport EdgeSearch, held
from cgnb._runtime.tiles cimport GROUP, QUAD, ceil_div

# ---- Training

cdef enum:
    WINDOW = 4096         # integer labels this close together serve as their own keys
    FIT_TILE_ROWS = 2048  # at most, for the arrays on the stack
    NO_ROW = -1           # ends a chain

# A class's moments are four planes. The mean is MEAN + REST: with one float, the mean of a long stream of
# timestamps would stop moving. While rows are being summed the same planes hold a shift and two sums.
cdef enum:
    COUNT = 0
    MEAN = 1
    REST = 2
    VARIANCE = 3
    PLANES = 4
    STORED = PLANES     # a sparse table's fifth plane: the weight of the stored entries, missing values included
    SHIFT = MEAN
    SUM = REST
    SQUARES = VARIANCE
    # A shift far from the mean cancels digits. Past this factor the rows are summed again, around their mean.
    MAX_CANCELLATION = 1024
    MAX_PASSES = 48     # each pass brings the shift some 15 digits nearer; float64 spans 630

# A sliding window adds and subtracts for ever, and what each step rounds away stays behind as the data moves on.
# So moments that learn by rows, or forget, have five more planes: second floats, and estimates of the errors.
cdef enum:
    COUNT_REST = 0
    VARIANCE_REST = 1
    COUNT_ERROR = 2     # as a share of the count
    MEAN_ERROR = 3
    VARIANCE_ERROR = 4
    ROUNDING_PLANES = 5
    ALL_PLANES = PLANES + ROUNDING_PLANES

cdef extern from *:
    const double TOLERANCE "1e-06"
    const double SLACK "8.0"  # an error is estimated, and may be this many times larger in a constant
    const double OUTLIER_FALL "4.0"  # a variance that falls by this factor has lost an outlier

cdef struct Chain:      # one class's rows in a tile: row i is followed by row following[i], and the last by NO_ROW
    const double* x
    Py_ssize_t stride
    int32_t* following
    Py_ssize_t first
    const double* weights
    double before       # the class's weight without these rows

cdef struct Tile:       # a run of rows
    Chain chain         # all but `first` and `before`
    Py_ssize_t n_rows
    Py_ssize_t width
    int32_t* codes      # a row of weight 0 has a spare class, after the last, which is dropped
    int32_t* firsts     # each class's first row, or NO_ROW
    bint fresh          # whether this is the block's first pass, which chooses the shifts
    bint weighted, skips_missing
    Py_ssize_t n_classes
    double* weights     # of each class, so far
    double* sums        # classes x PLANES x stride
    Py_ssize_t stride

cdef struct Reading:    # how a cell becomes a count: it must lie strictly between low and high
    double low
    double high
    double threshold    # if not NaN, a cell counts 1 above it and 0 otherwise

cdef struct Strays:     # the places of cells that are not among a column's codes
    int32_t above
    int32_t below
    int32_t infinite
    int32_t missing

cdef enum:
    QUEUE_ROWS = 32         # enough to repay loading the sums, while a queue of 64 features stays in L1
    PRODUCT_STEPS = 16      # prefetches for each block of sums

cdef struct Queues:     # a block's partial covariances
    Py_ssize_t width, stride
    const double* means     # each class's two parts, padded to the stride
    const double* weights   # of each class in the whole table
    double* lengths         # of each class's queue
    double* matrices        # each class's stride x stride, and then its QUEUE_ROWS x stride
    bint pooled             # All the classes then share the first matrix and queue.


cdef inline double* matrix_of(const Queues* queues, Py_ssize_t k) noexcept nogil:
    return queues.matrices + k * queues.stride * (queues.stride + QUEUE_ROWS)


# ---- Histograms

cdef struct Pieces:     # One column's, as its rows are counted. Each widens to hold its own.
    double* lows
    double* highs
    double* rows        # This is NULL if every row has a weight of 1.
    double* counts      # pieces x classes
    Py_ssize_t n_classes
    double largest      # a value's size must be below this
    bint skips_missing

cdef struct Bins:       # One column's, ascending. Each holds the rows from its low up to, but not at, its high.
    Py_ssize_t size
    Py_ssize_t n_classes
    double* lows
    double* highs
    double* rows        # Each bin's number of rows, whatever they weigh.
    double* totals      # Each bin's effective rows.
    double* counts      # The weights, as bins x classes.
    const double* per_weight    # Each class's effective rows for a unit of its weight.


cdef inline Py_ssize_t smoothing_room(Py_ssize_t n_bins, Py_ssize_t padded_classes) noexcept nogil:
    """Return how many doubles `smooth_bins` works in: three for each class, and two and five vectors for each bin."""
    return 3 * padded_classes + (2 + 5 * GROUP) * (n_bins + GROUP)


# ---- The normal form

cdef enum:
    CENTRE = 0      # a feature's parameters for a group of classes: GROUP of each
    SCALE = GROUP
    LOG_DEVIATION = 2 * GROUP

cdef extern from *:
    const double UNIT_ROUNDOFF "0x1p-24"
    const double COST_RANGE "0x1p100"  # below it, a rival whose cost overflowed has truly lost

cdef enum:
    FETCHING_PAIRS = 2  # of classes, during whose costs the screen prefetches. Any more would ask for each line again

cdef struct SparseNormal:
    Py_ssize_t n_classes, width
    Py_ssize_t stride    # of a column's parameters
    bint skips_missing
    double* table       # features x groups x depth: a stored entry reads one run of memory
    int32_t* far        # ascending, and ended by the width
    uint8_t* is_far


cdef inline Py_ssize_t depth_of(bint skips_missing) noexcept nogil:
    return 3 * GROUP if skips_missing else 2 * GROUP


cdef inline Py_ssize_t normal_place(Py_ssize_t k, Py_ssize_t j, Py_ssize_t width, bint skips_missing) noexcept nogil:
    """Where class k's parameters for column j lie, in a table of groups x columns x depth."""
    return (k // GROUP * width + j) * depth_of(skips_missing) + k % GROUP


cdef inline double* sparse_cell(const SparseNormal* form, Py_ssize_t k, Py_ssize_t j) noexcept nogil:
    return form.table + j * form.stride + k // GROUP * depth_of(form.skips_missing) + k % GROUP


# ---- The linear form

cdef struct Linear:
    Py_ssize_t n_classes, padded, width
    bint skips_missing
    double* slopes      # columns x padded
    double* intercepts  # the same, or NULL
    double* origins


cdef inline double centred_cell(const Linear* form, double x, Py_ssize_t j) noexcept nogil:
    return 0 if form.skips_missing and x != x else x - form.origins[j]


cdef inline Py_ssize_t passes_for(Py_ssize_t n_classes) noexcept nogil:
    """A pass takes 4 or 5 classes: fewer sums would wait on one another, and more not fit AVX2's registers."""
    return ceil_div(n_classes, QUAD + 1)


# ---- The lookup form

cdef struct Lookup:     # entries x padded, and the places in it of a panel's cells
    const double* table
    Py_ssize_t n_classes, padded, width
    const int32_t* places
    const double* fractions     # of the way to the next entry; NULL if there is no interpolation

cdef struct Axis:       # how one column's values find their intervals, which are numbered as their first entries are
    EdgeSearch search       # among the knots. Its `last` is 0 if the column has none
    double origin
    double step
    bint per_interval


cdef inline double position_on(const Axis* axis, double x) noexcept nogil:
    return held(&axis.search, x - axis.origin if axis.step == 1 else (x - axis.origin) / axis.step)


# ---- The quadratic form

cdef struct Quadratic:
    Py_ssize_t n_classes, width, n_blocks
    Py_ssize_t table_stride  # from one class's table to the next; 0 if they share one
    bint skips_missing
    double sign     # -1 adds the squares
    double* means
    double* origins
    double* table   # in blocks of GROUP rows: for each column from the block's diagonal on, its GROUP entries


cdef inline Py_ssize_t block_start(Py_ssize_t block, Py_ssize_t width) noexcept nogil:
    return GROUP * (block * width - GROUP * block * (block - 1) // 2)


cdef inline double* factor_entry(const Quadratic* form, Py_ssize_t k, Py_ssize_t i, Py_ssize_t j) noexcept nogil:
    """Row i, column j of class k's A. The column is not before the diagonal of that row's block."""
    cdef Py_ssize_t block = i // GROUP
    cdef double* table = form.table + k * form.table_stride
    return table + block_start(block, form.width) + (j - block * GROUP) * GROUP + i % GROUP


cdef inline double observed_cell(const Quadratic* form, double x, Py_ssize_t j) noexcept nogil:
    return form.origins[j] if form.skips_missing and x != x else x


# ---- The mixture form

cdef enum:
    MOST_COORDINATES = 64
    MOST_CLUSTERS = 32  # in a class

# A cluster's cost at a point is a constant plus |A point + b|^2, where A is zero above its diagonal. The table has
# clusters in the lanes: the constants, and then each row's b and its part of A. Every GROUP classes start a new vector.
cdef struct Mixture:
    Py_ssize_t n_classes, width
    const Py_ssize_t* starts    # of each class's clusters, and then where the last's end
    double factor               # of the scores
    const double* table


cdef inline Py_ssize_t cluster_size(Py_ssize_t width) noexcept nogil:
    return (width + 1) * (width + 2) // 2


# ---- Held-out losses

cdef enum:
    TEMPERATURES = 28

cdef extern from *:
    const double WORST_LOSS "36.04365338911715"  # -log(2^-52), where scikit-learn's log_loss also stops

cdef struct HeldOut:    # rows whose losses are wanted
    Py_ssize_t n_classes
    const double* truth     # each row's class
    const double* weights   # NULL: all 1
    double* priors          # and then their logarithms
    double hottest, least_log_prior

# ---- Live terms

# A condition of the guards starts to hold at `low`, and holds fully from `high`.
cdef struct Range:
    double low, high

# The guards read these moments of some normal columns.
cdef struct Survey:
    Py_ssize_t n_classes, width, stride, class_stride
    const double* moments   # A class's planes lie `stride` apart, and `class_stride` after the last class's.
    const double* overall   # This is each column's variance over all classes. A column with 0 is passed over.
    double row_weight       # This much weight counts as one row.

# These sums are over the classes that are nearly constant in a column.
cdef struct Constants:
    bint need_floors        # If this is false, no variance is below its floor.
    double sparse_columns   # A column that looks sparse adds up to 1, and one that looks like noise takes up to 2.
    double vetoes           # This counts the classes that are constant at a value which many other rows lack.

cdef struct Change:     # to one class
    Py_ssize_t k
    double weight       # of the row; negative to forget it
    double left         # the class's weight afterwards
    double peak         # the most that it has weighed
    double total        # all classes' weight afterwards

cdef struct Panels:     # the live counts that some cells of a row name
    Py_ssize_t n_classes
    double alpha
    double* counts  # PANEL for each class, with zeros to fill a vector
    double* sums    # a vector for each class

cdef struct Planes:     # live moments: ALL_PLANES x stride for each class, and then for a change until it is committed
    Py_ssize_t n_classes, width, stride
    double ddof
    double* values
    const double* weights   # of each column


cdef inline double* planes_of(const Planes* planes, Py_ssize_t k) noexcept nogil:
    return planes.values + k * ALL_PLANES * planes.stride
