# What every scorer shares: the one-row calls, and the job that takes tiles from scores to answers.

cdef enum:
    FEW_ROWS = 4            # up to here a tile would be mostly padding, so rows go one by one, classes in lanes
    PREDICT_BLOCK_WORK = 20000
    STACK_DOUBLES = 1024    # a one-row call that needs no more allocates nothing
    DOUBTFUL_SHARE = 8      # once over 1/8 of a tile fails the screen, the rest of its block skips the screen

cdef struct Work:       # one thread's scratch space
    Row row
    double* row_scores  # n_classes, rounded up to GROUP
    double* scores      # that x TILE, or x LANES for one row
    double* panel       # PANEL x TILE
    double* stage       # the same


cdef class Screen:
    """Settles most winners more cheaply than their scores can be computed."""

    cdef uint64_t winners(self, Dense rows, Py_ssize_t first, Py_ssize_t n, Work* work, double* out) noexcept nogil:
        """Returns a bit for each row that it cannot vouch for."""
        return first_bits(n)


cdef class Scorer:
    """An immutable model. A subclass supplies `score_row`, and whatever else it can do better.

    A row with a bad cell must get a NaN score, or no finite one.
    """

    cdef readonly Py_ssize_t n_classes, n_features
    cdef Py_ssize_t padded      # n_classes, rounded up to GROUP
    cdef double limit           # a row whose best score is beyond this goes to `rescue`
    cdef double row_work
    cdef bint takes_rows        # whether the caller's own rows can be scored, with no step before
    cdef bint sparse
    cdef bint joint             # whether the scores are the output, and not the way to a posterior
    cdef cnp.ndarray fallback   # the scores of a row that is impossible in every class; None refuses it
    cdef cnp.ndarray labels     # fixed-size items, copied into the output
    cdef list plain_labels
    cdef object keys            # of a row that is a dict, in order; None if they repeat

    cdef int set_shape(self, Py_ssize_t n_classes, Py_ssize_t n_features) except -1:
        self.n_classes, self.n_features, self.padded = n_classes, n_features, round_up(n_classes, GROUP)
        self.limit, self.takes_rows = INFINITY, True
        self.row_work = 0.4 * n_features + n_classes * (1 + 0.1 * n_features)
        return 0

    cdef void score_row(self, const Row* row, double* scores) noexcept nogil:
        """Write one score for each class. There is room for `padded`."""

    cdef bint rescue(self, const Row* row, double* scores) noexcept nogil:
        """Replace a suspect row's scores with ones that give its posterior, or return False to refuse it."""
        cdef Py_ssize_t k
        for k in range(self.n_classes):
            if not scores[k] < INFINITY:
                return False
        return True

    cdef void score_tile(self, Rows rows, Py_ssize_t first, Py_ssize_t n, Work* work) noexcept nogil:
        cdef Py_ssize_t i, k
        for i in range(n):
            if rows.row(first + i, &work.row):
                self.score_row(&work.row, work.row_scores)
            else:
                work.row_scores[0] = NAN
            for k in range(self.n_classes):
                work.scores[k * TILE + i] = work.row_scores[k]

    cdef Screen screen(self, Rows rows):
        return None

    def bind(self, cnp.ndarray labels not None, list plain_labels not None, keys) -> None:
        """Name the classes and the features, before the scorer is shared."""
        if len(labels) != self.n_classes or len(plain_labels) != self.n_classes or labels.dtype.hasobject:
            raise ValueError("expected one fixed-size label for each class")
        key_data(labels)
        self.labels, self.plain_labels, self.keys = labels, plain_labels, keys

    def fall_back_on(self, cnp.ndarray log_priors not None) -> Scorer:
        """Give these scores to a row that is impossible in every class. Call it before the scorer is shared."""
        doubles(log_priors, self.n_classes)
        self.fallback = log_priors
        return self

    cdef int check_suits(self, Rows rows) except -1:
        if rows.n_cols != self.n_features or self.sparse != isinstance(rows, Sparse):
            raise ValueError("these rows do not suit this scorer")
        return 0

    cdef double work_for(self, Rows rows) noexcept:
        return self.row_work * rows.cells / rows.n_cols + 2.0 * rows.n_rows

    cdef Py_ssize_t row_doubles(self) noexcept nogil:
        return round_up(2 * self.n_features, GROUP) + self.padded

    cdef inline void lay_out(self, double* memory, Work* work) noexcept nogil:
        work.row.values, work.row.count = memory, self.n_features
        work.row.columns = <int32_t*>(memory + self.n_features)
        work.scores = memory + self.row_doubles()
        work.row_scores = work.scores - self.padded

    cdef void* equip(self, Work* work, Py_ssize_t n_rows, bint tiled) noexcept nogil:
        """Allocate scratch space for n_rows. The caller frees the result, which may be NULL."""
        cdef Py_ssize_t extra = self.padded * TILE + 2 * PANEL * TILE if tiled else self.padded * LANES
        cdef void* memory = malloc(8 * (self.row_doubles() + extra) + LINE)
        if memory != NULL:
            self.lay_out(on_line(memory), work)
        if memory != NULL and tiled:
            work.panel = work.scores + self.padded * TILE
            work.stage = work.panel + PANEL * TILE
            if n_rows % TILE:  # padding lanes could hold subnormal garbage, which is slow
                memset(work.scores, 0, 8 * extra)
        return memory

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
        self.score_row(&work.row, scores)
        for k in range(self.n_classes):
            probe += scores[k]
            winner = k if scores[k] > scores[winner] else winner
        if probe == probe and fabs(scores[winner]) < self.limit:
            return winner
        if not self.rescue(&work.row, scores):
            return -1
        if not self.joint and scores[self.first_best(scores)] == -INFINITY:
            if self.fallback is None:
                return -1
            memcpy(scores, cnp.PyArray_DATA(self.fallback), 8 * self.n_classes)
        return self.first_best(scores)

    cdef bint answer_row(self, Work* work, Output output, char* out) noexcept nogil:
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

    def one(self, x, bint proba):
        """A plain row's label, or its probabilities by label. None leaves the row to the Python layer."""
        cdef double[STACK_DOUBLES] stack
        cdef Py_ssize_t k, size = self.row_doubles() + self.padded * LANES
        cdef void* heap = zeroed(8 * size) if size > STACK_DOUBLES else NULL
        cdef Work work
        self.lay_out(<double*>heap if heap != NULL else stack, &work)
        try:
            if type(x) is dict and self.keys is not None and len(x) == self.n_features:
                x = [(<dict>x).get(name, NotImplemented) for name in self.keys]
            if not self.takes_rows or not read_row(x, self.n_features, work.row.values):
                return None
            if not proba:
                k = self.row_winner(&work)
                return None if k < 0 else self.plain_labels[k]
            if not self.answer_row(&work, PROBA, <char*>work.row_scores):
                return None
            return {self.plain_labels[k]: work.row_scores[k] for k in range(self.n_classes)}
        finally:
            free(heap)

    cpdef cnp.ndarray allocate(self, Py_ssize_t n, int output):
        if output != LABELS:
            return new_matrix(n, self.n_classes)
        return new_like(self.labels, n)

    def brief(self, X, int output):
        """The answers for a small plain array. None leaves it to the Python layer."""
        if type(X) is not cnp.ndarray or not self.takes_rows or cnp.PyArray_NDIM(X) != 2:
            return None
        cdef Py_ssize_t n = cnp.PyArray_DIM(X, 0)
        cdef Column column
        if n == 0 or cnp.PyArray_DIM(X, 1) != self.n_features or not describe(X, 1, &column):
            return None
        if n > 1 and n * self.row_work > BRIEF_WORK:
            return None
        cdef cnp.ndarray out = self.allocate(n, output)
        if self.answer_rows(Dense.__new__(Dense, X), 0, n, None, <Output>output, cnp.PyArray_BYTES(out)) != DONE:
            return None
        return out

    cdef Py_ssize_t answer_rows(self, Rows rows, Py_ssize_t first, Py_ssize_t stop, Screen screen, Output output,
                                char* out) noexcept nogil:
        """Answer rows[first:stop] into out[first:stop]. Returns what a block does."""
        cdef Py_ssize_t size = cnp.PyArray_ITEMSIZE(self.labels) if output == LABELS else 8 * self.n_classes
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
                if not rows.row(first, &work.row) or not self.answer_row(&work, output, out + first * size):
                    outcome = first
            elif not screening or not self.screen_tile(screen, <Dense>rows, first, n, &work, out + first * size):
                screening = False
                outcome = self.answer_tile(rows, first, n, &work, output, out + first * size)
            first += n
        free(memory)
        return outcome

    cdef bint screen_tile(self, Screen screen, Dense rows, Py_ssize_t first, Py_ssize_t n, Work* work,
                          char* out) noexcept nogil:
        """False if the tile has to be scored in full."""
        cdef double[TILE] winners
        cdef uint64_t doubtful = screen.winners(rows, first, n, work, winners)
        cdef Py_ssize_t i, rescored = 0
        for i in range(n if doubtful else 0):
            if doubtful >> i & 1:
                rescored += 1
                if rescored > TILE // DOUBTFUL_SHARE:
                    return False
                rows.row(first + i, &work.row)
                winners[i] = self.row_winner(work)
                if winners[i] < 0:
                    return False
        write_labels(winners, n, cnp.PyArray_BYTES(self.labels), cnp.PyArray_ITEMSIZE(self.labels), out)
        return True

    cdef Py_ssize_t settle_tile(self, Rows rows, Py_ssize_t first, Py_ssize_t n, Work* work, double* best,
                                double* winners) noexcept nogil:
        """Sound scores in work.scores, and each row's best and winner. Returns what a block does."""
        cdef Py_ssize_t i, k, winner
        self.score_tile(rows, first, n, work)
        if n < TILE:  # padding lanes could hold subnormal garbage
            memset(best, 0, 8 * TILE)
        cdef uint64_t suspect = find_winners(work.scores, TILE, self.n_classes, n, self.limit, best, winners)
        for i in range(n if suspect else 0):
            if suspect >> i & 1:
                winner = self.row_winner(work) if rows.row(first + i, &work.row) else -1
                if winner < 0:
                    return first + i
                winners[i], best[i] = winner, work.row_scores[winner]
                for k in range(self.n_classes):
                    work.scores[k * TILE + i] = work.row_scores[k]
        return DONE

    cdef Py_ssize_t answer_tile(self, Rows rows, Py_ssize_t first, Py_ssize_t n, Work* work, Output output,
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


cdef inline Py_ssize_t rows_in_block(Py_ssize_t n_rows, double work) noexcept:
    return TILE * (1 + <Py_ssize_t>(PREDICT_BLOCK_WORK * <double>n_rows / (work * TILE + 1)))


@cython.final
cdef class Prediction(Job):
    """Answers `rows` into `out`, which came from the scorer's `allocate`, from row `offset` on."""

    cdef Scorer scorer
    cdef Rows rows
    cdef Screen screen
    cdef cnp.ndarray out
    cdef char* target
    cdef Output output
    cdef Py_ssize_t block_rows

    def __cinit__(self, Scorer scorer not None, Rows rows not None, Output output, cnp.ndarray out not None,
                  Py_ssize_t offset):
        scorer.check_suits(rows)
        if not 0 <= offset <= len(out) - rows.n_rows:
            raise ValueError("the output is too short")
        self.scorer, self.rows, self.output, self.out = scorer, rows, output, out
        self.target = cnp.PyArray_BYTES(out) + offset * cnp.PyArray_STRIDE(out, 0)
        self.screen = scorer.screen(rows) if output == LABELS else None
        self.work = scorer.work_for(rows) + (0 if output == LABELS else scorer.n_classes * rows.n_rows)
        self.block_rows = rows_in_block(rows.n_rows, self.work)
        self.n_blocks = ceil_div(rows.n_rows, self.block_rows)

    cdef Py_ssize_t block(self, Py_ssize_t index, Py_ssize_t slot) noexcept nogil:
        cdef Py_ssize_t first = index * self.block_rows
        return self.scorer.answer_rows(self.rows, first, min(self.rows.n_rows, first + self.block_rows),
                                       self.screen, self.output, self.target)
