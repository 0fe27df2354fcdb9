# What other modules may use of the loops, which are the only code that is built once for each instruction set.
#
# This file holds the types and variables. To a copy of it, setup.py adds the signature of every function that follows
# the line "# exported" in an include file of loops.pyx. Python picks one build at import, and Cython then fetches those
# functions from it. They are called for a block, a tile or a row, never for a cell, and none needs the GIL.

from libc.stdint cimport int32_t, uint8_t, uint32_t, uint64_t

from cgnb._runtime.layouts cimport (Axis, Bins, Change, Constants, Findings, HeldOut, Linear, Lookup, Mixture,
                                    MomentTable, Panels, Pieces, Planes, Quadratic, Queues, Reading, Span, SparseNormal,
                                    Strays, Tile)
from cgnb._runtime.prefetching cimport Prefetcher
from cgnb._runtime.search cimport EdgeSearch
from cgnb._runtime.tiles cimport Column, Row

# An output says what a prediction returns for each row.
cpdef enum Output:
    LABELS = 0
    PROBA = 1
    LOG_PROBA = 2
    JOINT = 3
    LOG_TOTAL = 4   # one value for each row: the log of the sum of the joint densities

# A rule says how the amount of smoothing changes a variance.
cpdef enum Rule:
    ADD_LARGEST = 0     # adds the amount times the largest variance of any column
    ADD_OWN = 1         # adds the amount times the column's own variance
    ADD_ABSOLUTE = 2    # adds the amount
    FLOOR = 3           # raises the variance to the amount

cdef Py_ssize_t n_lanes         # doubles in a vector: at most GROUP
cdef Py_ssize_t n_tile_steps    # prefetches that scoring takes for each column of a tile and quad of classes
cdef Py_ssize_t n_band_rows     # rows that the quadratic form scores together
cdef Py_ssize_t n_candidates    # normal models that are scored together


cdef inline Py_ssize_t whole_vectors(Py_ssize_t n) noexcept nogil:
    """Return n, rounded up to a multiple of the lanes in a vector."""
    return (n + n_lanes - 1) & -n_lanes
