# This module finds the shape of a gamma distribution. It is compiled because a stream does that after every row.

from libc.math cimport M_PI, fabs, lgamma, log, log1p, sqrt

cdef enum:
    FAR_SHAPE = 20      # From here on, the asymptotic series of digamma is exact to rounding.
    NEWTON_STEPS = 10     # Four steps of Newton's method are enough from the first guess.


cpdef double solve_for_shape(double log_ratio) noexcept nogil:
    """Return the shape for which log(shape) - digamma(shape) equals `log_ratio`, or 1 if that is not above 1e-300.

    The left side is nearly linear in 1 / shape, so Newton's method is applied to that (Minka, 2002).
    """
    cdef double shape, far, r, value, slope, step
    cdef int i, n_shifts
    if not log_ratio > 1e-300:
        return 1
    shape = (3 - log_ratio + sqrt((log_ratio - 3) * (log_ratio - 3) + 24 * log_ratio)) / (12 * log_ratio)
    for _ in range(NEWTON_STEPS):
        n_shifts = FAR_SHAPE - <int>min(shape, <double>FAR_SHAPE)
        far = shape + n_shifts
        r = 1 / (far * far)
        value = 0.5 / far + r * (1 / 12.0 - r * (1 / 120.0 - r * (1 / 252.0 - r * (1 / 240.0 - r / 132))))
        slope = (shape / far) * (shape / far) * (0.5 + (1 / 6.0 - r * (1 / 30.0 - r / 42)) / far)
        for i in range(n_shifts):
            r = 1 / (shape + i)
            value += r
            slope += (shape * r) * (shape * r)
        if n_shifts:
            value -= log1p(n_shifts / shape)
            slope -= n_shifts * shape / far
        step = shape * (log_ratio - value) / slope
        shape /= 1 + step
        if fabs(step) < 1e-8:  # The error after a step is about the square of the step.
            break
    return shape


cpdef double log_peak(double shape) noexcept nogil:
    """Return shape log(shape) - shape - lgamma(shape), by Stirling's series where those would cancel."""
    if shape > 1e4:
        return log(shape / (2 * M_PI)) / 2 - 1 / (12 * shape)
    return shape * log(shape) - shape - lgamma(shape)
