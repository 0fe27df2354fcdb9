# This module holds the live term that counts the exact values of numeric columns, and learns one row in place (see
# learner.pyx). It counts the values of every column, but only columns that have weight vote.

cimport cython
cimport numpy as cnp

from cgnb._runtime.layouts cimport Change
from cgnb._runtime.learner cimport LiveTerm
from cgnb._runtime.tiles cimport Row, acceptable, total_of
from cgnb._runtime.values cimport ABSENT, LEAST_SHARING_ROWS, ValueTable, find_slot, value_vote

cnp.import_array()


@cython.final
cdef class LiveValues(LiveTerm):
    """This live term changes the tables of a `ValueCounts` in place. There is a `ValueTable` for each column."""

    cdef tuple owned
    cdef void** tables      # (width,): each column's table, for use without the GIL

    def __cinit__(self, term, context, tuple tables not None, parameters):
        cdef Py_ssize_t j
        self.owned = tables
        self.tables = <void**>self.allocate_zeros(self.width * sizeof(void*))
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
        """Add the votes of the row's values. Invalid cells are left for the columns' own terms to refuse."""
        cdef const double* weights = <const double*>cnp.PyArray_DATA(self.weights)
        cdef Py_ssize_t j
        for j in range(self.width):
            if weights[j]:
                self.add_votes(<ValueTable>self.tables[j], cells.values[j], weights[j], scores)

    cdef void add_votes(self, ValueTable table, double value, double weight, double* scores) noexcept nogil:
        """Add a value's weighted vote to each class's score, if enough rows have had that value.

        The vote compares the value's count in a class with the count expected if it did not depend on the class.
        """
        cdef Py_ssize_t k, place = find_slot(&table.index, value)[0]
        if place == ABSENT or table.rows_at(place) < LEAST_SHARING_ROWS:
            return
        cdef const double* seen = table.counts + 2 * place * self.n_classes
        cdef double share = total_of(seen, self.n_classes) / total_of(self.weight, self.n_classes)
        for k in range(self.n_classes):
            scores[k] += weight * value_vote(seen[k] / self.row_weight, share * self.weight[k] / self.row_weight)


cdef inline void count_row(ValueTable table, double value, Change change) noexcept nogil:
    """Add the change to the value's count. A new value is not counted if the table is full or memory has run out."""
    if change.weight < 0 or find_slot(&table.index, value)[0] != ABSENT or table.make_room():
        table.count(value, change.k, change.weight)
