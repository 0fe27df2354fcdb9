# Turning scores into votes, by subtracting their mean over the classes that have weight.

cdef enum:
    # A page of the output is prefetched, since new memory is not in the nearest caches and stores to it would wait.
    VOTES_AHEAD = 4096


cdef inline bint find_means(const double* scores, Py_ssize_t n, Py_ssize_t padded, const double* counted,
                            double n_counted, double* means) noexcept nogil:
    """Fill `means` (LANES,) with the mean of each row of `scores` (LANES, padded) over the counted classes.

    Return False if one of the first n is not finite.
    """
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
    """Return the mean of `scores` (n_classes,) over the counted classes in which the value is possible."""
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
    """Write the votes of `scores` (n, padded) to `out` (n, n_classes). Return False if a plain mean was not finite.

    `counted` (padded,) is positive for the `n_counted` classes that have weight, and the others' votes are 0. n is at
    most PANEL, and `out` has `room` places in all.
    """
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
    # The last vector goes first, so that what it spills into the next row is overwritten.
    for v in range(ceil_div(n_classes, LANES) - 1, -1, -1):
        counts = positive(v_load(counted + v * LANES))
        for j in range(n):
            at = j * n_classes + v * LANES
            prefetch(<uintptr_t>(out + at) + VOTES_AHEAD)
            store_some(out + at, v_keep(counts, v_sub(v_load(scores + j * padded + v * LANES), v_set(means[j]))),
                       room - at)
    return ordinary
