# Kernel density estimates for KernelNB: counting a column's rows, and smoothing its bins.
#
# Each bin is placed at the normal score of its rank, where one rule for the bandwidth suits any column. A class's
# density is a fitted normal density (the "start") times a kernel estimate of the correction to it. docs/method.md gives
# the recipe. A vector holds one bin's values for several classes.

# With this power, 4.91 (p^0.14 - (1 - p)^0.14) is within 1% of the normal score of p, out to a score of 3.
cdef double SCORE_POWER = 0.14
# The bandwidth is this times the class's standard deviation times rows^(-1/5), in the form of Silverman's rule.
cdef double BANDWIDTH = 0.4
# A class's variance is shrunk by this many rows of the pooled variance, so that a tiny class has a bandwidth.
cdef double POOLED_ROWS = 10
# This many rows are added to both the seen and the expected, so that the start prevails where rows are few.
cdef double START_ROWS = 3
# The plain kernel estimate has this small share, which covers rows where the start has almost no density.
cdef double PLAIN_SHARE = 0.1
# A bin's own count begins to be believed at this squared distance from the estimate: two standard errors.
cdef double SURPRISE = 4
# This keeps the pooled variance above 0, and is small beside the scores' variance of about 1.
cdef double LEAST_VARIANCE = 1e-4

cdef struct Ranks:      # Each array has a value for each bin, and room for whole vectors.
    double* scores
    double* slopes      # These are the score's derivatives by the rank, up to a factor.
    const double* rows  # These are effective rows, as all rows in this file are.
    double n_rows
    vec* vectors        # This is working space for five vectors a bin.

# These are sums of rows weighted by the kernel, for a vector of classes.
cdef struct KernelSums:
    vec seen            # the class's own
    vec expected        # those that the start expects, up to a factor
    vec pooled          # those of all the classes


cdef inline vec power_of(vec x, double exponent) noexcept nogil:
    """Return x to that power, for positive x."""
    x = v_mul(logarithm(x), v_set(exponent))
    exponentiate(&x, 1)
    return x


cdef inline void rank_bins(const Bins* bins, Ranks* ranks) noexcept nogil:
    """Fill `ranks` with the normal score of each bin's middle rank, and the score's slope there."""
    cdef Py_ssize_t b, v
    cdef double below = 0, total = total_of(bins.totals, bins.size)
    cdef vec lower, upper, rising, falling
    ranks.rows = bins.totals
    ranks.n_rows = max(total, 1e-100)
    for b in range(bins.size):
        ranks.scores[b] = below + ranks.rows[b] / 2
        below += ranks.rows[b]
    fill(ranks.scores + bins.size, 0, LANES)
    for v in range(ceil_div(bins.size, LANES)):
        lower = v_max(v_mul(v_load(ranks.scores + v * LANES), v_set(1 / ranks.n_rows)), v_set(1e-12))
        upper = v_max(v_sub(v_set(1), lower), v_set(1e-12))
        rising = power_of(lower, SCORE_POWER)
        falling = power_of(upper, SCORE_POWER)
        v_store(ranks.scores + v * LANES, v_mul(v_sub(rising, falling), v_set(4.91)))
        v_store(ranks.slopes + v * LANES, v_add(v_div(rising, lower), v_div(falling, upper)))


cdef inline vec counts_at(const Bins* bins, Py_ssize_t b, Py_ssize_t k) noexcept nogil:
    """Return the weights in bin b of the classes from k on. Lanes past the last class read the next bin."""
    return load_some(bins.counts + b * bins.n_classes + k, (bins.size - b) * bins.n_classes - k)


cdef inline vec per_weight_at(const Bins* bins, Py_ssize_t k) noexcept nogil:
    """Return the rows for a unit of weight in the classes from k on."""
    return load_some(bins.per_weight + k, bins.n_classes - k)


cdef inline double measure_classes(const Bins* bins, const Ranks* ranks, double* rows, double* means,
                                   double* scatters) noexcept nogil:
    """Fill `rows`, `means` and `scatters` (padded,) with each class's count, mean score and sum of squared deviations.

    Return the pooled variance of the scores.
    """
    cdef Py_ssize_t b, v
    cdef vec counts, score, n, total, squares, mean, per_weight
    for v in range(ceil_div(bins.n_classes, LANES)):
        n = total = squares = v_set(0)
        per_weight = per_weight_at(bins, v * LANES)
        for b in range(bins.size):
            counts = v_mul(counts_at(bins, b, v * LANES), per_weight)
            score = v_set(ranks.scores[b])
            n, counts = v_add(n, counts), v_mul(counts, score)
            total = v_add(total, counts)
            squares = v_fma(counts, score, squares)
        mean = v_div(total, v_max(n, v_set(DBL_MIN)))
        v_store(rows + v * LANES, n)
        v_store(means + v * LANES, mean)
        v_store(scatters + v * LANES, v_max(v_sub(squares, v_mul(mean, total)), v_set(0)))
    return total_of(scatters, bins.n_classes) / ranks.n_rows + LEAST_VARIANCE


cdef inline KernelSums pass_sums_on(KernelSums sums, const Bins* bins, const Ranks* ranks, Py_ssize_t b, Py_ssize_t k,
                                    vec start, vec decay) noexcept nogil:
    """Return the sums with bin b added, and multiplied by the kernel's `decay` on the way to the next bin."""
    sums.seen = v_mul(v_add(sums.seen, counts_at(bins, b, k)), decay)
    sums.expected = v_mul(v_fma(start, v_set(ranks.rows[b]), sums.expected), decay)
    sums.pooled = v_mul(v_add(sums.pooled, v_set(ranks.rows[b])), decay)
    return sums


cdef inline vec sharpen_share(vec share, vec own, double rows) noexcept nogil:
    """Return a class's estimated `share` of a bin's rows, moved towards its `own` count where chance cannot explain it.

    That happens at a price or a code that one class keeps using.
    """
    cdef vec excess = v_sub(own, v_mul(share, v_set(rows)))
    cdef vec variance = v_fma(v_mul(share, v_set(rows)), v_max(v_sub(v_set(1), share), v_set(0)), v_set(1))
    cdef vec chance = v_mul(variance, v_set(SURPRISE))
    cdef vec trust = v_sub(v_set(1), v_div(chance, v_max(v_mul(excess, excess), chance)))
    return v_fma(trust, v_div(excess, v_set(max(rows, DBL_MIN))), share)


cdef inline void smooth_classes(const Bins* bins, const Ranks* ranks, Py_ssize_t k, vec n, vec mean, vec variance,
                                Py_ssize_t first, Py_ssize_t stop, double* logs, Py_ssize_t stride) noexcept nogil:
    """Do what `smooth_bins` does for the vector of classes from k on, which have n rows and that mean and variance.

    The kernel falls by a factor from each bin to the next, so one pass from each end gives all its sums.
    """
    cdef vec* starts = ranks.vectors                # the normal density over the pooled one, up to a factor
    cdef vec* decays = starts + bins.size + WAYS    # the kernel's fall from the bin before
    cdef KernelSums* from_left = <KernelSums*>(decays + bins.size + 1)
    cdef KernelSums sums
    cdef vec per_weight = per_weight_at(bins, k)
    cdef Py_ssize_t b, group
    cdef vec step, seen, expected, plain, ratio, one = v_set(1), area = v_set(DBL_MIN)
    cdef vec steepness = v_div(v_set(-0.5), variance)
    cdef vec sharpness = v_mul(power_of(variance, -0.5), v_mul(power_of(v_max(n, one), 0.2), v_set(1 / BANDWIDTH)))
    for group in range(ceil_div(bins.size, WAYS)):
        for b in range(group * WAYS, (group + 1) * WAYS):
            step = v_sub(v_set(ranks.scores[min(b, bins.size - 1)]), mean)
            starts[b] = v_mul(v_mul(step, step), steepness)
        exponentiate(starts + group * WAYS, WAYS)
    decays[0] = decays[bins.size] = one
    for b in range(bins.size):
        starts[b] = v_mul(starts[b], v_set(ranks.slopes[b]))
        area = v_fma(starts[b], v_set(ranks.rows[b]), area)
    for b in range(1, bins.size):
        step = v_mul(v_set(ranks.scores[b] - ranks.scores[b - 1]), sharpness)
        decays[b] = v_div(one, v_fma(step, v_fma(step, v_set(0.5), one), one))
    sums.seen = sums.expected = sums.pooled = v_set(0)
    for b in range(stop):
        from_left[b] = sums
        sums = pass_sums_on(sums, bins, ranks, b, k, starts[b], decays[b + 1])
    sums.seen = sums.expected = sums.pooled = v_set(0)
    for b in range(bins.size - 1, first - 1, -1):
        if b < stop:
            from_left[b] = pass_sums_on(from_left[b], bins, ranks, b, k, starts[b], one)
            seen = v_mul(v_add(sums.seen, from_left[b].seen), per_weight)
            expected = v_mul(v_div(v_add(sums.expected, from_left[b].expected), area), n)
            # Both estimates are the class's share of the bin's rows.
            plain = v_div(seen, v_max(v_add(sums.pooled, from_left[b].pooled), v_set(DBL_MIN)))
            ratio = v_div(v_add(seen, v_set(START_ROWS)), v_add(expected, v_set(START_ROWS)))
            ratio = v_mul(v_mul(v_div(starts[b], area), n), v_mul(ratio, v_set(1 - PLAIN_SHARE)))
            ratio = v_fma(plain, v_set(PLAIN_SHARE), ratio)
            ratio = sharpen_share(ratio, v_mul(counts_at(bins, b, k), per_weight), ranks.rows[b])
            ratio = v_fma(ratio, v_set(ranks.n_rows), one)
            v_store(logs + (b - first) * stride + k, logarithm(v_div(ratio, v_add(n, one))))
        sums = pass_sums_on(sums, bins, ranks, b, k, starts[b], decays[b])


cdef inline void fill_empty_classes(const double* rows, Py_ssize_t n_classes, double n_rows,
                                    double* logs) noexcept nogil:
    """Give each class without rows the mean of the others' densities, so that it gains nothing from the column.

    `rows` and `logs` are (n_classes,).
    """
    cdef Py_ssize_t k
    cdef double total = DBL_MIN
    for k in range(n_classes):
        total += rows[k] / n_rows * exp(logs[k])
    for k in range(n_classes):
        if rows[k] == 0:
            logs[k] = log(total)


# exported
cdef void smooth_bins(const Bins* bins, Py_ssize_t first, Py_ssize_t stop, double* room, double* logs) noexcept nogil:
    """Fill `logs` (stop - first, padded) with the log of each class's density over that of all classes together.

    It covers the bins from `first` up to `stop`. `room` is scratch space, whose size `smoothing_room` gives.
    """
    cdef Py_ssize_t v, k, b, padded = round_up(bins.n_classes, GROUP)
    cdef Ranks ranks
    cdef vec n, variance
    ranks.scores = room + 3 * padded
    ranks.slopes = ranks.scores + bins.size + GROUP
    ranks.vectors = <vec*>on_line(ranks.slopes + bins.size + GROUP)
    rank_bins(bins, &ranks)
    cdef double pooled = measure_classes(bins, &ranks, room, room + padded, room + 2 * padded)
    for v in range(ceil_div(bins.n_classes, LANES)):
        k = v * LANES
        n = v_load(room + k)
        variance = v_div(v_add(v_load(room + 2 * padded + k), v_set(POOLED_ROWS * pooled)),
                         v_add(n, v_set(POOLED_ROWS)))
        smooth_classes(bins, &ranks, k, n, v_load(room + padded + k), variance, first, stop, logs, padded)
    for k in range(bins.n_classes):
        if room[k] == 0:
            for b in range(stop - first):
                fill_empty_classes(room, bins.n_classes, ranks.n_rows, logs + b * padded)
            break


# exported
cdef bint count_run(EdgeSearch search, Pieces pieces, const double* x, const int32_t* codes, const double* weights,
                    Py_ssize_t n) noexcept nogil:
    """Add `x` (n,), with its classes `codes` and its `weights`, to the pieces that the values fall in.

    n is at most TILE. Return False at a value that is not allowed.
    """
    cdef int32_t[TILE] places
    cdef Py_ssize_t i, at
    find_places(&search, x, n, places)
    for i in range(n):
        at = places[i]
        if not pieces.lows[at] <= x[i] <= pieces.highs[at]:  # A value between two that were seen needs no check.
            if not acceptable(x + i, 1, pieces.skips_missing) or (weights[i] > 0 and fabs(x[i]) >= pieces.largest):
                return False
            if weights[i] == 0 or x[i] != x[i]:
                continue
            pieces.lows[at] = min(pieces.lows[at], x[i] + 0.0)  # Adding 0 turns -0 into 0.
            pieces.highs[at] = max(pieces.highs[at], x[i])
        if pieces.places == NULL:
            pieces.counts[at * pieces.n_classes + codes[i]] += weights[i]
        else:
            pieces.places[i] = <int32_t>at
        if pieces.rows != NULL:
            pieces.rows[at] += weights[i] > 0
    return True
