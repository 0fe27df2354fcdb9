# Scoring a Gaussian mixture for each class, and finding a point's nearest centre. Both have a cluster in each lane.

cdef enum:
    # This many points share each load of the table. Their sums keep two FMA units with a latency of 4 busy.
    POINTS_ABREAST = 8
    # One point's costs have room for all the clusters of a group of classes.
    COSTS_STRIDE = GROUP * MOST_CLUSTERS


cdef inline void find_costs(const double* table, Py_ssize_t width, const double* points, double* costs,
                            int ways) noexcept nogil:
    """Fill a vector in each row of `costs` (ways, COSTS_STRIDE) with minus the clusters' log densities at that point.

    `points` is (ways, MOST_COORDINATES).
    """
    cdef vec[POINTS_ABREAST] sums
    cdef Py_ssize_t i, j, w
    for w in range(ways):
        v_store(costs + w * COSTS_STRIDE, v_load(table))
    for i in range(width):
        table += LANES
        for w in range(ways):
            sums[w] = v_load(table)
        for j in range(i + 1):
            table += LANES
            for w in range(ways):
                sums[w] = v_fma(v_load(table), v_set(points[w * MOST_COORDINATES + j]), sums[w])
        for w in range(ways):
            v_store(costs + w * COSTS_STRIDE, v_fma(sums[w], sums[w], v_load(costs + w * COSTS_STRIDE)))


cdef void add_log_totals(double* costs, const Py_ssize_t* starts, Py_ssize_t n_classes, double factor, double* scores,
                         Py_ssize_t stride) noexcept nogil:
    """Add `factor` times the log of each class's summed densities to its score, for at most GROUP classes.

    `starts` (n_classes + 1,) bounds each class's clusters, and the scores lie `stride` apart. `costs` is overwritten.
    """
    cdef double[GROUP] least, totals
    cdef vec density
    cdef Py_ssize_t k, c, v
    fill(totals, 1, GROUP)
    for k in range(n_classes):
        least[k] = INFINITY
        for c in range(starts[k] - starts[0], starts[k + 1] - starts[0]):
            least[k] = min(least[k], costs[c])
        for c in range(starts[k] - starts[0], starts[k + 1] - starts[0]):
            costs[c] = least[k] - costs[c]
    for v in range(ceil_div(starts[n_classes] - starts[0], LANES)):
        density = v_load(costs + v * LANES)
        exponentiate(&density, 1)
        v_store(costs + v * LANES, density)
    for k in range(n_classes):
        totals[k] = total_of(costs + starts[k] - starts[0], starts[k + 1] - starts[k])
    for v in range(ceil_div(n_classes, LANES)):
        v_store(totals + v * LANES, logarithm(v_load(totals + v * LANES)))
    for k in range(n_classes):
        scores[k * stride] += factor * (totals[k] - least[k])


cdef inline void add_mixture_abreast(const Mixture* form, const double* points, double* scores, Py_ssize_t stride,
                                     int ways) noexcept nogil:
    """Do what `add_mixture` does for `ways` points together."""
    cdef double[POINTS_ABREAST * COSTS_STRIDE] costs
    cdef const double* table = form.table
    cdef Py_ssize_t group, k, n, v, w
    for group in range(ceil_div(form.n_classes, GROUP)):
        k = group * GROUP
        n = min(<Py_ssize_t>GROUP, form.n_classes - k)
        for v in range(ceil_div(form.starts[k + n] - form.starts[k], LANES)):
            find_costs(table, form.width, points, costs + v * LANES, ways)
            table += LANES * cluster_size(form.width)
        for w in range(ways):
            add_log_totals(costs + w * COSTS_STRIDE, form.starts + k, n, form.factor, scores + k * stride + w, stride)


# exported
cdef void add_mixture(const Mixture* form, const double* points, Py_ssize_t n, double* scores,
                      Py_ssize_t stride) noexcept nogil:
    """Add the scores of `points` (n, MOST_COORDINATES) to `scores` (n_classes, stride)."""
    cdef Py_ssize_t run, i
    for run in range(n // POINTS_ABREAST):
        i = run * POINTS_ABREAST
        add_mixture_abreast(form, points + i * MOST_COORDINATES, scores + i, stride, POINTS_ABREAST)
    for i in range(n - n % POINTS_ABREAST, n):
        add_mixture_abreast(form, points + i * MOST_COORDINATES, scores + i, stride, 1)


# exported
cdef Py_ssize_t nearest_centre(const double* point, Py_ssize_t width, const double* centres,
                               Py_ssize_t n_centres) noexcept nogil:
    """Return which of `centres` (width, n_centres) is nearest to `point` (width,). The first wins a tie.

    A vector may be read past the end of `centres`.
    """
    cdef double[MOST_CLUSTERS] distances
    cdef vec offset, total
    cdef Py_ssize_t v, j, c, nearest = 0
    for v in range(ceil_div(n_centres, LANES)):
        total = v_set(0)
        for j in range(width):
            offset = v_sub(v_load(centres + j * n_centres + v * LANES), v_set(point[j]))
            total = v_add(total, v_mul(offset, offset))     # It is not fused, so that all builds break ties alike.
        v_store(distances + v * LANES, total)
    cdef double least = distances[0]
    for c in range(1, n_centres):
        if distances[c] < least:
            nearest, least = c, distances[c]
    return nearest
