# Prefetching: asking the processor for the next tile's memory while it works on this one. All of this is inline.

from libc.stdint cimport uintptr_t

from cgnb._runtime.tiles cimport LINE, TILE, Column, ceil_div

cdef extern from * nogil:
    """
    #if defined(__GNUC__) || defined(__clang__)
    #define prefetch(address) __builtin_prefetch((const void *)(address), 0, 2)
    #elif defined(_M_X64)
    #include <xmmintrin.h>
    #define prefetch(address) _mm_prefetch((const char *)(address), _MM_HINT_T1)
    #else
    #define prefetch(address) ((void)(address))
    #endif
    """
    # It never faults, so the address may lie past an array's end. It fills L2, which can await more lines than L1.
    void prefetch(uintptr_t address)

cdef enum:
    # Loading a tile makes this many prefetches for each column, which is half of the column's cache lines.
    LOAD_STEPS = TILE * 8 // LINE // 2

# A prefetcher walks through the next tile, a little at each step of the work on this one.
cdef struct Prefetcher:
    uintptr_t at        # the next address to prefetch
    uintptr_t step      # the bytes from one address to the next
    uintptr_t end       # where this column's rows end; never reached in a row-major table
    const Column* column    # the next column
    Py_ssize_t columns_left
    Py_ssize_t first    # the tile's first row
    Py_ssize_t n        # its number of rows
    Py_ssize_t pace     # the length of a step, in 256ths of a cell


cdef inline void prefetch_bytes(uintptr_t start, Py_ssize_t n) noexcept nogil:
    """Prefetch n bytes from `start` on."""
    cdef Py_ssize_t line
    for line in range(ceil_div(n, LINE)):
        prefetch(start + line * LINE)


cdef inline void next_column(Prefetcher* ahead) noexcept nogil:
    """Move on to the tile's rows in the next column, or stand still if there is none."""
    if ahead.columns_left == 0:
        ahead.step, ahead.end = 0, <uintptr_t>-1
        return
    ahead.at = <uintptr_t>ahead.column.data + <uintptr_t>(ahead.first * ahead.column.step)
    ahead.end = ahead.at + <uintptr_t>(ahead.n * ahead.column.step) + LINE
    ahead.step = <uintptr_t>(ahead.pace * ahead.column.step) // 256 + 1
    ahead.column += 1
    ahead.columns_left -= 1


cdef inline Prefetcher idle_prefetcher() noexcept nogil:
    """Return a prefetcher with nothing to do. Its address is a mapped one, since prefetching any other is slow."""
    return Prefetcher(<uintptr_t><const char*>b"", 0, <uintptr_t>-1, NULL, 0, 0, 0, 0)


cdef inline void fetch(Prefetcher* ahead, int steps) noexcept nogil:
    """Make the next few prefetches. A burst of them would stall or be dropped, so the inner loops call this often."""
    cdef int _step
    for _step in range(steps):
        prefetch(ahead.at)
        ahead.at += ahead.step
    if ahead.at >= ahead.end:
        next_column(ahead)
