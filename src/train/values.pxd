# The exact values of a numeric column with their counts by class.

cimport cython
from libc.stdint cimport int32_t, uint64_t
from libc.string cimport memcpy

cdef enum:
    ABSENT = -1
    LEAST_ROWS = 5      # share a value before it votes or is stored, so that it shows nobody's row
    LEAST_NAMES = 21    # such values make a column worth a second vote. A kernel density resolves fewer by itself

cdef struct Index:      # a hash table with linear probing, from a value to its place
    double* values      # in the order in which they came
    int32_t* slots      # each is a place, or ABSENT
    int bits            # there are 2^bits slots


@cython.final
cdef class ValueTable:
    cdef Index index
    cdef double* counts     # values x 2 x classes: the weights, and then the numbers of rows
    cdef Py_ssize_t room
    cdef readonly Py_ssize_t size, n_classes, most_values
    cdef readonly bint is_closed    # whether the column was found to hold no names, so that nothing is counted

    # Make sure that one more value fits, which may drop rare values or close the table. False if memory ran out.
    cdef bint make_room(self) noexcept nogil
    cdef bint grow(self) noexcept nogil
    cdef void rehash(self) noexcept nogil
    cdef void drop_rare_values(self) noexcept nogil
    cdef void close(self) noexcept nogil
    cdef Py_ssize_t count_values(self, double least_rows) noexcept nogil
    cdef bint fails_trial(self) noexcept nogil
    cdef void copy_from(self, ValueTable other) noexcept nogil
    # Return a value's counts, which are zeros if it is new. There must be room for it.
    cdef double* counts_of(self, double value) noexcept nogil
    # Add one row of class k, or take one out if the weight is negative. There must be room for its value.
    cdef void count(self, double value, Py_ssize_t k, double weight) noexcept nogil
    cdef double rows_at(self, Py_ssize_t place) noexcept nogil


cdef inline int32_t* find_slot(const Index* index, double value) noexcept nogil:
    """Return the slot that holds the value's place, or else the empty one where it belongs."""
    cdef uint64_t key, last = (<uint64_t>1 << index.bits) - 1
    value += 0.0  # -0 is 0
    memcpy(&key, &value, 8)
    # This is Fibonacci hashing. A whole number's bits are all in the upper half, so that is folded down first.
    key = (key ^ key >> 32) * 0x9E3779B97F4A7C15ULL >> (64 - index.bits)
    while index.slots[key] != ABSENT and index.values[index.slots[key]] != value:
        key = (key + 1) & last
    return index.slots + key


# Return what a value adds to a class's score, from the class's rows that have it and those that chance would give it.
cdef double value_vote(double seen, double expected) noexcept nogil
