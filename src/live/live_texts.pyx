# This module holds the live terms of free text, which learn one row in place (see learner.pyx).
#
# There is a term for each column. It keeps a sparse table of counts for each form of token, and a row visits only the
# entries of its own tokens. A text is not a number, so it does not come among a row's cells. The learner hands it over
# by `read` and `hold` before it applies the row, and the scorer asks the term's `LiveTextScorer`.

cimport cython
cimport numpy as cnp
from libc.math cimport log, log1p
from libc.stdint cimport int32_t, uint32_t, uint64_t
from libc.string cimport memcpy

from cgnb._runtime.forgetting cimport changed_sum
from cgnb._runtime.layouts cimport Change
from cgnb._runtime.learner cimport LiveTerm
from cgnb._runtime.memory cimport Owner, doubles, new_vector
from cgnb._runtime.tiles cimport Row, fill, total_of
from cgnb._runtime.token_votes cimport Totals, text_length, totals_of, weigh_token
from cgnb._runtime.tokens cimport WORDS, Opening, hash_opening_of_text
from cgnb._runtime.words cimport TextScorer, get_checked_data, keys_of_text, text_in_row

cnp.import_array()

cdef enum:
    # A table has room for half as many entries again, and this many more, which a few hundred messages would fill.
    SPARE_ENTRIES = 8192

# A slot of the hash table holds a token, and the first of a chain of entries. Entries are numbered from 1.
cdef struct Slot:
    uint32_t token
    bint is_used
    int32_t first   # This is 0 while the token has no entry.
    int32_t times   # This counts the token in the selected text, and is 0 for any other token.

cdef struct LiveEntry:
    double count
    uint32_t token
    int32_t k
    int32_t next    # This is 0 at the end of the chain.


@cython.final
cdef class TokenStore(Owner):
    """This holds each class's count of each token of one form, and a selection: the distinct tokens of one text.

    It is built from entries, as three arrays of one length: uint32 tokens, int32 classes and positive counts.
    """

    cdef Slot* slots
    cdef uint64_t mask
    cdef LiveEntry* entries
    cdef Py_ssize_t n_entries, n_used, room     # `room` limits both the entries and the slots that are used
    cdef Py_ssize_t n_classes
    cdef Py_ssize_t n_tokens    # how many tokens have a positive count
    cdef double* by_class       # (n_classes,): the sum of each class's counts
    cdef Slot** selected        # (room,)
    cdef Py_ssize_t n_selected

    def __cinit__(self, cnp.ndarray tokens not None, cnp.ndarray classes not None, cnp.ndarray counts not None,
                  Py_ssize_t n_classes):
        cdef const uint32_t* token = <const uint32_t*>get_checked_data(tokens, cnp.NPY_UINT32)
        cdef const int32_t* k = <const int32_t*>get_checked_data(classes, cnp.NPY_INT32)
        cdef Py_ssize_t i, n = min(len(tokens), len(classes))
        cdef const double* count = doubles(counts, n)
        cdef Slot* slot
        self.n_classes, self.room, self.mask = n_classes, n + n // 2 + SPARE_ENTRIES, 1
        while self.mask < <uint64_t>(self.room + self.room // 4):
            self.mask = 2 * self.mask + 1
        self.slots = <Slot*>self.allocate_zeros((self.mask + 1) * sizeof(Slot))
        self.entries = <LiveEntry*>self.allocate_zeros((self.room + 1) * sizeof(LiveEntry))
        self.selected = <Slot**>self.allocate_zeros(self.room * sizeof(Slot*))
        self.by_class = self.zeros(n_classes)
        for i in range(n):
            if not 0 <= k[i] < n_classes:
                raise IndexError("no such class")
            slot = self.use_slot(token[i])
            self.n_tokens += slot.first == 0
            self.add_entry(slot, k[i]).count = count[i]
            self.by_class[k[i]] += count[i]

    cdef tuple export(self):
        """Return the entries that have a positive count, in no order, as the constructor takes them."""
        cdef cnp.ndarray tokens = new_vector(self.n_entries, cnp.NPY_UINT32)
        cdef cnp.ndarray classes = new_vector(self.n_entries, cnp.NPY_INT32)
        cdef cnp.ndarray counts = new_vector(self.n_entries, cnp.NPY_DOUBLE)
        cdef Py_ssize_t i, n = 0
        for i in range(1, self.n_entries + 1):
            if self.entries[i].count > 0:
                (<uint32_t*>cnp.PyArray_DATA(tokens))[n] = self.entries[i].token
                (<int32_t*>cnp.PyArray_DATA(classes))[n] = self.entries[i].k
                (<double*>cnp.PyArray_DATA(counts))[n] = self.entries[i].count
                n += 1
        return tokens[:n], classes[:n], counts[:n]

    cdef inline Slot* find_slot(self, uint32_t token) noexcept nogil:
        """Return the token's slot, or else the unused one where it belongs. It uses Fibonacci hashing."""
        cdef uint64_t at = (token * <uint64_t>0x9E3779B97F4A7C15 >> 32) & self.mask
        while self.slots[at].is_used and self.slots[at].token != token:
            at = (at + 1) & self.mask
        return self.slots + at

    cdef inline Slot* use_slot(self, uint32_t token) noexcept nogil:
        """Return the token's slot, which may be a new one."""
        cdef Slot* slot = self.find_slot(token)
        self.n_used += not slot.is_used
        slot.token, slot.is_used = token, True
        return slot

    cdef inline LiveEntry* find_entry(self, const Slot* slot, Py_ssize_t k) noexcept nogil:
        """Return class k's entry for that token, or NULL."""
        cdef int32_t number = slot.first
        while number and self.entries[number].k != k:
            number = self.entries[number].next
        return self.entries + number if number else NULL

    cdef inline LiveEntry* add_entry(self, Slot* slot, Py_ssize_t k) noexcept nogil:
        """Return a new entry of class k for that token, with a count of 0."""
        self.n_entries += 1
        self.entries[self.n_entries] = LiveEntry(0, slot.token, <int32_t>k, slot.first)
        slot.first = <int32_t>self.n_entries
        return self.entries + self.n_entries

    cdef inline bint is_counted(self, const Slot* slot) noexcept nogil:
        """Return whether any class has a positive count of that token."""
        cdef int32_t number = slot.first
        while number and not self.entries[number].count:
            number = self.entries[number].next
        return number != 0

    cdef Py_ssize_t gather(self, const Slot* slot, int32_t* classes, double* counts) noexcept nogil:
        """Write the classes that have a positive count of that token, and those counts. Return how many there are."""
        cdef Py_ssize_t n = 0
        cdef int32_t number = slot.first
        while number:
            if self.entries[number].count:
                classes[n], counts[n] = self.entries[number].k, self.entries[number].count
                n += 1
            number = self.entries[number].next
        return n

    cdef bint select(self, cnp.ndarray tokens, bint adds, bint counts_repeats) noexcept:
        """Select the distinct ones among a text's tokens. Those that are unknown are added, or else left out.

        Return False if there may be no room to add them.
        """
        cdef const uint32_t* token = <const uint32_t*>cnp.PyArray_DATA(tokens)
        cdef Py_ssize_t i, n = cnp.PyArray_SIZE(tokens)
        cdef Slot* slot
        for i in range(self.n_selected):
            self.selected[i].times = 0
        self.n_selected = 0
        if adds and max(self.n_entries, self.n_used) + n > self.room:
            return False
        for i in range(n):
            slot = self.use_slot(token[i]) if adds else self.find_slot(token[i])
            if slot.is_used and not slot.times:
                self.selected[self.n_selected] = slot
                self.n_selected += 1
            if slot.is_used:
                slot.times = slot.times + 1 if counts_repeats else 1
        return True

    cdef inline double count_after(self, const Slot* slot, const LiveEntry* entry, Change change) noexcept nogil:
        """Return what an entry, or NULL, of a selected token would count after the change, or NaN if not valid."""
        cdef double count = 0 if entry == NULL else entry.count
        return changed_sum(count, change.weight * slot.times, count, max(change.peak, count), change.total)

    cdef bint admits(self, Change change) noexcept nogil:
        """Return whether the change leaves every selected token a valid count, and the class a finite total."""
        cdef Py_ssize_t i
        cdef double total = total_of(self.by_class, self.n_classes)
        for i in range(self.n_selected):
            total += self.count_after(self.selected[i], self.find_entry(self.selected[i], change.k), change)
        return total < 1e300

    cdef void commit(self, Change change) noexcept nogil:
        """Apply the change to the selected tokens."""
        cdef Py_ssize_t i
        cdef Slot* slot
        cdef LiveEntry* entry
        cdef double count
        for i in range(self.n_selected):
            slot = self.selected[i]
            entry = self.find_entry(slot, change.k)
            count = self.count_after(slot, entry, change)
            if entry == NULL:
                entry = self.add_entry(slot, change.k)
            self.n_tokens -= self.is_counted(slot)
            self.by_class[change.k] += count - entry.count
            entry.count = count
            self.n_tokens += self.is_counted(slot)


cdef class LiveText(LiveTerm):
    """This is the base class of the live terms of one text column. A subclass supplies `add_selected`.

    It learns in a copy of one column of a `TokenCounts`, and writes the result back in `settle`.
    `parameters` has that column's position there, and then what the subclass needs.
    """

    reads_text = True

    cdef object statistics
    cdef Py_ssize_t position
    cdef tuple stores           # a `TokenStore` for each form of token that is counted
    cdef void** store_list      # the same, for use without the GIL
    cdef Py_ssize_t n_forms
    cdef bint counts_repeats    # whether a token counts each time that a text has it, or once
    cdef cnp.ndarray presence
    cdef double* present        # (n_classes,): the data of `presence`, which is the weight of the rows with any word
    cdef bint has_words, has_room   # These describe the text that is held.

    # The remaining fields are scratch space, of shape (n_classes,).
    cdef int32_t* classes       # the classes that have one token
    cdef double* counts         # their counts of it

    def __cinit__(self, term, context, statistics, parameters):
        cdef TokenStore store
        self.statistics, self.position = statistics, parameters[0]
        tables, self.presence = statistics.entries_of(self.position)
        self.present = doubles(self.presence, self.n_classes)
        self.stores = tuple([TokenStore(*table, self.n_classes) for table in tables])
        self.store_list = <void**>self.allocate_zeros(len(self.stores) * sizeof(void*))
        for store in self.stores:
            self.store_list[self.n_forms] = <void*>store
            self.n_forms += 1
            self.size += store.n_entries
        self.classes = <int32_t*>self.allocate_zeros(self.n_classes * sizeof(int32_t))
        self.counts = self.zeros(self.n_classes)

    def settle(self) -> None:
        """Give the statistics the tables, and the weight of the rows with any word."""
        self.statistics.settle(self.position, [(<TokenStore>store).export() for store in self.stores], self.presence)

    def for_one_row(self) -> tuple:
        """Return the column, the `TextScorer` and the weight with which a scorer scores one row's text."""
        return self.column(0), LiveTextScorer(self), float(self.weights[0])

    cdef tuple tokens_of(self, str text):
        """Return an array of the text's tokens for each form that is counted."""
        cdef Opening opening
        if self.n_forms == 1:
            return (keys_of_text(text),)
        hash_opening_of_text(text, True, True, &opening)
        return keys_of_text(text), copy_keys(opening.pairs, opening.n_pairs), copy_keys(opening.grams, opening.n_grams)

    def read(self, list cells not None) -> tuple | None:
        """Return the tokens of the row's text, or None if its cell is of an unusual type.

        The cell is replaced by its text, so that a journal does not keep a list which the caller may change.
        """
        cdef str text = text_in_row(cells[self.column(0)])
        if text is None:
            return None
        cells[self.column(0)] = text or None
        return self.tokens_of(text)

    def hold(self, tuple tokens not None) -> None:
        """Take what `read` returned as the text of the row that is about to be applied."""
        cdef Py_ssize_t form
        self.has_words, self.has_room = len(tokens[WORDS]) > 0, True
        for form in range(self.n_forms):
            self.has_room &= (<TokenStore>self.stores[form]).select(<cnp.ndarray?>tokens[form], True,
                                                                    self.counts_repeats)

    cdef inline double presence_after(self, Change change) noexcept nogil:
        """Return the weight of the class's rows with any word after the change, or NaN if that is not valid."""
        return changed_sum(self.present[change.k], change.weight, self.present[change.k], change.peak, change.total)

    cdef bint admits(self, const Row* cells, Change change) noexcept nogil:
        """Return whether the held text has room, leaves its counts valid, and leaves its class some other text."""
        cdef Py_ssize_t form
        if not self.has_room or (self.has_words and not self.presence_after(change) > 0):
            return False
        for form in range(self.n_forms):
            if not (<TokenStore>self.store_list[form]).admits(change):
                return False
        return True

    cdef void commit(self, const Row* cells, Change change) noexcept nogil:
        cdef Py_ssize_t form
        if self.has_words:
            self.present[change.k] = self.presence_after(change)
        for form in range(self.n_forms):
            (<TokenStore>self.store_list[form]).commit(change)

    cdef void add_selected(self, TokenStore store, Py_ssize_t form, double* scores) noexcept:
        """Add the vote of the tokens that the store of that form has selected to `scores`, of shape (n_classes,)."""


cdef cnp.ndarray copy_keys(const uint32_t* keys, Py_ssize_t n):
    """Return an array of those keys."""
    cdef cnp.ndarray copy = new_vector(n, cnp.NPY_UINT32)
    memcpy(cnp.PyArray_DATA(copy), keys, n * sizeof(uint32_t))
    return copy


@cython.final
cdef class LiveTextScorer(TextScorer):
    """This scores a text by a live term's present counts."""

    cdef LiveText term

    def __cinit__(self, LiveText term not None):
        self.term = term

    cdef bint score(self, str text, double* scores, Py_ssize_t n_classes) except -1:
        cdef tuple tokens = self.term.tokens_of(text)
        cdef TokenStore store
        cdef Py_ssize_t form
        fill(scores, 0, n_classes)
        for form in range(self.term.n_forms):
            store = self.term.stores[form]
            store.select(tokens[form], False, self.term.counts_repeats)
            if store.n_tokens:
                self.term.add_selected(store, form, scores)
        return len(tokens[WORDS]) > 0


@cython.final
cdef class LiveWords(LiveText):
    """This live term scores words as a multinomial, with a positive `WordSmoothing`.

    A word's score is log(count + added) - log(the class's total + all that is added). It leaves out log(added), so that
    a class without the word costs nothing. Where `added` follows a class's size, that cancels the second logarithm but
    for what is the same in every class.
    """

    cdef double alpha
    cdef bint pooled, by_size

    def __cinit__(self, term, context, statistics, parameters):
        self.alpha, self.pooled, self.by_size = parameters[1]
        self.counts_repeats = True

    cdef void add_selected(self, TokenStore store, Py_ssize_t form, double* scores) noexcept:
        cdef double total = total_of(store.by_class, self.n_classes)
        cdef double alpha = self.alpha * (self.row_weight if self.pooled else self.unit)
        cdef double count, added, share, length = 0, of_all_classes = 0
        cdef Py_ssize_t i, c, k, n
        for i in range(store.n_selected):
            n = store.gather(store.selected[i], self.classes, self.counts)
            if not n:
                continue
            count = total_of(self.counts, n)
            added = alpha * store.n_tokens * (count / total) if self.pooled else alpha
            if self.by_size:
                added = (added + alpha) / 2
            for c in range(n):
                k = self.classes[c]
                share = store.by_class[k] / total if self.by_size else 1
                scores[k] += store.selected[i].times * log1p(self.counts[c] / (added * share))
            of_all_classes += store.selected[i].times * log1p(count / added)
            length += store.selected[i].times
        for k in range(self.n_classes):
            if not store.by_class[k] > 0:  # A class that never had a word has the counts of all the classes.
                scores[k] = of_all_classes
            if not self.by_size:
                scores[k] -= length * log((store.by_class[k] if store.by_class[k] > 0 else total)
                                          + alpha * store.n_tokens)


@cython.final
cdef class LiveTokens(LiveText):
    """This live term scores words, pairs and 4-grams as token_votes.pyx does. It needs each form's share."""

    cdef tuple shares
    cdef double* votes  # (n_classes,): scratch space for one token's votes
    cdef double* sums   # (n_classes,): scratch space for the sum of the tokens' votes

    def __cinit__(self, term, context, statistics, parameters):
        self.shares = parameters[1]
        self.votes = self.zeros(self.n_classes)
        self.sums = self.zeros(self.n_classes)

    cdef void add_selected(self, TokenStore store, Py_ssize_t form, double* scores) noexcept:
        cdef double share = self.shares[form]
        cdef Totals totals = totals_of(store.by_class, self.n_classes, store.n_tokens, self.row_weight)
        cdef double focus, pooled_vote, of_all_classes = 0, squares = 0
        cdef Py_ssize_t i, c, k, n
        fill(self.sums, 0, self.n_classes)
        for i in range(store.n_selected if share else 0):
            n = store.gather(store.selected[i], self.classes, self.counts)
            if not n:
                continue
            focus = weigh_token(&totals, self.classes, self.counts, n, self.votes, &pooled_vote)
            for c in range(n):
                self.sums[self.classes[c]] += self.votes[c]
            of_all_classes += pooled_vote
            squares += focus * focus
        cdef double length = text_length(squares)
        for k in range(self.n_classes if squares else 0):
            scores[k] += share * (self.sums[k] if store.by_class[k] > 0 else of_all_classes) / length
