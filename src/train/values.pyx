# This module counts the exact values of a numeric column by class.
#
# Some numeric columns hold codes, such as postcodes, whose exact value says more than its size does. Such a column gets
# a second vote from these counts. Counting stops early in a column of measurements, whose values hardly repeat.

cimport cython
cimport numpy as cnp
from libc.float cimport DBL_MAX
from libc.math cimport fabs, floor, log
from libc.stdint cimport int32_t
from libc.string cimport memcpy, memmove, memset

from cgnb._runtime.jobs cimport DONE, OUT_OF_MEMORY
from cgnb._runtime.memory cimport doubles, free, new_matrix, new_vector, realloc
from cgnb._runtime.rows cimport Dense
from cgnb._runtime.tiles cimport GROUP, TILE, ceil_div, total_of
from cgnb._runtime.training cimport LabelledRows, TrainingJob

cnp.import_array()

cdef enum:
    FIRST_ROOM = 16  # A table starts this small because most columns need little, and doubles as it fills.
    SLOTS_PER_VALUE = 4  # With this many slots for each value, a search seldom takes a second step.
    # Among 10,000 equally common codes, 13 repeat before this many have been seen. Measurements do not repeat.
    TRIAL_VALUES = 512
    # Whole numbers get a longer trial, since a panel lists all its members before any comes again.
    LONG_TRIAL_VALUES = 32768

# This is Laplace smoothing: one row is added to both the seen and the expected rows of each class at each value.
cdef double LAPLACE_ROWS = 1
# If forgetting leaves no more than this share of a weight, what is left is rounding error.
cdef double WEIGHT_RESIDUE = 1e-9

# Python reads the constants of values.pxd under these names.
LEAST_VALUE_ROWS = LEAST_SHARING_ROWS
LEAST_NAMED_VALUES = LEAST_COMMON_VALUES


cdef double value_vote(double seen, double expected) noexcept nogil:
    """Return what a value adds to a class's score, from the class's rows that have it and those that chance would give
    it.
    """
    return log((seen + LAPLACE_ROWS) / (expected + LAPLACE_ROWS))


def value_votes(cnp.ndarray rows not None, cnp.ndarray shares not None) -> cnp.ndarray:
    """Return each value's vote for each class, with shape (n_values, n_classes).

    `rows` has that shape too, and holds the weighted rows. `shares`, of shape (n_classes,), holds each class's share of
    all the rows.
    """
    cdef Py_ssize_t v, k, n_values = len(rows), n_classes = len(shares)
    cdef cnp.ndarray out = new_matrix(n_values, n_classes)
    cdef const double* seen = doubles(rows, n_values * n_classes)
    cdef const double* share = doubles(shares, n_classes)
    cdef double* votes = doubles(out, n_values * n_classes)
    cdef double total
    for v in range(n_values):
        total = total_of(seen + v * n_classes, n_classes)
        for k in range(n_classes):
            votes[v * n_classes + k] = value_vote(seen[v * n_classes + k], total * share[k])
    return out


cdef inline void change_count(double* counts, Py_ssize_t n_classes, double weight, double n_rows) noexcept nogil:
    """Add to one class's weight and rows. If either runs out both do, so that rows are never overcounted."""
    if counts[0] + weight > WEIGHT_RESIDUE * counts[0] and counts[n_classes] + n_rows > 0:
        counts[0], counts[n_classes] = counts[0] + weight, counts[n_classes] + n_rows
    else:
        counts[0] = counts[n_classes] = 0


@cython.final
@cython.auto_pickle(False)
cdef class ValueTable:
    """This table holds each class's weight and number of rows at up to `most_values` values of one column.

    When it is full, the rarest values give way. It closes for good if its values hardly repeat.
    """

    def __cinit__(self, Py_ssize_t n_classes, Py_ssize_t most_values):
        if n_classes < 1 or not 0 < most_values < 2 ** 28:
            raise ValueError("expected some classes, and room for a value")
        self.n_classes, self.most_values = n_classes, most_values
        if not self.grow():
            raise MemoryError()

    def __dealloc__(self):
        free(self.index.values)
        free(self.index.slots)
        free(self.counts)

    cdef bint make_room(self) noexcept nogil:
        """Make room for one more value, which may drop rare values or close the table.

        Return False if memory ran out.
        """
        if self.size == self.room and self.fails_trial():
            self.close()
        elif self.size >= self.most_values:
            self.drop_rare_values()
        return self.size < self.room or self.grow()

    cdef bint grow(self) noexcept nogil:
        """Double the room. If that fails, the table is as it was."""
        cdef Py_ssize_t room = max(2 * self.room, <Py_ssize_t>FIRST_ROOM)
        cdef void* grown = realloc(self.index.values, 8 * room)
        if grown == NULL:
            return False
        self.index.values = <double*>grown
        grown = realloc(self.counts, 16 * min(room, self.most_values) * self.n_classes)
        if grown == NULL:
            return False
        self.counts = <double*>grown
        grown = realloc(self.index.slots, 4 * SLOTS_PER_VALUE * room)
        if grown == NULL:
            return False
        self.index.slots, self.room = <int32_t*>grown, room
        self.rehash()
        return True

    cdef void rehash(self) noexcept nogil:
        """Rebuild the hash table's slots from the values."""
        cdef Py_ssize_t place
        self.index.bits = 0
        while 1 << self.index.bits < SLOTS_PER_VALUE * self.room:
            self.index.bits += 1
        memset(self.index.slots, ABSENT, 4 * SLOTS_PER_VALUE * self.room)
        for place in range(self.size):
            find_slot(&self.index, self.index.values[place])[0] = <int32_t>place

    cdef void drop_rare_values(self) noexcept nogil:
        """Keep at most half of the values, those with the most rows. Close the table if too few are common."""
        cdef Py_ssize_t place, kept = 0, width = 2 * self.n_classes
        cdef double least_rows = 2
        if self.count_values(LEAST_SHARING_ROWS) < LEAST_COMMON_VALUES:
            self.close()
            return
        while self.count_values(least_rows) > self.most_values // 2:
            least_rows += 1 + floor(least_rows / 4)
        for place in range(self.size):
            if self.rows_at(place) >= least_rows:
                self.index.values[kept] = self.index.values[place]
                memmove(self.counts + kept * width, self.counts + place * width, 8 * width)
                kept += 1
        self.size = kept
        self.rehash()

    cdef void close(self) noexcept nogil:
        """Stop counting, and give back the memory."""
        self.is_closed, self.size, self.room = True, 0, FIRST_ROOM // 2
        self.rehash()  # The table is sound whether or not the buffers then shrink.
        self.grow()

    cdef Py_ssize_t count_values(self, double least_rows) noexcept nogil:
        """Return how many values have at least that many rows."""
        cdef Py_ssize_t place, n_values = 0
        for place in range(self.size):
            n_values += self.rows_at(place) >= least_rows
        return n_values

    cdef bint fails_trial(self) noexcept nogil:
        """Return whether the table has reached the end of a trial with too few repeated values.

        One repeated value is not enough, since even measurements may have a common 0.
        """
        cdef Py_ssize_t place
        if self.size == TRIAL_VALUES:
            for place in range(self.size):
                if self.index.values[place] != floor(self.index.values[place]):
                    return self.count_values(2) < 2
        return self.size == LONG_TRIAL_VALUES and self.count_values(2) < LEAST_COMMON_VALUES

    cdef void copy_from(self, ValueTable other, double factor) noexcept nogil:
        """Take the values and counts of a table that has the same classes and room, with its weights times `factor`."""
        cdef Py_ssize_t place, k, n = self.n_classes
        cdef const double* theirs
        cdef double* ours
        self.size = other.size
        memcpy(self.index.values, other.index.values, 8 * self.size)
        memcpy(self.index.slots, other.index.slots, 4 * SLOTS_PER_VALUE * self.room)
        for place in range(self.size):
            ours, theirs = self.counts + 2 * place * n, other.counts + 2 * place * n
            for k in range(n):
                ours[k] = factor * theirs[k]
            for k in range(n):
                ours[n + k] = theirs[n + k] * (ours[k] > 0)  # A weight may have underflowed.

    cdef double rows_at(self, Py_ssize_t place) noexcept nogil:
        """Return the number of rows, of all classes, that have the value at that place."""
        return total_of(self.counts + (2 * place + 1) * self.n_classes, self.n_classes)

    cdef double* counts_of(self, double value) noexcept nogil:
        """Return a value's counts, which are zeros if it is new. There must be room for it."""
        cdef int32_t* slot = find_slot(&self.index, value)
        if slot[0] == ABSENT:
            slot[0], self.index.values[self.size] = <int32_t>self.size, value + 0.0
            memset(self.counts + 2 * self.size * self.n_classes, 0, 16 * self.n_classes)
            self.size += 1
        return self.counts + 2 * <Py_ssize_t>slot[0] * self.n_classes

    cdef void count(self, double value, Py_ssize_t k, double weight) noexcept nogil:
        """Add one row of class k, or take one out if the weight is negative. There must be room for its value."""
        if not self.is_closed and (weight > 0 or find_slot(&self.index, value)[0] != ABSENT):
            change_count(self.counts_of(value) + k, self.n_classes, weight, 1 if weight > 0 else -1)

    def add(self, ValueTable other not None, list places not None, double factor) -> ValueTable:
        """Add the other's rows with their weights times `factor`, or take them out if that is -1. Return this table.

        The other's class c is class places[c] here, or is left out for -1.
        """
        cdef Py_ssize_t place, c, n_theirs = other.n_classes
        cdef cnp.ndarray targets = cnp.PyArray_FROM_OTF(places, cnp.NPY_INTP, cnp.NPY_ARRAY_IN_ARRAY)
        cdef const Py_ssize_t* target = <const Py_ssize_t*>cnp.PyArray_DATA(targets)
        cdef const double* theirs
        cdef double* ours
        cdef bint is_new
        if other is self or len(places) != n_theirs or max(places) >= self.n_classes:
            raise ValueError("expected another table, and a place for each of its classes")
        if other.is_closed and factor > 0 and self.count_values(LEAST_SHARING_ROWS) < LEAST_COMMON_VALUES:
            self.close()
        if self.is_closed:
            return self
        # Growing in advance spares a second trial for values that have passed one.
        while self.room < min(other.size, self.most_values):
            if not self.grow():
                raise MemoryError()
        if (not self.size and self.room == other.room and other.size <= self.most_values
                and factor > 0 and places == list(range(self.n_classes))):
            self.copy_from(other, factor)
            return self
        if factor == 0:
            return self
        for place in range(other.size):
            is_new = find_slot(&self.index, other.index.values[place])[0] == ABSENT
            if is_new and (factor < 0 or other.rows_at(place) == 0):
                continue
            if is_new and not self.make_room():
                raise MemoryError()
            if self.is_closed:
                break
            ours, theirs = self.counts_of(other.index.values[place]), other.counts + 2 * place * n_theirs
            for c in range(n_theirs):
                if target[c] >= 0 and theirs[c]:
                    change_count(ours + target[c], self.n_classes, factor * theirs[c],
                                 theirs[n_theirs + c] if factor > 0 else -theirs[n_theirs + c])
        return self

    def arrays(self) -> tuple:
        """Return copies of the values, of shape (size,), and of their weights and rows, of shape (size, 2, n_classes).
        """
        cdef cnp.ndarray values = new_vector(self.size, cnp.NPY_DOUBLE)
        cdef cnp.ndarray counts = new_matrix(self.size, 2 * self.n_classes)
        memcpy(cnp.PyArray_DATA(values), self.index.values, 8 * self.size)
        memcpy(cnp.PyArray_DATA(counts), self.counts, 16 * self.size * self.n_classes)
        return values, counts.reshape(self.size, 2, self.n_classes)

    def __reduce__(self):
        """Pickle the whole table, for Dask's workers. An estimator's own pickle holds only what `dump` gives it."""
        return table_of, (*self.arrays(), self.most_values, self.is_closed)


def table_of(cnp.ndarray values not None, cnp.ndarray counts not None, Py_ssize_t most_values,
             bint is_closed=False) -> ValueTable:
    """Return the table whose `arrays` those are, with the values in their order. It has room for at least them all."""
    cdef Py_ssize_t place, size = len(values), n_classes = (<object>counts).shape[2]
    cdef ValueTable table = ValueTable(n_classes, max(most_values, size + 1))
    cdef const double* value = doubles(values, size)
    cdef const double* source = doubles(counts, 2 * size * n_classes)
    table.is_closed = is_closed
    while table.room <= size:
        if not table.grow():
            raise MemoryError()
    for place in range(size):
        memcpy(table.counts_of(value[place]), source + 2 * place * n_classes, 16 * n_classes)
    return table


# This is a thread's working space: up to TILE rows of a block's columns.
cdef struct ValueTile:
    int32_t[TILE] codes
    double[TILE] weights
    double[TILE * GROUP] stage
    double[GROUP * TILE] values  # The shape is (GROUP, TILE), so each column is contiguous.


@cython.final
cdef class ValueCounting(TrainingJob):
    """This job adds the rows of each column to its entry of `tables`, which is a `ValueTable` or None.

    Unless `takes_new_values` is set, it counts only the values that a table already has. `totals` is not used. A block
    is GROUP columns, which fill a cache line.
    """

    cdef Dense rows
    cdef tuple owned_tables
    cdef void** tables
    cdef bint takes_new_values

    def __cinit__(self, LabelledRows part, weight, totals, tuple tables not None, bint takes_new_values):
        cdef Dense rows = part.rows
        cdef ValueTable table
        cdef Py_ssize_t j
        self.rows, self.owned_tables, self.takes_new_values = rows, tables, takes_new_values
        self.tables = <void**>self.allocate_zeros(rows.n_cols * sizeof(void*))
        for j in range(rows.n_cols):
            table = tables[j]
            if table is not None and table.n_classes != self.n_classes:
                raise ValueError("expected tables of the same classes")
            self.tables[j] = NULL if table is None else <void*>table
        self.n_blocks, self.work = ceil_div(rows.n_cols, GROUP), 3.0 * rows.n_cols * rows.n_rows
        self.scratch_bytes = sizeof(ValueTile)

    cdef Py_ssize_t do_block(self, Py_ssize_t index, Py_ssize_t slot, double* scratch) noexcept nogil:
        """Count all the rows of the GROUP columns with that index. Return DONE or OUT_OF_MEMORY."""
        cdef Py_ssize_t i, j, n, first = 0, col = index * GROUP, width = min(<Py_ssize_t>GROUP, self.rows.n_cols - col)
        cdef ValueTile* tile = <ValueTile*>scratch
        memset(tile, 0, sizeof(ValueTile))
        while first < self.rows.n_rows:
            n = min(<Py_ssize_t>TILE, self.rows.n_rows - first)
            self.codes.read(self.offset + first, n, tile.codes)
            if self.counts_any(col, width):
                self.rows.copy_transposed(first, n, col, width, tile.stage, tile.values)
            elif col > 0:  # The first block still has the classes' weights to add up.
                break
            for i in range(n):
                tile.weights[i] = self.weight_of(first + i)
                if col == 0:
                    self.total_weight[tile.codes[i]] += tile.weights[i]
            for j in range(width):
                if self.tables[col + j] and not self.count_run(<ValueTable>self.tables[col + j], tile, j, n):
                    return OUT_OF_MEMORY
            first += n
        return DONE

    cdef bint counts_any(self, Py_ssize_t col, Py_ssize_t width) noexcept nogil:
        """Return whether any of those columns has a table that is still open."""
        cdef Py_ssize_t j
        for j in range(col, col + width):
            if self.tables[j] and not (<ValueTable>self.tables[j]).is_closed:
                return True
        return False

    cdef bint count_run(self, ValueTable table, const ValueTile* tile, Py_ssize_t j, Py_ssize_t n) noexcept nogil:
        """Count the n rows of a tile's column j, and return False if memory ran out.

        Bad cells are skipped, since the column's own family refuses them.
        """
        cdef Py_ssize_t i, place
        cdef double value
        cdef double* counts
        for i in range(n):
            if table.is_closed:
                break
            value = tile.values[j * TILE + i]
            if not (fabs(value) <= DBL_MAX and tile.weights[i] > 0):
                continue
            place = find_slot(&table.index, value)[0]
            if place != ABSENT:
                counts = table.counts + 2 * place * table.n_classes + tile.codes[i]
                counts[0] += tile.weights[i]
                counts[table.n_classes] += 1
            elif self.takes_new_values:
                if not table.make_room():
                    return False
                table.count(value, tile.codes[i], tile.weights[i])
        return True
