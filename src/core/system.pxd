# The system's threads and locks, through Python's portable wrappers. None needs the GIL unless it says so.

cdef extern from "pythread.h" nogil:
    ctypedef void* PyThread_type_lock
    enum: WAIT_LOCK, PY_LOCK_ACQUIRED
    const unsigned long PYTHREAD_INVALID_THREAD_ID
    PyThread_type_lock PyThread_allocate_lock()
    int PyThread_acquire_lock(PyThread_type_lock lock, int wait)
    int PyThread_acquire_lock_timed(PyThread_type_lock lock, long long microseconds, bint interruptible)
    void PyThread_release_lock(PyThread_type_lock lock)
    void PyThread_free_lock(PyThread_type_lock lock)
    unsigned long PyThread_get_thread_ident()
    unsigned long PyThread_start_new_thread(void (*function)(void*) noexcept, void* argument)  # needs the GIL

cdef extern from * nogil:
    """
    #ifdef _WIN32
    #include <process.h>
    #define getpid _getpid
    #else
    #include <unistd.h>
    #endif
    """
    int getpid()


cdef inline PyThread_type_lock new_held_lock() noexcept nogil:
    """Return a lock that one thread can wait on until another releases it, or NULL if there is no memory for one."""
    cdef PyThread_type_lock lock = PyThread_allocate_lock()
    if lock != NULL:
        PyThread_acquire_lock(lock, WAIT_LOCK)
    return lock
