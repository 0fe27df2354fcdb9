# The live term of exact values. It counts every column's values, and votes for the columns that have weight.

cimport cython
cimport numpy as cnp

from cgnb._runtime.layouts cimport Change
from cgnb._runtime.learner cimport LiveTerm
from cgnb._runtime.tiles cimport Row, acceptable, total_of
from cgnb._runtime.values cimport ABSENT, LEAST_ROWS, ValueTable, find_slot, value_vote

cnp.import_array()


@cython.final
cdef class LiveValues(LiveTerm):
    """Changes the tables of some `ValueCounts` in place."""

    cdef tuple owned
    cdef void** tables      # of each column

    def __cinit__(self, term, context, tuple tables not None):
        cdef Py_ssize_t j
        self.owned = tables
        self.tables = <void**>self.zeroed(self.width * sizeof(void*))
        for j in range(self.width):
            if not isinstance(tables[j], ValueTable) or tables[j].n_classes != self.n_classes:
                raise ValueError("these tables do not suit this term")
            self.tables[j] = <void*>tables[j]

    cdef bint admits(self, const Row* cells, Change change) noexcept nogil:
        return acceptable(cells.values, self.width, self.skips_missing)

    cdef void commit(self, const Row* cells, Change change) noexcept nogil:
        cdef Py_ssize_t j
        for j in range(self.width):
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


cdef inline void count_row(ValueTable table, double value, Change change) noexcept nogil:
    """If memory has run out, a new value goes uncounted, as it does when the table is full."""
    if change.weight < 0 or find_slot(&table.index, value)[0] != ABSENT or table.make_room():
        table.count(value, change.k, change.weight)
