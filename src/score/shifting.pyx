# This module gives discriminant analysis its `decision_function`: the scores that prediction uses, with each row
# shifted to the target that scikit-learn defines. Rounding never changes which class is best.

cimport cython
cimport numpy as cnp
from libc.math cimport INFINITY, fabs
from libc.string cimport memset

from cgnb._runtime cimport loops
from cgnb._runtime.jobs cimport DONE
from cgnb._runtime.loops cimport JOINT
from cgnb._runtime.memory cimport doubles
from cgnb._runtime.rows cimport Rows
from cgnb._runtime.scorer cimport RowJob, Scorer
from cgnb._runtime.term cimport Workspace
from cgnb._runtime.tiles cimport TILE

# If a score is this many times the winner's margin, float64 keeps only 21 bits (6 digits) of that margin.
cdef double LARGEST_SCORE_RATIO = 2.0 ** 32


cdef bint keeps_margin(const double* scores, Py_ssize_t n_classes, double best, double target) noexcept nogil:
    """Return whether the winner's margin survives if a row's best score becomes `target`. Its scores lie TILE apart."""
    cdef Py_ssize_t k
    cdef double margin = INFINITY
    if fabs(target) < LARGEST_SCORE_RATIO:
        return True
    for k in range(n_classes):
        if scores[k * TILE] < best:
            margin = min(margin, best - scores[k * TILE])
    return fabs(target) / LARGEST_SCORE_RATIO < margin


@cython.final
cdef class ShiftedScores(RowJob):
    """This job writes the scorer's sums to `out`, of shape (n_rows, n_classes), from row `offset` on.

    `shift` is added to them all. Or else `targets`, of shape (n_rows,), gives each row's new best score. If that
    is so large that the winner's margin would be rounded away, the best score becomes 0 instead.
    """

    cdef Scorer scorer
    cdef object owned
    cdef double shift
    cdef const double* targets
    cdef double* target

    def __cinit__(self, Scorer scorer not None, Rows rows not None, double shift, cnp.ndarray targets,
                  cnp.ndarray out not None, Py_ssize_t offset):
        scorer.check_rows(rows, out, offset)
        self.scorer = scorer
        self.owned = (targets, out)
        self.shift = shift
        if targets is not None:
            self.targets = doubles(targets, len(out)) + offset
        self.target = doubles(out, len(out) * scorer.n_classes) + offset * scorer.n_classes
        self.split_rows(rows, scorer.estimate_work(rows) + rows.n_rows * scorer.n_classes, scorer.tile_bytes)

    cdef Py_ssize_t do_rows(self, Py_ssize_t first, Py_ssize_t stop, Py_ssize_t slot, double* scratch) noexcept nogil:
        cdef double[TILE] best, targets
        cdef Py_ssize_t i, n, outcome, n_classes = self.scorer.n_classes
        cdef Workspace work
        memset(targets, 0, sizeof(targets))
        self.scorer.lay_out_tile(&work, scratch, stop - first)
        while first < stop:
            n = min(<Py_ssize_t>TILE, stop - first)
            outcome = self.scorer.score_and_check_tile(self.rows, first, n, &work, best, NULL)
            if outcome != DONE:
                return outcome
            for i in range(n):
                targets[i] = best[i] + self.shift if self.targets == NULL else self.targets[first + i]
                if not keeps_margin(work.scores + i, n_classes, best[i], targets[i]):
                    targets[i] = 0
            loops.shift_tile(work.scores, n_classes, n, best, targets)
            loops.write_tile(work.scores, n_classes, n, best, JOINT, self.target + first * n_classes)
            first += n
        return DONE
