# This declares the votes of the tokens of text. token_votes.pyx documents them.

from libc.stdint cimport int32_t

# These are the facts about a whole table of counts that a token's votes depend on.
cdef struct Totals:
    const double* by_class  # (n_classes,): the sum of each class's counts
    double overall          # the sum of all the counts
    double n_tokens         # the number of distinct tokens
    double smoothing        # what is added to a class's shares in all


cdef Totals totals_of(const double* by_class, Py_ssize_t n_classes, Py_ssize_t n_tokens,
                      double row_weight) noexcept nogil
cdef double weigh_token(const Totals* totals, const int32_t* classes, const double* counts, Py_ssize_t n,
                        double* votes, double* pooled_vote) noexcept nogil
cdef double text_length(double squared_focuses) noexcept nogil
