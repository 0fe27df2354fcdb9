# Finding which interval between ascending edges a number falls in, in about one step however the edges are spread.
#
# The number line is cut into short runs, and a number's run is read from the bits of its distance to the middle edge.
# So the runs are of even length near the middle, and grow farther out. Each run has a guide: an edge after which only
# two more need comparing. A run with more edges is crowded, and is searched by bisection. With AVX-512, whole vectors
# of numbers descend a binary tree of the edges instead (see loops/search.pxi).

from libc.float cimport DBL_MIN
from libc.math cimport INFINITY, fabs
from libc.stdint cimport int32_t, int64_t
from libc.string cimport memcpy

cdef enum:
    # This stands in for the guide of a crowded run.
    NO_GUIDE = -1
    # A tree's lowest level is read 16 nodes at a time, so its cost doubles with each level. Taller ones are not built.
    MAX_TREE_HEIGHT = 8
    # One look-up in registers reads this many nodes, however few the edges are.
    LEAST_TREE = 16

cdef struct EdgeSearch:
    const double* edges
    int32_t* guides
    # Node i has the children 2 i and 2 i + 1, and the root is node 1. This is NULL if there is no tree.
    const double* tree
    int height
    double low, high, middle    # the least, the greatest and the middle edge
    double even         # the distance within which runs are about even
    int64_t n_below     # runs below the middle
    int shift           # A distance's bits, shifted right by this, give its run.
    int32_t first, last     # the least and the greatest answer


cdef inline int64_t bits_of(double x) noexcept nogil:
    cdef int64_t bits
    memcpy(&bits, &x, 8)
    return bits


cdef inline double held(const EdgeSearch* search, double x) noexcept nogil:
    """Return x, clipped to the outermost edges. NaN becomes the low edge."""
    x = x if x > search.low else search.low
    return x if x < search.high else search.high


cdef inline int64_t run_of(const EdgeSearch* search, double x) noexcept nogil:
    """Return the run of a number that `held` has clipped."""
    cdef double offset = x - search.middle
    cdef int64_t run = <int64_t>(<unsigned long long>(bits_of(fabs(offset) + search.even) - bits_of(search.even))
                                 >> search.shift)
    return search.n_below - 1 - run if offset < 0 else search.n_below + run


cdef inline int32_t place_in_run(const EdgeSearch* search, int64_t run, double x) noexcept nogil:
    """Return what `place_of` does, for a number whose run is known."""
    cdef int32_t half, place = search.guides[run], n = search.last - search.first + 1
    if place != NO_GUIDE:
        return place + (search.edges[place + 1] <= x) + (search.edges[place + 2] <= x)
    place = search.first
    while n > 1:
        half = n // 2
        place, n = place + (half & -<int32_t>(search.edges[place + half] <= x)), n - half
    return place


cdef inline int32_t place_of(const EdgeSearch* search, double x) noexcept nogil:
    """Return the last edge that is not above x, or the first edge if all are."""
    return place_in_run(search, run_of(search, held(search, x)), x)


cdef inline EdgeSearch search_among(const double* edges, int32_t first, int32_t last, double low, double high,
                                    int32_t* guides, Py_ssize_t n_guides) noexcept nogil:
    """Return a search among the edges from `first` to `last`, and fill its `guides` (n_guides,).

    The first edge bounds nothing, since lower numbers get it too. `low` and `high` are finite, and span the other
    edges. There must be at least two guides.
    """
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
        guides[run] = start if first <= start and place <= start + 2 else NO_GUIDE
    return search


cdef inline void plant_tree(EdgeSearch* search, double* tree) noexcept nogil:
    """Give the search a binary tree of its edges, unless they are too many.

    `tree` must have room for LEAST_TREE nodes, and for two nodes for each edge.
    """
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
