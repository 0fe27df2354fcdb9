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

    cdef inline void cast(self, Py_ssize_t vote, Work* work, double* scores) noexcept nogil:
        """Write the log-likelihoods behind one vote of work.row. They are 0 for a gap."""
        cdef Py_ssize_t s, first = self.starts[vote]
        cdef Source source
        cdef Row cells
        cdef double x
        if vote >= self.scorer.n_features:
            cells = (<Term>self.sources[first].term).cells_of(&work.row, work.cells)
            memset(scores, 0, 8 * self.scorer.padded)
            (<Term>self.sources[first].term).add_linked(&cells, work.own_scores, scores)
            return
        if work.row.values[vote] != work.row.values[vote] or first == self.starts[vote + 1]:
            memset(scores, 0, 8 * self.scorer.padded)
            return
        for s in range(first, self.starts[vote + 1]):
            source = self.sources[s]
            x = transformed(work.row.values[vote], (<Term>source.term).transform)
            (<Term>source.term).vote(source.j, x, scores if s == first else work.own_scores)
            if s > first:
                add_times(work.own_scores, 1, scores, self.scorer.n_classes)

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

    cdef inline bint find_means(self, const double* scores, Py_ssize_t n, double* means) noexcept nogil:
        """Of up to LANES votes, `padded` apart. Turned, their sums fill one vector. False if one is not finite."""
        cdef double[LANES * LANES] sums, turned
        cdef Py_ssize_t lane, v, padded = self.scorer.padded
        cdef vec total
        for lane in range(LANES):
            total = v_set(0)
            for v in range(ceil_div(self.scorer.n_classes, LANES)):
                total = v_add(total, v_keep(positive(v_load(self.alive + v * LANES)),
                                            v_load(scores + min(lane, n - 1) * padded + v * LANES)))
            v_store(sums + lane * LANES, total)
        transpose_square(sums, LANES, turned, LANES)
        total = v_load(turned)
        for lane in range(1, LANES):
            total = v_add(total, v_load(turned + lane * LANES))
        v_store(means, v_div(total, v_set(self.n_alive)))
        if v_bits(v_eq(v_sub(total, total), v_set(0))) == lanes_among(LANES):
            return True
        for lane in range(n):
            means[lane] = self.careful_mean(scores + lane * padded)
        return False

    cdef bint vote_row(self, Work* work, double* out) noexcept nogil:
        """Write n_votes x n_classes values. False if a vote overflows."""
        cdef Py_ssize_t n_classes = self.scorer.n_classes, padded = self.scorer.padded, size = self.n_votes * n_classes
        cdef Py_ssize_t run, n, lane, v, at
        cdef double[LANES] means
        cdef bint ordinary = True
        cdef vec centred
        for run in range(ceil_div(self.n_votes, LANES)):
            n = min(<Py_ssize_t>LANES, self.n_votes - run * LANES)
            for lane in range(n):
                self.cast(run * LANES + lane, work, work.scores + lane * padded)
            ordinary &= self.find_means(work.scores, n, means)
            for lane in range(n):
                for v in range(ceil_div(n_classes, LANES)):  # what spills past the classes, the next vote overwrites
                    at = (run * LANES + lane) * n_classes + v * LANES
                    centred = v_sub(v_load(work.scores + lane * padded + v * LANES), v_set(means[lane]))
                    store_some(out + at, v_keep(positive(v_load(self.alive + v * LANES)), centred), size - at)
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
        cdef void* memory = self.voter.scorer.equip(&work, 1, False)
        if memory == NULL:
            return OUT_OF_MEMORY
        for i in range(first, min(self.rows.n_rows, first + self.block_rows)):
            work.row.values = self.data + i * self.rows.n_cols
            if not self.rows.row(i, &work.row) or not self.voter.vote_row(&work, self.target + i * self.size):
                outcome = i
                break
        free(memory)
        return outcome
