# The scorer, and the job that predicts a table.
#
# First, log priors plus a list of terms: each class's score of a row, or of a tile of rows.

cimport cython
cimport numpy as cnp
from libc.math cimport INFINITY, NAN, fabs, log
from libc.stdint cimport uint32_t, uint64_t, uintptr_t
from libc.string cimport memcpy, memset

from cgnb._runtime cimport loops
from cgnb._runtime.cells cimport (KNOWN_ROW, NOVEL_ROW, UNREAD, add_zeros, drop_zeros, entries_of_dict,
                                  entries_of_matrix, read_entries, read_row)
from cgnb._runtime.jobs cimport BRIEF_WORK, DONE, Job
from cgnb._runtime.loops cimport LABELS, LOG_TOTAL, PROBA, Output
from cgnb._runtime.memory cimport Owner, calloc, doubles, free, key_data, new_like, new_matrix, new_vector
from cgnb._runtime.prefetching cimport prefetch_bytes
from cgnb._runtime.rows cimport Dense, Rows, Sparse, describe
from cgnb._runtime.term cimport Screen, Term, Work
from cgnb._runtime.tiles cimport FEW_ROWS, GROUP, LINE, PANEL, TILE, Column, Row, ceil_div, on_line, round_up
from cgnb._runtime.words cimport Vocabulary, keys_of_text


cdef class TermSum(Owner):
    def __cinit__(self, list terms not None, cnp.ndarray log_priors, context):
        cdef Py_ssize_t k
        cdef double top = -INFINITY
        self.n_classes, self.n_features = len(log_priors), context.n_features
        self.sparse, self.joint, self.owned = context.sparse, context.joint, tuple(terms)
        self.padded, self.limit, self.row_work = round_up(self.n_classes, GROUP), INFINITY, self.n_classes
        self.terms = <void**>self.zeroed(len(terms) * sizeof(void*))
        self.log_priors = <double*>self.zeroed(16 * self.padded)
        self.offsets = self.log_priors + self.padded
        memcpy(self.log_priors, doubles(log_priors, self.n_classes), 8 * self.n_classes)
        memcpy(self.offsets, self.log_priors, 8 * self.n_classes)
        for term in self.owned:
            self.enlist(term)
        cdef Py_ssize_t tiles = ((1 + self.linked) * self.padded + 2 * PANEL) * TILE + self.tile_spare
        self.tile_bytes = 8 * (self.row_doubles(self.n_features) + tiles)
        if not self.joint:
            for k in range(self.n_classes):
                top = max(top, self.offsets[k])
            for k in range(self.n_classes):
                self.offsets[k] -= top

    cdef int enlist(self, Term term) except -1:
        if term is None or term.n_classes != self.n_classes or term.sparse != self.sparse:
            raise ValueError("this term does not suit this scorer")
        self.terms[self.n_terms] = <void*>term
        self.n_terms += 1
        if not term.linked:
            loops.add_scaled(self.offsets, 1, term.constants, self.n_classes)
        self.limit, self.row_work = min(self.limit, term.limit), self.row_work + term.row_work
        self.tile_spare, self.widest = max(self.tile_spare, term.tile_spare), max(self.widest, term.width)
        self.has_common, self.linked = self.has_common or term.has_common, self.linked or term.linked
        return 0

    cdef int check_suits(self, Rows rows, cnp.ndarray out=None, Py_ssize_t offset=0) except -1:
        if rows.n_cols != self.n_features or self.sparse != isinstance(rows, Sparse):
            raise ValueError("these rows do not suit this scorer")
        if out is not None and not 0 <= offset <= len(out) - rows.n_rows:
            raise ValueError("the output is too short")
        return 0

    cdef double work_for(self, Rows rows) noexcept:
        return self.row_work * rows.cells / rows.n_cols + 2.0 * rows.n_rows

    # Scratch space

    cdef void equip(self, Work* work, double* scratch, Py_ssize_t n_rows) noexcept nogil:
        cdef Py_ssize_t tiles = (1 + self.linked) * self.padded * TILE
        self.lay_out(scratch, self.n_features, work)
        work.linked, work.panel = work.scores + self.padded * TILE, work.scores + tiles
        work.stage, work.spare = work.panel + PANEL * TILE, work.panel + 2 * PANEL * TILE
        if n_rows > FEW_ROWS and n_rows % TILE:  # padding lanes could hold subnormal garbage, which is slow
            memset(work.scores, 0, 8 * (tiles + 2 * PANEL * TILE + self.tile_spare))

    # Scores

    cdef double common_score(self, const Row* row) noexcept nogil:
        cdef Py_ssize_t t
        cdef double total = 0
        for t in range(self.n_terms):
            if (<Term>self.terms[t]).has_common:
                total += (<Term>self.terms[t]).common_score(row)
        return total

    cdef void score_row(self, Work* work) noexcept nogil:
        cdef Py_ssize_t t
        cdef Row cells
        memcpy(work.row_scores, work.offsets, 8 * self.padded)
        for t in range(self.n_terms):
            cells = (<Term>self.terms[t]).cells_of(&work.row, work.cells)
            if (<Term>self.terms[t]).linked:
                (<Term>self.terms[t]).add_linked(&cells, work.own_scores, work.row_scores)
            else:
                (<Term>self.terms[t]).add_row(&cells, work.row_scores)
        if self.has_common:
            self.add_common_score(&work.row, work.row_scores, 1)

    cdef void score_sparse_tile(self, Rows rows, Py_ssize_t first, Py_ssize_t n, Work* work) noexcept nogil:
        cdef Py_ssize_t i, k
        for i in range(n):
            if rows.row(first + i, &work.row):
                self.score_row(work)
            else:
                work.row_scores[0] = NAN
            for k in range(self.n_classes):
                work.scores[k * TILE + i] = work.row_scores[k]

    cdef void score_tile(self, Dense rows, Py_ssize_t first, Py_ssize_t n, Work* work) noexcept nogil:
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
                rows.row(first + i, &work.row)
                self.add_common_score(&work.row, work.scores + i, TILE)

    cdef double advantage(self, Work* work, const double* starts, Py_ssize_t k, Py_ssize_t rival) noexcept nogil:
        cdef Py_ssize_t t
        cdef double total = 0
        cdef Row cells
        for t in range(self.n_terms):
            if not (<Term>self.terms[t]).linked:
                cells = (<Term>self.terms[t]).cells_of(&work.row, work.cells)
                total += (<Term>self.terms[t]).advantage(&cells, k, rival)
        return total + (starts[k] - starts[rival])

    cdef bint rescore(self, Work* work) noexcept nogil:
        cdef double* starts = work.own_scores + self.padded
        cdef double* scores = work.row_scores
        cdef Py_ssize_t t, k, winner = NO_WINNER
        cdef Row cells
        memcpy(starts, work.offsets, 8 * self.padded)
        for t in range(self.n_terms):
            cells = (<Term>self.terms[t]).cells_of(&work.row, work.cells)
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
            memcpy(scores, starts, 8 * self.n_classes)
            return True
        for k in range(self.n_classes):
            if starts[k] > -INFINITY and (winner == NO_WINNER or self.advantage(work, starts, k, winner) > 0):
                winner = k
        if winner == NO_WINNER:
            memcpy(scores, self.log_priors, 8 * self.n_classes)
            return True
        for k in range(self.n_classes):
            scores[k] = self.advantage(work, starts, k, winner) if starts[k] > -INFINITY else -INFINITY
            if not scores[k] < INFINITY:
                return False
        return True

    cdef Screen screen(self, Rows rows):
        return (<Term>self.terms[0]).screen(self.offsets, rows) if self.n_terms == 1 and not self.linked else None


def log_priors(cnp.ndarray priors not None, cnp.ndarray class_weights):
    """With minus infinity for a class that has no weight, or None if that leaves no class. NumPy takes far longer."""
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


# The one scorer: it takes rows, in a table or one at a time, through a sum of terms to labels or probabilities.

cdef enum:
    DOUBTFUL_SHARE = 8      # once over 1/8 of a tile fails the screen, the rest of its block skips the screen


@cython.final
cdef class Scorer(TermSum):
    def bind(self, cnp.ndarray labels not None, list plain_labels not None, keys, bint takes_rows, reader) -> None:
        """Name the classes and the features, before the scorer is shared."""
        if len(labels) != self.n_classes or len(plain_labels) != self.n_classes or labels.dtype.hasobject:
            raise ValueError("expected one fixed-size label for each class")
        key_data(labels)
        self.labels, self.plain_labels, self.keys = labels, plain_labels, keys
        self.takes_rows, self.takes_sparse = takes_rows, reader.takes_sparse
        self.absent_zeros = reader.absent_zeros and keys is not None
        if self.absent_zeros and type(keys) is not range:
            self.places = {name: j for j, name in enumerate(keys)}

    # One of the caller's own rows

    cdef int equip_one(self, Py_ssize_t n_cells, double* stack, void** heap, Work* work) except -1:
        cdef Py_ssize_t size = self.row_doubles(n_cells) + self.padded * loops.n_lanes
        if size > STACK_DOUBLES:
            heap[0] = calloc(size + GROUP, 8)
            if heap[0] == NULL:
                raise MemoryError()
        self.lay_out(<double*>heap[0] if size > STACK_DOUBLES else stack, n_cells, work)
        return 0

    cdef int read_one(self, x, double* stack, void** heap, Work* work) except -1:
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
        elif type(x) is not list and type(x) is not cnp.ndarray and type(x) is not tuple and self.takes_sparse:
            return self.read_sparse(entries_of_matrix(x, self.n_features), stack, heap, work)
        self.equip_one(self.n_features, stack, heap, work)
        if self.coder is not None and not (self.takes_rows and type(x) is cnp.ndarray):
            outcome = self.coder.read(x, self.n_features, work.row.values)
            return outcome if self.texts is None or (outcome != UNREAD and self.read_texts(x, work)) else UNREAD
        if not self.takes_rows or not read_row(x, self.n_features, work.row.values):
            return UNREAD
        if self.sparse:
            drop_zeros(&work.row)
        return KNOWN_ROW

    cdef bint read_texts(self, cells, Work* work) except -1:
        cdef Vocabulary vocabulary
        cdef cnp.ndarray keys
        cdef double weight
        cdef Py_ssize_t j, k
        work.offsets = work.own_scores - self.padded
        memcpy(work.offsets, self.offsets, 8 * self.padded)
        for j, vocabulary, table, weight in self.texts:
            if (cell := cells[j]) is not None and type(cell) is not str:
                return False
            keys = keys_of_text(cell or "")
            work.row.values[j] = 0 if len(keys) else NAN
            vocabulary.sum_entries(<const uint32_t*>cnp.PyArray_DATA(keys), len(keys),
                                   doubles(table, (vocabulary.size + 1) * self.n_classes), self.n_classes,
                                   work.row_scores)
            for k in range(self.n_classes):
                work.row_scores[k] = work.row_scores[k] * weight if weight else 0
            loops.add_scaled(work.offsets, 1, work.row_scores, self.n_classes)
        return True

    cdef bint compares_alike(self, x) except -1:
        if type(x) is dict:
            x = list(x.values())
        if type(x) is list or type(x) is tuple:
            return not len(x) or not isinstance(x[0], cnp.floating) or x[0].itemsize >= 8
        dtype = getattr(x, "dtype", None)
        if not isinstance(dtype, cnp.dtype) or dtype.kind != "f" or dtype.itemsize >= 8:
            return True
        return type(x) is cnp.ndarray and self.threshold not in x

    cdef list cells_by_name(self, dict row):
        cdef list cells = [row.get(name, NotImplemented) for name in self.keys]
        cdef Py_ssize_t j, n_known = 0
        for j in range(len(cells)):
            if cells[j] is NotImplemented:
                cells[j] = None
            else:
                n_known += 1
        if n_known == len(cells) and self.coder is not None and type(self.keys) is tuple:
            return cells  # a raw table's row may have other keys too
        if n_known < len(row) and self.targets is not None:
            for name in self.targets:
                n_known += name in row
        return cells if n_known == len(row) else None

    cdef int read_sparse(self, tuple entries, double* stack, void** heap, Work* work) except -1:
        if entries is None:
            return UNREAD
        cdef Py_ssize_t count = len(entries[1]), n_dense = 0 if self.sparse else self.n_features
        self.equip_one(n_dense + count, stack, heap, work)
        cdef Row row = Row(work.row.values + n_dense, work.row.columns, count)
        if not read_entries(entries, self.n_features, &row):
            return UNREAD
        if not self.sparse:
            work.row.count = n_dense
            add_zeros(&row, &work.row)
        return KNOWN_ROW

    # Predictions

    cdef Py_ssize_t row_winner(self, Work* work) noexcept nogil:
        cdef double* scores = work.row_scores
        cdef Py_ssize_t k, winner = 0
        cdef double probe = 0
        self.score_row(work)
        for k in range(self.n_classes):
            probe += scores[k]
            winner = k if scores[k] > scores[winner] else winner
        if probe == probe and fabs(scores[winner]) < self.limit:
            return winner
        return self.first_best(scores) if self.rescore(work) else NO_WINNER

    cdef bint predict_row(self, Work* work, Output output, char* out) noexcept nogil:
        cdef Py_ssize_t size = self.bytes_in_row(output), winner = self.row_winner(work)
        if winner == NO_WINNER:
            return False
        if output == LABELS:
            memcpy(out, cnp.PyArray_BYTES(self.labels) + winner * size, size)
        else:
            loops.write_row(work.row_scores, self.n_classes, work.row_scores[winner], work.scores, output, <double*>out)
        return True

    cpdef predict_one(self, x, bint proba):
        cdef double[STACK_DOUBLES] stack
        cdef void* heap = NULL
        cdef Py_ssize_t k
        cdef Work work
        try:
            if self.read_one(x, stack, &heap, &work) == UNREAD:
                return None
            if not proba:
                k = self.row_winner(&work)
                return None if k == NO_WINNER else self.plain_labels[k]
            if not self.predict_row(&work, PROBA, <char*>work.row_scores):
                return None
            return {self.plain_labels[k]: work.row_scores[k] for k in range(self.n_classes)}
        finally:
            free(heap)

    cpdef cnp.ndarray allocate(self, Py_ssize_t n, int output):
        if output == LABELS:
            return new_like(self.labels, n)
        return new_vector(n, cnp.NPY_DOUBLE) if output == LOG_TOTAL else new_matrix(n, self.n_classes)

    def predict_small(self, X, int output):
        """The predictions for a small plain array. None leaves it to the Python layer."""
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

    cdef bint predict_few(self, Column row, Py_ssize_t n, Py_ssize_t down, Output output, char* out) except -1:
        cdef double[STACK_DOUBLES] stack
        cdef void* heap = NULL
        cdef Work work
        self.equip_one(self.n_features, stack, &heap, &work)
        while n:
            loops.widen(row, 0, self.n_features, work.row.values)
            if not self.predict_row(&work, output, out):
                break
            row.data, out, n = row.data + down, out + self.bytes_in_row(output), n - 1
        free(heap)
        return n == 0

    cdef Py_ssize_t predict_rows(self, Rows rows, Py_ssize_t first, Py_ssize_t stop, Screen screen, Output output,
                                 char* out, double* scratch) noexcept nogil:
        cdef Py_ssize_t size = self.bytes_in_row(output)
        cdef Py_ssize_t n, outcome = DONE
        cdef bint screening = screen is not None
        cdef Work work
        self.equip(&work, scratch, stop - first)
        while first < stop and outcome == DONE:
            n = min(<Py_ssize_t>TILE, stop - first)
            prefetch_bytes(<uintptr_t>out + (first + n) * size, min(n * size, <Py_ssize_t>(8 * LINE)))
            if n <= FEW_ROWS:
                n = 1
                if not rows.row(first, &work.row) or not self.predict_row(&work, output, out + first * size):
                    outcome = first
            elif not screening or not self.screen_tile(screen, <Dense>rows, first, n, &work, out + first * size):
                screening = False
                outcome = self.predict_tile(rows, first, n, &work, output, out + first * size)
            first += n
        return outcome

    cdef bint screen_tile(self, Screen screen, Dense rows, Py_ssize_t first, Py_ssize_t n, Work* work,
                          char* out) noexcept nogil:
        cdef double[TILE] winners
        cdef uint64_t doubtful = screen.winners(rows, first, n, work, winners)
        cdef Py_ssize_t i = 0, rescored = 0
        while doubtful:
            if doubtful & 1:
                rescored += 1
                if rescored > TILE // DOUBTFUL_SHARE:
                    return False
                rows.row(first + i, &work.row)
                winners[i] = self.row_winner(work)
                if winners[i] == NO_WINNER:
                    return False
            i, doubtful = i + 1, doubtful >> 1
        loops.write_labels(winners, n, cnp.PyArray_BYTES(self.labels), cnp.PyArray_ITEMSIZE(self.labels), out)
        return True

    cdef Py_ssize_t settle_tile(self, Rows rows, Py_ssize_t first, Py_ssize_t n, Work* work, double* best,
                                double* winners) noexcept nogil:
        cdef Py_ssize_t i, k, winner
        if self.sparse:
            self.score_sparse_tile(rows, first, n, work)
        else:
            self.score_tile(<Dense>rows, first, n, work)
        cdef uint64_t suspect = loops.find_winners(work.scores, TILE, self.n_classes, n, self.limit, best, winners)
        if not suspect:
            return DONE
        for i in range(n):
            if suspect >> i & 1:
                winner = self.row_winner(work) if rows.row(first + i, &work.row) else NO_WINNER
                if winner == NO_WINNER:
                    return first + i
                best[i] = work.row_scores[winner]
                if winners != NULL:
                    winners[i] = winner
                for k in range(self.n_classes):
                    work.scores[k * TILE + i] = work.row_scores[k]
        return DONE

    cdef Py_ssize_t predict_tile(self, Rows rows, Py_ssize_t first, Py_ssize_t n, Work* work, Output output,
                                 char* out) noexcept nogil:
        cdef double[TILE] best, winners
        cdef double* named = &winners[0] if output == LABELS else NULL
        cdef Py_ssize_t outcome = self.settle_tile(rows, first, n, work, best, named)
        if outcome != DONE:
            return outcome
        if output == LABELS:
            loops.write_labels(winners, n, cnp.PyArray_BYTES(self.labels), cnp.PyArray_ITEMSIZE(self.labels), out)
        else:
            loops.write_tile(work.scores, self.n_classes, n, best, output, <double*>out)
        return DONE


cdef enum:
    PREDICT_BLOCK_WORK = 20000


cdef class RowJob(Job):
    cdef void cut(self, Rows rows, double work, Py_ssize_t scratch_bytes) noexcept:
        self.rows, self.work, self.scratch_bytes = rows, work, scratch_bytes
        self.block_rows = TILE * (1 + <Py_ssize_t>(PREDICT_BLOCK_WORK * <double>rows.n_rows / (work * TILE + 1)))
        self.n_blocks = ceil_div(rows.n_rows, self.block_rows)

    cdef Py_ssize_t do_rows(self, Py_ssize_t first, Py_ssize_t stop, Py_ssize_t slot, double* scratch) noexcept nogil:
        return DONE

    cdef Py_ssize_t block(self, Py_ssize_t index, Py_ssize_t slot, double* scratch) noexcept nogil:
        cdef Py_ssize_t first = index * self.block_rows
        return self.do_rows(first, min(self.rows.n_rows, first + self.block_rows), slot, scratch)


@cython.final
cdef class Prediction(RowJob):
    """Predicts `rows` into `out`, which came from the scorer's `allocate`, from row `offset` on."""

    cdef Scorer scorer
    cdef Screen screen
    cdef cnp.ndarray out
    cdef char* target
    cdef Output output

    def __cinit__(self, Scorer scorer not None, Rows rows not None, Output output, cnp.ndarray out not None,
                  Py_ssize_t offset):
        scorer.check_suits(rows, out, offset)
        self.scorer, self.output, self.out = scorer, output, out
        self.target = cnp.PyArray_BYTES(out) + offset * cnp.PyArray_STRIDE(out, 0)
        self.screen = scorer.screen(rows) if output == LABELS else None
        cdef double work = scorer.work_for(rows) + (0 if output == LABELS else scorer.n_classes * rows.n_rows)
        self.cut(rows, work, scorer.tile_bytes)

    cdef Py_ssize_t do_rows(self, Py_ssize_t first, Py_ssize_t stop, Py_ssize_t slot, double* scratch) noexcept nogil:
        return self.scorer.predict_rows(self.rows, first, stop, self.screen, self.output, self.target, scratch)
