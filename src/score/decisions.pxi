# The action of least expected cost. `costs` is actions x classes.


cdef inline Py_ssize_t cheapest(const double* proba, const double* costs, Py_ssize_t n_actions,
                                Py_ssize_t n_classes) noexcept nogil:
    """A later action must win by more than the two sums' rounding errors, so that ties go to the first."""
    cdef Py_ssize_t action, k, best = 0
    cdef double cost, error, least = INFINITY, least_error = 0
    for action in range(n_actions):
        cost = error = 0
        for k in range(n_classes):
            cost += proba[k] * costs[action * n_classes + k]
            error += proba[k] * fabs(costs[action * n_classes + k])
        error *= n_classes * 2.0 ** -53
        if cost + error < least - least_error:
            best, least, least_error = action, cost, error
    return best


def cheapest_action(dict proba not None, cnp.ndarray costs not None) -> int:
    """For one row's probabilities, by label."""
    cdef Py_ssize_t n_classes = len(proba)
    cdef cnp.ndarray values = new_vector(n_classes, cnp.NPY_DOUBLE)
    if not read_cells(list(proba.values()), n_classes, doubles(values, n_classes)):
        raise TypeError("expected probabilities")
    return cheapest(doubles(values, n_classes), doubles(costs, len(costs) * n_classes), len(costs), n_classes)


@cython.final
cdef class Decision(Job):
    """Writes each row's action's number to `out`, from row `offset` on. Only a block's probabilities are held."""

    cdef Scorer scorer
    cdef Rows rows
    cdef object owned
    cdef const double* costs
    cdef Py_ssize_t* actions
    cdef Py_ssize_t n_actions, block_rows

    def __cinit__(self, Scorer scorer not None, Rows rows not None, cnp.ndarray costs not None,
                  cnp.ndarray out not None, Py_ssize_t offset):
        scorer.check_suits(rows, out, offset)
        if cnp.PyArray_ITEMSIZE(out) != sizeof(Py_ssize_t):
            raise TypeError("expected indices")
        self.scorer, self.rows, self.owned, self.n_actions = scorer, rows, (costs, out), len(costs)
        self.costs, self.actions = doubles(costs, len(costs) * scorer.n_classes), <Py_ssize_t*>key_data(out) + offset
        self.work = scorer.work_for(rows) + rows.n_rows * scorer.n_classes * (1.0 + self.n_actions)
        self.block_rows = rows_in_block(rows.n_rows, self.work)
        self.n_blocks = ceil_div(rows.n_rows, self.block_rows)

    cdef Py_ssize_t block(self, Py_ssize_t index, Py_ssize_t slot) noexcept nogil:
        cdef Py_ssize_t i, n_classes = self.scorer.n_classes, first = index * self.block_rows
        cdef Py_ssize_t n = min(self.block_rows, self.rows.n_rows - first)
        cdef double* proba = <double*>malloc(8 * n * n_classes)
        if proba == NULL:
            return OUT_OF_MEMORY
        cdef char* row_zero = <char*>(<uintptr_t>proba - 8 * first * n_classes)
        cdef Py_ssize_t outcome = self.scorer.predict_rows(self.rows, first, first + n, None, PROBA, row_zero)
        if outcome == DONE:
            for i in range(n):
                self.actions[first + i] = cheapest(proba + i * n_classes, self.costs, self.n_actions, n_classes)
        free(proba)
        return outcome
