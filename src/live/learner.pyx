# This module learns and forgets one row in place, for `learn_one` and `forget_one`.
#
# A live term holds a private copy of some statistics, and scores a row straight from them, so nothing is rebuilt
# between rows. The `Learner` applies a row to all of a model's live terms, or to none. They take only the ordinary
# cases: a row that they decline goes through the general merge in Python.
#
# With a half-life, old rows are not made lighter: each new row is made heavier, by the growing factor `unit`. A live
# term must therefore multiply any fixed weight, such as alpha, by its `unit` or its `row_weight` when it scores.

cimport cython
cimport numpy as cnp
from cpython.object cimport PyObject
from libc.float cimport DBL_MAX
from libc.math cimport INFINITY, exp2, fabs, floor, log

from cgnb._runtime cimport loops
from cgnb._runtime.cells cimport KNOWN_ROW, NOVEL_ROW, UNREAD, read_number
from cgnb._runtime.forgetting cimport (HEAVIEST, changed_sum, is_exact, loses_typical, norm_of, row_weight_of,
                                       typical_after)
from cgnb._runtime.layouts cimport Change
from cgnb._runtime.loops cimport Output
from cgnb._runtime.memory cimport doubles, free
from cgnb._runtime.scorer cimport STACK_DOUBLES, Scorer
from cgnb._runtime.term cimport Term, Workspace
from cgnb._runtime.tiles cimport Row
from cgnb._runtime.top cimport top_of_row

import numpy as np

cdef enum:
    # An ordinary scorer is faster than live terms, but must be built first. After this many predictions with no
    # learning between them, plus one for every 16 numbers in the statistics, that is taken to be worth its cost.
    BASE_READ_LIMIT = 1000


cdef class LiveTerm(Term):
    """This is the base class of the live terms.

    A subclass supplies `admits`, `commit` and `add_row`. To decline to score a row, `add_row` makes a score NaN.
    """

    reads_text = False  # A term that does is a `LiveText`, which live_texts.pyx describes.

    def __cinit__(self, term, context, *_):
        self.class_weights = context.class_weights
        self.weights = term.column_weights
        self.weight = doubles(self.class_weights, self.n_classes)
        self.stride = loops.whole_vectors(self.width)

    cdef bint admits(self, const Row* cells, Change change) noexcept nogil:
        """Return whether `commit` can apply this change, without altering anything that a score depends on."""
        return False

    cdef void commit(self, const Row* cells, Change change) noexcept nogil:
        """Apply a change that was just admitted. The class's weight is updated only afterwards."""

    def settle(self) -> None:
        """Write what was learned back to the Python statistics. This may be called more than once."""

    cdef bint add_carefully(self, const Row* cells, double* scores) noexcept nogil:
        """Decline a suspect row, so that an ordinary scorer handles it."""
        return False


@cython.final
cdef class Learner:
    """This learns and predicts single rows, with a scorer of live terms.

    Each call is atomic. Once the learner is closed, it declines every call. `arrays` has shape (3, n_classes), and
    holds the classes' weights, peaks and biases. It is changed in place.
    """

    cdef Scorer scorer
    cdef cnp.ndarray arrays     # (3, n_classes): the memory of the next three
    cdef double* weight         # each class's weight
    cdef double* peaks          # each class's largest weight before an inexact subtraction, which bounds its rounding
    cdef const double* biases   # what each class's score gets besides a learned prior
    cdef readonly double typical_weight     # the typical sample weight of a row
    cdef public double peak_norm            # that of `Model`, multiplied by `unit` as the classes' weights are
    cdef readonly bint closed               # whether it has stopped learning
    cdef bint learns_priors, learns_words
    cdef dict places            # each label's class index
    cdef dict parameters        # the estimator's parameters when the learner was made
    cdef type label_type
    cdef Py_ssize_t reads       # the number of predictions since the last row was learned
    cdef Py_ssize_t read_limit
    cdef tuple live_terms       # the scorer's first terms; any others do not learn
    cdef Py_ssize_t n_live
    cdef tuple text_terms       # those of them that read text
    cdef list rows, classes, weights        # the journal, or None: each row's cells, class and signed weight
    cdef readonly cnp.ndarray n_recorded    # (n_classes,): how many rows of each class the journal has
    cdef public Py_ssize_t room             # how many more rows the journal may take
    cdef readonly double unit               # what the last row's weight was multiplied by
    cdef readonly Py_ssize_t age            # how many rows were learned with a half-life
    cdef double half_life, oldest           # the half-life or 0, and the greatest age that is allowed

    def __cinit__(self, Scorer scorer not None, cnp.ndarray arrays, double typical_weight, bint learns_priors,
                  dict parameters not None):
        cdef Py_ssize_t k, n_classes = scorer.n_classes
        cdef LiveTerm term
        self.scorer = scorer
        self.arrays = arrays
        self.learns_priors = learns_priors
        self.parameters = parameters
        self.unit = 1
        self.weight = doubles(arrays, 3 * n_classes)
        self.peaks = self.weight + n_classes
        self.biases = self.weight + 2 * n_classes
        self.places = {label: k for k, label in enumerate(scorer.plain_labels)}
        self.label_type = type(scorer.plain_labels[0])
        self.read_limit = BASE_READ_LIMIT
        self.live_terms = tuple([each for each in scorer.owned if isinstance(each, LiveTerm)])
        self.n_live = len(self.live_terms)
        if self.live_terms != scorer.owned[:self.n_live]:
            raise ValueError("expected the live terms first")
        self.text_terms = tuple([each for each in self.live_terms if each.reads_text])
        if self.text_terms:
            scorer.texts = tuple([each.for_one_row() for each in self.text_terms])
        for term in self.live_terms:
            self.read_limit += term.size // 16
        for k in range(n_classes):
            self.set_prior(k)
        self.set_typical_weight(typical_weight)

    cdef inline void set_typical_weight(self, double typical) noexcept nogil:
        """Store the typical sample weight, and tell the live terms what now counts as one row."""
        cdef Py_ssize_t t
        self.typical_weight = typical
        for t in range(self.n_live):
            (<LiveTerm>self.scorer.terms[t]).row_weight = row_weight_of(typical) * self.unit
            (<LiveTerm>self.scorer.terms[t]).unit = self.unit

    def fade(self, double half_life, double most_rows) -> None:
        """Make the rows fade with that half-life, and decline to learn more than so many."""
        self.half_life, self.oldest = half_life, most_rows

    cdef inline void set_prior(self, Py_ssize_t k) noexcept nogil:
        """Update class k's offset in the scorer from its weight."""
        cdef double log_weight = log(self.weight[k]) if self.learns_priors else 0
        self.scorer.offsets[k] = self.biases[k] + log_weight if self.weight[k] else -INFINITY

    def keep_journal(self, Py_ssize_t room) -> None:
        """Record each row of a raw table that is learned or forgotten, and decline any beyond that many."""
        self.rows, self.classes, self.weights = [], [], []
        self.n_recorded = np.zeros(self.scorer.n_classes)
        self.room = room

    def journal(self) -> tuple:
        """Return the recorded rows as lists of cells, their classes, and present weights, negative if forgotten."""
        weights = np.array(self.weights or [], float) / self.unit
        return self.rows or [], np.array(self.classes or [], np.int32), weights

    cdef list copy_cells(self, x):
        """Return a row's cells as a new list, since the caller may reuse x. Return None for an unusual row."""
        if type(x) is dict:
            return None if self.scorer.keys is None else self.scorer.cells_by_name(x)
        if type(x) is str and self.text_terms:  # It is the whole row of a model with one column.
            return [x]
        if type(x) is cnp.ndarray:
            return x.tolist() if x.ndim == 1 and x.dtype.kind in "biufOU" else None
        return list(x) if type(x) is list or type(x) is tuple else None

    cdef bint apply_and_record(self, Workspace* work, Change change, list cells) except -1:
        """Apply a row and add it to the journal, if that has room. Return whether it was applied.

        A class's first row is declined, because terms that lag have ruled the class out.
        """
        if self.room <= 0 or not self.weight[change.k] or not self.apply(work, change):
            return False
        self.room -= 1
        (<double*>cnp.PyArray_DATA(self.n_recorded))[change.k] += 1
        self.rows.append(cells)
        self.classes.append(change.k)
        self.weights.append(change.weight * self.unit)
        return True

    def learn_words(self, tuple words not None) -> None:
        """Assign the first columns to these words, and keep the rest for new words. Rows must then be dicts."""
        self.scorer.places = {word: j for j, word in enumerate(words)}
        self.learns_words = True
        self.scorer.takes_rows = False
        self.scorer.takes_sparse = False
        for term in self.live_terms:
            term.count_words()

    def words(self) -> tuple:
        """Return the words, in column order."""
        return tuple(self.scorer.places)

    cdef bint add_words(self, row) except -1:
        """Give each new key of the row a column, and return False if that is not possible.

        A column that is never counted afterwards has no effect on the scores.
        """
        cdef dict places = self.scorer.places
        with cython.critical_section(self):
            for word in row:
                if word not in places and word not in self.scorer.targets:
                    if self.closed or type(word) not in (str, int) or len(places) == self.scorer.n_features:
                        return False
                    places[word] = len(places)
        return True

    def close(self) -> None:
        """Stop learning, and write what was learned back to the Python statistics."""
        with cython.critical_section(self):
            self.closed = True
        for term in self.live_terms:
            term.settle()

    cdef inline bint count_read(self) noexcept:
        """Count one prediction, and return whether the live terms should still make it."""
        self.reads += 1
        return not self.closed and self.reads <= self.read_limit

    def predict_one(self, x, bint proba):
        """Return one row's label, or with `proba` its probabilities by label, or None to decline."""
        with cython.critical_section(self):
            return self.scorer.predict_one(x, proba) if self.count_read() else None

    def top_of_row(self, x, Py_ssize_t top):
        """Return one row's best classes as (label, probability) pairs, or None to decline."""
        with cython.critical_section(self):
            return top_of_row(self.scorer, x, top) if self.count_read() else None

    def predict_table(self, x, Output output):
        """Return the array that a table of this one row would get, or None to decline."""
        cdef cnp.ndarray out = self.scorer.allocate(1, output)
        cdef double[STACK_DOUBLES] stack
        cdef void* heap = NULL
        cdef Workspace work
        try:
            if self.scorer.read_one(x, stack, &heap, &work) == UNREAD:
                return None
            with cython.critical_section(self):
                if self.count_read() and self.scorer.predict_row(&work, output, cnp.PyArray_BYTES(out)):
                    return out
        finally:
            free(heap)

    def learn(self, estimator, x, y, weight, double sign) -> bool:
        """Learn one row, or forget it if `sign` is -1. Return False, with nothing changed, to decline."""
        cdef double[STACK_DOUBLES] stack
        cdef void* heap = NULL
        cdef Workspace work
        cdef double size  # the sample weight, as a float
        if type(y) is not self.label_type and isinstance(y, cnp.generic) and y.dtype.kind in "biufUS":
            y = y.item()
        k = self.places.get(y) if type(y) is self.label_type else None
        if k is None:
            return False
        if type(weight) is bool or not read_number(<PyObject*>weight, &size) or not 0 < size <= DBL_MAX:
            return False
        for name, value in self.parameters.items():
            if getattr(estimator, name) is not value:
                return False
        cdef Change change = Change(k, sign * size, 0, 0, 0)
        cdef bint has_all_words = self.learns_words and isinstance(x, dict) and self.add_words(x)
        cdef int outcome
        if (self.rows is not None or self.text_terms) and (x := self.copy_cells(x)) is None:
            return False
        if self.text_terms and len(x) != self.scorer.n_features:
            return False
        cdef list texts = [term.read(x) for term in self.text_terms] if self.text_terms else None
        try:
            if texts is None:
                outcome = self.scorer.read_one(x, stack, &heap, &work)
            elif None in texts:
                return False
            else:  # `read_one` would also score the texts.
                self.scorer.allocate_row(self.scorer.n_features, stack, &heap, &work)
                outcome = self.scorer.coder.read(x, self.scorer.n_features, work.row.values)
            if outcome != KNOWN_ROW and not (outcome == NOVEL_ROW and has_all_words):
                return False
            with cython.critical_section(self):
                if self.closed:
                    return False
                if texts is not None:
                    self.hold_texts(texts)
                return self.apply(&work, change) if self.rows is None else self.apply_and_record(&work, change, x)
        finally:
            free(heap)

    cdef int hold_texts(self, list texts) except -1:
        """Give each term that reads text its own tokens of the row that is about to be applied."""
        for term, tokens in zip(self.text_terms, texts):
            term.hold(tokens)
        return 0

    cdef bint apply(self, Workspace* work, Change change) noexcept nogil:
        """Apply `work.row` to every live term and to its class's weight, if they all admit it. Return whether they did.
        """
        cdef Py_ssize_t t, k = change.k
        cdef Row cells
        cdef double total = 0, own = min(fabs(change.weight), HEAVIEST), peak_norm = self.peak_norm
        cdef bint ages = self.half_life > 0 and change.weight > 0
        if ages and self.age + 1 > self.oldest:
            return False
        cdef double unit = exp2((self.age + 1) / self.half_life) if ages else self.unit
        change.weight *= unit
        for t in range(self.scorer.n_classes):
            total += self.weight[t]
        change.total = total + change.weight
        change.peak = max(self.peaks[k], self.weight[k])
        change.left = changed_sum(self.weight[k], change.weight, change.peak, change.peak, change.total)
        if not (change.left > 0 and change.total <= DBL_MAX):
            return False
        if change.weight < 0 and own != self.typical_weight:
            peak_norm = max(peak_norm, norm_of(self.typical_weight * unit, total))
            if loses_typical(self.typical_weight * unit, own * unit, -change.weight, change.total, peak_norm):
                return False
        for t in range(self.n_live):
            cells = (<Term>self.scorer.terms[t]).cells_to_learn(&work.row, work.cells)
            if not (<LiveTerm>self.scorer.terms[t]).admits(&cells, change):
                return False
        for t in range(self.n_live):
            cells = (<Term>self.scorer.terms[t]).cells_to_learn(&work.row, work.cells)
            (<LiveTerm>self.scorer.terms[t]).commit(&cells, change)
        if change.weight < 0 and not is_exact(self.weight[k], change.weight, change.peak):
            self.peaks[k] = change.peak
        self.weight[k] = change.left
        self.peak_norm = peak_norm
        self.reads = 0
        self.set_prior(k)
        if self.half_life:
            faded = self.typical_weight * (self.unit / unit)
            self.unit = unit
            self.age += ages
            self.set_typical_weight(typical_after(faded, total / unit, own, change.weight / unit, False))
        elif own != self.typical_weight:
            self.set_typical_weight(
                typical_after(self.typical_weight, total, own, change.weight, change.left == floor(change.left)))
        return True
