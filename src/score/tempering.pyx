# This module computes the log-loss of held-out rows at many temperatures in one pass, for tuning.
#
# A temperature divides the log-likelihoods, and leaves the priors alone. The temperatures start at `hottest`, and each
# is the one before divided by sqrt(2). A candidate is one of the models that are being compared.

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
from cgnb._runtime.term cimport FAR_SCORE, Workspace
from cgnb._runtime.tiles cimport FEW_ROWS, GROUP, PANEL, TILE, ceil_div, total_of

cdef enum:
    MAX_CANDIDATES = 10    # This sizes an array on the stack. No instruction set's `loops.n_candidates` is larger.

# A smaller prior is raised to this, so that the likelihoods which the loops drop as negligible cannot matter beside it.
cdef double MIN_PRIOR = 1e-80

# Python reads the constants under these names.
N_TEMPERATURES = TEMPERATURES
N_CANDIDATES = loops.n_candidates
LARGEST_LOSS = WORST_LOSS


cdef class HeldOutLoss(RowJob):
    """This job adds the weighted losses of `rows` to `out`, of shape (n_candidates, TEMPERATURES).

    `held_out.truth` holds the rows' class indices and `held_out.weights` their weights or None, both of shape
    (n_rows,). `held_out.priors` has shape (n_classes,). A subclass computes the log-likelihoods, which are minus
    infinity in an impossible class.
    """

    cdef HeldOut held
    cdef object owned       # the arrays that the pointers refer to
    cdef double* out
    cdef double* partials   # (slots, n_candidates, TEMPERATURES): the losses of the blocks in a wave
    cdef Py_ssize_t n_classes, n_candidates

    def __cinit__(self, Rows rows not None, held_out, double hottest, cnp.ndarray out, *_):
        cdef cnp.ndarray truth = held_out.truth
        cdef cnp.ndarray weights = held_out.weights
        cdef cnp.ndarray priors = held_out.priors
        cdef Py_ssize_t i, k
        self.rows = rows
        self.held.hottest = hottest
        self.owned = (truth, weights, out)
        self.n_classes = len(priors)
        self.n_candidates = len(out)
        self.held.n_classes = self.n_classes
        self.held.truth = doubles(truth, rows.n_rows)
        if weights is not None:
            self.held.weights = doubles(weights, rows.n_rows)
        self.out = doubles(out, self.n_candidates * TEMPERATURES)
        for i in range(rows.n_rows):
            if not 0 <= self.held.truth[i] < self.n_classes:
                raise IndexError(self.held.truth[i])
        self.held.priors = self.zeros(2 * self.n_classes)
        for k in range(self.n_classes):
            self.held.priors[k] = max(doubles(priors, self.n_classes)[k], MIN_PRIOR)
            self.held.priors[self.n_classes + k] = log(self.held.priors[k])
            self.held.least_log_prior = min(self.held.least_log_prior, log(self.held.priors[k]))

    cdef void split_for_candidates(self, double scoring_work, Py_ssize_t scratch_bytes) noexcept:
        """Divide the rows into blocks of the size that one candidate would have, whatever the number of candidates."""
        cdef double work = scoring_work + self.rows.n_rows * self.n_candidates * (16 + 3.0 * self.n_classes)
        self.split_rows(self.rows, work / self.n_candidates, scratch_bytes)
        self.work = work

    cdef Py_ssize_t reserve(self, Py_ssize_t wave, int threads) except -1:
        """Allocate the partial losses for a wave of blocks."""
        self.partials = self.zeros(wave * self.n_candidates * TEMPERATURES)
        return wave

    cdef Py_ssize_t add_rows(self, Py_ssize_t first, Py_ssize_t stop, double* losses, double* scratch) noexcept nogil:
        """Add the losses of rows[first:stop] to `losses`. Return DONE, or the first refused row.

        `losses` has shape (n_candidates, TEMPERATURES, lanes).
        """
        return DONE

    cdef Py_ssize_t do_rows(self, Py_ssize_t first, Py_ssize_t stop, Py_ssize_t slot, double* scratch) noexcept nogil:
        """Write a block's losses to its slot of the partial losses."""
        cdef Py_ssize_t t, size = self.n_candidates * TEMPERATURES
        cdef double[MAX_CANDIDATES * TEMPERATURES * GROUP] losses
        memset(losses, 0, sizeof(double) * size * loops.n_lanes)
        cdef Py_ssize_t outcome = self.add_rows(first, stop, losses, scratch)
        for t in range(size):
            self.partials[slot * size + t] = total_of(losses + t * loops.n_lanes, loops.n_lanes)
        return outcome

    cdef void fold(self, Py_ssize_t slot) noexcept nogil:
        """Add a finished block's losses to the output."""
        cdef Py_ssize_t t, size = self.n_candidates * TEMPERATURES
        for t in range(size):
            self.out[t] += self.partials[slot * size + t]


@cython.final
cdef class ScorerLoss(HeldOutLoss):
    """This job computes the losses of one candidate, which may be any model, with that model's scorer."""

    cdef Scorer scorer

    def __cinit__(self, rows, held_out, hottest, out, Scorer scorer not None):
        scorer.check_rows(self.rows)
        if self.n_candidates != 1 or scorer.n_classes != self.n_classes:
            raise ValueError("expected one row of losses, and a prior for each class")
        self.scorer = scorer
        self.split_for_candidates(scorer.estimate_work(self.rows), scorer.tile_bytes)

    cdef Py_ssize_t add_rows(self, Py_ssize_t first, Py_ssize_t stop, double* losses, double* scratch) noexcept nogil:
        cdef Py_ssize_t n, outcome = DONE
        cdef double[TILE] best, winners
        cdef Workspace work
        self.scorer.lay_out_tile(&work, scratch, max(stop - first, FEW_ROWS + 1))
        while first < stop and outcome == DONE:
            n = min(<Py_ssize_t>TILE, stop - first)
            outcome = self.scorer.score_and_check_tile(self.rows, first, n, &work, best, winners)
            if outcome == DONE:
                loops.add_losses(&self.held, first, n, work.scores, best, losses)
            first += n
        return outcome


@cython.final
cdef class NormalLosses(HeldOutLoss):
    """This job computes the losses of N_CANDIDATES normal models at once, for dense rows.

    `candidates` is a `NormalCandidates` from cgnb/_tuning/smoothing.py. The models share their means, so each squared
    deviation is computed once. A score is start + the sum over observed features of slope (x - mean)^2 + constant.

    `unsound[c]` is set to 1 if a row is too far out for these scores. Candidate c's losses must then be ignored.
    """

    cdef object tables
    cdef const double* means
    cdef const double* slopes
    cdef const double* constants
    cdef const double* starts
    cdef double* unsound

    def __cinit__(self, Dense rows not None, held_out, hottest, out, candidates, cnp.ndarray unsound):
        cdef cnp.ndarray means = candidates.means
        cdef cnp.ndarray slopes = candidates.slopes
        cdef cnp.ndarray constants = candidates.constants
        cdef cnp.ndarray starts = candidates.starts
        cdef Py_ssize_t size = self.n_classes * rows.n_cols
        if self.n_candidates != loops.n_candidates:
            raise ValueError("expected a row of losses for each candidate")
        self.tables = (means, slopes, constants, starts, unsound)
        self.unsound = doubles(unsound, loops.n_candidates)
        self.means = doubles(means, size)
        self.slopes = doubles(slopes, size * loops.n_candidates)
        self.starts = doubles(starts, self.n_classes * loops.n_candidates)
        if constants is not None:
            self.constants = doubles(constants, size * loops.n_candidates)
        self.split_for_candidates(0.04 * rows.n_rows * size * loops.n_candidates,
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
        """Write the scores of the n rows from `first` on to `scores`, of shape (n_candidates, n_classes, TILE)."""
        cdef Py_ssize_t p, col, width, k, cell
        cdef Py_ssize_t n_cols = self.rows.n_cols
        cdef Py_ssize_t stride = self.n_classes * TILE
        cdef Prefetcher ahead = (<Dense>self.rows).prefetcher(first + TILE, TILE,
                                                              self.n_classes * n_cols * TILE // (2 * loops.n_lanes))
        cdef const double* starts
        cdef const double* constants
        for p in range(ceil_div(n_cols, PANEL)):
            col = p * PANEL
            width = min(<Py_ssize_t>PANEL, n_cols - col)
            (<Dense>self.rows).copy_transposed(first, n, col, width, panel + PANEL * TILE, panel)
            for k in range(self.n_classes):
                cell = k * n_cols + col
                starts = self.starts + k * loops.n_candidates if p == 0 else NULL
                constants = self.constants + cell * loops.n_candidates if self.constants else NULL
                loops.score_candidates_panel(panel, width, n, self.means + cell,
                                             self.slopes + cell * loops.n_candidates, constants, starts,
                                             scores + k * TILE, stride, &ahead)
