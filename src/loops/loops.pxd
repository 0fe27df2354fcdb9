# The table of functions: all that is built for each instruction set. Python picks one build at import, and Cython then
# fetches these from it. A call is made for a block, a tile or a row, never for a cell. None needs the GIL.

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


# ---- rows.pxi
# n items of a column, from `first` on, as float64.
cdef void widen(Column column, Py_ssize_t first, Py_ssize_t n, double* out) noexcept nogil
# Row i of some columns.
cdef void widen_across(const Column* columns, Py_ssize_t width, Py_ssize_t i, double* out) noexcept nogil
# Transpose n x width, in whole squares. The last rows' square overlaps the one before, if there is one.
cdef void transpose(const double* source, Py_ssize_t stride, Py_ssize_t n, Py_ssize_t width, double* panel,
                    Prefetcher* cursor) noexcept nogil
# Up to GROUP columns, of n_rows each, into n rows. Those that need converting pass through `strip`.
cdef void turn_columns(const Column* columns, Py_ssize_t width, Py_ssize_t n_rows, Py_ssize_t first, Py_ssize_t n,
                       double* strip, double* out, Py_ssize_t stride) noexcept nogil
# Whether all are finite, and none is below `least`.
cdef bint all_finite_from(const double* values, Py_ssize_t n, double least) noexcept nogil
# 1 above the threshold, and otherwise 0. NaN and infinity stay.
cdef void binarise(double* values, Py_ssize_t n, double threshold) noexcept nogil
cdef void add_scaled(double* target, double times, const double* source, Py_ssize_t n) noexcept nogil

# ---- labels.pxi
# The table's entry for the low bits of each key.
cdef void look_up_codes(const char* data, Py_ssize_t size, Py_ssize_t first, Py_ssize_t n, const int32_t* table,
                        uint64_t low_bits, int32_t* out) noexcept nogil
# The same for keys of 4 or 8 bytes whose low bits are their codes, up to `last`.
cdef void narrow_codes(const char* data, Py_ssize_t size, Py_ssize_t first, Py_ssize_t n, uint32_t low_bits,
                       uint32_t last, int32_t* out) noexcept nogil
# Mark each key's slot among WINDOW. False if they are too far apart for that.
cdef bint mark_labels(const char* data, Py_ssize_t size, Py_ssize_t first, Py_ssize_t stop,
                      uint8_t* seen) noexcept nogil

# ---- weights.pxi
# NaN if one is negative, infinite or NaN. `sums` gets their sum, and that of weight x min(weight, heaviest).
cdef double largest_weight(const double* weights, Py_ssize_t n, double heaviest, double* sums) noexcept nogil
# Write n weights over `unit`, to whole vectors. NULL stands for ones. Returns whether all are above 0.
cdef bint read_weights(const double* weights, Py_ssize_t first, Py_ssize_t n, double unit, double* out) noexcept nogil

# ---- posterior.pxi
# Each row's best score and its first class, unless `winners` is NULL.
# Returns a bit for each row with NaN or a best beyond +-limit.
cdef uint64_t find_winners(const double* scores, Py_ssize_t stride, Py_ssize_t n_classes, Py_ssize_t n, double limit,
                           double* best, double* winners) noexcept nogil
# A tile's n rows of an output other than LABELS. The scores are spoiled.
cdef void write_tile(double* scores, Py_ssize_t n_classes, Py_ssize_t n, const double* best, Output output,
                     double* out) noexcept nogil
# The same bits as the row would get in a tile. `room` has a vector for each class.
cdef void write_row(const double* scores, Py_ssize_t n_classes, double best, double* room, Output output,
                    double* out) noexcept nogil
# Copy each winner's label, of `size` bytes.
cdef void write_labels(const double* winners, Py_ssize_t n, const char* labels, Py_ssize_t size,
                       char* out) noexcept nogil
# Start each class's run of TILE scores.
cdef void fill_tile(double* scores, const double* starts, Py_ssize_t n_classes) noexcept nogil

# ---- top.pxi
# For each row of a tile, the least of the best scores in that many groups of classes.
cdef void find_floors(const double* scores, Py_ssize_t n_classes, Py_ssize_t n_groups, double* floors) noexcept nogil
# Each row's sum of exp(score - best), and for each class a bit for each row in which it reaches the floor.
cdef void sum_and_mark(const double* scores, Py_ssize_t n_classes, const double* best, const double* floors,
                       double* totals, uint64_t* marks) noexcept nogil
# Replace n scores by exp(score - best).
cdef void exponentiate_run(double* scores, Py_ssize_t n, double best) noexcept nogil

# ---- merging.pxi
# False if a mean or a variance is no longer finite.
cdef bint merge_class(double* into, Py_ssize_t into_stride, const double* source, Py_ssize_t stride,
                      Py_ssize_t width) noexcept nogil
# Move each shift that cancels too much to its mean, and say whether there was one.
cdef bint recentre(double* sums, Py_ssize_t width, Py_ssize_t stride) noexcept nogil
# Turn sums into moments, whose counts are `unit` times theirs. False if NaN, infinity or overflow shows.
cdef bint finish_sums(double* sums, Py_ssize_t width, Py_ssize_t stride, double unit) noexcept nogil

# ---- forgetting.pxi
# Merge one class's planes b into a.
cdef void merge_class_precisely(double* a, double* a_rounding, const double* b, const double* b_rounding,
                                Py_ssize_t width) noexcept nogil

# ---- moments.pxi
# A row at a time, to sums in memory: if it `gathers`, in order of class.
cdef void add_by_rows(Tile* tile, bint gathers) noexcept nogil
# The same for rows of a vector or two, which all have weight. False leaves those that another way would add faster.
cdef bint add_narrow_rows(const Tile* tile, Prefetcher ahead) noexcept nogil
# A class at a time, to sums in registers.
cdef void add_by_classes(Tile* tile, Prefetcher ahead) noexcept nogil
# Those of a sparse class of that weight. A full column has none: its weight was added in the same order as the class's.
cdef void merge_zeros(double* moments, Py_ssize_t stride, double weight, double unit) noexcept nogil

# ---- scatter.pxi
# Add class k's queue, times itself, to the upper triangle of its matrix.
cdef void flush_queue(const Queues* queues, Py_ssize_t k, Prefetcher* cursor) noexcept nogil
# Centre, scale and queue n rows, whose weights are 1 if NULL. Full queues are flushed.
cdef void queue_rows(const Queues* queues, const double* x, Py_ssize_t stride, Py_ssize_t n, const int32_t* codes,
                     const double* weights, Prefetcher* ahead) noexcept nogil
# Invert the Cholesky factor of `matrix` by elimination. Returns the log of its determinant, or NaN.
# The trace of the inverse correlation matrix bounds the least eigenvalue. Pooled constants are left out.
cdef double invert_factor(double* matrix, Py_ssize_t d, bint pooled, double least_eigenvalue, double* diagonal,
                          double* whitener) noexcept nogil

# ---- counts.pxi
# Add n rows, whose weights are 1 if NULL, to their classes' `stored` sums. A cell out of bounds adds NaN.
cdef void add_counts(const double* x, Py_ssize_t stride, Py_ssize_t n, const int32_t* codes, const double* weights,
                     Reading reading, double* class_weights, double* sums, Py_ssize_t stored) noexcept nogil
# The places of n codes in each column, whose run begins at offset + starts[j]. False if one is negative.
cdef bint locate_categories(const double* cells, Py_ssize_t width, Py_ssize_t n, Py_ssize_t stride, const Py_ssize_t* starts,
                        Py_ssize_t offset, Strays strays, int32_t* places) noexcept nogil

# ---- search.pxi
# Find n cells' intervals, and replace each by its fraction of the way. False leaves a run with a missing value as it was.
cdef bint locate_run(Axis axis, const double* inverse_widths, Py_ssize_t n, double* cells,
                     int32_t* places) noexcept nogil

# ---- densities.pxi
# From bin `first` up to `stop`, the log of each class's density over that of all together, in whole GROUPs.
# `smoothing_room` gives the size of `room`.
cdef void smooth_bins(const Bins* bins, Py_ssize_t first, Py_ssize_t stop, double* room, double* logs) noexcept nogil
# Add up to TILE cells to the pieces that they fall in. False at a value that is not allowed.
cdef bint count_run(EdgeSearch search, Pieces pieces, const double* x, const int32_t* codes, const double* weights,
                    Py_ssize_t n) noexcept nogil


# ---- smoothing.pxi
# Each feature's variance within the classes.
cdef void pool_variances(const double* moments, Py_ssize_t n_classes, Py_ssize_t width, double ddof,
                         double* out) noexcept nogil
# `overall` is the planes of all classes together, and then the pooled variances. `floors` may be NULL.
cdef void smooth_class(const double* moments, bint counted, const double* overall, const double* floors,
                       const double* added, Py_ssize_t width, Rule rule, double pooling, double ddof, double* means,
                       double* variances) noexcept nogil

# ---- guards.pxi
# Fill `out`, which has `stride` places, with 1 for each column that holds both 0 and 1 and nothing else, and else 0.
cdef void mark_flags(const Survey* survey, double* out) noexcept nogil
# Fill `stride` places each with a column's least variance in a class, and the most that a class is constant in it.
cdef Constants find_constants(const Survey* survey, double* least_variances, double* constancies) noexcept nogil
# Fill `floors`, which is n_classes x stride, with the least variance that each class may have in each column.
cdef void guard_variances(const Survey* survey, double sparsity, double outvoting, double* floors) noexcept nogil

# ---- normal.pxi
# Add to a tile's scores. `table` is at the panel's first column, of n_features.
cdef void add_normal_panel(const double* panel, Py_ssize_t width, Py_ssize_t n, const double* table,
                           Py_ssize_t n_features, Py_ssize_t n_classes, bint skips_missing, double* scores,
                           Prefetcher* ahead) noexcept nogil
cdef void add_normal_row(const double* x, Py_ssize_t width, const double* table, Py_ssize_t padded, bint skips_missing,
                         double* scores) noexcept nogil
# What each cell adds, from a table with missing values that is at their first column.
cdef void normal_votes(const double* cells, Py_ssize_t width, const double* table, Py_ssize_t n_features,
                       Py_ssize_t n_classes, double* scores) noexcept nogil
cdef void add_sparse_normal_row(const SparseNormal* form, const Row* row, double* scores) noexcept nogil

# ---- screen.pxi
# `add_costs` and `judge_costs` in one, for a model of one panel and no missing values.
cdef uint64_t judge_panel(const float* panel, Py_ssize_t width, const float* table, Py_ssize_t n_classes,
                          const float* starts, float ratio, float margin, double* out, Prefetcher* ahead) noexcept nogil
# As `add_normal_panel`. The costs begin at `starts`, or go on if that is NULL.
cdef void add_costs(const float* panel, Py_ssize_t width, const float* table, Py_ssize_t n_features,
                    Py_ssize_t n_classes, bint skips_missing, const float* starts, float* costs,
                    Prefetcher* ahead) noexcept nogil
# Centre a panel, and round it to float32.
cdef void narrow_panel(const double* panel, Py_ssize_t width, const double* origins, float* out,
                       Prefetcher* ahead) noexcept nogil
# As `narrow_panel`, from n rows that are transposed in registers on the way.
cdef void narrow_rows(const double* x, Py_ssize_t stride, Py_ssize_t n, Py_ssize_t width, const double* origins,
                      float* out, Prefetcher* ahead) noexcept nogil
# Write the winners. Returns a bit for each one that is certain.
cdef uint64_t judge_costs(const float* costs, Py_ssize_t n_classes, float ratio, float margin,
                          double* out) noexcept nogil

# ---- linear.pxi
# Add a panel, less any origins, times a table of columns x padded classes, to a tile's scores.
cdef void add_products(const double* panel, Py_ssize_t width, Py_ssize_t n, const double* origins, const double* table,
                       Py_ssize_t n_classes, double* scores, Prefetcher* ahead) noexcept nogil
# Subtract the origins, and make missing values 0. For intercepts, `observed` gets 0 for a missing value and otherwise 1.
cdef void centre_panel(const Linear* form, double* panel, Py_ssize_t col, Py_ssize_t width,
                       double* observed) noexcept nogil
cdef void add_linear_row(const Linear* form, const Row* cells, double* scores) noexcept nogil
# Its origins are 0, and its intercepts among the constants.
cdef void add_sparse_linear_row(const Linear* form, const Row* cells, double* scores) noexcept nogil
cdef void linear_votes(const Linear* form, Py_ssize_t col, Py_ssize_t width, const double* cells,
                       double* scores) noexcept nogil

# ---- quadratic.pxi
# `columns` has all of a tile, TILE apart. `centred` is room for n_band_rows of each.
cdef void add_quadratic_tile(const Quadratic* form, double* columns, Py_ssize_t n, double* centred, double* scores,
                             Prefetcher* ahead) noexcept nogil
cdef void add_quadratic_row(const Quadratic* form, const Row* cells, double* scores) noexcept nogil

# ---- mixture.pxi
# Add to the scores of n points, which lie MOST_COORDINATES apart. Each class's scores lie `stride` after the last's.
cdef void add_mixture(const Mixture* form, const double* points, Py_ssize_t n, double* scores,
                      Py_ssize_t stride) noexcept nogil
# Among equals, the first. `centres` is width x n_centres, and a vector may be read past its end.
cdef Py_ssize_t nearest_centre(const double* point, Py_ssize_t width, const double* centres,
                               Py_ssize_t n_centres) noexcept nogil

# ---- lookup.pxi
cdef void add_lookup_row(Lookup found, double* scores) noexcept nogil
cdef void lookup_votes(Lookup found, double* scores) noexcept nogil
# Add to a tile's scores. A square of rows and classes is summed with classes in the lanes, and then turned.
cdef void add_lookup_panel(Lookup found, Py_ssize_t n, double* scores) noexcept nogil
# Interpolate a whole tile in float32, adding to rows x whole vectors of classes. Spare lanes are never used.
cdef void add_narrow_entries(const float* table, Py_ssize_t n_classes, const int32_t* places, const double* panel,
                             Py_ssize_t width, Py_ssize_t n, float* fractions, float* scores,
                             Prefetcher* ahead) noexcept nogil

# ---- votes.pxi
# From n runs of scores to n x n_classes votes. `out` has that much room. False if one is not finite.
cdef bint centre_votes(const double* scores, Py_ssize_t n, Py_ssize_t n_classes, const double* counted,
                       double n_counted, double* out, Py_ssize_t room) noexcept nogil

# ---- tempering.pxi
# One candidate's losses: a vector for each rung. A row's is log(total) - log(prior) + its tempered missing value.
cdef void add_losses(const HeldOut* held, Py_ssize_t first, Py_ssize_t n, const double* scores, const double* best,
                     double* losses) noexcept nogil
# One class's scores of a tile, for n_candidates that lie `stride` apart. `constants` is NULL without missing values.
cdef void score_candidates_panel(const double* panel, Py_ssize_t width, Py_ssize_t n, const double* means,
                                 const double* slopes, const double* constants, const double* starts, double* scores,
                                 Py_ssize_t stride, Prefetcher* ahead) noexcept nogil

# ---- live_moments.pxi
# Put the class's new planes after the last class's. False if the change is not an ordinary one.
cdef bint try_change(const Planes* planes, const double* cells, Change change) noexcept nogil
# Fill `room` with the planes of all classes together.
# Returns the largest overall variance, or NaN if their sum overflows.
cdef double survey_planes(const Planes* planes, double* room) noexcept nogil
# Smooth and score in one. `room` is that survey, and then a vector for each class. `floors` may be NULL.
cdef void add_live_normal(const Planes* planes, const double* cells, const double* floors, const double* amounts,
                          Rule rule, double largest, double pooling, double* room, double* scores) noexcept nogil
cdef void add_live_poisson(const Planes* planes, const double* cells, double alpha, double* scores) noexcept nogil

# ---- live_counts.pxi
# Class k's, which starts again from 0.
cdef double take_sum(const Panels* panels, Py_ssize_t k) noexcept nogil
cdef void weigh_multinomial(const Panels* panels, const double* x, Py_ssize_t n) noexcept nogil
# With a change, add instead what it does to the logs of the other classes' counts.
cdef void weigh_complement(const Panels* panels, const double* x, Py_ssize_t n, const Change* change) noexcept nogil
cdef void weigh_bernoulli(const Panels* panels, const double* x, Py_ssize_t n,
                          const double* class_weights) noexcept nogil
# For zeros in one class, and as many more as fill the last vector.
cdef void weigh_zeros(const Panels* panels, Py_ssize_t k, Py_ssize_t n, double weight, double unit) noexcept nogil
# x is each column's weight, or 0 to skip it. `all_totals` is classes x stride.
cdef void weigh_categories(const Panels* panels, const double* x, Py_ssize_t n, const double* sizes,
                       const double* all_totals, Py_ssize_t stride, bint borrows, bint pooled) noexcept nogil
