# This declares `Vocabulary`, which numbers the words of free text by their 32-bit keys. words.pyx documents it.

cimport cython
cimport numpy as cnp
from libc.stdint cimport uint32_t, uint64_t

from cgnb._runtime.columns cimport Bytes, Chunk, ChunkedColumn

cdef enum:
    LONGEST_MARKER = 16  # A text of more bytes is taken to be none of the MARKERS of a missing value.

# These are the offset basis and the prime of the 64-bit FNV-1a hash.
cdef extern from *:
    const uint64_t FIRST_HASH "0xCBF29CE484222325ULL"
    const uint64_t PRIME "0x100000001B3ULL"


cdef inline uint64_t extend_hash(uint64_t hash, uint32_t character) noexcept nogil:
    """Return the FNV-1a hash with one more character."""
    return (hash ^ character) * PRIME


cdef inline uint32_t key_of(uint64_t hash) noexcept nogil:
    """Return a word's key, which is its 64-bit hash folded in half."""
    return <uint32_t>(hash ^ (hash >> 32))


cdef str fold_cell(str text)
cdef Bytes plain_text(ChunkedColumn column, const Chunk* chunk, Py_ssize_t item) noexcept
cdef str text_at(ChunkedColumn column, Py_ssize_t row, text_of)
cdef str text_in_row(cell)
cdef cnp.ndarray keys_of_text(str text)
cdef cnp.ndarray ensure_capacity(cnp.ndarray vector, Py_ssize_t size)
cdef const void* get_checked_data(cnp.ndarray array, int kind) except NULL


cdef class TextScorer:
    cdef bint score(self, str text, double* scores, Py_ssize_t n_classes) except -1


@cython.final
cdef class Vocabulary:
    cdef cnp.ndarray table  # A slot has a number in its high half and a key in its low half, or is 0 if empty.
    cdef uint64_t* slots
    cdef uint64_t mask
    cdef readonly Py_ssize_t size

    cdef void sum_entries(self, const uint32_t* keys, Py_ssize_t n, const double* table, Py_ssize_t width,
                          double* total) noexcept nogil

    cdef inline uint64_t* slot_of(self, uint32_t key) noexcept nogil:
        """Return the slot that holds the key, or else the empty one where it belongs. It uses Fibonacci hashing."""
        cdef uint64_t at = (key * <uint64_t>0x9E3779B97F4A7C15 >> 32) & self.mask
        while self.slots[at] and <uint32_t>self.slots[at] != key:
            at = (at + 1) & self.mask
        return self.slots + at
