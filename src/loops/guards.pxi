# The floors that the default guards put under the classes' variances, a vector of columns at a time.
#
# docs/method.md gives the rules. Every condition holds to a degree from 0 to 1, which follows the moments without a
# jump, so neither one more row nor another order of the rows can switch a guard on or off. The bounds with no other
# reason given were chosen on the sets of docs/which-model.md and on the made-up columns of tests/test_guards.py.

# A class is nearly constant in a column below these ratios of its variance to the other classes'.
cdef Range VARIANCE_RATIO = Range(0.01, 0.1)
# Even in a sparse table, a class that is not constant keeps a variance below these ratios: it is a real difference.
cdef Range REAL_RATIO = Range(0.01, 0.03)
# A constant class's spread must also be no more than this many of the others' unusual rows would give it.
cdef Range UNUSUAL_ROWS = Range(0.1, 2)
# A narrow class away from 0 keeps a spread that is far less than one unusual row would give, and is above rounding.
cdef Range TRACE_OF_A_ROW = Range(0.001, 0.03)
cdef Range ABOVE_ROUNDING = Range(1e-16, 1e-12)
cdef Range CLASS_FROM_ZERO = Range(1, 3)        # A class that is mostly 0 has a squared mean below its variance.
cdef Range COLUMN_FROM_ZERO = Range(0.5, 1)     # A standardised column's mean is nearer to 0 than this many offsets.
# Noise about a class's value gives a chi-square with one degree of freedom, which exceeds these 5% and 1.4% of times.
cdef Range BEYOND_CHANCE = Range(4, 6)
# Rows that differ from a value in one direction give a chi-square of 1 or more, or 1/2 under two balanced weights.
cdef Range ONE_SIDED = Range(0.25, 0.45)
# One row that differs gives a chi-square of just over 1. Noise falls between these ranges about once in 100 times.
cdef Range UP_TO_ONE_ROW = Range(0.98, 0.995)
cdef Range PAST_ONE_ROW = Range(1.015, 1.04)
# Where a column is centred, or a class is at 0, the column's mean is within one offset of 0.
cdef Range AMOUNT_FROM_ZERO = Range(1, 2)
# A column has two values if its classes' variances are within these shares of what two values would give.
cdef Range TWO_VALUES_ERROR = Range(0.1, 0.3)
# A veto by a class with less than this share of the rows costs far more, when wrong, than it gains when right.
cdef Range CLASS_SHARE = Range(0.1, 0.2)
cdef Range TINY_CLASS = Range(5, 10)              # Fewer rows than this can be alike by chance.
cdef Range DISTANCE = Range(0.1, 0.3)           # This far from the others, a class has a value that many of them lack.
cdef Range FAR_OFF = Range(30, 100)             # This far from them, a column separates a class at any variance.
# The floor is half the others' variance once this many rows confirm that a class is constant, and never under a third.
cdef double CONFIRMING_ROWS = 50
cdef double LEAST_FLOOR = 1.0 / 3
cdef double ABOVE_FLOOR = 4                     # From here, the floor for few rows is below VARIANCE_RATIO.high.
cdef double NEARLY_ALL = 1.02                   # Up to a distance of 0.01, a column then has the floor of a flag.
cdef double FARTHEST = 1e100                    # Distances are cut here, so that their products stay finite.

# This summarises a vector of columns over all the classes.
cdef struct ColumnSummary:
    Py_ssize_t first        # This is the first column's place.
    vec anchor, shift       # The overall mean is their sum.
    vec rows
    vec freedom             # These are degrees of freedom: the rows less one for each class.
    vec within              # This is the mean of the classes' variances, weighted by their freedom.
    vec pooled              # This is `within`, but not less than so few rows can be trusted to show.
    vec is_flag             # This is 1 for a column of 0 and 1, and otherwise 0.

# This compares one class with all the other classes, in a vector of columns.
cdef struct Contrast:
    vec rows, freedom, variance
    vec others              # This is the other classes' pooled variance.
    vec offset              # This is their mean less the class's.
    vec distance            # This is the squared offset over `others`.
    vec nearness            # This is about the square of the largest share of their rows that can have its value.
    vec chi_square          # This tests whether their mean is the class's value.
    vec expected            # This many rows confirm that the class is unlike the others, if it is constant.
    vec constancy           # This is the degree to which the class is nearly constant.
    vec narrowness          # This is the degree to which the little spread that it has looks like a true one.


# Degrees


cdef inline vec lesser(vec a, vec b) noexcept nogil:
    return v_select(v_lt(a, b), a, b)


cdef inline vec one_less(vec x) noexcept nogil:
    return v_sub(v_set(1), x)


cdef inline vec degrees(vec x, Range bounds) noexcept nogil:
    """Return 0 up to the low bound and for NaN, 1 from the high bound, and a straight line between them."""
    cdef vec line = v_mul(v_sub(x, v_set(bounds.low)), v_set(1 / (bounds.high - bounds.low)))
    return v_keep(positive(line), lesser(line, v_set(1)))


cdef inline vec log_degrees(vec x, Range bounds) noexcept nogil:
    """Return what `degrees` would on the scale of logarithms."""
    cdef vec beyond = v_keep(v_lt(v_set(bounds.low), x), v_set(1))
    cdef mask between = positive(v_keep(v_lt(x, v_set(bounds.high)), beyond))
    if not v_bits(between):
        return beyond
    cdef vec logs = logarithm(v_select(between, v_mul(x, v_set(1 / bounds.low)), v_set(1)))
    return v_select(between, v_div(logs, logarithm(v_set(bounds.high / bounds.low))), beyond)


cdef inline vec raise_towards(vec variance, vec target, vec share) noexcept nogil:
    """Return the variance, raised by that share of the way to the target in logarithms, which is how scores move."""
    share = v_keep(v_lt(variance, target), share)
    cdef mask partly = positive(v_mul(share, one_less(share)))
    cdef vec ratio, factor
    if v_bits(partly):
        ratio = v_select(partly, v_max(v_div(variance, target), v_set(2.0 ** -1000)), v_set(1))
        factor = v_mul(one_less(share), logarithm(ratio))
        exponentiate(&factor, 1)
        target = v_mul(target, factor)
    return v_select(positive(share), target, variance)


# What the moments show


cdef inline Moments class_moments(const MomentTable* table, Py_ssize_t k, Py_ssize_t j) noexcept nogil:
    """Return class k's moments in the columns from j on, with the weight counted in rows."""
    cdef Moments own = load_moments(table.moments + k * table.class_stride + j, table.stride, table.stride - j)
    own.count = v_mul(own.count, v_set(1 / table.row_weight))
    return own


cdef inline vec freedom_of(vec rows) noexcept nogil:
    return v_max(v_sub(rows, v_set(1)), v_set(0))


cdef inline vec flags_at(const MomentTable* table, Py_ssize_t j) noexcept nogil:
    """Return 1 for each column of 0 and 1. Only there is the variance mean (1 - mean) in every class."""
    cdef vec zeros, error, fits = v_set(1), most_ones = v_set(0), most_zeros = v_set(0)
    cdef Moments own
    cdef Py_ssize_t k
    for k in range(table.n_classes):
        own = class_moments(table, k, j)
        zeros = v_keep(positive(own.count), v_sub(one_less(own.mean), own.rest))
        error = magnitude(v_sub(own.variance, v_mul(own.mean, zeros)))
        fits = v_select(v_lt(v_mul(own.variance, v_set(TOLERANCE)), error), v_set(0), fits)
        if not v_bits(positive(fits)):
            break
        most_ones = v_max(most_ones, own.mean)
        most_zeros = v_max(most_zeros, zeros)
    return v_keep(positive(lesser(most_ones, most_zeros)), fits)


# exported
cdef void mark_flags(const MomentTable* table, double* out) noexcept nogil:
    """Fill `out` (stride,) with 1 for each column that holds both 0 and 1 and nothing else, and with 0 for the others.
    """
    cdef Py_ssize_t v
    for v in range(ceil_div(table.width, LANES)):
        store_some(out + v * LANES, flags_at(table, v * LANES), table.stride - v * LANES)


cdef inline bint may_need_floors(const MomentTable* table, Py_ssize_t j, vec* least) noexcept nogil:
    """Return whether a class is small or has a variance far below another's, and find each column's least variance."""
    cdef vec greatest = v_set(0), fewest = v_set(INFINITY)
    cdef Moments own
    cdef Py_ssize_t k
    least[0] = v_set(INFINITY)
    for k in range(table.n_classes):
        own = class_moments(table, k, j)
        greatest = v_max(greatest, own.variance)
        least[0] = v_select(positive(own.count), lesser(own.variance, least[0]), least[0])
        fewest = v_select(positive(own.count), lesser(own.count, fewest), fewest)
    cdef int doubtful = (v_bits(v_lt(least[0], v_mul(greatest, v_set(VARIANCE_RATIO.high))))
                         | v_bits(v_lt(fewest, v_set(ABOVE_FLOOR))))
    return doubtful & v_bits(positive(load_some(table.overall + j, table.stride - j))) != 0


cdef inline vec has_two_values(const MomentTable* table, Py_ssize_t j) noexcept nogil:
    """Return the degree to which each column holds only its least and its greatest class mean, as a scaled flag may.

    A class that mixes the values a and b has the variance (mean - a) (b - mean).
    """
    cdef vec error, least = v_set(INFINITY), greatest = v_set(-INFINITY), errors = v_set(0), variances = v_set(0)
    cdef Moments own
    cdef Py_ssize_t k
    for k in range(table.n_classes):
        own = class_moments(table, k, j)
        least = v_select(positive(own.count), lesser(own.mean, least), least)
        greatest = v_select(positive(own.count), v_max(own.mean, greatest), greatest)
    for k in range(table.n_classes):
        own = class_moments(table, k, j)
        error = magnitude(v_sub(own.variance, v_mul(v_sub(own.mean, least), v_sub(greatest, own.mean))))
        errors = v_add(errors, v_keep(positive(own.count), v_mul(own.count, error)))
        variances = v_add(variances, v_keep(positive(own.count), v_mul(own.count, own.variance)))
    return v_keep(v_lt(errors, variances), one_less(degrees(v_div(errors, variances), TWO_VALUES_ERROR)))


cdef inline ColumnSummary summarise_columns(const MomentTable* table, Py_ssize_t j) noexcept nogil:
    """Return the summary of the vector of columns from j on."""
    cdef ColumnSummary columns
    cdef vec offset, n_present = v_set(0)
    cdef Moments own
    cdef Py_ssize_t k
    columns.first, columns.is_flag = j, flags_at(table, j)
    columns.anchor = columns.shift = columns.rows = columns.freedom = columns.within = v_set(0)
    for k in range(table.n_classes):
        own = class_moments(table, k, j)
        columns.rows = v_add(columns.rows, own.count)
        columns.freedom = v_add(columns.freedom, freedom_of(own.count))
        columns.anchor = v_select(positive(own.count), own.mean, columns.anchor)
        n_present = v_add(n_present, v_keep(positive(own.count), v_set(1)))
    cdef vec per_row = v_div(v_set(1), columns.rows)
    cdef vec per_freedom = v_div(v_set(1), v_max(columns.freedom, v_set(1)))
    for k in range(table.n_classes):
        own = class_moments(table, k, j)
        offset = v_add(v_sub(own.mean, columns.anchor), own.rest)
        columns.shift = v_fma(v_mul(own.count, per_row), offset, columns.shift)
        columns.within = v_fma(v_mul(freedom_of(own.count), per_freedom), own.variance, columns.within)

    # While most classes have one row, the few other rows may be close to theirs by chance.
    cdef vec lacking = one_less(v_div(columns.freedom, n_present))
    cdef vec distrust = lesser(columns.freedom, v_div(v_set(0.5), v_mul(columns.freedom, columns.freedom)))
    cdef vec least = v_mul(load_some(table.overall + j, table.stride - j), v_mul(lacking, distrust))
    columns.pooled = v_select(v_lt(columns.within, least), least, columns.within)
    return columns


cdef inline vec narrowness(const ColumnSummary* columns, const Contrast* contrast, vec mean, vec ratio) noexcept nogil:
    """Return the degree to which a class's small variance is a true one, and not that of one stray row."""
    cdef vec degree = v_mul(log_degrees(ratio, ABOVE_ROUNDING), degrees(contrast.rows, TINY_CLASS))
    if not v_bits(positive(degree)):
        return degree
    cdef vec squared_mean = v_div(v_mul(mean, mean), contrast.variance)
    cdef vec overall_mean = magnitude(v_div(v_add(columns.anchor, columns.shift), contrast.offset))
    degree = v_mul(degree, v_mul(degrees(squared_mean, CLASS_FROM_ZERO), degrees(overall_mean, COLUMN_FROM_ZERO)))
    return v_mul(degree, one_less(log_degrees(v_mul(ratio, contrast.expected), TRACE_OF_A_ROW)))


cdef inline Contrast contrast_class(const MomentTable* table, const ColumnSummary* columns,
                                    Py_ssize_t k) noexcept nogil:
    """Return how class k compares with the other classes in the summarised columns."""
    cdef Moments own = class_moments(table, k, columns.first)
    cdef Contrast contrast
    contrast.rows = own.count
    contrast.freedom = freedom_of(own.count)
    contrast.variance = own.variance

    # The others' sums are differences. Bounding the divisors keeps their rounding errors from being magnified.
    cdef vec one = v_set(1), tolerance = v_set(TOLERANCE), all_freedom = v_max(columns.freedom, one)
    cdef vec other_freedom = v_max(v_sub(columns.freedom, contrast.freedom), v_max(v_mul(tolerance, all_freedom), one))
    cdef vec other_rows = v_max(v_sub(columns.rows, own.count), v_mul(tolerance, columns.rows))
    cdef vec other_share = v_div(other_rows, columns.rows)
    cdef vec own_part = v_mul(v_div(contrast.freedom, all_freedom), own.variance)
    contrast.others = v_mul(v_sub(columns.within, own_part), v_div(all_freedom, other_freedom))
    contrast.offset = v_div(v_sub(columns.shift, v_add(v_sub(own.mean, columns.anchor), own.rest)), other_share)

    # Where the class has no rows or the others do not vary, it is as far from them as can be, and not constant.
    cdef mask comparable = positive(v_keep(positive(own.count), contrast.others))
    cdef vec distance = v_div(v_mul(contrast.offset, contrast.offset), contrast.others)
    contrast.distance = v_select(comparable, lesser(distance, v_set(FARTHEST)), v_set(FARTHEST))
    cdef vec largest_share = v_div(one, v_add(one, contrast.distance))  # This is Cantelli's inequality.
    cdef vec nearness = v_mul(v_set(NEARLY_ALL), v_mul(largest_share, largest_share))
    contrast.nearness = v_keep(comparable, lesser(nearness, one))
    contrast.chi_square = v_mul(contrast.distance, other_rows)
    contrast.expected = v_mul(v_mul(contrast.freedom, other_share), v_mul(contrast.distance, largest_share))
    cdef vec ratio = v_div(own.variance, contrast.others)
    contrast.constancy = v_keep(comparable, one_less(log_degrees(ratio, VARIANCE_RATIO)))
    contrast.narrowness = v_set(0)
    if v_bits(positive(contrast.constancy)):
        ratio = v_keep(positive(contrast.constancy), ratio)
        contrast.narrowness = narrowness(columns, &contrast, own.mean, ratio)
        contrast.constancy = v_mul(contrast.constancy,
                                   one_less(log_degrees(v_mul(ratio, contrast.expected), UNUSUAL_ROWS)))
    return contrast


cdef inline vec distinctness(const Contrast* contrast) noexcept nogil:
    """Return the degree to which enough rows show the class to have a value that many of the others lack."""
    return v_mul(degrees(contrast.distance, DISTANCE), degrees(contrast.expected, TINY_CLASS))


cdef inline vec looks_sparse(const ColumnSummary* columns, const Contrast* contrast) noexcept nogil:
    """Return 1 if the others lie above a constant class, as amounts and counts do, and -2 if they centre on it."""
    cdef vec one_sided = v_max(columns.is_flag, degrees(contrast.chi_square, ONE_SIDED))
    cdef vec above = v_select(positive(contrast.offset), v_set(1), columns.is_flag)
    return v_mul(contrast.nearness, v_fma(v_set(-2), one_less(one_sided), v_mul(one_sided, above)))


# exported
cdef Constants find_constants(const MomentTable* table, double* least_variances, double* constancies) noexcept nogil:
    """Return the sums over the classes that are nearly constant in a column, and not far off from the others.

    For each column, `least_variances` (stride,) receives the least variance of any class, and `constancies` (stride,)
    the highest degree to which a class is constant.
    """
    cdef Constants found = Constants(False, 0, 0)
    cdef ColumnSummary columns
    cdef Contrast contrast
    cdef vec least, constancy, largest, summed, sparse, vetoes
    cdef mask counts
    cdef Py_ssize_t v, j, k
    for v in range(ceil_div(table.width, LANES)):
        j = v * LANES
        largest = summed = sparse = vetoes = v_set(0)
        if may_need_floors(table, j, &least):
            columns = summarise_columns(table, j)
            counts = positive(load_some(table.overall + j, table.stride - j))
            for k in range(table.n_classes):
                contrast = contrast_class(table, &columns, k)
                constancy = v_keep(counts, v_mul(contrast.constancy, one_less(degrees(contrast.distance, FAR_OFF))))
                largest = v_max(largest, constancy)
                constancy = v_mul(constancy, one_less(contrast.narrowness))
                summed = v_add(summed, constancy)
                sparse = v_fma(constancy, looks_sparse(&columns, &contrast), sparse)
                vetoes = v_fma(constancy, distinctness(&contrast), vetoes)
            found.need_floors = True
            found.sparse_columns += sum_of_lanes(v_div(sparse, v_max(summed, v_set(1))))
            found.vetoes += sum_of_lanes(vetoes)
        store_some(least_variances + j, least, table.stride - j)
        store_some(constancies + j, largest, table.stride - j)
    return found


# The floors


cdef inline vec may_be_amount(const ColumnSummary* columns, const Contrast* contrast) noexcept nogil:
    """Return the degree to which the others' moments could be those of an amount that is 0 in all but a few rows."""
    cdef vec from_zero = magnitude(v_div(v_add(columns.anchor, columns.shift), contrast.offset))
    cdef vec degree = v_mul(degrees(contrast.chi_square, UP_TO_ONE_ROW), one_less(degrees(from_zero, AMOUNT_FROM_ZERO)))
    return v_keep(positive(contrast.offset), degree)


cdef inline vec shares_value(const ColumnSummary* columns, const Contrast* contrast,
                             const Findings* findings) noexcept nogil:
    """Return the degree to which other classes' rows are taken to have the value at which this class is constant.

    They do not if they are noise about it. If they lie above it, that is doubted sooner for a small class and in a
    sparse table. An amount in a few rows has the moments of noise, and is assumed where the other columns are strong:
    a veto then has little to gain.
    """
    cdef vec doubt = one_less(degrees(v_div(contrast.rows, columns.rows), CLASS_SHARE))
    doubt = v_keep(positive(contrast.offset), v_max(doubt, v_set(findings.sparsity)))
    cdef vec off_centre = v_max(degrees(contrast.chi_square, BEYOND_CHANCE),
                                v_mul(doubt, degrees(contrast.chi_square, ONE_SIDED)))
    off_centre = v_max(off_centre, v_mul(v_set(findings.strength), may_be_amount(columns, contrast)))
    cdef vec one_row = v_sub(degrees(contrast.chi_square, UP_TO_ONE_ROW), degrees(contrast.chi_square, PAST_ONE_ROW))
    return v_max(v_max(off_centre, one_row), v_max(columns.is_flag, one_less(degrees(contrast.rows, TINY_CLASS))))


cdef inline vec rarity(const ColumnSummary* columns, const Contrast* contrast, const Findings* findings) noexcept nogil:
    """Return the degree to which a class's variance is taken to be that of a rare value, which says little of its own.

    That is so in a sparse table. It is so too for a flag where smoothing would swamp the columns: that smoothing
    would have made the flag's variances alike, and it is not applied.
    """
    cdef vec degree = v_max(v_set(findings.sparsity), v_mul(v_set(findings.swamping), columns.is_flag))
    if not v_bits(positive(degree)):
        return degree
    cdef vec far_below = one_less(log_degrees(v_div(contrast.variance, contrast.others), REAL_RATIO))
    cdef vec is_real = v_keep(positive(contrast.others), v_mul(far_below, one_less(contrast.constancy)))
    return v_mul(degree, one_less(is_real))


cdef inline vec class_floor(const ColumnSummary* columns, const Contrast* contrast, vec two_valued,
                            const Findings* findings) noexcept nogil:
    """Return the least variance that one class may have in the summarised columns."""
    cdef vec share, nearness = v_max(contrast.nearness, two_valued)
    cdef vec trust = v_max(v_mul(v_add(contrast.freedom, contrast.freedom), contrast.freedom), v_set(1))
    cdef vec floor = v_max(contrast.variance, v_div(columns.pooled, trust))
    cdef vec unconfirmed = v_div(v_set(CONFIRMING_ROWS), v_add(v_set(CONFIRMING_ROWS), contrast.expected))
    cdef vec borrowed = v_mul(contrast.others, v_max(unconfirmed, v_set(LEAST_FLOOR)))
    if v_bits(positive(contrast.constancy)):
        # One stray row gives the moments of a narrow range, and is assumed where the other columns are strong.
        share = v_mul(contrast.constancy, one_less(v_mul(contrast.narrowness, v_set(1 - findings.strength))))
        share = v_mul(share, shares_value(columns, contrast, findings))
        share = v_mul(share, one_less(v_mul(v_set(findings.outvoting), distinctness(contrast))))
        floor = raise_towards(floor, v_mul(nearness, borrowed), share)
    return raise_towards(floor, v_mul(nearness, v_max(borrowed, columns.pooled)), rarity(columns, contrast, findings))


# exported
cdef void guard_variances(const MomentTable* table, const Findings* findings, double* floors) noexcept nogil:
    """Fill `floors` (n_classes, stride) with the least variance that each class may have in each column."""
    cdef ColumnSummary columns
    cdef Contrast contrast
    cdef vec least, floor, two_valued
    cdef bint has_swamped_flags
    cdef Py_ssize_t v, j, k
    for v in range(ceil_div(table.width, LANES)):
        j = v * LANES
        has_swamped_flags = findings.swamping and v_bits(positive(flags_at(table, j)))
        if not (findings.sparsity or has_swamped_flags or may_need_floors(table, j, &least)):
            for k in range(table.n_classes):
                store_some(floors + k * table.stride + j, v_set(0), table.stride - j)
            continue
        columns = summarise_columns(table, j)
        two_valued = v_max(columns.is_flag, has_two_values(table, j))
        for k in range(table.n_classes):
            contrast = contrast_class(table, &columns, k)
            floor = class_floor(&columns, &contrast, two_valued, findings)
            store_some(floors + k * table.stride + j, v_keep(positive(contrast.rows), floor), table.stride - j)
