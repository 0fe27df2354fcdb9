# This module scores the linear form of term, which serves the count models and linear discriminant analysis.
#
# A class's score is the sum over columns of (x - origin) * slope + intercept. A missing value adds nothing.

cimport cython
cimport numpy as cnp
from libc.math cimport INFINITY, isfinite
from libc.stdint cimport int32_t
from libc.string cimport memcpy

from cgnb._runtime cimport loops
from cgnb._runtime.layouts cimport Linear, Span, centred_cell, passes_for
from cgnb._runtime.memory cimport doubles
from cgnb._runtime.prefetching cimport Prefetcher
from cgnb._runtime.rows cimport Dense, Sparse
from cgnb._runtime.term cimport IDENTITY, THRESHOLD, Term, Workspace
from cgnb._runtime.tiles cimport PANEL, TILE, Row, ceil_div, pad_for_sparse_rows


@cython.final
cdef class LinearTerm(Term):
    """This is a compiled linear term.

    `slopes` and `intercepts` have shape (n_classes, width), `origins` (width,) and `constants` (n_classes,).
    `intercepts` is None if the constants include them, and `origins` if they are 0. A slope of minus infinity makes the
    class impossible unless x is 0, and a slope of plus infinity unless x is 1.

    `table` is None, or has the same slopes, all finite, with shape (width, padded). If its padding suits, it is used
    without a copy.
    """

    cdef Linear form
    cdef cnp.ndarray table      # the array that holds the slopes, if they were not copied
    cdef bint centres           # whether any origin is other than 0
    cdef Py_ssize_t* required   # (n_classes,): how many slopes are plus infinity

    def __cinit__(self, term, context, slopes, cnp.ndarray table, intercepts, cnp.ndarray origins,
                  cnp.ndarray constants):
        cdef Py_ssize_t j, padded = pad_for_sparse_rows(self.n_classes) if self.sparse else self.padded
        cdef bint has_finite_slopes = True
        self.form = Linear(self.n_classes, padded, self.width, self.skips_missing, NULL, NULL, self.zeros(self.width))
        if table is not None and cnp.PyArray_SIZE(table) == self.width * padded:
            self.table, self.form.slopes = table, doubles(table, self.width * padded)
        else:
            has_finite_slopes = self.copy_by_column(slopes, &self.form.slopes)
        if intercepts is not None:
            self.copy_by_column(intercepts, &self.form.intercepts)
        self.set_constants(constants)
        if origins is not None:
            memcpy(self.form.origins, doubles(origins, self.width), sizeof(double) * self.width)
            for j in range(self.width):
                self.centres |= self.form.origins[j] != 0
        self.required = <Py_ssize_t*>self.allocate_zeros(self.n_classes * sizeof(Py_ssize_t))
        if has_finite_slopes:
            self.adds_duplicates = self.transform.kind == IDENTITY
        else:
            self.count_required_cells()
        if self.sparse:
            self.row_work = self.width * (2 + 0.2 * padded)

    cdef bint copy_by_column(self, source, double** table) except -1:
        """Copy `source` (n_classes, width) to a new `table` (width, padded), and return whether it is all finite."""
        source = cnp.PyArray_FROM_OTF(source, cnp.NPY_DOUBLE, cnp.NPY_ARRAY_IN_ARRAY)
        table[0] = self.new_table(self.width * self.form.padded)
        return loops.lay_out_by_column(doubles(source, self.n_classes * self.width), self.n_classes, self.width,
                                       self.form.padded, table[0])

    cdef void count_required_cells(self) noexcept:
        """Count each class's slopes of plus infinity."""
        cdef Py_ssize_t j, k
        for j in range(self.width):
            for k in range(self.n_classes):
                if self.form.slopes[j * self.form.padded + k] == INFINITY:
                    self.required[k] += 1
                    # No score shows that a sparse row lacks a required 1, so every row is scored again.
                    self.limit = -INFINITY

    cdef void add_row(self, const Row* cells, double* scores) noexcept nogil:
        if self.sparse:
            loops.add_sparse_linear_row(&self.form, cells, scores)
        else:
            loops.add_linear_row(&self.form, cells, scores)

    cdef void add_tile(self, Dense rows, Py_ssize_t first, Py_ssize_t n, Workspace* work,
                       double* scores) noexcept nogil:
        """Add the scores a panel at a time, as products of its cells with the slopes.

        The intercepts are multiplied by 1 for an observed cell and 0 for a missing one.
        """
        cdef Py_ssize_t panel, col, width
        cdef Py_ssize_t steps = passes_for(self.n_classes) * loops.n_tile_steps + self.load_steps()
        cdef Prefetcher ahead = rows.prefetcher(first + TILE, TILE, self.width * steps)
        cdef bint uses_raw_cells = not self.skips_missing and self.form.intercepts == NULL
        cdef const double* origins
        for panel in range(ceil_div(self.width, PANEL)):
            col = panel * PANEL
            width = min(<Py_ssize_t>PANEL, self.width - col)
            self.load_panel(rows, first, n, col, width, work.stage, work.panel, &ahead)
            if not uses_raw_cells:
                loops.centre_panel(&self.form, work.panel, col, width, work.stage)
            origins = self.form.origins + col if uses_raw_cells and self.centres else NULL
            loops.add_products(work.panel, width, n, origins, self.form.slopes + col * self.padded, self.n_classes,
                               scores, &ahead)
            if self.form.intercepts != NULL:
                loops.add_products(work.stage, width, n, NULL, self.form.intercepts + col * self.padded, self.n_classes,
                                   scores, &ahead)

    cdef Py_ssize_t score_span(self, Sparse rows, Py_ssize_t first, Py_ssize_t n, Workspace* work,
                               Py_ssize_t place) noexcept nogil:
        """Score a span of short rows in one call, since a call for each row would cost as much as its arithmetic."""
        cdef Span span
        if self.transform.kind != IDENTITY and self.transform.kind != THRESHOLD:
            return 0
        span.entries = Row(work.panel, <int32_t*>work.stage, 0)
        if not rows.read_span(first, n, self.transform.kind == IDENTITY, &span):
            return 0
        if self.transform.kind == THRESHOLD:
            loops.binarise(span.entries.values, span.entries.count, self.transform.parameter)
        loops.score_linear_span(&self.form, &span, work.offsets, work.row_scores, work.scores + place)
        return span.n_rows

    cdef void vote(self, Py_ssize_t col, Py_ssize_t width, const double* cells, double* scores) noexcept nogil:
        loops.fill_linear_votes(&self.form, col, width, cells, scores)

    cdef bint add_carefully(self, const Row* cells, double* scores) noexcept nogil:
        """Add the scores, treating infinite slopes as conditions on x. Return False if a sum overflows."""
        cdef Py_ssize_t e, j, k, met
        cdef double x, slope, total
        cdef bint forbidden
        for k in range(self.n_classes):
            total, met, forbidden = 0, 0, False
            for e in range(cells.count):
                j = cells.columns[e] if self.sparse else e
                x = centred_cell(&self.form, cells.values[e], j)
                slope = self.form.slopes[j * self.form.padded + k]
                total += x * (slope if isfinite(slope) else 0)
                if self.form.intercepts != NULL and cells.values[e] == cells.values[e]:
                    total += self.form.intercepts[j * self.form.padded + k]
                forbidden |= slope == -INFINITY and x != 0
                met += slope == INFINITY and x == 1
            if not isfinite(total):
                return False
            scores[k] += -INFINITY if forbidden or met < self.required[k] else total
        return True
