# The loops: all of cgnb's vector (SIMD) arithmetic. setup.py compiles this module once for each instruction set.
#
# The code is in the include files below, and vectors.pxi is the one to read first. Other modules may call a function
# that follows the line "# exported", as loops.pxd explains. The loops take plain pointers and check no sizes.
#
# A docstring gives an array's shape in brackets, in C order: `scores` (n_classes, TILE) is a run of TILE doubles for
# each class. Throughout, k is a class, i a row, j a column and v a vector. `n` counts rows and `width` counts columns.
# A `stride` is the distance between two runs, in items. `padded` is the number of classes, rounded up to a multiple of
# GROUP. `ahead` and `cursor` prefetch the next tile. core/tiles.pxd defines tile, panel, quad and group.
#
# Many inline functions are called with a literal, such as a number of vectors or True, in each branch of an `if`. The C
# compiler then makes a copy for each literal, unrolls its loops and keeps its sums in registers.

from libc.float cimport DBL_EPSILON, DBL_MAX, DBL_MIN
from libc.math cimport INFINITY, NAN, exp, fabs, fma, log, sqrt
from libc.stdint cimport int16_t, int32_t, int64_t, int8_t, uint16_t, uint32_t, uint64_t, uint8_t, uintptr_t
from libc.string cimport memcpy, memset

from cgnb._runtime.layouts cimport (ALL_PLANES, CENTRE, COST_RANGE, COUNT, COUNT_ERROR, COUNT_REST, FETCHING_PAIRS,
                                    FIT_TILE_ROWS, LOG_DEVIATION, MAX_CANCELLATION, MEAN, MEAN_ERROR, MOST_CLUSTERS,
                                    MOST_COORDINATES, NO_ROW, OUTLIER_FALL, PLANES, PRODUCT_STEPS, QUEUE_ROWS, REST,
                                    SCALE, SHIFT, SLACK, SPAN_ENTRIES, SQUARES, STORED, SUM, TEMPERATURES, TOLERANCE,
                                    VARIANCE, VARIANCE_ERROR, VARIANCE_REST, WINDOW, WORST_LOSS, Axis, Bins, Chain,
                                    Change, Constants, Findings, HeldOut, Linear, Lookup, Mixture, MomentTable, Panels,
                                    Pieces, Planes, Quadratic, Queues, Range, Reading, Span, SparseNormal, Strays, Tile,
                                    centred_cell, cluster_size, depth_of, factor_entry, matrix_of, normal_place,
                                    observed_cell, passes_for, planes_of, position_on, sparse_cell)
from cgnb._runtime.prefetching cimport Prefetcher, fetch, idle_prefetcher, prefetch, prefetch_bytes
from cgnb._runtime.search cimport EdgeSearch, held, place_in_run, run_of
from cgnb._runtime.tiles cimport (BATCH, CODED, GROUP, LINE, PANEL, QUAD, REAL, SIGNED, TILE, UNSIGNED, Column, Row,
                                  acceptable, ceil_div, fill, first_bits, on_line, round_up, stored_value, total_of)

include "vectors.pxi"
include "pairs.pxi"
include "rows.pxi"
include "labels.pxi"
include "weights.pxi"
include "posterior.pxi"
include "top.pxi"
include "merging.pxi"
include "forgetting.pxi"
include "moments.pxi"
include "scatter.pxi"
include "counts.pxi"
include "search.pxi"
include "densities.pxi"
include "smoothing.pxi"
include "guards.pxi"
include "normal.pxi"
include "screen.pxi"
include "linear.pxi"
include "quadratic.pxi"
include "mixture.pxi"
include "lookup.pxi"
include "votes.pxi"
include "tempering.pxi"
include "live_moments.pxi"
include "live_counts.pxi"

n_lanes = LANES
n_tile_steps = TILE_STEPS
n_band_rows = BAND
n_candidates = CANDIDATES
