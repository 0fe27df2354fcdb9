# Learning one row in place. A live term holds a private copy of some statistics, and scores a row straight from them,
# so nothing is rebuilt between rows. It takes only the ordinary cases: the general merge decides all the others.

cimport cython
cimport numpy as cnp
from cpython.object cimport PyObject
from libc.float cimport DBL_MAX
from libc.math cimport INFINITY, fabs, floor, log

from cgnb._runtime cimport loops
from cgnb._runtime.cells cimport KNOWN_ROW, NOVEL_ROW, UNREAD, read_number
from cgnb._runtime.forgetting cimport HEAVIEST, changed_sum, is_exact, row_weight_of, typical_after
from cgnb._runtime.layouts cimport Change
from cgnb._runtime.loops cimport Output
from cgnb._runtime.memory cimport doubles, free
from cgnb._runtime.scorer cimport STACK_DOUBLES, Scorer
from cgnb._runtime.term cimport Term, Work
from cgnb._runtime.tiles cimport Row
from cgnb._runtime.top cimport top_of_row

cdef enum:
    LEAST_READS = 1000  # in a row, after which an ordinary scorer has earned the cost of building it


cdef class LiveTerm(Term):
    def __cinit__(self, term, context, *_):
        self.class_weights, self.weights = context.class_weights, term.column_weights
        self.weight, self.stride = doubles(self.class_weights, self.n_classes), loops.whole_vectors(self.width)

    cdef bint admits(self, const Row* cells, Change change) noexcept nogil:
        return False

    cdef void commit(self, const Row* cells, Change change) noexcept nogil:
        pass

    def settle(self) -> None:
        """Bring the statistics that it was given up to date. This may be repeated."""

    cdef bint add_carefully(self, const Row* cells, double* scores) noexcept nogil:
        return False


@cython.final
cdef class Learner:
    """A scorer of live terms, and the class weights. Each call is atomic. Once closed, it declines them all."""

    cdef Scorer scorer
    cdef cnp.ndarray arrays     # 3 x n_classes, which the next three point into
    cdef double* weight
    cdef double* peaks
    cdef const double* biases
    cdef readonly double typical_weight
    cdef bint learns_priors, closed, learns_words
    cdef dict places, parameters
    cdef type label_type
    cdef Py_ssize_t reads, patience
    cdef tuple live_terms       # the scorer's first terms. Any others stay as they are
    cdef Py_ssize_t n_live

    def __cinit__(self, Scorer scorer not None, cnp.ndarray arrays, double typical_weight, bint learns_priors,
                  dict parameters not None):
        """`arrays` has each class's weight, its peak, and what is added to its score beside a learned prior."""
        cdef Py_ssize_t k, n_classes = scorer.n_classes
        cdef LiveTerm term
        self.scorer, self.arrays, self.learns_priors, self.parameters = scorer, arrays, learns_priors, parameters
        self.weight = doubles(arrays, 3 * n_classes)
        self.peaks, self.biases = self.weight + n_classes, self.weight + 2 * n_classes
        self.places = {label: k for k, label in enumerate(scorer.plain_labels)}
        self.label_type, self.patience = type(scorer.plain_labels[0]), LEAST_READS
        self.live_terms = tuple([each for each in scorer.owned if isinstance(each, LiveTerm)])
        self.n_live = len(self.live_terms)
        if self.live_terms != scorer.owned[:self.n_live]:
            raise ValueError("expected the live terms first")
        for term in self.live_terms:
            self.patience += term.size // 16
        for k in range(n_classes):
            self.set_prior(k)
        self.set_typical_weight(typical_weight)

    cdef inline void set_typical_weight(self, double typical) noexcept nogil:
        cdef Py_ssize_t t
        self.typical_weight = typical
        for t in range(self.n_live):
            (<LiveTerm>self.scorer.terms[t]).row_weight = row_weight_of(typical)

    cdef inline void set_prior(self, Py_ssize_t k) noexcept nogil:
        cdef double log_weight = log(self.weight[k]) if self.learns_priors else 0
        self.scorer.offsets[k] = self.biases[k] + log_weight if self.weight[k] else -INFINITY

    def learn_words(self, tuple words not None) -> None:
        """Take the first columns for those words, and the others as room for new ones. Rows must then be dicts."""
        self.scorer.places = {word: j for j, word in enumerate(words)}
        self.learns_words, self.scorer.takes_rows, self.scorer.takes_sparse = True, False, False
        for term in self.live_terms:
            term.count_words()

    def words(self) -> tuple:
        return tuple(self.scorer.places)

    cdef bint add_words(self, row) except -1:
        """Give each new key a column. One that is then never counted has no effect."""
        cdef dict places = self.scorer.places
        with cython.critical_section(self):
            for word in row:
                if word not in places and word not in self.scorer.targets:
                    if self.closed or type(word) not in (str, int) or len(places) == self.scorer.n_features:
                        return False
                    places[word] = len(places)
        return True

    def close(self) -> None:
        with cython.critical_section(self):
            self.closed = True
        for term in self.live_terms:
            term.settle()

    cdef inline bint answers(self) noexcept:
        self.reads += 1
        return not self.closed and self.reads <= self.patience

    def predict_one(self, x, bint proba):
        with cython.critical_section(self):
            return self.scorer.predict_one(x, proba) if self.answers() else None

    def top_of_row(self, x, Py_ssize_t top):
        with cython.critical_section(self):
            return top_of_row(self.scorer, x, top) if self.answers() else None

    def predict_table(self, x, Output output):
        """What a table of this one row would get, or None."""
        cdef cnp.ndarray out = self.scorer.allocate(1, output)
        cdef double[STACK_DOUBLES] stack
        cdef void* heap = NULL
        cdef Work work
        try:
            if self.scorer.read_one(x, stack, &heap, &work) == UNREAD:
                return None
            with cython.critical_section(self):
                if self.answers() and self.scorer.predict_row(&work, output, cnp.PyArray_BYTES(out)):
                    return out
        finally:
            free(heap)

    def learn(self, estimator, x, y, weight, double sign) -> bool:
        """Learn a plain row, or with a sign of -1 forget it. False changes nothing, and leaves it to the merge."""
        cdef double[STACK_DOUBLES] stack
        cdef void* heap = NULL
        cdef Work work
        cdef double size
        if type(y) is not self.label_type and isinstance(y, cnp.generic) and y.dtype.kind in "biufUS":
            y = y.item()
        k = self.places.get(y) if type(y) is self.label_type else None
        if k is None or type(weight) is bool or not read_number(<PyObject*>weight, &size) or not 0 < size <= DBL_MAX:
            return False
        for name, value in self.parameters.items():
            if getattr(estimator, name) is not value:
                return False
        cdef Change change = Change(k, sign * size, 0, 0, 0)
        cdef bint has_all_words = self.learns_words and isinstance(x, dict) and self.add_words(x)
        cdef int outcome
        try:
            outcome = self.scorer.read_one(x, stack, &heap, &work)
            if outcome != KNOWN_ROW and not (outcome == NOVEL_ROW and has_all_words):
                return False
            with cython.critical_section(self):
                return not self.closed and self.apply(&work, change)
        finally:
            free(heap)

    cdef bint apply(self, Work* work, Change change) noexcept nogil:
        cdef Py_ssize_t t, k = change.k
        cdef Row cells
        cdef double total = 0, own = min(fabs(change.weight), HEAVIEST)
        for t in range(self.scorer.n_classes):
            total += self.weight[t]
        change.total, change.peak = total + change.weight, max(self.peaks[k], self.weight[k])
        change.left = changed_sum(self.weight[k], change.weight, change.peak, change.peak, change.total)
        if not (change.left > 0 and change.total <= DBL_MAX):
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
        self.weight[k], self.reads = change.left, 0
        self.set_prior(k)
        if own != self.typical_weight:
            self.set_typical_weight(
                typical_after(self.typical_weight, total, own, change.weight, change.left == floor(change.left)))
        return True
