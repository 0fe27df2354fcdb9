# This module tells whether the rows that hold a cell are all copies of one row. cgnb/_encoding/witnesses.py says why.
#
# A row's hash is the same in every process. It does not depend on how a reader typed the row's text or numbers.

cimport cython
cimport numpy as cnp
from cpython.unicode cimport PyUnicode_AsUTF8AndSize
from libc.stdint cimport int32_t, int64_t, uint64_t
from libc.string cimport memcpy

from cgnb._runtime.columns cimport ITEMS, NULLS, OFFSETS, VIEWS, Bytes, Chunk, ChunkedColumn, bytes_at, is_valid
from cgnb._runtime.labels cimport LabelCodes
from cgnb._runtime.memory cimport Owner, key_data, load_integer

import numpy as np

# A witness is the hash of the one row that a cell's rows are copies of, or else one of these.
cdef enum:
    DIFFERENT = 0  # Two of the rows differ.
    UNKNOWN = 1  # Some of the rows were not hashed.
    WANTED = 2  # The rows are about to be hashed.
    HAS_NUMBER = 4  # This bit is set in the hash of a row that holds a number.
    IS_HASH = 8  # This bit is set in every hash, so that none equals a value above.

DIFFERENT_ROWS, UNKNOWN_ROWS, ROW_HAS_NUMBER = DIFFERENT, UNKNOWN, HAS_NUMBER
cdef uint64_t GOLDEN_RATIO = 0x9E3779B97F4A7C15  # This is 2^64 over the golden ratio, as in Fibonacci hashing.

cdef struct Hash:
    uint64_t bits
    bint has_number


cdef inline void add_word(Hash* hash, uint64_t word) noexcept:
    """Mix eight bytes into the hash. A missing value is added as 0."""
    hash.bits = (hash.bits + word + 1) * GOLDEN_RATIO
    hash.bits ^= hash.bits >> 32


cdef inline void add_number(Hash* hash, double x) noexcept:
    """Mix a number into the hash. NaN is a missing value."""
    cdef uint64_t word = 0
    if x == x:
        x += 0.0  # Both zeros become the same.
        memcpy(&word, &x, 8)
        word, hash.has_number = ~word, True
    add_word(hash, word)


cdef void add_bytes(Hash* hash, const char* data, Py_ssize_t length) noexcept:
    """Mix a cell's bytes into the hash. Digits with one decimal mark, and perhaps a sign, count as a number."""
    cdef uint64_t word = 0
    cdef Py_ssize_t at, n_marks = 0
    for at in range(length // 8):
        add_word(hash, load_integer(data + 8 * at, 8, True))
    if length % 8:
        memcpy(&word, data + length - length % 8, length % 8)
    add_word(hash, word)
    for at in range(length):
        if data[at] == c"." or data[at] == c",":
            n_marks += 1
        elif not (c"0" <= data[at] <= c"9" or (at == 0 and data[at] == c"-")):
            return
    hash.has_number |= n_marks == 1 and length > 1


cdef int add_object(Hash* hash, cell, spell) except -1:
    """Mix any Python object into the hash. `spell` gives the text of one that is neither a number nor ASCII text."""
    cdef Py_ssize_t length
    cdef const char* data
    cdef bytes encoded
    if cell is None:
        add_word(hash, 0)
    elif isinstance(cell, (float, cnp.floating)):
        add_number(hash, cell)
    elif isinstance(cell, bool):
        add_word(hash, 1 + cell)
    elif isinstance(cell, (int, cnp.integer)) and not cnp.is_timedelta64_object(cell) and -2**63 < cell < 2**63:
        add_whole(hash, cell)
    elif type(cell) is str and cell.isascii():
        data = PyUnicode_AsUTF8AndSize(cell, &length)
        add_bytes(hash, data, length)
    else:
        encoded = (cell if type(cell) is str else spell(cell)).encode("utf-8", "surrogatepass")
        add_bytes(hash, encoded, len(encoded))
    return 0


cdef inline void add_whole(Hash* hash, int64_t whole) noexcept:
    """Mix an integer into the hash as its float. One too large for a float to hold adds its own bits too."""
    add_number(hash, <double>whole)
    if not -2.0 ** 53 < whole < 2.0 ** 53:
        add_word(hash, whole)


cdef int add_cell(Hash* hash, ChunkedColumn column, Py_ssize_t row, spell) except -1:
    """Mix one cell of a column into the hash. The common types are read without making an object."""
    cdef const Chunk* chunk = column.chunk_of(row)
    cdef Py_ssize_t item = row + chunk.shift
    cdef Bytes cell
    cdef double x
    if column.layout == NULLS or not is_valid(chunk, item):
        add_word(hash, 0)
    elif column.dictionary is not None:
        row = column.entry_of(chunk, item)
        return add_object(hash, None, spell) if row < 0 else add_cell(hash, column.dictionary, row, spell)
    elif column.layout in (OFFSETS, VIEWS) or (column.layout == ITEMS and column.holds in ("dates", "durations")):
        cell = bytes_at(chunk, item, column.layout, column.size)
        add_bytes(hash, cell.data, cell.length)
    elif column.dtype is None or not cnp.PyArray_IsNativeByteOrder(column.dtype.byteorder):
        add_object(hash, column.cell(row), spell)
    elif column.dtype.kind == b"i":
        add_whole(hash, load_integer(chunk.items + item * chunk.step, column.size, True))
    elif column.dtype.kind == b"f" and column.size == 8:
        memcpy(&x, chunk.items + item * chunk.step, 8)
        add_number(hash, x)
    else:
        add_object(hash, column.cell(row), spell)
    return 0


@cython.final
cdef class RowWitnesses(Owner):
    """This hashes the rows of some columns with their labels. It hashes a row only when needed, and only once.

    `classes` has the label of each code. `spell` returns the text of any cell or label.
    """

    cdef list columns, classes
    cdef LabelCodes codes
    cdef object spell
    cdef uint64_t* hashes  # A row that has not been hashed has 0.

    def __cinit__(self, list columns not None, LabelCodes codes not None, list classes not None, spell):
        cdef ChunkedColumn column
        for column in columns:
            column.check_span(0, codes.n_rows)
        self.columns, self.codes, self.classes, self.spell = columns, codes, classes, spell
        self.hashes = <uint64_t*>self.allocate_zeros(codes.n_rows * sizeof(uint64_t))

    cdef uint64_t hash_row(self, Py_ssize_t row) except 0:
        """Return the hash of a row's label and cells."""
        cdef Hash hash = Hash(0, False)
        cdef int32_t code
        if self.hashes[row]:
            return self.hashes[row]
        self.codes.read(row, 1, &code)
        add_object(&hash, self.classes[code], self.spell)
        hash.has_number = False
        for column in self.columns:
            add_cell(&hash, <ChunkedColumn>column, row, self.spell)
        self.hashes[row] = hash.bits & ~<uint64_t>HAS_NUMBER | HAS_NUMBER * hash.has_number | IS_HASH
        return self.hashes[row]

    def find(self, cnp.ndarray numbers not None, cnp.ndarray is_wanted not None, cnp.ndarray rows=None) -> cnp.ndarray:
        """Return the witness of each distinct cell, as uint64 of shape (n_cells,). One that is not wanted is UNKNOWN.

        Row rows[i], or else row i, holds the cell numbers[i]. `numbers` is int32, and `rows` is int64.
        """
        cdef cnp.ndarray found = np.where(is_wanted, np.uint64(WANTED), np.uint64(UNKNOWN))
        cdef uint64_t* witnesses = <uint64_t*>key_data(found)
        cdef Py_ssize_t i, row, n_cells = len(found)
        if numbers.dtype != np.int32 or not (rows is None or (rows.dtype == np.int64 and len(rows) == len(numbers))):
            raise TypeError("expected an int32 number and an int64 row for each row")
        cdef const int32_t* cells = <const int32_t*>key_data(numbers)
        cdef const int64_t* places = NULL if rows is None else <const int64_t*>key_data(rows)
        cdef uint64_t hash
        for i in range(len(numbers)):
            row = i if places == NULL else places[i]
            if not (0 <= cells[i] < n_cells and 0 <= row < self.codes.n_rows):
                raise IndexError("no such cell or row")
            if witnesses[cells[i]] >= WANTED:
                hash = self.hash_row(row)
                witnesses[cells[i]] = hash if witnesses[cells[i]] in (WANTED, hash) else DIFFERENT
        return found
