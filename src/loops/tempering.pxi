# The log-loss of held-out rows at many temperatures at once, and their scores under several candidate smoothings.
#
# A temperature divides the log-likelihoods. The temperatures form a ladder, whose rungs fall from the hottest by
# factors of sqrt(2). Halving a temperature squares each likelihood, so a score needs only two exponentials for all the
# rungs.

cdef enum:
    # This many candidates are scored together. A strip's sums fill 20 of AVX-512's 32 registers, or 10 of 16.
    CANDIDATES = 5 + 5 * (LANES == 8)

# This is added to each square, which would otherwise become subnormal and slow. It is far too small to change a loss.
cdef double NEGLIGIBLE = 1e-100
# This is the hottest temperature divided by each rung's.
cdef double[TEMPERATURES] COLDNESS = [2 ** (rung / 2) for rung in range(28)]
# These are the coefficients of exp, 1 / n! from n = 8 down to 0.
cdef double[9] TAYLOR_SERIES = [1 / 40320.0, 1 / 5040.0, 1 / 720.0, 1 / 120.0, 1 / 24.0, 1 / 6.0, 0.5, 1, 1]

# These describe the true class of each row in a tile.
cdef struct Truths:
    double[TILE] shortfalls   # the best log-likelihood less that of the row's class, at the hottest temperature
    double[TILE] log_priors
    double[TILE] weights
    double widest       # the largest shortfall


cdef inline void exponentiate_hot(vec* x, int ways) noexcept nogil:
    """Do what `exponentiate` does, but faster if all of x are above -1/16, as most are at the hottest temperatures.

    Taylor's series up to x^8 is then within 16^-9 / 9!, which is below 2^-54.
    """
    cdef vec[MOST_WAYS] series
    cdef int w, term, near = lanes_among(LANES)
    for w in range(1, ways, 2):     # The odd rungs' values are the farther from 0.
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
    """Add prior times tempered likelihood, for at most 3 classes, to a vector of `totals` (TEMPERATURES, TILE)."""
    cdef vec[MOST_WAYS] terms
    cdef vec[3] prior
    cdef vec shortfall, total
    cdef Py_ssize_t c, pair, odd
    for c in range(classes):
        shortfall = v_sub(v_load(scores + c * TILE), best)
        prior[c] = v_set(priors[c])
        terms[2 * c] = v_mul(shortfall, v_set(1 / hottest))
        terms[2 * c + 1] = v_mul(shortfall, v_set(sqrt(2) / hottest))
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
    """Return n rows' weighted losses at one rung, each at most WORST_LOSS, as a sum in each lane."""
    cdef vec loss, losses = v_set(0)
    cdef Py_ssize_t v, i
    for v in range(ceil_div(n, LANES)):
        i = v * LANES
        loss = v_sub(logarithm(v_load(totals + i)), v_load(truths.log_priors + i))
        loss = v_fma(v_load(truths.shortfalls + i), v_set(coldness), loss)
        loss = v_select(v_lt(loss, v_set(WORST_LOSS)), loss, v_set(WORST_LOSS))
        losses = v_fma(v_load(truths.weights + i), loss, losses)
    return losses


cdef inline vec unclipped_losses(const double* totals, const Truths* truths, double coldness) noexcept nogil:
    """Return a whole unweighted tile's losses at one rung, as a sum in each lane, by one logarithm of a product."""
    cdef vec product = v_set(1), shortfalls = v_set(0), log_priors = v_set(0)
    cdef Py_ssize_t v
    for v in range(TILE // LANES):
        product = v_mul(product, v_load(totals + v * LANES))
        shortfalls = v_add(shortfalls, v_load(truths.shortfalls + v * LANES))
        log_priors = v_add(log_priors, v_load(truths.log_priors + v * LANES))
    return v_fma(shortfalls, v_set(coldness), v_sub(logarithm(product), log_priors))


cdef inline void find_totals(const HeldOut* held, Py_ssize_t n, const double* scores, const double* best,
                             double* totals) noexcept nogil:
    """Fill `totals` (TEMPERATURES, TILE) with the sum over the classes of prior times tempered likelihood.

    The likelihoods are divided by each row's best.
    """
    cdef Py_ssize_t v, i, k, left
    cdef vec top
    memset(totals, 0, 8 * TEMPERATURES * TILE)
    for v in range(ceil_div(n, LANES)):
        i, k, left = v * LANES, 0, held.n_classes
        top = v_load(best + i)
        while left > 4 or left == 3:
            add_likelihoods(scores + k * TILE + i, top, held.priors + k, held.hottest, totals + i, 3)
            k, left = k + 3, left - 3
        while left > 1:
            add_likelihoods(scores + k * TILE + i, top, held.priors + k, held.hottest, totals + i, 2)
            k, left = k + 2, left - 2
        if left:
            add_likelihoods(scores + k * TILE + i, top, held.priors + k, held.hottest, totals + i, 1)


cdef inline void find_truths(const HeldOut* held, Py_ssize_t first, Py_ssize_t n, const double* scores,
                             const double* best, Truths* out) noexcept nogil:
    """Fill `out` for the n held-out rows from `first` on. The rest of the last vector is set to 0."""
    cdef Py_ssize_t i, k
    cdef double shortfall, widest = 0, cold = 1 / held.hottest
    for i in range(n):
        k = <Py_ssize_t>held.truth[first + i]
        shortfall = (best[i] - scores[k * TILE + i]) * cold
        out.shortfalls[i] = shortfall
        out.log_priors[i] = held.priors[held.n_classes + k]
        widest = max(widest, shortfall)
        out.weights[i] = 1 if held.weights == NULL else held.weights[first + i]
    for i in range(n, round_up(n, LANES)):
        out.shortfalls[i] = out.log_priors[i] = out.weights[i] = 0
    out.widest = widest


# exported
cdef void add_losses(const HeldOut* held, Py_ssize_t first, Py_ssize_t n, const double* scores, const double* best,
                     double* losses) noexcept nogil:
    """Add the log-losses of the n held-out rows from `first` on to `losses` (TEMPERATURES, LANES).

    `scores` (n_classes, TILE) are their log-likelihoods, and `best` (TILE,) each row's highest. A row's loss is
    log(total) - log(prior) + its tempered shortfall.
    """
    cdef double[TEMPERATURES * TILE + GROUP] room
    cdef double* totals = on_line(room)
    cdef Truths truths
    cdef Py_ssize_t t
    cdef vec loss
    # The totals lie between the least prior and 1, so this says whether their product is safe from underflow.
    cdef bint multiplies = held.weights == NULL and held.least_log_prior * (TILE // LANES) > LEAST_EXPONENT + 1
    find_totals(held, n, scores, best, totals)
    find_truths(held, first, n, scores, best, &truths)
    for t in range(TEMPERATURES):
        if multiplies and n == TILE and truths.widest * COLDNESS[t] - held.least_log_prior <= WORST_LOSS:
            loss = unclipped_losses(totals + t * TILE, &truths, COLDNESS[t])
        else:
            loss = clipped_losses(totals + t * TILE, &truths, COLDNESS[t], n)
        v_store(losses + t * LANES, v_add(v_load(losses + t * LANES), loss))


cdef inline void score_candidates(const double* panel, Py_ssize_t width, const double* means, const double* slopes,
                                  const double* constants, const double* starts, double* scores, Py_ssize_t stride,
                                  Prefetcher* ahead, bint skips_missing) noexcept nogil:
    """Do what `score_candidates_panel` does for one strip of rows."""
    cdef vec[CANDIDATES][2] sums
    cdef vec[2] squares, observed
    cdef vec x, deviation
    cdef Py_ssize_t j, c, half
    for c in range(CANDIDATES):
        for half in range(2):
            sums[c][half] = v_load(scores + c * stride + half * LANES) if starts == NULL else v_set(starts[c])
    for j in range(width):
        fetch(ahead, 1)
        for half in range(2):
            x = v_load(panel + j * TILE + half * LANES)
            deviation = v_sub(x, v_set(means[j]))
            squares[half] = v_mul(deviation, deviation)
            if skips_missing:
                squares[half] = v_keep(v_eq(x, x), squares[half])
                observed[half] = v_keep(v_eq(x, x), v_set(1))
        for c in range(CANDIDATES):
            for half in range(2):
                sums[c][half] = v_fma(squares[half], v_set(slopes[j * CANDIDATES + c]), sums[c][half])
                if skips_missing:
                    sums[c][half] = v_fma(observed[half], v_set(constants[j * CANDIDATES + c]), sums[c][half])
    for c in range(CANDIDATES):
        for half in range(2):
            v_store(scores + c * stride + half * LANES, sums[c][half])


# exported
cdef void score_candidates_panel(const double* panel, Py_ssize_t width, Py_ssize_t n, const double* means,
                                 const double* slopes, const double* constants, const double* starts, double* scores,
                                 Py_ssize_t stride, Prefetcher* ahead) noexcept nogil:
    """Add one class's log-likelihoods of n rows of `panel` (width, TILE) to `scores` (CANDIDATES, stride).

    `means` is (width,), and `slopes` (width, CANDIDATES) multiplies the squared deviations. `constants`, of the same
    shape, is added for each value that is present, and is NULL if none is missing. Unless it is NULL, `starts`
    (CANDIDATES,) replaces what `scores` held.
    """
    cdef Py_ssize_t strip, i
    for strip in range(ceil_div(n, STRIP)):
        i = strip * STRIP
        if constants == NULL:
            score_candidates(panel + i, width, means, slopes, NULL, starts, scores + i, stride, ahead, False)
        else:
            score_candidates(panel + i, width, means, slopes, constants, starts, scores + i, stride, ahead, True)
