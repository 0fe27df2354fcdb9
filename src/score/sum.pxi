# Log priors plus a list of terms: each class's score of a row, or of a tile of rows.


cdef class TermSum:
    """Its scores lead to the posterior, or with `joint` are the log densities themselves."""

    cdef readonly Py_ssize_t n_classes, n_features
    cdef Py_ssize_t padded      # n_classes, rounded up to GROUP
    cdef tuple owned
    cdef void** terms
    cdef Py_ssize_t n_terms
    cdef double* log_priors     # also the scores of a row that is impossible in every class
    cdef double* offsets        # those, and the terms' constants
    cdef double limit           # a row whose best score is beyond this goes to `rescue`
    cdef double row_work
    cdef Py_ssize_t tile_spare, widest
    cdef bint sparse, joint
    cdef bint shares, linked    # whether any term does, or is

    def __cinit__(self, list terms not None, cnp.ndarray log_priors, context):
        cdef Py_ssize_t k
        cdef double top = -INFINITY
        self.n_classes, self.n_features = len(log_priors), context.n_features
        self.sparse, self.joint, self.owned = context.sparse, context.joint, tuple(terms)
        self.padded, self.limit, self.row_work = round_up(self.n_classes, GROUP), INFINITY, self.n_classes
        self.terms = <void**>zeroed(len(terms) * sizeof(void*))
        self.log_priors = <double*>zeroed(16 * self.padded)
        self.offsets = self.log_priors + self.padded
        memcpy(self.log_priors, doubles(log_priors, self.n_classes), 8 * self.n_classes)
        memcpy(self.offsets, self.log_priors, 8 * self.n_classes)
        for term in self.owned:
            self.enlist(term)
        if not self.joint:
            for k in range(self.n_classes):
                top = max(top, self.offsets[k])
            for k in range(self.n_classes):
                self.offsets[k] -= top

    def __dealloc__(self):
        free(self.terms)
        free(self.log_priors)

    cdef int enlist(self, Term term) except -1:
        if term is None or term.n_classes != self.n_classes or term.sparse != self.sparse:
            raise ValueError("this term does not suit this scorer")
        self.terms[self.n_terms] = <void*>term
        self.n_terms += 1
        if not term.linked:
            add_times(term.constants, 1, self.offsets, self.n_classes)
        self.limit, self.row_work = min(self.limit, term.limit), self.row_work + term.row_work
        self.tile_spare, self.widest = max(self.tile_spare, term.tile_spare), max(self.widest, term.width)
        self.shares, self.linked = self.shares or term.shares, self.linked or term.linked
        return 0

    cdef int check_suits(self, Rows rows, cnp.ndarray out=None, Py_ssize_t offset=0) except -1:
        if rows.n_cols != self.n_features or self.sparse != isinstance(rows, Sparse):
            raise ValueError("these rows do not suit this scorer")
        if out is not None and not 0 <= offset <= len(out) - rows.n_rows:
            raise ValueError("the output is too short")
        return 0

    cdef double work_for(self, Rows rows) noexcept:
        return self.row_work * rows.cells / rows.n_cols + 2.0 * rows.n_rows

    # Scratch space

    cdef inline Py_ssize_t row_doubles(self, Py_ssize_t n_cells) noexcept nogil:
        return round_up(n_cells + ceil_div(n_cells, 2) + min(n_cells, self.widest), GROUP) + 3 * self.padded

    cdef inline void lay_out(self, double* memory, Py_ssize_t n_cells, Work* work) noexcept nogil:
        work.row.values, work.row.count, work.cells = memory, n_cells, memory + n_cells
        work.row.columns = <int32_t*>(work.cells + min(n_cells, self.widest))
        work.scores = memory + self.row_doubles(n_cells)
        work.row_scores = work.scores - self.padded
        work.own_scores = work.row_scores - 2 * self.padded

    cdef void* equip(self, Work* work, Py_ssize_t n_rows, bint tiled) noexcept nogil:
        """Allocate scratch space for n_rows. The caller frees the result, which may be NULL."""
        cdef Py_ssize_t tiles = (1 + self.linked) * self.padded * TILE
        cdef Py_ssize_t extra = tiles + 2 * PANEL * TILE + self.tile_spare if tiled else self.padded * LANES
        cdef void* memory = malloc(8 * (self.row_doubles(self.n_features) + extra) + LINE)
        if memory != NULL:
            self.lay_out(on_line(memory), self.n_features, work)
        if memory != NULL and tiled:
            work.linked, work.panel = work.scores + self.padded * TILE, work.scores + tiles
            work.stage = work.panel + PANEL * TILE
            work.spare = work.stage + PANEL * TILE
            if n_rows % TILE:  # padding lanes could hold subnormal garbage, which is slow
                memset(work.scores, 0, 8 * extra)
        return memory

    # Scores

    cdef double shared(self, const Row* row) noexcept nogil:
        cdef Py_ssize_t t
        cdef double total = 0
        for t in range(self.n_terms):
            if (<Term>self.terms[t]).shares:
                total += (<Term>self.terms[t]).shared(row)
        return total

    cdef inline void add_shared(self, const Row* row, double* scores, Py_ssize_t pitch) noexcept nogil:
        cdef double shared = self.shared(row)
        cdef Py_ssize_t k
        for k in range(self.n_classes):
            scores[k * pitch] += shared

    cdef inline void score_row(self, Work* work) noexcept nogil:
        """From work.row to work.row_scores."""
        cdef Py_ssize_t t, v
        cdef Row cells
        for v in range(self.padded // LANES):
            v_store(work.row_scores + v * LANES, v_load(self.offsets + v * LANES))
        for t in range(self.n_terms):
            cells = (<Term>self.terms[t]).cells_of(&work.row, work.cells)
            if (<Term>self.terms[t]).linked:
                (<Term>self.terms[t]).add_linked(&cells, work.own_scores, work.row_scores)
            else:
                (<Term>self.terms[t]).add_row(&cells, work.row_scores)
        if self.shares:
            self.add_shared(&work.row, work.row_scores, 1)

    cdef void score_sparse_tile(self, Rows rows, Py_ssize_t first, Py_ssize_t n, Work* work) noexcept nogil:
        cdef Py_ssize_t i, k
        for i in range(n):
            if rows.row(first + i, &work.row):
                self.score_row(work)
            else:
                work.row_scores[0] = NAN
            for k in range(self.n_classes):
                work.scores[k * TILE + i] = work.row_scores[k]

    cdef void score_tile(self, Dense rows, Py_ssize_t first, Py_ssize_t n, Work* work) noexcept nogil:
        cdef Py_ssize_t t, i
        fill_tile(work.scores, self.offsets, self.n_classes)
        for t in range(self.n_terms):
            if (<Term>self.terms[t]).linked:
                fill_tile(work.linked, (<Term>self.terms[t]).constants, self.n_classes)
                (<Term>self.terms[t]).add_tile(rows, first, n, work, work.linked)
                for i in range(n):
                    (<Term>self.terms[t]).link(work.linked + i, work.scores + i, TILE)
            else:
                (<Term>self.terms[t]).add_tile(rows, first, n, work, work.scores)
        if self.shares:
            for i in range(n):
                rows.row(first + i, &work.row)
                self.add_shared(&work.row, work.scores + i, TILE)

    cdef double lead(self, Work* work, const double* starts, Py_ssize_t k, Py_ssize_t rival) noexcept nogil:
        """Class k's score less the rival's."""
        cdef Py_ssize_t t
        cdef double total = 0
        cdef Row cells
        for t in range(self.n_terms):
            if not (<Term>self.terms[t]).linked:
                cells = (<Term>self.terms[t]).cells_of(&work.row, work.cells)
                total += (<Term>self.terms[t]).lead(&cells, k, rival)
        return total + (starts[k] - starts[rival])

    cdef bint rescue(self, Work* work) noexcept nogil:
        """Score a suspect row again, with care. False refuses it."""
        cdef double* starts = work.own_scores + self.padded
        cdef double* scores = work.row_scores
        cdef Py_ssize_t t, k, winner = -1
        cdef Row cells
        memcpy(starts, self.offsets, 8 * self.padded)
        for t in range(self.n_terms):
            cells = (<Term>self.terms[t]).cells_of(&work.row, work.cells)
            if (<Term>self.terms[t]).linked:
                (<Term>self.terms[t]).add_linked(&cells, work.own_scores, starts)
            elif not (<Term>self.terms[t]).add_carefully(&cells, starts):
                return False
        if self.shares:
            self.add_shared(&work.row, starts, 1)
        for k in range(self.n_classes):
            if not starts[k] < INFINITY:
                return False
        if self.joint:
            memcpy(scores, starts, 8 * self.n_classes)
            return True
        for k in range(self.n_classes):
            if starts[k] > -INFINITY and (winner < 0 or self.lead(work, starts, k, winner) > 0):
                winner = k
        if winner < 0:
            memcpy(scores, self.log_priors, 8 * self.n_classes)
            return True
        for k in range(self.n_classes):
            scores[k] = self.lead(work, starts, k, winner) if starts[k] > -INFINITY else -INFINITY
            if not scores[k] < INFINITY:
                return False
        return True

    cdef Screen screen(self, Rows rows):
        return (<Term>self.terms[0]).screen(self.offsets, rows) if self.n_terms == 1 and not self.linked else None


def log_priors(cnp.ndarray priors not None, cnp.ndarray alive):
    """With minus infinity for a class that is not alive, or None if that leaves no class. NumPy takes far longer."""
    cdef Py_ssize_t k, n = len(priors)
    cdef cnp.ndarray out = new_vector(n, cnp.NPY_DOUBLE)
    cdef const double* prior = doubles(priors, n)
    cdef const double* weight = doubles(alive, n)
    cdef double* logs = doubles(out, n)
    cdef bint possible = False
    for k in range(n):
        logs[k] = log(prior[k]) if weight[k] > 0 else -INFINITY
        possible |= logs[k] > -INFINITY
    return out if possible else None
