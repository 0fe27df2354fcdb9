# This declares the tables of numbers that the compiled code reads. rows.pyx documents them.

cimport cython
cimport numpy as cnp
from libc.stdint cimport int64_t, uint32_t

from cgnb._runtime.layouts cimport Span
from cgnb._runtime.memory cimport Owner
from cgnb._runtime.prefetching cimport Prefetcher
from cgnb._runtime.tiles cimport Column, Row

cdef enum:
    ROWS_AHEAD = 16  # About this many short sparse rows are done in the time that busy memory takes to deliver one.


cdef bint describe(cnp.ndarray array, int axis, Column* column) noexcept


cdef class Rows(Owner):
    cdef readonly Py_ssize_t n_rows, n_cols
    cdef double cells  # This many cells are stored in all.
    cdef object owner  # This keeps the table's memory alive.

    cdef bint copy_row(self, Py_ssize_t i, Row* out) noexcept nogil


@cython.final
cdef class Dense(Rows):
    cdef Column across  # This describes the first row of a 2-D array.
    cdef Py_ssize_t down  # This many bytes lie from one row to the next.
    cdef Column* columns  # This is NULL in a row-major table.
    cdef bint row_major
    cdef Py_ssize_t safe_rows  # This many rows can be read in place, together with their padding.

    cdef Prefetcher prefetcher(self, Py_ssize_t first, Py_ssize_t n, Py_ssize_t steps) noexcept nogil
    cdef const double* by_rows(self, Py_ssize_t first, Py_ssize_t n, Py_ssize_t col, Py_ssize_t width,
                               double* stage, Py_ssize_t* stride) noexcept nogil
    cdef void copy_transposed(self, Py_ssize_t first, Py_ssize_t n, Py_ssize_t col, Py_ssize_t width,
                              double* stage, double* panel, Prefetcher* ahead=*) noexcept nogil

    cdef inline Column column(self, Py_ssize_t j) noexcept nogil:
        """Return a description of column j."""
        return self.strided(j) if self.columns == NULL else self.columns[j]

    cdef inline Column strided(self, Py_ssize_t j) noexcept nogil:
        """Return a description of column j of a 2-D array."""
        return Column(self.across.data + j * self.across.step, self.down, self.across.kind, 0, NULL)

    cdef inline Column run(self, Py_ssize_t i) noexcept nogil:
        """Return a description of row i of a 2-D array, which is read as if it were a column."""
        return Column(self.across.data + i * self.down, self.across.step, self.across.kind, 0, NULL)


@cython.final
cdef class Sparse(Rows):
    cdef Column values
    cdef const int64_t* starts
    cdef const void* indices
    cdef bint wide_indices

    cdef bint read_row(self, Py_ssize_t i, Py_ssize_t upcoming, Row* out) noexcept nogil
    cdef bint read_span(self, Py_ssize_t first, Py_ssize_t n, bint in_place, Span* span) noexcept nogil
    cdef bint mark_columns(self, Py_ssize_t i, uint32_t* marks, uint32_t mark) noexcept nogil

    cdef inline bint has_bounds(self, Py_ssize_t i) noexcept nogil:
        """Return whether row i lies among the stored entries, and has no more of them than there are columns."""
        cdef int64_t first = self.starts[i], stop = self.starts[i + 1]
        return 0 <= first <= stop <= self.cells and stop - first <= self.n_cols
