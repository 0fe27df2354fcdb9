# Numbering a column's distinct cells, whatever its layout. Number 0 is the null.
#
# Python then decides what each one means, once.

cdef extern from "Python.h":
    bint PyUnicode_CheckExact(PyObject*)
    bint PyUnicode_IS_COMPACT_ASCII(PyObject*)
    Py_ssize_t PyUnicode_GET_LENGTH(PyObject*)
    void* PyUnicode_DATA(PyObject*)
    PyObject* tuple_item "PyTuple_GET_ITEM" (PyObject*, Py_ssize_t) noexcept nogil
    long long PyLong_AsLongLongAndOverflow(object, int*) except? -1

cdef enum:
    OBJECTS_AHEAD = 24  # prefetched
    BYTES_AHEAD = 1024


cdef inline bint number_cells(HashTable* table, Chunk chunk, Py_ssize_t first, Py_ssize_t stop, int32_t* out,
                              Layout layout, Py_ssize_t size) noexcept nogil:
    """Constant arguments give each layout a loop of its own."""
    cdef Py_ssize_t row
    cdef int32_t number
    cdef Bytes cell
    if layout != ITEMS:
        chunk.step = size
    for row in range(first, stop):
        number = 0
        if is_valid(&chunk, row + chunk.shift):
            cell = bytes_at(&chunk, row + chunk.shift, layout, size)
            prefetch(<uintptr_t>cell.data + BYTES_AHEAD)
            prefetch(<uintptr_t>chunk.items + (row + chunk.shift) * chunk.step + BYTES_AHEAD)
            number = number_of(table, cell, row)
            if number < 0:
                return False
        out[row - first] = number
    return True


cdef bytes key_of(cell):
    """An object's bytes. All but text end in a byte that UTF-8 never has, so that 1, 1.0, True and "1" stay apart."""
    if isinstance(cell, str):
        return str.encode(cell, "utf-8", "surrogatepass")
    return (hex(cell) if isinstance(cell, int) else f"{type(cell)}{cell!r}").encode("utf-8", "surrogatepass") + b"\xff"


cdef int32_t number_object(HashTable* table, cell, Py_ssize_t row) except -1:
    cdef char[9] key
    cdef double real
    cdef int64_t whole = 0
    cdef int overflow = 1
    if cell is None:
        return 0
    if isinstance(cell, (float, cnp.floating)):
        real, key[8] = cell, <char>0xFE
        memcpy(key, &real, 8)
        return search(table, key, 9, 0, row)
    if isinstance(cell, (int, cnp.integer)) and not cnp.is_timedelta64_object(cell):
        whole = PyLong_AsLongLongAndOverflow(cell, &overflow)
    if not overflow:
        key[8] = <char>(0xFD if type(cell) is bool else 0xFC)
        memcpy(key, &whole, 8)
        return search(table, key, 9, 0, row)
    cdef bytes other = key_of(cell)
    return number_of(table, Bytes(other, len(other), 0), row)


@cython.final
cdef class Distinct:
    """The distinct cells among those rows of a column that have been encoded so far. For one thread at a time."""

    cdef readonly ChunkedColumn column
    cdef HashTable table
    cdef bint has_objects

    def __cinit__(self, ChunkedColumn column not None):
        self.column = column
        self.has_objects = (column if column.dictionary is None else column.dictionary).layout == OBJECTS
        if not resize(&self.table, 64 - FIRST_SLOT_BITS):
            raise MemoryError()
        memset(self.table.entries, -1, sizeof(Entry))

    def __dealloc__(self):
        free(self.table.slots)
        free(self.table.entries)
        free(self.table.heads)

    def __len__(self):
        return self.table.count

    def first_rows(self, size_t known) -> list:
        """Where each of the distinct cells first occurs, after the first `known` of them."""
        return [self.table.entries[c].row for c in range(<Py_ssize_t>known + 1, self.table.count + 1)]

    def cells(self, size_t known) -> list:
        return [self.column.cell(row) for row in self.first_rows(known)]

    def encode(self, Py_ssize_t start, Py_ssize_t stop) -> cnp.ndarray:
        """Those rows' numbers, as int32."""
        self.column.check_span(start, stop)
        cdef cnp.ndarray out = new_vector(stop - start, cnp.NPY_INT32)
        cdef int32_t* target = <int32_t*>cnp.PyArray_DATA(out)
        if self.has_objects or stop - start < BRIEF_WORK:
            self.write(start, stop, target)
        else:
            with nogil:
                self.write(start, stop, target)
        return out

    cdef int write(self, Py_ssize_t start, Py_ssize_t stop, int32_t* out) except -1 nogil:
        if not self.try_write(start, stop, out):
            raise MemoryError()
        return 0

    cdef bint try_write(self, Py_ssize_t start, Py_ssize_t stop, int32_t* out) except -1 nogil:
        """False if memory ran out. Only objects take the GIL, and only they can raise."""
        cdef const Chunk* chunk
        cdef Py_ssize_t end, first = start
        cdef bint done = True
        while first < stop and done:
            chunk = self.column.chunk_of(first)
            end = min(stop, chunk.stop)
            if self.column.dictionary is None:
                done = self.write_chunk(self.column, chunk, first, end, out + first - start)
            else:
                done = self.write_picks(chunk, first, end, out + first - start)
            first = end
        return done

    cdef bint write_chunk(self, ChunkedColumn column, const Chunk* chunk, Py_ssize_t first, Py_ssize_t stop,
                          int32_t* out) except -1 nogil:
        if column.layout == OFFSETS and column.size == 4:
            return number_cells(&self.table, chunk[0], first, stop, out, OFFSETS, 4)
        if column.layout == OFFSETS:
            return number_cells(&self.table, chunk[0], first, stop, out, OFFSETS, 8)
        if column.layout == VIEWS:
            return number_cells(&self.table, chunk[0], first, stop, out, VIEWS, 16)
        if column.layout == ITEMS:
            return number_cells(&self.table, chunk[0], first, stop, out, ITEMS, column.size)
        if column.layout == BITS:
            return self.write_bits(chunk, first, stop, out)
        if column.layout == OBJECTS:
            with gil:
                return self.write_objects(chunk[0], first, stop, out)
        memset(out, 0, 4 * (stop - first))
        return True

    cdef bint write_bits(self, const Chunk* chunk, Py_ssize_t first, Py_ssize_t stop, int32_t* out) noexcept nogil:
        cdef int32_t[2] numbers = [0, 0]
        cdef Py_ssize_t row
        cdef char value
        for row in range(first, stop):
            out[row - first] = 0
            if is_valid(chunk, row + chunk.shift):
                value = bit(chunk.items, row + chunk.shift)
                if numbers[<int>value] <= 0:
                    numbers[<int>value] = search(&self.table, &value, 1, 0, row)
                out[row - first] = numbers[<int>value]
        return numbers[0] >= 0 and numbers[1] >= 0

    cdef bint write_objects(self, Chunk chunk, Py_ssize_t first, Py_ssize_t stop, int32_t* out) except -1:
        cdef Py_ssize_t row
        cdef PyObject* cell
        cdef Bytes text
        cdef int32_t number
        for row in range(first, stop):
            cell = object_at(&chunk, min(row + OBJECTS_AHEAD, stop - 1) + chunk.shift)
            prefetch(<uintptr_t>cell + 8)
            prefetch(<uintptr_t>cell + LINE - 1)
            cell = object_at(&chunk, row + chunk.shift)
            if not is_valid(&chunk, row + chunk.shift):
                number = 0
            elif PyUnicode_CheckExact(cell) and PyUnicode_IS_COMPACT_ASCII(cell):
                text = Bytes(<const char*>PyUnicode_DATA(cell), PyUnicode_GET_LENGTH(cell), TAIL)
                number = number_of(&self.table, text, row)
            else:
                owned = <object>cell    # its repr could replace it in the array
                number = number_object(&self.table, owned, row)
            if number < 0:
                return False
            out[row - first] = number
        return True

    cdef bint write_picks(self, const Chunk* chunk, Py_ssize_t first, Py_ssize_t stop, int32_t* out) except -1 nogil:
        """Of a dictionary, only the entries that occur are hashed: once each, unless they far outnumber the rows."""
        cdef const Chunk* entries = self.column.dictionary.chunks + (chunk - self.column.chunks)
        cdef uint64_t n_kept = min(entries.stop - entries.start, 4 * (stop - first))
        cdef int32_t* kept = <int32_t*>calloc(n_kept + 1, sizeof(int32_t))
        cdef Py_ssize_t row, entry, count
        cdef uint64_t index
        cdef Chunk picks = chunk[0]
        cdef Py_ssize_t size = self.column.size
        cdef bint signed_ = self.column.signed_items
        if kept == NULL:
            return False
        try:
            for row in range(first, stop):
                index = load_integer(picks.items + (row + picks.shift) * picks.step, size, signed_)
                out[row - first] = kept[min(index, n_kept)] if is_valid(&picks, row + picks.shift) else 0
                if out[row - first]:
                    continue
                entry, count = self.column.entry_of(chunk, row + picks.shift), self.table.count
                if entry < 0:
                    continue
                if not self.write_chunk(self.column.dictionary, entries, entry, entry + 1, out + row - first):
                    return False
                if self.table.count > count:
                    self.table.entries[count + 1].row = row
                if index < n_kept:
                    kept[index] = out[row - first]
            return True
        finally:
            free(kept)


@cython.final
cdef class Hashing(Job):
    """Encodes the same rows of several columns into the rows of `out`. A block is one column.

    Python objects are encoded at once, by the thread that holds the GIL.
    """

    cdef tuple columns
    cdef cnp.ndarray out
    cdef Py_ssize_t start, stop

    def __cinit__(self, list columns not None, Py_ssize_t start, Py_ssize_t stop, cnp.ndarray out not None):
        cdef Distinct distinct
        cdef Py_ssize_t j
        if not (out.ndim == 2 and cnp.PyArray_TYPE(out) == cnp.NPY_INT32 and cnp.PyArray_ISCARRAY(out)
                and out.shape[0] == len(columns) and out.shape[1] >= stop - start):
            raise TypeError("expected a row of int32 for each column")
        self.columns, self.out, self.start, self.stop, self.n_blocks = tuple(columns), out, start, stop, len(columns)
        for j, distinct in enumerate(self.columns):
            distinct.column.check_span(start, stop)
            if distinct.has_objects:
                distinct.write(start, stop, <int32_t*>cnp.PyArray_GETPTR1(out, j))
            else:
                self.work += 3.0 * (stop - start)

    cdef Py_ssize_t block(self, Py_ssize_t index, Py_ssize_t slot) noexcept nogil:
        cdef PyObject* distinct = tuple_item(<PyObject*>self.columns, index)
        if (<Distinct>distinct).has_objects:
            return DONE
        if (<Distinct>distinct).try_write(self.start, self.stop, <int32_t*>cnp.PyArray_GETPTR1(self.out, index)):
            return DONE
        return OUT_OF_MEMORY
