# The one scorer: it takes rows, in a table or one at a time, through a sum of terms to labels or probabilities.

cdef enum:
    FEW_ROWS = 4            # up to here a tile would be mostly padding, so rows go one by one, classes in lanes
    STACK_DOUBLES = 1024    # a one-row call that needs no more allocates nothing
    DOUBTFUL_SHARE = 8      # once over 1/8 of a tile fails the screen, the rest of its block skips the screen


@cython.final
cdef class Scorer(TermSum):
    """An immutable model, which knows its labels and how its caller writes a row."""

    cdef bint takes_rows        # whether the caller's own rows can be scored, with no step before
    cdef cnp.ndarray labels     # fixed-size items, copied into the output
    cdef list plain_labels
    cdef object keys            # of a row that is a dict, in order; None if they repeat
    cdef public tuple targets   # keys that such a row may also have
    cdef public RowCoder coder  # None if a row holds only numbers
    cdef public object threshold    # that cells are compared with, if a narrower float would round it
    cdef bint takes_sparse, absent_zeros
    cdef dict places            # with `absent_zeros`, each name's column; None if the keys are column numbers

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

    cdef inline int equip_one(self, Py_ssize_t n_cells, double* stack, void** heap, Work* work) except -1:
        cdef Py_ssize_t size = self.row_doubles(n_cells) + self.padded * LANES
        if size > STACK_DOUBLES:
            heap[0] = zeroed(8 * size)
        self.lay_out(<double*>heap[0] if size > STACK_DOUBLES else stack, n_cells, work)
        return 0

    cdef int read_one(self, x, double* stack, void** heap, Work* work) except -1:
        """Put it in work.row, and say what became of it. `stack` has STACK_DOUBLES, and the caller frees heap[0]."""
        if self.threshold is not None and not self.compares_alike(x):
            return UNREAD
        if self.absent_zeros and isinstance(x, dict) and len(x) != self.n_features:
            return self.read_sparse(entries_of_dict(x, self.places), stack, heap, work)
        if type(x) is dict:
            if self.keys is None:
                return UNREAD
            x = self.cells_by_name(x)
        elif type(x) is not list and type(x) is not cnp.ndarray and type(x) is not tuple and self.takes_sparse:
            return self.read_sparse(entries_of_matrix(x, self.n_features), stack, heap, work)
        self.equip_one(self.n_features, stack, heap, work)
        if self.coder is not None and not (self.takes_rows and type(x) is cnp.ndarray):
            return self.coder.read(x, self.n_features, work.row.values)
        if not self.takes_rows or not read_row(x, self.n_features, work.row.values):
            return UNREAD
        if self.sparse:
            drop_zeros(&work.row)
        return KNOWN_ROW

    cdef bint compares_alike(self, x) except -1:
        """False for narrow floats that may hold the rounded threshold: in their own precision it is not above."""
        if type(x) is dict:
            x = list(x.values())
        if type(x) is list or type(x) is tuple:
            return not len(x) or not isinstance(x[0], cnp.floating) or x[0].itemsize >= 8
        dtype = getattr(x, "dtype", None)
        if not isinstance(dtype, cnp.dtype) or dtype.kind != "f" or dtype.itemsize >= 8:
            return True
        return type(x) is cnp.ndarray and self.threshold not in x

    cdef list cells_by_name(self, dict row):
        """None if it has an unknown key. An absent key is a gap, which the terms refuse unless they skip gaps."""
        cdef list cells = [row.get(name, NotImplemented) for name in self.keys]
        cdef Py_ssize_t j, n_known = 0
        for j in range(len(cells)):
            if cells[j] is NotImplemented:
                cells[j] = None
            else:
                n_known += 1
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

    cdef inline Py_ssize_t first_best(self, const double* scores) noexcept nogil:
        cdef Py_ssize_t k, winner = 0
        for k in range(1, self.n_classes):
            winner = k if scores[k] > scores[winner] else winner
        return winner

    cdef Py_ssize_t row_winner(self, Work* work) noexcept nogil:
        """Score work.row into work.row_scores. Returns the winner, or -1 to refuse the row."""
        cdef double* scores = work.row_scores
        cdef Py_ssize_t k, winner = 0
        cdef double probe = 0
        self.score_row(work)
        for k in range(self.n_classes):
            probe += scores[k]
            winner = k if scores[k] > scores[winner] else winner
        if probe == probe and fabs(scores[winner]) < self.limit:
            return winner
        return self.first_best(scores) if self.rescue(work) else -1

    cdef bint predict_row(self, Work* work, Output output, char* out) noexcept nogil:
        """The same bits as the row would get in a tile."""
        cdef double[LANES] best
        cdef Py_ssize_t k, winner = self.row_winner(work)
        if winner < 0:
            return False
        if output == LABELS:
            best[0] = winner
            write_labels(best, 1, cnp.PyArray_BYTES(self.labels), cnp.PyArray_ITEMSIZE(self.labels), out)
            return True
        v_store(best, v_set(work.row_scores[winner]))
        for k in range(self.n_classes):
            v_store(work.scores + k * LANES, v_set(work.row_scores[k]))
        write_scores(work.scores, LANES, self.n_classes, 1, best, output, <double*>out, 1)
        return True

    cpdef predict_one(self, x, bint proba):
        """A plain row's label, or its probabilities by label. None leaves the row to the Python layer."""
        cdef double[STACK_DOUBLES] stack
        cdef void* heap = NULL
        cdef Py_ssize_t k
        cdef Work work
        try:
            if self.read_one(x, stack, &heap, &work) == UNREAD:
                return None
            if not proba:
                k = self.row_winner(&work)
                return None if k < 0 else self.plain_labels[k]
            if not self.predict_row(&work, PROBA, <char*>work.row_scores):
                return None
            return {self.plain_labels[k]: work.row_scores[k] for k in range(self.n_classes)}
        finally:
            free(heap)

    cpdef cnp.ndarray allocate(self, Py_ssize_t n, int output):
        if output == LABELS:
            return new_like(self.labels, n)
        return new_vector(n, cnp.NPY_DOUBLE) if output == LOG_TOTAL else new_matrix(n, self.n_classes)

    cdef inline Py_ssize_t bytes_in_row(self, Output output) noexcept nogil:
        if output == LABELS:
            return cnp.PyArray_ITEMSIZE(self.labels)
        return 8 if output == LOG_TOTAL else 8 * self.n_classes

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
        if self.predict_rows(Dense.__new__(Dense, X), 0, n, None, <Output>output, cnp.PyArray_BYTES(out)) != DONE:
            return None
        return out

    cdef Py_ssize_t predict_rows(self, Rows rows, Py_ssize_t first, Py_ssize_t stop, Screen screen, Output output,
                                 char* out) noexcept nogil:
        """Predict rows[first:stop] into out[first:stop]. Returns what a block does."""
        cdef Py_ssize_t size = self.bytes_in_row(output)
        cdef Py_ssize_t n, outcome = DONE
        cdef bint screening = screen is not None
        cdef Work work
        cdef void* memory = self.equip(&work, stop - first, stop - first > FEW_ROWS)
        if memory == NULL:
            return OUT_OF_MEMORY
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
        free(memory)
        return outcome

    cdef bint screen_tile(self, Screen screen, Dense rows, Py_ssize_t first, Py_ssize_t n, Work* work,
                          char* out) noexcept nogil:
        """False if the tile has to be scored in full."""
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
                if winners[i] < 0:
                    return False
            i, doubtful = i + 1, doubtful >> 1
        write_labels(winners, n, cnp.PyArray_BYTES(self.labels), cnp.PyArray_ITEMSIZE(self.labels), out)
        return True

    cdef Py_ssize_t settle_tile(self, Rows rows, Py_ssize_t first, Py_ssize_t n, Work* work, double* best,
                                double* winners) noexcept nogil:
        """Sound scores in work.scores, and each row's best and winner. Returns what a block does."""
        cdef Py_ssize_t i, k, winner
        if self.sparse:
            self.score_sparse_tile(rows, first, n, work)
        else:
            self.score_tile(<Dense>rows, first, n, work)
        if n < TILE:  # padding lanes could hold subnormal garbage
            memset(best, 0, 8 * TILE)
        cdef uint64_t suspect = find_winners(work.scores, TILE, self.n_classes, n, self.limit, best, winners)
        if not suspect:
            return DONE
        for i in range(n):
            if suspect >> i & 1:
                winner = self.row_winner(work) if rows.row(first + i, &work.row) else -1
                if winner < 0:
                    return first + i
                winners[i], best[i] = winner, work.row_scores[winner]
                for k in range(self.n_classes):
                    work.scores[k * TILE + i] = work.row_scores[k]
        return DONE

    cdef Py_ssize_t predict_tile(self, Rows rows, Py_ssize_t first, Py_ssize_t n, Work* work, Output output,
                                 char* out) noexcept nogil:
        cdef double[TILE] best, winners
        cdef Py_ssize_t outcome = self.settle_tile(rows, first, n, work, best, winners)
        if outcome != DONE:
            return outcome
        if output == LABELS:
            write_labels(winners, n, cnp.PyArray_BYTES(self.labels), cnp.PyArray_ITEMSIZE(self.labels), out)
        else:
            write_scores(work.scores, TILE, self.n_classes, n, best, output, <double*>out, WAYS)
        return DONE
