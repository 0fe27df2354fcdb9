# Reading X where it lies: any common dtype and layout becomes float64 a tile at a time.

cimport cython
cimport numpy as cnp
from libc.stdint cimport int64_t, uintptr_t

from cgnb._runtime.memory cimport Owner
from cgnb._runtime.prefetching cimport Prefetcher, prefetch
from cgnb._runtime.tiles cimport Column, Row


# False if `widen` cannot read the array.
cdef bint describe(cnp.ndarray array, int axis, Column* column) noexcept


# A table of numbers. Subclasses know its layout.
cdef class Rows(Owner):
    cdef readonly Py_ssize_t n_rows, n_cols
    cdef double cells   # stored, in all
    cdef object owner

    # Copy one row to buffers of n_cols items. False if the table is malformed there.
    cdef bint row(self, Py_ssize_t i, Row* out) noexcept nogil


# A 2-D array, or a list of its columns: each a 1-D array, or a pair of int32 codes and the numbers they stand for.
# Tiles are padded to whole vectors with whatever lies beside them; those lanes' results are never used.
@cython.final
cdef class Dense(Rows):
    cdef Column across      # an array's first row
    cdef Py_ssize_t down    # bytes from one row to the next
    cdef Column* columns    # NULL in a row-major table
    cdef bint row_major
    cdef Py_ssize_t safe_rows   # rows that can be read in place, padding included

    # One that crosses n rows in `steps` steps.
    cdef Prefetcher prefetcher(self, Py_ssize_t first, Py_ssize_t n, Py_ssize_t steps) noexcept nogil
    # n x width cells, row after row, `stride` apart: in place if possible, or else in `stage`.
    # `stage` holds (n, rounded up) x (width, rounded up) doubles, and GROUP more columns if not row-major.
    cdef const double* by_rows(self, Py_ssize_t first, Py_ssize_t n, Py_ssize_t col, Py_ssize_t width,
                               double* stage, Py_ssize_t* stride) noexcept nogil
    # At most TILE x PANEL cells, column after column, TILE apart.
    # So that memory stays busy, `ahead` takes about LOAD_STEPS for each column.
    cdef void by_columns(self, Py_ssize_t first, Py_ssize_t n, Py_ssize_t col, Py_ssize_t width,
                         double* stage, double* panel, Prefetcher* ahead=*) noexcept nogil

    cdef inline Column column(self, Py_ssize_t j) noexcept nogil:
        return self.strided(j) if self.columns == NULL else self.columns[j]

    cdef inline Column strided(self, Py_ssize_t j) noexcept nogil:
        return Column(self.across.data + j * self.across.step, self.down, self.across.kind, 0, NULL)

    cdef inline Column run(self, Py_ssize_t i) noexcept nogil:
        return Column(self.across.data + i * self.down, self.across.step, self.across.kind, 0, NULL)


# A CSR matrix. All but `repeats` take it to have no duplicate entries.
@cython.final
cdef class Sparse(Rows):
    cdef Column values
    cdef const int64_t* starts
    cdef const void* indices
    cdef bint wide_indices

    cdef inline void prefetch_row(self, Py_ssize_t i) noexcept nogil:
        cdef uintptr_t line, first = self.starts[i], size = 8 if self.wide_indices else 4
        for line in range(min(<uintptr_t>16, (<uintptr_t>self.starts[i + 1] - first) // 8 + 1)):
            prefetch(<uintptr_t>self.values.data + (first + 8 * line) * self.values.step)
            prefetch(<uintptr_t>self.indices + (first + 8 * line) * size)
