# Held-out log-loss at a whole ladder of temperatures, each sqrt(2) below the last. They divide the log-likelihoods,
# and leave the priors alone.

cimport cython
cimport numpy as cnp
from libc.math cimport log
from libc.string cimport memset

from cgnb._runtime cimport loops
from cgnb._runtime.jobs cimport DONE
from cgnb._runtime.layouts cimport TEMPERATURES, WORST_LOSS, HeldOut
from cgnb._runtime.memory cimport doubles
from cgnb._runtime.prefetching cimport Prefetcher
from cgnb._runtime.rows cimport Dense, Rows
from cgnb._runtime.scorer cimport RowJob, Scorer
from cgnb._runtime.term cimport FAR_SCORE, Work
from cgnb._runtime.tiles cimport FEW_ROWS, GROUP, PANEL, TILE, ceil_div, total_of

cdef enum:
    MOST_CANDIDATES = 10

cdef double LEAST_PRIOR = 1e-80     # a smaller one counts as this, beside which NEGLIGIBLE still is
N_TEMPERATURES, N_CANDIDATES, LARGEST_LOSS = TEMPERATURES, loops.n_candidates, WORST_LOSS


cdef class HeldOutLoss(RowJob):
    """Adds the weighted losses of `rows`, whose classes are `truth`, to `out`: candidates x temperatures.

    A subclass finds the log-likelihoods, which are minus infinity in a class that is impossible.
    """

    cdef HeldOut held
    cdef object owned
    cdef double* out
    cdef double* partials
    cdef Py_ssize_t n_classes, n_candidates

    def __cinit__(self, Rows rows not None, cnp.ndarray truth, cnp.ndarray weights, cnp.ndarray priors,
                  double hottest, cnp.ndarray out, *_):
        cdef Py_ssize_t i, k
        self.rows, self.held.hottest, self.owned = rows, hottest, (truth, weights, out)
        self.n_classes, self.n_candidates = len(priors), len(out)
        self.held.n_classes, self.held.truth = self.n_classes, doubles(truth, rows.n_rows)
        if weights is not None:
            self.held.weights = doubles(weights, rows.n_rows)
        self.out = doubles(out, self.n_candidates * TEMPERATURES)
        for i in range(rows.n_rows):
            if not 0 <= self.held.truth[i] < self.n_classes:
                raise IndexError(self.held.truth[i])
        self.held.priors = self.zeros(2 * self.n_classes)
        for k in range(self.n_classes):
            self.held.priors[k] = max(doubles(priors, self.n_classes)[k], LEAST_PRIOR)
            self.held.priors[self.n_classes + k] = log(self.held.priors[k])
            self.held.least_log_prior = min(self.held.least_log_prior, log(self.held.priors[k]))

    cdef void cut_for(self, double scoring_work, Py_ssize_t scratch_bytes) noexcept:
        """Blocks have as many rows as they would for one candidate."""
        cdef double work = scoring_work + self.rows.n_rows * self.n_candidates * (16 + 3.0 * self.n_classes)
        self.cut(self.rows, work / self.n_candidates, scratch_bytes)
        self.work = work

    cdef Py_ssize_t reserve(self, Py_ssize_t wave, int threads) except -1:
        self.partials = self.zeros(wave * self.n_candidates * TEMPERATURES)
        return wave

    cdef Py_ssize_t add_rows(self, Py_ssize_t first, Py_ssize_t stop, double* losses, double* scratch) noexcept nogil:
        """Score each tile, and pass it to `add_losses`. Returns what a block does."""
        return DONE

    cdef Py_ssize_t do_rows(self, Py_ssize_t first, Py_ssize_t stop, Py_ssize_t slot, double* scratch) noexcept nogil:
        cdef Py_ssize_t t, size = self.n_candidates * TEMPERATURES
        cdef double[MOST_CANDIDATES * TEMPERATURES * GROUP] losses
        memset(losses, 0, 8 * size * loops.n_lanes)
        cdef Py_ssize_t outcome = self.add_rows(first, stop, losses, scratch)
        for t in range(size):
            self.partials[slot * size + t] = total_of(losses + t * loops.n_lanes, loops.n_lanes)
        return outcome

    cdef void fold(self, Py_ssize_t slot) noexcept nogil:
        cdef Py_ssize_t t, size = self.n_candidates * TEMPERATURES
        for t in range(size):
            self.out[t] += self.partials[slot * size + t]


@cython.final
cdef class ScorerLoss(HeldOutLoss):
    """Of one candidate, for any rows that its scorer can answer."""

    cdef Scorer scorer

    def __cinit__(self, rows, truth, weights, priors, hottest, out, Scorer scorer not None):
        scorer.check_suits(self.rows)
        if self.n_candidates != 1 or scorer.n_classes != self.n_classes:
            raise ValueError("expected one row of losses, and a prior for each class")
        self.scorer = scorer
        self.cut_for(scorer.work_for(self.rows), scorer.tile_bytes)

    cdef Py_ssize_t add_rows(self, Py_ssize_t first, Py_ssize_t stop, double* losses, double* scratch) noexcept nogil:
        cdef Py_ssize_t n, outcome = DONE
        cdef double[TILE] best, winners
        cdef Work work
        self.scorer.equip(&work, scratch, max(stop - first, FEW_ROWS + 1))
        while first < stop and outcome == DONE:
            n = min(<Py_ssize_t>TILE, stop - first)
            outcome = self.scorer.settle_tile(self.rows, first, n, &work, best, winners)
            if outcome == DONE:
                loops.add_losses(&self.held, first, n, work.scores, best, losses)
            first += n
        return outcome


@cython.final
cdef class NormalLosses(HeldOutLoss):
    """Of N_CANDIDATES normal models that share their means, and so their squared deviations, for dense rows.

    A score is start + the sum over observed features of slope (x - mean)^2 + constant. `starts` is classes x
    candidates, and `slopes` classes x features x candidates. So is `constants`, or None if the rows have no missing values.
    `unsound[c]` becomes 1 if a row is too far out for these scores, and then that candidate's losses mean nothing.
    """

    cdef object tables
    cdef const double* means
    cdef const double* slopes
    cdef const double* constants
    cdef const double* starts
    cdef double* unsound

    def __cinit__(self, Dense rows not None, truth, weights, priors, hottest, out, cnp.ndarray means,
                  cnp.ndarray slopes, cnp.ndarray constants, cnp.ndarray starts, cnp.ndarray unsound):
        cdef Py_ssize_t size = self.n_classes * rows.n_cols
        if self.n_candidates != loops.n_candidates:
            raise ValueError("expected a row of losses for each candidate")
        self.tables, self.unsound = (means, slopes, constants, starts, unsound), doubles(unsound, loops.n_candidates)
        self.means, self.slopes = doubles(means, size), doubles(slopes, size * loops.n_candidates)
        self.starts = doubles(starts, self.n_classes * loops.n_candidates)
        if constants is not None:
            self.constants = doubles(constants, size * loops.n_candidates)
        self.cut_for(0.04 * rows.n_rows * size * loops.n_candidates,
                     8 * TILE * (loops.n_candidates * self.n_classes + 2 * PANEL))

    cdef Py_ssize_t add_rows(self, Py_ssize_t first, Py_ssize_t stop, double* losses, double* scratch) noexcept nogil:
        cdef Py_ssize_t c, n, stride = self.n_classes * TILE
        cdef double[TILE] best, winners
        cdef double* scores = scratch + 2 * PANEL * TILE
        memset(scratch, 0, self.scratch_bytes)
        while first < stop:
            n = min(<Py_ssize_t>TILE, stop - first)
            self.score_tile(first, n, scratch, scores)
            for c in range(loops.n_candidates):
                if loops.find_winners(scores + c * stride, TILE, self.n_classes, n, FAR_SCORE, best, winners):
                    self.unsound[c] = 1
                else:
                    loops.add_losses(&self.held, first, n, scores + c * stride, best,
                                     losses + c * TEMPERATURES * loops.n_lanes)
            first += n
        return DONE

    cdef void score_tile(self, Py_ssize_t first, Py_ssize_t n, double* panel, double* scores) noexcept nogil:
        cdef Py_ssize_t p, col, width, k, cell, n_cols = self.rows.n_cols, stride = self.n_classes * TILE
        cdef Prefetcher ahead = (<Dense>self.rows).prefetcher(first + TILE, TILE,
                                                              self.n_classes * n_cols * TILE // (2 * loops.n_lanes))
        cdef const double* starts
        cdef const double* constants
        for p in range(ceil_div(n_cols, PANEL)):
            col = p * PANEL
            width = min(<Py_ssize_t>PANEL, n_cols - col)
            (<Dense>self.rows).by_columns(first, n, col, width, panel + PANEL * TILE, panel)
            for k in range(self.n_classes):
                cell = k * n_cols + col
                starts = self.starts + k * loops.n_candidates if p == 0 else NULL
                constants = self.constants + cell * loops.n_candidates if self.constants else NULL
                loops.score_candidates_panel(panel, width, n, self.means + cell,
                                             self.slopes + cell * loops.n_candidates, constants, starts,
                                             scores + k * TILE, stride, &ahead)
