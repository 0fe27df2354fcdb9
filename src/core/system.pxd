# The system's threads, locks and atomic operations, in portable forms. None needs the GIL unless it says so.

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
    __declspec(dllimport) int __stdcall SwitchToThread(void);
    #define yield_core SwitchToThread
    #else
    #include <sched.h>
    #include <unistd.h>
    #define yield_core sched_yield
    #endif
    """
    int getpid()
    void yield_core()

# These operations are sequentially consistent. C11 has them too, but older versions of Microsoft's compiler do not.
cdef extern from * nogil:
    """
    #if defined(__GNUC__) || defined(__clang__)
    #define cgnb_load(at) __atomic_load_n(at, __ATOMIC_SEQ_CST)
    #define cgnb_store(at, value) __atomic_store_n(at, value, __ATOMIC_SEQ_CST)
    static inline int cgnb_replace(long *at, long expected, long value) {
        return __atomic_compare_exchange_n(at, &expected, value, 0, __ATOMIC_SEQ_CST, __ATOMIC_SEQ_CST);
    }
    #else
    #include <intrin.h>
    #ifdef _M_X64
    #define cgnb_load(at) (*(volatile long *)(at))
    #else
    #define cgnb_load(at) _InterlockedOr(at, 0)
    #endif
    #define cgnb_store(at, value) _InterlockedExchange(at, value)
    #define cgnb_replace(at, expected, value) (_InterlockedCompareExchange(at, value, expected) == (expected))
    #endif
    """
    long atomic_load "cgnb_load" (long* at)
    void atomic_store "cgnb_store" (long* at, long value)
    # This stores the value only if it finds the expected one, and returns whether it did.
    bint atomic_replace "cgnb_replace" (long* at, long expected, long value)


cdef inline PyThread_type_lock new_held_lock() noexcept nogil:
    """Return a lock that one thread can wait on until another releases it, or NULL if there is no memory for one."""
    cdef PyThread_type_lock lock = PyThread_allocate_lock()
    if lock != NULL:
        PyThread_acquire_lock(lock, WAIT_LOCK)
    return lock
