# This declares the arithmetic of the gamma distribution's shape, which gamma.pyx documents.

cpdef double solve_for_shape(double log_ratio) noexcept nogil
cpdef double log_peak(double shape) noexcept nogil
