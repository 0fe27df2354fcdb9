# This module reads tables through Arrow's C stream interface, so that pyarrow, polars and DuckDB need no import. A
# producer's batches become `ChunkedColumn`s, which point into its buffers.
#
# A structure is live until its `release` is NULL. Each has one owner here, which releases it once. Producers are called
# without the GIL, since they may wait for threads of their own that need it.

cimport cython
cimport numpy as cnp
from cpython.exc cimport PyErr_CheckSignals
from cpython.pycapsule cimport PyCapsule_GetPointer
from libc.errno cimport EINVAL
from libc.math cimport INFINITY
from libc.stdint cimport int64_t, uint8_t

from cgnb._runtime.columns cimport BITS, ITEMS, NULLS, OBJECTS, OFFSETS, VIEWS, Chunk, ChunkedColumn, bit
from cgnb._runtime.memory cimport load_integer

from importlib.util import find_spec

import numpy as np

# The three structures and the format strings below are fixed by Arrow's specification.
cdef struct ArrowSchema:
    const char* format
    const char* name
    const char* metadata
    int64_t flags
    int64_t n_children
    ArrowSchema** children
    ArrowSchema* dictionary
    void (*release)(ArrowSchema*) noexcept nogil
    void* private_data

cdef struct ArrowArray:
    int64_t length
    int64_t null_count
    int64_t offset
    int64_t n_buffers
    int64_t n_children
    const void** buffers
    ArrowArray** children
    ArrowArray* dictionary
    void (*release)(ArrowArray*) noexcept nogil
    void* private_data

cdef struct ArrowArrayStream:
    int (*get_schema)(ArrowArrayStream*, ArrowSchema*) noexcept nogil
    int (*get_next)(ArrowArrayStream*, ArrowArray*) noexcept nogil
    const char* (*get_last_error)(ArrowArrayStream*) noexcept nogil
    void (*release)(ArrowArrayStream*) noexcept nogil
    void* private_data

cdef dict ARROW_DTYPES = {
    code: cnp.dtype(name) for code, name in zip("cCsSiIlLefg", "i1 u1 i2 u2 i4 u4 i8 u8 f2 f4 f8".split())
}
# Each format maps to what it holds, its layout, and the size in bytes of an offset or a view.
cdef dict ARROW_TEXTS = {
    "u": ("text", OFFSETS, 4), "U": ("text", OFFSETS, 8), "vu": ("text", VIEWS, 16),
    "z": ("bytes", OFFSETS, 4), "Z": ("bytes", OFFSETS, 8), "vz": ("bytes", VIEWS, 16),
}
# Each format, without any time zone, maps to the dtype of its items and the NumPy type that they stand for.
cdef dict ARROW_TIMES = {
    "tdD": ("i4", "M8[D]"), "tdm": ("i8", "M8[ms]"),
    "tts": ("i4", "m8[s]"), "ttm": ("i4", "m8[ms]"), "ttu": ("i8", "m8[us]"), "ttn": ("i8", "m8[ns]"),
    "tiM": ("i4", "m8[30D]"),
    "tiD": ([("D", "i4"), ("ms", "i4")], "m8[ms]"), "tin": ([("30D", "i4"), ("D", "i4"), ("ns", "i8")], "m8[us]"),
} | {
    code + unit[0]: ("i8", f"{kind}8[{unit}]") for code, kind in (("ts", "M"), ("tD", "m"))
    for unit in ("s", "ms", "us", "ns")
}
cdef str MALFORMED = "The Arrow data does not match its own schema."


cdef str text_of(const char* text):
    return "" if text == NULL else text.decode("utf-8", "replace")


cdef dict metadata_of(const char* metadata):
    """Return a schema's metadata as a dict. It is stored as a count, and then each key and value after its length."""
    cdef Py_ssize_t length
    cdef list fields = []
    if metadata == NULL:
        return {}
    cdef const char* at = metadata + 4
    for _ in range(2 * load_integer(metadata, 4, True)):
        length = load_integer(at, 4, True)
        fields.append(at[4:4 + length])
        at += 4 + length
    return dict(zip(fields[::2], fields[1::2]))


cdef bint is_text(const ArrowSchema* field) except -1:
    """Return whether a field is text, or has no type because it has no values."""
    return text_of(field.format if field.dictionary == NULL else field.dictionary.format) in ("u", "U", "vu", "n")


cdef ChunkedColumn empty_column(const ArrowSchema* field):
    """Return a column of the field's type, without rows.

    A type that no model can read gets the layout NULLS, and `holds` says what it is.
    """
    cdef ChunkedColumn column = ChunkedColumn()
    cdef str code = text_of(field.format)
    cdef dict metadata = metadata_of(field.metadata)
    extension = metadata.get(b"ARROW:extension:name", b"")
    is_binary = code in ("z", "Z", "vz") or code.startswith("w:")
    if extension == b"arrow.uuid" and code == "w:16":
        column.holds, column.layout, column.size = "uuids", ITEMS, 16
    elif extension == b"pandas.period" and code == "l" and find_spec("pandas"):     # Only pandas knows its calendars.
        import json
        column.set_dtype(cnp.dtype("i8"))
        column.holds, column.time_type = "dates", f"period[{json.loads(metadata[b'ARROW:extension:metadata'])['freq']}]"
    elif extension in (b"arrow.opaque", b"pandas.period") or (is_binary and extension not in (b"", b"arrow.uuid")):
        column.holds = "opaque values"
    elif code[:3] in ARROW_TIMES:
        items, column.time_type = ARROW_TIMES[code[:3]]
        column.set_dtype(cnp.dtype(items))
        column.holds = "dates" if column.time_type.startswith("M") else "durations"
    elif extension == b"arrow.bool8":
        column.set_dtype(cnp.dtype("?"))
        column.holds = "bools"
    elif code in ARROW_DTYPES:
        column.set_dtype(ARROW_DTYPES[code])
    elif code in ARROW_TEXTS:
        column.holds, column.layout, column.size = ARROW_TEXTS[code]
    elif code == "b":
        column.holds, column.layout = "bools", BITS
    elif code.startswith("w:"):
        column.holds, column.layout, column.size = "bytes", ITEMS, int(code[2:])
    elif code.startswith("d:"):
        _, scale, bits = (code + ",128").split(",")[:3]
        column.holds, column.layout, column.signed_items = "decimals", ITEMS, True
        column.size, column.scale = int(bits) // 8, int(scale)
    elif code in ("_pli128", "_plu128"):  # These are polars' own formats for 128-bit integers.
        column.holds, column.layout, column.signed_items, column.size = "decimals", ITEMS, code == "_pli128", 16
    elif (code in ("+l", "+L") or code.startswith("+w:")) and field.n_children == 1 and is_text(field.children[0]):
        column.holds, column.layout, column.elements = "objects", OBJECTS, empty_column(field.children[0])
        if code.startswith("+w:"):
            column.size = -int(code[3:])  # A negative size is the fixed length of every list.
        else:
            column.size = 4 if code == "+l" else 8
    elif code == "+r":
        column.holds = "run-end encoded values"
    elif code != "n":
        column.holds = "nested values"
    if field.dictionary != NULL:
        if column.dtype is None or field.dictionary.dictionary != NULL:
            column = ChunkedColumn()
            column.holds = "nested values"
        else:
            column.holds, column.dictionary = "categories", empty_column(field.dictionary)
    return column


cdef int add_chunk(ChunkedColumn column, const ArrowArray* array, int64_t first, int64_t n_rows, owner) except -1:
    """Append `n_rows` rows of an Arrow array, from row `first`, to the column. `owner` keeps the array alive."""
    cdef Chunk* chunk = column.append(n_rows, array.offset + first, owner)
    if first + n_rows > array.length or (column.dictionary is not None and array.dictionary == NULL):
        raise ValueError(MALFORMED)
    if column.layout == NULLS:
        return 0
    if column.elements is not None:
        replace_items(column, chunk, read_lists(column, chunk, array, owner))
        chunk.valid = <const uint8_t*>array.buffers[0] if array.null_count else NULL
        return 0
    if array.n_buffers < (3 if column.layout in (OFFSETS, VIEWS) else 2):
        raise ValueError(MALFORMED)
    chunk.valid = <const uint8_t*>array.buffers[0] if array.null_count else NULL
    chunk.items, chunk.step, chunk.texts = <const char*>array.buffers[1], column.size, <const char**>array.buffers + 2
    if column.dictionary is not None:
        add_chunk(column.dictionary, array.dictionary, 0, array.dictionary.length, owner)
    elif column.holds == "bools" and column.layout == ITEMS and n_rows:     # In a bool8, any byte but 0 is true.
        replace_items(column, chunk, column.items_view(chunk, chunk.start, chunk.stop).view("u1") != 0)
    return 0


cdef int replace_items(ChunkedColumn column, Chunk* chunk, cnp.ndarray items) except -1:
    """Make the last chunk read its rows from an array, which has an item for each."""
    column.owners[-1] = column.owners[-1], items
    chunk.step = cnp.PyArray_ITEMSIZE(items)
    chunk.items = cnp.PyArray_BYTES(items) - (chunk.start + chunk.shift) * chunk.step
    return 0


cdef cnp.ndarray read_lists(ChunkedColumn column, const Chunk* chunk, const ArrowArray* array, owner):
    """Return a chunk's Arrow lists as an array of Python lists.

    The column's `size` is that of an offset, or minus the fixed length of each list.
    """
    cdef Py_ssize_t row, item, start, stop, size = column.size
    if array.n_children != 1 or array.n_buffers < (2 if size > 0 else 1):
        raise ValueError(MALFORMED)
    cdef ChunkedColumn elements = column.elements.empty_like()
    add_chunk(elements, array.children[0], 0, array.children[0].length, owner)
    cdef cnp.ndarray lists = np.empty(chunk.stop - chunk.start, object)
    for row in range(chunk.start, chunk.stop):
        item = row + chunk.shift
        if size > 0:
            start = load_integer(<const char*>array.buffers[1] + item * size, size, True)
            stop = load_integer(<const char*>array.buffers[1] + (item + 1) * size, size, True)
        else:
            start, stop = -size * item, -size * (item + 1)
        lists[row - chunk.start] = [elements.cell(at) for at in range(start, stop)]
    return lists


@cython.final
cdef class ArrowBatch:
    """This owns one Arrow array, and lives as long as any column, or view of one, that points into it."""

    cdef ArrowArray array

    def __dealloc__(self):
        if self.array.release != NULL:
            with nogil:
                self.array.release(&self.array)


@cython.final
cdef class ArrowStream:
    """This reads an object that has `__arrow_c_stream__` or `__arrow_c_array__`, once.

    `names` holds a table's column names. It is None if the source is a single column.
    """

    cdef ArrowArrayStream stream
    cdef ArrowSchema schema
    cdef ArrowBatch only_batch  # If the source is an array, this holds it until it is read.
    cdef readonly tuple names
    cdef readonly dict metadata

    def __cinit__(self, source):
        if hasattr(source, "__arrow_c_stream__"):
            self.open(source.__arrow_c_stream__(None))  # Early polars has no default for the schema.
        else:
            schema, array = source.__arrow_c_array__(None)
            self.take_array(schema, array)
        self.metadata = metadata_of(self.schema.metadata)
        if text_of(self.schema.format) == "+s":
            self.names = tuple([text_of(self.schema.children[j].name) for j in range(self.schema.n_children)])

    cdef int take_array(self, schema_capsule, array_capsule) except -1:
        """Take ownership of a single array and its schema."""
        cdef ArrowSchema* schema = <ArrowSchema*>PyCapsule_GetPointer(schema_capsule, "arrow_schema")
        cdef ArrowArray* array = <ArrowArray*>PyCapsule_GetPointer(array_capsule, "arrow_array")
        if schema.release == NULL or array.release == NULL:
            raise ValueError("This Arrow array has already been read.")
        self.only_batch = ArrowBatch()
        self.schema, self.only_batch.array = schema[0], array[0]
        schema.release = NULL
        array.release = NULL
        return 0

    cdef int open(self, capsule) except -1:
        """Take ownership of a stream, and read its schema."""
        cdef ArrowArrayStream* given = <ArrowArrayStream*>PyCapsule_GetPointer(capsule, "arrow_array_stream")
        cdef ArrowSchema schema
        cdef int status
        if given.release == NULL:
            raise ValueError("This Arrow stream has already been read.")
        self.stream = given[0]
        given.release = NULL  # The stream has moved here, so the capsule must not release it too.
        with nogil:
            status = self.stream.get_schema(&self.stream, &schema)
        self.check(status)
        self.schema = schema
        return 0

    def __dealloc__(self):
        self.release()
        if self.schema.release != NULL:
            self.schema.release(&self.schema)

    cpdef void release(self) noexcept:
        """Let the producer go. The columns that were read stay valid."""
        cdef ArrowArrayStream stream = self.stream
        self.stream.release = NULL
        if stream.release != NULL:
            with nogil:
                stream.release(&stream)

    cdef int check(self, int status) except -1:
        """Release the stream and raise the producer's error, unless the status is 0."""
        if status == 0:
            return 0
        message = f"Reading the Arrow stream failed: {text_of(self.stream.get_last_error(&self.stream))}"
        self.release()
        raise ValueError(message) if status == EINVAL else OSError(status, message)

    cdef ArrowBatch next_batch(self):
        """Return the next batch, or None at the end."""
        cdef ArrowBatch batch = ArrowBatch()
        cdef ArrowArray array
        cdef int status
        if self.stream.release == NULL:
            batch, self.only_batch = self.only_batch, None
            return batch
        PyErr_CheckSignals()
        with nogil:
            status = self.stream.get_next(&self.stream, &array)
        self.check(status)
        if array.release == NULL:
            self.release()
            return None
        batch.array = array
        return batch

    def read_column(self) -> ChunkedColumn:
        """Return all the remaining rows as one column."""
        cdef ChunkedColumn column = empty_column(&self.schema)
        cdef ArrowBatch batch
        while (batch := self.next_batch()) is not None:
            add_chunk(column, &batch.array, 0, batch.array.length, batch)
        return column

    def read_table(self, double least_rows=INFINITY) -> list:
        """Return the columns of the next whole batches, with at least that many rows unless the stream ends first."""
        cdef Py_ssize_t j, n_rows = 0, width = len(self.names)
        cdef list columns = [empty_column(self.schema.children[j]) for j in range(width)]
        cdef ArrowBatch batch
        while n_rows < least_rows and (batch := self.next_batch()) is not None:
            if batch.array.n_children != width:
                raise ValueError(MALFORMED)
            check_no_null_rows(&batch.array)
            for j in range(width):
                add_chunk(columns[j], batch.array.children[j], batch.array.offset, batch.array.length, batch)
            n_rows += batch.array.length
        return columns


cdef int check_no_null_rows(const ArrowArray* array) except -1:
    """Raise ValueError if a struct array has a row that is null as a whole."""
    cdef Py_ssize_t i
    if array.null_count and array.n_buffers and array.buffers[0] != NULL:
        for i in range(array.length):
            if not bit(array.buffers[0], array.offset + i):
                raise ValueError("The Arrow table has a row that is null as a whole: drop it, or flatten the struct.")
    return 0
