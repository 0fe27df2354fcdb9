# The sizes by which tables are cut into tiles, runs of numbers, and small arithmetic on them. All of it is inline.

from libc.float cimport DBL_MAX
from libc.math cimport fabs
from libc.stdint cimport int32_t, uint32_t, uint64_t, uintptr_t

cdef enum:
    LINE = 64    # bytes in a cache line
    TILE = 64    # rows scored together: one bit each in a 64-bit word
    PANEL = 32   # features transposed together: TILE x PANEL doubles take half of a 32 KB L1 cache
    QUAD = 4     # classes held in registers: times two row vectors, enough sums to keep two FMA units busy
    GROUP = 8    # classes whose parameters lie side by side: a multiple of QUAD and of every LANES
    # Where loads may not pass stores, as in most cloud machines, addresses are read a few at a time before they are
    # written to. Otherwise each waits for the last.
    BATCH = 4
    FEW_ROWS = 4    # up to here a tile would be mostly padding, so rows go one by one, classes in lanes

cdef enum:
    UNSIGNED = 16   # an item's kind is its size in bytes plus one of these
    SIGNED = 32
    REAL = 48
    CODED = 64      # int32 places in a table of numbers

cdef struct Column:     # a run of numbers
    const char* data
    Py_ssize_t step     # in bytes
    int kind
    uint32_t last           # of CODED items; higher ones are read as this
    const double* meanings  # of CODED items

cdef struct Row:
    double* values
    int32_t* columns    # of the values, in a sparse row
    Py_ssize_t count


cdef inline Py_ssize_t ceil_div(Py_ssize_t n, Py_ssize_t size) noexcept nogil:
    return (n + size - 1) // size


cdef inline Py_ssize_t round_up(Py_ssize_t n, Py_ssize_t size) noexcept nogil:
    return ceil_div(n, size) * size


cdef inline double* on_line(void* memory) noexcept nogil:
    """The first cache-line boundary in `memory`: a vector that straddles two lines costs two loads."""
    return <double*>(<char*>memory + (LINE - <uintptr_t>memory % LINE) % LINE)


cdef inline uint64_t first_bits(Py_ssize_t n) noexcept nogil:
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
    """In ascending values."""
    cdef Py_ssize_t middle, low = 0
    while low < n:
        middle = (low + n) // 2
        low, n = (middle + 1, n) if values[middle] < x else (low, middle)
    return low


cdef inline bint acceptable(const double* x, Py_ssize_t n, bint skips_missing) noexcept nogil:
    """No infinity, and no NaN unless missing values are allowed."""
    cdef Py_ssize_t j
    for j in range(n):
        if not fabs(x[j]) <= DBL_MAX and not (skips_missing and x[j] != x[j]):
            return False
    return True


cdef inline double stored_value(const Row* row, Py_ssize_t j, Py_ssize_t* entry) noexcept nogil:
    """A sparse row's value in column j. `entry` remembers the place, for ascending j."""
    while entry[0] < row.count and row.columns[entry[0]] < j:
        entry[0] += 1
    return row.values[entry[0]] if entry[0] < row.count and row.columns[entry[0]] == j else 0


cdef inline Row row_in(double* room, Py_ssize_t width) noexcept nogil:
    """An empty sparse row in 12 bytes for each column."""
    return Row(room, <int32_t*>(room + width), 0)
