# Free text as words, each known only by a 32-bit hash: its key.

cimport cython
cimport numpy as cnp
from libc.stdint cimport uint32_t, uint64_t


cdef cnp.ndarray keys_of_text(str text)


@cython.final
cdef class Vocabulary:
    cdef cnp.ndarray table  # of slots, each a number in its high half and a key in its low half; 0 if it is empty
    cdef uint64_t* slots
    cdef uint64_t mask
    cdef readonly Py_ssize_t size

    cdef int resize(self, Py_ssize_t n_slots) except -1
    # The sum of a table's rows at the numbers of n keys. An unknown word has the number 0.
    cdef void sum_entries(self, const uint32_t* keys, Py_ssize_t n, const double* table, Py_ssize_t width,
                          double* total) noexcept nogil

    cdef inline uint64_t* slot_of(self, uint32_t key) noexcept nogil:
        cdef uint64_t at = (key * <uint64_t>0x9E3779B97F4A7C15 >> 32) & self.mask
        while self.slots[at] and <uint32_t>self.slots[at] != key:
            at = (at + 1) & self.mask
        return self.slots + at
