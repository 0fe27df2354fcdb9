# This declares the pairs of words and the 4-grams of a text. tokens.pyx documents them.

from libc.stdint cimport uint8_t, uint32_t

# These are the forms of token, in the order of every tuple that has an item for each.
cdef enum:
    WORDS
    PAIRS
    GRAMS
    N_FORMS

cdef enum:
    # Pairs and 4-grams come from this many opening words. That is all of a message, or a document's title and first
    # few sentences. A longer text has enough single words to be placed by.
    OPENING_WORDS = 64
    OPENING_GRAMS = 4 * OPENING_WORDS  # A word of five letters has four. The limit is for text with very long words.

# This holds the keys of one text's pairs and 4-grams. Pair i is of the words i - 1 and i.
cdef struct Opening:
    Py_ssize_t n_pairs
    Py_ssize_t n_grams
    uint32_t[OPENING_WORDS + 1] pairs
    uint32_t[OPENING_GRAMS] grams
    uint8_t[OPENING_GRAMS] first_words  # These are the first and the last word that each 4-gram has characters of.
    uint8_t[OPENING_GRAMS] last_words


cdef int hash_opening_of_text(str text, bint wants_pairs, bint wants_grams, Opening* opening) except -1
