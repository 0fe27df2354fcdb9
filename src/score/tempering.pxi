# Held-out log-loss at a whole ladder of temperatures, each sqrt(2) below the last. They divide the log-likelihoods,
# and leave the priors alone.
#
# Halving the temperature squares each likelihood, so a score needs two exponentials for the whole ladder.

cdef enum:
    TEMPERATURES = 28
    # Candidates scored together. Their sums for two vectors of rows fill 20 of AVX-512's 32 registers, or 10 of 16.
    CANDIDATES = 5 + 5 * (LANES == 8)

cdef double WORST_LOSS = 36.04365338911715  # -log(2^-52), where scikit-learn's log_loss also stops
cdef double NEGLIGIBLE = 1e-100     # added to each square, which would otherwise become subnormal and slow
cdef double LEAST_PRIOR = 1e-80     # a smaller one counts as this, beside which NEGLIGIBLE still is
cdef double[TEMPERATURES] COLDNESS = [2 ** (rung / 2) for rung in range(28)]    # the hottest temperature over each
cdef double[9] TAYLOR_SERIES = [1 / 40320.0, 1 / 5040.0, 1 / 720.0, 1 / 120.0, 1 / 24.0, 1 / 6.0, 0.5, 1, 1]
N_TEMPERATURES, N_CANDIDATES, LARGEST_LOSS = TEMPERATURES, CANDIDATES, WORST_LOSS

cdef struct Truths:     # of each row in a tile
    double[TILE] gaps   # the best log-likelihood less that of the row's class, at the hottest temperature
    double[TILE] log_priors
    double[TILE] weights
    double widest       # of the gaps


cdef inline void exponentiate_hot(vec* x, int ways) noexcept nogil:
    """At the hottest temperatures most x are above -1/16, where Taylor's series to x^8 is within 16^-9 / 9! < 2^-54."""
    cdef vec[MOST_WAYS] series
    cdef int w, term, near = lanes_among(LANES)
    for w in range(1, ways, 2):     # the odd rungs' are the larger
        near &= v_bits(v_lt(v_set(-1.0 / 16), x[w]))
    if near != lanes_among(LANES):
        exponentiate(x, ways)
        return
    for w in range(ways):
        series[w] = v_set(TAYLOR_SERIES[0])
    for term in range(1, 9):
        for w in range(ways):
            series[w] = v_fma(series[w], x[w], v_set(TAYLOR_SERIES[term]))
    for w in range(ways):
        x[w] = series[w]


cdef inline void add_likelihoods(const double* scores, vec best, const double* priors, double hottest, double* totals,
                                 int classes) noexcept nogil:
    """Add up to 3 classes' tempered likelihoods, times their priors, to a vector of rows' total at each rung."""
    cdef vec[MOST_WAYS] terms
    cdef vec[3] prior
    cdef vec gap, total
    cdef Py_ssize_t c, pair, odd
    for c in range(classes):
        gap, prior[c] = v_sub(v_load(scores + c * TILE), best), v_set(priors[c])
        terms[2 * c], terms[2 * c + 1] = v_mul(gap, v_set(1 / hottest)), v_mul(gap, v_set(sqrt(2) / hottest))
    exponentiate_hot(terms, 2 * classes)
    for pair in range(TEMPERATURES // 2):
        for odd in range(2):
            total = v_load(totals)
            for c in range(classes):
                total = v_fma(terms[2 * c + odd], prior[c], total)
                terms[2 * c + odd] = v_fma(terms[2 * c + odd], terms[2 * c + odd], v_set(NEGLIGIBLE))
            v_store(totals, total)
            totals += TILE


cdef inline vec clipped_losses(const double* totals, const Truths* truths, double coldness,
                               Py_ssize_t n) noexcept nogil:
    cdef vec loss, losses = v_set(0)
    cdef Py_ssize_t v, i
    for v in range(ceil_div(n, LANES)):
        i = v * LANES
        loss = v_sub(logarithm(v_load(totals + i)), v_load(truths.log_priors + i))
        loss = v_fma(v_load(truths.gaps + i), v_set(coldness), loss)
        loss = v_select(v_lt(loss, v_set(WORST_LOSS)), loss, v_set(WORST_LOSS))
        losses = v_fma(v_load(truths.weights + i), loss, losses)
    return losses


cdef inline vec unclipped_losses(const double* totals, const Truths* truths, double coldness) noexcept nogil:
    """Of a whole tile without weights, by one logarithm of the totals' product."""
    cdef vec product = v_set(1), gaps = v_set(0), log_priors = v_set(0)
    cdef Py_ssize_t v
    for v in range(TILE // LANES):
        product = v_mul(product, v_load(totals + v * LANES))
        gaps = v_add(gaps, v_load(truths.gaps + v * LANES))
        log_priors = v_add(log_priors, v_load(truths.log_priors + v * LANES))
    return v_fma(gaps, v_set(coldness), v_sub(logarithm(product), log_priors))


cdef class HeldOutLoss(Job):
    """Adds the weighted losses of `rows`, whose classes are `truth`, to `out`: candidates x temperatures.

    A subclass finds the log-likelihoods, which are minus infinity in a class that is impossible.
    """

    cdef Rows rows
    cdef object owned
    cdef const double* truth
    cdef const double* weights  # NULL: all 1
    cdef double* out
    cdef double* partials
    cdef double* priors     # and then their logarithms
    cdef double hottest, least_log_prior
    cdef bint multiplies    # whether a tile's totals, which lie from the least prior to 1, may be multiplied
    cdef Py_ssize_t n_classes, n_candidates, block_rows

    def __cinit__(self, Rows rows not None, cnp.ndarray truth, cnp.ndarray weights, cnp.ndarray priors,
                  double hottest, cnp.ndarray out, *_):
        cdef Py_ssize_t i, k
        self.rows, self.hottest, self.owned = rows, hottest, (truth, weights, out)
        self.n_classes, self.n_candidates = len(priors), len(out)
        self.truth = doubles(truth, rows.n_rows)
        if weights is not None:
            self.weights = doubles(weights, rows.n_rows)
        self.out = doubles(out, self.n_candidates * TEMPERATURES)
        for i in range(rows.n_rows):
            if not 0 <= self.truth[i] < self.n_classes:
                raise IndexError(self.truth[i])
        self.priors = <double*>zeroed(8 * 2 * self.n_classes)
        for k in range(self.n_classes):
            self.priors[k] = max(doubles(priors, self.n_classes)[k], LEAST_PRIOR)
            self.priors[self.n_classes + k] = log(self.priors[k])
            self.least_log_prior = min(self.least_log_prior, log(self.priors[k]))
        self.multiplies = weights is None and self.least_log_prior * (TILE // LANES) > LEAST_EXPONENT + 1

    def __dealloc__(self):
        free(self.partials)
        free(self.priors)

    cdef void cut(self, double scoring_work) noexcept:
        self.work = scoring_work + self.rows.n_rows * self.n_candidates * (16 + 3.0 * self.n_classes)
        self.block_rows = rows_in_block(self.rows.n_rows, self.work / self.n_candidates)
        self.n_blocks = ceil_div(self.rows.n_rows, self.block_rows)

    cdef Py_ssize_t reserve(self, Py_ssize_t wave, int threads) except -1:
        self.partials = <double*>zeroed(8 * wave * self.n_candidates * TEMPERATURES)
        return wave

    cdef Py_ssize_t add_rows(self, Py_ssize_t first, Py_ssize_t stop, double* losses) noexcept nogil:
        """Score each tile, and pass it to `add_tile`. Returns what a block does."""
        return DONE

    cdef Py_ssize_t block(self, Py_ssize_t index, Py_ssize_t slot) noexcept nogil:
        cdef Py_ssize_t t, lane, first = index * self.block_rows, size = self.n_candidates * TEMPERATURES
        cdef double[CANDIDATES * TEMPERATURES * LANES] losses
        memset(losses, 0, sizeof(losses))
        cdef Py_ssize_t outcome = self.add_rows(first, min(self.rows.n_rows, first + self.block_rows), losses)
        for t in range(size):
            self.partials[slot * size + t] = 0
            for lane in range(LANES):
                self.partials[slot * size + t] += losses[t * LANES + lane]
        return outcome

    cdef void add_tile(self, Py_ssize_t first, Py_ssize_t n, const double* scores, const double* best,
                       double* losses) noexcept nogil:
        """One candidate's losses: a vector for each rung. A row's is log(total) - log(prior) + its tempered gap."""
        cdef double[TEMPERATURES * TILE + GROUP] room
        cdef double* totals = on_line(room)
        cdef Truths truths
        cdef Py_ssize_t t
        cdef vec loss
        self.find_totals(n, scores, best, totals)
        self.find_truths(first, n, scores, best, &truths)
        for t in range(TEMPERATURES):
            if self.multiplies and n == TILE and truths.widest * COLDNESS[t] - self.least_log_prior <= WORST_LOSS:
                loss = unclipped_losses(totals + t * TILE, &truths, COLDNESS[t])
            else:
                loss = clipped_losses(totals + t * TILE, &truths, COLDNESS[t], n)
            v_store(losses + t * LANES, v_add(v_load(losses + t * LANES), loss))

    cdef inline void find_totals(self, Py_ssize_t n, const double* scores, const double* best,
                                 double* totals) noexcept nogil:
        """Rungs x rows: the sum over the classes of prior x tempered likelihood, with the best likelihood as 1."""
        cdef Py_ssize_t v, i, k, left
        cdef vec top
        memset(totals, 0, 8 * TEMPERATURES * TILE)
        for v in range(ceil_div(n, LANES)):
            i, k, left = v * LANES, 0, self.n_classes
            top = v_load(best + i)
            while left > 4 or left == 3:
                add_likelihoods(scores + k * TILE + i, top, self.priors + k, self.hottest, totals + i, 3)
                k, left = k + 3, left - 3
            while left > 1:
                add_likelihoods(scores + k * TILE + i, top, self.priors + k, self.hottest, totals + i, 2)
                k, left = k + 2, left - 2
            if left:
                add_likelihoods(scores + k * TILE + i, top, self.priors + k, self.hottest, totals + i, 1)

    cdef inline void find_truths(self, Py_ssize_t first, Py_ssize_t n, const double* scores, const double* best,
                                 Truths* out) noexcept nogil:
        cdef Py_ssize_t i, k
        cdef double gap, widest = 0, cold = 1 / self.hottest
        for i in range(n):
            k = <Py_ssize_t>self.truth[first + i]
            gap = (best[i] - scores[k * TILE + i]) * cold
            out.gaps[i], out.log_priors[i], widest = gap, self.priors[self.n_classes + k], max(widest, gap)
            out.weights[i] = 1 if self.weights == NULL else self.weights[first + i]
        for i in range(n, round_up(n, LANES)):
            out.gaps[i] = out.log_priors[i] = out.weights[i] = 0
        out.widest = widest

    cdef void fold(self, Py_ssize_t slot) noexcept nogil:
        cdef Py_ssize_t t, size = self.n_candidates * TEMPERATURES
        for t in range(size):
            self.out[t] += self.partials[slot * size + t]


@cython.final
cdef class ScorerLoss(HeldOutLoss):
    """Of one candidate, for any rows that its scorer can answer."""

    cdef Scorer scorer

    def __cinit__(self, rows, truth, weights, priors, hottest, out, Scorer scorer not None):
        scorer.check_suits(self.rows)
        if self.n_candidates != 1 or scorer.n_classes != self.n_classes:
            raise ValueError("expected one row of losses, and a prior for each class")
        self.scorer = scorer
        self.cut(scorer.work_for(self.rows))

    cdef Py_ssize_t add_rows(self, Py_ssize_t first, Py_ssize_t stop, double* losses) noexcept nogil:
        cdef Py_ssize_t n, outcome = DONE
        cdef double[TILE] best, winners
        cdef Work work
        cdef void* memory = self.scorer.equip(&work, stop - first, True)
        if memory == NULL:
            return OUT_OF_MEMORY
        while first < stop and outcome == DONE:
            n = min(<Py_ssize_t>TILE, stop - first)
            outcome = self.scorer.settle_tile(self.rows, first, n, &work, best, winners)
            if outcome == DONE:
                self.add_tile(first, n, work.scores, best, losses)
            first += n
        free(memory)
        return outcome


cdef inline void score_candidates(const double* panel, Py_ssize_t width, const double* means, const double* slopes,
                                  const double* constants, const double* starts, double* scores, Py_ssize_t pitch,
                                  Ahead* ahead, bint gaps) noexcept nogil:
    """A strip of rows in one class, for candidates `pitch` apart. They go on from `scores` if `starts` is NULL."""
    cdef vec[CANDIDATES][2] sums
    cdef vec[2] squares, observed
    cdef vec x, deviation
    cdef Py_ssize_t j, c, half
    for c in range(CANDIDATES):
        for half in range(2):
            sums[c][half] = v_load(scores + c * pitch + half * LANES) if starts == NULL else v_set(starts[c])
    for j in range(width):
        fetch(ahead, 1)
        for half in range(2):
            x = v_load(panel + j * TILE + half * LANES)
            deviation = v_sub(x, v_set(means[j]))
            squares[half] = v_mul(deviation, deviation)
            if gaps:
                squares[half], observed[half] = v_keep(v_eq(x, x), squares[half]), v_keep(v_eq(x, x), v_set(1))
        for c in range(CANDIDATES):
            for half in range(2):
                sums[c][half] = v_fma(squares[half], v_set(slopes[j * CANDIDATES + c]), sums[c][half])
                if gaps:
                    sums[c][half] = v_fma(observed[half], v_set(constants[j * CANDIDATES + c]), sums[c][half])
    for c in range(CANDIDATES):
        for half in range(2):
            v_store(scores + c * pitch + half * LANES, sums[c][half])


@cython.final
cdef class NormalLosses(HeldOutLoss):
    """Of N_CANDIDATES normal models that share their means, and so their squared deviations, for dense rows.

    A score is start + the sum over observed features of slope (x - mean)^2 + constant. `starts` is classes x
    candidates, and `slopes` classes x features x candidates. So is `constants`, or None if the rows have no gaps.
    `unsound[c]` becomes 1 if a row is too far out for these scores, and then that candidate's losses mean nothing.
    """

    cdef object tables
    cdef const double* means
    cdef const double* slopes
    cdef const double* constants
    cdef const double* starts
    cdef double* unsound

    def __cinit__(self, Dense rows not None, truth, weights, priors, hottest, out, cnp.ndarray means,
                  cnp.ndarray slopes, cnp.ndarray constants, cnp.ndarray starts, cnp.ndarray unsound):
        cdef Py_ssize_t size = self.n_classes * rows.n_cols
        if self.n_candidates != CANDIDATES:
            raise ValueError("expected a row of losses for each candidate")
        self.tables, self.unsound = (means, slopes, constants, starts, unsound), doubles(unsound, CANDIDATES)
        self.means, self.slopes = doubles(means, size), doubles(slopes, size * CANDIDATES)
        self.starts = doubles(starts, self.n_classes * CANDIDATES)
        if constants is not None:
            self.constants = doubles(constants, size * CANDIDATES)
        self.cut(0.04 * rows.n_rows * size * CANDIDATES)

    cdef Py_ssize_t add_rows(self, Py_ssize_t first, Py_ssize_t stop, double* losses) noexcept nogil:
        cdef Py_ssize_t c, n, pitch = self.n_classes * TILE
        cdef double[TILE] best, winners
        cdef void* memory = calloc(8 * (CANDIDATES * pitch + 2 * PANEL * TILE) + LINE, 1)
        if memory == NULL:
            return OUT_OF_MEMORY
        cdef double* panel = on_line(memory)
        cdef double* scores = panel + 2 * PANEL * TILE
        while first < stop:
            n = min(<Py_ssize_t>TILE, stop - first)
            self.score_tile(first, n, panel, scores)
            for c in range(CANDIDATES):
                if find_winners(scores + c * pitch, TILE, self.n_classes, n, FAR_SCORE, best, winners):
                    self.unsound[c] = 1
                else:
                    self.add_tile(first, n, scores + c * pitch, best, losses + c * TEMPERATURES * LANES)
            first += n
        free(memory)
        return DONE

    cdef void score_tile(self, Py_ssize_t first, Py_ssize_t n, double* panel, double* scores) noexcept nogil:
        cdef Py_ssize_t p, col, width, k, s, strip, cell, n_cols = self.rows.n_cols, pitch = self.n_classes * TILE
        cdef Ahead ahead = (<Dense>self.rows).ahead(first + TILE, TILE, self.n_classes * n_cols * (TILE // STRIP))
        cdef const double* starts
        cdef const double* slopes
        for p in range(ceil_div(n_cols, PANEL)):
            col = p * PANEL
            width = min(<Py_ssize_t>PANEL, n_cols - col)
            (<Dense>self.rows).by_columns(first, n, col, width, panel + PANEL * TILE, panel)
            for k in range(self.n_classes):
                cell = k * n_cols + col
                starts, slopes = self.starts + k * CANDIDATES if p == 0 else NULL, self.slopes + cell * CANDIDATES
                for s in range(ceil_div(n, STRIP)):
                    strip = s * STRIP
                    if self.constants == NULL:
                        score_candidates(panel + strip, width, self.means + cell, slopes, NULL, starts,
                                         scores + k * TILE + strip, pitch, &ahead, False)
                    else:
                        score_candidates(panel + strip, width, self.means + cell, slopes,
                                         self.constants + cell * CANDIDATES, starts, scores + k * TILE + strip, pitch,
                                         &ahead, True)
