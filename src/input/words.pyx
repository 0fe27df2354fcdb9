# This module splits free text into words, and looks them up. A word is known only by a 32-bit hash, called its key.
# Model files hold those keys, so the hash must never change.
#
# A word is a run of letters, marks and digits in the text as characters.pyx folds it. A symbol such as $ is a word, and
# so is an emoji. In scripts that are written without spaces, each character is a word, and so is each pair of
# neighbours.

cimport cython
cimport numpy as cnp
from cpython.unicode cimport PyUnicode_DATA, PyUnicode_GET_LENGTH
from libc.stdint cimport int64_t, uint8_t, uint32_t, uint64_t

from cgnb._runtime.characters cimport LETTER, SPACE, SYMBOL, UNSPACED, fold_ascii, fold_text, role_of, drop_invisible
from cgnb._runtime.columns cimport OBJECTS, Bytes, Chunk, ChunkedColumn, bytes_at, is_valid, object_at
from cgnb._runtime.memory cimport doubles, key_data, new_matrix, new_vector

import numpy as np

from cgnb._runtime.spellings import MARKERS

cdef extern from "Python.h":
    bint PyUnicode_IS_COMPACT_ASCII(object)


cdef Py_ssize_t hash_ascii(const uint8_t* text, Py_ssize_t length, uint32_t* out) noexcept nogil:
    """Write the keys of the words of a text that `fold_ascii` has folded to `out`, and return their number.

    A key is written at every byte to save a branch, so `out` must hold length + 1 keys.
    """
    cdef uint64_t hash = FIRST_HASH, within = 0, is_letter
    cdef Py_ssize_t i, count = 0
    for i in range(length):
        is_letter = text[i] > b"$"
        out[count] = key_of(hash)
        count += within & ~is_letter
        within = is_letter
        # Within a word the hash is extended, and outside one it starts again. Masks choose, in place of a branch.
        hash = (extend_hash(hash, text[i]) & -within) | (FIRST_HASH & (within - 1))
        if text[i] == b"$":
            out[count] = key_of(extend_hash(FIRST_HASH, text[i]))
            count += 1
    out[count] = key_of(hash)
    return count + <Py_ssize_t>within


cdef str fold_cell(str text):
    """Return the folded text, or "" if it is a marker of a missing value."""
    folded = fold_text(text)
    is_marker = len(folded.strip()) <= LONGEST_MARKER and drop_invisible(text).strip() in MARKERS
    return "" if is_marker else folded


cdef Py_ssize_t hash_folded(str text, uint32_t* out) except -1:
    """Do what `hash_ascii` does, for a text that `fold_text` has folded. `out` must hold 2 * len(text) keys."""
    cdef uint64_t hash = FIRST_HASH
    cdef Py_ssize_t count = 0
    cdef uint8_t role, last_role = SPACE
    cdef Py_UCS4 character
    for character in text + " ":
        role = role_of(character)
        if last_role == LETTER and role != LETTER:
            out[count] = key_of(hash)
            count += 1
        if last_role == UNSPACED and role == UNSPACED:
            out[count] = key_of(extend_hash(hash, character))
            count += 1
        hash = extend_hash(hash if role == LETTER and last_role == LETTER else FIRST_HASH, character)
        if role == SYMBOL or role == UNSPACED:
            out[count] = key_of(hash)
            count += 1
        last_role = role
    return count


cdef Bytes plain_text(ChunkedColumn column, const Chunk* chunk, Py_ssize_t item) noexcept:
    """Return a cell's bytes without copying, if it is Arrow text or an ASCII string, and otherwise no bytes."""
    if not is_valid(chunk, item) or column.dictionary is not None or column.dtype is not None:
        return Bytes(NULL, 0, 0)
    if column.layout != OBJECTS:
        return bytes_at(chunk, item, column.layout, column.size) if column.holds == "text" else Bytes(NULL, 0, 0)
    cell = <object>object_at(chunk, item)
    if type(cell) is str and PyUnicode_IS_COMPACT_ASCII(cell):
        return Bytes(<const char*>PyUnicode_DATA(cell), PyUnicode_GET_LENGTH(cell), 0)
    return Bytes(NULL, 0, 0)


cdef str text_at(ChunkedColumn column, Py_ssize_t row, text_of):
    """Return a row's cell if it is a string, and otherwise text_of(cell)."""
    cell = column.cell(row)
    return cell if type(cell) is str else text_of(cell)


def hash_words(ChunkedColumn column not None, text_of) -> tuple:
    """Return (starts, keys) for a column of text, where row i has the words keys[starts[i]:starts[i + 1]].

    A cell that is not a string is read as text_of(cell).
    """
    cdef cnp.ndarray starts = np.zeros(column.n_rows + 1, np.int64), keys = new_vector(1024, cnp.NPY_UINT32)
    cdef cnp.ndarray folded = new_vector(1024, cnp.NPY_UINT8)
    cdef int64_t* start = <int64_t*>cnp.PyArray_DATA(starts)
    cdef Py_ssize_t row, count
    cdef const Chunk* chunk
    cdef Bytes cell
    cdef str text
    for row in range(column.n_rows):
        chunk, count = column.chunk_of(row), -1
        cell = plain_text(column, chunk, row + chunk.shift)
        if cell.length > LONGEST_MARKER:
            folded = ensure_capacity(folded, cell.length)
            if fold_ascii(<const uint8_t*>cell.data, cell.length, <uint8_t*>cnp.PyArray_DATA(folded)):
                keys = ensure_capacity(keys, start[row] + cell.length + 1)
                count = hash_ascii(<const uint8_t*>cnp.PyArray_DATA(folded), cell.length,
                                   <uint32_t*>cnp.PyArray_DATA(keys) + start[row])
        if count < 0:
            text = fold_cell(text_at(column, row, text_of))
            keys = ensure_capacity(keys, start[row] + 2 * len(text))
            count = hash_folded(text, <uint32_t*>cnp.PyArray_DATA(keys) + start[row])
        start[row + 1] = start[row] + count
    return starts, keys[:start[column.n_rows]]


cdef str text_in_row(cell):
    """Return the text of a single row's cell, if it is a string, a list of strings or missing, and otherwise None."""
    if cell is None or (type(cell) is float and cell != cell):
        return ""
    if type(cell) is list and all([type(item) is str for item in cell]):
        return ", ".join(cell)
    return cell if type(cell) is str else None


cdef cnp.ndarray keys_of_text(str text):
    """Return the keys of one text's words, as `hash_words` would give them."""
    cdef cnp.ndarray keys, folded
    cdef Py_ssize_t count
    if PyUnicode_IS_COMPACT_ASCII(text) and len(text) > LONGEST_MARKER:
        keys, folded = new_vector(len(text) + 1, cnp.NPY_UINT32), new_vector(len(text), cnp.NPY_UINT8)
        fold_ascii(<const uint8_t*>PyUnicode_DATA(text), len(text), <uint8_t*>cnp.PyArray_DATA(folded))
        count = hash_ascii(<const uint8_t*>cnp.PyArray_DATA(folded), len(text), <uint32_t*>cnp.PyArray_DATA(keys))
    else:
        text = fold_cell(text)
        keys = new_vector(2 * len(text), cnp.NPY_UINT32)
        count = hash_folded(text, <uint32_t*>cnp.PyArray_DATA(keys))
    return keys[:count]


cdef cnp.ndarray ensure_capacity(cnp.ndarray vector, Py_ssize_t size):
    """Return the vector if it has room for `size` items, or else a longer copy."""
    if size <= cnp.PyArray_SIZE(vector):
        return vector
    cdef cnp.ndarray longer = new_vector(2 * size, cnp.PyArray_TYPE(vector))
    longer[:len(vector)] = vector
    return longer


cdef const void* get_checked_data(cnp.ndarray array, int kind) except NULL:
    """Return the data of a contiguous array, which must have that NumPy type."""
    if not cnp.PyArray_EquivTypenums(cnp.PyArray_TYPE(array), kind):
        raise TypeError("an array of words has the wrong type")
    return key_data(array)


@cython.final
cdef class Vocabulary:
    """This hash table numbers some distinct keys from 1, in the order in which they are given."""

    def __cinit__(self, cnp.ndarray keys not None):
        cdef const uint32_t* key = <const uint32_t*>get_checked_data(keys, cnp.NPY_UINT32)
        cdef uint64_t* slot
        cdef Py_ssize_t i
        self.size, self.mask = len(keys), 1
        while self.mask < <uint64_t>(4 * self.size):  # A search then rarely goes past its first slot.
            self.mask = 2 * self.mask + 1
        self.table = np.zeros(self.mask + 1, np.uint64)
        self.slots = <uint64_t*>cnp.PyArray_DATA(self.table)
        for i in range(self.size):
            slot = self.slot_of(key[i])
            if slot[0]:
                raise ValueError("expected distinct keys")
            slot[0] = <uint64_t>(i + 1) << 32 | key[i]

    def sums(self, cnp.ndarray starts not None, cnp.ndarray keys not None, cnp.ndarray table not None) -> cnp.ndarray:
        """Return, for each row of words, the sum of the table's rows at their numbers, with shape (n_rows, width).

        `starts` and `keys` come from `hash_words`. `table` has shape (size + 1, width), and its row 0 is for unknown
        words.
        """
        cdef const int64_t* start = <const int64_t*>get_checked_data(starts, cnp.NPY_INT64)
        cdef const uint32_t* key = <const uint32_t*>get_checked_data(keys, cnp.NPY_UINT32)
        cdef Py_ssize_t row, i, n_rows = len(starts) - 1, n_keys = len(keys), width = table.shape[1]
        cdef const double* entries = doubles(table, (self.size + 1) * width)
        cdef cnp.ndarray out = new_matrix(n_rows, width)
        cdef double* total = doubles(out, n_rows * width)
        for row in range(n_rows):
            i = min(max(start[row], 0), n_keys)
            self.sum_entries(key + i, min(start[row + 1], n_keys) - i, entries, width, total)
            total += width
        return out

    cdef void sum_entries(self, const uint32_t* keys, Py_ssize_t n, const double* table, Py_ssize_t width,
                          double* total) noexcept nogil:
        """Write the sum of the table's rows at the numbers of n keys to `total`. An unknown word has the number 0."""
        cdef const double* entry
        cdef Py_ssize_t i, k
        for k in range(width):
            total[k] = 0
        for i in range(n):
            entry = table + (self.slot_of(keys[i])[0] >> 32) * width
            for k in range(width):
                total[k] += entry[k]


cdef class TextScorer:
    """This is the base class of what scores the text in one cell, for a one-row call."""

    cdef bint score(self, str text, double* scores, Py_ssize_t n_classes) except -1:
        """Write the text's score in each class to `scores`, and return whether it has any word."""
        raise NotImplementedError


@cython.final
cdef class DeferredScorer(TextScorer):
    """This scores a text by the scorer in the list `ready`, or by scorer_for(text) while that list is empty."""

    cdef list ready
    cdef object scorer_for

    def __cinit__(self, list ready not None, scorer_for):
        self.ready, self.scorer_for = ready, scorer_for

    cdef bint score(self, str text, double* scores, Py_ssize_t n_classes) except -1:
        cdef TextScorer scorer = <TextScorer?>(self.ready[0] if self.ready else self.scorer_for(text))
        return scorer.score(text, scores, n_classes)


@cython.final
cdef class WordScorer(TextScorer):
    """This scores a text by the sum of a table's rows at its words' numbers, as `Vocabulary.sums` does."""

    cdef Vocabulary vocabulary
    cdef cnp.ndarray table

    def __cinit__(self, Vocabulary vocabulary not None, cnp.ndarray table not None):
        self.vocabulary, self.table = vocabulary, table

    cdef bint score(self, str text, double* scores, Py_ssize_t n_classes) except -1:
        cdef cnp.ndarray keys = keys_of_text(text)
        cdef const double* table = doubles(self.table, (self.vocabulary.size + 1) * n_classes)
        self.vocabulary.sum_entries(<const uint32_t*>cnp.PyArray_DATA(keys), len(keys), table, n_classes, scores)
        return len(keys) > 0
