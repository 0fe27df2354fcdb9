# Turning the classes' scores (joint log-likelihoods) into labels and probabilities, for every model.
#
# The scores have the shape (n_classes, stride), with one row of X in each lane. The vector exp and log are here too.

cdef enum:
    # This many exponentials are computed side by side, since each is one long chain of dependent operations.
    WAYS = 4
    # The most that any caller asks for is tempering.pxi's two temperatures for each of three classes.
    MOST_WAYS = 6

# Below about this, exp is subnormal. It is then returned as 0.
cdef double LEAST_EXPONENT = -708
# These coefficients, highest power first, give exp(r) for |r| <= ln(2) / 2. They are 1 + r + r^2 times a Chebyshev fit,
# which is within 2e-17.
cdef double[12] EXP_SERIES = [
    2.510038549551032e-08, 2.7620088445409746e-07, 2.7557268459997064e-06, 2.4801521295954376e-05,
    0.00019841269863053618, 0.0013888888917213717, 0.008333333333330062, 0.04166666666662413,
    0.16666666666666669, 0.5000000000000001, 1, 1,
]
# These coefficients of powers of s^2, highest first, give 2 atanh(s) / s for |s| <= 0.1716. They are 2 + s^2 times a
# Chebyshev fit, which is within 1e-17.
cdef double[8] LOG_SERIES = [
    0.14617807153417323, 0.15331611722055008, 0.1818289243253687, 0.22222211089379496,
    0.28571428626253836, 0.3999999999989889, 0.666666666666667, 2,
]


cdef inline void exponentiate(vec* x, int ways) noexcept nogil:
    """Replace each of the vectors `x` (ways,) by its exponential. No value may be above 0.

    The result is 2^n times a series in r = x - n ln 2, and is right to about 2 units in the last place.
    """
    cdef vec[MOST_WAYS] r, series
    # Adding this, which is 1.5 * 2^52 + 1023, rounds to a whole n and leaves n + 1023 in the low bits.
    cdef vec n, biased, rounder = v_set(6755399441055744.0 + 1023)
    cdef mask normal
    cdef int w, term
    for w in range(ways):
        normal = v_lt(v_set(LEAST_EXPONENT), x[w])
        r[w] = v_keep(normal, x[w])
        biased = v_fma(r[w], v_set(1.4426950408889634), rounder)
        n = v_sub(biased, rounder)
        # ln 2 is split in two parts, so that n times the larger is exact.
        r[w] = v_fma(n, v_set(-1.4286068203094173e-06), v_fma(n, v_set(-0.693145751953125), r[w]))
        x[w] = v_keep(normal, v_to_exponent(biased))
        series[w] = v_set(EXP_SERIES[0])
    for term in range(1, 12):
        for w in range(ways):
            series[w] = v_fma(series[w], r[w], v_set(EXP_SERIES[term]))
    for w in range(ways):
        x[w] = v_mul(x[w], series[w])


cdef inline vec logarithm(vec x) noexcept nogil:
    """Return log(x), for x from 2^-1021 to 2^1021.

    With x = 2^n m and s = (m - 1) / (m + 1), it is n ln 2 + 2 atanh(s), right to about 2 units in the last place.
    """
    cdef vec biased = v_exponent(v_mul(x, v_set(1.4142135623730951)))   # 2^52 + 1023 + n
    cdef vec m = v_mul(x, v_to_exponent(v_sub(v_set(2.0 ** 53 + 2046), biased)))  # x / 2^n: within sqrt(2) of 1
    cdef vec s = v_div(v_sub(m, v_set(1)), v_add(m, v_set(1)))
    cdef vec square = v_mul(s, s), series = v_set(LOG_SERIES[0])
    cdef int term
    for term in range(1, 8):
        series = v_fma(series, square, v_set(LOG_SERIES[term]))
    return v_fma(v_sub(biased, v_set(2.0 ** 52 + 1023)), v_set(0.6931471805599453), v_mul(s, series))


cdef inline uint64_t find_best(const double* scores, Py_ssize_t stride, Py_ssize_t n_classes, double limit,
                               double* best, double* winners, bint named) noexcept nogil:
    """Do what `find_winners` does for WAYS vectors of rows, but return a bit for each row that is sound.

    `probe` sums a row's scores, so that a NaN in any of them shows. The winners are written only if `named`.
    """
    cdef vec[WAYS] top, winner, probe
    cdef vec score, number = v_set(0)
    cdef Py_ssize_t w, k
    cdef uint64_t sound = 0
    for w in range(WAYS):
        top[w] = probe[w] = v_load(scores + w * LANES)
        winner[w] = number
    for k in range(1, n_classes):
        number = v_add(number, v_set(1))
        for w in range(WAYS):
            score = v_load(scores + k * stride + w * LANES)
            winner[w] = v_select(v_lt(top[w], score), number, winner[w])
            top[w] = v_max(top[w], score)
            probe[w] = v_add(probe[w], score)
    for w in range(WAYS):
        v_store(best + w * LANES, top[w])
        if named:
            v_store(winners + w * LANES, winner[w])
        score = v_select(v_eq(probe[w], probe[w]), magnitude(top[w]), probe[w])
        sound |= <uint64_t>v_bits(v_lt(score, v_set(limit))) << (w * LANES)
    return sound


# exported
cdef uint64_t find_winners(const double* scores, Py_ssize_t stride, Py_ssize_t n_classes, Py_ssize_t n, double limit,
                           double* best, double* winners) noexcept nogil:
    """Fill `best` with each of n rows' highest score, and `winners`, unless it is NULL, with its first such class.

    `scores` is (n_classes, stride), and the outputs are (TILE,). Return a bit for each row that has a NaN, or whose
    best score is not within +-limit.
    """
    cdef Py_ssize_t run, i
    cdef uint64_t sound = 0
    for run in range(ceil_div(n, WAYS * LANES)):
        i = run * WAYS * LANES
        if winners == NULL:
            sound |= find_best(scores + i, stride, n_classes, limit, best + i, NULL, False) << i
        else:
            sound |= find_best(scores + i, stride, n_classes, limit, best + i, winners + i, True) << i
    return ~sound & first_bits(n)


cdef inline void normalise_two(double* scores, Py_ssize_t stride, const double* out, int ways) noexcept nogil:
    """Do what `normalise` does for two classes' probabilities. Only the loser needs an exponential."""
    cdef vec[WAYS] terms, margins
    cdef vec larger, smaller
    cdef Py_ssize_t w
    prefetch_bytes(<uintptr_t>out, 16 * ways * LANES)
    for w in range(ways):
        margins[w] = v_sub(v_load(scores + w * LANES), v_load(scores + stride + w * LANES))
        terms[w] = negative(magnitude(margins[w]))
    exponentiate(terms, ways)
    for w in range(ways):
        larger = v_div(v_set(1), v_add(v_set(1), terms[w]))
        smaller = v_mul(terms[w], larger)
        v_store(scores + w * LANES, v_select(positive(margins[w]), larger, smaller))
        v_store(scores + stride + w * LANES, v_select(positive(margins[w]), smaller, larger))


cdef inline void normalise(double* scores, Py_ssize_t stride, Py_ssize_t n_classes, const double* best, Output output,
                           const double* out, int ways) noexcept nogil:
    """Turn `ways` vectors of rows' scores into the output in place, by the softmax or its logarithm.

    `best` is each row's highest score. `out`, where the result will be copied later, is only prefetched.
    """
    cdef vec[WAYS] terms, totals
    cdef Py_ssize_t k, w
    cdef double* at
    for w in range(ways):
        totals[w] = v_set(0)
    for k in range(n_classes):
        at = scores + k * stride
        if output != LOG_TOTAL:
            prefetch_bytes(<uintptr_t>out + 8 * k * ways * LANES, 8 * ways * LANES)
        for w in range(ways):
            terms[w] = v_sub(v_load(at + w * LANES), v_load(best + w * LANES))
            if output == LOG_PROBA:
                v_store(at + w * LANES, terms[w])
        exponentiate(terms, ways)
        for w in range(ways):
            totals[w] = v_add(totals[w], terms[w])
            if output == PROBA:
                v_store(at + w * LANES, terms[w])
    for w in range(ways):
        totals[w] = v_div(v_set(1), totals[w]) if output == PROBA else logarithm(totals[w])
    if output == LOG_TOTAL:
        for w in range(ways):
            v_store(scores + w * LANES, v_add(v_load(best + w * LANES), totals[w]))
        return
    for k in range(n_classes):
        for w in range(ways):
            at = scores + k * stride + w * LANES
            v_store(at, v_mul(v_load(at), totals[w]) if output == PROBA else v_sub(v_load(at), totals[w]))


cdef inline void copy_by_rows(const double* scores, Py_ssize_t stride, Py_ssize_t n_classes, Py_ssize_t first,
                              Py_ssize_t n, double* out) noexcept nogil:
    """Transpose rows `first` up to n of `scores` into `out` (n, n_classes), one value at a time."""
    cdef Py_ssize_t i, k
    for i in range(first, n):
        for k in range(n_classes):
            out[i * n_classes + k] = scores[k * stride + i]


cdef inline void write_rows(const double* scores, Py_ssize_t stride, Py_ssize_t n_classes, Py_ssize_t n,
                            double* out) noexcept nogil:
    """Transpose `scores` (n_classes, stride) into `out` (n, n_classes).

    Given a literal number of classes, the compiler interleaves whole vectors.
    """
    cdef Py_ssize_t i, v, k
    if n_classes == 2:
        copy_by_rows(scores, stride, 2, 0, n, out)
    elif n_classes == 3:
        copy_by_rows(scores, stride, 3, 0, n, out)
    elif n_classes == 4:
        copy_by_rows(scores, stride, 4, 0, n, out)
    elif n_classes < LANES:     # Each row's vector spills into the next row, so the last rows are copied singly.
        for i in range((n - 1) // LANES if n_classes > 1 else 0):
            transpose_square(scores + i * LANES, stride, out + i * LANES * n_classes, n_classes)
        copy_by_rows(scores, stride, n_classes, (n - 1) // LANES * LANES if n_classes > 1 else 0, n, out)
    else:
        for i in range(n // LANES):
            for v in range(ceil_div(n_classes, LANES)):
                k = min(v * LANES, n_classes - LANES)   # The last square overlaps the one before.
                transpose_square(scores + k * stride + i * LANES, stride, out + i * LANES * n_classes + k, n_classes)
        copy_by_rows(scores, stride, n_classes, n // LANES * LANES, n, out)


cdef inline void write_scores(double* scores, Py_ssize_t stride, Py_ssize_t n_classes, Py_ssize_t n, const double* best,
                              Output output, double* out, int ways) noexcept nogil:
    """Write n rows of the output to `out`, which is (n, n_classes), or (n,) for LOG_TOTAL."""
    cdef Py_ssize_t run, i
    if output != JOINT:
        for run in range(ceil_div(n, ways * LANES)):
            i = run * ways * LANES
            if output != PROBA:
                normalise(scores + i, stride, n_classes, best + i, output, out + i * n_classes, ways)
            elif n_classes == 2:
                normalise_two(scores + i, stride, out + 2 * i, ways)
            else:   # The literal PROBA takes the branches out of the loops.
                normalise(scores + i, stride, n_classes, best + i, PROBA, out + i * n_classes, ways)
    if output == LOG_TOTAL:
        memcpy(out, scores, 8 * n)
    else:
        write_rows(scores, stride, n_classes, n, out)


# exported
cdef void shift_tile(double* scores, Py_ssize_t n_classes, Py_ssize_t n, const double* best,
                     const double* targets) noexcept nogil:
    """Shift n rows of `scores` (n_classes, TILE), so that each row's `best` (TILE,) becomes its `targets` (TILE,).

    A losing class stays below that target, even where it would round up to it.
    """
    cdef double[TILE] ceilings
    cdef vec target, step, ceiling, lag, shifted, zero = v_set(0)
    cdef Py_ssize_t k, v
    for v in range(ceil_div(n, LANES)):
        target = v_load(targets + v * LANES)
        step = v_max(v_mul(v_max(target, v_sub(zero, target)), v_set(DBL_EPSILON)), v_set(DBL_MIN))
        v_store(ceilings + v * LANES, v_sub(target, step))
    for k in range(n_classes):
        for v in range(ceil_div(n, LANES)):
            target = v_load(targets + v * LANES)
            ceiling = v_load(ceilings + v * LANES)
            lag = v_sub(v_load(scores + k * TILE + v * LANES), v_load(best + v * LANES))
            shifted = v_add(target, lag)
            shifted = v_select(v_lt(shifted, ceiling), shifted, ceiling)
            v_store(scores + k * TILE + v * LANES, v_select(v_lt(lag, zero), shifted, target))


# exported
cdef void write_tile(double* scores, Py_ssize_t n_classes, Py_ssize_t n, const double* best, Output output,
                     double* out) noexcept nogil:
    """Write n rows of any output but LABELS to `out`. This overwrites `scores` (n_classes, TILE)."""
    write_scores(scores, TILE, n_classes, n, best, output, out, WAYS)


# exported
cdef void write_row(const double* scores, Py_ssize_t n_classes, double best, double* room, Output output,
                    double* out) noexcept nogil:
    """Write one row's output from its `scores` (n_classes,), with exactly the bits that it would get in a tile.

    `room` (n_classes, LANES) is scratch space.
    """
    cdef double[LANES] bests
    cdef Py_ssize_t k
    v_store(bests, v_set(best))
    for k in range(n_classes):
        v_store(room + k * LANES, v_set(scores[k]))
    write_scores(room, LANES, n_classes, 1, bests, output, out, 1)


cdef inline void copy_labels(const int32_t* codes, Py_ssize_t n, const char* labels, Py_ssize_t size,
                             char* out) noexcept nogil:
    """Copy the label of each of `codes` (n,) to `out`. A label has `size` bytes."""
    cdef Py_ssize_t i
    for i in range(n):
        memcpy(out + size * i, labels + size * codes[i], size)


# exported
cdef void write_labels(const double* winners, Py_ssize_t n, const char* labels, Py_ssize_t size,
                       char* out) noexcept nogil:
    """Fill `out` (n,) with the label of each class in `winners` (n,). A label has `size` bytes."""
    cdef int32_t[TILE] codes
    cdef Py_ssize_t i
    for i in range(n):  # This is a loop of its own so that the compiler vectorises it.
        codes[i] = <int32_t>winners[i]
    if size == 8:  # A literal size makes each copy one instruction.
        copy_labels(codes, n, labels, 8, out)
    elif size == 4:
        copy_labels(codes, n, labels, 4, out)
    elif size == 1:
        copy_labels(codes, n, labels, 1, out)
    else:
        copy_labels(codes, n, labels, size, out)


# exported
cdef void fill_tile(double* scores, const double* starts, Py_ssize_t n_classes) noexcept nogil:
    """Set all of each class's `scores` (n_classes, TILE) to its value in `starts`, in whole quads of classes."""
    cdef Py_ssize_t k, v
    for k in range(round_up(n_classes, QUAD)):
        for v in range(TILE // LANES):
            v_store(scores + k * TILE + v * LANES, v_set(starts[k]))
