# cgnb's own pool of worker threads, which never makes a caller wait for a worker that has not begun.
#
# A caller offers a task to some workers, runs the same task itself, and then withdraws the offers that nobody took. So
# a worker that has no core, as just after a BLAS call whose threads still spin, costs nothing. OpenMP cannot do that,
# since a parallel region ends only when its whole team has passed through it.
#
# A caller first hires its workers, which reserves them for its task alone.
# Workers live as long as the process and never run Python code. A forked child starts its own. All of this is inline.

from cgnb._runtime.system cimport (PYTHREAD_INVALID_THREAD_ID, WAIT_LOCK, PyThread_acquire_lock, PyThread_release_lock,
                                   PyThread_start_new_thread, PyThread_type_lock, atomic_load, atomic_replace,
                                   atomic_store, getpid, new_held_lock, yield_core)

cdef enum:
    # This is about the largest machines' cores. Callers that find every worker taken make do with fewer.
    POOL_SIZE = 256
    # An idle worker looks for an offer this often before it sleeps, and yields its core in between. That takes a few
    # milliseconds, as OpenMP's wait does, and spares the next job the 100 microseconds that a sleeping core needs.
    WORKER_POLLS = 20000
    # A caller looks this often for the end of a worker's last block, for about 50 microseconds, before it sleeps. It
    # never yields, since another program could then keep its core for milliseconds.
    CALLER_POLLS = 200000

# These are the states of a worker.
cdef enum:
    IDLE
    OFFERED
    WORKING

ctypedef void (*Task)(void* argument) noexcept nogil

# A sleeper is a thread that may block until a worker's state changes.
cdef struct Sleeper:
    long is_asleep
    PyThread_type_lock alarm    # The thread sleeps by waiting for this lock. Releasing it wakes the thread.

cdef struct Worker:
    long state
    long hired_in       # the id of the process in which a caller has hired this worker, or 0
    long started_in     # the id of the process in which its thread runs, or 0
    Task task
    void* argument
    Sleeper thread, caller
    Worker* next        # the same caller's next worker, or NULL


cdef inline void await_state(Worker* worker, long state, Sleeper* sleeper, int polls, bint yields) noexcept nogil:
    """Return once the worker is seen in that state, or after one sleep. The state may have changed again by then."""
    cdef int _poll
    for _poll in range(polls):
        if atomic_load(&worker.state) == state:
            return
        if yields:
            yield_core()
    atomic_store(&sleeper.is_asleep, True)
    # If the state has changed meanwhile and this thread clears the flag itself, it need not sleep. If the other thread
    # clears the flag, that one releases the lock, which must then be taken again.
    if atomic_load(&worker.state) != state or not atomic_replace(&sleeper.is_asleep, True, False):
        PyThread_acquire_lock(sleeper.alarm, WAIT_LOCK)


cdef inline void announce_state(Worker* worker, long state, Sleeper* sleeper) noexcept nogil:
    """Set the worker's state, and wake the thread that waits for it."""
    atomic_store(&worker.state, state)
    if atomic_replace(&sleeper.is_asleep, True, False):
        PyThread_release_lock(sleeper.alarm)


cdef inline void serve(void* address) noexcept nogil:
    """Run every task that is offered to the worker at that address, for ever."""
    cdef Worker* worker = <Worker*>address
    while True:
        await_state(worker, OFFERED, &worker.thread, WORKER_POLLS, True)
        if atomic_replace(&worker.state, OFFERED, WORKING):
            worker.task(worker.argument)
            announce_state(worker, IDLE, &worker.caller)


cdef inline bint start_thread(Worker* worker) noexcept:
    """Give a hired worker a thread in this process, if it has none. Return False if the system refuses."""
    if worker.started_in == worker.hired_in:
        return True
    if worker.started_in or worker.thread.alarm == NULL or worker.caller.alarm == NULL:
        # A fork may have caught the parent's locks in any state, so they are abandoned.
        worker.thread, worker.caller = Sleeper(False, new_held_lock()), Sleeper(False, new_held_lock())
    worker.state, worker.started_in = IDLE, 0
    if worker.thread.alarm != NULL and worker.caller.alarm != NULL:
        if PyThread_start_new_thread(serve, worker) != PYTHREAD_INVALID_THREAD_ID:
            worker.started_in = worker.hired_in
    return worker.started_in != 0


cdef inline Worker* hire_workers(Worker* pool, int wanted) noexcept:
    """Return a chain of up to `wanted` workers from `pool` (POOL_SIZE,), which no other caller can then hire."""
    cdef Worker* hired = NULL
    cdef Worker* worker = pool
    cdef long hired_in, process = getpid()
    while wanted and worker < pool + POOL_SIZE:
        hired_in = atomic_load(&worker.hired_in)
        if hired_in != process and atomic_replace(&worker.hired_in, hired_in, process):
            if not start_thread(worker):
                atomic_store(&worker.hired_in, 0)
                break
            worker.next, hired = hired, worker
            wanted -= 1
        worker += 1
    return hired


cdef inline void share_task(Worker* hired, Task task, void* argument) noexcept nogil:
    """Run a task on this thread, and on those of the hired workers that begin in time. Then let the workers go.

    The task must leave nothing to begin once any one thread has returned from it.
    """
    cdef Worker* worker = hired
    while worker != NULL:
        worker.task, worker.argument = task, argument
        announce_state(worker, OFFERED, &worker.thread)
        worker = worker.next
    task(argument)
    while hired != NULL:
        worker, hired = hired, hired.next
        if not atomic_replace(&worker.state, OFFERED, IDLE):
            while atomic_load(&worker.state) != IDLE:
                await_state(worker, IDLE, &worker.caller, CALLER_POLLS, False)
        atomic_store(&worker.hired_in, 0)
