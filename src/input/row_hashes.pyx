# This module hashes whole rows of numbers, so that the copies of a row can be found.

cimport cython
cimport numpy as cnp
from libc.math cimport NAN
from libc.stdint cimport uint64_t
from libc.string cimport memcpy

from cgnb._runtime.jobs cimport DONE, Job
from cgnb._runtime.memory cimport key_data, new_vector
from cgnb._runtime.rows cimport Dense, Rows
from cgnb._runtime.tiles cimport PANEL, TILE, Row, ceil_div, row_in

cdef enum:
    HASHED_BLOCK_ROWS = 4096  # A block has this many rows, so that its work outweighs handing it to a thread.


cdef uint64_t* hashes_in(cnp.ndarray array, Py_ssize_t size) except NULL:
    """Return the data of an array, which must hold `size` contiguous uint64s."""
    if not cnp.PyArray_ISUNSIGNED(array) or cnp.PyArray_ITEMSIZE(array) != 8 or cnp.PyArray_SIZE(array) != size:
        raise ValueError(f"expected {size} hashes")
    return <uint64_t*>key_data(array)


cdef inline uint64_t bits_of(double x) noexcept nogil:
    """Return a number's bits, with the high half folded into the low, which is all zeros in a whole number."""
    cdef uint64_t bits
    x = x + 0.0 if x == x else NAN     # Both zeros give 0, and every NaN gives the same.
    memcpy(&bits, &x, 8)
    return bits ^ (bits >> 32)


@cython.final
cdef class RowHashing(Job):
    """This job adds to each row's hash the sum of its cells' bits, each multiplied by its column's factor.

    `factors` has shape (n_cols,) and `hashes` has shape (n_rows,). Both are uint64.
    """

    cdef Rows rows
    cdef bint is_dense
    cdef tuple arrays
    cdef const uint64_t* factors
    cdef uint64_t* hashes

    def __cinit__(self, Rows rows not None, cnp.ndarray factors not None, cnp.ndarray hashes not None):
        self.rows, self.is_dense, self.arrays = rows, isinstance(rows, Dense), (factors, hashes)
        self.factors, self.hashes = hashes_in(factors, rows.n_cols), hashes_in(hashes, rows.n_rows)
        self.n_blocks, self.work = ceil_div(rows.n_rows, HASHED_BLOCK_ROWS), rows.cells
        self.scratch_bytes = 8 * 3 * TILE * PANEL if self.is_dense else 12 * rows.n_cols

    cdef Py_ssize_t do_block(self, Py_ssize_t index, Py_ssize_t slot, double* scratch) noexcept nogil:
        """Hash the rows of one block. Return DONE, or the first malformed row of a sparse table."""
        cdef Py_ssize_t i, entry, first = index * HASHED_BLOCK_ROWS
        cdef Py_ssize_t stop = min(first + HASHED_BLOCK_ROWS, self.rows.n_rows)
        cdef Row row
        if self.is_dense:
            for i in range(ceil_div(stop - first, TILE)):
                self.hash_tile(first + i * TILE, min(<Py_ssize_t>TILE, stop - first - i * TILE), scratch)
            return DONE
        row = row_in(scratch, self.rows.n_cols)
        for i in range(first, stop):
            if not self.rows.copy_row(i, &row):
                return i
            for entry in range(row.count):
                self.hashes[i] += bits_of(row.values[entry]) * self.factors[row.columns[entry]]
        return DONE

    cdef void hash_tile(self, Py_ssize_t first, Py_ssize_t n_rows, double* panel) noexcept nogil:
        """Hash up to TILE rows of a dense table. `panel` is working space."""
        cdef Py_ssize_t i, j, width, column = 0
        cdef uint64_t* hashes = self.hashes + first
        cdef uint64_t factor
        while column < self.rows.n_cols:
            width = min(<Py_ssize_t>PANEL, self.rows.n_cols - column)
            (<Dense>self.rows).copy_transposed(first, n_rows, column, width, panel + TILE * PANEL, panel)
            for j in range(width):
                factor = self.factors[column + j]
                for i in range(n_rows):
                    hashes[i] += bits_of(panel[j * TILE + i]) * factor
            column += width


def first_equal(cnp.ndarray hashes not None):
    """Return, for each hash, the position of the first that equals it."""
    cdef Py_ssize_t i, slot, size = cnp.PyArray_SIZE(hashes)
    cdef const uint64_t* keys = hashes_in(hashes, size)
    cdef int bits = (<object>size).bit_length() + 1
    cdef cnp.ndarray table = new_vector(<Py_ssize_t>1 << bits, cnp.NPY_INTP), found = new_vector(size, cnp.NPY_INTP)
    cdef Py_ssize_t* slots = <Py_ssize_t*>cnp.PyArray_DATA(table)
    cdef Py_ssize_t* firsts = <Py_ssize_t*>cnp.PyArray_DATA(found)
    table.fill(-1)
    with nogil:
        for i in range(size):
            slot = keys[i] >> (64 - bits)   # The high bits of a product are the well-mixed ones.
            while slots[slot] >= 0 and keys[slots[slot]] != keys[i]:
                slot = (slot + 1) & ((<Py_ssize_t>1 << bits) - 1)
            if slots[slot] < 0:
                slots[slot] = i
            firsts[i] = slots[slot]
    return found
