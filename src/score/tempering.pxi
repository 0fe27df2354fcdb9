# The log-loss of a scorer at a whole ladder of temperatures, each sqrt(2) below the last.
#
# Halving the temperature squares each term of the softmax, so a score needs two exponentials for all of them.

cdef enum:
    TEMPERATURES = 28

cdef double WORST_LOSS = 36.04365338911715  # -log(2^-52), where scikit-learn's log_loss also stops
cdef double NEGLIGIBLE = 1e-100             # a term is dropped here, before squaring makes it subnormal and slow
N_TEMPERATURES, LARGEST_LOSS = TEMPERATURES, WORST_LOSS


@cython.final
cdef class TemperedLoss(Job):
    """Adds the weighted losses of `rows`, whose classes are `truth`, to `out`."""

    cdef Scorer scorer
    cdef Rows rows
    cdef object owned
    cdef const double* truth
    cdef const double* weights
    cdef double* out
    cdef double* partials
    cdef double hottest
    cdef Py_ssize_t block_rows

    def __cinit__(self, Scorer scorer not None, Rows rows not None, cnp.ndarray truth, cnp.ndarray weights,
                  double hottest, cnp.ndarray out):
        cdef Py_ssize_t i
        scorer.check_suits(rows)
        self.scorer, self.rows, self.hottest, self.owned = scorer, rows, hottest, (truth, weights, out)
        self.truth, self.weights = doubles(truth, rows.n_rows), doubles(weights, rows.n_rows)
        for i in range(rows.n_rows):
            if not 0 <= self.truth[i] < scorer.n_classes:
                raise IndexError(self.truth[i])
        self.out = doubles(out, TEMPERATURES)
        self.work = scorer.work_for(rows) + rows.n_rows * <double>TEMPERATURES * (5 + 0.2 * scorer.n_classes)
        self.block_rows = rows_in_block(rows.n_rows, self.work)
        self.n_blocks = ceil_div(rows.n_rows, self.block_rows)

    def __dealloc__(self):
        free(self.partials)

    cdef Py_ssize_t reserve(self, Py_ssize_t wave, int threads) except -1:
        self.partials = <double*>zeroed(8 * wave * TEMPERATURES)
        return wave

    cdef Py_ssize_t block(self, Py_ssize_t index, Py_ssize_t slot) noexcept nogil:
        cdef Py_ssize_t n, first = index * self.block_rows, stop = min(self.rows.n_rows, first + self.block_rows)
        cdef Py_ssize_t outcome = DONE
        cdef double[TILE] best, winners
        cdef double[TEMPERATURES] losses
        cdef Work work
        cdef void* memory = self.scorer.equip(&work, stop - first, True)
        if memory == NULL:
            return OUT_OF_MEMORY
        memset(losses, 0, sizeof(losses))
        while first < stop and outcome == DONE:
            n = min(<Py_ssize_t>TILE, stop - first)
            outcome = self.scorer.settle_tile(self.rows, first, n, &work, best, winners)
            self.add_tile(first, n, work.scores, best, 0, losses)
            self.add_tile(first, n, work.scores, best, 1, losses)
            first += n
        free(memory)
        memcpy(self.partials + slot * TEMPERATURES, losses, sizeof(losses))
        return outcome

    cdef void add_tile(self, Py_ssize_t first, Py_ssize_t n, const double* scores, const double* best, int rung,
                       double* losses) noexcept nogil:
        """Every other temperature, from that rung down."""
        cdef double[TEMPERATURES][TILE] totals
        cdef double[TILE] terms
        cdef double gap, cold = (sqrt(2) if rung else 1) / self.hottest
        cdef Py_ssize_t k, t, v, i, vectors = ceil_div(n, LANES)
        cdef vec term
        memset(totals, 0, sizeof(totals) // 2)
        for k in range(self.scorer.n_classes):
            for v in range(vectors):
                term = v_sub(v_load(scores + k * TILE + v * LANES), v_load(best + v * LANES))
                term = v_mul(term, v_set(cold))
                exponentiate(&term, 1)
                v_store(terms + v * LANES, term)
            for t in range(TEMPERATURES // 2):
                for v in range(vectors):
                    term = v_load(terms + v * LANES)
                    term = v_keep(v_lt(v_set(NEGLIGIBLE), term), term)
                    v_store(&totals[t][v * LANES], v_add(v_load(&totals[t][v * LANES]), term))
                    v_store(terms + v * LANES, v_mul(term, term))
        for i in range(n):
            gap = (best[i] - scores[<Py_ssize_t>self.truth[first + i] * TILE + i]) * cold
            for t in range(TEMPERATURES // 2):
                losses[2 * t + rung] += self.weights[first + i] * min(log(totals[t][i]) + gap, WORST_LOSS)
                gap *= 2

    cdef void fold(self, Py_ssize_t slot) noexcept nogil:
        cdef Py_ssize_t t
        for t in range(TEMPERATURES):
            self.out[t] += self.partials[slot * TEMPERATURES + t]
