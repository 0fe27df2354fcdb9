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


cdef cnp.ndarray costs_by_action(dict costs, list labels):
    """From {action: {true class: cost}}. None unless they are plain."""
    cdef list rows = []
    cdef cnp.ndarray matrix = new_matrix(len(costs), len(labels))
    for by_class in costs.values():
        if type(by_class) is not dict or len(by_class) != len(labels):
            return None
        rows.append([(<dict>by_class).get(label) for label in labels])
    return matrix if rows and read_lists(rows, 0, matrix) == len(costs) else None


cdef cnp.ndarray costs_by_class(costs, Py_ssize_t n_classes):
    """From a matrix of true x decided classes. None unless it is plain."""
    cdef Py_ssize_t k, action
    if type(costs) is cnp.ndarray and cnp.PyArray_ISNUMBER(costs):
        costs = costs.tolist()
    if type(costs) is not list or len(costs) != n_classes:
        return None
    cdef cnp.ndarray matrix = new_matrix(n_classes, n_classes)
    if read_lists(costs, 0, matrix) < n_classes:
        return None
    cdef double* cells = doubles(matrix, n_classes * n_classes)
    for k in range(n_classes):
        for action in range(k):
            cells[k * n_classes + action], cells[action * n_classes + k] = (
                cells[action * n_classes + k], cells[k * n_classes + action])
    return matrix


def plain_costs(costs, list labels not None):
    """As actions x classes. None leaves them to the Python layer."""
    matrix = costs_by_action(costs, labels) if type(costs) is dict else costs_by_class(costs, len(labels))
    return matrix if matrix is not None and all_finite(matrix) else None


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
