# This module converts between labels and class numbers.
#
# Every row has an integer key. Integer labels that lie close together are their own keys, and distinct.pyx numbers all
# other labels. Python decides what a label may be, and sorts the classes.

cimport cython
cimport numpy as cnp
from cpython.object cimport PyObject
from cpython.ref cimport Py_INCREF
from libc.stdint cimport int32_t, uint8_t, uint32_t, uint64_t

from cgnb._runtime cimport loops
from cgnb._runtime.jobs cimport DONE, Job
from cgnb._runtime.layouts cimport WINDOW
from cgnb._runtime.memory cimport Owner, key_data, load_integer, new_vector
from cgnb._runtime.tiles cimport ceil_div

cdef enum:
    LABEL_BLOCK = 65536  # A block has this many labels, so that its work outweighs handing it to a thread.


@cython.final
cdef class LabelCodes(Owner):
    """This gives each row's class number, which is looked up from its key when needed and never stored.

    `keys` has shape (n_rows,). A key whose low bits are slots[c] belongs to class codes[c].
    """

    def __cinit__(self, cnp.ndarray keys not None, list slots not None, list codes not None):
        cdef Py_ssize_t c, slot, code
        self.keys, self.data, self.size, self.n_rows = keys, key_data(keys), cnp.PyArray_ITEMSIZE(keys), len(keys)
        for slot in slots:
            while <uint64_t>slot > self.low_bits:
                self.low_bits = 2 * self.low_bits + 1
        self.table = <int32_t*>self.allocate_zeros((self.low_bits + 1) * sizeof(int32_t))
        for c in range(min(len(slots), len(codes))):
            slot, code = slots[c], codes[c]
            self.table[slot] = <int32_t>code
            self.n_classes = max(self.n_classes, code + 1)
        if slots == codes and self.size >= 4:
            self.table = NULL

    cdef void read(self, Py_ssize_t first, Py_ssize_t n, int32_t* out) noexcept nogil:
        """Write the class numbers of n rows, from row `first`, to `out`."""
        if self.table == NULL:
            loops.narrow_codes(self.data, self.size, first, n, <uint32_t>self.low_bits, self.n_classes - 1, out)
        else:
            loops.look_up_codes(self.data, self.size, first, n, self.table, self.low_bits, out)

    def array(self) -> cnp.ndarray:
        """Return every row's class number, as an int32 array of shape (n_rows,)."""
        cdef cnp.ndarray out = new_vector(self.n_rows, cnp.NPY_INT32)
        self.read(0, self.n_rows, <int32_t*>cnp.PyArray_DATA(out))
        return out


@cython.final
cdef class NearbyIntegers(Job):
    """This job finds the distinct labels in an integer array of shape (n_rows,), in one read.

    It marks each label's low bits in a table of WINDOW flags, and fails if the labels lie too far apart for that.
    """

    cdef cnp.ndarray keys
    cdef const char* data
    cdef Py_ssize_t n, size
    cdef uint8_t* seen  # The first WINDOW flags are the total, and each slot's follow.

    def __cinit__(self, cnp.ndarray keys not None):
        self.keys, self.data, self.size, self.n = keys, key_data(keys), cnp.PyArray_ITEMSIZE(keys), len(keys)
        self.n_blocks, self.work = ceil_div(self.n, LABEL_BLOCK), 0.5 * self.n

    cdef Py_ssize_t reserve(self, Py_ssize_t wave, int threads) except -1:
        self.seen = <uint8_t*>self.allocate_zeros((wave + 1) * WINDOW)
        return wave

    cdef Py_ssize_t do_block(self, Py_ssize_t index, Py_ssize_t slot, double* scratch) noexcept nogil:
        cdef Py_ssize_t first = index * LABEL_BLOCK, stop = min(self.n, first + LABEL_BLOCK)
        cdef uint8_t* seen = self.seen + (slot + 1) * WINDOW
        return DONE if loops.mark_labels(self.data, self.size, first, stop, seen) else first

    cdef void fold(self, Py_ssize_t slot) noexcept nogil:
        cdef uint8_t* seen = self.seen
        cdef Py_ssize_t i
        for i in range(WINDOW):
            seen[i] |= seen[(slot + 1) * WINDOW + i]

    def result(self) -> tuple:
        """Return (keys, distinct, slots), where row i has the label distinct[c] if keys[i] has the low bits slots[c].
        """
        cdef Py_ssize_t i
        cdef list slots = [i for i in range(WINDOW) if self.seen[i]]
        cdef cnp.ndarray distinct = new_vector(len(slots), cnp.NPY_UINT64)
        cdef uint64_t low = <uint64_t>((int(self.keys[0]) - WINDOW // 2) & 0xFFFFFFFFFFFFFFFF)
        for i in range(len(slots)):
            (<uint64_t*>cnp.PyArray_DATA(distinct))[i] = low + (<uint64_t>slots[i] - low) % WINDOW
        return self.keys, distinct.astype(self.keys.dtype), slots


def take_objects(list labels not None, cnp.ndarray codes not None) -> cnp.ndarray:
    """Return an object array of labels[code] for each code. NumPy's `take` would add half to a prediction's time."""
    cdef const char* items = key_data(codes)
    cdef cnp.npy_intp i, code, n = len(codes), size = cnp.PyArray_ITEMSIZE(codes)
    cdef tuple held = tuple(labels)
    if not cnp.PyArray_ISINTEGER(codes):
        raise TypeError("expected indices")
    cdef cnp.ndarray out = cnp.PyArray_SimpleNew(1, &n, cnp.NPY_OBJECT)  # It starts as null pointers.
    cdef PyObject** target = <PyObject**>cnp.PyArray_DATA(out)
    for i in range(n):
        code = load_integer(items + i * size, size, False)
        if <size_t>code >= <size_t>len(held):
            raise IndexError("no such label")
        Py_INCREF(held[code])
        target[i] = <PyObject*>held[code]
    return out
