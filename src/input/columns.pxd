# This declares `ChunkedColumn`, which is one column of a table in its owner's memory. columns.pyx documents it.

cimport cython
cimport numpy as cnp
from cpython.object cimport PyObject
from libc.stdint cimport int64_t, uint8_t, uintptr_t
from libc.string cimport memcpy

from cgnb._runtime.cursor cimport Cursor
from cgnb._runtime.memory cimport load_integer
from cgnb._runtime.spellings cimport Spelling

# A layout says how a column's cells are stored. All but OBJECTS follow Arrow's columnar format.
cdef enum Layout:
    NULLS  # No cell has a value.
    ITEMS  # The cells have one size: numbers, decimals, NumPy's text, or indices into a dictionary.
    BITS  # Each cell is one bit.
    OFFSETS  # The text of cell i lies between offsets i and i + 1.
    VIEWS  # Sixteen bytes hold the length of a cell's text, and then the text or its place.
    OBJECTS  # Each cell is a pointer to a Python object.

cdef enum:
    INLINE = 12  # Arrow keeps a text of up to this many bytes inside its view.

# A chunk is a run of a column's rows that share their buffers.
cdef struct Chunk:
    Py_ssize_t start, stop  # These are its rows in the column.
    Py_ssize_t shift  # Row i is item i + shift of its buffers.
    const uint8_t* valid  # Each item has a bit, which is 0 for a null. It is NULL if there are no nulls.
    const char* items
    Py_ssize_t step  # This many bytes lie from one item to the next.
    const char** texts  # Offsets and views point into these buffers.

cdef struct Bytes:
    const char* data
    Py_ssize_t length
    Py_ssize_t room  # This many bytes before `data` may safely be read.


cdef inline bint bit(const void* bits, size_t i) noexcept nogil:
    """Return bit i of an Arrow bitmap."""
    return (<const uint8_t*>bits)[i // 8] >> (i % 8) & 1


cdef inline bint is_valid(const Chunk* chunk, Py_ssize_t item) noexcept nogil:
    """Return whether the item is not null."""
    return chunk.valid == NULL or bit(chunk.valid, item)


cdef inline Bytes bytes_at(const Chunk* chunk, Py_ssize_t item, Layout layout, Py_ssize_t size) noexcept nogil:
    """Return the bytes of a cell of ITEMS, OFFSETS or VIEWS. `size` is that of an item, an offset or a view."""
    cdef const char* at = chunk.items + item * chunk.step
    cdef Py_ssize_t place, length
    if layout == ITEMS:
        return Bytes(at, size, item * chunk.step)
    if layout == OFFSETS:
        place = load_integer(at, size, True)
        return Bytes(chunk.texts[0] + place, load_integer(at + size, size, True) - place, place)
    length = load_integer(at, 4, True)
    # Short and long cells come in any order, so a mask chooses between them in place of a branch.
    cdef Py_ssize_t outside = -<Py_ssize_t>(length > INLINE)
    cdef uintptr_t text = <uintptr_t>chunk.texts[load_integer(at + 8, 4, True) & outside]
    place = (load_integer(at + 12, 4, True) & outside) | ((16 * item + 4) & ~outside)
    return Bytes(<const char*>((text & outside) | (<uintptr_t>chunk.items & ~outside)) + place, length, place)


@cython.final
cdef class ChunkedColumn:
    cdef readonly Py_ssize_t n_rows
    cdef readonly str holds
    cdef readonly cnp.dtype dtype  # This is the dtype of ITEMS, where NumPy has one for them.
    cdef readonly ChunkedColumn dictionary  # Its chunk c holds the values that the items of chunk c pick.
    cdef Layout layout
    cdef Py_ssize_t size, scale  # A decimal is an integer of `size` bytes over 10^scale.
    cdef bint signed_items
    cdef str time_type  # This is the NumPy type of Arrow's dates and durations, whose items are plain integers.
    cdef ChunkedColumn elements  # For Arrow's lists of text, this is an empty column of their elements' type.
    cdef Chunk* chunks
    cdef Py_ssize_t n_chunks
    cdef list owners  # These objects keep the chunks' memory alive.

    cdef void set_dtype(self, cnp.dtype dtype) noexcept
    cdef Chunk* append(self, Py_ssize_t n_rows, Py_ssize_t first_item, object owner) except NULL
    cdef const Chunk* chunk_of(self, Py_ssize_t row) noexcept nogil
    cdef int check_span(self, Py_ssize_t start, Py_ssize_t stop) except -1
    cdef ChunkedColumn empty_like(self)
    cdef int append_rows(self, ChunkedColumn source, Py_ssize_t c, Py_ssize_t start, Py_ssize_t stop) except -1
    cpdef object cell(self, Py_ssize_t row)
    cdef object decimal(self, bytes item)
    cdef cnp.ndarray items_view(self, const Chunk* chunk, Py_ssize_t start, Py_ssize_t stop)
    cpdef cnp.ndarray view(self, Py_ssize_t start, Py_ssize_t stop)
    cdef bint read_plain(self, const Chunk* chunk, Py_ssize_t item, double* out) except -1
    cdef cnp.ndarray times(self, const Chunk* chunk, Py_ssize_t start, Py_ssize_t stop)
    cdef Cursor text_at(self, const Chunk* chunk, Py_ssize_t item) noexcept
    cdef double number(self, Py_ssize_t row, convert, Spelling spelling) except? -1

    cdef inline Py_ssize_t entry_of(self, const Chunk* chunk, Py_ssize_t item) noexcept nogil:
        """Return the dictionary's row that an item picks, or -1. pandas marks a missing value by an index out of range.
        """
        cdef const Chunk* entries = self.dictionary.chunks + (chunk - self.chunks)
        cdef int64_t index = load_integer(chunk.items + item * chunk.step, self.size, self.signed_items)
        return entries.start + index if is_valid(chunk, item) and 0 <= index < entries.stop - entries.start else -1


cdef inline PyObject* object_at(const Chunk* chunk, Py_ssize_t item) noexcept nogil:
    """Return a borrowed reference to an item of OBJECTS, with None for a null pointer."""
    cdef PyObject* cell
    memcpy(&cell, chunk.items + item * chunk.step, sizeof(cell))
    return <PyObject*>None if cell == NULL else cell
