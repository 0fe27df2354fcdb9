# This module makes the histograms behind kernel densities. It chooses edges that follow a column's ranks, counts a
# batch's rows between them, and smooths the counts into log densities.

cimport cython
cimport numpy as cnp
from libc.float cimport DBL_MAX
from libc.math cimport INFINITY, erfc
from libc.stdint cimport int32_t, uintptr_t
from libc.string cimport memset

from cgnb._runtime cimport loops
from cgnb._runtime.binning cimport EXACT_VALUES
from cgnb._runtime.bins cimport LARGEST_VALUE, after, integers, view_column
from cgnb._runtime.jobs cimport DONE
from cgnb._runtime.layouts cimport Bins, Pieces, smoothing_room
from cgnb._runtime.memory cimport Owner, doubles, new_matrix, new_vector, starts_of
from cgnb._runtime.prefetching cimport prefetch
from cgnb._runtime.rows cimport Dense
from cgnb._runtime.search cimport MAX_TREE_HEIGHT, EdgeSearch, plant_tree, search_among
from cgnb._runtime.tiles cimport GROUP, TILE, Column, ceil_div, count_below, fill, round_up, total_of
from cgnb._runtime.training cimport LabelledRows, TrainingJob

cnp.import_array()

cdef enum:
    # A batch is cut at this many ranks, at even steps of the normal score from -3.5 to 3.5. That is 1.5 for each usual
    # bin.
    N_RANKS = 96
    # This many edges lie beyond each end of a sample, for the rows that it missed. Each is twice as far as the last.
    TAIL_EDGES = 12
    # There are at most two edges for each value or rank, besides those of the tails.
    MOST_EDGES = 2 * (EXACT_VALUES + TAIL_EDGES)
    # A column's search table (see core/search.pxd) has at most this many entries, about two for each edge.
    MOST_GUIDES = 1024
    # This many rows of one column are counted together, to repay bringing its counts into the L1 cache.
    SLAB_ROWS = 1024

DISTINCT_ROWS = EXACT_VALUES  # In a batch of no more rows, each value is counted separately.

# This is a list of ascending edges, of which `size` are used and `room` fit.
cdef struct Edges:
    double* at
    Py_ssize_t size, room


cdef inline void append_edge(Edges* edges, double x) noexcept nogil:
    """Add x to the edges, unless they are full or it does not exceed the last."""
    if edges.size < edges.room and not (edges.size and x <= edges.at[edges.size - 1]):
        edges.at[edges.size] = x
        edges.size += 1


cdef void append_rank_edges(const double* values, const double* weights, Py_ssize_t n, const double* ranks,
                            Edges* edges) noexcept nogil:
    """Add an edge at each of the N_RANKS `ranks` of n ascending values, which have those weights.

    One more edge follows a wide interval without values, or a single value that fills a whole step of rank.
    """
    cdef Py_ssize_t step, start, widest, at = 0
    cdef double difference, below = weights[0], total = total_of(weights, n)
    for step in range(N_RANKS):
        start, widest, difference = at, at, 0
        while at < n - 1 and below < total * ranks[step]:
            at += 1
            below += weights[at]
            if values[at] - values[at - 1] > difference:
                widest, difference = at, values[at] - values[at - 1]
        if 3 * difference > values[at] - values[start]:
            append_edge(edges, values[widest])
        append_edge(edges, values[at])
        if not difference:
            append_edge(edges, after(values[at]))


def first_edges(cnp.ndarray values not None, cnp.ndarray weights not None, bint sampled) -> cnp.ndarray:
    """Return the edges at which to count each column, with shape (n_columns, n_edges) and padded with infinity.

    `values` and `weights` have shape (n_columns, n_rows). Each column's values ascend, and may end in NaN. `sampled`
    says that they are only a sample of the batch, so that edges are needed for the values that it missed.
    """
    cdef Py_ssize_t j, i, n, n_distinct, n_columns = len(values), n_rows = values.shape[1]
    cdef Py_ssize_t room = MOST_EDGES if n_rows > EXACT_VALUES or sampled else n_rows
    cdef cnp.ndarray out = new_matrix(n_columns, room)
    cdef double[N_RANKS] ranks
    cdef const double* x
    cdef Edges edges
    for i in range(N_RANKS):
        ranks[i] = erfc(2.5 - 5.0 * i / (N_RANKS - 1)) / 2 if i < N_RANKS - 1 else INFINITY
    for j in range(n_columns):
        x = doubles(values, n_columns * n_rows) + j * n_rows
        edges = Edges(doubles(out, n_columns * room) + j * room, 0, room)
        fill(edges.at, INFINITY, room)
        n, n_distinct = count_below(x, n_rows, INFINITY), 1
        for i in range(1, n):
            n_distinct += x[i] != x[i - 1]
        if sampled and n:
            for i in range(TAIL_EDGES):  # The tail's unit is the mean distance between the nine outermost values.
                append_edge(&edges, x[0] - (x[min(8, n - 1)] - x[0]) * (1 << (TAIL_EDGES - 1 - i)) / 8)
        if n_distinct > EXACT_VALUES:
            append_rank_edges(x, doubles(weights, n_columns * n_rows) + j * n_rows, n, ranks, &edges)
        else:
            for i in range(n):
                append_edge(&edges, x[i])
                if sampled:
                    append_edge(&edges, after(x[i]))
        if sampled and n:
            for i in range(TAIL_EDGES):
                append_edge(&edges, after(x[n - 1]) + (x[n - 1] - x[max(n - 9, 0)]) * ((1 << i) - 1) / 8)
    return out


# This is a thread's working space: up to SLAB_ROWS rows of a block's columns, and the columns' search tables.
cdef struct Slab:
    Py_ssize_t n_rows
    int32_t[SLAB_ROWS] codes
    double[SLAB_ROWS] weights
    EdgeSearch[GROUP] searches
    int32_t[GROUP * MOST_GUIDES] guides
    double[GROUP << MAX_TREE_HEIGHT] trees
    double[SLAB_ROWS * GROUP] values  # The shape is (n_tiles, GROUP, TILE).


@cython.final
cdef class PieceCounting(TrainingJob):
    """This job counts each column's rows, by class, in the pieces that reach from each edge to the next.

    `totals` has shape (n_pieces, n_classes), and `pieces` is a record of these arrays. `sizes`, of shape (n_columns,),
    holds each column's number of pieces. `edges` holds the pieces' lower edges, of which a column's first is never
    read. `lows` and `highs` are widened to the least and the greatest value in each piece. If there are weights or
    places, `rows` counts the rows of positive weight. Those four have shape (n_pieces,).

    With many classes, `totals` would be far larger than the rows. It is then empty, and `places`, of shape (n_columns,
    n_batch_rows), receives the piece of each cell that counts, for `gather_entries`. Otherwise `places` is None.

    A block is GROUP columns, which fill a cache line.
    """

    cdef Dense rows
    cdef bint skips_missing
    cdef object arrays
    cdef Py_ssize_t* starts
    cdef const double* edges
    cdef double* lows
    cdef double* highs
    cdef double* row_counts
    cdef int32_t* places
    cdef Py_ssize_t n_batch_rows

    def __cinit__(self, LabelledRows part, weight, cnp.ndarray totals, pieces, bint skips_missing):
        cdef Dense rows = part.rows
        cdef cnp.ndarray sizes = pieces.sizes, edges = pieces.edges
        cdef cnp.ndarray lows = pieces.lows, highs = pieces.highs, row_counts = pieces.rows, places = pieces.places
        if not sizes.all():
            raise ValueError("expected an edge for every column")
        self.rows, self.skips_missing, self.arrays = rows, skips_missing, (edges, lows, highs, row_counts, places)
        self.starts = starts_of(sizes, rows.n_cols, self)
        cdef Py_ssize_t size = self.starts[rows.n_cols]
        self.edges, self.lows, self.highs = doubles(edges, size), doubles(lows, size), doubles(highs, size)
        self.row_counts = doubles(row_counts, size)
        self.total = doubles(totals, size * self.n_classes if places is None else 0)
        self.n_batch_rows, self.scratch_bytes = part.codes.n_rows, sizeof(Slab)
        if places is not None:
            self.places = <int32_t*>integers(places, cnp.NPY_INT32, rows.n_cols * self.n_batch_rows)
        self.n_blocks, self.work = ceil_div(rows.n_cols, GROUP), 3.0 * rows.n_cols * rows.n_rows

    cdef Py_ssize_t do_block(self, Py_ssize_t index, Py_ssize_t slot, double* scratch) noexcept nogil:
        """Count all the rows of the GROUP columns with that index. Return DONE, or a row at or before a bad cell."""
        cdef Py_ssize_t j, tile, first = 0, col = index * GROUP, width = min(<Py_ssize_t>GROUP, self.rows.n_cols - col)
        cdef Slab* slab = <Slab*>scratch
        for j in range(width):
            slab.searches[j] = self.search_in(col + j, slab.guides + j * MOST_GUIDES)
            plant_tree(slab.searches + j, slab.trees + (j << MAX_TREE_HEIGHT))
        while first < self.rows.n_rows:
            self.read_slab(first, col, width, slab)
            for j in range(width):
                for tile in range(ceil_div(slab.n_rows, TILE)):
                    self.prefetch_share(first + SLAB_ROWS + (j * SLAB_ROWS + tile * TILE) // GROUP, col, width)
                    if not self.add_tile(slab, tile, j, col + j, first):
                        return first
            first += slab.n_rows
        return DONE

    cdef EdgeSearch search_in(self, Py_ssize_t j, int32_t* guides) noexcept nogil:
        """Return a search among the edges of column j, whose table it writes to `guides`."""
        cdef const double* edges = self.edges + self.starts[j]
        cdef int32_t last = <int32_t>(self.starts[j + 1] - self.starts[j] - 1)
        cdef double low = max(edges[1], -DBL_MAX) if last else 0, high = max(edges[last], low) if last else 0
        return search_among(edges, 0, last, low, high, guides, min(<Py_ssize_t>MOST_GUIDES, self.rows.n_rows + 2))

    cdef inline void prefetch_share(self, Py_ssize_t first, Py_ssize_t col, Py_ssize_t width) noexcept nogil:
        """Prefetch one tile's share of the next slab, whose cells lie too far apart for the hardware to foresee."""
        cdef Column left = self.rows.column(col), right = self.rows.column(col + width - 1)
        cdef Py_ssize_t i
        if self.rows.row_major:
            for i in range(first, first + TILE // GROUP):
                prefetch(<uintptr_t>left.data + <uintptr_t>(i * left.step))
                prefetch(<uintptr_t>right.data + <uintptr_t>(i * right.step))

    cdef void read_slab(self, Py_ssize_t first, Py_ssize_t col, Py_ssize_t width, Slab* slab) noexcept nogil:
        """Copy the classes, weights and cells of the rows from `first` into the slab, for `width` columns from `col`.
        """
        cdef double[TILE * GROUP] stage
        cdef Py_ssize_t i, tile
        memset(stage, 0, sizeof(stage))
        slab.n_rows = min(<Py_ssize_t>SLAB_ROWS, self.rows.n_rows - first)
        self.codes.read(self.offset + first, slab.n_rows, slab.codes)
        for i in range(slab.n_rows):
            slab.weights[i] = self.weight_of(first + i)
            if col == 0:
                self.total_weight[slab.codes[i]] += slab.weights[i]
        for tile in range(ceil_div(slab.n_rows, TILE)):
            self.rows.copy_transposed(first + tile * TILE, min(<Py_ssize_t>TILE, slab.n_rows - tile * TILE), col, width,
                                      stage, slab.values + tile * GROUP * TILE)

    cdef inline bint add_tile(self, const Slab* slab, Py_ssize_t tile, Py_ssize_t j, Py_ssize_t col,
                              Py_ssize_t slab_start) noexcept nogil:
        """Count one tile of the slab's column j, which is column `col` of the rows. Return False at a bad cell."""
        cdef Py_ssize_t first = tile * TILE, start = self.starts[col]
        cdef Pieces pieces = Pieces(lows=self.lows + start, highs=self.highs + start, rows=self.row_counts + start,
                                    counts=NULL, places=NULL, n_classes=self.n_classes, largest=LARGEST_VALUE,
                                    skips_missing=self.skips_missing)
        if self.places != NULL:
            pieces.places = self.places + col * self.n_batch_rows + self.offset + slab_start + first
        else:
            pieces.counts = self.total + start * self.n_classes
            pieces.rows = NULL if self.weights == NULL else pieces.rows
        return loops.count_run(slab.searches[j], pieces, slab.values + (tile * GROUP + j) * TILE, slab.codes + first,
                               slab.weights + first, min(<Py_ssize_t>TILE, slab.n_rows - first))


def gather_entries(cnp.ndarray places not None, Py_ssize_t n_pieces, cnp.ndarray by_class not None,
                   cnp.ndarray codes not None, cnp.ndarray weights) -> tuple:
    """Return the lengths, classes and counts of one column of a `PieceTable`, from each row's piece or -1.

    The arrays have shape (n_rows,). `by_class` lists the rows in the order of their `codes`, so that a piece's rows of
    one class come together. `weights` is None if all are 1.
    """
    cdef Py_ssize_t i, p, row, n_rows = len(places), n_entries = 0
    cdef const int32_t* place = <int32_t*>integers(places, cnp.NPY_INT32, n_rows)
    cdef const int32_t* code = <int32_t*>integers(codes, cnp.NPY_INT32, n_rows)
    cdef const Py_ssize_t* order = <Py_ssize_t*>integers(by_class, cnp.NPY_INTP, n_rows)
    cdef const double* weight = NULL if weights is None else doubles(weights, n_rows)
    cdef cnp.ndarray lengths = cnp.PyArray_ZEROS(1, <cnp.npy_intp*>&n_pieces, cnp.NPY_INTP, 0)
    cdef Py_ssize_t* length = <Py_ssize_t*>cnp.PyArray_DATA(lengths)
    cdef Owner scratch = Owner()
    cdef Py_ssize_t* stops = <Py_ssize_t*>scratch.allocate_zeros(n_pieces * sizeof(Py_ssize_t))
    cdef int32_t* latest = <int32_t*>scratch.allocate_zeros(n_pieces * sizeof(int32_t))  # each piece's last class, + 1
    for i in range(n_rows):
        row = order[i]
        if (p := place[row]) >= 0:
            length[p] += latest[p] != code[row] + 1
            latest[p] = code[row] + 1
    for p in range(n_pieces):
        stops[p], latest[p] = n_entries, 0
        n_entries += length[p]
    cdef cnp.ndarray classes = new_vector(n_entries, cnp.NPY_INT32)
    cdef cnp.ndarray counts = cnp.PyArray_ZEROS(1, <cnp.npy_intp*>&n_entries, cnp.NPY_DOUBLE, 0)
    for i in range(n_rows):
        row = order[i]
        if (p := place[row]) >= 0:
            stops[p] += latest[p] != code[row] + 1
            latest[p] = code[row] + 1
            (<int32_t*>cnp.PyArray_DATA(classes))[stops[p] - 1] = code[row]
            (<double*>cnp.PyArray_DATA(counts))[stops[p] - 1] += 1 if weight == NULL else weight[row]
    return lengths, classes, counts


def smooth_by_rank(table, Py_ssize_t j, cnp.ndarray per_weight) -> cnp.ndarray:
    """Return the log of each class's density over that of all classes, in column j of a `BinTable`.

    The result has shape (n_bins, n_classes). `per_weight` is each class's effective rows for a unit of its weight.
    """
    cdef Py_ssize_t size = table.starts[j + 1] - table.starts[j], n_classes = table.counts.shape[1]
    cdef Py_ssize_t padded = round_up(n_classes, GROUP), room = size + smoothing_room(size, padded)
    if size < 1:
        raise ValueError("expected a column's bins")
    cdef cnp.ndarray logs = new_matrix(size, padded), memory = new_vector(room, cnp.NPY_DOUBLE)
    cdef double* totals = doubles(memory, room)
    cdef Bins bins = view_column(table, j, doubles(per_weight, n_classes), totals)
    loops.smooth_bins(&bins, 0, size, totals + size, doubles(logs, size * padded))
    return logs[:, :n_classes]
