# This module chooses the action with the least expected cost, given each class's probability.
#
# Inside it, a cost matrix has shape (n_actions, n_classes): the cost of each action if each class is the true one.

cimport cython
cimport numpy as cnp
from libc.float cimport DBL_MAX
from libc.math cimport INFINITY, fabs
from libc.stdint cimport uintptr_t
from libc.string cimport memcpy

from cgnb._runtime cimport loops
from cgnb._runtime.cells cimport read_cells, read_lists
from cgnb._runtime.jobs cimport DONE
from cgnb._runtime.loops cimport PROBA
from cgnb._runtime.memory cimport doubles, key_data, new_matrix, new_vector
from cgnb._runtime.rows cimport Rows
from cgnb._runtime.scorer cimport RowJob, Scorer


cdef inline Py_ssize_t find_cheapest(const double* proba, const double* costs, Py_ssize_t n_actions,
                                     Py_ssize_t n_classes) noexcept nogil:
    """Return the action with the least expected cost under `proba`, of shape (n_classes,).

    A later action must win by more than the two sums' rounding errors, so that ties go to the first.
    """
    cdef Py_ssize_t action, k, best = 0
    cdef double cost, error, least = INFINITY, least_error = 0
    for action in range(n_actions):
        cost = 0
        error = 0
        for k in range(n_classes):
            cost += proba[k] * costs[action * n_classes + k]
            error += proba[k] * fabs(costs[action * n_classes + k])
        error *= n_classes * 2.0 ** -53  # Each addition may be off by float64's unit roundoff.
        if cost + error < least - least_error:
            best = action
            least = cost
            least_error = error
    return best


cdef cnp.ndarray costs_by_action(dict costs, list labels):
    """Return the cost matrix for {action: {true class: cost}}, or None unless it has a number for every label."""
    cdef list rows = []
    cdef cnp.ndarray matrix = new_matrix(len(costs), len(labels))
    for by_class in costs.values():
        if type(by_class) is not dict or len(by_class) != len(labels):
            return None
        rows.append([(<dict>by_class).get(label) for label in labels])
    return matrix if rows and read_lists(rows, 0, matrix) == len(costs) else None


cdef cnp.ndarray costs_by_class(costs, Py_ssize_t n_classes):
    """Return the cost matrix for an array or lists of shape (true class, decided class), or None for other input."""
    cdef Py_ssize_t k, action
    if type(costs) is cnp.ndarray and cnp.PyArray_ISNUMBER(costs) and cnp.PyArray_NDIM(costs) == 2:
        costs = costs.tolist()
    if type(costs) is not list or len(costs) != n_classes:
        return None
    cdef cnp.ndarray matrix = new_matrix(n_classes, n_classes)
    if read_lists(costs, 0, matrix) < n_classes:
        return None
    cdef double* cells = doubles(matrix, n_classes * n_classes)
    cdef double below
    for k in range(n_classes):  # This transposes the matrix in place.
        for action in range(k):
            below = cells[k * n_classes + action]
            cells[k * n_classes + action] = cells[action * n_classes + k]
            cells[action * n_classes + k] = below
    return matrix


def plain_costs(costs, list labels not None):
    """Return the user's costs as a finite cost matrix, or None to leave them to the Python layer."""
    matrix = costs_by_action(costs, labels) if type(costs) is dict else costs_by_class(costs, len(labels))
    if matrix is None or not loops.all_finite_from(doubles(matrix, matrix.size), matrix.size, -DBL_MAX):
        return None
    return matrix


def cheapest_action(dict proba not None, cnp.ndarray costs not None) -> int:
    """Return the index of the cheapest action for one row, given its probabilities by label."""
    cdef Py_ssize_t n_classes = len(proba)
    cdef cnp.ndarray values = new_vector(n_classes, cnp.NPY_DOUBLE)
    if not read_cells(list(proba.values()), n_classes, doubles(values, n_classes)):
        raise TypeError("expected probabilities")
    return find_cheapest(doubles(values, n_classes), doubles(costs, len(costs) * n_classes), len(costs), n_classes)


@cython.final
cdef class Decision(RowJob):
    """This job writes the index of each row's cheapest action to `out`, from row `offset` on.

    Costs may differ by row: `by_row`, of shape (n_rows, len(places)), replaces the costs at the indices `places` of the
    flattened matrix. Only one block's probabilities are in memory at a time.
    """

    cdef Scorer scorer
    cdef object owned
    cdef const double* costs
    cdef const double* by_row
    cdef Py_ssize_t* places
    cdef Py_ssize_t* actions
    cdef Py_ssize_t n_actions, n_places

    def __cinit__(self, Scorer scorer not None, Rows rows not None, *, cnp.ndarray costs not None,
                  list places not None, cnp.ndarray by_row, cnp.ndarray out not None, Py_ssize_t offset):
        cdef Py_ssize_t i
        scorer.check_rows(rows, out, offset)
        if cnp.PyArray_ITEMSIZE(out) != sizeof(Py_ssize_t):
            raise TypeError("expected indices")
        self.scorer = scorer
        self.owned = (costs, by_row, out)
        self.n_actions = len(costs)
        self.n_places = len(places)
        self.costs = doubles(costs, len(costs) * scorer.n_classes)
        self.actions = <Py_ssize_t*>key_data(out) + offset
        if places:
            self.by_row = doubles(by_row, rows.n_rows * self.n_places)
            self.places = <Py_ssize_t*>self.allocate_zeros(self.n_places * sizeof(Py_ssize_t))
            for i in range(self.n_places):
                self.places[i] = range(costs.size)[places[i]]
        cdef double work = scorer.estimate_work(rows) + rows.n_rows * scorer.n_classes * (1.0 + self.n_actions)
        self.split_rows(rows, work, scorer.tile_bytes + (8 * costs.size if places else 0))
        self.scratch_bytes += 8 * min(self.block_rows, rows.n_rows) * scorer.n_classes

    cdef Py_ssize_t do_rows(self, Py_ssize_t first, Py_ssize_t stop, Py_ssize_t slot, double* scratch) noexcept nogil:
        """Compute the block's probabilities in the scratch space, and choose each row's action from them."""
        cdef Py_ssize_t i, j, n_classes = self.scorer.n_classes
        cdef double* proba = scratch + self.scorer.tile_bytes // 8
        cdef double* own_costs = proba + (stop - first) * n_classes
        cdef const double* costs = self.costs
        # `predict_rows` indexes its output by row number, so it is given the address that row 0 would have.
        cdef char* row_zero = <char*>(<uintptr_t>proba - 8 * first * n_classes)
        cdef Py_ssize_t outcome = self.scorer.predict_rows(self.rows, first, stop, None, PROBA, row_zero, scratch)
        if outcome != DONE:
            return outcome
        if self.n_places:
            memcpy(own_costs, self.costs, sizeof(double) * self.n_actions * n_classes)
            costs = own_costs
        for i in range(first, stop):
            for j in range(self.n_places):
                own_costs[self.places[j]] = self.by_row[i * self.n_places + j]
            self.actions[i] = find_cheapest(proba + (i - first) * n_classes, costs, self.n_actions, n_classes)
        return DONE
