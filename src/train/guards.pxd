# The default guards keep a variance that is too small from deciding the answer. docs/method.md gives the rules.

from cgnb._runtime.layouts cimport Survey

# What the guards find of all the columns together. Each number is a degree from 0 to 1.
cdef struct Findings:
    bint needs_floors       # If this is false, no class's variance is below its floor.
    double sparsity         # Several columns hold one value in most rows.
    double outvoting        # The other columns are strong enough to overrule those in which a class is constant.
    double swamping         # The smoothing that the columns share would hide what separates the classes.


# Return the findings. `shared` is the smoothing that would be added to every column, or 0 if each has its own.
# `scratch` has room for 2 x stride numbers.
cdef Findings examine_columns(const Survey* survey, double shared, double* scratch) noexcept nogil
# Fill `added` with each column's smoothing, which swamping moves from `amount` times the `largest` overall variance
# to `amount` times the column's own.
cdef void scale_smoothing(const Survey* survey, double amount, double largest, double swamping,
                          double* added) noexcept nogil
# Return the share by which a correlation matrix with that sum of squares is drawn to the identity. It is 0 unless
# the rows are few.
cpdef double few_rows_shrinkage(double squares, double width, double freedom) noexcept nogil
