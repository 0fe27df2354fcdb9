# What a cell passes through before a term sees it. cgnb/_terms/transforms.py says what each one means.
#
# A gap stays NaN. A value outside the transform's domain becomes infinity, which every form of term refuses.

cdef enum TransformKind:
    IDENTITY
    LOGARITHM
    BOX_COX
    THRESHOLD
    SHARE
    FLAG
    WHOLE_COUNT

cdef dict TRANSFORM_KINDS = {
    "identity": IDENTITY, "log": LOGARITHM, "box-cox": BOX_COX, "threshold": THRESHOLD, "share": SHARE, "flag": FLAG,
    "count": WHOLE_COUNT,
}

cdef struct Transform:
    TransformKind kind
    double parameter
    double centre


cdef Transform transform_of(transform) except *:
    return Transform(TRANSFORM_KINDS[transform.name], transform.parameter, transform.centre)


cdef inline double log_ratio(double x, double scale) noexcept nogil:
    if scale / 2 < x < 2 * scale:
        return log1p((x - scale) / scale)
    return log(x) if scale == 1 else log(x) - log(scale)


cdef inline double transformed(double x, Transform transform) noexcept nogil:
    if transform.kind == IDENTITY or not fabs(x) <= DBL_MAX:
        return x
    if transform.kind == THRESHOLD:
        return x > transform.parameter
    if transform.kind == SHARE:
        return x if -DBL_MIN < x <= 1 else INFINITY
    if transform.kind == FLAG:
        return x if x == 0 or x == 1 else INFINITY
    if transform.kind == WHOLE_COUNT:
        return x if 0 <= x <= 2.0 ** 53 and x == floor(x) else INFINITY
    if x <= 0:
        return INFINITY
    if transform.kind == LOGARITHM:
        return log_ratio(x, transform.parameter)
    if transform.parameter == 0:
        return log(x) - transform.centre
    return expm1(transform.parameter * (log(x) - transform.centre)) / transform.parameter


cdef inline void transform_run(double* values, Py_ssize_t n, Transform transform) noexcept nogil:
    cdef Py_ssize_t i
    if transform.kind == THRESHOLD:  # on its own, so that the compiler vectorises it
        for i in range(n):
            values[i] = (1.0 if values[i] > transform.parameter else 0.0) if fabs(values[i]) <= DBL_MAX else values[i]
    elif transform.kind != IDENTITY:
        for i in range(n):
            values[i] = transformed(values[i], transform)


cdef inline bint has_measure(Transform transform) noexcept nogil:
    return transform.kind == LOGARITHM or transform.kind == BOX_COX or transform.kind == WHOLE_COUNT


cdef inline double log_measure(double x, Transform transform) noexcept nogil:
    """What makes a term's score a density of x itself: the log of the transform's slope, or of 1 / x! for a count."""
    if x != x or not has_measure(transform):
        return 0
    if transform.kind == WHOLE_COUNT:
        return -lgamma(x + 1)
    if transform.kind == LOGARITHM:
        return -log(x)
    return transform.parameter * (log(x) - transform.centre) - log(x)
