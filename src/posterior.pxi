# From scores to answers, for every model. Class k's scores lie at scores + k * pitch, one row in each lane.

cpdef enum Output:
    LABELS = 0
    PROBA = 1
    LOG_PROBA = 2
    JOINT = 3

cdef double LEAST_EXPONENT = -708   # exp below this is subnormal, and is returned as 0


cdef inline vec v_exp(vec x) noexcept nogil:
    """exp(x) for x <= 0, to about 2 units in the last place: 2^n times a series in x - n ln 2."""
    cdef vec rounder = v_set(6755399441055744.0 + 1023)  # 1.5 * 2^52 leaves n + 1023 in the low bits
    cdef mask normal = v_lt(v_set(LEAST_EXPONENT), x)
    x = v_keep(normal, x)
    cdef vec biased = v_fma(x, v_set(1.4426950408889634), rounder)
    cdef vec n = v_sub(biased, rounder)
    # ln 2 in two parts; n times the first is exact.
    cdef vec r = v_fma(n, v_set(-1.4286068203094173e-06), v_fma(n, v_set(-0.693145751953125), x))
    cdef vec r2 = v_mul(r, r)
    cdef vec even = v_set(1.0 / 479001600), odd = v_set(1.0 / 6227020800.0)  # two chains, to halve the latency
    even, odd = v_fma(even, r2, v_set(1.0 / 3628800)), v_fma(odd, r2, v_set(1.0 / 39916800))
    even, odd = v_fma(even, r2, v_set(1.0 / 40320)), v_fma(odd, r2, v_set(1.0 / 362880))
    even, odd = v_fma(even, r2, v_set(1.0 / 720)), v_fma(odd, r2, v_set(1.0 / 5040))
    even, odd = v_fma(even, r2, v_set(1.0 / 24)), v_fma(odd, r2, v_set(1.0 / 120))
    even, odd = v_fma(even, r2, v_set(1.0 / 2)), v_fma(odd, r2, v_set(1.0 / 6))
    cdef vec series = v_add(v_set(1), v_fma(v_fma(odd, r, even), r2, r))
    return v_keep(normal, v_mul(series, v_to_exponent(biased)))


cdef inline uint64_t first_bits(Py_ssize_t n) noexcept nogil:
    return ~(<uint64_t>0) >> (TILE - n)


cdef inline uint64_t find_winners(const double* scores, Py_ssize_t pitch, Py_ssize_t n_classes, Py_ssize_t n,
                                  double limit, double* best, double* winners) noexcept nogil:
    """Each row's best score and its first class. Returns a bit for each row with NaN or a best beyond +-limit."""
    cdef Py_ssize_t v, k
    cdef vec top, winner, score, probe, number
    cdef uint64_t sound = 0
    for v in range(ceil_div(n, LANES)):
        top = probe = v_load(scores + v * LANES)
        winner = number = v_set(0)
        for k in range(1, n_classes):
            score = v_load(scores + k * pitch + v * LANES)
            number = v_add(number, v_set(1))
            winner = v_max(winner, v_keep(v_lt(top, score), number))
            top = v_max(top, score)
            probe = v_add(probe, score)
        v_store(best + v * LANES, top)
        v_store(winners + v * LANES, winner)
        score = v_select(v_eq(probe, probe), v_max(top, v_sub(v_set(0), top)), probe)
        sound |= <uint64_t>v_bits(v_lt(score, v_set(limit))) << (v * LANES)
    return ~sound & first_bits(n)


cdef inline void write_scores(double* scores, Py_ssize_t pitch, Py_ssize_t n_classes, Py_ssize_t n,
                              const double* best, Output output, double* out) noexcept nogil:
    """Write n x n_classes values: softmax, log-softmax, or the scores as they are."""
    cdef double[TILE] totals
    cdef Py_ssize_t v, k, i, vectors = ceil_div(n, LANES)
    cdef vec score, term
    cdef double* at
    cdef double change
    if output != JOINT:
        for v in range(vectors):
            v_store(totals + v * LANES, v_set(0))
        for k in range(n_classes):
            for v in range(vectors):
                at = scores + k * pitch + v * LANES
                score = v_sub(v_load(at), v_load(best + v * LANES))
                term = v_exp(score)
                v_store(at, term if output == PROBA else score)
                v_store(totals + v * LANES, v_add(v_load(totals + v * LANES), term))
    if output == PROBA:
        for v in range(vectors):
            term = v_div(v_set(1), v_load(totals + v * LANES))
            for k in range(n_classes):
                at = scores + k * pitch + v * LANES
                v_store(at, v_mul(v_load(at), term))
    for i in range(n):
        change = log(totals[i]) if output == LOG_PROBA else 0
        for k in range(n_classes):
            out[i * n_classes + k] = scores[k * pitch + i] - change


cdef inline void write_labels(const double* winners, Py_ssize_t n, const char* labels, Py_ssize_t size,
                              char* out) noexcept nogil:
    cdef Py_ssize_t i
    if size == 8:  # a constant size makes each copy one move
        for i in range(n):
            memcpy(out + 8 * i, labels + 8 * <Py_ssize_t>winners[i], 8)
    elif size == 4:
        for i in range(n):
            memcpy(out + 4 * i, labels + 4 * <Py_ssize_t>winners[i], 4)
    elif size == 1:
        for i in range(n):
            out[i] = labels[<Py_ssize_t>winners[i]]
    else:
        for i in range(n):
            memcpy(out + size * i, labels + size * <Py_ssize_t>winners[i], size)
