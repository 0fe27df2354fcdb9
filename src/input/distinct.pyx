# This module numbers a column's distinct cells from 1, in the order in which they first occur. Number 0 is the null.
# Python then decides what each distinct cell means, once, however many rows hold it.
#
# Cells of every layout are compared as bytes, in a hash table. A cell's last 32 bytes are its tail, and any before them
# are its head. The hash is keyed by a random secret, so no choice of cells is slow. No number depends on the secret.

cimport cython
cimport numpy as cnp
from cpython.object cimport PyObject
from libc.stdint cimport int32_t, int64_t, uint8_t, uint16_t, uint32_t, uint64_t, uintptr_t
from libc.string cimport memcmp, memcpy, memset

from cgnb._runtime.columns cimport (BITS, ITEMS, OBJECTS, OFFSETS, VIEWS, Bytes, Chunk, ChunkedColumn, Layout, bit,
                                    bytes_at, is_valid, object_at)
from cgnb._runtime.jobs cimport BRIEF_WORK, DONE, OUT_OF_MEMORY, Job
from cgnb._runtime.memory cimport calloc, free, load_integer, new_vector, realloc
from cgnb._runtime.prefetching cimport prefetch
from cgnb._runtime.tiles cimport LINE, ceil_div

from os import urandom

import numpy as np

cdef enum:
    # A cell's last bytes are loaded at once and masked, with no branch on its length. Reading backwards is safe
    # wherever other cells, or an object's header, come before it.
    TAIL = 32
    WORDS = 4  # A tail has this many 64-bit words.
    SLOTS_EACH = 4  # With at least this many slots for each distinct cell, a search seldom takes a second step.
    FIRST_SLOT_BITS = 5  # A table starts with 32 slots, since most columns have few distinct cells.
    WIDEST_TEXT = 40  # This limits `plain_texts`. A UUID fits, and the array is not much larger than objects would be.
    GUESS_BITS = 11  # The guesses then take 4 KB, and stay in the L1 cache.
    GUESSES = 1 << GUESS_BITS

cdef struct Tail:
    uint64_t[WORDS] words

# An entry describes one distinct cell.
cdef struct Entry:
    Tail tail
    Py_ssize_t length
    Py_ssize_t head  # The cell's head starts at this place in `heads`.
    Py_ssize_t row  # This is the first row that holds the cell.
    uint64_t hash

cdef struct HashTable:
    int32_t* slots  # There are 2^(64 - shift) slots, each an entry's number or 0.
    int shift
    Entry* entries  # They are indexed by number. Entry 0, the null's, matches no cell.
    Py_ssize_t count
    char* heads
    Py_ssize_t heads_used, heads_size
    uint16_t[GUESSES] guesses  # These are recent numbers, indexed by a cheap hash of a few bytes.

cdef uint32_t[2 * WORDS] SECRET
cdef uint64_t ODD_SECRET = int.from_bytes(urandom(8), "little") | 1
cdef uint64_t FIBONACCI = 0x9E3779B97F4A7C15  # This is 2^64 over the golden ratio, as in Fibonacci hashing.
cdef uint8_t[2 * TAIL] TAIL_MASKS  # The 32 bytes from place n are a mask that keeps the last n bytes of a tail.
SECRET[:] = memoryview(urandom(sizeof(SECRET))).cast("I").tolist()
memset(&TAIL_MASKS[TAIL], 0xFF, TAIL)


cdef inline uint64_t word_at(const void* at) noexcept nogil:
    """Return the eight bytes at that address, which need not be aligned."""
    return load_integer(<const char*>at, 8, True)


cdef inline bint same_32_bytes(const void* a, const void* b, const void* mask) noexcept nogil:
    """Return whether the 32 bytes at a and at b agree wherever the mask has its bits set."""
    cdef uint64_t different = 0
    cdef Py_ssize_t at
    for at in range(0, 32, 8):
        different |= (word_at(<char*>a + at) ^ word_at(<char*>b + at)) & word_at(<char*>mask + at)
    return different == 0


cdef inline Tail tail_of(Bytes cell) noexcept nogil:
    """Return the cell's last 32 bytes, with zeros before them if it is shorter."""
    cdef Py_ssize_t w, kept = min(cell.length, <Py_ssize_t>TAIL)
    cdef const char* end = cell.data + cell.length
    cdef char[TAIL] padded
    cdef Tail tail
    if cell.room + cell.length < TAIL:
        memset(padded, 0, TAIL)
        if kept:
            memcpy(&padded[TAIL - kept], end - kept, kept)
        end = &padded[0] + <Py_ssize_t>TAIL
    for w in range(WORDS):
        tail.words[w] = word_at(end - <Py_ssize_t>TAIL + 8 * w) & word_at(&TAIL_MASKS[kept + 8 * w])
    return tail


cdef inline uint64_t stir(uint64_t hash, Tail tail) noexcept nogil:
    """Return the hash with a tail mixed in, and spread into the high bits.

    The mixing is UMAC's NH, under which two tails collide for one secret in 2^32.
    """
    cdef Py_ssize_t w
    for w in range(WORDS):
        hash += (<uint64_t><uint32_t>(<uint32_t>tail.words[w] + SECRET[2 * w])
                 * <uint32_t>(<uint32_t>(tail.words[w] >> 32) + SECRET[2 * w + 1]))
    return (hash ^ (hash >> 32)) * ODD_SECRET


cdef inline uint64_t hash_head(const char* data, Py_ssize_t length) noexcept nogil:
    """Return the hash of a cell's head. It is read 32 bytes at a time, so the last read may reach into the tail."""
    cdef uint64_t hash = 0
    cdef Py_ssize_t run
    cdef Tail piece
    for run in range(ceil_div(length, TAIL)):
        memcpy(&piece, data + run * TAIL, TAIL)
        hash = stir(hash, piece)
    return hash


cdef inline int32_t number_of(HashTable* table, Bytes cell, Py_ssize_t row) noexcept nogil:
    """Return the cell's number, adding the cell if it is new, or OUT_OF_MEMORY.

    It first tries a guess, which is usually right: the last cell that had the same length and last eight bytes.
    """
    if cell.length > TAIL:
        return number_of_long(table, cell.data, cell.length, row)
    if cell.room + cell.length < TAIL:
        return search(table, cell.data, cell.length, cell.room, row)
    cdef const char* end = cell.data + cell.length
    cdef uint64_t sample = word_at(end - 8) & word_at(&TAIL_MASKS[cell.length + TAIL - 8])
    cdef uint16_t* guess = guess_for(table, sample, cell.length)
    cdef const Entry* entry = table.entries + guess[0]
    if entry.length == cell.length and same_32_bytes(end - <Py_ssize_t>TAIL, &entry.tail, &TAIL_MASKS[cell.length]):
        return guess[0]
    return remember(guess, search(table, cell.data, cell.length, cell.room, row))


cdef int32_t number_of_long(HashTable* table, const char* data, Py_ssize_t length, Py_ssize_t row) noexcept nogil:
    """Do what `number_of` does, for a cell that is longer than a tail."""
    cdef Py_ssize_t head = length - <Py_ssize_t>TAIL
    cdef uint64_t sample = word_at(data + head + 24) + 3 * word_at(data + length // 2) + 5 * word_at(data + length // 8)
    cdef uint16_t* guess = guess_for(table, sample, length)
    cdef const Entry* entry = table.entries + guess[0]
    if entry.length == length and same_32_bytes(data + head, &entry.tail, &TAIL_MASKS[TAIL]):
        if memcmp(table.heads + entry.head, data, head) == 0:
            return guess[0]
    return remember(guess, search(table, data, length, 0, row))


cdef inline uint16_t* guess_for(HashTable* table, uint64_t sample, Py_ssize_t length) noexcept nogil:
    """Return where the guess is kept for cells of that length with those sampled bytes."""
    return &table.guesses[((sample + length) * ODD_SECRET) >> (64 - GUESS_BITS)]


cdef inline int32_t remember(uint16_t* guess, int32_t number) noexcept nogil:
    """Store the number as the next guess, and return it."""
    guess[0] = <uint16_t>max(number, 0)  # A number that does not fit becomes a wrong guess, which is harmless.
    return number


cdef inline bint same_tail(const Entry* entry, Tail tail, Py_ssize_t length) noexcept nogil:
    """Return whether the entry has that tail and that length."""
    cdef uint64_t different = entry.length ^ length
    cdef Py_ssize_t w
    for w in range(WORDS):
        different |= entry.tail.words[w] ^ tail.words[w]
    return different == 0


cdef int32_t search(HashTable* table, const char* data, Py_ssize_t length, Py_ssize_t room,
                    Py_ssize_t row) noexcept nogil:
    """Return the cell's number from the hash table, adding the cell if it is new, or OUT_OF_MEMORY."""
    cdef Tail tail = tail_of(Bytes(data, length, room))
    cdef Py_ssize_t head = max(0, length - <Py_ssize_t>TAIL)
    cdef uint64_t hash = stir(length + hash_head(data, head), tail), at = hash >> table.shift
    cdef Entry* entry
    while table.slots[at]:
        entry = table.entries + table.slots[at]
        if same_tail(entry, tail, length) and (head == 0 or memcmp(table.heads + entry.head, data, head) == 0):
            return table.slots[at]
        at = (at + 1) & (<uint64_t>-1 >> table.shift)
    entry = table.entries + table.count + 1
    entry.tail, entry.length, entry.head, entry.row, entry.hash = tail, length, table.heads_used, row, hash
    if head and not keep_head(table, data, head):
        return OUT_OF_MEMORY
    table.count += 1
    table.slots[at] = <int32_t>table.count
    if SLOTS_EACH * table.count == <Py_ssize_t>1 << (64 - table.shift) and not resize(table, table.shift - 1):
        table.count, table.slots[at] = table.count - 1, 0
        return OUT_OF_MEMORY
    return <int32_t>table.count


cdef bint keep_head(HashTable* table, const char* data, Py_ssize_t length) noexcept nogil:
    """Append a new cell's head to the table's `heads`. Return False if memory ran out."""
    cdef char* heads
    if table.heads_used + length > table.heads_size:
        heads = <char*>realloc(table.heads, 2 * (table.heads_used + length))
        if heads == NULL:
            return False
        table.heads, table.heads_size = heads, 2 * (table.heads_used + length)
    memcpy(table.heads + table.heads_used, data, length)
    table.heads_used += length
    return True


cdef bint resize(HashTable* table, int shift) noexcept nogil:
    """Give the table 2^(64 - shift) slots. Return False if it cannot have so many."""
    cdef Py_ssize_t c, n_slots = <Py_ssize_t>1 << (64 - shift)
    cdef uint64_t at
    if shift < 32:  # The numbers must fit an int32.
        return False
    cdef Entry* entries = <Entry*>realloc(table.entries, (n_slots // SLOTS_EACH + 1) * sizeof(Entry))
    if entries == NULL:
        return False
    table.entries = entries
    cdef int32_t* slots = <int32_t*>calloc(n_slots, sizeof(int32_t))
    if slots == NULL:
        return False
    for c in range(1, table.count + 1):
        at = entries[c].hash >> shift
        while slots[at]:
            at = (at + 1) & (n_slots - 1)
        slots[at] = <int32_t>c
    free(table.slots)
    table.slots, table.shift = slots, shift
    return True


cdef extern from "Python.h":
    bint PyUnicode_CheckExact(PyObject*)
    bint PyUnicode_IS_COMPACT_ASCII(PyObject*)
    Py_ssize_t PyUnicode_GET_LENGTH(PyObject*)
    void* PyUnicode_DATA(PyObject*)
    PyObject* tuple_item "PyTuple_GET_ITEM" (PyObject*, Py_ssize_t) noexcept nogil
    long long PyLong_AsLongLongAndOverflow(object, int*) except? -1

cdef enum:
    OBJECTS_AHEAD = 24  # Objects are prefetched this many rows ahead, to hide the wait for memory.
    BYTES_AHEAD = 1024  # Buffers are prefetched this many bytes ahead, for the same reason.


cdef inline bint number_cells(HashTable* table, Chunk chunk, Py_ssize_t first, Py_ssize_t stop, int32_t* out,
                              Layout layout, Py_ssize_t size) noexcept nogil:
    """Write the numbers of a chunk's rows from `first` to `stop`. Return False if memory ran out.

    Callers pass constants for `layout` and `size`, so the compiler makes a loop for each layout.
    """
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
    """Return the bytes by which an object is compared.

    All but text end in a byte that UTF-8 never has, so that 1, 1.0, True and "1" stay apart.
    """
    if isinstance(cell, str):
        return str.encode(cell, "utf-8", "surrogatepass")
    return (hex(cell) if isinstance(cell, int) else f"{type(cell)}{cell!r}").encode("utf-8", "surrogatepass") + b"\xff"


cdef int32_t number_object(HashTable* table, cell, Py_ssize_t row) except -1:
    """Return the number of any Python object. A number's key is its eight bytes and one that marks its type."""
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


cdef inline uint64_t add_to_hash(uint64_t hash, uint64_t character) noexcept nogil:
    hash = (hash + character + 1) * FIBONACCI
    return hash ^ (hash >> 32)


def stable_hashes(cnp.ndarray cells not None) -> cnp.ndarray:
    """Return a uint64 hash of each cell's text, which, unlike the table's hash, is the same in every process.

    The cells are objects, or NumPy's strings without a NUL in them.
    """
    cdef Py_ssize_t i, c, width = cells.itemsize // 4
    cdef cnp.ndarray out = new_vector(len(cells), cnp.NPY_UINT64)
    cdef uint64_t* target = <uint64_t*>cnp.PyArray_DATA(out)
    cdef bint are_strings = cnp.PyArray_TYPE(cells) == cnp.NPY_UNICODE
    cdef bint in_place = are_strings and cells.ndim == 1 and cnp.PyArray_ISCARRAY_RO(cells)
    cdef const uint32_t* characters = <const uint32_t*>cnp.PyArray_DATA(cells)
    cdef uint64_t hash
    cdef Py_UCS4 character
    cdef str text
    for i in range(out.shape[0]):
        hash = 0
        if in_place:
            for c in range(i * width, (i + 1) * width):
                if not characters[c]:
                    break
                hash = add_to_hash(hash, characters[c])
        else:
            text = str(cells[i])
            for character in text:
                hash = add_to_hash(hash, <uint64_t>character)
        target[i] = hash * FIBONACCI
    return out


@cython.final
cdef class Distinct:
    """This holds the distinct cells among the rows of a column that have been encoded so far.

    Only one thread may use it at a time.
    """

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
        """Return the row in which each distinct cell first occurs, leaving out the first `known` cells."""
        return [self.table.entries[c].row for c in range(<Py_ssize_t>known + 1, self.table.count + 1)]

    def cells(self, size_t known, size_t step=1) -> list:
        """Return the distinct cells after the first `known`: all, or those whose numbers are multiples of `step`."""
        return [self.column.cell(self.table.entries[c].row) for c in range(known + step, self.table.count + 1, step)]

    def plain_texts(self) -> cnp.ndarray | None:
        """Return the cells by number as NumPy's strings, with "" for the null, which spares an object for each.

        It is None unless every cell is short text in printable ASCII, without a space at either end.
        """
        cdef Py_ssize_t c, at, head, width = 1
        cdef const Entry* entry
        cdef uint32_t* text
        cdef uint8_t byte
        if self.column.layout not in (OFFSETS, VIEWS, OBJECTS) or self.column.holds not in ("text", "objects"):
            return None
        for c in range(1, self.table.count + 1):
            width = max(width, self.table.entries[c].length)
        if width > WIDEST_TEXT:
            return None
        cdef cnp.ndarray out = np.zeros(self.table.count + 1, f"U{width}")
        for c in range(1, self.table.count + 1):
            entry, text = self.table.entries + c, <uint32_t*>cnp.PyArray_GETPTR1(out, c)
            head = entry.length - <Py_ssize_t>TAIL
            for at in range(entry.length):
                byte = self.table.heads[entry.head + at] if at < head else (<const char*>&entry.tail)[at - head]
                if not c" " <= byte <= c"~" or (byte == c" " and at in (0, entry.length - 1)):
                    return None
                text[at] = byte
        return out

    def encode(self, Py_ssize_t start, Py_ssize_t stop) -> cnp.ndarray:
        """Return the numbers of the rows from `start` to `stop`, as an int32 array of shape (stop - start,)."""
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
        """Write those rows' numbers to `out`, or raise MemoryError."""
        if not self.try_write(start, stop, out):
            raise MemoryError()
        return 0

    cdef bint try_write(self, Py_ssize_t start, Py_ssize_t stop, int32_t* out) except -1 nogil:
        """Write those rows' numbers to `out`, and return False if memory ran out.

        Only a column of objects takes the GIL, and only it can raise.
        """
        cdef const Chunk* chunk
        cdef Py_ssize_t end, first = start
        cdef bint done = True
        while first < stop and done:
            chunk = self.column.chunk_of(first)
            end = min(stop, chunk.stop)
            if self.column.dictionary is None:
                done = self.write_chunk(self.column, chunk, first, end, out + first - start)
            else:
                done = self.write_indices(chunk, first, end, out + first - start)
            first = end
        return done

    cdef bint write_chunk(self, ChunkedColumn column, const Chunk* chunk, Py_ssize_t first, Py_ssize_t stop,
                          int32_t* out) except -1 nogil:
        """Do what `try_write` does, for rows in one chunk of the column or of its dictionary."""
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
        """Do what `try_write` does, for rows in one chunk of BITS."""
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
        """Do what `try_write` does, for rows in one chunk of OBJECTS."""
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
                owned = <object>cell  # Hold a reference, since its repr could replace it in the array.
                number = number_object(&self.table, owned, row)
            if number < 0:
                return False
            out[row - first] = number
        return True

    cdef bint write_indices(self, const Chunk* chunk, Py_ssize_t first, Py_ssize_t stop, int32_t* out) except -1 nogil:
        """Do what `try_write` does, for rows in one chunk of indices into a dictionary.

        Only the entries that occur are hashed. Each is hashed once, unless the entries far outnumber the rows.
        """
        cdef const Chunk* entries = self.column.dictionary.chunks + (chunk - self.column.chunks)
        cdef uint64_t n_kept = min(entries.stop - entries.start, 4 * (stop - first))
        cdef int32_t* kept = <int32_t*>calloc(n_kept + 1, sizeof(int32_t))
        cdef Py_ssize_t row, entry, count
        cdef uint64_t index
        cdef Chunk indices = chunk[0]
        cdef Py_ssize_t size = self.column.size
        cdef bint signed_ = self.column.signed_items
        if kept == NULL:
            return False
        try:
            for row in range(first, stop):
                index = load_integer(indices.items + (row + indices.shift) * indices.step, size, signed_)
                out[row - first] = kept[min(index, n_kept)] if is_valid(&indices, row + indices.shift) else 0
                if out[row - first]:
                    continue
                entry, count = self.column.entry_of(chunk, row + indices.shift), self.table.count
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
    """This job encodes the same rows of several `Distinct`s into `out`, of shape (n_columns, n_rows).

    A block is one column. Columns of Python objects are encoded when the job is made, since they need the GIL.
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

    cdef Py_ssize_t do_block(self, Py_ssize_t index, Py_ssize_t slot, double* scratch) noexcept nogil:
        cdef PyObject* distinct = tuple_item(<PyObject*>self.columns, index)
        if (<Distinct>distinct).has_objects:
            return DONE
        if (<Distinct>distinct).try_write(self.start, self.stop, <int32_t*>cnp.PyArray_GETPTR1(self.out, index)):
            return DONE
        return OUT_OF_MEMORY
