"""Runs every estimator on threads that have musl's default stack. One that is too small ends the process."""

import ctypes
import faulthandler
from concurrent.futures import ThreadPoolExecutor

import numpy as np

import cgnb
from cgnb._runtime import threads

# Rows, features and classes: narrow, wide, and with many classes. Each is large enough to be shared among threads.
SHAPES = [(200_000, 3, 2), (4000, 300, 3), (12_000, 20, 150)]
SEARCHING = {"GaussianNBCV", "WeightedNB"}  # too slow for many classes


def default_stack() -> int:
    libc, attributes, size = ctypes.CDLL(None), ctypes.create_string_buffer(128), ctypes.c_size_t()
    libc.pthread_getattr_default_np(attributes)
    libc.pthread_attr_getstacksize(attributes, ctypes.byref(size))
    return size.value


def use(estimator: type, n_rows: int, n_features: int, n_classes: int) -> None:
    rng, y = np.random.default_rng(0), np.arange(n_rows) % n_classes
    X = rng.poisson(rng.uniform(1, 6, (n_classes, n_features))[y]).astype(float)
    model = estimator(n_jobs=2).fit(X, y)
    for rows in X, np.asfortranarray(X, np.float32):
        assert (model.predict(rows) == model.predict_proba(rows).argmax(axis=1)).mean() > 0.99
    assert model.predict_one(X[0]) == model.predict(X[:1])[0]


def main() -> None:
    faulthandler.enable()
    assert default_stack() <= 128 * 1024, f"threads get {default_stack()} bytes here, so this would show nothing"
    estimators = [cls for name in cgnb.__all__ if hasattr(cls := getattr(cgnb, name), "fit")]
    for threading in "openmp", "pool":
        threads.openmp_is_usable = lambda usable=threading == "openmp": usable
        assert cgnb.runtime_info()["threading"] == threading
        with ThreadPoolExecutor(1) as caller:  # so that the caller's stack is small too
            for estimator in estimators:
                for shape in SHAPES[: 2 if estimator.__name__ in SEARCHING else None]:
                    caller.submit(use, estimator, *shape).result()
        print(f"{len(estimators)} estimators ran on stacks of {default_stack() // 1024} KiB, with {threading}.")


if __name__ == "__main__":
    main()
