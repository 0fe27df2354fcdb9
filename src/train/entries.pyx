# This module counts the tokens of text in sparse tables, since most tokens occur in few classes.
#
# A table is two arrays of one length. `keys` is uint64 and ascends, with a token's key in the high half and a class in
# the low half. `counts` is float64, and holds the weight of that class's rows which have the token.

cimport numpy as cnp
from libc.stdint cimport int64_t, uint32_t, uint64_t

from cgnb._runtime.memory cimport doubles, new_vector
from cgnb._runtime.words cimport checked_data

import numpy as np

# This is a slot of the hash table in which entries are counted. It is empty while its count is 0.
cdef struct Slot:
    uint64_t key
    double count
    int64_t last_row  # The last row that was counted here. A row counts once, however often it has the token.

SLOT = np.dtype([("key", np.uint64), ("count", float), ("last_row", np.int64)])


cdef inline Slot* find_slot(Slot* slots, int n_bits, uint64_t key) noexcept nogil:
    """Return the one of 2^n_bits slots that has the key, or else the empty one for it. It uses Fibonacci hashing."""
    cdef uint64_t at = (key ^ (key >> 29)) * <uint64_t>0x9E3779B97F4A7C15 >> (64 - n_bits)
    while slots[at].count and slots[at].key != key:
        at = (at + 1) & ((<uint64_t>1 << n_bits) - 1)
    return slots + at


cdef cnp.ndarray rehash(cnp.ndarray table, int n_bits):
    """Return a hash table of 2^n_bits slots that has the entries of that one."""
    cdef cnp.ndarray larger = np.zeros(<int64_t>1 << n_bits, SLOT)
    cdef const Slot* old = <const Slot*>cnp.PyArray_DATA(table)
    cdef Py_ssize_t at
    for at in range(len(table)):
        if old[at].count:
            find_slot(<Slot*>cnp.PyArray_DATA(larger), n_bits, old[at].key)[0] = old[at]
    return larger


def count_entries(cnp.ndarray starts not None, cnp.ndarray tokens not None, cnp.ndarray codes not None,
                  cnp.ndarray weights) -> tuple:
    """Return the (keys, counts) of some rows. Row i has the tokens tokens[starts[i]:starts[i + 1]].

    `codes` holds the rows' classes, and `weights` their weights, or is None if all are 1.
    """
    codes = codes.astype(np.int64, copy=False)
    cdef const int64_t* start = <const int64_t*>checked_data(starts, cnp.NPY_INT64)
    cdef const uint32_t* token = <const uint32_t*>checked_data(tokens, cnp.NPY_UINT32)
    cdef const int64_t* code = <const int64_t*>checked_data(codes, cnp.NPY_INT64)
    cdef Py_ssize_t row, i, n_entries = 0, n_rows = min(len(starts) - 1, len(codes)), n_tokens = len(tokens)
    cdef const double* weight = NULL if weights is None else doubles(weights, n_rows)
    cdef int n_bits = 8
    cdef cnp.ndarray table = np.zeros(1 << n_bits, SLOT)
    cdef Slot* slot
    cdef uint64_t key
    cdef double row_weight
    for row in range(n_rows):
        row_weight = 1 if weight == NULL else weight[row]
        if not row_weight > 0:
            continue
        for i in range(max(start[row], 0), min(start[row + 1], n_tokens)):
            key = <uint64_t>token[i] << 32 | <uint32_t>code[row]
            slot = find_slot(<Slot*>cnp.PyArray_DATA(table), n_bits, key)
            if slot.count and slot.last_row == row:
                continue
            n_entries += slot.count == 0
            slot[0] = Slot(key, slot.count + row_weight, row)
            if 2 * n_entries > <int64_t>1 << n_bits:
                n_bits += 2 if n_bits < 18 else 1  # Growing fourfold saves time until memory starts to matter.
                table = rehash(table, n_bits)
    return sorted_entries(table, n_bits, n_entries)


cdef tuple sorted_entries(cnp.ndarray table, int n_bits, Py_ssize_t n_entries):
    """Return the (keys, counts) of the entries in a hash table. Keys alone sort several times as fast as pairs do."""
    cdef cnp.ndarray keys = new_vector(n_entries + 1, cnp.NPY_UINT64), counts = new_vector(n_entries, cnp.NPY_DOUBLE)
    cdef Slot* slots = <Slot*>cnp.PyArray_DATA(table)
    cdef uint64_t* key = <uint64_t*>cnp.PyArray_DATA(keys)
    cdef double* count = doubles(counts, n_entries)
    cdef Py_ssize_t at, i = 0
    for at in range(len(table)):
        key[i] = slots[at].key
        i += slots[at].count != 0
    keys = keys[:n_entries]
    keys.sort()
    for i in range(n_entries):
        count[i] = find_slot(slots, n_bits, key[i]).count
    return keys, counts


def add_entries(cnp.ndarray keys not None, cnp.ndarray counts not None, cnp.ndarray more_keys not None,
                cnp.ndarray more_counts not None) -> tuple:
    """Return the (keys, counts) of the sum of two tables."""
    cdef Py_ssize_t i = 0, j = 0, n = 0, n_ours = len(keys), n_theirs = len(more_keys)
    cdef const uint64_t* our_key = <const uint64_t*>checked_data(keys, cnp.NPY_UINT64)
    cdef const uint64_t* their_key = <const uint64_t*>checked_data(more_keys, cnp.NPY_UINT64)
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
    cdef const uint64_t* key = <const uint64_t*>checked_data(keys, cnp.NPY_UINT64)
    cdef const int64_t* place = <const int64_t*>checked_data(places, cnp.NPY_INT64)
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
