# Finding which integer labels occur in y, and turning them into class codes.
#
# A key is a label of 1, 2, 4 or 8 bytes, read as unsigned. Labels that lie within WINDOW of each other differ in their
# low bits, so those bits index a small table and no hashing is needed.

ctypedef fused key:
    uint8_t
    uint16_t
    uint32_t
    uint64_t

cdef enum:
    # This many bytes are prefetched: about what arrives from memory while one cache line is on its way.
    LABELS_AHEAD = 2048


cdef inline void look_up(const key* keys, Py_ssize_t n, const int32_t* table, uint64_t low_bits,
                         int32_t* out) noexcept nogil:
    """Fill `out` (n,) with the table's entry for the low bits of each of `keys` (n,)."""
    cdef Py_ssize_t i
    cdef Py_ssize_t run, b
    for run in range(n // GROUP):
        prefetch(<uintptr_t>(keys + run * GROUP) + LABELS_AHEAD)
        for b in range(GROUP):
            out[run * GROUP + b] = table[keys[run * GROUP + b] & low_bits]
    for i in range(n - n % GROUP, n):
        out[i] = table[keys[i] & low_bits]


cdef inline void narrow_keys(const key* keys, Py_ssize_t n, uint32_t low_bits, uint32_t last,
                             int32_t* out) noexcept nogil:
    """Fill `out` (n,) with the low bits of each of `keys` (n,), but with no more than `last`."""
    cdef Py_ssize_t i
    # Another thread may have changed y since it was checked, so each code is clipped. The compiler vectorises this.
    for i in range(n):
        out[i] = min(<uint32_t>keys[i] & low_bits, last)


# exported
cdef void narrow_codes(const char* data, Py_ssize_t size, Py_ssize_t first, Py_ssize_t n, uint32_t low_bits,
                       uint32_t last, int32_t* out) noexcept nogil:
    """Fill `out` (n,) with the codes of the labels from row `first` on, where a label's low bits are its code.

    A label has `size` bytes, which is 4 or 8. The highest code is `last`.
    """
    if size == 8:
        narrow_keys(<const uint64_t*>data + first, n, low_bits, last, out)
    else:
        narrow_keys(<const uint32_t*>data + first, n, low_bits, last, out)


# exported
cdef void look_up_codes(const char* data, Py_ssize_t size, Py_ssize_t first, Py_ssize_t n, const int32_t* table,
                        uint64_t low_bits, int32_t* out) noexcept nogil:
    """Fill `out` (n,) with the table's code for each label from row `first` on. A label has `size` bytes."""
    if size == 8:
        look_up(<const uint64_t*>data + first, n, table, low_bits, out)
    elif size == 4:
        look_up(<const uint32_t*>data + first, n, table, low_bits, out)
    elif size == 2:
        look_up(<const uint16_t*>data + first, n, table, low_bits, out)
    else:
        look_up(<const uint8_t*>data + first, n, table, low_bits, out)


cdef inline bint mark_small_keys(const key* keys, Py_ssize_t first, Py_ssize_t stop, uint8_t* seen) noexcept nogil:
    """Mark in `seen` the keys from `first` up to `stop`, or return False unless all are below 64.

    Such keys are collected as the bits of one word, in a loop that the compiler vectorises.
    """
    cdef uint64_t reach = keys[0], bits = 0
    cdef Py_ssize_t i
    if reach >= 64:
        return False
    for i in range(first, stop):
        reach |= keys[i]
        bits |= <uint64_t>1 << (<uint64_t>keys[i] % 64)
    if reach >= 64:
        return False
    for i in range(64):
        seen[i] |= bits >> i & 1
    return True


cdef inline bint mark_keys(const key* keys, Py_ssize_t first, Py_ssize_t stop, uint8_t* seen) noexcept nogil:
    """Mark in `seen` (WINDOW,) the keys from `first` up to `stop`, by their low bits.

    Return False if one lies outside the window around keys[0], since two keys could then share a mark.
    """
    cdef key low = <key>(keys[0] - WINDOW // 2)
    cdef uint64_t reach = 0
    cdef Py_ssize_t i
    cdef key[BATCH] batch
    cdef Py_ssize_t run, b
    if mark_small_keys(keys, first, stop, seen):
        return True
    for run in range(ceil_div(stop - first, BATCH)):
        i = first + run * BATCH
        prefetch(<uintptr_t>(keys + i) + LABELS_AHEAD)
        for b in range(BATCH):
            batch[b] = keys[min(i + b, stop - 1)]
        for b in range(BATCH):
            reach |= <key>(batch[b] - low)
            seen[batch[b] % WINDOW] = 1
    return reach < WINDOW


# exported
cdef bint mark_labels(const char* data, Py_ssize_t size, Py_ssize_t first, Py_ssize_t stop,
                      uint8_t* seen) noexcept nogil:
    """Call `mark_keys` for labels of `size` bytes, and return its result."""
    if size == 8:
        return mark_keys(<const uint64_t*>data, first, stop, seen)
    elif size == 4:
        return mark_keys(<const uint32_t*>data, first, stop, seen)
    elif size == 2:
        return mark_keys(<const uint16_t*>data, first, stop, seen)
    else:
        return mark_keys(<const uint8_t*>data, first, stop, seen)
