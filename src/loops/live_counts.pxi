# One-row learning for the models that count: scoring a row straight from the counts, with no table of logarithms.
#
# The caller gathers the counts that at most PANEL of the row's cells name into `panels.counts`. A `weigh` function then
# adds those cells' part to each class's sum, and `take_sum` collects it. A sum of NaN sends the row to the general
# code.

# A difference that is less than this share of the sum has lost half of a double's 52 bits, and is not trusted.
cdef double LEAST_SHARE = 2.0 ** -26


cdef inline vec load_counts(const Panels* panels, Py_ssize_t k, Py_ssize_t v) noexcept nogil:
    """Return vector v of class k's gathered counts."""
    return v_load(panels.counts + k * PANEL + v * LANES)


cdef inline void add_logs(const Panels* panels, Py_ssize_t k, vec times, vec values) noexcept nogil:
    """Add times * log(values) to class k's sum. Where `times` is 0, the value need not have a logarithm."""
    cdef vec terms = v_keep(positive(times), v_mul(times, log_or_nan(values)))
    v_store(panels.sums + k * LANES, v_add(v_load(panels.sums + k * LANES), terms))


# exported
cdef double take_sum(const Panels* panels, Py_ssize_t k) noexcept nogil:
    """Return class k's sum, and reset it to 0."""
    cdef double total = sum_of_lanes(v_load(panels.sums + k * LANES))
    v_store(panels.sums + k * LANES, v_set(0))
    return total


# exported
cdef void weigh_multinomial(const Panels* panels, const double* x, Py_ssize_t n) noexcept nogil:
    """Add x * log(count + alpha) to each class's sum, for the cells `x` (n,)."""
    cdef Py_ssize_t k, v
    cdef vec times
    for v in range(ceil_div(n, LANES)):
        times = load_some(x + v * LANES, n - v * LANES)
        for k in range(panels.n_classes):
            add_logs(panels, k, times, v_add(load_counts(panels, k, v), v_set(panels.alpha)))


# exported
cdef void weigh_complement(const Panels* panels, const double* x, Py_ssize_t n, const Change* change) noexcept nogil:
    """Add x * log(the other classes' counts + alpha) to each class's sum, for the cells `x` (n,).

    Given a `change`, add instead how much learning the row would change those logarithms.
    """
    cdef Py_ssize_t k, v
    cdef vec times, whole, others
    for v in range(ceil_div(n, LANES)):
        times = load_some(x + v * LANES, n - v * LANES)
        whole = v_set(0)
        for k in range(panels.n_classes):
            whole = v_add(whole, load_counts(panels, k, v))
        for k in range(panels.n_classes):
            others = v_add(v_sub(whole, load_counts(panels, k, v)), v_set(panels.alpha))
            others = v_keep(v_lt(v_mul(whole, v_set(LEAST_SHARE)), others), others)
            if change == NULL:
                add_logs(panels, k, times, others)
            elif k != change.k:
                add_logs(panels, k, v_keep(positive(times), v_set(1)),
                         v_div(v_fma(times, v_set(change.weight), others), others))


cdef inline vec zeros_of(const Panels* panels, vec ones, double weight) noexcept nogil:
    """Return the smoothed weight of the zeros in a class of that weight, from the weight of its ones."""
    return v_add(v_max(v_set(0), v_sub(v_set(weight), ones)), v_set(panels.alpha))


# exported
cdef void weigh_bernoulli(const Panels* panels, const double* x, Py_ssize_t n,
                          const double* class_weights) noexcept nogil:
    """Add x times the log odds of a 1 to each class's sum, for the cells `x` (n,). `class_weights` is (n_classes,)."""
    cdef Py_ssize_t k, v
    cdef vec times, ones
    for v in range(ceil_div(n, LANES)):
        times = load_some(x + v * LANES, n - v * LANES)
        for k in range(panels.n_classes):
            ones = load_counts(panels, k, v)
            add_logs(panels, k, times,
                     v_div(v_add(ones, v_set(panels.alpha)), zeros_of(panels, ones, class_weights[k])))


# exported
cdef void weigh_zeros(const Panels* panels, Py_ssize_t k, Py_ssize_t n, double weight, double unit) noexcept nogil:
    """Add log(unit * the smoothed weight of the zeros) to class k's sum, for n columns rounded up to whole vectors."""
    cdef Py_ssize_t v
    for v in range(ceil_div(n, LANES)):
        add_logs(panels, k, v_set(1), v_mul(zeros_of(panels, load_counts(panels, k, v), weight), v_set(unit)))


# exported
cdef void weigh_categories(const Panels* panels, const double* x, Py_ssize_t n, const double* sizes,
                           const double* all_totals, Py_ssize_t stride, bint borrows, bint pooled) noexcept nogil:
    """Add x times the log probability of the row's category to each class's sum, for n columns.

    `x` (n,) is each column's weight, or 0 to skip it. `sizes` (n,) counts each column's categories, and `all_totals`
    (n_classes, stride) is each class's weight in it. If it `borrows`, a class with no count in a column takes the
    counts of all classes. If `pooled`, the smoothing is spread in proportion to those counts.
    """
    cdef vec times, counts, totals, overall_counts, overall_totals, imagined, added
    cdef Py_ssize_t k, v, j
    for v in range(ceil_div(n, LANES)):
        j = v * LANES
        times = load_some(x + j, n - j)
        overall_counts = v_set(0)
        overall_totals = v_set(0)
        if borrows:
            for k in range(panels.n_classes):
                overall_counts = v_add(overall_counts, load_counts(panels, k, v))
                overall_totals = v_add(overall_totals, v_load(all_totals + k * stride + j))
        added = v_set(panels.alpha)
        imagined = v_mul(v_load(sizes + j), added)
        if pooled:
            times = v_keep(positive(overall_counts), times)
            added = v_mul(imagined, v_div(overall_counts, overall_totals))
        for k in range(panels.n_classes):
            totals = v_load(all_totals + k * stride + j)
            counts = v_add(v_select(positive(totals), load_counts(panels, k, v), overall_counts), added)
            totals = v_add(v_select(positive(totals), totals, overall_totals), imagined)
            add_logs(panels, k, times, v_div(counts, totals))
