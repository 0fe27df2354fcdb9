# This module gives one interface to a column of NumPy, pandas or Arrow, in the chunks and the layout that its owner
# gave it. Nothing is copied until it is read. columns.pxd describes the layouts.

cimport cython
cimport numpy as cnp
from cpython.ref cimport Py_INCREF
from libc.math cimport NAN
from libc.stdint cimport int64_t, uint8_t, uint32_t
from libc.string cimport memcpy

from cgnb._runtime.cells cimport read_number
from cgnb._runtime.cursor cimport Cursor
from cgnb._runtime.memory cimport doubles, free, key_data, load_integer, new_vector, realloc
from cgnb._runtime.rows cimport describe
from cgnb._runtime.spellings cimport Readings, Spelling, cursor_on, seconds_of
from cgnb._runtime.tiles cimport Column

cdef extern from "numpy/arrayobject.h":
    object PyArray_NewFromDescr(type kind, cnp.dtype dtype, int ndim, cnp.npy_intp* shape, cnp.npy_intp* strides,
                                void* data, int flags, void* parent)

cdef enum:
    SHORT_TEXT = 64  # Numbers and dates are nearly always written in fewer characters than this.


cdef inline bint narrow(const char* item, Py_ssize_t size, uint8_t* room, Cursor* text) noexcept:
    """Copy one of NumPy's strings, of `size` bytes, to `room` as UTF-8, and point `text` at it.

    Return False unless it is ASCII, and its type has at most SHORT_TEXT characters.
    """
    cdef uint32_t character, all_bits = 0
    cdef Py_ssize_t at, length = size // 4
    if length > SHORT_TEXT:
        return False
    for at in range(length):
        memcpy(&character, item + 4 * at, 4)
        room[at] = <uint8_t>character
        all_bits |= character
    while length and not room[length - 1]:  # NumPy pads with NULs.
        length -= 1
    text[0] = Cursor(room, room + length)
    return all_bits < 0x80


@cython.final
cdef class ChunkedColumn:
    """This is one column of a table. `column_of` or an `ArrowStream` makes it, and it never changes after that.

    `holds` is "numbers", "bools", "decimals", "text", "bytes", "dates", "durations", "uuids", "objects" or
    "categories". A column that no model can read holds "nested values", "opaque values" or "run-end encoded values".
    """

    def __cinit__(self):
        self.owners, self.holds = [], "numbers"

    def __dealloc__(self):
        free(self.chunks)

    cdef void set_dtype(self, cnp.dtype dtype) noexcept:
        """Make this a column of ITEMS of that dtype."""
        self.layout, self.dtype, self.size, self.signed_items = ITEMS, dtype, dtype.itemsize, dtype.kind == b"i"

    cdef Chunk* append(self, Py_ssize_t n_rows, Py_ssize_t first_item, object owner) except NULL:
        """Add a chunk of `n_rows` rows and return it, so that the caller can fill in its buffers."""
        cdef Chunk* chunks = self.chunks
        if self.n_chunks & (self.n_chunks - 1) == 0:  # The array of chunks is full at each power of two.
            chunks = <Chunk*>realloc(chunks, max(1, 2 * self.n_chunks) * sizeof(Chunk))
            if chunks == NULL:
                raise MemoryError()
            self.chunks = chunks
        self.owners.append(owner)
        chunks[self.n_chunks] = Chunk(start=self.n_rows, stop=self.n_rows + n_rows, shift=first_item - self.n_rows,
                                      valid=NULL, items=NULL, step=0, texts=NULL)
        self.n_chunks += 1
        self.n_rows += n_rows
        return chunks + self.n_chunks - 1

    cdef const Chunk* chunk_of(self, Py_ssize_t row) noexcept nogil:
        """Return the chunk that holds the row."""
        cdef Py_ssize_t middle, low = 0, high = self.n_chunks - 1
        while low < high:
            middle = (low + high) // 2
            if self.chunks[middle].stop <= row:
                low = middle + 1
            else:
                high = middle
        return self.chunks + low

    cdef int check_span(self, Py_ssize_t start, Py_ssize_t stop) except -1:
        """Raise IndexError unless there are rows from `start` to `stop`, and the column has them all."""
        if not 0 <= start < stop <= self.n_rows:
            raise IndexError("no such rows")
        return 0

    def rows(self, Py_ssize_t start, Py_ssize_t stop) -> ChunkedColumn:
        """Return a column of the rows from `start` to `stop`, which shares this one's buffers."""
        self.check_span(start, stop)
        cdef ChunkedColumn part = self.empty_like()
        cdef const Chunk* chunk
        cdef Py_ssize_t c
        for c in range(self.chunk_of(start) - self.chunks, self.chunk_of(stop - 1) - self.chunks + 1):
            part.append_rows(self, c, max(start, self.chunks[c].start), min(stop, self.chunks[c].stop))
            if self.dictionary is not None:
                chunk = self.dictionary.chunks + c
                part.dictionary.append_rows(self.dictionary, c, chunk.start, chunk.stop)
        return part

    cdef ChunkedColumn empty_like(self):
        """Return a column of the same type, without rows."""
        cdef ChunkedColumn other = ChunkedColumn()
        other.holds, other.dtype, other.layout, other.time_type = self.holds, self.dtype, self.layout, self.time_type
        other.size, other.scale, other.signed_items = self.size, self.scale, self.signed_items
        other.dictionary = None if self.dictionary is None else self.dictionary.empty_like()
        return other

    cdef int append_rows(self, ChunkedColumn source, Py_ssize_t c, Py_ssize_t start, Py_ssize_t stop) except -1:
        """Append the source's rows from `start` to `stop`, which all lie in its chunk c."""
        cdef Chunk given = source.chunks[c]
        cdef Chunk* chunk = self.append(stop - start, start + given.shift, source.owners[c])
        chunk.valid, chunk.items, chunk.step, chunk.texts = given.valid, given.items, given.step, given.texts
        return 0

    def chunk_end(self, Py_ssize_t row) -> int:
        """Return the first row after the chunk that holds this row."""
        self.check_span(row, row + 1)
        return self.chunk_of(row).stop

    cpdef object cell(self, Py_ssize_t row):
        """Return one cell as a Python object, or None for a null."""
        self.check_span(row, row + 1)
        cdef const Chunk* chunk = self.chunk_of(row)
        cdef Py_ssize_t item = row + chunk.shift
        cdef Bytes found
        if self.layout == NULLS or not is_valid(chunk, item):
            return None
        if self.dictionary is not None:
            row = self.entry_of(chunk, item)
            return None if row < 0 else self.dictionary.cell(row)
        if self.layout == BITS:
            return bit(chunk.items, item)
        if self.layout == OBJECTS:
            return <object>object_at(chunk, item)
        if self.holds in ("dates", "durations"):
            time = self.times(chunk, row, row + 1)[0]
            return time if time == time else None
        if self.dtype is not None:
            return self.items_view(chunk, row, row + 1).item()
        found = bytes_at(chunk, item, self.layout, self.size)
        if found.length == 0:
            return "" if self.holds == "text" else b""
        if self.holds == "text":
            return found.data[:found.length].decode("utf-8", "surrogateescape")
        if self.holds == "uuids":
            digits = found.data[:found.length].hex()
            return f"{digits[:8]}-{digits[8:12]}-{digits[12:16]}-{digits[16:20]}-{digits[20:]}"
        return self.decimal(found.data[:found.length]) if self.holds == "decimals" else found.data[:found.length]

    cdef object decimal(self, bytes item):
        """Return the bytes of an Arrow decimal as a Decimal, or as an int if its scale is 0."""
        whole = int.from_bytes(item, "little", signed=self.signed_items)
        if self.scale == 0:
            return whole
        from decimal import Decimal
        return Decimal(f"{whole}E{-self.scale}")

    def __len__(self):
        return self.n_rows

    def __iter__(self):
        return map(self.cell, range(self.n_rows))

    cdef cnp.ndarray items_view(self, const Chunk* chunk, Py_ssize_t start, Py_ssize_t stop):
        """Return a read-only array over a chunk's items, for the rows from `start` to `stop`."""
        cdef cnp.npy_intp shape = stop - start, step = chunk.step
        Py_INCREF(self.dtype)  # PyArray_NewFromDescr takes over this reference.
        cdef cnp.ndarray array = PyArray_NewFromDescr(
            cnp.ndarray, self.dtype, 1, &shape, &step, <char*>chunk.items + (start + chunk.shift) * step, 0, NULL)
        cnp.set_array_base(array, self)
        return array

    cdef cnp.ndarray times(self, const Chunk* chunk, Py_ssize_t start, Py_ssize_t stop):
        """Return those rows of a chunk as an array of datetime64 or timedelta64."""
        items = self.items_view(chunk, start, stop)
        if self.time_type is None:
            return items
        if self.time_type.startswith("period["):
            import pandas
            periods = pandas.arrays.PeriodArray(items, dtype=pandas.api.types.pandas_dtype(self.time_type))
            return periods.to_timestamp().to_numpy()
        if items.dtype.names is None:
            return items.astype("i8").view(self.time_type)
        return sum([items[part].astype("i8").view(f"m8[{part}]").astype(self.time_type) for part in items.dtype.names])

    cdef Cursor text_at(self, const Chunk* chunk, Py_ssize_t item) noexcept:
        """Return a cursor on a cell of OFFSETS or VIEWS, without copying it."""
        cdef Bytes text = bytes_at(chunk, item, self.layout, self.size)
        return Cursor(<const uint8_t*>text.data, <const uint8_t*>text.data + text.length)

    cpdef cnp.ndarray view(self, Py_ssize_t start, Py_ssize_t stop):
        """Return those rows as an array, without copying, or None if the compiled code cannot read them in place.

        They must be numbers or bools, in one chunk that has no nulls.
        """
        self.check_span(start, stop)
        cdef const Chunk* chunk = self.chunk_of(start)
        if self.dtype is None or self.holds not in ("numbers", "bools") or chunk.stop < stop or chunk.valid != NULL:
            return None
        array = self.items_view(chunk, start, stop)
        cdef Column column
        return array if describe(array, 0, &column) else None

    @property
    def in_place(self) -> bool:
        """Return whether every chunk has a `view`."""
        cdef Chunk chunk
        for chunk in self.chunks[:self.n_chunks]:
            if chunk.start < chunk.stop and self.view(chunk.start, chunk.stop) is None:
                return False
        return True

    def numbers(self, Py_ssize_t start, Py_ssize_t stop, convert, Spelling spelling=None) -> cnp.ndarray:
        """Return those rows as an array of shape (stop - start,) that compiled code can read, with NaN for nulls.

        A cell that is not plainly a number, and that no spelling reads, becomes convert(cell, row). So does a number
        where dates are to be read.
        """
        cdef bint plain = spelling is None or not spelling.dates
        cdef cnp.ndarray out = self.view(start, stop)
        if out is not None and plain:
            return out
        out = new_vector(stop - start, cnp.NPY_DOUBLE)
        cdef double* target = doubles(out, stop - start)
        cdef Py_ssize_t row, end, first = start
        cdef const Chunk* chunk
        if self.dictionary is not None:
            from .distinct import Distinct  # That module imports this one, so it cannot be imported at the top.
            distinct = Distinct(self)
            codes = distinct.encode(start, stop)
            known = [NAN] + [self.number(row, convert, spelling) for row in distinct.first_rows(0)]
            return cnp.PyArray_FROM_OT(known, cnp.NPY_DOUBLE).take(codes, out=out)
        while first < stop:
            chunk = self.chunk_of(first)
            end = min(stop, chunk.stop)
            if plain and self.dtype is not None and self.holds in ("numbers", "bools"):
                out[first - start:end - start] = self.items_view(chunk, first, end)
            elif spelling is not None and self.holds == ("durations" if plain else "dates"):
                out[first - start:end - start] = seconds_of(self.times(chunk, first, end))
            elif plain and self.layout == BITS:
                for row in range(first, end):
                    target[row - start] = bit(chunk.items, row + chunk.shift)
            elif spelling is not None and self.layout in (OFFSETS, VIEWS):
                for row in range(first, end):
                    if is_valid(chunk, row + chunk.shift):
                        if not spelling.read_text(self.text_at(chunk, row + chunk.shift), target + row - start):
                            target[row - start] = convert(self.cell(row), row)
            else:
                for row in range(first, end):
                    if not (plain and self.read_plain(chunk, row + chunk.shift, target + row - start)):
                        target[row - start] = self.number(row, convert, spelling)
            if chunk.valid != NULL:
                mark_nulls(chunk.valid, first + chunk.shift, end - first, target + first - start)
            first = end
        return out

    cdef bint read_plain(self, const Chunk* chunk, Py_ssize_t item, double* out) except -1:
        """Write an item to `out` and return True, if it is a plain Python number or a decimal that converts exactly."""
        if self.layout == OBJECTS:
            return read_number(object_at(chunk, item), out)
        if self.dtype is None and self.layout == ITEMS and self.holds == "decimals":
            return read_decimal(chunk.items + item * chunk.step, self.size, self.scale, self.signed_items, out)
        return False

    cdef double number(self, Py_ssize_t row, convert, Spelling spelling) except? -1:
        """Return one cell as a number: NaN if it is missing, else what the spelling reads, else convert(cell, row)."""
        cdef double x
        cell = self.cell(row)
        if cell is None or (type(cell) is float and cell != cell):
            return NAN
        return x if spelling is not None and spelling.read(cell, &x) else convert(cell, row)

    def telling_readings(self, Py_ssize_t start, Py_ssize_t stop, Spelling spelling not None) -> cnp.ndarray:
        """Return the readings of each text in those rows whose meaning depends on the convention.

        The result has a row for each such text, which holds the fields of its `Readings` and then its row number.
        spellings.pyx explains conventions.
        """
        self.check_span(start, stop)
        cdef Py_ssize_t row, count = 0, width = sizeof(Readings) // sizeof(double) + 1
        cdef cnp.ndarray out = new_vector(width * (stop - start), cnp.NPY_DOUBLE)
        cdef double* target = doubles(out, width * (stop - start))
        cdef const Chunk* chunk = self.chunk_of(start)
        cdef Readings found
        cdef uint8_t[SHORT_TEXT] room
        cdef Cursor text
        cdef bint are_strings = self.dtype is not None and self.dtype.kind == b"U" and self.dtype.isnative
        for row in range(start, stop):
            if row == chunk.stop:
                chunk = self.chunk_of(row)
            if not is_valid(chunk, row + chunk.shift):
                continue
            if self.layout in (OFFSETS, VIEWS):
                found = spelling.readings_of(self.text_at(chunk, row + chunk.shift))
            elif are_strings and narrow(chunk.items + (row + chunk.shift) * chunk.step, self.size, room, &text):
                found = spelling.readings_of(text)
            else:
                cell = <object>object_at(chunk, row + chunk.shift) if self.layout == OBJECTS else self.cell(row)
                if not isinstance(cell, (str, bytes, bytearray)):
                    continue
                cell = cell if isinstance(cell, str) else cell.decode("utf-8", "replace")
                found = spelling.readings_of(cursor_on(<str>cell))
            if spelling.depends_on_convention(&found):
                memcpy(target + count * width, &found, sizeof(found))
                target[count * width + width - 1] = row
                count += 1
        return out[:count * width].reshape(count, width)

    def examples(self, cnp.ndarray weights) -> list:
        """Return one cell of each type among the rows that have weight, apart from NaN. Stop at the first text."""
        cdef const double* weight = NULL if weights is None else doubles(weights, self.n_rows)
        cdef dict found = {}
        cdef Py_ssize_t row
        for row in range(self.n_rows):
            cell = self.cell(row)
            if type(cell) in found or (weight != NULL and weight[row] == 0):
                continue
            if not isinstance(cell, (float, cnp.floating)) or cell == cell:
                found[type(cell)] = cell
            if isinstance(cell, str):
                break
        return list(found.values())


# This says what a column holds, for each kind of NumPy dtype that is not a number.
cdef dict HOLDS = {"b": "bools", "U": "text", "S": "bytes", "m": "durations", "M": "dates", "V": "nested values"}
# These are all the powers of ten that a double holds exactly.
cdef double[23] EXACT_POWERS = [1e0, 1e1, 1e2, 1e3, 1e4, 1e5, 1e6, 1e7, 1e8, 1e9, 1e10, 1e11, 1e12, 1e13, 1e14, 1e15,
                                1e16, 1e17, 1e18, 1e19, 1e20, 1e21, 1e22]


cdef inline bint read_decimal(const char* item, Py_ssize_t size, Py_ssize_t scale, bint signed_,
                              double* out) noexcept nogil:
    """Write an Arrow decimal to `out` and return True, if one division gives it with correct rounding.

    That needs both its integer and its power of ten to be exact doubles.
    """
    cdef int64_t low = load_integer(item, min(size, 8), True)
    cdef Py_ssize_t word
    if not (0 <= scale <= 22 and -2.0 ** 53 < low < 2.0 ** 53 and (signed_ or low >= 0)):
        return False
    for word in range(1, size // 8):
        if load_integer(item + 8 * word, 8, True) != (-1 if low < 0 else 0):
            return False
    out[0] = <double>low / EXACT_POWERS[scale]
    return True


cdef void mark_nulls(const uint8_t* valid, Py_ssize_t first, Py_ssize_t n, double* out) noexcept nogil:
    """Write NaN to out[i] for each i below n where item first + i is null."""
    cdef Py_ssize_t i = 0
    while i < n:
        if valid[(first + i) // 8] == 0xFF:
            i += 8 - (first + i) % 8
        else:
            out[i] = out[i] if bit(valid, first + i) else NAN
            i += 1


def column_of(cnp.ndarray array not None, cnp.ndarray valid=None, ChunkedColumn dictionary=None) -> ChunkedColumn:
    """Return a column that shares the memory of a 1-D array.

    `valid` is an Arrow bitmap with a 0 for each null. With a dictionary, the array holds indices into it.
    """
    cdef ChunkedColumn column = ChunkedColumn()
    cdef str kind = array.dtype.kind
    if array.ndim != 1 or kind not in "biufUSOmMV" or (valid is not None and 8 * len(valid) < len(array)):
        raise TypeError("expected a 1-D array of a plain type")
    if dictionary is not None and (kind != "i" or dictionary.n_chunks != 1 or dictionary.dictionary is not None):
        raise TypeError("expected indices into one chunk of values")
    if kind == "O":
        column.layout, column.holds = OBJECTS, "objects"
    else:
        column.set_dtype(array.dtype)
        column.holds = HOLDS.get(kind, "numbers") if dictionary is None else "categories"
        column.dictionary = dictionary
    cdef Chunk* chunk = column.append(len(array), 0, (array, valid))
    chunk.items, chunk.step = cnp.PyArray_BYTES(array), cnp.PyArray_STRIDE(array, 0)
    if valid is not None:
        chunk.valid = <const uint8_t*>key_data(valid)
    return column
