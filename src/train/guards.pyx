# The default guards: what is done where a fixed one would decide the answer. docs/method.md gives the rules.
#
# A threshold on rows lies just off a round number, so that batching, which changes the rounding, cannot cross it.

cimport numpy as cnp
from libc.math cimport fabs, rint, sqrt

from cgnb._runtime.layouts cimport COUNT, MEAN, PLANES, REST, TOLERANCE, VARIANCE
from cgnb._runtime.memory cimport doubles

cdef double HARMLESS = 0.01         # a shared guard below this share of a variance cannot swamp it
cdef double SUMMED_LOSS = 0.2       # it swamps the columns if it takes this share of their summed separation,
cdef double COLUMN_LOSS = 0.3       # or this much of one column's
cdef double OUTVOTING = 2           # the summed separation that it takes to outvote one true constant
cdef double CHANCE_ROWS = 10.00001  # a class is constant by chance if fewer of its rows were expected to differ
cdef double FEW_ROWS = 9.99999      # among measurements, only a class with fewer rows can be constant by chance,
cdef double SMALL_SHARE = 0.2499999  # or one with less than this share of them all
cdef double LEAST_SHARE = 1.0 / 3   # of the other classes' variance, for a constant class in a column of two values
cdef double WHOLE_VARIANCE = 1.0 / 12   # of a value that is spread evenly over the numbers that round to it
cdef double LARGEST_WHOLE = 1e9     # beyond this, a sum that comes from moments cannot be seen to be whole

cdef struct Column:
    const double* moments   # of the first class
    double anchor, shift    # the overall mean is their sum
    double count
    double variance         # overall
    double usual            # within the classes in which it varies

cdef enum Constancy:
    STANDS = 0      # the class varies, or stays at one value where the others' measurements would never meet it
    BY_CHANCE = 1
    TRULY = 2       # at a value that the other classes' rows may well have too


cdef inline double moment(const Survey* survey, const Column* column, Py_ssize_t k, int plane) noexcept nogil:
    return column.moments[k * survey.stride + plane * survey.pitch]


cdef inline double gap_of(const Survey* survey, const Column* column, Py_ssize_t k) noexcept nogil:
    """From the overall mean to class k's."""
    return (moment(survey, column, k, MEAN) - column.anchor) + moment(survey, column, k, REST) - column.shift


cdef Column column_of(const Survey* survey, Py_ssize_t j) noexcept nogil:
    cdef Column column = Column(survey.moments + j, 0, 0, 0, survey.overall[j], 0)
    cdef double count, varying = 0, shift = 0
    cdef Py_ssize_t k
    for k in range(survey.n_classes):
        count = moment(survey, &column, k, COUNT)
        column.count += count
        varying += count if moment(survey, &column, k, VARIANCE) else 0
        column.anchor = moment(survey, &column, k, MEAN) if count else column.anchor
    for k in range(survey.n_classes):
        count = moment(survey, &column, k, COUNT)
        if count:
            shift += count / column.count * gap_of(survey, &column, k)
            column.usual += count / varying * moment(survey, &column, k, VARIANCE) if varying else 0
    column.shift = shift
    return column


cdef double separation(const Survey* survey, const Column* column, double guard) noexcept nogil:
    """From 0, if the classes have one mean and one variance, to 1. A constant class counts with the usual variance."""
    cdef double share, variance, deviation = 0, overall = column.variance + guard
    cdef Py_ssize_t k
    for k in range(survey.n_classes):
        share, variance = moment(survey, column, k, COUNT) / column.count, moment(survey, column, k, VARIANCE)
        deviation += share * sqrt((variance or column.usual) + guard)
        overall += 0 if variance else share * column.usual
    return 1 - deviation * deviation / overall


# What the moments show of a column's values


cdef inline bint is_whole(double x) noexcept nogil:
    return x < LARGEST_WHOLE and fabs(x - rint(x)) <= 1e-6 + 1e-11 * x


cdef bint is_flag(const Survey* survey, Py_ssize_t j) noexcept nogil:
    """Only for 0 and 1 is the variance mean (1 - mean) in every class."""
    cdef const double* planes
    cdef double ones, zeros, variance
    cdef bint any_ones = False, any_zeros = False
    cdef Py_ssize_t k
    for k in range(survey.n_classes):
        planes = survey.moments + k * survey.stride + j
        ones, variance = planes[MEAN * survey.pitch], planes[VARIANCE * survey.pitch]
        zeros = (1 - ones) - planes[REST * survey.pitch]
        if planes[COUNT]:
            if not fabs(variance - ones * zeros) <= TOLERANCE * variance:
                return False
            any_ones, any_zeros = any_ones or ones > 0, any_zeros or zeros > 0
    return any_ones and any_zeros


def find_flags(cnp.ndarray moments) -> list[bool]:
    """Whether each column holds both 0 and 1, and nothing else."""
    cdef Py_ssize_t n_classes = len(moments), width = cnp.PyArray_DIM(moments, 2)
    cdef Survey survey = Survey(n_classes, width, width, PLANES * width, doubles(moments, n_classes * PLANES * width),
                                NULL, NULL, 1)
    return [is_flag(&survey, j) for j in range(width)]


cdef bint has_two_values(const Survey* survey, const Column* column) noexcept nogil:
    """One pair of values gives both the overall moments and a class's. Only by design do whole rows then hold each."""
    cdef Py_ssize_t k, furthest = 0
    cdef double gap = 0
    if is_flag(survey, column.moments - survey.moments):  # which shows with any weights
        return True
    for k in range(survey.n_classes):
        if moment(survey, column, k, COUNT) and fabs(gap_of(survey, column, k)) > fabs(gap):
            furthest, gap = k, gap_of(survey, column, k)
    # In deviations from the mean, and with the sign that makes the rarer value positive, the two multiply to -1.
    gap /= sqrt(column.variance)
    cdef double both = (gap * gap + moment(survey, column, furthest, VARIANCE) / column.variance - 1) / gap
    cdef double rarer = (fabs(both) + sqrt(both * both + 4)) / 2, share = 1 / (1 + rarer * rarer)
    cdef double own_share = share * (1 + rarer * (gap if both > 0 else -gap))
    cdef double rows = share * column.count / survey.row_weight
    cdef double own_rows = own_share * moment(survey, column, furthest, COUNT) / survey.row_weight
    return rows > 0.5 and is_whole(rows) and is_whole(own_rows)


cdef double expected_to_differ(const Survey* survey, const Column* column, Py_ssize_t k) noexcept nogil:
    """How many of a constant class's further rows would, at least, if it were like the others (Cauchy-Schwarz)."""
    cdef double squared = (gap_of(survey, column, k) / sqrt(column.variance)) ** 2
    return (moment(survey, column, k, COUNT) / survey.row_weight - 1) * squared / (1 + squared)


cdef Constancy constancy(const Survey* survey, const Column* column, Py_ssize_t k, bint two_values) noexcept nogil:
    cdef double count = moment(survey, column, k, COUNT)
    if not count or moment(survey, column, k, VARIANCE) or not column.usual:
        return STANDS
    cdef double squares = (column.variance + gap_of(survey, column, k) ** 2) * (column.count / survey.row_weight)
    cdef bint stepped = two_values or squares > 0.5 and is_whole(squares)
    if expected_to_differ(survey, column, k) >= CHANCE_ROWS:
        return TRULY if stepped else STANDS
    cdef bint small = count < FEW_ROWS * survey.row_weight or count < SMALL_SHARE * column.count
    return BY_CHANCE if stepped or small else STANDS


# Normal columns


cdef Verdict judge(const Survey* survey, double shared) noexcept nogil:
    cdef Py_ssize_t j, k, n_true = 0
    cdef double loss, summed_loss = 0, summed = 0
    cdef bint two_values, by_chance = False
    cdef Constancy found
    cdef Column column
    for j in range(survey.width):
        if not survey.overall[j] or survey.least[j] * HARMLESS > shared:
            continue
        column = column_of(survey, j)
        if shared and (survey.least[j] or column.usual * HARMLESS <= shared):
            loss = separation(survey, &column, 0) - separation(survey, &column, shared)
            if loss > COLUMN_LOSS:
                return SWAMPED
            summed_loss += loss
        if not survey.least[j] and not by_chance:
            two_values = has_two_values(survey, &column)
            for k in range(survey.n_classes):
                found = constancy(survey, &column, k, two_values)
                by_chance, n_true = by_chance or found == BY_CHANCE, n_true + (found == TRULY)
    if not shared:
        return VETOED if by_chance or n_true else ORDINARY
    cdef double enough = max(summed_loss / SUMMED_LOSS, 0 if by_chance else OUTVOTING * n_true)
    for j in range(survey.width):
        if summed >= enough:
            break
        if survey.overall[j]:
            column = column_of(survey, j)
            summed += separation(survey, &column, 0)
    if summed_loss > SUMMED_LOSS * summed > 0:
        return SWAMPED
    return VETOED if by_chance or summed < OUTVOTING * n_true else ORDINARY


cdef void replace_variances(const Survey* survey, double* out) noexcept nogil:
    cdef Py_ssize_t j, k
    cdef bint two_values
    cdef Column column
    for j in range(survey.width):
        column = column_of(survey, j)
        two_values = column.variance and has_two_values(survey, &column)
        for k in range(survey.n_classes):
            out[k * survey.pitch + j] = replacement(survey, &column, k, two_values) if column.variance else 0


cdef double replacement(const Survey* survey, const Column* column, Py_ssize_t k, bint two_values) noexcept nogil:
    cdef Constancy found = constancy(survey, column, k, two_values)
    if found == STANDS:  # with two values, a class's variance says only what its mean does
        return column.usual if two_values and moment(survey, column, k, VARIANCE) else 0
    if two_values:
        return column.usual * max(CHANCE_ROWS / (CHANCE_ROWS + max(expected_to_differ(survey, column, k), 0)),
                                  LEAST_SHARE)
    return column.usual if found == BY_CHANCE else min(column.usual, WHOLE_VARIANCE)


# Covariances


cpdef double few_rows_shrinkage(double squares, double width, double freedom) noexcept nogil:
    """Chen, Wiesel, Eldar and Hero's oracle approximation (2010). It fades out from 2 to 2.5 rows for each column."""
    if width < 2 or squares <= width:
        return 0
    freedom = max(freedom, 1)
    cdef double share = ((1 - 2 / width) * squares + width * width) / ((freedom + 1 - 2 / width) * (squares - width))
    cdef double fading = 5 - 2 * freedom / (width - 1)
    return min(share, 1) * min(fading, 1) if fading > TOLERANCE else 0
