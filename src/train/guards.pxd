# The default guards: what is done where a fixed one would decide the answer. docs/method.md gives the rules.

cdef struct Survey:     # of some normal columns
    Py_ssize_t n_classes, width, pitch, stride
    const double* moments   # a class's planes lie `pitch` apart, and `stride` after the last class's
    const double* overall   # each column's variance over all classes. A column with 0 is passed over
    const double* least     # and its least in a class that saw it
    double row_weight

cdef enum Verdict:
    ORDINARY = 0    # the variances stand
    VETOED = 1      # some must be replaced
    SWAMPED = 2     # so too, and each column needs a guard of its own size


# `shared` is the guard that would be added to every column, or 0 if each has its own.
cdef Verdict judge(const Survey* survey, double shared) noexcept nogil
# Fill n_classes x pitch with the variances that replace the classes' own, and with 0 where those stand.
cdef void replace_variances(const Survey* survey, double* out) noexcept nogil
# Whether column j holds both 0 and 1, and nothing else. It reads only the moments.
cdef bint is_flag(const Survey* survey, Py_ssize_t j) noexcept nogil
# The share by which a correlation matrix with that sum of squares is drawn to the identity. 0 unless rows are few.
cpdef double few_rows_shrinkage(double squares, double width, double freedom) noexcept nogil
