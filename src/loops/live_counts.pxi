# Scoring one row straight from counts. Each `weigh` adds to the classes' sums for n cells x, whose counts are gathered.

cdef double LEAST_SHARE = 2.0 ** -26  # of a sum, in what is left of it after a subtraction that a score relies on


cdef inline vec gathered(const Panels* panels, Py_ssize_t k, Py_ssize_t v) noexcept nogil:
    return v_load(panels.counts + k * PANEL + v * LANES)


cdef inline void add_logs(const Panels* panels, Py_ssize_t k, vec times, vec values) noexcept nogil:
    """To class k's sums. Where `times` is 0, a value that has no logarithm does not matter."""
    cdef vec terms = v_keep(positive(times), v_mul(times, log_or_nan(values)))
    v_store(panels.sums + k * LANES, v_add(v_load(panels.sums + k * LANES), terms))


# exported
cdef double take_sum(const Panels* panels, Py_ssize_t k) noexcept nogil:
    cdef double total = sum_of_lanes(v_load(panels.sums + k * LANES))
    v_store(panels.sums + k * LANES, v_set(0))
    return total


# exported
cdef void weigh_multinomial(const Panels* panels, const double* x, Py_ssize_t n) noexcept nogil:
    cdef Py_ssize_t k, v
    cdef vec times
    for v in range(ceil_div(n, LANES)):
        times = load_some(x + v * LANES, n - v * LANES)
        for k in range(panels.n_classes):
            add_logs(panels, k, times, v_add(gathered(panels, k, v), v_set(panels.alpha)))


# exported
cdef void weigh_complement(const Panels* panels, const double* x, Py_ssize_t n, const Change* change) noexcept nogil:
    cdef Py_ssize_t k, v
    cdef vec times, whole, others
    for v in range(ceil_div(n, LANES)):
        times, whole = load_some(x + v * LANES, n - v * LANES), v_set(0)
        for k in range(panels.n_classes):
            whole = v_add(whole, gathered(panels, k, v))
        for k in range(panels.n_classes):
            others = v_add(v_sub(whole, gathered(panels, k, v)), v_set(panels.alpha))
            others = v_keep(v_lt(v_mul(whole, v_set(LEAST_SHARE)), others), others)
            if change == NULL:
                add_logs(panels, k, times, others)
            elif k != change.k:
                add_logs(panels, k, v_keep(positive(times), v_set(1)),
                         v_div(v_fma(times, v_set(change.weight), others), others))


cdef inline vec zeros_of(const Panels* panels, vec ones, double weight) noexcept nogil:
    return v_add(v_max(v_set(0), v_sub(v_set(weight), ones)), v_set(panels.alpha))


# exported
cdef void weigh_bernoulli(const Panels* panels, const double* x, Py_ssize_t n,
                          const double* class_weights) noexcept nogil:
    cdef Py_ssize_t k, v
    cdef vec times, ones
    for v in range(ceil_div(n, LANES)):
        times = load_some(x + v * LANES, n - v * LANES)
        for k in range(panels.n_classes):
            ones = gathered(panels, k, v)
            add_logs(panels, k, times,
                     v_div(v_add(ones, v_set(panels.alpha)), zeros_of(panels, ones, class_weights[k])))


# exported
cdef void weigh_zeros(const Panels* panels, Py_ssize_t k, Py_ssize_t n, double weight, double unit) noexcept nogil:
    cdef Py_ssize_t v
    for v in range(ceil_div(n, LANES)):
        add_logs(panels, k, v_set(1), v_mul(zeros_of(panels, gathered(panels, k, v), weight), v_set(unit)))


# exported
cdef void weigh_categories(const Panels* panels, const double* x, Py_ssize_t n, const double* sizes,
                       const double* all_totals, Py_ssize_t stride, bint borrows, bint pooled) noexcept nogil:
    cdef vec times, counts, totals, lent_counts, lent_totals, imagined, added
    cdef Py_ssize_t k, v, j
    for v in range(ceil_div(n, LANES)):
        j = v * LANES
        times, lent_counts, lent_totals = load_some(x + j, n - j), v_set(0), v_set(0)
        if borrows:
            for k in range(panels.n_classes):
                lent_counts = v_add(lent_counts, gathered(panels, k, v))
                lent_totals = v_add(lent_totals, v_load(all_totals + k * stride + j))
        added = v_set(panels.alpha)
        imagined = v_mul(v_load(sizes + j), added)
        if pooled:
            times, added = v_keep(positive(lent_counts), times), v_mul(imagined, v_div(lent_counts, lent_totals))
        for k in range(panels.n_classes):
            totals = v_load(all_totals + k * stride + j)
            counts = v_add(v_select(positive(totals), gathered(panels, k, v), lent_counts), added)
            totals = v_add(v_select(positive(totals), totals, lent_totals), imagined)
            add_logs(panels, k, times, v_div(counts, totals))
