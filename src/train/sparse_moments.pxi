# Moments of a sparse table. The stored entries are summed, and the zeros merged in afterwards.

cdef enum:
    STORED = PLANES     # a fifth plane: the weight of the stored entries, gaps included


@cython.final
cdef class SparseMoments(SparseTraining):
    """Takes the arguments of DenseMoments."""

    cdef double unit
    cdef bint gaps

    def __cinit__(self, rows, codes, weights, offset, weight, cnp.ndarray moments, double unit, bint gaps):
        self.unit, self.gaps = unit, gaps
        self.total = doubles(moments, self.n_classes * PLANES * self.rows.n_cols)

    cdef Py_ssize_t block(self, Py_ssize_t k, Py_ssize_t slot) noexcept nogil:
        cdef Py_ssize_t passes, width = self.rows.n_cols, pitch = round_up(width, LANES)
        cdef double* sums = <double*>malloc(pitch * (8 * (PLANES + 1) + 12))
        cdef double weight = 0
        cdef Row row
        if sums == NULL:
            return OUT_OF_MEMORY
        row.values = sums + (PLANES + 1) * pitch
        row.columns = <int32_t*>(row.values + pitch)
        fill(sums + SHIFT * pitch, NAN, pitch)
        for passes in range(MAX_PASSES):
            weight = self.add_rows(k, sums, pitch, &row)
            if weight < 0 or not recentre(sums, width, pitch):
                break
        cdef bint valid = weight >= 0 and finish_sums(sums, width, pitch, self.unit)
        if valid:
            self.add_zeros(sums, pitch, weight)
            valid = merge_class(self.total + k * PLANES * width, width, sums, pitch, width)
            self.total_weight[k] += weight * self.unit
        free(sums)
        return DONE if valid else 0

    cdef double add_rows(self, Py_ssize_t k, double* sums, Py_ssize_t pitch, Row* row) noexcept nogil:
        """Returns the class's weight, or -1 at a bad row."""
        cdef Py_ssize_t place, e
        cdef double weight, class_weight = 0, deviation
        cdef double* at
        fill(sums + COUNT * pitch, 0, pitch)
        fill(sums + SUM * pitch, 0, 3 * pitch)
        for place in range(self.starts[k], self.starts[k + 1]):
            if not self.member(place, row) or not acceptable(row.values, row.count, self.gaps):
                return -1
            weight = self.weight_of(self.order[place]) / self.unit
            class_weight += weight
            if weight == 0:
                continue
            for e in range(row.count):
                at = sums + row.columns[e]
                at[STORED * pitch] += weight
                if row.values[e] == row.values[e]:
                    if at[SHIFT * pitch] != at[SHIFT * pitch]:
                        at[SHIFT * pitch] = row.values[e]
                    deviation = row.values[e] - at[SHIFT * pitch]
                    at[COUNT * pitch] += weight
                    at[SUM * pitch] += weight * deviation
                    at[SQUARES * pitch] += weight * deviation * deviation
        return class_weight

    cdef void add_zeros(self, double* moments, Py_ssize_t pitch, double weight) noexcept nogil:
        """A full column has none: its weight was added in the same order as the class's."""
        cdef Moments zeros = no_moments()
        cdef Py_ssize_t v
        cdef double* at
        for v in range(pitch // LANES):
            at = moments + v * LANES
            zeros.count = v_mul(v_max(v_set(0), v_sub(v_set(weight), v_load(at + STORED * pitch))), v_set(self.unit))
            store_moments(at, pitch, LANES, merged(load_moments(at, pitch, LANES), zeros))
