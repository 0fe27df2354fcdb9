# This module computes votes, which explain predictions and are what WeightedNB learns its weights from.
#
# A column's vote for a class is its log-likelihood in that class, minus the mean over the classes that have weight.

cimport cython
cimport numpy as cnp
from libc.float cimport DBL_MAX
from libc.math cimport INFINITY, fabs
from libc.string cimport memset

from cgnb._runtime cimport loops
from cgnb._runtime.cells cimport UNREAD
from cgnb._runtime.jobs cimport DONE
from cgnb._runtime.memory cimport Owner, doubles, free, key_data, new_vector
from cgnb._runtime.rows cimport Dense
from cgnb._runtime.scorer cimport NO_WINNER, STACK_DOUBLES, RowJob, Scorer
from cgnb._runtime.term cimport Term, Workspace
from cgnb._runtime.tiles cimport FEW_ROWS, PANEL, Row, ceil_div
from cgnb._runtime.top cimport find_largest

cdef enum:
    STACK_VOTES = 256     # Up to this many of one row's votes lie on the stack, where they take 2 KB.


@cython.final
cdef class Voter(Owner):
    """This computes the votes of a scorer's terms: one for each column, and then one for each linked term.

    `class_weights` has shape (n_classes,), and `names` has a name for each vote.
    """

    cdef Scorer scorer
    cdef readonly Py_ssize_t n_votes
    cdef double* counted    # (padded,): 1 for each class that has weight, or else 0
    cdef double n_counted
    cdef list names

    def __cinit__(self, Scorer scorer not None, cnp.ndarray class_weights, list names not None):
        cdef const double* weight = doubles(class_weights, scorer.n_classes)
        cdef Py_ssize_t k
        self.scorer = scorer
        self.names = names
        self.n_votes = len(names)
        if scorer.sparse or self.n_votes != scorer.n_features + sum([(<Term>term).linked for term in scorer.owned]):
            raise ValueError("expected a dense scorer, and a name for each vote")
        self.counted = self.zeros(scorer.padded)
        for k in range(scorer.n_classes):
            self.counted[k] = weight[k] > 0
            self.n_counted += self.counted[k]

    cdef inline bint centre(self, const double* scores, Py_ssize_t n, double* out, Py_ssize_t room) noexcept nogil:
        """Write n rows of `scores`, each minus its mean, to `out`. Return False if a vote is not finite.

        `scores` has shape (n, padded), and `out` (n, n_classes). Up to `room` doubles of `out` may be overwritten.
        """
        return loops.centre_votes(scores, n, self.scorer.n_classes, self.counted, self.n_counted, out, room)

    cdef bint add_votes(self, Term term, Workspace* work, Py_ssize_t first_vote, double* out) noexcept nogil:
        """Add one term's votes to `out`, of shape (n_votes, n_classes). Return False if one is not finite.

        `first_vote` is the index of the term's own vote, if it is linked.
        """
        cdef Py_ssize_t panel, col, n, j, k
        cdef Py_ssize_t n_classes = self.scorer.n_classes
        cdef Row cells = term.cells_to_score(&work.row, work.cells)
        cdef double* centred = work.scores + PANEL * self.scorer.padded
        cdef double* vote
        cdef bint all_finite = True
        if term.linked:
            memset(work.scores, 0, sizeof(double) * self.scorer.padded)
            term.add_linked(&cells, work.own_scores, work.scores)
            return self.centre(work.scores, 1, out + first_vote * n_classes, n_classes)
        for panel in range(ceil_div(term.width, PANEL)):
            col = panel * PANEL
            n = min(<Py_ssize_t>PANEL, term.width - col)
            term.vote(col, n, cells.values + col, work.scores)
            if self.has_single_term():
                all_finite &= self.centre(work.scores, n, out + col * n_classes, (term.width - col) * n_classes)
                continue
            all_finite &= self.centre(work.scores, n, centred, PANEL * self.scorer.padded)
            for j in range(n):
                vote = out + term.column(col + j) * n_classes
                for k in range(n_classes):
                    vote[k] += centred[j * n_classes + k]
        return all_finite

    cdef inline bint has_single_term(self) noexcept nogil:
        """Return whether one term casts every vote, in order, so that votes can be written without adding."""
        return self.scorer.n_terms == 1 and not self.scorer.linked and (<Term>self.scorer.terms[0]).columns == NULL

    cdef bint vote_row(self, Workspace* work, double* out) noexcept nogil:
        """Write the votes of `work.row` to `out`, of shape (n_votes, n_classes). Return False if a vote overflows."""
        cdef Py_ssize_t t, next_linked = self.scorer.n_features
        cdef bint all_finite = True
        if not self.has_single_term():
            memset(out, 0, sizeof(double) * self.n_votes * self.scorer.n_classes)
        for t in range(self.scorer.n_terms):
            all_finite &= self.add_votes(<Term>self.scorer.terms[t], work, next_linked, out)
            next_linked += (<Term>self.scorer.terms[t]).linked
        return all_finite or self.check_infinite_votes(out)

    cdef bint check_infinite_votes(self, double* votes) noexcept nogil:
        """Return False if a vote is NaN or plus infinity.

        If the row is impossible in every class, set its votes to 0, since it is predicted from the priors.
        """
        cdef Py_ssize_t k, vote, n_classes = self.scorer.n_classes
        cdef bint possible, any_possible = False
        for k in range(n_classes):
            possible = self.scorer.log_priors[k] > -INFINITY
            for vote in range(self.n_votes):
                if not votes[vote * n_classes + k] < INFINITY:
                    return False
                possible &= votes[vote * n_classes + k] > -INFINITY
            any_possible |= possible
        if not any_possible:
            memset(votes, 0, sizeof(double) * self.n_votes * n_classes)
        return True

    def reasons(self, Scorer predictor not None, x, Py_ssize_t top, chosen):
        """Return (name, cell, margin) for the `top` votes that most favour a class over its runner-up.

        The class is the one with index `chosen`, or if that is None the one that `predictor` predicts for the row x. A
        result of None leaves the row to the Python layer.
        """
        cdef double[STACK_DOUBLES] stack
        cdef double[STACK_VOTES] few_margins
        cdef double* margins = few_margins
        cdef void* heap = NULL
        cdef Py_ssize_t winner
        cdef Workspace work
        if predictor.sparse or predictor.padded != self.scorer.padded or predictor.widest != self.scorer.widest:
            raise ValueError("expected a scorer of the same terms")
        try:
            if predictor.texts is not None or predictor.read_one(x, stack, &heap, &work) == UNREAD:
                return None
            if self.n_votes > STACK_VOTES:
                many_margins = new_vector(self.n_votes, cnp.NPY_DOUBLE)
                margins = doubles(many_margins, self.n_votes)
            winner = predictor.find_row_winner(&work)
            if winner == NO_WINNER:
                return None
            if chosen is not None:
                winner = range(predictor.n_classes)[chosen]
            if not self.find_margins(&work, winner, self.runner_up(work.row_scores, winner), margins):
                return None
            return [(self.names[j], self.cell(predictor, x, &work.row, j), margins[j])
                    for j in find_largest(margins, self.n_votes, top)]
        finally:
            free(heap)

    cdef Py_ssize_t runner_up(self, const double* scores, Py_ssize_t winner) noexcept nogil:
        """Return the best class other than the winner, or the winner if no other class has weight."""
        cdef Py_ssize_t k, rival = winner
        for k in range(self.scorer.n_classes):
            if self.counted[k] and k != winner and (rival == winner or scores[k] > scores[rival]):
                rival = k
        return rival

    cdef bint find_margins(self, Workspace* work, Py_ssize_t winner, Py_ssize_t rival, double* margins) noexcept nogil:
        """Write each vote for the winner minus that for the rival to `margins`, of shape (n_votes,).

        Return False if a cell's score in the winning class is not finite.
        """
        cdef Py_ssize_t t, run, n, j, column
        cdef Py_ssize_t padded = self.scorer.padded
        cdef Py_ssize_t next_linked = self.scorer.n_features
        cdef double* scores = work.scores
        cdef void* term
        cdef Row cells
        memset(margins, 0, sizeof(double) * self.n_votes)
        for t in range(self.scorer.n_terms):
            term = self.scorer.terms[t]
            cells = (<Term>term).cells_to_score(&work.row, work.cells)
            if (<Term>term).linked:
                memset(scores, 0, sizeof(double) * padded)
                (<Term>term).add_linked(&cells, work.own_scores, scores)
                margins[next_linked] = scores[winner] - scores[rival]
                next_linked += 1
                continue
            for run in range(ceil_div((<Term>term).width, loops.n_lanes)):
                n = min(loops.n_lanes, (<Term>term).width - run * loops.n_lanes)
                (<Term>term).vote(run * loops.n_lanes, n, cells.values + run * loops.n_lanes, scores)
                for j in range(n):
                    if not fabs(scores[j * padded + winner]) <= DBL_MAX:
                        return False
                    column = (<Term>term).column(run * loops.n_lanes + j)
                    margins[column] += scores[j * padded + winner] - scores[j * padded + rival]
        return True

    cdef cell(self, Scorer predictor, x, const Row* row, Py_ssize_t j):
        """Return cell j as the user gave it, or None if vote j belongs to no single column."""
        if j >= predictor.n_features:
            return None
        if type(x) is dict:
            return (<dict>x).get(predictor.keys[j], 0 if predictor.absent_zeros else None)
        return x[j] if type(x) is list or type(x) is tuple else row.values[j]


@cython.final
cdef class Voting(RowJob):
    """This job writes the votes of `rows`, which prediction must have accepted, from row `offset` on.

    `out` has shape (n_rows, n_votes, n_classes). The rows' cells are copied to `data`, of shape (n_rows, n_features).
    """

    cdef Voter voter
    cdef object owned
    cdef double* target
    cdef double* data
    cdef Py_ssize_t size

    def __cinit__(self, Voter voter not None, Dense rows not None, cnp.ndarray out not None, cnp.ndarray data,
                  Py_ssize_t offset):
        voter.scorer.check_rows(rows, out, offset)
        self.voter = voter
        self.owned = (out, data)
        self.size = voter.n_votes * voter.scorer.n_classes
        self.target = doubles(out, len(out) * self.size) + offset * self.size
        self.data = doubles(data, len(out) * rows.n_cols) + offset * rows.n_cols
        self.split_rows(rows, rows.n_rows * (5.0 * voter.n_votes + self.size), voter.scorer.tile_bytes)

    cdef Py_ssize_t do_rows(self, Py_ssize_t first, Py_ssize_t stop, Py_ssize_t slot, double* scratch) noexcept nogil:
        cdef Py_ssize_t i
        cdef Workspace work
        self.voter.scorer.lay_out_tile(&work, scratch, FEW_ROWS + 1)  # A partial tile makes it zero the padding.
        for i in range(first, stop):
            work.row.values = self.data + i * self.rows.n_cols
            if not self.rows.copy_row(i, &work.row) or not self.voter.vote_row(&work, self.target + i * self.size):
                return i
        return DONE


@cython.final
cdef class HeldOutVoting(RowJob):
    """This job writes the votes of `rows` to `out` as float32, for learning their weights.

    Each run of `block_rows` rows is stored with shape (n_votes, n_classes, rows). A vote is shifted so that its best
    class has 0, and clipped at -`largest_margin`. A row whose votes overflow gets zeros.
    """

    cdef Voter voter
    cdef cnp.ndarray out
    cdef double largest_margin

    def __cinit__(self, Voter voter not None, Dense rows not None, Py_ssize_t block_rows, double largest_margin,
                  cnp.ndarray out not None):
        cdef Py_ssize_t size = voter.n_votes * voter.scorer.n_classes
        voter.scorer.check_rows(rows)
        if cnp.PyArray_TYPE(out) != cnp.NPY_FLOAT or cnp.PyArray_SIZE(out) != rows.n_rows * size or block_rows < 1:
            raise ValueError("expected room for the votes")
        key_data(out)
        self.voter = voter
        self.out = out
        self.largest_margin = largest_margin
        self.split_rows(rows, voter.scorer.estimate_work(rows) + 2.0 * rows.n_rows * size,
                        voter.scorer.tile_bytes + 8 * size)
        self.block_rows = block_rows
        self.n_blocks = ceil_div(rows.n_rows, block_rows)

    cdef Py_ssize_t do_rows(self, Py_ssize_t first, Py_ssize_t stop, Py_ssize_t slot, double* scratch) noexcept nogil:
        cdef Py_ssize_t i, v, k
        cdef Py_ssize_t n = stop - first
        cdef Py_ssize_t n_classes = self.voter.scorer.n_classes
        cdef float* out = <float*>cnp.PyArray_DATA(self.out) + first * self.voter.n_votes * n_classes
        cdef double* votes = scratch + self.voter.scorer.tile_bytes // 8
        cdef const double* vote
        cdef double best, least = -self.largest_margin
        cdef Workspace work
        self.voter.scorer.lay_out_tile(&work, scratch, FEW_ROWS + 1)  # A partial tile makes it zero the padding.
        for i in range(n):
            self.rows.copy_row(first + i, &work.row)
            if not self.voter.vote_row(&work, votes):
                memset(votes, 0, sizeof(double) * self.voter.n_votes * n_classes)
            for v in range(self.voter.n_votes):
                vote = votes + v * n_classes
                best = -DBL_MAX
                for k in range(n_classes):
                    best = max(best, vote[k])
                for k in range(n_classes):
                    out[(v * n_classes + k) * n + i] = <float>max(vote[k] - best, least)
        return DONE
