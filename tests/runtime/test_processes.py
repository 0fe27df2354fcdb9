"""Real processes: forked, shutting down, bound to cores, short of threads, and under a server."""

import os
import shutil
import socket
import subprocess
import sys
import textwrap
from http.client import HTTPConnection

import pytest
from support import python

import cgnb

pytestmark = [pytest.mark.subprocess, pytest.mark.skipif(sys.platform != "linux", reason="needs fork and /proc")]

FORKED = """
    import ctypes, os, signal
    from support import blobs
    X, y = blobs(100_000, 16, 4)

    def work():
        from cgnb import GaussianNB
        from cgnb._runtime import threads
        scores = []
        for threads.OPENMP_WORK in 1e18, 0:  # first as short jobs, and then as long ones
            scores.append(GaussianNB(n_jobs=2).fit(X, y).score(X, y))
        return min(scores)

    {before}
    for generation in range(2):
        if pid := {fork}():
            os._exit(os.waitpid(pid, 0)[1] != 0)
        signal.alarm(60)
        print(work() > 0.5, flush=True)
"""
# An empty parallel region, in the very libgomp that cgnb links to if it was built with one.
OTHER_OPENMP = (
    "ctypes.CDLL('libgomp.so.1').GOMP_parallel(ctypes.CFUNCTYPE(None, ctypes.c_void_p)(lambda _: None), None, 2, 0)"
)


@pytest.mark.parametrize("fork", ["os.fork", "ctypes.PyDLL(None).fork"], ids=["from Python", "from C"])
@pytest.mark.parametrize("first_user", ["cgnb", "scikit-learn", "another library"])
def test_a_forked_child_does_not_hang(first_user, fork):
    before = "work()"
    if first_user == "scikit-learn":
        pytest.importorskip("sklearn")
        before = "import cgnb, sklearn.cluster; sklearn.cluster.KMeans(2, n_init=1, max_iter=2).fit(X)"
    if first_user == "another library":  # and cgnb is first imported after the fork
        before = OTHER_OPENMP
        if python(f"import ctypes; {before}", check=False).returncode:
            pytest.skip("there is no system libgomp")
    assert python(FORKED.format(before=before, fork=fork)).stdout.split() == ["True", "True"]


TRAINED = """
    import os, threading, cgnb
    from support import blobs
    X, y = blobs(100_000, 16, 4)
    cgnb.runtime_info()
    cgnb._runtime.threads.OPENMP_WORK = 0  # so that these jobs count as long ones
    model = cgnb.GaussianNB(n_jobs=2).fit(X, y)
    expected = model.predict_proba(X)
    is_right = lambda: (model.predict_proba(X) == expected).all()
"""


def test_uwsgi_workers_answer_with_a_model_that_their_master_trained(tmp_path):
    uwsgi = shutil.which("uwsgi", path=os.path.dirname(sys.executable))
    if uwsgi is None:
        pytest.skip("uWSGI is not installed")
    app = """
    def application(environ, start_response):
        start_response("200 OK", [])
        model.fit(X, y)
        return [f"{is_right()} {cgnb.runtime_info()['threading']}".encode()]
    """
    (tmp_path / "app.py").write_text(textwrap.dedent(TRAINED + app))
    with socket.create_server(("127.0.0.1", 0)) as listener:
        command = [uwsgi, "--master", "--processes=2", "--die-on-term", "--need-app", "--harakiri=60"]
        command += [f"--http-socket=fd://{listener.fileno()}", f"--wsgi-file={tmp_path}/app.py"]
        command += [f"--home={sys.prefix}", f"--pythonpath={os.path.dirname(os.path.dirname(__file__))}"]
        server = subprocess.Popen(command, pass_fds=[listener.fileno()])
        try:
            for _ in range(4):
                connection = HTTPConnection(*listener.getsockname(), timeout=60)
                connection.request("GET", "/")
                assert connection.getresponse().read() == b"True pool"
        finally:
            server.terminate()
            server.wait()


def test_threads_serve_on_after_the_main_thread_has_ended():
    code = """
    if os.fork():
        os.wait()
    else:
        import atexit
        atexit.register(lambda: print(is_right()))
        threading.Thread(target=lambda: (threading.main_thread().join(), print(is_right()))).start()
    """
    assert python(TRAINED + code).stdout.split() == ["True", "True"]


def test_the_caller_does_the_work_of_threads_that_cannot_start():
    code = """
    if not os.fork():
        threading.stack_size(2**60)
        print(is_right(), flush=True)
        os._exit(0)
    os.wait()
    """
    assert python(TRAINED + code).stdout.split() == ["True"]


# The default count; the cores that new threads inherit; and in a child, the count, the answer and the caller's cores.
BOUND = """
    from cgnb._runtime import threads
    print(cgnb.runtime_info()["threads"], flush=True)

    class Spy(threads.compiled.Job):
        def run(self, *_):
            print(len(os.sched_getaffinity(0)))

    before = os.sched_getaffinity(0)
    threads._run_unbound(Spy(), 2, threads.unbound_cores() or before)
    if not os.fork():
        print(cgnb.runtime_info()["threads"], is_right(), os.sched_getaffinity(0) == before, flush=True)
        os._exit(0)
    os._exit(os.wait()[1])
"""


@pytest.mark.parametrize(
    ("first", "binding"),
    [
        ("cgnb", {"OMP_PROC_BIND": "true"}),
        ("cgnb", {"OMP_PLACES": "threads"}),
        ("sklearn.cluster", {"OMP_PROC_BIND": "spread"}),  # its own copy of libgomp binds the thread before ours loads
    ],
)
def test_bound_threads_keep_their_number(first, binding):
    pytest.importorskip(first)
    threads, cores = str(cgnb.runtime_info()["threads"]), str(len(os.sched_getaffinity(0)))
    said = python(f"    import {first}{TRAINED}{BOUND}", **binding).stdout.split()
    assert said == [threads, cores, threads, "True", "True"]


def test_bound_threads_honour_a_limit():
    code = "import cgnb; print(cgnb.runtime_info()['threads'])"
    assert python(code, OMP_PROC_BIND="true", OMP_NUM_THREADS="1").stdout.strip() == "1"
