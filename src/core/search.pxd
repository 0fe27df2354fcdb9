# Finding a number among ascending edges, in about one step however they are spread.
#
# The numbers are cut into short runs, which are even near the middle edge and grow with the distance beyond, since they
# follow that distance's bits. A run's guide is an edge after which only two more can matter. A crowded run has none.
# Where registers can hold a table, vectors of numbers descend a tree of the edges instead.

from libc.float cimport DBL_MIN
from libc.math cimport INFINITY, fabs
from libc.stdint cimport int32_t, int64_t
from libc.string cimport memcpy

cdef enum:
    CROWDED = -1
    MAX_TREE_HEIGHT = 8
    LEAST_TREE = 16     # nodes that are read, however few the edges

cdef struct EdgeSearch:
    const double* edges
    int32_t* guides
    const double* tree  # node i has the children 2 i and 2 i + 1, from 1 on. NULL if there is none
    int height
    double low, high, middle    # of the edges that count
    double even         # the distance within which runs are about even
    int64_t n_below     # runs below the middle
    int shift           # of a distance's bits, to its run
    int32_t first, last     # of the answers


cdef inline int64_t bits_of(double x) noexcept nogil:
    cdef int64_t bits
    memcpy(&bits, &x, 8)
    return bits


cdef inline double held(const EdgeSearch* search, double x) noexcept nogil:
    """Between the outermost edges. NaN is held at the low one."""
    x = x if x > search.low else search.low
    return x if x < search.high else search.high


cdef inline int64_t run_of(const EdgeSearch* search, double x) noexcept nogil:
    """For a number that is held."""
    cdef double offset = x - search.middle
    cdef int64_t run = <int64_t>(<unsigned long long>(bits_of(fabs(offset) + search.even) - bits_of(search.even))
                                 >> search.shift)
    return search.n_below - 1 - run if offset < 0 else search.n_below + run


cdef inline int32_t place_in_run(const EdgeSearch* search, int64_t run, double x) noexcept nogil:
    cdef int32_t half, place = search.guides[run], n = search.last - search.first + 1
    if place != CROWDED:
        return place + (search.edges[place + 1] <= x) + (search.edges[place + 2] <= x)
    place = search.first
    while n > 1:
        half = n // 2
        place, n = place + (half & -<int32_t>(search.edges[place + half] <= x)), n - half
    return place


cdef inline int32_t place_of(const EdgeSearch* search, double x) noexcept nogil:
    """The last edge that is not above x, or else the first."""
    return place_in_run(search, run_of(search, held(search, x)), x)


cdef inline EdgeSearch search_among(const double* edges, int32_t first, int32_t last, double low, double high,
                                int32_t* guides, Py_ssize_t n_guides) noexcept nogil:
    """The first edge is never read. `low` and `high` are finite, and span the others. There are two guides or more."""
    cdef EdgeSearch search = EdgeSearch(edges, guides, NULL, 0, low, high, 0, 0, 0, 0, first, last)
    cdef int32_t start, place = first, quarter = (last - first) // 4
    cdef int64_t run, below, above
    search.middle = held(&search, edges[(first + last + 1) // 2])
    search.even = max(held(&search, edges[last - quarter]) / 2 - held(&search, edges[first + quarter]) / 2, DBL_MIN)
    below = bits_of(search.middle - low + search.even) - bits_of(search.even)
    above = bits_of(high - search.middle + search.even) - bits_of(search.even)
    while (below >> search.shift) > n_guides - 2 - (above >> search.shift):
        search.shift += 1
    search.n_below = (below >> search.shift) + 1
    for run in range(search.n_below + (above >> search.shift) + 1):
        start = min(place, last - 2)
        while place < last and run_of(&search, held(&search, edges[place + 1])) <= run:
            place += 1
        guides[run] = start if first <= start and place <= start + 2 else CROWDED
    return search


cdef inline void plant_tree(EdgeSearch* search, double* tree) noexcept nogil:
    """Unless the edges are too many. There is room for LEAST_TREE nodes, and for two for each edge."""
    cdef Py_ssize_t depth, node, place
    while search.last - search.first >= 1 << search.height:
        search.height += 1
    if search.height > MAX_TREE_HEIGHT:
        return
    for depth in range(search.height):
        for node in range(1 << depth):
            place = search.first + ((2 * node + 1) << (search.height - 1 - depth))
            tree[(1 << depth) + node] = search.edges[place] if place <= search.last else INFINITY
    search.tree = tree
