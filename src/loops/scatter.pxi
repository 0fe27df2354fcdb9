# Covariance matrices for LDA, QDA and mixtures: summing them, and inverting their Cholesky factors.
#
# Centred rows wait in a queue for their class, so that the matrix is loaded once for QUEUE_ROWS outer products.


cdef inline void add_outer_products(const double* queue, Py_ssize_t n, Py_ssize_t stride, Py_ssize_t i, Py_ssize_t j,
                                    double* matrix, Prefetcher* ahead, int vectors) noexcept nogil:
    """Add the outer products of the rows in `queue` (n, stride) to one block of `matrix` (stride, stride).

    The block is QUAD rows from row i on, by at most 3 vectors of columns from column j on.
    """
    cdef vec[QUAD][3] sums
    cdef Py_ssize_t row, q, v
    for q in range(QUAD):
        for v in range(vectors):
            sums[q][v] = v_set(0)
    fetch(ahead, PRODUCT_STEPS)
    for row in range(n):
        for q in range(QUAD):
            for v in range(vectors):
                sums[q][v] = v_fma(v_set(queue[i + q]), v_load(queue + j + v * LANES), sums[q][v])
        queue += stride
    matrix += i * stride + j
    for q in range(QUAD):
        for v in range(vectors):
            v_store(matrix + q * stride + v * LANES, v_add(v_load(matrix + q * stride + v * LANES), sums[q][v]))


# exported
cdef void flush_queue(const Queues* queues, Py_ssize_t k, Prefetcher* cursor) noexcept nogil:
    """Add the outer products of class k's queued rows to the upper triangle of its matrix, and empty the queue."""
    cdef Py_ssize_t n = <Py_ssize_t>queues.lengths[k], width = queues.width, stride = queues.stride
    cdef double* matrix = matrix_of(queues, k)
    cdef const double* queue = matrix + stride * stride
    cdef Py_ssize_t quad, i, j, left
    cdef Prefetcher ahead = cursor[0]
    for quad in range(ceil_div(width, QUAD)):
        i = quad * QUAD
        j = i // LANES * LANES
        left = ceil_div(width - j, LANES)
        while left > 4 or left == 3:    # Four go as two and two, since one alone would leave the multipliers idle.
            add_outer_products(queue, n, stride, i, j, matrix, &ahead, 3)
            j, left = j + 3 * LANES, left - 3
        while left > 1:
            add_outer_products(queue, n, stride, i, j, matrix, &ahead, 2)
            j, left = j + 2 * LANES, left - 2
        if left:
            add_outer_products(queue, n, stride, i, j, matrix, &ahead, 1)
    cursor[0], queues.lengths[k] = ahead, 0


# exported
cdef void queue_rows(const Queues* queues, const double* x, Py_ssize_t stride, Py_ssize_t n, const int32_t* codes,
                     const double* weights, Prefetcher* ahead) noexcept nogil:
    """Centre the rows `x` (n, stride), scale each by the root of its share of its class's weight, and queue them.

    `codes` (n,) are their classes. If `weights` is NULL, every weight is 1. A queue that fills is flushed.
    """
    cdef Py_ssize_t i, k, v, queue
    cdef double weight
    cdef const double* mean
    cdef double* out
    cdef vec scale, centred
    for i in range(n):
        k = codes[i]
        weight = 1 if weights == NULL else weights[i]
        if weight == 0:
            continue
        mean = queues.means + 2 * k * queues.stride
        scale = v_set(sqrt(weight / queues.weights[k]))
        queue = 0 if queues.pooled else k
        out = matrix_of(queues, queue) + (queues.stride + <Py_ssize_t>queues.lengths[queue]) * queues.stride
        for v in range(ceil_div(queues.width, LANES)):
            centred = v_sub(v_load(x + i * stride + v * LANES), v_load(mean + v * LANES))
            v_store(out + v * LANES, v_mul(v_sub(centred, v_load(mean + queues.stride + v * LANES)), scale))
        queues.lengths[queue] += 1
        if queues.lengths[queue] == QUEUE_ROWS:
            flush_queue(queues, queue, ahead)


# exported
cdef double invert_factor(double* matrix, Py_ssize_t d, bint pooled, double least_eigenvalue, double* diagonal,
                          double* whitener) noexcept nogil:
    """Fill `whitener` (d, d) with the inverse of the Cholesky factor of `matrix` (d, d), by elimination.

    Return the log of the whitener's determinant. Return NaN if the correlation matrix may have an eigenvalue below
    `least_eigenvalue`, as judged by the trace of its inverse. If `pooled`, columns without variance are left out.
    `matrix` is overwritten, and `diagonal` (d,) is scratch space.
    """
    cdef Py_ssize_t p, i, j, rank = 0
    cdef double scale, step, log_scale = 0, trace = 0
    memset(whitener, 0, 8 * d * d)
    for p in range(d):
        whitener[p * d + p] = matrix[p * d + p] != 0
        diagonal[p] = matrix[p * d + p]
    for p in range(d):
        if diagonal[p] == 0 and pooled:
            continue
        for i in range(p + 1, d):
            step = matrix[p * d + i] / matrix[p * d + p]
            for j in range(i, d):
                matrix[i * d + j] -= step * matrix[p * d + j]
            for j in range(p + 1):
                whitener[i * d + j] -= step * whitener[p * d + j]
        scale = 1 / sqrt(matrix[p * d + p])
        for j in range(p + 1):
            whitener[p * d + j] *= scale
            trace += whitener[p * d + j] * diagonal[j] * whitener[p * d + j]
        log_scale, rank = log_scale + log(scale), rank + 1
    return log_scale if rank and trace * least_eigenvalue < 1 else NAN
