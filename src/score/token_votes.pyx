# This module scores text for WeightedNB, from the sparse tables of counts that entries.pyx describes.
#
# A token's vote for a class is the log of its smoothed share of the class's tokens, less the log of what smoothing
# alone would give it. So it is 0 in a class that never had the token, and only the other classes cost any time. The
# votes are then multiplied by the token's focus, which is less the more evenly the classes use it.
#
# A text's vote is the sum over its distinct known tokens, divided by about the root of their number.
# Tokens overlap and repeat one another, so evidence grows as the root of their number, and not in proportion to it.

cimport cython
cimport numpy as cnp
from libc.float cimport DBL_MAX
from libc.math cimport exp, frexp, ldexp, log, log1p, sqrt
from libc.stdint cimport int32_t, int64_t, uint32_t, uint64_t
from libc.string cimport memset

from cgnb._runtime.memory cimport Owner, doubles, new_vector
from cgnb._runtime.tokens cimport GRAMS, OPENING_GRAMS, N_FORMS, PAIRS, WORDS, Opening, hash_opening_of_text
from cgnb._runtime.words cimport TextScorer, Vocabulary, get_checked_data, keys_of_text

import numpy as np

# Smoothing gives a token this many rows, shared among the classes in proportion to their sizes, so that a small class
# is smoothed no more than a large one. From 3 to 30, the loss is about flat on 17 sets in eight languages.
cdef double PSEUDOCOUNT = 10
# A token that n classes use alike has the focus n^-FOCUS_POWER. The same sets do worse with 0 and with 0.5.
cdef double FOCUS_POWER = 0.25
# A text counts as longer by this many tokens, so that one or two known words do not speak as surely as a whole message.
cdef double EXTRA_TOKENS = 5
cdef double SHARE_FLOOR = 1e-300  # Smoothing gives at least this share, so that a ratio of shares is finite.

cdef enum:
    # The room for finding the distinct ones among n tokens is below 5 n + 2. This is enough for any text's 4-grams.
    STACK_ROOM = 5 * OPENING_GRAMS + 2


cdef Totals totals_of(const double* by_class, Py_ssize_t n_classes, Py_ssize_t n_tokens,
                      double row_weight) noexcept nogil:
    """Return the totals of a table that has counts, in which one row counts for `row_weight`."""
    cdef Py_ssize_t k
    cdef double overall = 0
    for k in range(n_classes):
        overall += by_class[k]
    return Totals(by_class, overall, n_tokens, PSEUDOCOUNT * n_tokens * (row_weight / overall))


cdef double weigh_token(const Totals* totals, const int32_t* classes, const double* counts, Py_ssize_t n,
                        double* votes, double* pooled_vote) noexcept nogil:
    """Write a token's vote for each of the n classes that have counts of it, and return its focus.

    `pooled_vote` gets its vote for a class that had no text at all, which takes the share of all the classes together.
    It may be NULL if there is no such class.
    """
    cdef double count = 0, sum_of_shares = 0, entropy = 0, part
    cdef Py_ssize_t i
    for i in range(n):
        votes[i] = counts[i] / totals.by_class[classes[i]]
        sum_of_shares += votes[i]
        count += counts[i]
    for i in range(n):
        part = votes[i] / sum_of_shares
        if 0 < part < 1:
            entropy -= part * log(part)
    cdef double focus = exp(-FOCUS_POWER * entropy) if n > 1 else 1
    # Half of the smoothing is spread as the tokens of all classes are, and half evenly.
    cdef double added = max(totals.smoothing * (count / totals.overall + 1 / totals.n_tokens) / 2, SHARE_FLOOR)
    for i in range(n):
        votes[i] = focus * log1p(votes[i] / added)
    if pooled_vote != NULL:
        pooled_vote[0] = focus * log1p(count / totals.overall / added)
    return focus


cdef double text_length(double squared_focuses) noexcept nogil:
    """Return what a text's summed votes are divided by, given the sum of its known tokens' squared focuses."""
    return sqrt(squared_focuses + EXTRA_TOKENS)


# This is what a table knows of a token. Its entries run up to the `start` of the next token.
cdef struct Token:
    Py_ssize_t start
    double squared_focus
    double pooled_vote


@cython.final
cdef class TokenTable(Owner):
    """This holds the votes of one form of token. It is built from a table's `keys` and `counts`.

    Those may have only some tokens of a larger table, whose `TableSize` is then given as `size`.
    """

    cdef Vocabulary vocabulary
    cdef Token* tokens      # (n_tokens + 2,), by number. The first is unused, and the last ends the entries.
    cdef int32_t* classes   # (n_entries,)
    cdef double* votes      # (n_entries,)
    cdef int32_t* silent    # (n_silent,): the classes that have no counts
    cdef Py_ssize_t n_classes, n_silent

    def __cinit__(self, cnp.ndarray keys not None, cnp.ndarray counts not None, Py_ssize_t n_classes,
                  double row_weight, size):
        cdef const uint64_t* key = <const uint64_t*>get_checked_data(keys, cnp.NPY_UINT64)
        cdef Py_ssize_t i, k, n_entries = len(keys)
        cdef int exponent
        frexp(counts.max(initial=0), &exponent)
        cdef double unit = ldexp(0.5, exponent)
        counts = counts / unit  # Now no sum of them can overflow, and a power of two has rounded nothing.
        cdef const double* count = doubles(counts, n_entries)
        cdef double* by_class = self.zeros(n_classes)
        self.n_classes = n_classes
        self.classes = <int32_t*>self.allocate_zeros(n_entries * sizeof(int32_t))
        for i in range(n_entries):
            if <uint32_t>key[i] >= n_classes:
                raise IndexError("no such class")
            self.classes[i] = <int32_t>key[i]
            by_class[self.classes[i]] += count[i]
        if size is not None:
            for k in range(n_classes):
                by_class[k] = size.by_class[k] / unit
        self.silent = <int32_t*>self.allocate_zeros(n_classes * sizeof(int32_t))
        for k in range(n_classes):
            if not by_class[k]:
                self.silent[self.n_silent] = <int32_t>k
                self.n_silent += 1
        self.number_tokens(key, n_entries)
        cdef Py_ssize_t n_tokens = self.vocabulary.size if size is None else size.n_tokens
        cdef Totals totals = totals_of(by_class, n_classes, n_tokens, min(row_weight / unit, DBL_MAX))
        for i in range(self.n_silent):  # A count may have been too small to survive the division.
            by_class[self.silent[i]] = 1
        self.weigh_tokens(&totals, count, n_entries)

    cdef int number_tokens(self, const uint64_t* keys, Py_ssize_t n_entries) except -1:
        """Number the distinct tokens of the entries from 1, and note where each one's entries start."""
        cdef cnp.ndarray distinct = new_vector(n_entries, cnp.NPY_UINT32), starts = new_vector(n_entries, cnp.NPY_INT64)
        cdef uint32_t* token = <uint32_t*>cnp.PyArray_DATA(distinct)
        cdef int64_t* start = <int64_t*>cnp.PyArray_DATA(starts)
        cdef Py_ssize_t i, n_tokens = 0
        for i in range(n_entries):
            if i == 0 or keys[i] >> 32 != keys[i - 1] >> 32:
                token[n_tokens], start[n_tokens] = <uint32_t>(keys[i] >> 32), i
                n_tokens += 1
        self.vocabulary = Vocabulary(distinct[:n_tokens])
        self.tokens = <Token*>self.allocate_zeros((n_tokens + 2) * sizeof(Token))
        for i in range(n_tokens):
            self.tokens[i + 1].start = start[i]
        self.tokens[n_tokens + 1].start = n_entries
        return 0

    cdef int weigh_tokens(self, const Totals* totals, const double* counts, Py_ssize_t n_entries) except -1:
        """Compute every entry's vote, and every token's focus."""
        cdef Py_ssize_t number, start
        cdef Token* token
        cdef double focus
        self.votes = self.zeros(n_entries)
        for number in range(1, self.vocabulary.size + 1):
            token = self.tokens + number
            start = token.start
            focus = weigh_token(totals, self.classes + start, counts + start, token[1].start - start,
                                self.votes + start, &token.pooled_vote if self.n_silent else NULL)
            token.squared_focus = focus * focus
        return 0

    cdef Py_ssize_t find_known(self, const uint32_t* keys, Py_ssize_t n_keys, int32_t* room) noexcept nogil:
        """Write the numbers of the distinct known tokens among the keys to the start of `room`, and return how many.

        The rest of the room, whose size is 5 n_keys + 2, serves as a hash table of those found so far.
        """
        cdef int32_t* found = room + n_keys
        cdef Py_ssize_t i, n_known = 0
        cdef uint64_t at, mask = 1
        cdef int32_t number
        while mask < <uint64_t>(2 * n_keys):
            mask = 2 * mask + 1
        memset(found, 0, (mask + 1) * sizeof(int32_t))
        for i in range(n_keys):
            number = <int32_t>(self.vocabulary.slot_of(keys[i])[0] >> 32)
            at = keys[i] & mask
            while found[at] and found[at] != number:
                at = (at + 1) & mask
            if number and not found[at]:
                found[at] = room[n_known] = number
                n_known += 1
        return n_known

    cdef double length_of(self, const int32_t* numbers, Py_ssize_t n) noexcept nogil:
        """Return what the summed votes of those tokens are divided by."""
        cdef double total = 0
        cdef Py_ssize_t i
        for i in range(n):
            total += self.tokens[numbers[i]].squared_focus
        return text_length(total)

    cdef inline void add_token(self, int32_t number, double factor, double* scores) noexcept nogil:
        """Add one token's votes, times the factor, to `scores`, of shape (n_classes,)."""
        cdef const Token* token = self.tokens + number
        cdef const int32_t* classes = self.classes
        cdef const double* votes = self.votes
        cdef Py_ssize_t i, stop = token[1].start
        for i in range(token.start, stop):
            scores[classes[i]] += factor * votes[i]
        for i in range(self.n_silent):
            scores[self.silent[i]] += factor * token.pooled_vote

    cdef int add_text(self, const uint32_t* keys, Py_ssize_t n_keys, double share, double* scores) except -1:
        """Add the vote of a text that has those tokens, times `share`, to `scores`, of shape (n_classes,)."""
        cdef int32_t[STACK_ROOM] stack
        cdef int32_t* numbers = stack
        cdef cnp.ndarray room
        if 5 * n_keys + 2 > STACK_ROOM:
            room = new_vector(5 * n_keys + 2, cnp.NPY_INT32)
            numbers = <int32_t*>cnp.PyArray_DATA(room)
        cdef Py_ssize_t i, n_known = self.find_known(keys, n_keys, numbers)
        cdef double factor = share / self.length_of(numbers, n_known)
        for i in range(n_known):
            self.add_token(numbers[i], factor, scores)
        return 0

    def add_rows(self, cnp.ndarray starts not None, cnp.ndarray keys not None, double share,
                 cnp.ndarray out not None) -> None:
        """Add each row's vote, times `share`, to `out`, of shape (n_rows, n_classes).

        Row i has the tokens keys[starts[i]:starts[i + 1]].
        """
        cdef const int64_t* start = <const int64_t*>get_checked_data(starts, cnp.NPY_INT64)
        cdef const uint32_t* key = <const uint32_t*>get_checked_data(keys, cnp.NPY_UINT32)
        cdef Py_ssize_t row, first, n_rows = len(starts) - 1, n_keys = len(keys)
        cdef double* scores = doubles(out, n_rows * self.n_classes)
        for row in range(n_rows):
            first = min(max(start[row], 0), n_keys)
            self.add_text(key + first, max(min(start[row + 1], n_keys) - first, 0), share, scores)
            scores += self.n_classes

    def split_vote(self, cnp.ndarray keys not None) -> cnp.ndarray:
        """Return each token's part of the vote of a text that has those distinct tokens, shape (n_keys, n_classes)."""
        cdef const uint32_t* key = <const uint32_t*>get_checked_data(keys, cnp.NPY_UINT32)
        cdef Py_ssize_t i, n_keys = len(keys)
        cdef cnp.ndarray out = np.zeros((n_keys, self.n_classes)), room = new_vector(5 * n_keys + 2, cnp.NPY_INT32)
        cdef double* scores = doubles(out, n_keys * self.n_classes)
        cdef int32_t* numbers = <int32_t*>cnp.PyArray_DATA(room)
        cdef double factor = 1 / self.length_of(numbers, self.find_known(key, n_keys, numbers))
        for i in range(n_keys):
            if self.find_known(key + i, 1, numbers):
                self.add_token(numbers[0], factor, scores + i * self.n_classes)
        return out


@cython.final
cdef class TokenScorer(TextScorer):
    """This scores one text at a time. Each form of token has a share, and a `TokenTable` or None if that share is 0."""

    cdef tuple tables
    cdef double[N_FORMS] shares
    cdef Py_ssize_t n_classes

    def __cinit__(self, tuple tables not None, shares, Py_ssize_t n_classes):
        cdef TokenTable table
        cdef Py_ssize_t form
        self.tables, self.n_classes = tables, n_classes
        for form in range(N_FORMS):
            table, self.shares[form] = tables[form], shares[form]
            if table is not None and table.n_classes != n_classes:
                raise ValueError("expected tables of the same classes")

    cdef bint score(self, str text, double* scores, Py_ssize_t n_classes) except -1:
        cdef cnp.ndarray words = keys_of_text(text)
        cdef TokenTable of_words = self.tables[WORDS], of_pairs = self.tables[PAIRS], of_grams = self.tables[GRAMS]
        cdef Opening opening
        if n_classes != self.n_classes:
            raise ValueError("expected a scorer of the same classes")
        memset(scores, 0, n_classes * sizeof(double))
        if of_words is not None:
            of_words.add_text(<const uint32_t*>cnp.PyArray_DATA(words), len(words), self.shares[WORDS], scores)
        if of_pairs is not None or of_grams is not None:
            hash_opening_of_text(text, of_pairs is not None, of_grams is not None, &opening)
        if of_pairs is not None:
            of_pairs.add_text(opening.pairs, opening.n_pairs, self.shares[PAIRS], scores)
        if of_grams is not None:
            of_grams.add_text(opening.grams, opening.n_grams, self.shares[GRAMS], scores)
        return len(words) > 0
