# Asking memory for what will be read soon. All of it is inline.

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
    # It never faults, so the address may lie past an array's end. It asks for L2, which awaits more lines than L1.
    void prefetch(uintptr_t address)

cdef enum:
    LOAD_STEPS = TILE * 8 // LINE // 2  # prefetches for each column of a tile that is loaded: half of its lines

cdef struct Prefetcher:  # fetches the next tile, a little at each step of the work on this one
    uintptr_t at
    uintptr_t step
    uintptr_t end       # of this column's run; never reached in a row-major table
    const Column* column
    Py_ssize_t columns_left
    Py_ssize_t first
    Py_ssize_t n
    Py_ssize_t pace     # 256ths of a column's cell in a step


cdef inline void prefetch_bytes(uintptr_t start, Py_ssize_t n) noexcept nogil:
    cdef Py_ssize_t line
    for line in range(ceil_div(n, LINE)):
        prefetch(start + line * LINE)


cdef inline void next_column(Prefetcher* ahead) noexcept nogil:
    if ahead.columns_left == 0:
        ahead.step, ahead.end = 0, <uintptr_t>-1
        return
    ahead.at = <uintptr_t>ahead.column.data + <uintptr_t>(ahead.first * ahead.column.step)
    ahead.end = ahead.at + <uintptr_t>(ahead.n * ahead.column.step) + LINE
    ahead.step = <uintptr_t>(ahead.pace * ahead.column.step) // 256 + 1
    ahead.column += 1
    ahead.columns_left -= 1


cdef inline Prefetcher idle_prefetcher() noexcept nogil:
    """With nothing to do. It still needs a mapped address, since any other is slow."""
    return Prefetcher(<uintptr_t><const char*>b"", 0, <uintptr_t>-1, NULL, 0, 0, 0, 0)


cdef inline void fetch(Prefetcher* ahead, int steps) noexcept nogil:
    """A burst of prefetches would stall or be dropped, so the inner loops each take a few steps."""
    cdef int _step
    for _step in range(steps):
        prefetch(ahead.at)
        ahead.at += ahead.step
    if ahead.at >= ahead.end:
        next_column(ahead)
