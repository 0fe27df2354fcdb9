"""Data and helpers that several test files use."""

import os
import subprocess
import sys
import textwrap

import numpy as np
from numpy.testing import assert_allclose, assert_array_equal

import cgnb


def blobs(n=200, d=5, k=3, seed=0):
    """Overlapping Gaussian classes 0..k-1, all present, in random order."""
    rng = np.random.default_rng([seed, n, d, k])
    y = rng.permutation(np.arange(n) % k)
    means, spreads = rng.normal(0, 2 / d**0.5, (k, d)), np.exp(rng.normal(0, 0.5 / d**0.5, (k, d)))
    return means[y] + spreads[y] * rng.normal(size=(n, d)), y


def with_missing(X, share=0.2, seed=0):
    return np.where(np.random.default_rng(seed).random(X.shape) < share, np.nan, X)


def layouts(X):
    """The same numbers, laid out in every awkward way."""
    n, d = X.shape
    wide, tall = np.zeros((n, 2 * d + 1), X.dtype), np.zeros((3 * n, d), X.dtype)
    wide[:, 1::2], tall[::3] = X, X
    padded = np.full((n, d + 3), np.nan if X.dtype.kind == "f" else 1, X.dtype)
    padded[:, :d] = X
    unaligned = np.zeros(X.nbytes + 1, np.uint8)[1:].view(X.dtype).reshape(n, d)
    unaligned[:] = X
    read_only = X.copy()
    read_only.flags.writeable = False
    return {
        "fortran": np.asfortranarray(X),
        "every other column": wide[:, 1::2],
        "every third row": tall[::3],
        "beside other columns": padded[:, :d],
        "rows reversed": X[::-1].copy()[::-1],
        "columns reversed": X[:, ::-1].copy()[:, ::-1],
        "byte-swapped": X.astype(X.dtype.newbyteorder()),
        "unaligned": unaligned,
        "read-only": read_only,
    }


def assert_same_gaussians(a, b):
    for name in "classes_", "class_count_", "class_prior_", "theta_", "var_":
        assert_array_equal(getattr(a, name), getattr(b, name), name)


def python(code, *, check=True, **env):
    """Run code in a new interpreter, which can import these helpers."""
    path = os.pathsep.join(filter(None, [os.path.dirname(__file__), os.environ.get("PYTHONPATH")]))
    command, env = [sys.executable, "-c", textwrap.dedent(code)], {**os.environ, "PYTHONPATH": path, **env}
    done = subprocess.run(command, env=env, capture_output=True, text=True, timeout=200)
    assert not check or done.returncode == 0, done.stdout + done.stderr
    return done


KINDS = {0: "lognormal", 2: "categorical", 3: "poisson", 4: "bernoulli"}
STREAMING = {
    "gaussian": cgnb.GaussianNB,
    "gaussian, tuned": lambda: cgnb.GaussianNB(smoothing="feature", pooling=0.3, ddof=1, missing="ignore"),
    "bernoulli": lambda: cgnb.BernoulliNB(binarize=1.5),
    "multinomial": cgnb.MultinomialNB,
    "complement": lambda: cgnb.ComplementNB(norm=True),
    "categorical": cgnb.CategoricalNB,
    "kernel": cgnb.KernelNB,
    "mixed": lambda: cgnb.MixedNB(kinds=KINDS),
    "mixed, kernel": lambda: cgnb.MixedNB(kinds={**KINDS, 1: "kernel"}),
    "linear": cgnb.LinearDiscriminantAnalysis,
    "quadratic": lambda: cgnb.QuadraticDiscriminantAnalysis(reg_param=0.01, ddof=1),
}
ESTIMATORS = {
    **STREAMING,
    "cv": cgnb.GaussianNBCV,
    "weighted": cgnb.WeightedNB,
    "weighted, correlations": lambda: cgnb.WeightedNB(correlations=True, kinds=KINDS),
    "weighted, mixtures": lambda: cgnb.WeightedNB(mixtures=True, kinds=KINDS),
    "box-cox": lambda: cgnb.MixedNB(kinds={**KINDS, 5: "boxcox"}),
    "ledoit-wolf": lambda: cgnb.QuadraticDiscriminantAnalysis(shrinkage="auto"),
}


def has_bins(model):
    return isinstance(model, cgnb.KernelNB) or "kernel" in getattr(model, "kinds_", {}).values()


def kernel_counts(model):
    """Return what the kernel columns' bins hold, as 2 x columns x classes: their weights, and their effective rows."""
    [histograms] = (part.statistics for part in model._finish_model().parts if part.family.name == "kernel")
    counts = histograms.table.sum_by_column(histograms.table.counts)
    return np.array([counts, counts * histograms.per_weight])


def assert_as_one_fit(model, expected, rows, tolerance=1e-9, other_bins=None):
    """Assert that a model which learned its rows in parts has the counts and the answers of one fit.

    Where kernel columns may have other edges than one fit gives them, `other_bins` bounds the mean difference in the
    probabilities. Their counts must be the same even then.
    """
    assert_array_equal(model.classes_, expected.classes_)
    assert_allclose(model.class_count_, expected.class_count_, rtol=tolerance)
    if has_bins(model):
        assert_allclose(kernel_counts(model), kernel_counts(expected), rtol=tolerance)
    if has_bins(model) and other_bins is not None:
        error = np.abs(model.predict_proba(rows) - expected.predict_proba(rows)).mean()
        assert error < other_bins, error
        return
    for method in "predict_proba", "predict_joint_log_proba":
        assert_allclose(getattr(model, method)(rows), getattr(expected, method)(rows), rtol=tolerance, atol=tolerance)


def sample_for_all(n=240, seed=0):
    """Rows that every estimator above can take, and text labels."""
    X, y = blobs(n, 6, 3, seed)
    X = np.exp(X / 2)
    X[:, 2:4], X[:, 4] = np.floor(2 * X[:, 2:4]), X[:, 4] > 1
    return X, np.array(["b", "c", "a"])[y]
