# The live term of exact values. It counts every column's values and steps, and votes for the columns that have weight.

cimport cython
cimport numpy as cnp

from cgnb._runtime.layouts cimport Change
from cgnb._runtime.learner cimport LiveTerm
from cgnb._runtime.memory cimport doubles
from cgnb._runtime.tiles cimport Row, acceptable, total_of
from cgnb._runtime.values cimport ABSENT, LEAST_ROWS, Steps, ValueTable, find_slot, is_clock, take_step, value_vote

cnp.import_array()


@cython.final
cdef class LiveValues(LiveTerm):
    """Changes the tables and the steps of some `ValueCounts` in place."""

    cdef tuple owned
    cdef void** tables      # of each column
    cdef Steps* steps

    def __cinit__(self, term, context, tuple tables not None, cnp.ndarray steps):
        cdef Py_ssize_t j
        self.owned, self.steps = (tables, steps), <Steps*>doubles(steps, self.width * sizeof(Steps) // 8)
        self.tables = <void**>self.zeroed(self.width * sizeof(void*))
        for j in range(self.width):
            if not isinstance(tables[j], ValueTable) or tables[j].n_classes != self.n_classes:
                raise ValueError("these tables do not suit this term")
            self.tables[j] = <void*>tables[j]

    cdef bint admits(self, const Row* cells, Change change) noexcept nogil:
        """The other terms were told which columns are clocks, so a row that changes that takes the general merge."""
        cdef Py_ssize_t j
        cdef Steps after
        if not acceptable(cells.values, self.width, self.gaps):
            return False
        for j in range(self.width):
            after = steps_after(self.steps[j], cells.values[j], change.weight)
            if is_clock(&after) != is_clock(self.steps + j):
                return False
        return True

    cdef void commit(self, const Row* cells, Change change) noexcept nogil:
        cdef Py_ssize_t j
        for j in range(self.width):
            self.steps[j] = steps_after(self.steps[j], cells.values[j], change.weight)
            if cells.values[j] == cells.values[j]:
                count_row(<ValueTable>self.tables[j], cells.values[j], change)

    cdef void add_row(self, const Row* cells, double* scores) noexcept nogil:
        """The columns' own terms refuse a bad cell."""
        cdef const double* weights = <const double*>cnp.PyArray_DATA(self.weights)
        cdef Py_ssize_t j
        for j in range(self.width):
            if weights[j]:
                self.add_votes(<ValueTable>self.tables[j], cells.values[j], weights[j], scores)

    cdef void add_votes(self, ValueTable table, double value, double weight, double* scores) noexcept nogil:
        cdef Py_ssize_t k, place = find_slot(&table.index, value)[0]
        if place == ABSENT or table.rows_at(place) < LEAST_ROWS:
            return
        cdef const double* seen = table.counts + 2 * place * self.n_classes
        cdef double share = total_of(seen, self.n_classes) / total_of(self.weight, self.n_classes)
        for k in range(self.n_classes):
            scores[k] += weight * value_vote(seen[k] / self.row_weight, share * self.weight[k] / self.row_weight)


cdef inline Steps steps_after(Steps steps, double value, double weight) noexcept nogil:
    """Return the steps once a row is learned. A forgotten row leaves its steps, since its neighbours are not known."""
    if weight > 0:
        take_step(&steps, value)
    elif value == value:
        steps.n_rows = max(steps.n_rows - 1, 0)
    return steps


cdef inline void count_row(ValueTable table, double value, Change change) noexcept nogil:
    """If memory has run out, a new value goes uncounted, as it does when the table is full."""
    if change.weight < 0 or find_slot(&table.index, value)[0] != ABSENT or table.make_room():
        table.count(value, change.k, change.weight)
