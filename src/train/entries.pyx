# This module counts the tokens of text in sparse tables, since most tokens occur in few classes.
#
# A table is two arrays of one length. `keys` is uint64 and ascends, with a token's key in the high half and a class in
# the low half. `counts` is float64, and holds that class's weighted count of the token.

cimport cython
cimport numpy as cnp
from libc.stdint cimport INT32_MAX, int64_t, uint32_t, uint64_t

from cgnb._runtime.memory cimport calloc, doubles, free, new_vector, realloc
from cgnb._runtime.words cimport get_checked_data

import numpy as np

cdef struct TokenEntry:
    uint32_t token
    uint32_t k  # This is the class.
    double count
    Py_ssize_t last_row  # This row was the last to be counted here.


@cython.final
cdef class Counter:
    """This counts the tokens of rows that come class by class, so that its hash table is small enough for the cache.

    A slot holds a token in its low half, and 1 + the number of its entry in its high half. It counts as empty unless
    that entry belongs to the present class.
    """

    cdef TokenEntry* entries
    cdef Py_ssize_t n_entries
    cdef Py_ssize_t room    # `entries` has room for this many.
    cdef Py_ssize_t first   # The present class's entries start here.
    cdef uint64_t* slots    # (2^n_bits,)
    cdef int n_bits
    cdef bint counts_repeats

    def __cinit__(self, bint counts_repeats):
        self.counts_repeats = counts_repeats
        self.resize(8)

    def __dealloc__(self):
        free(self.entries)
        free(self.slots)

    cdef inline uint64_t* slot_of(self, uint32_t token) noexcept nogil:
        """Return the slot that holds the token, or else the empty one where it belongs. It uses Fibonacci hashing."""
        cdef uint64_t at = token * <uint64_t>0x9E3779B97F4A7C15 >> (64 - self.n_bits)
        while <Py_ssize_t>(self.slots[at] >> 32) > self.first and <uint32_t>self.slots[at] != token:
            at = (at + 1) & ((<uint64_t>1 << self.n_bits) - 1)
        return self.slots + at

    cdef int resize(self, int n_bits) except -1:
        """Put the present class's entries in a new hash table of 2^n_bits slots."""
        cdef Py_ssize_t i
        free(self.slots)
        self.slots, self.n_bits = <uint64_t*>calloc(<size_t>1 << n_bits, sizeof(uint64_t)), n_bits
        if self.slots == NULL:
            raise MemoryError()
        for i in range(self.first, self.n_entries):
            self.slot_of(self.entries[i].token)[0] = <uint64_t>(i + 1) << 32 | self.entries[i].token
        return 0

    cdef int reserve(self, Py_ssize_t n_more) except -1:
        """Make room for that many more entries."""
        cdef Py_ssize_t needed = self.n_entries + n_more
        if needed <= self.room:
            return 0
        cdef void* longer = realloc(self.entries, 2 * needed * sizeof(TokenEntry)) if needed <= INT32_MAX else NULL
        if longer == NULL:
            raise MemoryError()
        self.entries, self.room = <TokenEntry*>longer, 2 * needed
        return 0

    cdef int add_row(self, const uint32_t* tokens, Py_ssize_t n, Py_ssize_t row, uint32_t k, double weight) except -1:
        """Count the n tokens of a row of class k."""
        cdef Py_ssize_t i, number
        cdef uint64_t* slot
        cdef TokenEntry* entry
        if self.n_entries and self.entries[self.n_entries - 1].k != k:
            self.first = self.n_entries
        self.reserve(n)
        for i in range(n):
            slot = self.slot_of(tokens[i])
            number = slot[0] >> 32
            if number > self.first:
                entry = self.entries + number - 1
                entry.count += weight * (self.counts_repeats | (entry.last_row != row))
                entry.last_row = row
                continue
            self.entries[self.n_entries] = TokenEntry(tokens[i], k, weight, row)
            self.n_entries += 1
            slot[0] = <uint64_t>self.n_entries << 32 | tokens[i]
            if 4 * (self.n_entries - self.first) > <int64_t>1 << self.n_bits:
                self.resize(self.n_bits + 1)
        return 0

    cdef tuple table(self):
        """Return the (keys, counts). The entries are in order of class, so they are sorted by token and number."""
        cdef cnp.ndarray keys = new_vector(self.n_entries, cnp.NPY_UINT64)
        cdef cnp.ndarray counts = new_vector(self.n_entries, cnp.NPY_DOUBLE)
        cdef uint64_t* key = <uint64_t*>cnp.PyArray_DATA(keys)
        cdef double* count = doubles(counts, self.n_entries)
        cdef const TokenEntry* entry
        cdef Py_ssize_t i
        for i in range(self.n_entries):
            key[i] = <uint64_t>self.entries[i].token << 32 | <uint64_t>i
        keys.sort()
        for i in range(self.n_entries):
            entry = self.entries + <uint32_t>key[i]
            key[i], count[i] = <uint64_t>entry.token << 32 | entry.k, entry.count
        return keys, counts


def count_entries(cnp.ndarray starts not None, cnp.ndarray tokens not None, cnp.ndarray codes not None,
                  cnp.ndarray weights, bint counts_repeats) -> tuple:
    """Return the (keys, counts) of some rows. Row i has the tokens tokens[starts[i]:starts[i + 1]].

    `codes` holds the rows' classes, and `weights` their weights, or is None if all are 1. Unless `counts_repeats`,
    a token counts once in a row, however often the row has it.
    """
    codes = codes[:len(starts) - 1].astype(np.uint32)
    cdef cnp.ndarray order = np.argsort(codes.astype(np.min_scalar_type(codes.max(initial=0))), kind="stable")
    cdef const Py_ssize_t* rows = <const Py_ssize_t*>get_checked_data(order, cnp.NPY_INTP)
    cdef const int64_t* start = <const int64_t*>get_checked_data(starts, cnp.NPY_INT64)
    cdef const uint32_t* token = <const uint32_t*>get_checked_data(tokens, cnp.NPY_UINT32)
    cdef const uint32_t* code = <const uint32_t*>get_checked_data(codes, cnp.NPY_UINT32)
    cdef Py_ssize_t row, first, n_rows = len(codes), n_tokens = len(tokens)
    cdef const double* weight = NULL if weights is None else doubles(weights, n_rows)
    cdef Counter counter = Counter(counts_repeats)
    cdef double row_weight
    for row in rows[:n_rows]:
        first, row_weight = min(max(start[row], 0), n_tokens), 1 if weight == NULL else weight[row]
        if row_weight > 0:
            counter.add_row(token + first, min(start[row + 1], n_tokens) - first, row, code[row], row_weight)
    return counter.table()


def add_entries(cnp.ndarray keys not None, cnp.ndarray counts not None, cnp.ndarray more_keys not None,
                cnp.ndarray more_counts not None) -> tuple:
    """Return the (keys, counts) of the sum of two tables."""
    cdef Py_ssize_t i = 0, j = 0, n = 0, n_ours = len(keys), n_theirs = len(more_keys)
    cdef const uint64_t* our_key = <const uint64_t*>get_checked_data(keys, cnp.NPY_UINT64)
    cdef const uint64_t* their_key = <const uint64_t*>get_checked_data(more_keys, cnp.NPY_UINT64)
    cdef const double* our_count = doubles(counts, n_ours)
    cdef const double* their_count = doubles(more_counts, n_theirs)
    cdef cnp.ndarray all_keys = new_vector(n_ours + n_theirs, cnp.NPY_UINT64)
    cdef cnp.ndarray sums = new_vector(n_ours + n_theirs, cnp.NPY_DOUBLE)
    cdef uint64_t* key = <uint64_t*>cnp.PyArray_DATA(all_keys)
    cdef double* total = doubles(sums, n_ours + n_theirs)
    cdef bint takes_ours, takes_theirs
    while i < n_ours and j < n_theirs:  # Multiplying by 0 or 1 chooses, since a branch would be mispredicted.
        takes_ours, takes_theirs = our_key[i] <= their_key[j], their_key[j] <= our_key[i]
        key[n] = min(our_key[i], their_key[j])
        total[n] = takes_ours * our_count[i] + takes_theirs * their_count[j]
        i, j, n = i + takes_ours, j + takes_theirs, n + 1
    rest_keys, rest_counts = (keys[i:], counts[i:]) if i < n_ours else (more_keys[j:], more_counts[j:])
    size = n + len(rest_keys)
    all_keys[n:size], sums[n:size] = rest_keys, rest_counts
    return all_keys[:size], sums[:size]


def move_entries(cnp.ndarray keys not None, cnp.ndarray counts not None, cnp.ndarray places not None) -> tuple:
    """Return a table's (keys, counts) with class c as class places[c], or dropped for -1. They keep their order."""
    cdef Py_ssize_t i, n = 0, n_entries = len(keys), n_classes = len(places)
    cdef const uint64_t* key = <const uint64_t*>get_checked_data(keys, cnp.NPY_UINT64)
    cdef const int64_t* place = <const int64_t*>get_checked_data(places, cnp.NPY_INT64)
    cdef const double* count = doubles(counts, n_entries)
    cdef cnp.ndarray new_keys = new_vector(n_entries, cnp.NPY_UINT64), kept = new_vector(n_entries, cnp.NPY_DOUBLE)
    cdef uint64_t* new_key = <uint64_t*>cnp.PyArray_DATA(new_keys)
    cdef double* kept_count = doubles(kept, n_entries)
    for i in range(n_entries):
        if <uint32_t>key[i] >= n_classes:
            raise IndexError("no such class")
        new_key[n], kept_count[n] = key[i] >> 32 << 32 | <uint32_t>place[<uint32_t>key[i]], count[i]
        n += place[<uint32_t>key[i]] >= 0
    return new_keys[:n].copy(), kept[:n].copy()
