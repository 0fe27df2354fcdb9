"""Runs the wheel's OpenMP and scikit-learn's in one process. The arguments give the order of the two imports."""

import faulthandler
import sys
from importlib import import_module
from pathlib import Path

import numpy as np
from threadpoolctl import threadpool_info, threadpool_limits


def main() -> None:
    faulthandler.dump_traceback_later(120, exit=True)  # a clash may be a hang
    for name in sys.argv[1:]:
        import_module(name)
    from sklearn.cluster import KMeans
    from sklearn.naive_bayes import GaussianNB

    import cgnb
    from cgnb._runtime import threads

    threads.OPENMP_WORK = 0  # Jobs this short would otherwise run on cgnb's own pool.
    y = np.arange(200_000) % 5
    X = np.random.default_rng(0).normal(y[:, None], size=(len(y), 16))
    expected = GaussianNB().fit(X, y).predict(X)
    for _ in range(3):
        KMeans(5, n_init=1, max_iter=5, random_state=0).fit(X)
        np.testing.assert_array_equal(cgnb.GaussianNB(n_jobs=2).fit(X, y).predict(X), expected)
    owners = {Path(pool["filepath"]).parent.name for pool in threadpool_info() if pool["user_api"] == "openmp"}
    assert owners == {"cgnb.libs", "scikit_learn.libs"}, owners
    with threadpool_limits(1):
        assert cgnb.runtime_info()["threads"] == 1, "threadpoolctl does not reach the wheel's OpenMP"
    print("OpenMP from", " and ".join(sorted(owners)), "ran in one process.")


if __name__ == "__main__":
    main()
