# This module finds each row's most probable few classes, and their probabilities among all the classes.
#
# It keeps the best scores in a small heap, so that the classes are never all sorted.

cimport cython
cimport numpy as cnp
from libc.stdint cimport uint64_t

from cgnb._runtime cimport loops
from cgnb._runtime.cells cimport UNREAD
from cgnb._runtime.jobs cimport DONE
from cgnb._runtime.memory cimport doubles, free, new_vector
from cgnb._runtime.rows cimport Rows
from cgnb._runtime.scorer cimport NO_WINNER, STACK_DOUBLES, RowJob, Scorer
from cgnb._runtime.term cimport Workspace
from cgnb._runtime.tiles cimport FEW_ROWS, TILE, first_bits

cdef enum:
    STACK_HEAP_SIZE = 32  # A heap of up to this size lies on the stack. It is more than users usually ask for.

# This holds the largest values seen so far, with the worst at the root. Of two equal values, the later one is worse.
cdef struct Heap:
    double* places      # (size,): each value's index in the input
    double* values      # (size,)
    Py_ssize_t count    # how many it holds now
    Py_ssize_t size     # how many it can hold


cdef inline Heap empty_heap(double* memory, Py_ssize_t size) noexcept nogil:
    """Return an empty heap that lives in `memory`, of shape (2, size)."""
    return Heap(memory, memory + size, 0, size)


cdef inline bint is_worse(const Heap* heap, Py_ssize_t i, double value, double place) noexcept nogil:
    """Return whether the heap's item i ranks below the given one."""
    return heap.values[i] < value or (heap.values[i] == value and heap.places[i] > place)


cdef void sift_down(Heap* heap, Py_ssize_t at, double value, double place) noexcept nogil:
    """Replace the item at index `at` with the given one, and move it down to where it belongs."""
    cdef Py_ssize_t child = 2 * at + 1
    while child < heap.count:
        if child + 1 < heap.count:
            child += is_worse(heap, child + 1, heap.values[child], heap.places[child])
        if not is_worse(heap, child, value, place):
            break
        heap.values[at] = heap.values[child]
        heap.places[at] = heap.places[child]
        at, child = child, 2 * child + 1
    heap.values[at] = value
    heap.places[at] = place


cdef inline void push(Heap* heap, double value, Py_ssize_t place) noexcept nogil:
    """Add a value if it is among the largest so far. Calls must come in ascending order of `place`."""
    cdef Py_ssize_t at
    if heap.count < heap.size:
        heap.values[heap.count] = value
        heap.places[heap.count] = place
        heap.count += 1
        if heap.count == heap.size:
            for at in range(heap.size // 2 - 1, -1, -1):
                sift_down(heap, at, heap.values[at], heap.places[at])
    elif value > heap.values[0]:
        sift_down(heap, 0, value, place)


cdef void sort_best_first(Heap* heap) noexcept nogil:
    """Sort the arrays of a full heap in place, from the best item to the worst."""
    cdef double value, place
    while heap.count > 1:
        heap.count -= 1
        value = heap.values[heap.count]
        place = heap.places[heap.count]
        heap.values[heap.count] = heap.values[0]
        heap.places[heap.count] = heap.places[0]
        sift_down(heap, 0, value, place)


cdef list find_largest(const double* values, Py_ssize_t n, Py_ssize_t top):
    """Return the indices of the `top` largest of n values, largest first, and the earlier first in a tie."""
    cdef Py_ssize_t i, size = min(top, n)
    cdef double[2 * STACK_HEAP_SIZE] stack
    if not size:
        return []
    cdef cnp.ndarray memory = new_vector(2 * size, cnp.NPY_DOUBLE) if size > STACK_HEAP_SIZE else None
    cdef Heap heap = empty_heap(&stack[0] if memory is None else doubles(memory, 2 * size), size)
    for i in range(n):
        push(&heap, values[i], i)
    sort_best_first(&heap)
    return [<Py_ssize_t>heap.places[i] for i in range(size)]


cdef void finish_probabilities(Heap* heap, double total) noexcept nogil:
    """Turn a full heap of scores into sorted probabilities. `total` is the sum of exp(score - best) over all classes.
    """
    cdef Py_ssize_t i
    cdef double share = 1 / total
    sort_best_first(heap)
    loops.exponentiate_run(heap.values, heap.size, heap.values[0])
    for i in range(heap.size):
        heap.values[i] *= share


cdef bint rank_row(Scorer scorer, Workspace* work, Heap* heap) noexcept nogil:
    """Fill the heap with the best classes of `work.row` and their probabilities. Return False to refuse the row."""
    cdef Py_ssize_t k, winner = scorer.find_row_winner(work)
    cdef double total = 0
    if winner == NO_WINNER:
        return False
    for k in range(scorer.n_classes):
        push(heap, work.row_scores[k], k)
    loops.exponentiate_run(work.row_scores, scorer.n_classes, work.row_scores[winner])
    for k in range(scorer.n_classes):
        total += work.row_scores[k]
    finish_probabilities(heap, total)
    return True


cpdef list top_of_row(Scorer scorer, x, Py_ssize_t top):
    """Return one row's best classes as (label, probability) pairs, or None to leave the row to the Python layer."""
    cdef double[STACK_DOUBLES] stack
    cdef void* memory = NULL
    cdef Py_ssize_t i
    cdef Workspace work
    if not 0 < top <= scorer.n_classes:
        return None
    cdef cnp.ndarray out = new_vector(2 * top, cnp.NPY_DOUBLE)
    cdef Heap heap = empty_heap(doubles(out, 2 * top), top)
    try:
        if scorer.read_one(x, stack, &memory, &work) == UNREAD or not rank_row(scorer, &work, &heap):
            return None
        return [(scorer.plain_labels[<Py_ssize_t>heap.places[i]], heap.values[i]) for i in range(top)]
    finally:
        free(memory)


@cython.final
cdef class TopClasses(RowJob):
    """This job writes each row's best classes to `out`, from row `offset` on.

    `out` has shape (n_rows, 2, top): a row's class indices, and then their probabilities.
    """

    cdef Scorer scorer
    cdef cnp.ndarray out
    cdef double* target
    cdef Py_ssize_t top

    def __cinit__(self, Scorer scorer not None, Rows rows not None, cnp.ndarray out not None, Py_ssize_t offset):
        scorer.check_rows(rows, out, offset)
        self.scorer = scorer
        self.out = out
        self.top = out.size // (2 * len(out))
        if not 0 < self.top <= scorer.n_classes:
            raise ValueError("expected room for some of the classes")
        self.target = doubles(out, len(out) * 2 * self.top) + offset * 2 * self.top
        cdef double work = scorer.estimate_work(rows) + rows.n_rows * (scorer.n_classes + 30.0 * self.top)
        self.split_rows(rows, work, scorer.tile_bytes + 8 * scorer.padded)

    cdef Py_ssize_t do_rows(self, Py_ssize_t first, Py_ssize_t stop, Py_ssize_t slot, double* scratch) noexcept nogil:
        cdef Py_ssize_t n, outcome = DONE
        cdef Heap heap
        cdef Workspace work
        self.scorer.lay_out_tile(&work, scratch, stop - first)
        while first < stop and outcome == DONE:
            n = 1 if stop - first <= FEW_ROWS else min(<Py_ssize_t>TILE, stop - first)
            if n > 1:
                outcome = self.rank_tile(first, n, &work, <uint64_t*>(scratch + self.scorer.tile_bytes // 8))
            else:
                heap = empty_heap(self.target + first * 2 * self.top, self.top)
                if not self.rows.copy_row(first, &work.row) or not rank_row(self.scorer, &work, &heap):
                    outcome = first
            first += n
        return outcome

    cdef Py_ssize_t rank_tile(self, Py_ssize_t first, Py_ssize_t n, Workspace* work, uint64_t* marks) noexcept nogil:
        """Rank the classes of the n rows from `first` on. Return DONE, or the first refused row.

        The classes are split into `top` groups, and the least of the groups' best scores is the row's floor. At least
        `top` classes reach it, so only those that do are pushed. `marks`, of shape (padded,), gets a bit for each row
        in which a class does.
        """
        cdef double[TILE] best, winners, floors, totals
        cdef Heap[TILE] heaps
        cdef uint64_t marked
        cdef Py_ssize_t i, k
        cdef Py_ssize_t outcome = self.scorer.score_and_check_tile(self.rows, first, n, work, best, winners)
        if outcome != DONE:
            return outcome
        loops.find_floors(work.scores, self.scorer.n_classes, self.top, floors)
        loops.sum_and_mark(work.scores, self.scorer.n_classes, best, floors, totals, marks)
        for i in range(n):
            heaps[i] = empty_heap(self.target + (first + i) * 2 * self.top, self.top)
        for k in range(self.scorer.n_classes):
            i, marked = 0, marks[k] & first_bits(n)
            while marked:
                if not marked & 0xFF:  # None of the next 8 rows has this class among its candidates.
                    i, marked = i + 8, marked >> 8
                    continue
                if marked & 1:
                    push(&heaps[i], work.scores[k * TILE + i], k)
                i, marked = i + 1, marked >> 1
        for i in range(n):
            finish_probabilities(&heaps[i], totals[i])
        return DONE
