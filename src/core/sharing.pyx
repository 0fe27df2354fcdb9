# What threads need in order to share an estimator: turns for its writers, and cheap reads without the GIL.
#
# Taking a turn is compiled because Python raises KeyboardInterrupt between two of its own instructions. In Python code,
# that could fall between taking a turn and entering the block that ends it.

cimport cython
from cpython.exc cimport PyErr_CheckSignals
from cpython.object cimport PyObject_GenericSetAttr

from cgnb._runtime.system cimport (PY_LOCK_ACQUIRED, PyThread_acquire_lock_timed, PyThread_free_lock,
                                   PyThread_get_thread_ident, PyThread_release_lock, PyThread_type_lock, getpid,
                                   new_held_lock)

cdef enum:
    # A waiting thread looks for Ctrl-C after this many microseconds, which is as often as a running job does.
    SIGNAL_INTERVAL = 50000

# This lists every turn that is running or waiting, in order of arrival. An estimator's first is the one that runs.
cdef list turns = []
cdef object turns_guard = object()  # Locking this object stands in for the GIL where there is none.


@cython.final
@cython.no_gc
cdef class Turn:
    """`with Turn(estimator):` waits for the writers that came before. Compiled code calls `begin` and `end`."""

    cdef object estimator
    cdef int process
    cdef unsigned long thread
    cdef bint waiting
    cdef PyThread_type_lock gate  # Only a turn that must wait has this lock, which the turn before it releases.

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
        """Return whether both turns are for one estimator. One inherited through a fork has no thread to end it."""
        return other.estimator is self.estimator and other.process == self.process

    cdef int begin(self) except -1:
        """Join the queue, and wait until the estimator's earlier turns have ended."""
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
        """Add this turn to the queue, and return whether it must wait.

        It goes last, or just ahead of this thread's own earlier turn, which cannot end first.
        """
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
        """Leave the queue, and wake the estimator's next turn."""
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
    """Stop the interpreter from counting its references to an object, which only the garbage collector can then free.
    """
    PyUnstable_Object_EnableDeferredRefcount(shared)


@cython.final
cdef class lazy:
    """This is a cached property with no lock. Python 3.11's has one for all instances, which a fork can leave held.

    Python reads an instance's attribute directly only if the descriptor that it hides is of a compiled type.
    """

    cdef object compute

    def __cinit__(self, compute):
        self.compute = compute

    def __get__(self, instance, owner):
        if instance is None:
            return self
        value = self.compute(instance)
        PyObject_GenericSetAttr(instance, self.compute.__name__, value)  # This works on a frozen dataclass too.
        return value
