# Scoring the linear form, slope * (x - origin) + intercept for each cell: on tiles, on single rows and on sparse rows.

cdef enum:
    # Each row of a span prefetches this many cache lines of later values. The hardware follows longer rows by itself.
    SPAN_LINES = 6


cdef inline void add_strips(const double* panel, Py_ssize_t width, Py_ssize_t n, const double* origins,
                            const double* table, Py_ssize_t stride, double* scores, Prefetcher* cursor,
                            int classes) noexcept nogil:
    """Do what `add_products` does for QUAD or QUAD + 1 classes, a strip of rows at a time."""
    cdef vec[QUAD + 1][2] sums
    cdef vec[2] x
    cdef Py_ssize_t strip, j, c, half
    cdef Prefetcher ahead = cursor[0]
    for strip in range(ceil_div(n, STRIP)):
        for c in range(classes):
            for half in range(2):
                sums[c][half] = v_load(scores + c * TILE + strip * STRIP + half * LANES)
        for j in range(width):
            fetch(&ahead, STRIP_LINES)
            for half in range(2):
                x[half] = v_load(panel + j * TILE + strip * STRIP + half * LANES)
                if origins != NULL:
                    x[half] = v_sub(x[half], v_set(origins[j]))
            for c in range(classes):
                for half in range(2):
                    sums[c][half] = v_fma(x[half], v_set(table[j * stride + c]), sums[c][half])
        for c in range(classes):
            for half in range(2):
                v_store(scores + c * TILE + strip * STRIP + half * LANES, sums[c][half])
    cursor[0] = ahead


# exported
cdef void add_products(const double* panel, Py_ssize_t width, Py_ssize_t n, const double* origins, const double* table,
                       Py_ssize_t n_classes, double* scores, Prefetcher* ahead) noexcept nogil:
    """Add the product of `table` (width, padded) and n rows of `panel` (width, TILE) to `scores` (n_classes, TILE).

    Unless it is NULL, `origins` (width,) is subtracted from the rows first.
    """
    cdef Py_ssize_t left, k = 0, stride = round_up(n_classes, GROUP)
    for left in range(passes_for(n_classes), 0, -1):
        if n_classes - k > left * QUAD:
            add_strips(panel, width, n, origins, table + k, stride, scores + k * TILE, ahead, QUAD + 1)
            k += QUAD + 1
        else:
            add_strips(panel, width, n, origins, table + k, stride, scores + k * TILE, ahead, QUAD)
            k += QUAD


# exported
cdef void centre_panel(const Linear* form, double* panel, Py_ssize_t col, Py_ssize_t width,
                       double* observed) noexcept nogil:
    """Subtract the origins from `panel` (width, TILE), which starts at column `col`, and set skipped values to 0.

    If the form has intercepts, `observed` (width, TILE) receives 0 for a missing value and 1 for any other.
    """
    cdef Py_ssize_t j, v, at
    cdef vec x, origin
    for j in range(width):
        origin = v_set(form.origins[col + j])
        for v in range(TILE // LANES):
            at = j * TILE + v * LANES
            x = v_sub(v_load(panel + at), origin)
            v_store(panel + at, v_keep(v_eq(x, x), x) if form.skips_missing else x)
            if form.intercepts != NULL:
                v_store(observed + at, v_keep(v_eq(x, x), v_set(1)))


# exported
cdef void add_linear_row(const Linear* form, const Row* cells, double* scores) noexcept nogil:
    """Add one dense row to `scores` (padded,), in the order in which a tile would add it."""
    cdef Py_ssize_t v, panel, j, stop
    cdef vec total
    for v in range(ceil_div(form.n_classes, LANES)):
        total = v_load(scores + v * LANES)
        for panel in range(ceil_div(form.width, PANEL)):
            stop = min(form.width, (panel + 1) * PANEL)
            for j in range(panel * PANEL, stop):
                total = v_fma(v_set(centred_cell(form, cells.values[j], j)),
                              v_load(form.slopes + j * form.padded + v * LANES), total)
            if form.intercepts != NULL:
                for j in range(panel * PANEL, stop):
                    if cells.values[j] == cells.values[j]:
                        total = v_add(total, v_load(form.intercepts + j * form.padded + v * LANES))
        v_store(scores + v * LANES, total)


cdef inline void add_few_products(const Row* cells, const double* slopes, double* scores, int padded) noexcept nogil:
    """Add a sparse row's products with `slopes` (width, padded) to `scores` (padded,), for at most QUAD classes.

    Each addition waits for the one before, and a plain addition is quicker than a fused one.
    """
    cdef double[QUAD] sums
    cdef const double* entry
    cdef Py_ssize_t e, k
    for k in range(padded):
        sums[k] = scores[k]
    for e in range(cells.count):
        entry = slopes + <Py_ssize_t>cells.columns[e] * padded
        for k in range(padded):
            sums[k] += cells.values[e] * entry[k]
    for k in range(padded):
        scores[k] = sums[k]


cdef inline void add_many_products(const Row* cells, const double* slopes, Py_ssize_t padded, double* scores,
                                   int ways) noexcept nogil:
    """Add a sparse row's products with the first `ways` vectors of classes in `slopes` (width, padded) to `scores`."""
    cdef vec[QUAD] sums
    cdef const double* entry
    cdef Py_ssize_t e, w
    for w in range(ways):
        sums[w] = v_load(scores + w * LANES)
    for e in range(cells.count):
        entry = slopes + cells.columns[e] * padded
        for w in range(ways):
            sums[w] = v_fma(v_set(cells.values[e]), v_load(entry + w * LANES), sums[w])
    for w in range(ways):
        v_store(scores + w * LANES, sums[w])


# exported
cdef void add_sparse_linear_row(const Linear* form, const Row* cells, double* scores) noexcept nogil:
    """Add one sparse row to `scores` (padded,). The origins must be 0, and the intercepts already in the scores."""
    cdef Py_ssize_t k = 0, left = ceil_div(form.n_classes, LANES)
    if form.padded == 2:
        add_few_products(cells, form.slopes, scores, 2)
    elif form.padded == QUAD:
        add_few_products(cells, form.slopes, scores, QUAD)
    else:
        while left >= QUAD:
            add_many_products(cells, form.slopes + k, form.padded, scores + k, QUAD)
            k, left = k + QUAD * LANES, left - QUAD
        if left == 3:
            add_many_products(cells, form.slopes + k, form.padded, scores + k, 3)
        elif left == 2:
            add_many_products(cells, form.slopes + k, form.padded, scores + k, 2)
        elif left == 1:
            add_many_products(cells, form.slopes + k, form.padded, scores + k, 1)


cdef inline Row take_span_row(const Span* span, Py_ssize_t i) noexcept nogil:
    """Return row i of a span, and prefetch about as much of the next span."""
    cdef Py_ssize_t line, at = span.starts[i] - span.starts[0]
    cdef uintptr_t ahead = span.starts[i] + SPAN_ENTRIES
    for line in range(SPAN_LINES):
        prefetch(<uintptr_t>span.values.data + ahead * span.values.step + line * LINE)
    for line in range(SPAN_LINES // 2):
        prefetch(<uintptr_t>span.indices.data + ahead * span.indices.step + line * LINE)
    return Row(span.entries.values + at, span.entries.columns + at, span.starts[i + 1] - span.starts[i])


cdef inline void score_span_rows(const Linear* form, const Span* span, const double* offsets, double* row_scores,
                                 double* scores, int few) noexcept nogil:
    """Do what `score_linear_span` does. `few` is the form's padded number of classes if that is small, or else 0."""
    cdef double[QUAD] few_scores
    cdef Py_ssize_t i, k
    cdef Row row
    for i in range(span.n_rows):
        row = take_span_row(span, i)
        if few:
            memcpy(few_scores, offsets, sizeof(double) * few)
            add_few_products(&row, form.slopes, few_scores, few)
            for k in range(few):
                scores[k * TILE + i] = few_scores[k]
        else:
            memcpy(row_scores, offsets, sizeof(double) * form.padded)
            add_sparse_linear_row(form, &row, row_scores)
            for k in range(form.n_classes):
                scores[k * TILE + i] = row_scores[k]


# exported
cdef void score_linear_span(const Linear* form, const Span* span, const double* offsets, double* row_scores,
                            double* scores) noexcept nogil:
    """Write `offsets` (padded,) plus each row's products to `scores` (padded, TILE), with the bits of single rows.

    `row_scores` (padded,) is scratch space.
    """
    if form.padded == 2:
        score_span_rows(form, span, offsets, row_scores, scores, 2)
    elif form.padded == QUAD:
        score_span_rows(form, span, offsets, row_scores, scores, QUAD)
    else:
        score_span_rows(form, span, offsets, row_scores, scores, 0)


# exported
cdef bint lay_out_by_column(const double* source, Py_ssize_t n_classes, Py_ssize_t width, Py_ssize_t padded,
                            double* table) noexcept nogil:
    """Transpose `source` (n_classes, width) into `table` (width, padded), with zeros for the classes that pad it.

    Return whether all the values are finite.
    """
    cdef Py_ssize_t run, first, stop, v, j, k, n_turned
    cdef bint finite = True
    for run in range(ceil_div(width, TILE)):
        first, stop = run * TILE, min(width, (run + 1) * TILE)
        n_turned = n_classes // LANES * LANES if stop - first == TILE else 0
        for k in range(n_turned // LANES):
            for v in range(TILE // LANES):
                j = first + v * LANES
                transpose_square(source + k * LANES * width + j, width, table + j * padded + k * LANES, padded)
        for k in range(n_turned, padded):
            for j in range(first, stop):
                table[j * padded + k] = source[k * width + j] if k < n_classes else 0
        finite &= all_finite_from(table + first * padded, (stop - first) * padded, -DBL_MAX)
    return finite


# exported
cdef void fill_linear_votes(const Linear* form, Py_ssize_t col, Py_ssize_t width, const double* cells,
                            double* scores) noexcept nogil:
    """Fill `scores` (width, padded) with each class's score for each of `cells` (width,), from column `col` on."""
    cdef Py_ssize_t v, j, at, padded = form.padded
    cdef const double* slopes = form.slopes + col * padded
    cdef const double* intercepts = form.intercepts + col * padded if form.intercepts != NULL else NULL
    cdef const double* origins = form.origins + col
    cdef vec x, slope, product, allowed, zero = v_set(0)
    for v in range(ceil_div(form.n_classes, LANES)):
        for j in range(width):
            at = j * padded + v * LANES
            x = v_set(cells[j] - origins[j])
            slope = v_load(slopes + at)
            # An infinite slope allows only one value: 1 if it is positive, and 0 if it is negative.
            allowed = v_keep(positive(slope), v_set(1))
            product = v_select(v_eq(v_sub(slope, slope), zero), v_mul(x, slope),
                               v_select(v_eq(x, allowed), zero, v_set(-INFINITY)))
            if intercepts != NULL:
                product = v_add(product, v_load(intercepts + at))
            v_store(scores + at, v_keep(v_eq(x, x), product))
