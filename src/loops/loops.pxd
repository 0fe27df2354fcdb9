# What other modules may use of the loops, which are the only code that is built once for each instruction set.
#
# This file holds the types and variables. To a copy of it, setup.py adds the signature of every function that follows
# the line "# exported" in an include file of loops.pyx. Python picks one build at import, and Cython then fetches those
# functions from it. They are called for a block, a tile or a row, never for a cell, and none needs the GIL.

from libc.stdint cimport int32_t, uint8_t, uint32_t, uint64_t

from cgnb._runtime.layouts cimport (Axis, Bins, Change, HeldOut, Linear, Lookup, Mixture, Panels, Pieces, Planes,
                                    Quadratic, Queues, Reading, SparseNormal, Strays, Tile)
from cgnb._runtime.layouts cimport Constants, Survey
from cgnb._runtime.prefetching cimport Prefetcher
from cgnb._runtime.search cimport EdgeSearch
from cgnb._runtime.tiles cimport Column, Row

cpdef enum Output:
    LABELS = 0
    PROBA = 1
    LOG_PROBA = 2
    JOINT = 3
    LOG_TOTAL = 4   # one value for each row: the log of the sum of the joint densities

cpdef enum Rule:
    ADD_LARGEST = 0
    ADD_OWN = 1
    ADD_ABSOLUTE = 2
    FLOOR = 3

cdef Py_ssize_t n_lanes         # doubles in a vector: at most GROUP
cdef Py_ssize_t n_tile_steps    # prefetches that scoring takes for each column of a tile and quad of classes
cdef Py_ssize_t n_band_rows     # rows that the quadratic form scores together
cdef Py_ssize_t n_candidates    # normal models that are scored together


cdef inline Py_ssize_t whole_vectors(Py_ssize_t n) noexcept nogil:
    return (n + n_lanes - 1) & -n_lanes
