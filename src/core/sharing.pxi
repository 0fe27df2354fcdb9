# Without the GIL, threads that use one object compete for its count of references, which can cost more than scoring a
# row. These two keep one-row calls from counting references to what they share.

cdef extern from "Python.h":
    """
    #if defined(Py_GIL_DISABLED) && PY_VERSION_HEX >= 0x030E0000
    #define CAN_STOP_COUNTING 1
    #else
    #define CAN_STOP_COUNTING 0
    #define PyUnstable_Object_EnableDeferredRefcount(shared) 0
    #endif
    """
    bint CAN_STOP_COUNTING
    int PyUnstable_Object_EnableDeferredRefcount(object shared)

FREE_THREADED = CAN_STOP_COUNTING


def stop_counting(shared) -> None:
    """The interpreter no longer counts its references to that object, so only the garbage collector can free it."""
    PyUnstable_Object_EnableDeferredRefcount(shared)


@cython.final
cdef class lazy:
    """A cached property with no lock: Python 3.11's has one for all instances, which a fork can leave held.

    Python reads an instance's attribute directly only if the descriptor that it hides is of a compiled type.
    """

    cdef object compute

    def __cinit__(self, compute):
        self.compute = compute

    def __get__(self, instance, owner):
        if instance is None:
            return self
        value = self.compute(instance)
        PyObject_GenericSetAttr(instance, self.compute.__name__, value)  # which a frozen dataclass cannot refuse
        return value
