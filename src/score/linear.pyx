# This module scores the linear form of term, which serves the count models and linear discriminant analysis.
#
# A class's score is the sum over columns of (x - origin) * slope + intercept. A missing value adds nothing.

cimport cython
cimport numpy as cnp
from libc.math cimport INFINITY, isfinite
from libc.string cimport memcpy

from cgnb._runtime cimport loops
from cgnb._runtime.layouts cimport Linear, centred_cell, passes_for
from cgnb._runtime.memory cimport doubles
from cgnb._runtime.prefetching cimport Prefetcher
from cgnb._runtime.rows cimport Dense
from cgnb._runtime.term cimport Term, Workspace
from cgnb._runtime.tiles cimport PANEL, TILE, Row, ceil_div


@cython.final
cdef class LinearTerm(Term):
    """This is a compiled linear term.

    `slopes` and `intercepts` have shape (width, n_classes), `origins` (width,) and `constants` (n_classes,).
    `intercepts` is None if the constants include them. A slope of minus infinity makes the class impossible unless x is
    0, and a slope of plus infinity unless x is 1.
    """

    cdef Linear form
    cdef bint centres           # whether any origin is other than 0
    cdef Py_ssize_t* required   # (n_classes,): how many slopes are plus infinity

    def __cinit__(self, term, context, cnp.ndarray slopes, cnp.ndarray intercepts, cnp.ndarray origins,
                  cnp.ndarray constants):
        cdef Py_ssize_t j, k, size = self.width * self.padded
        self.form = Linear(self.n_classes, self.padded, self.width, self.skips_missing, self.zeros(size), NULL,
                           self.zeros(self.width))
        self.copy_entries(slopes, self.width, self.form.slopes)
        if intercepts is not None:
            self.form.intercepts = self.zeros(size)
            self.copy_entries(intercepts, self.width, self.form.intercepts)
        memcpy(self.form.origins, doubles(origins, self.width), sizeof(double) * self.width)
        self.set_constants(constants)
        self.required = <Py_ssize_t*>self.zeroed(self.n_classes * sizeof(Py_ssize_t))
        for j in range(self.width):
            self.centres |= self.form.origins[j] != 0
            for k in range(self.n_classes):
                if self.form.slopes[j * self.padded + k] == INFINITY:
                    self.required[k] += 1
                    # No score shows that a sparse row lacks a required 1, so every row is scored again.
                    self.limit = -INFINITY
        if self.sparse:
            self.row_work = self.width * (2 + 0.2 * self.padded)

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

    cdef void vote(self, Py_ssize_t col, Py_ssize_t width, const double* cells, double* scores) noexcept nogil:
        loops.linear_votes(&self.form, col, width, cells, scores)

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
                slope = self.form.slopes[j * self.padded + k]
                total += x * (slope if isfinite(slope) else 0)
                if self.form.intercepts != NULL and cells.values[e] == cells.values[e]:
                    total += self.form.intercepts[j * self.padded + k]
                forbidden |= slope == -INFINITY and x != 0
                met += slope == INFINITY and x == 1
            if not isfinite(total):
                return False
            scores[k] += -INFINITY if forbidden or met < self.required[k] else total
        return True
