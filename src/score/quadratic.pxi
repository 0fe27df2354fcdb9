# The quadratic form: constant - |A (x - mean)|^2, where A is zero below its diagonal.
#
# A class's table holds A in blocks of GROUP rows: for each column from the block's diagonal on, its GROUP entries.

cdef enum:
    BAND = ABREAST * LANES


cdef inline void subtract_squares(const double* centred, Py_ssize_t depth, const double* table, double sign,
                                  double* scores, Ahead* ahead) noexcept nogil:
    """QUAD rows of A times a band of centred rows, over `depth` columns."""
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


@cython.final
cdef class QuadraticTerm(Squares):
    """`factors` is classes x rank x columns, or has one matrix for all classes. A gap stands at `origins`."""

    cdef Py_ssize_t n_blocks, table_pitch
    cdef double sign    # -1 adds the squares
    cdef double* means
    cdef double* origins
    cdef double* table

    def __cinit__(self, term, context, cnp.ndarray means, cnp.ndarray factors, cnp.ndarray constants,
                  cnp.ndarray origins, bint negative):
        cdef Py_ssize_t k, i, j, width = self.width, n_tables = len(factors), rank = cnp.PyArray_DIM(factors, 1)
        cdef const double* source = doubles(factors, n_tables * rank * width)
        if rank > width or n_tables not in (1, self.n_classes):
            raise ValueError("expected a factor for each class, no taller than it is wide")
        self.n_blocks = max(1, ceil_div(rank, GROUP))  # a block of zeros still shows NaN and infinity
        cdef Py_ssize_t size = self.block_start(self.n_blocks)
        self.table, self.table_pitch = self.reserve(n_tables * size + (self.n_classes + 1) * width), size
        self.means = self.table + n_tables * size
        self.origins = self.means + self.n_classes * width
        memcpy(self.means, doubles(means, self.n_classes * width), 8 * self.n_classes * width)
        memcpy(self.origins, doubles(origins, width), 8 * width)
        for k in range(n_tables):
            for i in range(rank):
                for j in range(i, width):
                    self.entry(k, i, j)[0] = source[(k * rank + i) * width + j]
        self.table_pitch = size if n_tables > 1 else 0
        self.set_constants(constants)
        self.sign = -1 if negative else 1
        self.row_work = self.n_classes * (width + 0.04 * size)
        self.tile_spare = round_up(width, PANEL) * TILE + width * BAND

    cdef inline Py_ssize_t block_start(self, Py_ssize_t block) noexcept nogil:
        return GROUP * (block * self.width - GROUP * block * (block - 1) // 2)

    cdef inline double* entry(self, Py_ssize_t k, Py_ssize_t i, Py_ssize_t j) noexcept nogil:
        """Row i, column j of class k's A. The column is not before the diagonal of that row's block."""
        cdef Py_ssize_t block = i // GROUP
        return self.table + k * self.table_pitch + self.block_start(block) + (j - block * GROUP) * GROUP + i % GROUP

    cdef inline double observed(self, double x, Py_ssize_t j) noexcept nogil:
        return self.origins[j] if self.gaps and x != x else x

    cdef void add_row(self, const Row* cells, double* scores) noexcept nogil:
        cdef vec[GROUP_VECTORS] sums
        cdef double[GROUP] products
        cdef double[LANES] lanes
        cdef vec centred, total
        cdef const double* table
        cdef const double* means
        cdef Py_ssize_t k, block, j, v, quad, i
        for k in range(self.n_classes):
            table, means = self.entry(k, 0, 0), self.means + k * self.width
            for block in range(self.n_blocks):
                for v in range(GROUP_VECTORS):
                    sums[v] = v_set(0)
                for j in range(block * GROUP, self.width):
                    centred = v_set(self.observed(cells.values[j], j) - means[j])
                    for v in range(GROUP_VECTORS):
                        sums[v] = v_fma(centred, v_load(table + v * LANES), sums[v])
                    table += GROUP
                for v in range(GROUP_VECTORS):
                    v_store(products + v * LANES, sums[v])
                for quad in range(GROUP // QUAD):
                    total = v_set(0)  # in a vector, so that it rounds as a tile does
                    for i in range(quad * QUAD, (quad + 1) * QUAD):
                        total = v_fma(v_set(products[i]), v_set(products[i]), total)
                    v_store(lanes, total)
                    scores[k] -= self.sign * lanes[0]

    cdef void add_tile(self, Dense rows, Py_ssize_t first, Py_ssize_t n, Work* work, double* scores) noexcept nogil:
        cdef Py_ssize_t panel, k, band, quad, i, j, v, width = self.width
        cdef Py_ssize_t quads = min(self.n_blocks * GROUP // QUAD, ceil_div(width, QUAD))
        cdef double* columns = work.spare
        cdef double* centred = columns + round_up(width, PANEL) * TILE
        cdef Ahead ahead = rows.ahead(first + TILE, TILE, self.n_classes * quads * (TILE // BAND))
        cdef vec mean
        for panel in range(ceil_div(width, PANEL)):
            j = panel * PANEL
            self.load_panel(rows, first, n, j, min(<Py_ssize_t>PANEL, width - j), work.stage, columns + j * TILE)
        if self.gaps:
            for j in range(width):
                for i in range(n):
                    columns[j * TILE + i] = self.observed(columns[j * TILE + i], j)
        for k in range(self.n_classes):
            for band in range(ceil_div(n, BAND)):
                for j in range(width):
                    mean = v_set(self.means[k * width + j])
                    for v in range(ABREAST):
                        v_store(centred + j * BAND + v * LANES,
                                v_sub(v_load(columns + j * TILE + band * BAND + v * LANES), mean))
                for quad in range(quads):
                    i = quad * QUAD
                    subtract_squares(centred + i * BAND, width - i, self.entry(k, i, i), self.sign,
                                     scores + k * TILE + band * BAND, &ahead)

    cdef double lead(self, const Row* cells, Py_ssize_t k, Py_ssize_t rival) noexcept nogil:
        """Each square less the rival's, as a difference times a sum, so that what the two share cancels."""
        cdef Balance balance = Balance(0, 0)
        cdef const double* mean = self.means + k * self.width
        cdef const double* rival_mean = self.means + rival * self.width
        cdef double x, ours, theirs, difference, total
        cdef Py_ssize_t i, j
        for i in range(min(self.n_blocks * GROUP, self.width)):
            difference = total = 0
            for j in range(i, self.width):
                x, ours, theirs = self.observed(cells.values[j], j), self.entry(k, i, j)[0], self.entry(rival, i, j)[0]
                difference += (x - rival_mean[j]) * (ours - theirs) + (rival_mean[j] - mean[j]) * ours
                total += (x - mean[j]) * ours + (x - rival_mean[j]) * theirs
            if difference != 0:
                weigh(&balance, self.sign * difference * total)
        return balance.gains - balance.losses
