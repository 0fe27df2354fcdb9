# Each class's covariance matrix about its known mean, in a second pass over a dense X.
#
# A row is centred, scaled by the root of its share of the class's weight, and queued. A full queue is multiplied by
# itself in registers. Only the upper triangle is computed.

cdef enum:
    QUEUE_ROWS = 32         # enough to repay loading the sums, while a queue of 64 features stays in L1
    PRODUCT_STEPS = 16      # prefetches for each block of sums
    BLOCK_ROWS_PER_CLASS = 512  # at least, so that a block outweighs adding up its matrices


cdef inline void add_outer_products(const double* queue, Py_ssize_t n, Py_ssize_t pitch, Py_ssize_t i, Py_ssize_t j,
                                    double* matrix, Ahead* ahead, int vectors) noexcept nogil:
    """To QUAD rows of the matrix from row i on, and up to 3 vectors of its columns from column j on."""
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
        queue += pitch
    matrix += i * pitch + j
    for q in range(QUAD):
        for v in range(vectors):
            v_store(matrix + q * pitch + v * LANES, v_add(v_load(matrix + q * pitch + v * LANES), sums[q][v]))


cdef void add_queue(const double* queue, Py_ssize_t n, Py_ssize_t width, Py_ssize_t pitch, double* matrix,
                    Ahead* cursor) noexcept nogil:
    cdef Py_ssize_t quad, i, j, left
    cdef Ahead ahead = cursor[0]
    for quad in range(ceil_div(width, QUAD)):
        i = quad * QUAD
        j = i // LANES * LANES
        left = ceil_div(width - j, LANES)
        while left > 4 or left == 3:    # one vector alone has too few sums to keep the multipliers busy
            add_outer_products(queue, n, pitch, i, j, matrix, &ahead, 3)
            j, left = j + 3 * LANES, left - 3
        while left > 1:
            add_outer_products(queue, n, pitch, i, j, matrix, &ahead, 2)
            j, left = j + 2 * LANES, left - 2
        if left:
            add_outer_products(queue, n, pitch, i, j, matrix, &ahead, 1)
    cursor[0] = ahead


@cython.final
cdef class DenseScatter(DenseTraining):
    """Adds to `covariances`, classes x features x features. `weight` and `moments` are those of the whole table.

    A block's partial result is the length of each class's queue, and then each class's matrix and queue.
    """

    cdef cnp.ndarray means  # each class's two parts, padded to the pitch
    cdef Py_ssize_t class_size

    def __cinit__(self, rows, codes, weights, offset, weight, cnp.ndarray covariances, cnp.ndarray moments):
        cdef Py_ssize_t k, width = self.rows.n_cols
        cdef const double* source = doubles(moments, self.n_classes * PLANES * width)
        self.total = doubles(covariances, self.n_classes * width * width)
        self.set_pitch(round_up(width, GROUP))
        self.class_size = self.pitch * (self.pitch + QUEUE_ROWS)
        self.slot_size = self.head + self.n_classes * self.class_size
        self.cut_rows(BLOCK_ROWS_PER_CLASS * self.n_classes * width)
        self.work += 0.02 * self.rows.cells * width
        self.means = new_vector(2 * self.n_classes * self.pitch, cnp.NPY_DOUBLE)
        fill(self.mean(0), 0, 2 * self.n_classes * self.pitch)
        for k in range(self.n_classes):
            memcpy(self.mean(k), source + (k * PLANES + MEAN) * width, 8 * width)
            memcpy(self.mean(k) + self.pitch, source + (k * PLANES + REST) * width, 8 * width)

    cdef inline double* mean(self, Py_ssize_t k) noexcept nogil:
        return <double*>cnp.PyArray_DATA(self.means) + 2 * k * self.pitch

    cdef inline double* matrix(self, double* partial, Py_ssize_t k) noexcept nogil:
        return partial + self.head + k * self.class_size

    cdef inline double* queue(self, double* partial, Py_ssize_t k) noexcept nogil:
        return self.matrix(partial, k) + self.pitch * self.pitch

    cdef bint summarise(self, Py_ssize_t first, Py_ssize_t stop, Py_ssize_t col, double* partial,
                        double* stage) noexcept nogil:
        cdef int32_t[FIT_TILE_ROWS] codes
        cdef Py_ssize_t i, k, n, pitch, width = self.rows.n_cols
        cdef Py_ssize_t products = ceil_div(width, QUAD) * ceil_div(width, 5 * LANES)   # for each queue, roughly
        cdef const double* x
        cdef Ahead ahead
        memset(partial, 0, 8 * self.slot_size)
        while first < stop:
            n = min(self.tile_rows, stop - first)
            x = self.rows.by_rows(first, n, 0, width, stage, &pitch)
            ahead = self.rows.ahead(first + n, n, ceil_div(n * products * PRODUCT_STEPS, QUEUE_ROWS))
            self.codes.read(self.offset + first, n, codes)
            for i in range(n):
                k = codes[i]
                if self.weight_of(first + i) > 0:
                    self.enqueue(x + i * pitch, sqrt(self.weight_of(first + i) / self.total_weight[k]), k, partial)
                    if partial[k] == QUEUE_ROWS:
                        self.flush(k, partial, &ahead)
            first += n
        for k in range(self.n_classes):
            self.flush(k, partial, &ahead)
        return True

    cdef inline void enqueue(self, const double* x, double scale, Py_ssize_t k, double* partial) noexcept nogil:
        cdef double* out = self.queue(partial, k) + <Py_ssize_t>partial[k] * self.pitch
        cdef const double* mean = self.mean(k)
        cdef const double* rest = mean + self.pitch
        cdef Py_ssize_t v, j
        for v in range(ceil_div(self.rows.n_cols, LANES)):
            j = v * LANES
            v_store(out + j, v_mul(v_sub(v_sub(v_load(x + j), v_load(mean + j)), v_load(rest + j)), v_set(scale)))
        partial[k] += 1

    cdef inline void flush(self, Py_ssize_t k, double* partial, Ahead* ahead) noexcept nogil:
        add_queue(self.queue(partial, k), <Py_ssize_t>partial[k], self.rows.n_cols, self.pitch,
                  self.matrix(partial, k), ahead)
        partial[k] = 0

    cdef void fold(self, Py_ssize_t slot) noexcept nogil:
        """Into the upper triangles alone."""
        cdef Py_ssize_t k, i, j, width = self.rows.n_cols
        cdef const double* source
        cdef double* into
        for k in range(self.n_classes):
            for i in range(width):
                source, into = self.matrix(self.partial(slot), k) + i * self.pitch, self.total + (k * width + i) * width
                for j in range(i, width):
                    into[j] += source[j]
