# This module turns rows into labels or probabilities.
#
# `TermSum` adds a model's terms to its log priors, for one row or for a tile of rows. `Scorer` extends it with the
# labels, the reading of single rows and the posterior. `Prediction` is the job that runs a scorer over a table.
# scorer.pxd describes the fields.

cimport cython
cimport numpy as cnp
from libc.math cimport INFINITY, NAN, fabs, log
from libc.stdint cimport uint64_t, uintptr_t
from libc.string cimport memcpy, memset

from cgnb._runtime cimport loops
from cgnb._runtime.cells cimport (KNOWN_ROW, NOVEL_ROW, UNREAD, add_zeros, drop_zeros, entries_of_dict,
                                  entries_of_matrix, read_entries, read_row)
from cgnb._runtime.jobs cimport BRIEF_WORK, DONE, Job
from cgnb._runtime.loops cimport LABELS, LOG_TOTAL, PROBA, Output
from cgnb._runtime.memory cimport Owner, calloc, doubles, free, key_data, new_like, new_matrix, new_vector
from cgnb._runtime.prefetching cimport prefetch_bytes
from cgnb._runtime.rows cimport Dense, Rows, Sparse, describe
from cgnb._runtime.term cimport Screen, Term, Workspace
from cgnb._runtime.tiles cimport FEW_ROWS, GROUP, LINE, PANEL, TILE, Column, Row, ceil_div, on_line, round_up
from cgnb._runtime.words cimport TextScorer, text_in_row


cdef class TermSum(Owner):
    """This computes each class's score of a row: its log prior plus the sum of the terms.

    The scores are log posteriors up to a constant, or with `context.joint` the joint log densities themselves.
    `log_priors` has shape (n_classes,).
    """

    def __cinit__(self, list terms not None, cnp.ndarray log_priors, context):
        cdef Py_ssize_t k
        cdef double top = -INFINITY
        self.n_classes = len(log_priors)
        self.n_features = context.n_features
        self.sparse = context.sparse
        self.joint = context.joint
        self.owned = tuple(terms)
        self.padded = round_up(self.n_classes, GROUP)
        self.limit = INFINITY
        self.row_work = self.n_classes
        self.terms = <void**>self.allocate_zeros(len(terms) * sizeof(void*))
        self.log_priors = self.zeros(2 * self.padded)
        self.offsets = self.log_priors + self.padded
        memcpy(self.log_priors, doubles(log_priors, self.n_classes), sizeof(double) * self.n_classes)
        memcpy(self.offsets, self.log_priors, sizeof(double) * self.n_classes)
        for term in self.owned:
            self.add_term(term)
        cdef Py_ssize_t tiles = ((1 + self.linked) * self.padded + 2 * PANEL) * TILE + self.tile_spare
        self.tile_bytes = 8 * (self.row_doubles(self.n_features) + tiles)
        if not self.joint:
            for k in range(self.n_classes):
                top = max(top, self.offsets[k])
            for k in range(self.n_classes):
                self.offsets[k] -= top

    cdef int add_term(self, Term term) except -1:
        """Append a term, and add its constants and its needs to the totals."""
        if term is None or term.n_classes != self.n_classes or term.sparse != self.sparse:
            raise ValueError("this term does not suit this scorer")
        self.terms[self.n_terms] = <void*>term
        self.n_terms += 1
        if not term.linked:
            loops.add_scaled(self.offsets, 1, term.constants, self.n_classes)
        self.limit = min(self.limit, term.limit)
        self.row_work = self.row_work + term.row_work
        self.tile_spare = max(self.tile_spare, term.tile_spare)
        self.widest = max(self.widest, term.width)
        self.needs_distinct = self.needs_distinct or not term.adds_duplicates
        self.needs_order = self.needs_order or term.needs_order
        self.has_common = self.has_common or term.has_common
        self.linked = self.linked or term.linked
        return 0

    cdef int check_rows(self, Rows rows, cnp.ndarray out=None, Py_ssize_t offset=0) except -1:
        """Raise ValueError unless these rows can be scored, and `out` has room for them from row `offset` on."""
        if rows.n_cols != self.n_features or self.sparse != isinstance(rows, Sparse):
            raise ValueError("these rows do not suit this scorer")
        if out is not None and not 0 <= offset <= len(out) - rows.n_rows:
            raise ValueError("the output is too short")
        return 0

    cdef double estimate_work(self, Rows rows) noexcept:
        """Return the estimated cost of scoring these rows, in the units of `Job.work`."""
        return self.row_work * rows.cells / rows.n_cols + 2.0 * rows.n_rows

    cdef void lay_out_tile(self, Workspace* work, double* scratch, Py_ssize_t n_rows) noexcept nogil:
        """Point the fields of `work` into `scratch`, which has `tile_bytes`, for a block of n_rows."""
        cdef Py_ssize_t tiles = (1 + self.linked) * self.padded * TILE
        self.lay_out_row(scratch, self.n_features, work)
        work.linked = work.scores + self.padded * TILE
        work.panel = work.scores + tiles
        work.stage = work.panel + PANEL * TILE
        work.spare = work.panel + 2 * PANEL * TILE
        if n_rows > FEW_ROWS and n_rows % TILE:  # Unused lanes could hold subnormal numbers, which are slow.
            memset(work.scores, 0, sizeof(double) * (tiles + 2 * PANEL * TILE + self.tile_spare))

    cdef double common_score(self, const Row* row) noexcept nogil:
        """Return the part of the row's log density that is the same in all classes."""
        cdef Py_ssize_t t
        cdef double total = 0
        for t in range(self.n_terms):
            if (<Term>self.terms[t]).has_common:
                total += (<Term>self.terms[t]).common_score(row)
        return total

    cdef void score_row(self, Workspace* work) noexcept nogil:
        """Score `work.row` into `work.row_scores`."""
        cdef Py_ssize_t t
        cdef Row cells
        memcpy(work.row_scores, work.offsets, sizeof(double) * self.padded)
        for t in range(self.n_terms):
            cells = (<Term>self.terms[t]).cells_to_score(&work.row, work.cells)
            if (<Term>self.terms[t]).linked:
                (<Term>self.terms[t]).add_linked(&cells, work.own_scores, work.row_scores)
            else:
                (<Term>self.terms[t]).add_row(&cells, work.row_scores)
        if self.has_common:
            self.add_common_score(&work.row, work.row_scores, 1)

    cdef void score_sparse_tile(self, Sparse rows, Py_ssize_t first, Py_ssize_t n, Workspace* work) noexcept nogil:
        """Score n sparse rows into `work.scores`, several at once if the term can. A malformed row gets NaN."""
        cdef bint is_alone = self.n_terms == 1 and not self.linked and not self.has_common
        cdef Py_ssize_t k, n_scored, i = 0
        while i < n:
            n_scored = (<Term>self.terms[0]).score_span(rows, first + i, n - i, work, i) if is_alone else 0
            if n_scored == 0:
                if rows.copy_row(first + i, &work.row):
                    self.score_row(work)
                else:
                    work.row_scores[0] = NAN
                for k in range(self.n_classes):
                    work.scores[k * TILE + i] = work.row_scores[k]
            i += max(n_scored, 1)

    cdef void score_tile(self, Dense rows, Py_ssize_t first, Py_ssize_t n, Workspace* work) noexcept nogil:
        """Score the n rows from `first` on into `work.scores`, of shape (padded, TILE)."""
        cdef Py_ssize_t t, i
        loops.fill_tile(work.scores, self.offsets, self.n_classes)
        for t in range(self.n_terms):
            if (<Term>self.terms[t]).linked:
                loops.fill_tile(work.linked, (<Term>self.terms[t]).constants, self.n_classes)
                (<Term>self.terms[t]).add_tile(rows, first, n, work, work.linked)
                for i in range(n):
                    (<Term>self.terms[t]).link(work.linked + i, work.scores + i, TILE)
            else:
                (<Term>self.terms[t]).add_tile(rows, first, n, work, work.scores)
        if self.has_common:
            for i in range(n):
                rows.copy_row(first + i, &work.row)
                self.add_common_score(&work.row, work.scores + i, TILE)

    cdef double advantage(self, Workspace* work, const double* starts, Py_ssize_t k, Py_ssize_t rival) noexcept nogil:
        """Return class k's score of `work.row` minus the rival's. `starts` holds what `add_carefully` added."""
        cdef Py_ssize_t t
        cdef double total = 0
        cdef Row cells
        for t in range(self.n_terms):
            if not (<Term>self.terms[t]).linked:
                cells = (<Term>self.terms[t]).cells_to_score(&work.row, work.cells)
                total += (<Term>self.terms[t]).advantage(&cells, k, rival)
        return total + (starts[k] - starts[rival])

    cdef bint rescore(self, Workspace* work) noexcept nogil:
        """Score `work.row` again, after its scores were NaN or too large to trust. Return False to refuse the row.

        Unless they are joint, the new `work.row_scores` are differences from the winner's score. A row that is
        impossible in every class gets the log priors.
        """
        cdef double* starts = work.partial_scores
        cdef double* scores = work.row_scores
        cdef Py_ssize_t t, k, winner = NO_WINNER
        cdef Row cells
        memcpy(starts, work.offsets, sizeof(double) * self.padded)
        for t in range(self.n_terms):
            cells = (<Term>self.terms[t]).cells_to_score(&work.row, work.cells)
            if (<Term>self.terms[t]).linked:
                (<Term>self.terms[t]).add_linked(&cells, work.own_scores, starts)
            elif not (<Term>self.terms[t]).add_carefully(&cells, starts):
                return False
        if self.has_common:
            self.add_common_score(&work.row, starts, 1)
        for k in range(self.n_classes):
            if not starts[k] < INFINITY:
                return False
        if self.joint:
            memcpy(scores, starts, sizeof(double) * self.n_classes)
            return True
        for k in range(self.n_classes):
            if starts[k] > -INFINITY and (winner == NO_WINNER or self.advantage(work, starts, k, winner) > 0):
                winner = k
        if winner == NO_WINNER:
            memcpy(scores, self.log_priors, sizeof(double) * self.n_classes)
            return True
        for k in range(self.n_classes):
            scores[k] = self.advantage(work, starts, k, winner) if starts[k] > -INFINITY else -INFINITY
            if not scores[k] < INFINITY:
                return False
        return True

    cdef Screen screen(self, Rows rows):
        """Return a screen for these rows, or None. Only a model of a single term can have one."""
        if self.n_terms != 1 or self.linked:
            return None
        return (<Term>self.terms[0]).screen(self.offsets, rows)


def log_priors(cnp.ndarray priors not None, cnp.ndarray class_weights):
    """Return the log priors, with minus infinity for a class that has no weight, or None if no class is left.

    Both arrays have shape (n_classes,). This is compiled because NumPy's overhead would far exceed the work.
    """
    cdef Py_ssize_t k, n = len(priors)
    cdef cnp.ndarray out = new_vector(n, cnp.NPY_DOUBLE)
    cdef const double* prior = doubles(priors, n)
    cdef const double* weight = doubles(class_weights, n)
    cdef double* logs = doubles(out, n)
    cdef bint possible = False
    for k in range(n):
        logs[k] = log(prior[k]) if weight[k] > 0 else -INFINITY
        possible |= logs[k] > -INFINITY
    return out if possible else None


cdef enum:
    # A row that fails the screen is scored alone, which is several times slower than in a tile. So once more than
    # 1 row in 8 of a tile fails, the rest of the block skips the screen.
    DOUBTFUL_SHARE = 8


@cython.final
cdef class Scorer(TermSum):
    """This predicts labels or probabilities, for a table or for one row as the user wrote it.

    The methods for single rows and small arrays are shortcuts. They return None for anything unusual, and the Python
    layer then handles it or raises the error.
    """

    def bind(self, cnp.ndarray labels not None, list plain_labels not None, keys, bint takes_rows, reader) -> None:
        """Name the classes and the features, before the scorer is shared."""
        if len(labels) != self.n_classes or len(plain_labels) != self.n_classes or labels.dtype.hasobject:
            raise ValueError("expected one fixed-size label for each class")
        key_data(labels)
        self.labels = labels
        self.plain_labels = plain_labels
        self.keys = keys
        self.takes_rows = takes_rows
        self.takes_sparse = reader.takes_sparse
        self.absent_zeros = reader.absent_zeros and keys is not None
        if self.absent_zeros and type(keys) is not range:
            self.places = {name: j for j, name in enumerate(keys)}

    cdef int allocate_row(self, Py_ssize_t n_cells, double* stack, void** heap, Workspace* work) except -1:
        """Lay out `work` for a row of n_cells: in `stack` if it fits, or else in new memory at `heap[0]`."""
        cdef Py_ssize_t size = self.row_doubles(n_cells) + self.padded * loops.n_lanes
        if size > STACK_DOUBLES:
            heap[0] = calloc(size + GROUP, 8)
            if heap[0] == NULL:
                raise MemoryError()
        self.lay_out_row(<double*>heap[0] if size > STACK_DOUBLES else stack, n_cells, work)
        return 0

    cdef int read_one(self, x, double* stack, void** heap, Workspace* work) except -1:
        """Read the user's row x into `work.row`, and return KNOWN_ROW, NOVEL_ROW or UNREAD (see cells.pxd).

        `stack` has STACK_DOUBLES doubles. The caller must free `heap[0]`.
        """
        cdef int outcome
        if self.threshold is not None and not self.compares_alike(x):
            return UNREAD
        if self.absent_zeros and isinstance(x, dict):
            cells = self.cells_by_name(x) if len(x) == self.n_features and type(x) is dict else None
            if cells is None:
                entries = entries_of_dict(x, self.places)
                if self.read_sparse(entries, stack, heap, work) == UNREAD:
                    return UNREAD
                return KNOWN_ROW if len(entries[0]) == len(x) else NOVEL_ROW
            x = cells
        elif type(x) is dict:
            if self.keys is None:
                return UNREAD
            x = self.cells_by_name(x)
        elif type(x) is str and self.texts is not None:  # It is the whole row of a model with one column.
            x = [x]
        elif type(x) is not list and type(x) is not cnp.ndarray and type(x) is not tuple and self.takes_sparse:
            return self.read_sparse(entries_of_matrix(x, self.n_features), stack, heap, work)
        self.allocate_row(self.n_features, stack, heap, work)
        if self.coder is not None and not (self.takes_rows and type(x) is cnp.ndarray):
            outcome = self.coder.read(x, self.n_features, work.row.values)
            if self.texts is not None and outcome != UNREAD and not self.read_texts(x, work):
                return UNREAD
            return outcome
        if not self.takes_rows or not read_row(x, self.n_features, work.row.values):
            return UNREAD
        if self.sparse:
            drop_zeros(&work.row)
        return KNOWN_ROW

    cdef bint read_texts(self, cells, Workspace* work) except -1:
        """Add the votes of a row's free text to `work.offsets`. Return False if a cell is of an unusual type."""
        cdef TextScorer text_scorer
        cdef double weight
        cdef Py_ssize_t j, k
        work.offsets = work.row_offsets
        memcpy(work.offsets, self.offsets, sizeof(double) * self.padded)
        for j, text_scorer, weight in self.texts:
            if (cell := text_in_row(cells[j])) is None:
                return False
            work.row.values[j] = 0 if text_scorer.score(cell, work.row_scores, self.n_classes) else NAN
            for k in range(self.n_classes):
                work.row_scores[k] = work.row_scores[k] * weight if weight else 0
            loops.add_scaled(work.offsets, 1, work.row_scores, self.n_classes)
        return True

    cdef bint compares_alike(self, x) except -1:
        """Return whether x compares with the threshold in float64 as it would in its own dtype.

        A float32 cell that equals the rounded threshold is not above it, but may be once it is widened.
        """
        if type(x) is dict:
            x = list(x.values())
        if type(x) is list or type(x) is tuple:
            return not len(x) or not isinstance(x[0], cnp.floating) or x[0].itemsize >= 8
        dtype = getattr(x, "dtype", None)
        if not isinstance(dtype, cnp.dtype) or dtype.kind != "f" or dtype.itemsize >= 8:
            return True
        return type(x) is cnp.ndarray and self.threshold not in x

    cdef list cells_by_name(self, dict row):
        """Return a dict's cells in column order, with None for an absent key, or None if a key is unknown."""
        cdef list cells = [row.get(name, NotImplemented) for name in self.keys]
        cdef Py_ssize_t j, n_known = 0
        for j in range(len(cells)):
            if cells[j] is NotImplemented:
                cells[j] = None
            else:
                n_known += 1
        if n_known == len(cells) and self.coder is not None and type(self.keys) is tuple:
            return cells  # A row of a raw table may have other keys too.
        if n_known < len(row) and self.targets is not None:
            for name in self.targets:
                n_known += name in row
        return cells if n_known == len(row) else None

    cdef int read_sparse(self, tuple entries, double* stack, void** heap, Workspace* work) except -1:
        """Read a row's (columns, values) into `work.row`, and return KNOWN_ROW or UNREAD."""
        if entries is None:
            return UNREAD
        cdef Py_ssize_t count = len(entries[1])
        cdef Py_ssize_t n_dense = 0 if self.sparse else self.n_features
        self.allocate_row(n_dense + count, stack, heap, work)
        cdef Row row = Row(work.row.values + n_dense, work.row.columns, count)
        if not read_entries(entries, self.n_features, &row):
            return UNREAD
        if not self.sparse:
            work.row.count = n_dense
            add_zeros(&row, &work.row)
        return KNOWN_ROW

    cdef Py_ssize_t find_row_winner(self, Workspace* work) noexcept nogil:
        """Score `work.row` into `work.row_scores`, and return the winning class, or NO_WINNER to refuse the row."""
        cdef double* scores = work.row_scores
        cdef Py_ssize_t k, winner = 0
        cdef double probe = 0
        self.score_row(work)
        for k in range(self.n_classes):
            probe += scores[k]
            winner = k if scores[k] > scores[winner] else winner
        if probe == probe and fabs(scores[winner]) < self.limit:  # The sum is NaN if any score is.
            return winner
        return self.argmax(scores) if self.rescore(work) else NO_WINNER

    cdef bint predict_row(self, Workspace* work, Output output, char* out) noexcept nogil:
        """Write the prediction for `work.row` to `out`, exactly as a tile would. Return False to refuse the row."""
        cdef Py_ssize_t size = self.bytes_in_row(output)
        cdef Py_ssize_t winner = self.find_row_winner(work)
        if winner == NO_WINNER:
            return False
        if output == LABELS:
            memcpy(out, cnp.PyArray_BYTES(self.labels) + winner * size, size)
        else:
            loops.write_row(work.row_scores, self.n_classes, work.row_scores[winner], work.scores, output, <double*>out)
        return True

    cpdef predict_one(self, x, bint proba):
        """Return one row's label, or with `proba` a dict of its probabilities by label, or None."""
        cdef double[STACK_DOUBLES] stack
        cdef void* heap = NULL
        cdef Py_ssize_t k
        cdef Workspace work
        try:
            if self.read_one(x, stack, &heap, &work) == UNREAD:
                return None
            if not proba:
                k = self.find_row_winner(&work)
                return None if k == NO_WINNER else self.plain_labels[k]
            if not self.predict_row(&work, PROBA, <char*>work.row_scores):
                return None
            return {self.plain_labels[k]: work.row_scores[k] for k in range(self.n_classes)}
        finally:
            free(heap)

    cpdef cnp.ndarray allocate(self, Py_ssize_t n, int output):
        """Return an empty array for n rows of that output: (n,) for labels or log totals, or else (n, n_classes)."""
        if output == LABELS:
            return new_like(self.labels, n)
        return new_vector(n, cnp.NPY_DOUBLE) if output == LOG_TOTAL else new_matrix(n, self.n_classes)

    def predict_each(self, list rows not None, Output output):
        """Return the predictions for some rows, each of which is read as `predict_one` reads it, or None."""
        if len(rows) > TILE // 4 and not self.sparse and len(rows) * self.row_work > BRIEF_WORK:
            return None  # Tiles and threads repay the cost of making a table.
        cdef cnp.ndarray out = self.allocate(len(rows), output)
        cdef double[STACK_DOUBLES] stack
        cdef void* heap
        cdef Workspace work
        cdef Py_ssize_t i
        for i in range(len(out)):
            heap = NULL
            try:
                if self.read_one(rows[i], stack, &heap, &work) == UNREAD:
                    return None
                if not self.predict_row(&work, output, cnp.PyArray_BYTES(out) + i * self.bytes_in_row(output)):
                    return None
            finally:
                free(heap)
        return out

    def predict_small(self, X, int output):
        """Return the predictions for a small array of shape (n_rows, n_features), without starting a job, or None."""
        if type(X) is not cnp.ndarray or not self.takes_rows or self.sparse or cnp.PyArray_NDIM(X) != 2:
            return None
        cdef Py_ssize_t n = cnp.PyArray_DIM(X, 0)
        cdef Column column
        if n == 0 or cnp.PyArray_DIM(X, 1) != self.n_features or not describe(X, 1, &column):
            return None
        if n > 1 and n * self.row_work > BRIEF_WORK:
            return None
        if self.threshold is not None and not self.compares_alike(X):
            return None
        cdef cnp.ndarray out = self.allocate(n, output)
        cdef char* target = cnp.PyArray_BYTES(out)
        cdef cnp.ndarray scratch
        if n <= FEW_ROWS:
            return out if self.predict_few(column, n, cnp.PyArray_STRIDE(X, 0), <Output>output, target) else None
        scratch = new_vector(self.tile_bytes + LINE, cnp.NPY_UINT8)
        if self.predict_rows(Dense(X), 0, n, None, <Output>output, target, on_line(cnp.PyArray_DATA(scratch))) != DONE:
            return None
        return out

    cdef bint predict_few(self, Column row, Py_ssize_t n, Py_ssize_t row_stride, Output output, char* out) except -1:
        """Predict n rows, which lie `row_stride` bytes apart, one by one. Return False if one is refused."""
        cdef double[STACK_DOUBLES] stack
        cdef void* heap = NULL
        cdef Workspace work
        self.allocate_row(self.n_features, stack, &heap, &work)
        while n:
            loops.widen(row, 0, self.n_features, work.row.values)
            if not self.predict_row(&work, output, out):
                break
            row.data += row_stride
            out += self.bytes_in_row(output)
            n -= 1
        free(heap)
        return n == 0

    cdef Py_ssize_t predict_rows(self, Rows rows, Py_ssize_t first, Py_ssize_t stop, Screen screen, Output output,
                                 char* out, double* scratch) noexcept nogil:
        """Predict rows[first:stop] into out[first:stop]. Return DONE, or the index of the first refused row.

        `scratch` has `tile_bytes`, and `screen` may be None.
        """
        cdef Py_ssize_t size = self.bytes_in_row(output)
        cdef Py_ssize_t n, outcome = DONE
        cdef bint screening = screen is not None
        cdef Workspace work
        self.lay_out_tile(&work, scratch, stop - first)
        while first < stop and outcome == DONE:
            n = min(<Py_ssize_t>TILE, stop - first)
            prefetch_bytes(<uintptr_t>out + (first + n) * size, min(n * size, <Py_ssize_t>(8 * LINE)))
            if n <= FEW_ROWS:
                n = 1
                if not rows.copy_row(first, &work.row) or not self.predict_row(&work, output, out + first * size):
                    outcome = first
            elif not screening or not self.screen_tile(screen, <Dense>rows, first, n, &work, out + first * size):
                screening = False
                outcome = self.predict_tile(rows, first, n, &work, output, out + first * size)
            first += n
        return outcome

    cdef bint screen_tile(self, Screen screen, Dense rows, Py_ssize_t first, Py_ssize_t n, Workspace* work,
                          char* out) noexcept nogil:
        """Write a tile's labels by way of the screen. Return False if the tile must be scored in full instead."""
        cdef double[TILE] winners
        cdef uint64_t doubtful = screen.find_winners(rows, first, n, work, winners)
        cdef Py_ssize_t i = 0, rescored = 0
        while doubtful:
            if doubtful & 1:
                rescored += 1
                if rescored > TILE // DOUBTFUL_SHARE:
                    return False
                rows.copy_row(first + i, &work.row)
                winners[i] = self.find_row_winner(work)
                if winners[i] == NO_WINNER:
                    return False
            i += 1
            doubtful >>= 1
        loops.write_labels(winners, n, cnp.PyArray_BYTES(self.labels), cnp.PyArray_ITEMSIZE(self.labels), out)
        return True

    cdef Py_ssize_t score_and_check_tile(self, Rows rows, Py_ssize_t first, Py_ssize_t n, Workspace* work, double* best,
                                         double* winners) noexcept nogil:
        """Score a tile into `work.scores`, and its suspect rows again. Return DONE, or the first refused row.

        Each row's best score goes to `best`, and its class to `winners` unless that is NULL. Both have shape (TILE,).
        """
        cdef Py_ssize_t i, k, winner
        if self.sparse:
            self.score_sparse_tile(<Sparse>rows, first, n, work)
        else:
            self.score_tile(<Dense>rows, first, n, work)
        cdef uint64_t suspect = loops.find_winners(work.scores, TILE, self.n_classes, n, self.limit, best, winners)
        if not suspect:
            return DONE
        for i in range(n):
            if suspect >> i & 1:
                winner = self.find_row_winner(work) if rows.copy_row(first + i, &work.row) else NO_WINNER
                if winner == NO_WINNER:
                    return first + i
                best[i] = work.row_scores[winner]
                if winners != NULL:
                    winners[i] = winner
                for k in range(self.n_classes):
                    work.scores[k * TILE + i] = work.row_scores[k]
        return DONE

    cdef Py_ssize_t predict_tile(self, Rows rows, Py_ssize_t first, Py_ssize_t n, Workspace* work, Output output,
                                 char* out) noexcept nogil:
        """Write the predictions for the n rows from `first` on to `out`. Return DONE, or the first refused row."""
        cdef double[TILE] best, winners
        cdef double* wanted_winners = &winners[0] if output == LABELS else NULL
        cdef Py_ssize_t outcome = self.score_and_check_tile(rows, first, n, work, best, wanted_winners)
        if outcome != DONE:
            return outcome
        if output == LABELS:
            loops.write_labels(winners, n, cnp.PyArray_BYTES(self.labels), cnp.PyArray_ITEMSIZE(self.labels), out)
        else:
            loops.write_tile(work.scores, self.n_classes, n, best, output, <double*>out)
        return DONE


cdef enum:
    # A block has about this much `Job.work`: enough to repay handing it out, and little enough to share out evenly.
    PREDICT_BLOCK_WORK = 20000


cdef class RowJob(Job):
    """This is a job whose blocks are runs of rows. A subclass calls `split_rows`, and supplies `do_rows`."""

    cdef void split_rows(self, Rows rows, double work, Py_ssize_t scratch_bytes) noexcept:
        """Divide the rows into blocks of whole tiles, given the estimated cost of all of them."""
        self.rows = rows
        self.work = work
        self.scratch_bytes = scratch_bytes
        cdef Py_ssize_t n_tiles = 1 + <Py_ssize_t>(PREDICT_BLOCK_WORK * <double>rows.n_rows / (work * TILE + 1))
        self.block_rows = TILE * n_tiles
        self.n_blocks = ceil_div(rows.n_rows, self.block_rows)

    cdef Py_ssize_t do_rows(self, Py_ssize_t first, Py_ssize_t stop, Py_ssize_t slot, double* scratch) noexcept nogil:
        """Process rows[first:stop]. Return DONE, or the index of the first refused row."""
        return DONE

    cdef Py_ssize_t do_block(self, Py_ssize_t index, Py_ssize_t slot, double* scratch) noexcept nogil:
        cdef Py_ssize_t first = index * self.block_rows
        return self.do_rows(first, min(self.rows.n_rows, first + self.block_rows), slot, scratch)


@cython.final
cdef class Prediction(RowJob):
    """This job predicts `rows` into `out`, which came from the scorer's `allocate`, from row `offset` on."""

    cdef Scorer scorer
    cdef Screen screen
    cdef cnp.ndarray out
    cdef char* target
    cdef Output output

    def __cinit__(self, Scorer scorer not None, Rows rows not None, Output output, cnp.ndarray out not None,
                  Py_ssize_t offset):
        scorer.check_rows(rows, out, offset)
        self.scorer = scorer
        self.output = output
        self.out = out
        self.target = cnp.PyArray_BYTES(out) + offset * cnp.PyArray_STRIDE(out, 0)
        self.screen = scorer.screen(rows) if output == LABELS else None
        cdef double work = scorer.estimate_work(rows) + (0 if output == LABELS else scorer.n_classes * rows.n_rows)
        self.split_rows(rows, work, scorer.tile_bytes)

    cdef Py_ssize_t do_rows(self, Py_ssize_t first, Py_ssize_t stop, Py_ssize_t slot, double* scratch) noexcept nogil:
        return self.scorer.predict_rows(self.rows, first, stop, self.screen, self.output, self.target, scratch)
