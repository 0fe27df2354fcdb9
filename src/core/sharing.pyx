# Sharing an estimator between threads.
#
# Its writers take turns. That is compiled so that Ctrl-C, which Python raises between two of its own
# instructions, cannot fall between taking a turn and the promise to end it.

cimport cython
from cpython.exc cimport PyErr_CheckSignals
from cpython.object cimport PyObject_GenericSetAttr

from cgnb._runtime.system cimport (PY_LOCK_ACQUIRED, PyThread_acquire_lock_timed, PyThread_free_lock,
                                   PyThread_get_thread_ident, PyThread_release_lock, PyThread_type_lock, getpid,
                                   new_held_lock)

cdef enum:
    SIGNAL_INTERVAL = 50000  # the microseconds that a waiting thread sleeps between looks for Ctrl-C

# Every turn that is running or waiting, in order of arrival. An estimator's first is the one that runs.
cdef list turns = []
cdef object turns_guard = object()  # stands in for the GIL where there is none


@cython.final
@cython.no_gc
cdef class Turn:
    """`with Turn(estimator):` waits for the writers that came before. Compiled code calls `begin` and `end`."""

    cdef object estimator
    cdef int process
    cdef unsigned long thread
    cdef bint waiting
    cdef PyThread_type_lock gate  # made only by a turn that must wait, and opened by the one before it

    def __cinit__(self, estimator):
        self.estimator = estimator

    def __dealloc__(self):
        if self.gate != NULL:
            PyThread_free_lock(self.gate)

    def __enter__(self):
        self.begin()

    def __exit__(self, kind, error, traceback):
        self.end()

    cdef inline bint competes_with(self, Turn other) noexcept:
        """A turn inherited through a fork does not count: its thread is not here to end it."""
        return other.estimator is self.estimator and other.process == self.process

    cdef int begin(self) except -1:
        cdef bint opened = False
        self.process, self.thread = getpid(), PyThread_get_thread_ident()
        if not self.join_queue():
            return 0
        try:
            while not opened:
                PyErr_CheckSignals()
                with nogil:
                    opened = PyThread_acquire_lock_timed(self.gate, SIGNAL_INTERVAL, True) == PY_LOCK_ACQUIRED
        except BaseException:
            self.end()
            raise
        return 0

    cdef bint join_queue(self) except -1:
        """Go last, or just ahead of this thread's own earlier turn, which cannot end first. True if it must wait."""
        cdef Turn other
        cdef Py_ssize_t place = 0
        with cython.critical_section(turns_guard):
            for other in turns:
                if self.competes_with(other):
                    if other.thread == self.thread:
                        break
                    self.waiting = True
                place += 1
            if self.waiting:
                self.gate = new_held_lock()
                if self.gate == NULL:
                    raise MemoryError()
            turns.insert(place, self)
            return self.waiting

    cdef int end(self) except -1:
        cdef Turn other
        with cython.critical_section(turns_guard):
            turns.remove(self)
            for other in turns:
                if self.competes_with(other):
                    if other.waiting:
                        other.waiting = False
                        PyThread_release_lock(other.gate)
                    break
        return 0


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
