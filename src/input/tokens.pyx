# This module finds the tokens that WeightedNB counts beside single words: pairs of words, and 4-grams of characters.
#
# A text's first word is also paired with its start, and its last word with its end. A 4-gram lies within one word and
# the space on each side of it. In scripts without spaces, where each character is a word, it runs over neighbours.
# Both come only from the text's opening, which is its first OPENING_WORDS words.
# In both, all digits look alike, or else the parts of a key such as "ab12 cd34" could be pieced together from them.
#
# Model files hold the keys, so the hashes must never change.

cimport numpy as cnp
from cpython.unicode cimport PyUnicode_1BYTE_KIND, PyUnicode_DATA, PyUnicode_KIND, PyUnicode_READ
from libc.stdint cimport int64_t, uint8_t, uint32_t, uint64_t
from libc.string cimport memcpy

from cgnb._runtime.characters cimport LETTER, SYMBOL, UNSPACED, fold_ascii, fold_letters, is_digit, role_of
from cgnb._runtime.columns cimport Bytes, Chunk, ChunkedColumn
from cgnb._runtime.memory cimport new_vector
from cgnb._runtime.words cimport (FIRST_HASH, LONGEST_MARKER, ensure_capacity, extend_hash, fold_cell, key_of,
                                  plain_text, text_at)

import numpy as np

cdef extern from "Python.h":
    bint PyUnicode_IS_COMPACT_ASCII(object)

cdef enum:
    # The key of a pair or a 4-gram has this many bits, which bounds a model's size however much text it learns. With
    # 50,000 known pairs, one new pair in twenty is taken for one of them.
    KEY_BITS = 20
    GRAM = 4  # This many characters span a stem or an ending in most alphabets.
    PADDING = 32  # This is the space that stands on each side of a word.
    DIGIT_SHAPE = 48  # This "0" stands for every digit.
    STACK_TEXT = 1024  # An ASCII text of up to this many bytes is folded on the stack.

cdef uint64_t GOLDEN = 0x9E3779B97F4A7C15  # This is 2^64 over the golden ratio, by which Fibonacci hashing multiplies.

# This is a folded text. `kind` is the number of bytes in a character.
cdef struct Folded:
    int kind
    void* data
    Py_ssize_t length

# This is a word's place in a folded text.
cdef struct Word:
    Py_ssize_t start
    Py_ssize_t stop
    uint8_t role
    bint continues  # whether it and the word just before it are neighbouring characters of an unspaced script

# These are the last four characters that were read of a word, with 0 for any that are still to come.
cdef struct Window:
    uint64_t older  # This has the first two, and `newer` the last two.
    uint64_t newer
    uint32_t words  # Each byte is the number of the word that a character belongs to.
    Py_ssize_t size  # This many characters have been read.

# These tables spare ASCII a call into another module for each character.
cdef uint8_t[128] ASCII_ROLES
cdef uint8_t[128] ASCII_SHAPES
for _code in range(128):
    ASCII_ROLES[_code], ASCII_SHAPES[_code] = role_of(_code), DIGIT_SHAPE if is_digit(_code) else _code


cdef inline Folded view_of(str folded) noexcept:
    """Return a view of the string's characters, which is valid while the string lives."""
    return Folded(PyUnicode_KIND(folded), PyUnicode_DATA(folded), len(folded))


cdef inline Py_UCS4 character_at(const Folded* text, Py_ssize_t i) noexcept:
    return PyUnicode_READ(text.kind, text.data, i)


cdef inline uint8_t role_at(const Folded* text, Py_ssize_t i) noexcept:
    """Return the role of character i."""
    cdef uint32_t character = character_at(text, i)
    return ASCII_ROLES[character] if character < 128 else role_of(character)


cdef inline uint32_t shape_at(const Folded* text, Py_ssize_t i) noexcept:
    """Return character i, or DIGIT_SHAPE if it is a digit."""
    cdef uint32_t character = character_at(text, i)
    if character < 128:
        return ASCII_SHAPES[character]
    return DIGIT_SHAPE if is_digit(character) else character


cdef inline uint32_t short_key(uint64_t hash) noexcept:
    """Return the top KEY_BITS of the hash, after Fibonacci hashing has mixed all its bits into them."""
    return <uint32_t>((hash ^ (hash >> 32)) * GOLDEN >> (64 - KEY_BITS))


cdef bint find_next(const Folded* text, Word* word) noexcept:
    """Move `word` on to the next word of the text, and return whether there is one. It starts as all zeros."""
    cdef Py_ssize_t start, stop
    cdef uint8_t role
    for start in range(word.stop, text.length):
        role = role_at(text, start)
        if role == LETTER or role == SYMBOL or role == UNSPACED:
            stop = start + 1
            while role == LETTER and stop < text.length and role_at(text, stop) == LETTER:
                stop += 1
            word[0] = Word(start, stop, role, role == UNSPACED and word.role == UNSPACED and start == word.stop)
            return True
    return False


cdef void add_pairs(const Folded* text, const Word* words, Py_ssize_t n_words, bint reaches_end,
                    Opening* opening) noexcept:
    """Write the keys of the words' pairs to `opening`. The hash of no characters stands for the start and the end."""
    cdef uint64_t hash, before = FIRST_HASH
    cdef Py_ssize_t w, i
    opening.n_pairs = n_words + (n_words > 0 and reaches_end)
    for w in range(opening.n_pairs):
        hash = FIRST_HASH
        if w < n_words:
            for i in range(words[w].start, words[w].stop):
                hash = extend_hash(hash, shape_at(text, i))
        opening.pairs[w] = short_key(extend_hash(extend_hash(before, PADDING), key_of(hash)))
        before = hash


cdef inline void slide(Window* window, uint32_t character, Py_ssize_t word) noexcept:
    """Move the window on by one character, which belongs to that word."""
    window.older = window.older << 32 | window.newer >> 32
    window.newer = window.newer << 32 | character
    window.words = window.words << 8 | <uint8_t>word
    window.size += 1


cdef inline void add_gram(const Window* window, Opening* opening) noexcept:
    """Add the window's characters to `opening` as one 4-gram, if it has room."""
    if opening.n_grams < OPENING_GRAMS:
        opening.grams[opening.n_grams] = short_key(window.older * GOLDEN + window.newer)
        opening.first_words[opening.n_grams] = <uint8_t>(window.words >> 24)
        opening.last_words[opening.n_grams] = <uint8_t>window.words
        opening.n_grams += 1


cdef void add_grams(const Folded* text, const Word* words, Py_ssize_t n_words, Opening* opening) noexcept:
    """Write the keys of the words' 4-grams to `opening`. A word of one character has one, which is shorter."""
    cdef Window window = Window(0, 0, 0, 0)
    cdef Py_ssize_t w, i
    for w in range(n_words):
        if not words[w].continues:
            window = Window(0, PADDING, <uint32_t>w * 0x01010101U, 1)
        for i in range(words[w].start, min(words[w].stop, words[w].start + <Py_ssize_t>OPENING_GRAMS + GRAM)):
            slide(&window, shape_at(text, i), w)
            if window.size >= GRAM:
                add_gram(&window, opening)
        if w + 1 == n_words or not words[w + 1].continues:
            slide(&window, PADDING, w)
            add_gram(&window, opening)


cdef void hash_opening(Folded text, bint wants_pairs, bint wants_grams, Opening* opening) noexcept:
    """Write the keys of a folded text's pairs and 4-grams to `opening`. There are none of a form that is not wanted."""
    cdef Word[OPENING_WORDS] words
    cdef Word word = Word(0, 0, 0, False)
    cdef Py_ssize_t n_words = 0
    while n_words < OPENING_WORDS and find_next(&text, &word):
        words[n_words] = word
        n_words += 1
    opening.n_pairs = opening.n_grams = 0
    if wants_pairs:
        add_pairs(&text, words, n_words, not find_next(&text, &word), opening)
    if wants_grams:
        add_grams(&text, words, n_words, opening)


cdef bint hash_opening_of_bytes(const void* data, Py_ssize_t length, bint wants_pairs, bint wants_grams,
                                Opening* opening) except -1:
    """Do what `hash_opening_of_text` does for bytes, and return True, if they are ASCII and too many to be a marker."""
    cdef uint8_t[STACK_TEXT] stack
    cdef uint8_t* folded = stack
    cdef cnp.ndarray room
    if length <= LONGEST_MARKER:
        return False
    if length > STACK_TEXT:
        room = new_vector(length, cnp.NPY_UINT8)
        folded = <uint8_t*>cnp.PyArray_DATA(room)
    if not fold_ascii(<const uint8_t*>data, length, folded):
        return False
    hash_opening(Folded(PyUnicode_1BYTE_KIND, folded, length), wants_pairs, wants_grams, opening)
    return True


cdef int hash_opening_of_text(str text, bint wants_pairs, bint wants_grams, Opening* opening) except -1:
    """Write the keys of one text's pairs and 4-grams to `opening`. There are none of a form that is not wanted."""
    if PyUnicode_IS_COMPACT_ASCII(text):
        if hash_opening_of_bytes(PyUnicode_DATA(text), len(text), wants_pairs, wants_grams, opening):
            return 0
    text = fold_cell(text)
    hash_opening(view_of(text), wants_pairs, wants_grams, opening)
    return 0


cdef cnp.ndarray append_row(cnp.ndarray starts, cnp.ndarray keys, Py_ssize_t row, const uint32_t* new, Py_ssize_t n):
    """Record n new keys as those of that row, which is the next one. Return `keys`, or a longer copy if it was full."""
    cdef int64_t* start = <int64_t*>cnp.PyArray_DATA(starts)
    start[row + 1] = start[row] + n
    keys = ensure_capacity(keys, start[row + 1])
    memcpy(<uint32_t*>cnp.PyArray_DATA(keys) + start[row], new, n * sizeof(uint32_t))
    return keys


def hash_pairs_and_grams(ChunkedColumn column not None, text_of, bint wants_pairs, bint wants_grams) -> tuple:
    """Return (starts, keys) for the pairs of a column of text, and again for its 4-grams, as `hash_words` does."""
    cdef cnp.ndarray pair_starts = np.zeros(column.n_rows + 1, np.int64), pairs = new_vector(1024, cnp.NPY_UINT32)
    cdef cnp.ndarray gram_starts = np.zeros(column.n_rows + 1, np.int64), grams = new_vector(1024, cnp.NPY_UINT32)
    cdef const Chunk* chunk
    cdef Py_ssize_t row
    cdef Bytes cell
    cdef Opening opening
    for row in range(column.n_rows):
        chunk = column.chunk_of(row)
        cell = plain_text(column, chunk, row + chunk.shift)
        if not hash_opening_of_bytes(cell.data, cell.length, wants_pairs, wants_grams, &opening):
            hash_opening_of_text(text_at(column, row, text_of), wants_pairs, wants_grams, &opening)
        pairs = append_row(pair_starts, pairs, row, opening.pairs, opening.n_pairs)
        grams = append_row(gram_starts, grams, row, opening.grams, opening.n_grams)
    return (pair_starts, pairs[:pair_starts[column.n_rows]]), (gram_starts, grams[:gram_starts[column.n_rows]])


def trace_tokens(str text not None) -> tuple:
    """Return a text's words without case, and for each form of token a list of (key, first word, last word)."""
    cdef str folded = fold_cell(text), shown = fold_letters(text)
    cdef Folded view = view_of(folded)
    cdef Word word = Word(0, 0, 0, False)
    cdef uint64_t hash = FIRST_HASH
    cdef list words = [], singles = []
    cdef Py_ssize_t i
    cdef Opening opening
    while find_next(&view, &word):
        if word.continues:  # Two neighbouring characters of an unspaced script are also counted as a word.
            singles.append((key_of(extend_hash(hash, character_at(&view, word.start))), len(words) - 1, len(words)))
        hash = FIRST_HASH
        for i in range(word.start, word.stop):
            hash = extend_hash(hash, character_at(&view, i))
        singles.append((key_of(hash), len(words), len(words)))
        words.append(shown[word.start:word.stop])
    hash_opening(view, True, True, &opening)
    pairs = [(opening.pairs[i], max(i - 1, 0), min(i, len(words) - 1)) for i in range(opening.n_pairs)]
    grams = [(opening.grams[i], opening.first_words[i], opening.last_words[i]) for i in range(opening.n_grams)]
    return words, (singles, pairs, grams)
