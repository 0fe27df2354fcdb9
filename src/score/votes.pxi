# Each column's vote for each class: its log-likelihood there, less the mean over the classes that have weight.

cdef struct Source:     # one term's part in a column's vote
    void* term
    Py_ssize_t j


@cython.final
cdef class Voter:
    """The votes of a scorer's terms: one for each column, and then one for each linked term."""

    cdef Scorer scorer
    cdef readonly Py_ssize_t n_votes
    cdef Py_ssize_t* starts     # vote v comes from sources[starts[v]:starts[v + 1]]
    cdef Source* sources
    cdef double* alive          # 1 or 0
    cdef double n_alive
    cdef list names

    def __cinit__(self, Scorer scorer not None, cnp.ndarray alive, list names not None):
        cdef const double* weight = doubles(alive, scorer.n_classes)
        cdef Py_ssize_t j, k, vote
        cdef Term term
        self.scorer, self.names, self.n_votes = scorer, names, len(names)
        if scorer.sparse or self.n_votes != scorer.n_features + sum([term.linked for term in scorer.owned]):
            raise ValueError("expected a dense scorer, and a name for each vote")
        self.alive = <double*>zeroed(8 * scorer.padded)
        for k in range(scorer.n_classes):
            self.alive[k] = weight[k] > 0
            self.n_alive += self.alive[k]
        # A counting sort of the sources by their vote.
        self.starts = <Py_ssize_t*>zeroed((self.n_votes + 2) * sizeof(Py_ssize_t))
        self.sources = <Source*>zeroed(sum([term.width for term in scorer.owned]) * sizeof(Source))
        for term in scorer.owned:
            if not term.linked:
                for j in range(term.width):
                    self.starts[term.column(j) + 2] += 1
        for vote in range(self.n_votes):
            self.starts[vote + 2] += self.starts[vote + 1] + (vote >= scorer.n_features)
        vote = scorer.n_features
        for term in scorer.owned:
            if term.linked:
                self.file(vote, term, 0)
                vote += 1
            else:
                for j in range(term.width):
                    self.file(term.column(j), term, j)

    def __dealloc__(self):
        free(self.starts)
        free(self.sources)
        free(self.alive)

    cdef void file(self, Py_ssize_t vote, Term term, Py_ssize_t j) noexcept:
        self.sources[self.starts[vote + 1]] = Source(<void*>term, j)
        self.starts[vote + 1] += 1

    cdef inline bint cast(self, Py_ssize_t vote, Work* work, double* scores) noexcept nogil:
        """Write the log-likelihoods behind one vote of work.row. False if nothing votes there."""
        cdef Py_ssize_t s, first = self.starts[vote]
        cdef Source source
        cdef Row cells
        cdef double x
        if vote >= self.scorer.n_features:
            cells = (<Term>self.sources[first].term).cells_of(&work.row, work.cells)
            memset(scores, 0, 8 * self.scorer.padded)
            (<Term>self.sources[first].term).add_linked(&cells, work.own_scores, scores)
            return True
        if work.row.values[vote] != work.row.values[vote]:
            return False
        for s in range(first, self.starts[vote + 1]):
            source = self.sources[s]
            x = transformed(work.row.values[vote], (<Term>source.term).transform)
            (<Term>source.term).vote(source.j, x, scores if s == first else work.own_scores)
            if s > first:
                add_times(work.own_scores, 1, scores, self.scorer.n_classes)
        return self.starts[vote + 1] > first

    cdef inline double mean_of(self, const double* scores, bint* ordinary) noexcept nogil:
        """Over the classes that have weight, and in which the value is possible."""
        cdef Py_ssize_t k, v, counted = 0
        cdef double[LANES] lanes
        cdef vec total = v_set(0)
        cdef double mean = 0
        for v in range(ceil_div(self.scorer.n_classes, LANES)):
            total = v_add(total, v_keep(positive(v_load(self.alive + v * LANES)), v_load(scores + v * LANES)))
        v_store(lanes, total)
        for v in range(LANES):
            mean += lanes[v]
        if fabs(mean) <= DBL_MAX:
            return mean / self.n_alive
        ordinary[0], mean = False, 0
        for k in range(self.scorer.n_classes):
            counted += self.alive[k] > 0 and scores[k] > -INFINITY
        for k in range(self.scorer.n_classes):
            if self.alive[k] and scores[k] > -INFINITY:
                mean += scores[k] / counted
        return mean

    cdef bint vote_row(self, Work* work, double* out) noexcept nogil:
        """Write n_votes x n_classes values. False if a vote overflows."""
        cdef Py_ssize_t vote, v, at, n_classes = self.scorer.n_classes, size = self.n_votes * n_classes
        cdef double* scores = work.row_scores
        cdef bint ordinary = True
        cdef vec mean, centred
        for vote in range(self.n_votes):
            if not self.cast(vote, work, scores):
                memset(out + vote * n_classes, 0, 8 * n_classes)
                continue
            mean = v_set(self.mean_of(scores, &ordinary))
            for v in range(ceil_div(n_classes, LANES)):  # what spills past the classes, the next vote overwrites
                at = vote * n_classes + v * LANES
                centred = v_keep(positive(v_load(self.alive + v * LANES)), v_sub(v_load(scores + v * LANES), mean))
                store_some(out + at, centred, size - at)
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


@cython.final
cdef class Voting(Job):
    """Writes the votes of `rows`, which prediction has accepted, to `out` from row `offset` on."""

    cdef Voter voter
    cdef Dense rows
    cdef cnp.ndarray out
    cdef double* target
    cdef Py_ssize_t size, block_rows

    def __cinit__(self, Voter voter not None, Dense rows not None, cnp.ndarray out not None, Py_ssize_t offset):
        voter.scorer.check_suits(rows, out, offset)
        self.voter, self.rows, self.out, self.size = voter, rows, out, voter.n_votes * voter.scorer.n_classes
        self.target = doubles(out, len(out) * self.size) + offset * self.size
        self.work = rows.n_rows * (5.0 * voter.n_votes + self.size)
        self.block_rows = rows_in_block(rows.n_rows, self.work)
        self.n_blocks = ceil_div(rows.n_rows, self.block_rows)

    cdef Py_ssize_t block(self, Py_ssize_t index, Py_ssize_t slot) noexcept nogil:
        cdef Py_ssize_t i, outcome = DONE, first = index * self.block_rows
        cdef Work work
        cdef void* memory = self.voter.scorer.equip(&work, 1, False)
        if memory == NULL:
            return OUT_OF_MEMORY
        for i in range(first, min(self.rows.n_rows, first + self.block_rows)):
            if not self.rows.row(i, &work.row) or not self.voter.vote_row(&work, self.target + i * self.size):
                outcome = i
                break
        free(memory)
        return outcome
