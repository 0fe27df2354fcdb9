# These functions give the hour, weekday and month of a time in seconds since 1970, each counted from 0.
# `month_of` in cgnb/_terms/transforms.py explains the constants.

from libc.math cimport fabs, fmod
from libc.stdint cimport int64_t, uint64_t


cdef inline uint64_t time_in_cycle(double seconds) noexcept nogil:
    """Return the time moved to where it is a positive integer. The calendar repeats every four centuries."""
    cdef double cycle = 146097.0 * 86400
    return <int64_t>((seconds if fabs(seconds) < cycle else fmod(seconds, cycle)) + cycle)


cdef inline int hour_of(double seconds) noexcept nogil:
    """Return the hour of the day."""
    return <int>(time_in_cycle(seconds) // 3600 % 24)


cdef inline int weekday_of(double seconds) noexcept nogil:
    """Return the day of the week, from Monday."""
    cdef unsigned int days = <unsigned int>(time_in_cycle(seconds) // 86400)
    return <int>((days + 3) % 7)


cdef inline int month_of(double seconds) noexcept nogil:
    """Return the month of the year, from January."""
    cdef unsigned int days = <unsigned int>(time_in_cycle(seconds) // 86400)
    cdef unsigned int day_of_century = (4 * (days + 719468) + 3) % 146097 // 4
    cdef unsigned int day_of_year = (4 * day_of_century + 3) % 1461 // 4
    return <int>(((5 * day_of_year + 2) // 153 + 2) % 12)
