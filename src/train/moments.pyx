# This module computes the weight, mean and variance of each class and feature, in one pass over X.
#
# A block sums its rows' deviations from a shift near the mean, and is read again if the shift proves too far off. The
# blocks' moments are then merged in order. training.pyx describes the blocks and the arguments that jobs share.
#
# Rows that can be read in place are added a row at a time to sums in memory, since memory is fastest read straight
# through. Narrow rows, missing values, converted tiles, and many sums without AVX-512 are added a class at a time to
# sums in registers. Both ways add a class's rows in their order, so they give the same bits.

cimport cython
cimport numpy as cnp
from libc.math cimport NAN
from libc.stdint cimport int32_t
from libc.string cimport memcpy, memset

from cgnb._runtime cimport loops
from cgnb._runtime.layouts cimport (COUNT, FIT_TILE_ROWS, MAX_PASSES, NO_ROW, PLANES, SHIFT, SQUARES, STORED, SUM,
                                    Chain, Tile)
from cgnb._runtime.memory cimport doubles
from cgnb._runtime.prefetching cimport Prefetcher
from cgnb._runtime.tiles cimport BATCH, LINE, Row, acceptable, ceil_div, fill, round_up, row_in
from cgnb._runtime.training cimport DenseTraining, Piece, SparseTraining

cdef enum:
    # A row of this many cells takes long enough to add that it need not wait for the sums which the last row stored.
    WIDE_ROW = 32
    # With more sums than this (64 KB), rows are fetched in order of class, so that one class's sums stay in cache.
    CACHED_SUMS = 8192
    # Rows are fetched out of order only if they have this many cells, since memory is slow to give shorter runs.
    GATHERED_ROW = 64
    # A table of one block with more sums than this (256 KB, for the L2 cache) is cut into slabs of columns.
    SLAB_SUMS = 32768
    # A slab's width is a multiple of this, since memory is slow to read and write in shorter runs.
    SLAB_RUN = 256


@cython.final
cdef class DenseMoments(DenseTraining):
    """This job merges the moments of a dense table into `moments`, of shape (n_classes, PLANES, n_features).

    `unit` is a power of two by which the weights are divided, so that their size cannot overflow a sum. With
    `skips_missing`, NaN is a missing value and is left out. Otherwise it fails the job.
    """

    cdef double unit
    cdef bint skips_missing
    cdef bint by_rows   # Rows that can be read in place are added one at a time.
    cdef bint gathers   # Those rows are taken in order of class.

    def __cinit__(self, part, weight, cnp.ndarray moments, double unit, bint skips_missing):
        self.unit, self.skips_missing = unit, skips_missing
        self.total = doubles(moments, self.n_classes * PLANES * self.rows.n_cols)
        self.plan_blocks(PLANES * self.rows.n_cols, PLANES * self.stride + 1)  # The 1 makes room for a tile's `firsts`.
        self.work += 2.0 * PLANES * self.n_classes * self.rows.n_cols
        if self.n_blocks == 1 and self.n_classes * PLANES * self.stride > SLAB_SUMS:
            self.set_stride(min(self.stride, round_up(1 + SLAB_SUMS // (self.n_classes * PLANES), SLAB_RUN)))
            self.plan_blocks(PLANES * self.rows.n_cols, PLANES * self.stride + 1)
        self.gathers = self.stride >= GATHERED_ROW and self.n_classes * PLANES * self.stride > CACHED_SUMS
        self.by_rows = self.rows.n_cols >= WIDE_ROW and self.n_slabs == 1 and not skips_missing
        # Narrow SIMD vectors store their sums too often to keep up with rows that come out of order.
        if self.gathers and 8 * loops.n_lanes < LINE:
            self.by_rows = False

    cdef bint summarise(self, Py_ssize_t first, Py_ssize_t stop, Py_ssize_t col, double* partial,
                        double* stage) noexcept nogil:
        """Fill `partial` with the moments of one block. Return False at a bad cell or an overflow."""
        cdef Py_ssize_t passes, k, width = min(self.stride, self.rows.n_cols - col)
        cdef bint moved
        for passes in range(MAX_PASSES):
            if not self.add_block(first, stop, col, partial, stage, passes == 0):
                return False
            moved = False
            for k in range(self.n_classes):
                if partial[k]:
                    if not self.skips_missing:
                        fill(self.sums(partial, k) + COUNT * self.stride, partial[k], self.stride)
                    moved |= loops.recentre(self.sums(partial, k), width, self.stride)
            if not moved:
                break
        for k in range(self.n_classes):
            if partial[k] and not loops.finish_sums(self.sums(partial, k), width, self.stride, self.unit):
                return False
        if self.n_slabs > 1:  # No other block has these columns. Only the last slab reports the classes' weights.
            self.merge_into_total(partial, col, width)
            if col + width < self.rows.n_cols:
                memset(partial, 0, 8 * self.head)
        return True

    cdef inline double* sums(self, double* partial, Py_ssize_t k) noexcept nogil:
        """Return class k's sums in a partial result, with shape (PLANES, stride)."""
        return partial + self.head + k * PLANES * self.stride

    cdef bint add_block(self, Py_ssize_t first, Py_ssize_t stop, Py_ssize_t col, double* partial, double* stage,
                        bint fresh) noexcept nogil:
        """Make one pass over a block, a tile at a time. `fresh` marks the first pass, which chooses the shifts."""
        cdef int32_t[FIT_TILE_ROWS + 1] codes, following
        cdef double[FIT_TILE_ROWS] weights
        cdef Py_ssize_t in_place, steps, width = min(self.stride, self.rows.n_cols - col)
        cdef Tile tile = Tile(
            chain=Chain(x=NULL, stride=0, following=&following[0], first=0, weights=&weights[0], before=0),
            n_rows=0, width=width, codes=&codes[0], firsts=<int32_t*>self.sums(partial, self.n_classes), fresh=fresh,
            weighted=self.weights != NULL, skips_missing=self.skips_missing, n_classes=self.n_classes,
            weights=partial, sums=self.sums(partial, 0), stride=self.stride)
        cdef Prefetcher ahead
        cdef bint all_have_weight
        memset(partial, 0, 8 * self.head)
        memset(tile.firsts, NO_ROW, 4 * (self.n_classes + 1))
        while first < stop:
            in_place = (self.rows.safe_rows - first) // loops.n_lanes * loops.n_lanes if self.by_rows else 0
            tile.n_rows = min(in_place, <Py_ssize_t>FIT_TILE_ROWS) if in_place > 0 else self.tile_rows
            tile.n_rows = min(tile.n_rows, stop - first)
            tile.chain.x = self.rows.by_rows(first, tile.n_rows, col, tile.width, stage, &tile.chain.stride)
            self.codes.read(self.offset + first, tile.n_rows, codes)
            all_have_weight = True
            if self.skips_missing or self.weights != NULL:
                all_have_weight = loops.read_weights(self.weights, first, tile.n_rows, self.unit, weights)
            if not all_have_weight and not self.drop_weightless(&tile):
                return False
            first += tile.n_rows
            if in_place > 0:
                loops.add_by_rows(&tile, self.gathers)
                continue
            steps = tile.n_rows * ceil_div(8 * self.stride, LINE) + ceil_div(tile.n_rows, BATCH)
            ahead = self.rows.prefetcher(first, tile.n_rows if self.n_slabs == 1 else 0, steps)
            if self.skips_missing or not all_have_weight or not loops.add_narrow_rows(&tile, ahead):
                loops.add_by_classes(&tile, ahead)
        return True

    cdef bint drop_weightless(self, Tile* tile) noexcept nogil:
        """Move the rows of weight 0 to a spare class. Return False if one has a bad cell, which no sum would show."""
        cdef Py_ssize_t i
        for i in range(tile.n_rows):
            if tile.chain.weights[i] == 0:
                tile.codes[i] = <int32_t>self.n_classes
                if not acceptable(tile.chain.x + i * tile.chain.stride, tile.width, self.skips_missing):
                    return False
        return True

    cdef void merge_into_total(self, double* partial, Py_ssize_t col, Py_ssize_t width) noexcept nogil:
        """Merge a partial result into the total moments of `width` columns from `col`."""
        cdef Py_ssize_t k, plane, n_cols = self.rows.n_cols
        cdef double* into
        for k in range(self.n_classes):
            into = self.total + k * PLANES * n_cols + col
            if partial[k] and self.total_weight[k]:
                if not loops.merge_class(into, n_cols, self.sums(partial, k), self.stride, width):
                    self.overflowed = True
            elif partial[k]:
                for plane in range(PLANES):
                    memcpy(into + plane * n_cols, self.sums(partial, k) + plane * self.stride, 8 * width)

    cdef void fold(self, Py_ssize_t slot) noexcept nogil:
        """Merge the moments and the class weights in that slot into the totals."""
        cdef Py_ssize_t k
        if self.n_slabs == 1:
            self.merge_into_total(self.partial(slot), 0, self.rows.n_cols)
        for k in range(self.n_classes):
            self.total_weight[k] += self.partial(slot)[k] * self.unit


@cython.final
cdef class SparseMoments(SparseTraining):
    """This job computes the moments of a CSR matrix. It takes the arguments of `DenseMoments`.

    It sums the stored entries, and merges the zeros in afterwards.
    """

    cdef double unit
    cdef bint skips_missing

    def __cinit__(self, part, weight, cnp.ndarray moments, double unit, bint skips_missing):
        self.unit, self.skips_missing = unit, skips_missing
        self.scratch_bytes = loops.whole_vectors(self.rows.n_cols) * (8 * (2 * PLANES + 1) + 12)
        self.work *= 3
        self.plan_pieces(moments, PLANES * self.rows.n_cols)

    cdef bint summarise(self, Piece* piece, double* sums) noexcept nogil:
        cdef Py_ssize_t width = self.rows.n_cols, stride = loops.whole_vectors(width)
        cdef double weight = 0
        cdef Row row = row_in(sums + (2 * PLANES + 1) * stride, stride)
        fill(sums + SHIFT * stride, NAN, stride)
        for _ in range(MAX_PASSES):
            weight = self.add_rows(piece, sums, stride, &row)
            if weight != weight or not loops.recentre(sums, width, stride):
                break
        if weight != weight or not loops.finish_sums(sums, width, stride, self.unit):
            return False
        loops.merge_zeros(sums, stride, weight, self.unit)
        piece.weight = weight * self.unit
        return loops.merge_class(piece.totals, width, sums, stride, width)

    cdef void merge(self, double* totals, const double* partial) noexcept nogil:
        if not loops.merge_class(totals, self.rows.n_cols, partial, self.rows.n_cols, self.rows.n_cols):
            self.overflowed = True

    cdef double add_rows(self, const Piece* piece, double* sums, Py_ssize_t stride, Row* row) noexcept nogil:
        """Sum a piece's stored entries into `sums`, of shape (PLANES + 1, stride). Scratch space follows those.

        Return the piece's weight, or NaN at a bad row. A column's first value becomes its shift, if it has none yet.
        """
        cdef Py_ssize_t place, j, plane
        cdef double weight, piece_weight = 0
        cdef double* by_column = sums + (PLANES + 1) * stride  # An entry then touches one cache line, and not four.
        memset(sums + STORED * stride, 0, sizeof(double) * (PLANES + 1) * stride)
        for j in range(stride):
            by_column[j * PLANES + SHIFT] = sums[SHIFT * stride + j]
        for place in range(piece.first, piece.stop):
            if not self.read_member(place, row) or not acceptable(row.values, row.count, self.skips_missing):
                return NAN
            weight = self.weight_of(self.order[place]) / self.unit
            piece_weight += weight
            if weight:
                add_deviations(row, weight, by_column)
            if self.skips_missing:
                for j in range(row.count):
                    sums[STORED * stride + row.columns[j]] += weight
        for j in range(stride):
            for plane in range(PLANES):
                sums[plane * stride + j] = by_column[j * PLANES + plane]
        if not self.skips_missing:
            memcpy(sums + STORED * stride, sums + COUNT * stride, sizeof(double) * stride)
        return piece_weight


cdef inline void add_deviations(const Row* row, double weight, double* sums) noexcept nogil:
    """Add the values of a sparse row that are not missing to `sums`, of shape (n_cols, PLANES)."""
    cdef Py_ssize_t e
    cdef double x, shift, deviation
    cdef double* at
    for e in range(row.count):
        x, at = row.values[e], sums + <Py_ssize_t>row.columns[e] * PLANES
        if x == x:
            shift = at[SHIFT] if at[SHIFT] == at[SHIFT] else x
            deviation = x - shift
            at[SHIFT] = shift
            at[COUNT] += weight
            at[SUM] += weight * deviation
            at[SQUARES] += weight * deviation * deviation


def merge_moments(cnp.ndarray weight, cnp.ndarray moments, cnp.ndarray more_weight, cnp.ndarray more_moments,
                  list places not None) -> None:
    """Merge class c of the second weights and moments into class places[c] of the first, in place.

    The weights have shape (n_classes,), and the moments (n_classes, PLANES, n_features).
    """
    cdef Py_ssize_t c, k, n_classes = len(weight), width = cnp.PyArray_DIM(moments, 2), size = PLANES * width
    cdef double* weights = doubles(weight, n_classes)
    cdef double* into = doubles(moments, n_classes * size)
    cdef const double* more_weights = doubles(more_weight, len(places))
    cdef const double* source = doubles(more_moments, len(places) * size)
    for c, k in enumerate(places):
        if not 0 <= k < n_classes:
            raise IndexError(k)
        weights[k] += more_weights[c]
        loops.merge_class(into + k * size, width, source + c * size, width, width)
