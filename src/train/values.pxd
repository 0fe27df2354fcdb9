# This declares `ValueTable`, which counts the exact values of a numeric column by class. values.pyx documents it.

cimport cython
from libc.stdint cimport int32_t, uint64_t
from libc.string cimport memcpy

cdef enum:
    ABSENT = -1  # This marks an empty slot. No real place is negative.
    # A value votes or is stored only once this many rows share it, so that it reveals no single row.
    LEAST_SHARING_ROWS = 5
    # A column earns a second vote with this many such values. A kernel density resolves fewer by itself.
    LEAST_COMMON_VALUES = 21

# This is a hash table with linear probing, from a value to its place in `values`.
cdef struct Index:
    double* values  # They are in the order in which they came.
    int32_t* slots  # Each is a place, or ABSENT.
    int bits  # There are 2^bits slots.


@cython.final
cdef class ValueTable:
    cdef Index index
    cdef double* counts  # The shape is (size, 2, n_classes): the weights, and then the numbers of rows.
    cdef Py_ssize_t room
    cdef readonly Py_ssize_t size, n_classes, most_values
    cdef readonly bint is_closed  # The column's values hardly repeat, so nothing is counted any more.

    cdef bint make_room(self) noexcept nogil
    cdef bint grow(self) noexcept nogil
    cdef void rehash(self) noexcept nogil
    cdef void drop_rare_values(self) noexcept nogil
    cdef void close(self) noexcept nogil
    cdef Py_ssize_t count_values(self, double least_rows) noexcept nogil
    cdef bint fails_trial(self) noexcept nogil
    cdef void copy_from(self, ValueTable other, double factor) noexcept nogil
    cdef double* counts_of(self, double value) noexcept nogil
    cdef void count(self, double value, Py_ssize_t k, double weight) noexcept nogil
    cdef double rows_at(self, Py_ssize_t place) noexcept nogil


cdef inline int32_t* find_slot(const Index* index, double value) noexcept nogil:
    """Return the slot that holds the value's place, or else the empty one where it belongs."""
    cdef uint64_t key, last = (<uint64_t>1 << index.bits) - 1
    value += 0.0  # This turns -0 into 0.
    memcpy(&key, &value, 8)
    # This is Fibonacci hashing. A whole number's bits are all in the upper half, so that is folded down first.
    key = (key ^ key >> 32) * 0x9E3779B97F4A7C15ULL >> (64 - index.bits)
    while index.slots[key] != ABSENT and index.values[index.slots[key]] != value:
        key = (key + 1) & last
    return index.slots + key


cdef double value_vote(double seen, double expected) noexcept nogil
