# From scores to answers, for every model. Class k's scores lie at scores + k * stride, one row in each lane.

cdef enum:
    WAYS = 4    # exponentials computed side by side, since each is one long chain of dependent operations
    MOST_WAYS = 6

cdef double LEAST_EXPONENT = -708   # exp below this is subnormal, and is returned as 0
# exp(r) for |r| <= ln(2) / 2, highest power first: 1 + r + r^2 times a Chebyshev fit, which is within 2e-17.
cdef double[12] EXP_SERIES = [
    2.510038549551032e-08, 2.7620088445409746e-07, 2.7557268459997064e-06, 2.4801521295954376e-05,
    0.00019841269863053618, 0.0013888888917213717, 0.008333333333330062, 0.04166666666662413,
    0.16666666666666669, 0.5000000000000001, 1, 1,
]
# 2 atanh(s) / s for |s| <= 0.1716, in powers of s^2, highest first: 2 + s^2 times a Chebyshev fit, within 1e-17.
cdef double[8] LOG_SERIES = [
    0.14617807153417323, 0.15331611722055008, 0.1818289243253687, 0.22222211089379496,
    0.28571428626253836, 0.3999999999989889, 0.666666666666667, 2,
]


cdef inline void exponentiate(vec* x, int ways) noexcept nogil:
    """exp(x) for x <= 0, to about 2 units in the last place: 2^n times a series in x - n ln 2."""
    cdef vec[MOST_WAYS] r, series
    cdef vec n, biased, rounder = v_set(6755399441055744.0 + 1023)  # 1.5 * 2^52 leaves n + 1023 in the low bits
    cdef mask normal
    cdef int w, term
    for w in range(ways):
        normal = v_lt(v_set(LEAST_EXPONENT), x[w])
        r[w] = v_keep(normal, x[w])
        biased = v_fma(r[w], v_set(1.4426950408889634), rounder)
        n = v_sub(biased, rounder)
        # ln 2 in two parts; n times the first is exact.
        r[w] = v_fma(n, v_set(-1.4286068203094173e-06), v_fma(n, v_set(-0.693145751953125), r[w]))
        x[w], series[w] = v_keep(normal, v_to_exponent(biased)), v_set(EXP_SERIES[0])
    for term in range(1, 12):
        for w in range(ways):
            series[w] = v_fma(series[w], r[w], v_set(EXP_SERIES[term]))
    for w in range(ways):
        x[w] = v_mul(x[w], series[w])


cdef inline vec logarithm(vec x) noexcept nogil:
    """log(x) for x from 2^-1021 to 2^1021, to about 2 units in the last place: n ln 2 + 2 atanh(s)."""
    cdef vec biased = v_exponent(v_mul(x, v_set(1.4142135623730951)))   # 2^52 + 1023 + n
    cdef vec m = v_mul(x, v_to_exponent(v_sub(v_set(2.0 ** 53 + 2046), biased)))  # x / 2^n: within sqrt(2) of 1
    cdef vec s = v_div(v_sub(m, v_set(1)), v_add(m, v_set(1)))
    cdef vec square = v_mul(s, s), series = v_set(LOG_SERIES[0])
    cdef int term
    for term in range(1, 8):
        series = v_fma(series, square, v_set(LOG_SERIES[term]))
    return v_fma(v_sub(biased, v_set(2.0 ** 52 + 1023)), v_set(0.6931471805599453), v_mul(s, series))


cdef inline uint64_t find_best(const double* scores, Py_ssize_t stride, Py_ssize_t n_classes, double limit, double* best,
                               double* winners, bint named) noexcept nogil:
    """For WAYS vectors of rows. Returns a bit for each that is sound."""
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
            top[w], probe[w] = v_max(top[w], score), v_add(probe[w], score)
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
    """`normalise` for the probabilities of two classes, of which only the loser needs an exponential."""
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
    """Turn a few vectors of rows' scores into the output, in place. Meanwhile `out`, where it will go, is fetched."""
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
    cdef Py_ssize_t i, k
    for i in range(first, n):
        for k in range(n_classes):
            out[i * n_classes + k] = scores[k * stride + i]


cdef inline void write_rows(const double* scores, Py_ssize_t stride, Py_ssize_t n_classes, Py_ssize_t n,
                            double* out) noexcept nogil:
    """n x n_classes values. With a constant number of classes the compiler interleaves whole vectors."""
    cdef Py_ssize_t i, v, k
    if n_classes == 2:
        copy_by_rows(scores, stride, 2, 0, n, out)
    elif n_classes == 3:
        copy_by_rows(scores, stride, 3, 0, n, out)
    elif n_classes == 4:
        copy_by_rows(scores, stride, 4, 0, n, out)
    elif n_classes < LANES:     # each row spills into the next, so the last ones are copied
        for i in range((n - 1) // LANES if n_classes > 1 else 0):
            transpose_square(scores + i * LANES, stride, out + i * LANES * n_classes, n_classes)
        copy_by_rows(scores, stride, n_classes, (n - 1) // LANES * LANES if n_classes > 1 else 0, n, out)
    else:
        for i in range(n // LANES):
            for v in range(ceil_div(n_classes, LANES)):
                k = min(v * LANES, n_classes - LANES)   # the last square overlaps the one before
                transpose_square(scores + k * stride + i * LANES, stride, out + i * LANES * n_classes + k, n_classes)
        copy_by_rows(scores, stride, n_classes, n // LANES * LANES, n, out)


cdef inline void write_scores(double* scores, Py_ssize_t stride, Py_ssize_t n_classes, Py_ssize_t n,
                              const double* best, Output output, double* out, int ways) noexcept nogil:
    cdef Py_ssize_t run, i
    if output != JOINT:
        for run in range(ceil_div(n, ways * LANES)):
            i = run * ways * LANES
            if output != PROBA:
                normalise(scores + i, stride, n_classes, best + i, output, out + i * n_classes, ways)
            elif n_classes == 2:
                normalise_two(scores + i, stride, out + 2 * i, ways)
            else:   # a constant takes the choices out of its loops
                normalise(scores + i, stride, n_classes, best + i, PROBA, out + i * n_classes, ways)
    if output == LOG_TOTAL:
        memcpy(out, scores, 8 * n)
    else:
        write_rows(scores, stride, n_classes, n, out)


# exported
cdef void write_tile(double* scores, Py_ssize_t n_classes, Py_ssize_t n, const double* best, Output output,
                     double* out) noexcept nogil:
    write_scores(scores, TILE, n_classes, n, best, output, out, WAYS)


# exported
cdef void write_row(const double* scores, Py_ssize_t n_classes, double best, double* room, Output output,
                    double* out) noexcept nogil:
    cdef double[LANES] bests
    cdef Py_ssize_t k
    v_store(bests, v_set(best))
    for k in range(n_classes):
        v_store(room + k * LANES, v_set(scores[k]))
    write_scores(room, LANES, n_classes, 1, bests, output, out, 1)


cdef inline void copy_labels(const int32_t* codes, Py_ssize_t n, const char* labels, Py_ssize_t size,
                             char* out) noexcept nogil:
    cdef Py_ssize_t i
    for i in range(n):
        memcpy(out + size * i, labels + size * codes[i], size)


# exported
cdef void write_labels(const double* winners, Py_ssize_t n, const char* labels, Py_ssize_t size,
                       char* out) noexcept nogil:
    cdef int32_t[TILE] codes
    cdef Py_ssize_t i
    for i in range(n):  # on its own, so that the compiler vectorises it
        codes[i] = <int32_t>winners[i]
    if size == 8:  # a constant size makes each copy one move
        copy_labels(codes, n, labels, 8, out)
    elif size == 4:
        copy_labels(codes, n, labels, 4, out)
    elif size == 1:
        copy_labels(codes, n, labels, 1, out)
    else:
        copy_labels(codes, n, labels, size, out)


# exported
cdef void fill_tile(double* scores, const double* starts, Py_ssize_t n_classes) noexcept nogil:
    cdef Py_ssize_t k, v
    for k in range(round_up(n_classes, QUAD)):
        for v in range(TILE // LANES):
            v_store(scores + k * TILE + v * LANES, v_set(starts[k]))
