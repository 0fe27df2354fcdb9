# Kernel densities on the scale of ranks, where one bandwidth suits any column.

from cgnb._runtime.layouts cimport MOST_STEPS, Bins, Ranking

cdef struct Ladder:     # the knots' ranks, which features of the same weight can share
    double total
    Py_ssize_t lowest                   # the first step that is in use
    double[2 * MOST_STEPS + 1] ranks    # the weight below each step
    double[2 * MOST_STEPS] sharpness    # 1 over the weight up to the next


# Steps of equal normal score. `row` is the weight that counts as one row.
# The bandwidth is under Silverman's 0.9 n^(-1/5), since each class is narrower than all together. Padding shrinks it
# as it does the scores' spread.
cdef void build_ladder(double total, double row, Ladder* ladder) noexcept nogil
# For two bins or more. Between bins, and for a kernel's reach beyond them, position is linear in x.
cdef void place_knots(const Bins* bins, const double* totals, const Ladder* ladder, Ranking* ranking) noexcept nogil
# The log of each class's share of its rows at n knots. `mass` is room for n + 2 RANK_RADIUS + 2 knots.
# `seen` is each class's weight. A class gets one more row, spread as all are together, so that no feature is a veto.
cdef void smooth_bins(const Bins* bins, const Ranking* ranking, const double* seen, double row, Py_ssize_t first,
                      Py_ssize_t n, double* mass, double* logs) noexcept nogil
# Each bin's weight, and each class's.
cdef void sum_counts(const Bins* bins, double* totals, double* seen) noexcept nogil
