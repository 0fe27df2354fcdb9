# This module turns the counts of the multinomial, complement and Bernoulli models into their linear terms' slopes.
#
# The counts have shape (n_classes, n_features), and there may be many millions. So they are read once, TILE features at
# a time, and each tile of slopes is written straight into the layout that `LinearTerm` scores: a table of shape
# (n_features, padded). `alpha` is a float64 array of one pseudocount, or of one for each feature.

cimport cython
cimport numpy as cnp
from libc.float cimport DBL_MIN
from libc.math cimport INFINITY, log
from libc.stdint cimport uintptr_t
from libc.string cimport memcpy

from cgnb._runtime cimport loops
from cgnb._runtime.loops cimport JOINT
from cgnb._runtime.memory cimport Owner, doubles, new_vector
from cgnb._runtime.prefetching cimport prefetch_bytes
from cgnb._runtime.tiles cimport GROUP, TILE, ceil_div, fill, on_line, pad_for_sparse_rows

cdef enum:
    # Each class's counts lie far from the next one's, so the hardware does not prefetch them. This many classes' tiles
    # are 32 cache lines, which is about as many as a core can wait for at once.
    CLASSES_AHEAD = 12


cdef class Tabulation(Owner):
    """This is the base of the classes that make a table of slopes. A subclass supplies `convert_tile`."""

    cdef cnp.ndarray counts, alpha
    cdef Py_ssize_t n_classes, n_features, padded
    cdef double* tile       # (padded, TILE): some features' counts, and then their slopes
    cdef double* alphas     # (TILE,): those features' pseudocounts
    cdef readonly cnp.ndarray sums  # (n_classes,): sums over the features, which a subclass may define

    def __cinit__(self, cnp.ndarray counts not None, cnp.ndarray alpha not None, *_):
        self.counts, self.alpha = counts, alpha
        self.n_classes, self.n_features = (<object>counts).shape
        self.padded = pad_for_sparse_rows(self.n_classes)
        self.tile, self.alphas = self.zeros(self.padded * TILE), self.zeros(TILE)
        self.sums = new_vector(self.n_classes, cnp.NPY_DOUBLE)

    cdef void convert_tile(self, Py_ssize_t n) noexcept nogil:
        """Replace the counts of n features in `tile` by their slopes."""

    def make_table(self):
        """Return the slopes, with shape (n_features, padded). The table starts on a cache line."""
        cdef Py_ssize_t run, first, n, k, later, size = self.n_features * self.padded
        cdef bint has_one_alpha = cnp.PyArray_SIZE(self.alpha) == 1
        cdef const double* alpha = doubles(self.alpha, 1 if has_one_alpha else self.n_features)
        cdef const double* counts = doubles(self.counts, self.n_classes * self.n_features)
        cdef cnp.ndarray memory = new_vector(size + GROUP, cnp.NPY_DOUBLE)
        cdef double* table = on_line(cnp.PyArray_DATA(memory))
        self.sums.fill(0)
        with nogil:
            fill(self.alphas, alpha[0], TILE)
            for run in range(ceil_div(self.n_features, TILE)):
                first = run * TILE
                n = min(<Py_ssize_t>TILE, self.n_features - first)
                if not has_one_alpha:
                    memcpy(self.alphas, alpha + first, sizeof(double) * n)
                for k in range(self.n_classes):
                    later = k + CLASSES_AHEAD  # After the last class comes the first one's next tile.
                    later = later % self.n_classes * self.n_features + first + later // self.n_classes * TILE
                    prefetch_bytes(<uintptr_t>counts + sizeof(double) * later, sizeof(double) * n)
                    memcpy(self.tile + k * TILE, counts + k * self.n_features + first, sizeof(double) * n)
                    fill(self.tile + k * TILE + n, 0, TILE - n)
                self.convert_tile(n)
                loops.write_tile(self.tile, self.padded, n, NULL, JOINT, table + first * self.padded)
        first = table - <double*>cnp.PyArray_DATA(memory)
        return memory[first:first + size].reshape(self.n_features, self.padded)


cdef class LogShares(Tabulation):
    """A slope is the log of a feature's smoothed share of its class's counts.

    `totals` (n_classes,) holds each class's sum of the smoothed counts. If that is 0, the shares are equal.
    """

    cdef double* totals

    def __cinit__(self, counts, alpha, cnp.ndarray totals, *_):
        self.totals = self.zeros(self.n_classes)
        memcpy(self.totals, doubles(totals, self.n_classes), sizeof(double) * self.n_classes)

    cdef void convert_tile(self, Py_ssize_t n) noexcept nogil:
        loops.take_log_shares(self.tile, self.n_classes, n, self.alphas, self.totals, self.n_features, -INFINITY)


@cython.final
cdef class ComplementLogShares(LogShares):
    """A slope is the log of a feature's smoothed share of all the other classes' counts, times its class's factor.

    `totals` holds the sums of those smoothed counts, and `factors` has shape (n_classes,). `sums` receives each class's
    sum of the logs. Without smoothing, a share is at least the smallest normal number, so that a feature which only
    one class has gets a slope that is still a number.
    """

    cdef double* factors
    cdef double* room
    cdef double least

    def __cinit__(self, counts, alpha, totals, cnp.ndarray factors):
        self.factors, self.room = self.zeros(self.n_classes), self.zeros(self.n_classes * TILE)
        memcpy(self.factors, doubles(factors, self.n_classes), sizeof(double) * self.n_classes)
        self.least = -INFINITY if alpha.all() else log(DBL_MIN)

    cdef void convert_tile(self, Py_ssize_t n) noexcept nogil:
        loops.take_complements(self.tile, self.n_classes, n, self.room)
        loops.take_log_shares(self.tile, self.n_classes, n, self.alphas, self.totals, self.n_features, self.least)
        loops.sum_and_scale(self.tile, self.n_classes, n, self.factors, <double*>cnp.PyArray_DATA(self.sums))


@cython.final
cdef class LogOdds(Tabulation):
    """A slope is the smoothed log odds that a feature is 1 in its class.

    `weight` holds the classes' weights, with shape (n_classes,). `sums` receives each class's log probability of a
    row of zeros, in the features that can be 0.
    """

    cdef double* weight

    def __cinit__(self, counts, alpha, cnp.ndarray weight):
        self.weight = self.zeros(self.n_classes)
        memcpy(self.weight, doubles(weight, self.n_classes), sizeof(double) * self.n_classes)

    cdef void convert_tile(self, Py_ssize_t n) noexcept nogil:
        cdef double* sums = <double*>cnp.PyArray_DATA(self.sums)
        cdef Py_ssize_t k
        for k in range(self.n_classes):
            sums[k] += loops.take_log_odds(self.tile + k * TILE, n, self.alphas, self.weight[k])
