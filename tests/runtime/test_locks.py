"""The writers' lock, and the silence that is one thread's own."""

import sys
import threading
import time
import warnings

import pytest
from support import python

from cgnb._runtime.threads import updating
from cgnb._runtime.warnings import quiet, warn

linux = pytest.mark.skipif(sys.platform != "linux", reason="needs fork and signals")


def started(target, *args):
    thread = threading.Thread(target=target, args=args, daemon=True)
    thread.start()
    return thread


def test_writers_exclude_each_other_and_may_nest():
    total = [0]

    def add():
        for _ in range(200):
            with updating(total):
                with updating(total):
                    seen = total[0]
                time.sleep(0)
                total[0] = seen + 1

    for thread in [started(add) for _ in range(4)]:
        thread.join()
    assert total == [800]


def test_a_waiting_writer_goes_before_one_that_comes_back():
    order = []

    def write(name):
        with updating(order):
            order.append(name)

    with updating(order):
        references = sys.getrefcount(order)
        waiter = started(write, "waiter")
        while sys.getrefcount(order) == references:  # its turn refers to the estimator
            time.sleep(0.001)
        time.sleep(0.05)
    write("again")
    waiter.join()
    assert order == ["waiter", "again"]


def test_another_estimator_does_not_wait():
    def write(estimator):
        with updating(estimator):
            estimator.append("written")

    first, equal = [], []
    with updating(first):
        started(write, equal).join(30)
        assert equal == ["written"]


HELD = """
    import ctypes, os, signal, threading
    from cgnb._runtime.threads import updating
    model, held, done = object(), threading.Event(), threading.Event()

    def hold():
        with updating(model):
            held.set()
            done.wait()

    def write(*_):
        with updating(model):
            print("written", flush=True)

    threading.Thread(target=hold, daemon=True).start()
    held.wait()
    signal.alarm(60)
"""


@linux
@pytest.mark.subprocess
def test_a_fork_leaves_the_lock_free():
    code = """
    for fork in os.fork, ctypes.PyDLL(None).fork:
        threading.Event().wait(0.05)  # until the other thread has let go of the GIL
        if not fork():
            signal.alarm(60)
            write()
            os._exit(0)
        os.wait()
    """
    assert python(HELD + code).stdout.split() == ["written"] * 2


@linux
@pytest.mark.subprocess
def test_a_waiting_writer_hears_signals():
    code = """
    def interrupt(*_):
        done.set()
        write()
        raise KeyboardInterrupt

    signal.signal(signal.SIGINT, interrupt)
    threading.Timer(0.2, os.kill, (os.getpid(), signal.SIGINT)).start()
    try:
        write()
    except KeyboardInterrupt:
        print("interrupted", flush=True)
    threading.Thread(target=write).start()
    """
    assert python(HELD + code).stdout.split() == ["written", "interrupted", "written"]


def test_quiet_silences_one_thread_and_leaves_the_filters():
    inside = threading.Event()
    with pytest.warns(UserWarning) as heard:
        other = started(lambda: inside.wait() and warn("another thread"))
        filters = list(warnings.filters)
        with quiet():
            inside.set()
            other.join()
            warn("silenced")
            assert warnings.filters == filters
        warn("afterwards")
    assert [str(warning.message) for warning in heard] == ["another thread", "afterwards"]
