# This declares the guards, which keep a variance that is too small from deciding the answer. guards.pyx documents them.

from cgnb._runtime.layouts cimport Findings, MomentTable


cdef Findings examine_columns(const MomentTable* table, double shared, double* scratch) noexcept nogil
cdef void scale_smoothing(const MomentTable* table, double amount, double largest, double swamping,
                          double* added) noexcept nogil
cpdef double few_rows_shrinkage(double squares, double width, double freedom) noexcept nogil
