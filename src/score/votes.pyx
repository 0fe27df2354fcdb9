# Each column's vote for each class: its log-likelihood there, less the mean over the classes that have weight.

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
from cgnb._runtime.term cimport Term, Work
from cgnb._runtime.tiles cimport FEW_ROWS, PANEL, Row, ceil_div
from cgnb._runtime.top cimport largest

cdef enum:
    FEW_VOTES = 256     # one row's reasons allocate nothing for these


@cython.final
cdef class Voter(Owner):
    """The votes of a scorer's terms: one for each column, and then one for each linked term."""

    cdef Scorer scorer
    cdef readonly Py_ssize_t n_votes
    cdef double* counted    # 1 for each class that has weight, or else 0
    cdef double n_counted
    cdef list names

    def __cinit__(self, Scorer scorer not None, cnp.ndarray class_weights, list names not None):
        cdef const double* weight = doubles(class_weights, scorer.n_classes)
        cdef Py_ssize_t k
        self.scorer, self.names, self.n_votes = scorer, names, len(names)
        if scorer.sparse or self.n_votes != scorer.n_features + sum([(<Term>term).linked for term in scorer.owned]):
            raise ValueError("expected a dense scorer, and a name for each vote")
        self.counted = self.zeros(scorer.padded)
        for k in range(scorer.n_classes):
            self.counted[k] = weight[k] > 0
            self.n_counted += self.counted[k]

    cdef inline bint centre(self, const double* scores, Py_ssize_t n, double* out, Py_ssize_t room) noexcept nogil:
        return loops.centre_votes(scores, n, self.scorer.n_classes, self.counted, self.n_counted, out, room)

    cdef bint add_votes(self, Term term, Work* work, Py_ssize_t first_vote, double* out) noexcept nogil:
        """Add one term's votes. False if one is not finite."""
        cdef Py_ssize_t panel, col, n, j, k, n_classes = self.scorer.n_classes
        cdef Row cells = term.cells_of(&work.row, work.cells)
        cdef double* centred = work.scores + PANEL * self.scorer.padded
        cdef double* vote
        cdef bint ordinary = True
        if term.linked:
            memset(work.scores, 0, 8 * self.scorer.padded)
            term.add_linked(&cells, work.own_scores, work.scores)
            return self.centre(work.scores, 1, out + first_vote * n_classes, n_classes)
        for panel in range(ceil_div(term.width, PANEL)):
            col = panel * PANEL
            n = min(<Py_ssize_t>PANEL, term.width - col)
            term.vote(col, n, cells.values + col, work.scores)
            if self.alone():
                ordinary &= self.centre(work.scores, n, out + col * n_classes, (term.width - col) * n_classes)
                continue
            ordinary &= self.centre(work.scores, n, centred, PANEL * self.scorer.padded)
            for j in range(n):
                vote = out + term.column(col + j) * n_classes
                for k in range(n_classes):
                    vote[k] += centred[j * n_classes + k]
        return ordinary

    cdef inline bint alone(self) noexcept nogil:
        """Whether one term casts every vote, in order."""
        return self.scorer.n_terms == 1 and not self.scorer.linked and (<Term>self.scorer.terms[0]).columns == NULL

    cdef bint vote_row(self, Work* work, double* out) noexcept nogil:
        """Write n_votes x n_classes values. False if a vote overflows."""
        cdef Py_ssize_t t, next_linked = self.scorer.n_features
        cdef bint ordinary = True
        if not self.alone():
            memset(out, 0, 8 * self.n_votes * self.scorer.n_classes)
        for t in range(self.scorer.n_terms):
            ordinary &= self.add_votes(<Term>self.scorer.terms[t], work, next_linked, out)
            next_linked += (<Term>self.scorer.terms[t]).linked
        return ordinary or self.settle(out)

    cdef bint settle(self, double* votes) noexcept nogil:
        """For a row with a vote that is not finite. One that is impossible in every class gets the prior."""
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
            memset(votes, 0, 8 * self.n_votes * n_classes)
        return True

    # One row's reasons

    def reasons(self, Scorer judge not None, x, Py_ssize_t top, chosen):
        """(name, cell, vote) for the largest votes for a class, or with None for the judge's winner.

        None leaves the row to the Python layer.
        """
        cdef double[STACK_DOUBLES] stack
        cdef double[FEW_VOTES] few_margins
        cdef double* margins = few_margins
        cdef void* heap = NULL
        cdef Py_ssize_t winner
        cdef Work work
        if judge.sparse or judge.padded != self.scorer.padded or judge.widest != self.scorer.widest:
            raise ValueError("expected a scorer of the same terms")
        try:
            if judge.texts is not None or judge.read_one(x, stack, &heap, &work) == UNREAD:
                return None
            if self.n_votes > FEW_VOTES:
                many_margins = new_vector(self.n_votes, cnp.NPY_DOUBLE)
                margins = doubles(many_margins, self.n_votes)
            winner = judge.row_winner(&work)
            if winner == NO_WINNER:
                return None
            if chosen is not None:
                winner = range(judge.n_classes)[chosen]
            if not self.find_margins(&work, winner, self.runner_up(work.row_scores, winner), margins):
                return None
            return [(self.names[j], self.cell(judge, x, &work.row, j), margins[j])
                    for j in largest(margins, self.n_votes, top)]
        finally:
            free(heap)

    cdef Py_ssize_t runner_up(self, const double* scores, Py_ssize_t winner) noexcept nogil:
        """The best of the other classes, or the same class if no other has weight."""
        cdef Py_ssize_t k, rival = winner
        for k in range(self.scorer.n_classes):
            if self.counted[k] and k != winner and (rival == winner or scores[k] > scores[rival]):
                rival = k
        return rival

    cdef bint find_margins(self, Work* work, Py_ssize_t winner, Py_ssize_t rival, double* margins) noexcept nogil:
        """Each vote for the winner less that for the rival. False if the row is impossible in the winner too."""
        cdef Py_ssize_t t, run, n, j, column, padded = self.scorer.padded, next_linked = self.scorer.n_features
        cdef double* scores = work.scores
        cdef void* term
        cdef Row cells
        memset(margins, 0, 8 * self.n_votes)
        for t in range(self.scorer.n_terms):
            term = self.scorer.terms[t]
            cells = (<Term>term).cells_of(&work.row, work.cells)
            if (<Term>term).linked:
                memset(scores, 0, 8 * padded)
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

    cdef cell(self, Scorer judge, x, const Row* row, Py_ssize_t j):
        """As the caller gave it."""
        if j >= judge.n_features:
            return None
        if type(x) is dict:
            return (<dict>x).get(judge.keys[j], 0 if judge.absent_zeros else None)
        return x[j] if type(x) is list or type(x) is tuple else row.values[j]


@cython.final
cdef class Voting(RowJob):
    """Writes the votes of `rows`, which prediction has accepted, to `out`, and the rows to `data`, from `offset` on."""

    cdef Voter voter
    cdef object owned
    cdef double* target
    cdef double* data
    cdef Py_ssize_t size

    def __cinit__(self, Voter voter not None, Dense rows not None, cnp.ndarray out not None, cnp.ndarray data,
                  Py_ssize_t offset):
        voter.scorer.check_suits(rows, out, offset)
        self.voter, self.owned, self.size = voter, (out, data), voter.n_votes * voter.scorer.n_classes
        self.target = doubles(out, len(out) * self.size) + offset * self.size
        self.data = doubles(data, len(out) * rows.n_cols) + offset * rows.n_cols
        self.cut(rows, rows.n_rows * (5.0 * voter.n_votes + self.size), voter.scorer.tile_bytes)

    cdef Py_ssize_t do_rows(self, Py_ssize_t first, Py_ssize_t stop, Py_ssize_t slot, double* scratch) noexcept nogil:
        cdef Py_ssize_t i
        cdef Work work
        self.voter.scorer.equip(&work, scratch, FEW_ROWS + 1)  # which zeroes the padding
        for i in range(first, stop):
            work.row.values = self.data + i * self.rows.n_cols
            if not self.rows.row(i, &work.row) or not self.voter.vote_row(&work, self.target + i * self.size):
                return i
        return DONE


@cython.final
cdef class HeldOutVoting(RowJob):
    """Writes the votes of `rows` to `out` as float32: for each run of `block_rows`, votes x classes x rows.

    Each is less its best class's, down to -`largest_margin`. A row so far out that its votes overflow has none.
    """

    cdef Voter voter
    cdef cnp.ndarray out
    cdef double largest_margin

    def __cinit__(self, Voter voter not None, Dense rows not None, Py_ssize_t block_rows, double largest_margin,
                  cnp.ndarray out not None):
        cdef Py_ssize_t size = voter.n_votes * voter.scorer.n_classes
        voter.scorer.check_suits(rows)
        if cnp.PyArray_TYPE(out) != cnp.NPY_FLOAT or cnp.PyArray_SIZE(out) != rows.n_rows * size or block_rows < 1:
            raise ValueError("expected room for the votes")
        key_data(out)
        self.voter, self.out, self.largest_margin = voter, out, largest_margin
        self.cut(rows, voter.scorer.work_for(rows) + 2.0 * rows.n_rows * size, voter.scorer.tile_bytes + 8 * size)
        self.block_rows, self.n_blocks = block_rows, ceil_div(rows.n_rows, block_rows)

    cdef Py_ssize_t do_rows(self, Py_ssize_t first, Py_ssize_t stop, Py_ssize_t slot, double* scratch) noexcept nogil:
        cdef Py_ssize_t i, v, k, n = stop - first, n_classes = self.voter.scorer.n_classes
        cdef float* out = <float*>cnp.PyArray_DATA(self.out) + first * self.voter.n_votes * n_classes
        cdef double* votes = scratch + self.voter.scorer.tile_bytes // 8
        cdef const double* vote
        cdef double best, least = -self.largest_margin
        cdef Work work
        self.voter.scorer.equip(&work, scratch, FEW_ROWS + 1)  # which zeroes the padding
        for i in range(n):
            self.rows.row(first + i, &work.row)
            if not self.voter.vote_row(&work, votes):
                memset(votes, 0, 8 * self.voter.n_votes * n_classes)
            for v in range(self.voter.n_votes):
                vote, best = votes + v * n_classes, -DBL_MAX
                for k in range(n_classes):
                    best = max(best, vote[k])
                for k in range(n_classes):
                    out[(v * n_classes + k) * n + i] = <float>max(vote[k] - best, least)
        return DONE
