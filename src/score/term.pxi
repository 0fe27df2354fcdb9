# What the compiled forms of term share. Each is built from a term of cgnb/_terms, and never changes.

cdef enum:
    GROUP_VECTORS = GROUP // LANES
    STRIP = 2 * LANES   # rows held in registers
    ABREAST = 2 + LANES // 8 * 2    # vectors of rows whose QUAD sums fit the registers: AVX-512 has twice as many
    STRIP_LINES = (8 * STRIP + LINE - 1) // LINE
    TILE_STEPS = TILE // STRIP * STRIP_LINES    # prefetches for each column and quad of classes

# Scores this far below zero have rounding errors near 1e-9: such rows are rescored as differences between classes.
cdef double FAR_SCORE = 4194304

cdef struct Work:       # one thread's scratch space
    Row row
    double* cells       # one term's cells of the row
    double* row_scores  # n_classes, rounded up to GROUP
    double* own_scores  # twice that: a linked term's scores, and what a rescue starts from
    double* scores      # n_classes x TILE, or x LANES for one row
    double* linked      # n_classes x TILE, if a term has a link
    double* panel       # PANEL x TILE
    double* stage       # the same
    double* spare       # as much as a term's `tile_spare`


cdef class Screen:
    """Settles most winners more cheaply than their scores can be computed."""

    cdef uint64_t winners(self, Dense rows, Py_ssize_t first, Py_ssize_t n, Work* work, double* out) noexcept nogil:
        """Returns a bit for each row that it cannot vouch for."""
        return first_bits(n)


cdef class Term:
    """A form supplies `add_row`, `add_tile` and `vote`. A bad cell must leave no class with a finite score.

    Tiles and single rows add the same numbers in the same order, so their bits agree.
    """

    cdef Py_ssize_t n_classes, width
    cdef Py_ssize_t padded      # n_classes, rounded up to GROUP
    cdef Py_ssize_t* columns    # NULL if they are all the model's, in order
    cdef Transform transform
    cdef bint gaps, sparse, joint
    cdef double* constants      # added to each class's score; the scorer folds them into its offsets
    cdef double limit           # a row whose best score is beyond this is rescued
    cdef double row_work
    cdef Py_ssize_t tile_spare
    cdef bint shares            # whether `shared` can be other than 0
    cdef bint linked, logarithmic_link
    cdef double largest_gap, link_weight
    cdef cnp.ndarray weights    # of each column
    cdef void* memory           # a form's tables, which `reserve` allocates

    def __cinit__(self, term, context, *_):
        cdef cnp.ndarray columns = cnp.PyArray_FROM_OTF(term.columns, cnp.NPY_INTP, cnp.NPY_ARRAY_IN_ARRAY)
        cdef const Py_ssize_t* column = <const Py_ssize_t*>cnp.PyArray_DATA(columns)
        cdef Py_ssize_t j, n_features = context.n_features
        self.n_classes, self.width = len(context.alive), cnp.PyArray_SIZE(columns)
        self.padded, self.transform = round_up(self.n_classes, GROUP), transform_of(term.transform)
        self.gaps, self.sparse, self.joint = context.gaps, context.sparse, context.joint
        self.limit, self.row_work = INFINITY, self.width * (0.4 + 0.1 * self.n_classes)
        self.shares = self.joint and has_measure(self.transform)
        self.constants = <double*>zeroed(8 * self.padded)
        self.linked = term.link is not None
        if self.linked:
            self.largest_gap, self.logarithmic_link = term.link
            self.link_weight = term.weight
        if self.shares:
            self.weights = term.column_weights
        cdef bint whole = self.width == n_features
        for j in range(self.width):
            whole &= column[j] == j
            if not 0 <= column[j] < n_features:
                raise IndexError(column[j])
        if not self.width or (self.sparse and not whole):
            raise ValueError("a term needs a column, and all of them if rows are sparse")
        if not whole:
            self.columns = <Py_ssize_t*>zeroed(self.width * sizeof(Py_ssize_t))
            memcpy(self.columns, column, self.width * sizeof(Py_ssize_t))

    def __dealloc__(self):
        free(self.columns)
        free(self.constants)
        free(self.memory)

    cdef double* reserve(self, Py_ssize_t n_doubles) except NULL:
        self.memory = zeroed(8 * n_doubles)
        return on_line(self.memory)

    cdef int set_constants(self, cnp.ndarray constants) except -1:
        memcpy(self.constants, doubles(constants, self.n_classes), 8 * self.n_classes)
        return 0

    cdef int copy_entries(self, cnp.ndarray entries, Py_ssize_t n, double* table) except -1:
        """From n x n_classes to n x padded."""
        cdef const double* source = doubles(entries, n * self.n_classes)
        cdef Py_ssize_t e
        for e in range(n):
            memcpy(table + e * self.padded, source + e * self.n_classes, 8 * self.n_classes)
        return 0

    # Reading

    cdef inline Py_ssize_t column(self, Py_ssize_t j) noexcept nogil:
        return j if self.columns == NULL else self.columns[j]

    cdef inline Row cells_of(self, const Row* row, double* room) noexcept nogil:
        """This term's columns of a row, transformed."""
        cdef Py_ssize_t j, count = row.count if self.columns == NULL else self.width
        if self.columns == NULL and self.transform.kind == IDENTITY:
            return row[0]
        for j in range(count):
            room[j] = row.values[self.column(j)]
        transform_run(room, count, self.transform)
        return Row(room, row.columns, count)

    cdef inline Py_ssize_t load_steps(self) noexcept nogil:
        """That `load_panel` takes of its cursor, for each column."""
        return LOAD_STEPS if self.columns == NULL else 0

    cdef void load_panel(self, Dense rows, Py_ssize_t first, Py_ssize_t n, Py_ssize_t col, Py_ssize_t width,
                         double* stage, double* panel, Ahead* ahead=NULL) noexcept nogil:
        """Up to PANEL of this term's columns from `col` on, transformed, TILE apart."""
        cdef Py_ssize_t j
        if self.columns == NULL:
            rows.by_columns(first, n, col, width, stage, panel, ahead)
        else:
            for j in range(width):
                widen(rows.column(self.columns[col + j]), first, n, panel + j * TILE)
        if self.transform.kind != IDENTITY:
            for j in range(width):
                transform_run(panel + j * TILE, n, self.transform)

    # What a form supplies. `cells` comes from `cells_of`, and scores have room for `padded` classes.

    cdef void add_row(self, const Row* cells, double* scores) noexcept nogil:
        """Add to each class's score."""

    cdef void add_tile(self, Dense rows, Py_ssize_t first, Py_ssize_t n, Work* work, double* scores) noexcept nogil:
        """Add to each class's run of TILE scores."""

    cdef void vote(self, Py_ssize_t col, Py_ssize_t width, const double* cells, double* scores) noexcept nogil:
        """Write what each of up to PANEL columns adds, `padded` apart, give or take what all classes share."""

    cdef bint add_carefully(self, const Row* cells, double* scores) noexcept nogil:
        """For a suspect row: add all but what `lead` gives. False refuses the row."""
        if not acceptable(cells.values, cells.count, self.gaps):
            return False
        self.add_row(cells, scores)
        return True

    cdef double lead(self, const Row* cells, Py_ssize_t k, Py_ssize_t rival) noexcept nogil:
        """What `add_carefully` left out of class k's score, less the rival's."""
        return 0

    cdef double shared(self, const Row* row) noexcept nogil:
        """What a whole row adds to every class alike. Only joint scores have it."""
        cdef const double* weights = <const double*>cnp.PyArray_DATA(self.weights)
        cdef double total = 0
        cdef Py_ssize_t j
        for j in range(self.width):
            if weights[j]:
                total += weights[j] * log_measure(row.values[self.column(j)], self.transform)
        return total

    cdef Screen screen(self, const double* offsets, Rows rows):
        """For a model that has no other term."""
        return None

    # Links

    cdef void link(self, const double* own, double* scores, Py_ssize_t pitch) noexcept nogil:
        """Add the weighted link of one row's own scores. Each class's lie `pitch` after the last's."""
        cdef Py_ssize_t k
        cdef double gap, best = -INFINITY
        for k in range(self.n_classes):
            best = max(own[k * pitch], best)
        for k in range(self.n_classes):
            gap = best - own[k * pitch] if best < INFINITY else NAN
            if gap > self.largest_gap:
                gap = self.largest_gap
            scores[k * pitch] -= self.link_weight * (2 * log1p(gap) if self.logarithmic_link else gap)

    cdef inline void add_linked(self, const Row* cells, double* own, double* scores) noexcept nogil:
        memcpy(own, self.constants, 8 * self.padded)
        self.add_row(cells, own)
        self.link(own, scores, 1)


cdef inline void fill_tile(double* scores, const double* starts, Py_ssize_t n_classes) noexcept nogil:
    cdef Py_ssize_t k, v
    for k in range(round_up(n_classes, QUAD)):
        for v in range(TILE // LANES):
            v_store(scores + k * TILE + v * LANES, v_set(starts[k]))


cdef inline void add_times(const double* entry, double times, double* scores, Py_ssize_t n_classes) noexcept nogil:
    cdef Py_ssize_t v
    for v in range(ceil_div(n_classes, LANES)):
        v_store(scores + v * LANES, v_fma(v_set(times), v_load(entry + v * LANES), v_load(scores + v * LANES)))


cdef class Squares(Term):
    """A form that subtracts squares. Far from every class they round away the differences, so `lead` gives those."""

    def __cinit__(self, *_):
        self.limit = INFINITY if self.joint or self.linked else FAR_SCORE

    cdef bint add_carefully(self, const Row* cells, double* scores) noexcept nogil:
        cdef Py_ssize_t k
        if not acceptable(cells.values, cells.count, self.gaps):
            return False
        if self.joint:
            self.add_row(cells, scores)
            for k in range(self.n_classes):
                if scores[k] != scores[k]:  # a density too small for float64
                    scores[k] = -INFINITY
        return True


cdef struct Balance:    # gains and losses apart, so that overflow on both sides gives NaN and not a guess
    double gains
    double losses


cdef inline void weigh(Balance* balance, double loss) noexcept nogil:
    if loss < 0:
        balance.gains -= loss
    else:
        balance.losses += loss
