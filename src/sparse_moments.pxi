# Moments of a sparse table. The stored entries are summed, and the zeros merged in afterwards.

cdef struct SparseSums:
    double stored    # weight of the stored entries, gaps included
    double count     # and of the observed ones
    double shift
    double total
    double squares


@cython.final
cdef class SparseMoments(SparseTraining):
    """Takes the arguments of DenseMoments."""

    cdef double unit
    cdef bint gaps

    def __cinit__(self, rows, codes, weights, offset, weight, cnp.ndarray cells, double unit, bint gaps):
        self.unit, self.gaps = unit, gaps
        self.total = doubles(cells, self.n_classes * PLANES * self.rows.n_cols)

    cdef Py_ssize_t block(self, Py_ssize_t k, Py_ssize_t slot) noexcept nogil:
        cdef Py_ssize_t j, width = self.rows.n_cols
        cdef SparseSums* sums = <SparseSums*>malloc(width * (sizeof(SparseSums) + 12))
        cdef Row row
        cdef double weight = 0
        cdef bint moved
        cdef int passes
        if sums == NULL:
            return OUT_OF_MEMORY
        row.values = <double*>(sums + width)
        row.columns = <int32_t*>(row.values + width)
        for j in range(width):
            sums[j].shift = NAN
        for passes in range(MAX_PASSES):
            weight, moved = self.add_rows(k, sums, &row), False
            for j in range(width):
                if cancels(sums[j].count, sums[j].total, sums[j].squares):
                    sums[j].shift += sums[j].total / sums[j].count
                    moved = True
            if weight < 0 or not moved:
                break
        cdef bint valid = weight >= 0 and self.finish(k, sums, weight)
        free(sums)
        return DONE if valid else 0

    cdef double add_rows(self, Py_ssize_t k, SparseSums* sums, Row* row) noexcept nogil:
        """Returns the class's weight, or -1 at a bad row."""
        cdef Py_ssize_t place, e
        cdef double weight, class_weight = 0, deviation
        cdef SparseSums* at
        for e in range(self.rows.n_cols):
            sums[e] = SparseSums(0, 0, sums[e].shift, 0, 0)
        for place in range(self.starts[k], self.starts[k + 1]):
            if not self.member(place, row) or not acceptable(row.values, row.count, self.gaps):
                return -1
            weight = self.weight_of(self.order[place]) / self.unit
            class_weight += weight
            for e in range(row.count if weight else 0):
                at = sums + row.columns[e]
                at.stored += weight
                if row.values[e] == row.values[e]:
                    if at.shift != at.shift:
                        at.shift = row.values[e]
                    deviation = row.values[e] - at.shift
                    at.count += weight
                    at.total += weight * deviation
                    at.squares += weight * deviation * deviation
        return class_weight

    cdef bint finish(self, Py_ssize_t k, const SparseSums* sums, double weight) noexcept nogil:
        """Merge in the zeros. A full column has none: its weight was added in the same order as the class's."""
        cdef Py_ssize_t j, width = self.rows.n_cols
        cdef double* into = self.total + k * PLANES * width
        cdef Cell stored, zeros
        for j in range(width):
            if not sums[j].squares <= DBL_MAX:
                return False
            stored = summed(sums[j].count, sums[j].shift, sums[j].total, sums[j].squares, self.unit)
            zeros = Cell(max(0.0, weight - sums[j].stored) * self.unit, 0, 0, 0)
            put_cell(into + j, width, merged(get_cell(into + j, width), merged(stored, zeros)))
        self.total_weight[k] += weight * self.unit
        return True
