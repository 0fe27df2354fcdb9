# Scoring the quadratic form, -|A (x - mean)|^2 with an upper triangular A for each class: on tiles and on single rows.

cdef enum:
    # A band is the rows of X that are held in registers together.
    BAND = ABREAST * LANES


cdef inline void subtract_squares(const double* centred, Py_ssize_t depth, const double* table, double sign,
                                  double* scores, Prefetcher* ahead) noexcept nogil:
    """Multiply `centred` (depth, BAND) by QUAD rows of A, and take `sign` times the squares from `scores` (BAND,)."""
    cdef vec[QUAD][ABREAST] sums
    cdef vec[ABREAST] x
    cdef vec total
    cdef Py_ssize_t j, i, v
    fetch(ahead, 1)
    for i in range(QUAD):
        for v in range(ABREAST):
            sums[i][v] = v_set(0)
    for j in range(depth):
        for v in range(ABREAST):
            x[v] = v_load(centred + j * BAND + v * LANES)
        for i in range(QUAD):
            for v in range(ABREAST):
                sums[i][v] = v_fma(x[v], v_set(table[j * GROUP + i]), sums[i][v])
    for v in range(ABREAST):
        total = v_set(0)
        for i in range(QUAD):
            total = v_fma(sums[i][v], sums[i][v], total)
        v_store(scores + v * LANES, v_fma(total, v_set(-sign), v_load(scores + v * LANES)))


# exported
cdef void add_quadratic_tile(const Quadratic* form, double* columns, Py_ssize_t n, double* centred, double* scores,
                             Prefetcher* ahead) noexcept nogil:
    """Add the scores of n rows of `columns` (width, TILE) to `scores` (n_classes, TILE).

    Skipped missing values in `columns` are replaced by the origins. `centred` (width, BAND) is scratch space.
    """
    cdef Py_ssize_t k, band, quad, i, j, v, width = form.width
    cdef Py_ssize_t quads = min(form.n_blocks * GROUP // QUAD, ceil_div(width, QUAD))
    cdef vec mean
    if form.skips_missing:
        for j in range(width):
            for i in range(n):
                columns[j * TILE + i] = observed_cell(form, columns[j * TILE + i], j)
    for k in range(form.n_classes):
        for band in range(ceil_div(n, BAND)):
            for j in range(width):
                mean = v_set(form.means[k * width + j])
                for v in range(ABREAST):
                    v_store(centred + j * BAND + v * LANES,
                            v_sub(v_load(columns + j * TILE + band * BAND + v * LANES), mean))
            for quad in range(quads):
                i = quad * QUAD
                subtract_squares(centred + i * BAND, width - i, factor_entry(form, k, i, i), form.sign,
                                 scores + k * TILE + band * BAND, ahead)


# exported
cdef void add_quadratic_row(const Quadratic* form, const Row* cells, double* scores) noexcept nogil:
    """Add the scores of one dense row to `scores` (n_classes,)."""
    cdef vec[GROUP_VECTORS] sums
    cdef double[GROUP] products
    cdef double[LANES] lanes
    cdef vec centred, total
    cdef const double* table
    cdef const double* means
    cdef Py_ssize_t k, block, j, v, quad, i
    for k in range(form.n_classes):
        table = factor_entry(form, k, 0, 0)
        means = form.means + k * form.width
        for block in range(form.n_blocks):
            for v in range(GROUP_VECTORS):
                sums[v] = v_set(0)
            for j in range(block * GROUP, form.width):
                centred = v_set(observed_cell(form, cells.values[j], j) - means[j])
                for v in range(GROUP_VECTORS):
                    sums[v] = v_fma(centred, v_load(table + v * LANES), sums[v])
                table += GROUP
            for v in range(GROUP_VECTORS):
                v_store(products + v * LANES, sums[v])
            for quad in range(GROUP // QUAD):
                total = v_set(0)  # The sum is kept in a vector so that it rounds as a tile's does.
                for i in range(quad * QUAD, (quad + 1) * QUAD):
                    total = v_fma(v_set(products[i]), v_set(products[i]), total)
                v_store(lanes, total)
                scores[k] -= form.sign * lanes[0]
