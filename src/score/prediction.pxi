# The job that scores a table on all threads.

cdef enum:
    PREDICT_BLOCK_WORK = 20000


cdef inline Py_ssize_t rows_in_block(Py_ssize_t n_rows, double work) noexcept:
    return TILE * (1 + <Py_ssize_t>(PREDICT_BLOCK_WORK * <double>n_rows / (work * TILE + 1)))


@cython.final
cdef class Prediction(Job):
    """Predicts `rows` into `out`, which came from the scorer's `allocate`, from row `offset` on."""

    cdef Scorer scorer
    cdef Rows rows
    cdef Screen screen
    cdef cnp.ndarray out
    cdef char* target
    cdef Output output
    cdef Py_ssize_t block_rows

    def __cinit__(self, Scorer scorer not None, Rows rows not None, Output output, cnp.ndarray out not None,
                  Py_ssize_t offset):
        scorer.check_suits(rows, out, offset)
        self.scorer, self.rows, self.output, self.out = scorer, rows, output, out
        self.target = cnp.PyArray_BYTES(out) + offset * cnp.PyArray_STRIDE(out, 0)
        self.screen = scorer.screen(rows) if output == LABELS else None
        self.work = scorer.work_for(rows) + (0 if output == LABELS else scorer.n_classes * rows.n_rows)
        self.block_rows = rows_in_block(rows.n_rows, self.work)
        self.n_blocks = ceil_div(rows.n_rows, self.block_rows)

    cdef Py_ssize_t block(self, Py_ssize_t index, Py_ssize_t slot) noexcept nogil:
        cdef Py_ssize_t first = index * self.block_rows
        return self.scorer.predict_rows(self.rows, first, min(self.rows.n_rows, first + self.block_rows),
                                        self.screen, self.output, self.target)
