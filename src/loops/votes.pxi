# Votes: scores less their mean over the classes that have weight.

cdef enum:
    VOTES_AHEAD = 4096  # bytes prefetched, since a fresh output is not in the nearest caches and its stores would wait


cdef inline bint find_means(const double* scores, Py_ssize_t n, Py_ssize_t padded, const double* counted,
                            double n_counted, double* means) noexcept nogil:
    """Of up to LANES votes, `padded` apart. Turned, their sums fill one vector. False if one is not finite."""
    cdef double[LANES * LANES] sums, turned
    cdef Py_ssize_t lane, v
    cdef vec[LANES] totals
    cdef mask counts
    for lane in range(LANES):
        totals[lane] = v_set(0)
    for v in range(padded // LANES):
        counts = positive(v_load(counted + v * LANES))
        for lane in range(LANES):
            totals[lane] = v_add(totals[lane], v_keep(counts, v_load(scores + lane * padded + v * LANES)))
    for lane in range(LANES):
        v_store(sums + lane * LANES, totals[lane])
    transpose_square(sums, LANES, turned, LANES)
    cdef vec total = v_load(turned)
    for lane in range(1, LANES):
        total = v_add(total, v_load(turned + lane * LANES))
    v_store(means, v_div(total, v_set(n_counted)))
    return not ~v_bits(v_eq(v_sub(total, total), v_set(0))) & lanes_among(n)


cdef double careful_mean(const double* scores, const double* counted, Py_ssize_t n_classes) noexcept nogil:
    """Over the classes that have weight, and in which the value is possible."""
    cdef Py_ssize_t k, n_possible = 0
    cdef double mean = 0
    for k in range(n_classes):
        n_possible += counted[k] > 0 and scores[k] > -INFINITY
    for k in range(n_classes):
        if counted[k] and scores[k] > -INFINITY:
            mean += scores[k] / n_possible
    return mean


# exported
cdef bint centre_votes(const double* scores, Py_ssize_t n, Py_ssize_t n_classes, const double* counted,
                       double n_counted, double* out, Py_ssize_t room) noexcept nogil:
    cdef Py_ssize_t run, j, v, at, padded = round_up(n_classes, GROUP)
    cdef double[PANEL] means
    cdef bint ordinary = True
    cdef mask counts
    for run in range(ceil_div(n, LANES)):
        j = run * LANES
        ordinary &= find_means(scores + j * padded, n - j, padded, counted, n_counted, means + j)
    if not ordinary:
        for j in range(n):
            means[j] = careful_mean(scores + j * padded, counted, n_classes)
    for v in range(ceil_div(n_classes, LANES) - 1, -1, -1):  # what spills past the classes is overwritten later
        counts = positive(v_load(counted + v * LANES))
        for j in range(n):
            at = j * n_classes + v * LANES
            prefetch(<uintptr_t>(out + at) + VOTES_AHEAD)
            store_some(out + at, v_keep(counts, v_sub(v_load(scores + j * padded + v * LANES), v_set(means[j]))),
                       room - at)
    return ordinary
