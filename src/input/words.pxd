# This declares `Vocabulary`, which numbers the words of free text by their 32-bit keys. words.pyx documents it.

cimport cython
cimport numpy as cnp
from libc.stdint cimport uint32_t, uint64_t


cdef cnp.ndarray keys_of_text(str text)


@cython.final
cdef class Vocabulary:
    cdef cnp.ndarray table  # A slot has a number in its high half and a key in its low half, or is 0 if empty.
    cdef uint64_t* slots
    cdef uint64_t mask
    cdef readonly Py_ssize_t size

    cdef int resize(self, Py_ssize_t n_slots) except -1
    cdef void sum_entries(self, const uint32_t* keys, Py_ssize_t n, const double* table, Py_ssize_t width,
                          double* total) noexcept nogil

    cdef inline uint64_t* slot_of(self, uint32_t key) noexcept nogil:
        """Return the slot that holds the key, or else the empty one where it belongs. It uses Fibonacci hashing."""
        cdef uint64_t at = (key * <uint64_t>0x9E3779B97F4A7C15 >> 32) & self.mask
        while self.slots[at] and <uint32_t>self.slots[at] != key:
            at = (at + 1) & self.mask
        return self.slots + at
