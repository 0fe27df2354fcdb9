# The sizes into which a table is cut for scoring, the structs for one column and one row, and small inline helpers.
#
# A tile is TILE rows. A panel is at most PANEL columns of a tile, transposed to the shape (width, TILE), so that a
# vector holds several rows of one column. A quad is QUAD classes, and a group is GROUP classes.

from libc.float cimport DBL_MAX
from libc.math cimport fabs
from libc.stdint cimport int32_t, uint32_t, uint64_t, uintptr_t

cdef enum:
    # A cache line has this many bytes on x86-64 and on most Arm processors.
    LINE = 64
    # This many rows are scored together, so that each has one bit in a 64-bit word.
    TILE = 64
    # A panel of this many columns takes half of a 32 KB L1 cache.
    PANEL = 32
    # This many classes, times two vectors of rows, are enough sums to keep two FMA units busy.
    QUAD = 4
    # This many classes' parameters lie side by side. It is a multiple of QUAD and of every build's LANES.
    GROUP = 8
    # Most cloud machines do not let a load pass an earlier store whose address is unknown. So this many indices are
    # read before any is used for a store. Otherwise each row would wait for the one before.
    BATCH = 4
    # Up to this many rows, a tile would be mostly padding. They are scored singly, with a class in each lane.
    FEW_ROWS = 4

# An item's kind is its size in bytes plus one of these.
cdef enum:
    UNSIGNED = 16
    SIGNED = 32
    REAL = 48
    CODED = 64      # int32 places in a table of numbers

# A column is a run of numbers of any common dtype, read where it lies.
cdef struct Column:
    const char* data
    Py_ssize_t step     # the bytes from one item to the next
    int kind
    uint32_t last           # the highest CODED item; any higher one is read as this
    const double* meanings  # (last + 1,): the number that each CODED item stands for

# A row holds `count` values as float64.
cdef struct Row:
    double* values
    int32_t* columns    # each value's column, if the row is sparse
    Py_ssize_t count


cdef inline Py_ssize_t ceil_div(Py_ssize_t n, Py_ssize_t size) noexcept nogil:
    return (n + size - 1) // size


cdef inline Py_ssize_t round_up(Py_ssize_t n, Py_ssize_t size) noexcept nogil:
    return ceil_div(n, size) * size


cdef inline Py_ssize_t pad_for_sparse_rows(Py_ssize_t n_classes) noexcept nogil:
    """Return how many classes a table of slopes has room for in each column, if it scores sparse rows.

    Those read scattered columns, so a few classes are padded less than usual, to keep more columns in the cache.
    """
    return round_up(n_classes, 2 if n_classes <= QUAD else GROUP)


cdef inline double* on_line(void* memory) noexcept nogil:
    """Return the first cache-line boundary in `memory`. A vector that straddles two lines costs two loads."""
    return <double*>(<char*>memory + (LINE - <uintptr_t>memory % LINE) % LINE)


cdef inline uint64_t first_bits(Py_ssize_t n) noexcept nogil:
    """Return a word whose lowest n bits are set, for n from 1 to TILE."""
    return ~(<uint64_t>0) >> (TILE - n)


cdef inline void fill(double* target, double value, Py_ssize_t n) noexcept nogil:
    cdef Py_ssize_t i
    for i in range(n):
        target[i] = value


cdef inline double total_of(const double* values, Py_ssize_t n) noexcept nogil:
    cdef Py_ssize_t i
    cdef double total = 0
    for i in range(n):
        total += values[i]
    return total


cdef inline Py_ssize_t count_below(const double* values, Py_ssize_t n, double x) noexcept nogil:
    """Return how many of the ascending `values` (n,) are below x, by bisection."""
    cdef Py_ssize_t middle, low = 0
    while low < n:
        middle = (low + n) // 2
        if values[middle] < x:
            low = middle + 1
        else:
            n = middle
    return low


cdef inline bint acceptable(const double* x, Py_ssize_t n, bint skips_missing) noexcept nogil:
    """Return whether `x` (n,) has no infinity, and no NaN unless missing values are skipped."""
    cdef Py_ssize_t j
    for j in range(n):
        if not fabs(x[j]) <= DBL_MAX and not (skips_missing and x[j] != x[j]):
            return False
    return True


cdef inline double stored_value(const Row* row, Py_ssize_t j, Py_ssize_t* entry) noexcept nogil:
    """Return a sparse row's value in column j. `entry` keeps the place between calls, whose j must ascend."""
    while entry[0] < row.count and row.columns[entry[0]] < j:
        entry[0] += 1
    return row.values[entry[0]] if entry[0] < row.count and row.columns[entry[0]] == j else 0


cdef inline Row row_in(double* room, Py_ssize_t width) noexcept nogil:
    """Return an empty sparse row that is stored in `room`, which needs 12 bytes for each column."""
    return Row(room, <int32_t*>(room + width), 0)
