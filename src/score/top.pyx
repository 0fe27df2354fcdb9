# Each row's best few classes, with the probabilities that all the classes give them.

cimport cython
cimport numpy as cnp
from libc.stdint cimport uint64_t

from cgnb._runtime cimport loops
from cgnb._runtime.cells cimport UNREAD
from cgnb._runtime.jobs cimport DONE
from cgnb._runtime.memory cimport doubles, free, new_vector
from cgnb._runtime.rows cimport Rows
from cgnb._runtime.scorer cimport NO_WINNER, STACK_DOUBLES, RowJob, Scorer
from cgnb._runtime.term cimport Work
from cgnb._runtime.tiles cimport FEW_ROWS, TILE, first_bits

cdef enum:
    FEW_ITEMS = 32  # a heap of so few lies on the stack

cdef struct Heap:   # the largest values that were offered, with the worst at the root. Of equals the later is worse
    double* places
    double* values
    Py_ssize_t count
    Py_ssize_t size


cdef inline Heap heap_in(double* memory, Py_ssize_t size) noexcept nogil:
    return Heap(memory, memory + size, 0, size)


cdef inline bint is_worse(const Heap* heap, Py_ssize_t i, double value, double place) noexcept nogil:
    return heap.values[i] < value or (heap.values[i] == value and heap.places[i] > place)


cdef void sink(Heap* heap, Py_ssize_t at, double value, double place) noexcept nogil:
    """Put an item in place of the one there, and move it down to where it belongs."""
    cdef Py_ssize_t child = 2 * at + 1
    while child < heap.count:
        child += child + 1 < heap.count and is_worse(heap, child + 1, heap.values[child], heap.places[child])
        if not is_worse(heap, child, value, place):
            break
        heap.values[at], heap.places[at] = heap.values[child], heap.places[child]
        at, child = child, 2 * child + 1
    heap.values[at], heap.places[at] = value, place


cdef inline void offer(Heap* heap, double value, Py_ssize_t place) noexcept nogil:
    """Places come in ascending order."""
    cdef Py_ssize_t at
    if heap.count < heap.size:
        heap.values[heap.count], heap.places[heap.count] = value, place
        heap.count += 1
        if heap.count == heap.size:
            for at in range(heap.size // 2 - 1, -1, -1):
                sink(heap, at, heap.values[at], heap.places[at])
    elif value > heap.values[0]:
        sink(heap, 0, value, place)


cdef void sort_best_first(Heap* heap) noexcept nogil:
    """Of a full heap."""
    cdef double value, place
    while heap.count > 1:
        heap.count -= 1
        value, place = heap.values[heap.count], heap.places[heap.count]
        heap.values[heap.count], heap.places[heap.count] = heap.values[0], heap.places[0]
        sink(heap, 0, value, place)


cdef list largest(const double* values, Py_ssize_t n, Py_ssize_t top):
    cdef Py_ssize_t i, size = min(top, n)
    cdef double[2 * FEW_ITEMS] stack
    if not size:
        return []
    cdef cnp.ndarray memory = new_vector(2 * size, cnp.NPY_DOUBLE) if size > FEW_ITEMS else None
    cdef Heap heap = heap_in(&stack[0] if memory is None else doubles(memory, 2 * size), size)
    for i in range(n):
        offer(&heap, values[i], i)
    sort_best_first(&heap)
    return [<Py_ssize_t>heap.places[i] for i in range(size)]


cdef void finish(Heap* heap, double total) noexcept nogil:
    """From a full heap of scores to probabilities, best first. `total` sums every class's exp(score - best)."""
    cdef Py_ssize_t i
    cdef double share = 1 / total
    sort_best_first(heap)
    loops.exponentiate_run(heap.values, heap.size, heap.values[0])
    for i in range(heap.size):
        heap.values[i] *= share


cdef bint rank_row(Scorer scorer, Work* work, Heap* heap) noexcept nogil:
    """False refuses the row."""
    cdef Py_ssize_t k, winner = scorer.row_winner(work)
    cdef double total = 0
    if winner == NO_WINNER:
        return False
    for k in range(scorer.n_classes):
        offer(heap, work.row_scores[k], k)
    loops.exponentiate_run(work.row_scores, scorer.n_classes, work.row_scores[winner])
    for k in range(scorer.n_classes):
        total += work.row_scores[k]
    finish(heap, total)
    return True


cpdef list top_of_row(Scorer scorer, x, Py_ssize_t top):
    cdef double[STACK_DOUBLES] stack
    cdef void* memory = NULL
    cdef Py_ssize_t i
    cdef Work work
    if not 0 < top <= scorer.n_classes:
        return None
    cdef cnp.ndarray out = new_vector(2 * top, cnp.NPY_DOUBLE)
    cdef Heap heap = heap_in(doubles(out, 2 * top), top)
    try:
        if scorer.read_one(x, stack, &memory, &work) == UNREAD or not rank_row(scorer, &work, &heap):
            return None
        return [(scorer.plain_labels[<Py_ssize_t>heap.places[i]], heap.values[i]) for i in range(top)]
    finally:
        free(memory)


@cython.final
cdef class TopClasses(RowJob):
    """Writes `out` from row `offset` on. It is rows x 2 x top: class numbers, and then their probabilities."""

    cdef Scorer scorer
    cdef cnp.ndarray out
    cdef double* target
    cdef Py_ssize_t top

    def __cinit__(self, Scorer scorer not None, Rows rows not None, cnp.ndarray out not None, Py_ssize_t offset):
        scorer.check_suits(rows, out, offset)
        self.scorer, self.out, self.top = scorer, out, out.size // (2 * len(out))
        if not 0 < self.top <= scorer.n_classes:
            raise ValueError("expected room for some of the classes")
        self.target = doubles(out, len(out) * 2 * self.top) + offset * 2 * self.top
        cdef double work = scorer.work_for(rows) + rows.n_rows * (scorer.n_classes + 30.0 * self.top)
        self.cut(rows, work, scorer.tile_bytes + 8 * scorer.padded)

    cdef Py_ssize_t do_rows(self, Py_ssize_t first, Py_ssize_t stop, Py_ssize_t slot, double* scratch) noexcept nogil:
        cdef Py_ssize_t n, outcome = DONE
        cdef Heap heap
        cdef Work work
        self.scorer.equip(&work, scratch, stop - first)
        while first < stop and outcome == DONE:
            n = 1 if stop - first <= FEW_ROWS else min(<Py_ssize_t>TILE, stop - first)
            if n > 1:
                outcome = self.rank_tile(first, n, &work, <uint64_t*>(scratch + self.scorer.tile_bytes // 8))
            else:
                heap = heap_in(self.target + first * 2 * self.top, self.top)
                if not self.rows.row(first, &work.row) or not rank_row(self.scorer, &work, &heap):
                    outcome = first
            first += n
        return outcome

    cdef Py_ssize_t rank_tile(self, Py_ssize_t first, Py_ssize_t n, Work* work, uint64_t* marks) noexcept nogil:
        """The best of any `top` groups of classes are that many, so no class below the least of them is offered."""
        cdef double[TILE] best, winners, floors, totals
        cdef Heap[TILE] heaps
        cdef uint64_t marked
        cdef Py_ssize_t i, k, outcome = self.scorer.settle_tile(self.rows, first, n, work, best, winners)
        if outcome != DONE:
            return outcome
        loops.find_floors(work.scores, self.scorer.n_classes, self.top, floors)
        loops.sum_and_mark(work.scores, self.scorer.n_classes, best, floors, totals, marks)
        for i in range(n):
            heaps[i] = heap_in(self.target + (first + i) * 2 * self.top, self.top)
        for k in range(self.scorer.n_classes):
            i, marked = 0, marks[k] & first_bits(n)
            while marked:
                if not marked & 0xFF:
                    i, marked = i + 8, marked >> 8
                    continue
                if marked & 1:
                    offer(&heaps[i], work.scores[k * TILE + i], k)
                i, marked = i + 1, marked >> 1
        for i in range(n):
            finish(&heaps[i], totals[i])
        return DONE
