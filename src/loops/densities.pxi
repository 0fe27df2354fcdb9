# The vector steps of smoothing a histogram.

cdef enum:
    EVENING_PASSES = 16     # enough to spread a knot's noise over a bandwidth on either side


cdef void even_out(double* knots, Py_ssize_t n) noexcept nogil:
    cdef double[MOST_KNOTS] widths
    cdef double excess, contrast, likeness
    cdef Py_ssize_t i
    for _ in range(EVENING_PASSES):
        for i in range(n - 1):
            widths[i] = knots[i + 1] - knots[i]
        for i in range(1, n - 1):
            excess = widths[i] - widths[i - 1]
            contrast = excess / (widths[i] + widths[i - 1] + DBL_MIN)
            likeness = 1 - contrast * contrast
            knots[i] += excess * likeness * likeness * (1.0 / 3)


cdef void share_out(const Bins* bins, const Ranking* ranking, Py_ssize_t first, Py_ssize_t n,
                    double* mass) noexcept nogil:
    cdef Py_ssize_t i, k, b, v, start, n_classes = bins.n_classes, size = bins.size * n_classes
    cdef Py_ssize_t low = max(first, 0), high = min(first + n, ranking.n_knots) - 1
    cdef double knot, sharpness, share, origin = ranking.origin
    cdef double[LANES] lower, upper
    cdef vec counts, below, above
    cdef Py_ssize_t stop = count_below(bins.centres, bins.size, ranking.knots[low] + origin)  # or a little short
    memset(mass, 0, 8 * n * n_classes)
    while stop < bins.size and bins.centres[stop] - origin < ranking.knots[low]:
        stop += 1
    for i in range(low, high):
        knot, sharpness = ranking.knots[i], 1 / (ranking.knots[i + 1] - ranking.knots[i])
        start = stop
        while stop < bins.size and bins.centres[stop] - origin < ranking.knots[i + 1]:
            stop += 1
        for v in range(ceil_div(n_classes, LANES)):  # lanes past the classes read the next bin, and are dropped
            below = above = v_set(0)
            for b in range(start, stop):
                share, k = (bins.centres[b] - origin - knot) * sharpness, b * n_classes + v * LANES
                counts = load_some(bins.counts + k, size - k)
                below, above = v_fma(v_set(1 - share), counts, below), v_fma(v_set(share), counts, above)
            v_store(lower, below)
            v_store(upper, above)
            for k in range(min(<Py_ssize_t>LANES, n_classes - v * LANES)):
                mass[(i - first) * n_classes + v * LANES + k] += lower[k]
                mass[(i - first + 1) * n_classes + v * LANES + k] = upper[k]


cdef void take_logs(double* values, Py_ssize_t n) noexcept nogil:
    cdef Py_ssize_t v, left
    for v in range(ceil_div(n, LANES)):
        left = n - v * LANES
        store_some(values + v * LANES, logarithm(v_max(load_some(values + v * LANES, left), v_set(2 * DBL_MIN))), left)
