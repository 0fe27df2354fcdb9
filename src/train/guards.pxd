# This declares the guards, which keep a variance that is too small from deciding the answer. guards.pyx documents them.

from cgnb._runtime.layouts cimport MomentTable

# The guards find these facts about all the columns together. Each number is a degree from 0 to 1.
cdef struct Findings:
    bint needs_floors       # If this is false, no class's variance is below its floor.
    double sparsity         # Several columns hold one value in most rows.
    double strength         # The columns with no constant class tell the classes apart by themselves.
    double outvoting        # The other columns are strong enough to overrule those in which a class is constant.
    double swamping         # The smoothing that the columns share would hide what separates the classes.


cdef Findings examine_columns(const MomentTable* table, double shared, double* scratch) noexcept nogil
cdef void scale_smoothing(const MomentTable* table, double amount, double largest, double swamping,
                          double* added) noexcept nogil
cpdef double few_rows_shrinkage(double squares, double width, double freedom) noexcept nogil
