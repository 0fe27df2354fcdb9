# Each column's vote for each class: its log-likelihood there, less the mean over the classes that have weight.

cdef enum:
    FEW_VOTES = 256     # one row's reasons allocate nothing for these
    VOTES_AHEAD = 4096  # bytes prefetched, since a fresh output is not in the nearest caches and its stores would wait


cdef inline bint find_means(const double* scores, Py_ssize_t n, Py_ssize_t padded, const double* alive, double n_alive,
                            double* means) noexcept nogil:
    """Of up to LANES votes, `padded` apart. Turned, their sums fill one vector. False if one is not finite."""
    cdef double[LANES * LANES] sums, turned
    cdef Py_ssize_t lane, v
    cdef vec[LANES] totals
    cdef mask counts
    for lane in range(LANES):
        totals[lane] = v_set(0)
    for v in range(padded // LANES):
        counts = positive(v_load(alive + v * LANES))
        for lane in range(LANES):
            totals[lane] = v_add(totals[lane], v_keep(counts, v_load(scores + lane * padded + v * LANES)))
    for lane in range(LANES):
        v_store(sums + lane * LANES, totals[lane])
    transpose_square(sums, LANES, turned, LANES)
    cdef vec total = v_load(turned)
    for lane in range(1, LANES):
        total = v_add(total, v_load(turned + lane * LANES))
    v_store(means, v_div(total, v_set(n_alive)))
    return not ~v_bits(v_eq(v_sub(total, total), v_set(0))) & lanes_among(n)


@cython.final
cdef class Voter:
    """The votes of a scorer's terms: one for each column, and then one for each linked term."""

    cdef Scorer scorer
    cdef readonly Py_ssize_t n_votes
    cdef double* alive  # 1 or 0
    cdef double n_alive
    cdef list names

    def __cinit__(self, Scorer scorer not None, cnp.ndarray alive, list names not None):
        cdef const double* weight = doubles(alive, scorer.n_classes)
        cdef Py_ssize_t k
        self.scorer, self.names, self.n_votes = scorer, names, len(names)
        if scorer.sparse or self.n_votes != scorer.n_features + sum([(<Term>term).linked for term in scorer.owned]):
            raise ValueError("expected a dense scorer, and a name for each vote")
        self.alive = <double*>zeroed(8 * scorer.padded)
        for k in range(scorer.n_classes):
            self.alive[k] = weight[k] > 0
            self.n_alive += self.alive[k]

    def __dealloc__(self):
        free(self.alive)

    cdef double careful_mean(self, const double* scores) noexcept nogil:
        """Over the classes that have weight, and in which the value is possible."""
        cdef Py_ssize_t k, counted = 0
        cdef double mean = 0
        for k in range(self.scorer.n_classes):
            counted += self.alive[k] > 0 and scores[k] > -INFINITY
        for k in range(self.scorer.n_classes):
            if self.alive[k] and scores[k] > -INFINITY:
                mean += scores[k] / counted
        return mean

    cdef inline bint centre(self, const double* scores, Py_ssize_t n, double* out, Py_ssize_t room) noexcept nogil:
        """From n runs of scores to n x n_classes votes. `out` has that much room. False if one is not finite."""
        cdef Py_ssize_t run, j, v, at, n_classes = self.scorer.n_classes, padded = self.scorer.padded
        cdef const double* alive = self.alive
        cdef double[PANEL] means
        cdef bint ordinary = True
        cdef mask counts
        for run in range(ceil_div(n, LANES)):
            j = run * LANES
            ordinary &= find_means(scores + j * padded, n - j, padded, alive, self.n_alive, means + j)
        if not ordinary:
            for j in range(n):
                means[j] = self.careful_mean(scores + j * padded)
        for v in range(ceil_div(n_classes, LANES) - 1, -1, -1):  # what spills past the classes is overwritten later
            counts = positive(v_load(alive + v * LANES))
            for j in range(n):
                at = j * n_classes + v * LANES
                prefetch(<uintptr_t>(out + at) + VOTES_AHEAD)
                store_some(out + at, v_keep(counts, v_sub(v_load(scores + j * padded + v * LANES), v_set(means[j]))),
                           room - at)
        return ordinary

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

    def reasons(self, Scorer judge not None, x, Py_ssize_t top):
        """(name, cell, vote) for the largest votes for the judge's winner. None leaves the row to the Python layer."""
        cdef double[STACK_DOUBLES] stack
        cdef double[FEW_VOTES] few_margins
        cdef double* margins = few_margins
        cdef void* heap = NULL
        cdef Py_ssize_t winner
        cdef Work work
        if judge.sparse or judge.padded != self.scorer.padded or judge.widest != self.scorer.widest:
            raise ValueError("expected a scorer of the same terms")
        try:
            if judge.read_one(x, stack, &heap, &work) == UNREAD:
                return None
            if self.n_votes > FEW_VOTES:
                margins = <double*>zeroed(8 * self.n_votes)
            winner = judge.row_winner(&work)
            if winner < 0 or not self.find_margins(&work, winner, self.runner_up(work.row_scores, winner), margins):
                return None
            return [(self.names[j], self.cell(judge, x, &work.row, j), margins[j])
                    for j in largest(margins, self.n_votes, top)]
        finally:
            free(heap)
            if margins != few_margins:
                free(margins)

    cdef Py_ssize_t runner_up(self, const double* scores, Py_ssize_t winner) noexcept nogil:
        """The winner itself, if no other class has weight."""
        cdef Py_ssize_t k, rival = winner
        for k in range(self.scorer.n_classes):
            if self.alive[k] and k != winner and (rival == winner or scores[k] > scores[rival]):
                rival = k
        return rival

    cdef bint find_margins(self, Work* work, Py_ssize_t winner, Py_ssize_t rival, double* margins) noexcept nogil:
        """Each vote for the winner less that for the rival. False if the row is impossible in the winner too."""
        cdef Py_ssize_t t, run, n, j, padded = self.scorer.padded, next_linked = self.scorer.n_features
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
            for run in range(ceil_div((<Term>term).width, LANES)):
                n = min(<Py_ssize_t>LANES, (<Term>term).width - run * LANES)
                (<Term>term).vote(run * LANES, n, cells.values + run * LANES, scores)
                for j in range(n):
                    if not fabs(scores[j * padded + winner]) <= DBL_MAX:
                        return False
                    margins[(<Term>term).column(run * LANES + j)] += (scores[j * padded + winner]
                                                                      - scores[j * padded + rival])
        return True

    cdef cell(self, Scorer judge, x, const Row* row, Py_ssize_t j):
        """As the caller gave it."""
        if j >= judge.n_features:
            return None
        if type(x) is dict:
            return (<dict>x).get(judge.keys[j], 0 if judge.absent_zeros else None)
        return x[j] if type(x) is list or type(x) is tuple else row.values[j]


cdef list largest(const double* values, Py_ssize_t n, Py_ssize_t top):
    """The places of the largest values, in descending order, and among equals the first."""
    cdef Py_ssize_t[PANEL + 1] best
    cdef Py_ssize_t i, at, count = 0
    if top > PANEL:
        return [place for _, place in sorted([(-values[i], i) for i in range(n)])[:top]]
    for i in range(n):
        at = count
        while at and values[best[at - 1]] < values[i]:
            best[at] = best[at - 1]
            at -= 1
        best[at], count = i, min(count + 1, top)
    return [best[i] for i in range(count)]


@cython.final
cdef class Voting(Job):
    """Writes the votes of `rows`, which prediction has accepted, to `out`, and the rows to `data`, from `offset` on."""

    cdef Voter voter
    cdef Dense rows
    cdef object owned
    cdef double* target
    cdef double* data
    cdef Py_ssize_t size, block_rows

    def __cinit__(self, Voter voter not None, Dense rows not None, cnp.ndarray out not None, cnp.ndarray data,
                  Py_ssize_t offset):
        voter.scorer.check_suits(rows, out, offset)
        self.voter, self.rows, self.owned, self.size = voter, rows, (out, data), voter.n_votes * voter.scorer.n_classes
        self.target = doubles(out, len(out) * self.size) + offset * self.size
        self.data = doubles(data, len(out) * rows.n_cols) + offset * rows.n_cols
        self.work = rows.n_rows * (5.0 * voter.n_votes + self.size)
        self.block_rows = rows_in_block(rows.n_rows, self.work)
        self.n_blocks = ceil_div(rows.n_rows, self.block_rows)

    cdef Py_ssize_t block(self, Py_ssize_t index, Py_ssize_t slot) noexcept nogil:
        cdef Py_ssize_t i, outcome = DONE, first = index * self.block_rows
        cdef Work work
        cdef void* memory = self.voter.scorer.equip(&work, 1, True)
        if memory == NULL:
            return OUT_OF_MEMORY
        for i in range(first, min(self.rows.n_rows, first + self.block_rows)):
            work.row.values = self.data + i * self.rows.n_cols
            if not self.rows.row(i, &work.row) or not self.voter.vote_row(&work, self.target + i * self.size):
                outcome = i
                break
        free(memory)
        return outcome
