# One column of a table, in the chunks and the layout that its owner gave it. Nothing is copied until it is read.

cimport cython
cimport numpy as cnp
from cpython.object cimport PyObject
from libc.stdint cimport int64_t, uint8_t, uintptr_t
from libc.string cimport memcpy

from cgnb._runtime.cursor cimport Cursor
from cgnb._runtime.memory cimport load_integer
from cgnb._runtime.spellings cimport Spelling

cdef enum Layout:
    NULLS       # no cell has a value
    ITEMS       # of one size: numbers, decimals, NumPy's text, or indices into a dictionary
    BITS
    OFFSETS     # text: cell i lies between offsets i and i + 1
    VIEWS       # text: 16 bytes hold a cell's length, and then the cell or its place
    OBJECTS

cdef enum:
    INLINE = 12     # bytes of text that fit in a view

cdef struct Chunk:
    Py_ssize_t start, stop      # its rows in the column
    Py_ssize_t shift            # row i is item i + shift of its buffers
    const uint8_t* valid        # a bit for each item; NULL if all are
    const char* items
    Py_ssize_t step             # bytes from one item to the next
    const char** texts          # the buffers that offsets and views point into

cdef struct Bytes:
    const char* data
    Py_ssize_t length
    Py_ssize_t room             # bytes before `data` that may be read


cdef inline bint bit(const void* bits, size_t i) noexcept nogil:
    return (<const uint8_t*>bits)[i // 8] >> (i % 8) & 1


cdef inline bint is_valid(const Chunk* chunk, Py_ssize_t item) noexcept nogil:
    return chunk.valid == NULL or bit(chunk.valid, item)


cdef inline Bytes bytes_at(const Chunk* chunk, Py_ssize_t item, Layout layout, Py_ssize_t size) noexcept nogil:
    """A cell of ITEMS, OFFSETS or VIEWS. `size` is that of an item, an offset or a view."""
    cdef const char* at = chunk.items + item * chunk.step
    cdef Py_ssize_t place, length
    if layout == ITEMS:
        return Bytes(at, size, item * chunk.step)
    if layout == OFFSETS:
        place = load_integer(at, size, True)
        return Bytes(chunk.texts[0] + place, load_integer(at + size, size, True) - place, place)
    length = load_integer(at, 4, True)
    cdef Py_ssize_t outside = -<Py_ssize_t>(length > INLINE)     # a mask, since short and long cells come in any order
    cdef uintptr_t text = <uintptr_t>chunk.texts[load_integer(at + 8, 4, True) & outside]
    place = (load_integer(at + 12, 4, True) & outside) | ((16 * item + 4) & ~outside)
    return Bytes(<const char*>((text & outside) | (<uintptr_t>chunk.items & ~outside)) + place, length, place)


# Made by `column_of` or an `ArrowStream`, and never changed after that.
# `holds` is "numbers", "bools", "decimals", "text", "bytes", "dates", "durations", "uuids", "objects" or "categories".
# What no model can read holds "nested values", "opaque values" or "run-end encoded values".
@cython.final
cdef class ChunkedColumn:
    cdef readonly Py_ssize_t n_rows
    cdef readonly str holds
    cdef readonly cnp.dtype dtype           # of ITEMS, where NumPy has one for them
    cdef readonly ChunkedColumn dictionary  # its chunk c holds the values that the items of chunk c pick
    cdef Layout layout
    cdef Py_ssize_t size, scale             # a decimal is an integer of `size` bytes over 10^scale
    cdef bint signed_items
    cdef str time_type                      # NumPy's, for Arrow's dates and durations, whose items are plain integers
    cdef ChunkedColumn elements             # For Arrow's lists of text, it is an empty column of their elements' type.
    cdef Chunk* chunks
    cdef Py_ssize_t n_chunks
    cdef list owners                        # of the chunks' memory

    cdef void set_dtype(self, cnp.dtype dtype) noexcept
    # A new chunk, whose buffers the caller fills in.
    cdef Chunk* append(self, Py_ssize_t n_rows, Py_ssize_t first_item, object owner) except NULL
    cdef const Chunk* chunk_of(self, Py_ssize_t row) noexcept nogil
    cdef int check_span(self, Py_ssize_t start, Py_ssize_t stop) except -1
    cdef ChunkedColumn empty_like(self)
    cdef int append_rows(self, ChunkedColumn source, Py_ssize_t c, Py_ssize_t start, Py_ssize_t stop) except -1
    # As a Python object, which is None for a null.
    cpdef object cell(self, Py_ssize_t row)
    cdef object decimal(self, bytes item)
    cdef cnp.ndarray items_view(self, const Chunk* chunk, Py_ssize_t start, Py_ssize_t stop)
    # Those rows where they lie, if they are numbers in one chunk with no nulls that the kernels can read.
    cpdef cnp.ndarray view(self, Py_ssize_t start, Py_ssize_t stop)
    cdef bint read_plain(self, const Chunk* chunk, Py_ssize_t item, double* out) except -1
    cdef cnp.ndarray times(self, const Chunk* chunk, Py_ssize_t start, Py_ssize_t stop)
    # A cell of OFFSETS or VIEWS, where it lies.
    cdef Cursor text_at(self, const Chunk* chunk, Py_ssize_t item) noexcept
    cdef double number(self, Py_ssize_t row, convert, Spelling spelling) except? -1

    cdef inline Py_ssize_t entry_of(self, const Chunk* chunk, Py_ssize_t item) noexcept nogil:
        """The dictionary's row that an item picks, or -1. pandas writes a missing value as an index out of range."""
        cdef const Chunk* entries = self.dictionary.chunks + (chunk - self.chunks)
        cdef int64_t index = load_integer(chunk.items + item * chunk.step, self.size, self.signed_items)
        return entries.start + index if is_valid(chunk, item) and 0 <= index < entries.stop - entries.start else -1


cdef inline PyObject* object_at(const Chunk* chunk, Py_ssize_t item) noexcept nogil:
    cdef PyObject* cell
    memcpy(&cell, chunk.items + item * chunk.step, sizeof(cell))
    return <PyObject*>None if cell == NULL else cell
