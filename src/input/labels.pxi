# Each row's class. Integer labels that lie close together serve as their own keys; distinct.pxi numbers all others.
#
# Python decides what a label may be, and sorts them.

ctypedef fused key:
    uint8_t
    uint16_t
    uint32_t
    uint64_t

cdef enum:
    WINDOW = 4096         # integer labels this close together serve as their own keys
    LABEL_BLOCK = 65536
    # Where loads may not pass stores, as in most cloud machines, addresses are read a few at a time before they are
    # written to. Otherwise each waits for the last.
    BATCH = 4
    LABELS_AHEAD = 2048   # bytes prefetched: about what arrives from memory while one line is on its way


cdef inline void look_up(const key* keys, Py_ssize_t n, const int32_t* table, uint64_t low_bits,
                         int32_t* out) noexcept nogil:
    cdef Py_ssize_t i
    cdef Py_ssize_t run, b
    for run in range(n // GROUP):
        prefetch(<uintptr_t>(keys + run * GROUP) + LABELS_AHEAD)
        for b in range(GROUP):
            out[run * GROUP + b] = table[keys[run * GROUP + b] & low_bits]
    for i in range(n - n % GROUP, n):
        out[i] = table[keys[i] & low_bits]


cdef const char* key_data(cnp.ndarray keys) except NULL:
    if keys.ndim != 1 or not cnp.PyArray_ISCARRAY_RO(keys):
        raise TypeError("expected a contiguous 1-D array")
    return cnp.PyArray_BYTES(keys)


@cython.final
cdef class Codes:
    """Each row's class number, looked up from its key when it is needed and never stored."""

    cdef readonly Py_ssize_t n_rows, n_classes
    cdef cnp.ndarray keys
    cdef const char* data
    cdef int size
    cdef int32_t* table
    cdef uint64_t low_bits

    def __cinit__(self, cnp.ndarray keys not None, list slots not None, list codes not None):
        """A key with the low bits slots[c] belongs to class codes[c]."""
        cdef Py_ssize_t c, slot, code
        self.keys, self.data, self.size, self.n_rows = keys, key_data(keys), cnp.PyArray_ITEMSIZE(keys), len(keys)
        for slot in slots:
            while <uint64_t>slot > self.low_bits:
                self.low_bits = 2 * self.low_bits + 1
        self.table = <int32_t*>zeroed((self.low_bits + 1) * sizeof(int32_t))
        for c in range(min(len(slots), len(codes))):
            slot, code = slots[c], codes[c]
            self.table[slot] = <int32_t>code
            self.n_classes = max(self.n_classes, code + 1)

    def __dealloc__(self):
        free(self.table)

    cdef void read(self, Py_ssize_t first, Py_ssize_t n, int32_t* out) noexcept nogil:
        if self.size == 8:
            look_up(<const uint64_t*>self.data + first, n, self.table, self.low_bits, out)
        elif self.size == 4:
            look_up(<const uint32_t*>self.data + first, n, self.table, self.low_bits, out)
        elif self.size == 2:
            look_up(<const uint16_t*>self.data + first, n, self.table, self.low_bits, out)
        else:
            look_up(<const uint8_t*>self.data + first, n, self.table, self.low_bits, out)

    def array(self) -> cnp.ndarray:
        cdef cnp.ndarray out = new_vector(self.n_rows, cnp.NPY_INT32)
        self.read(0, self.n_rows, <int32_t*>cnp.PyArray_DATA(out))
        return out


cdef inline bint mark_small_keys(const key* keys, Py_ssize_t first, Py_ssize_t stop, uint8_t* seen) noexcept nogil:
    """Labels from 0 to 63 are bits of one word, in a loop that the compiler vectorises. False if there are others."""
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
    """Mark each key's slot. False if one lies outside the window around keys[0], where slots could collide."""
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


@cython.final
cdef class NearbyIntegers(Job):
    """One read of an integer array and no writes. Fails if the labels are far apart."""

    cdef cnp.ndarray keys
    cdef const char* data
    cdef Py_ssize_t n, size
    cdef uint8_t* seen  # the total, then one for each slot of a wave

    def __cinit__(self, cnp.ndarray keys not None):
        self.keys, self.data, self.size, self.n = keys, key_data(keys), cnp.PyArray_ITEMSIZE(keys), len(keys)
        self.n_blocks, self.work = ceil_div(self.n, LABEL_BLOCK), 0.5 * self.n

    def __dealloc__(self):
        free(self.seen)

    cdef Py_ssize_t reserve(self, Py_ssize_t wave, int threads) except -1:
        self.seen = <uint8_t*>zeroed((wave + 1) * WINDOW)
        return wave

    cdef Py_ssize_t block(self, Py_ssize_t index, Py_ssize_t slot) noexcept nogil:
        cdef Py_ssize_t first = index * LABEL_BLOCK, stop = min(self.n, first + LABEL_BLOCK)
        cdef uint8_t* seen = self.seen + (slot + 1) * WINDOW
        cdef bint near
        if self.size == 8:
            near = mark_keys(<const uint64_t*>self.data, first, stop, seen)
        elif self.size == 4:
            near = mark_keys(<const uint32_t*>self.data, first, stop, seen)
        elif self.size == 2:
            near = mark_keys(<const uint16_t*>self.data, first, stop, seen)
        else:
            near = mark_keys(<const uint8_t*>self.data, first, stop, seen)
        return DONE if near else first

    cdef void fold(self, Py_ssize_t slot) noexcept nogil:
        cdef uint8_t* seen = self.seen
        cdef Py_ssize_t i
        for i in range(WINDOW):
            seen[i] |= seen[(slot + 1) * WINDOW + i]

    def result(self) -> tuple:
        """(keys, distinct, slots): row i holds distinct[c] where keys[i] has the low bits slots[c]."""
        cdef Py_ssize_t i
        cdef list slots = [i for i in range(WINDOW) if self.seen[i]]
        cdef cnp.ndarray distinct = new_vector(len(slots), cnp.NPY_UINT64)
        cdef uint64_t low = <uint64_t>((int(self.keys[0]) - WINDOW // 2) & 0xFFFFFFFFFFFFFFFF)
        for i in range(len(slots)):
            (<uint64_t*>cnp.PyArray_DATA(distinct))[i] = low + (<uint64_t>slots[i] - low) % WINDOW
        return self.keys, distinct.astype(self.keys.dtype), slots


def take_objects(list labels not None, cnp.ndarray codes not None) -> cnp.ndarray:
    """The labels as an array of objects. NumPy's `take` would cost half as much again as the prediction."""
    cdef const char* items = key_data(codes)
    cdef cnp.npy_intp i, code, n = len(codes), size = cnp.PyArray_ITEMSIZE(codes)
    cdef tuple held = tuple(labels)
    if not cnp.PyArray_ISINTEGER(codes):
        raise TypeError("expected indices")
    cdef cnp.ndarray out = cnp.PyArray_SimpleNew(1, &n, cnp.NPY_OBJECT)  # of NULLs
    cdef PyObject** target = <PyObject**>cnp.PyArray_DATA(out)
    for i in range(n):
        code = load_integer(items + i * size, size, False)
        if <size_t>code >= <size_t>len(held):
            raise IndexError("no such label")
        Py_INCREF(held[code])
        target[i] = <PyObject*>held[code]
    return out
