"""What docs/limits.md says of sizes and memory."""

import sys
import tracemalloc

import numpy as np
import pytest
from support import blobs, python

import cgnb

MB = 10**6
linux = pytest.mark.skipif(sys.platform != "linux", reason="caps memory with RLIMIT_DATA, and reads /proc")


def having(method):
    return [name for name in cgnb.__all__ if hasattr(getattr(cgnb, name), method)]


CAPPED = """
    import re, resource, warnings
    import numpy as np
    from cgnb import *
    warnings.simplefilter("ignore", UserWarning)
    ids, wide = np.arange(2**10), 2**18 + 1

    def cap(megabytes):
        used = 1024 * int(re.search(r"VmData:\\s*(\\d+)", open("/proc/self/status").read())[1])
        resource.setrlimit(resource.RLIMIT_DATA, (used + megabytes * 10**6,) * 2)

    def rows(n_rows, n_features):
        return np.broadcast_to(np.arange(n_rows, dtype=float)[:, None] % 3, (n_rows, n_features))
"""
PAST_A_LIMIT = [
    *(f"{name}().fit(rows(2**10, wide), ids)" for name in having("fit")),
    *(f"{name}().partial_fit(rows(2, wide), [0, 1], classes=ids)" for name in having("partial_fit")),
    "GaussianNB.from_parameters(rows(2**10, wide), rows(2**10, wide))",
    "QuadraticDiscriminantAnalysis().partial_fit(rows(2, 2**13), [0, 1], classes=ids)",
    "QuadraticDiscriminantAnalysis().fit(rows(4, 2**14), [0, 0, 1, 1])",
    "LinearDiscriminantAnalysis().fit(rows(2**10, wide), ids % 2)",
    "LinearDiscriminantAnalysis().fit(rows(2**15, 2**14 + 1), np.arange(2**15) % 2)",
    "CategoricalNB().fit([[0], [2**27]], [0, 1])",
    "CategoricalNB(min_categories=2**27 + 1).fit([[0], [1]], [0, 1])",
    "CategoricalNB().fit([[0], [1]], [0, 1]).partial_fit([[2**27]], [0])",
    "CategoricalNB().fit([[0], [1]], [0, 1]).learn_one([2**27], 0)",
    "CategoricalNB().fit([[wide]], [0]).merge(CategoricalNB().fit(rows(2**10, 1), ids))",
    "MixedNB(kinds={0: 'categorical'}).fit(np.arange(2**15)[:, None], np.arange(2**15))",
    "KernelNB().fit(rows(2**10, 2**12 + 1), ids)",
    "MixedNB(kinds=dict.fromkeys(range(2**12 + 1), 'kernel')).fit(rows(2**10, 2**12 + 1), ids)",
    "GaussianNB().fit(rows(8, 2**10), [0, 1] * 4).explain(rows(2**19 + 1, 2**10))",
]


@linux
@pytest.mark.subprocess
def test_a_model_past_a_limit_is_refused_under_a_cap_on_memory():
    code = f"""
    cap(500)
    for call in {PAST_A_LIMIT!r}:
        try:
            eval(call)
        except (ValueError, MemoryError) as error:
            print("refused" if "2^" in str(error) else call)
    """
    assert python(CAPPED + code, OMP_NUM_THREADS="2").stdout.splitlines() == ["refused"] * len(PAST_A_LIMIT)


@linux
@pytest.mark.subprocess
@pytest.mark.large
def test_more_cells_than_memory_or_32_bits_can_hold():
    code = """
    X = np.broadcast_to(np.arange(2**21 + 3, dtype=np.uint8)[:, None] % 2, (2**21 + 3, 2**10))
    cap(100)
    model = GaussianNB(var_smoothing=0.1).fit(X, X[:, 0])
    print(X.size > 2**31, (model.predict(X) == X[:, 0]).all(), *model.class_count_ - 2**20)
    """
    assert python(CAPPED + code, OMP_NUM_THREADS="2").stdout.split() == ["True", "True", "2.0", "1.0"]


def working_memory(call, *arguments):
    """The most that the call holds, beyond what it leaves behind."""
    tracemalloc.start()
    try:
        _ = call(*arguments)
        left, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    return peak - left


def model_size(name, n_classes, n_features, n_categories):
    each = {"CategoricalNB": 8 * n_categories, "KernelNB": 8 * 1024}.get(
        name, 32 + 8 * n_features * ("Analysis" in name)
    )
    return n_classes * n_features * each


MERGING = [name for name in having("merge") if name != "WeightedNB"]


@pytest.mark.parametrize("name", MERGING)
@pytest.mark.parametrize(("n_rows", "n_features", "n_classes"), [(400_000, 4, 3), (10_000, 2, 300), (2000, 100, 4)])
def test_a_call_needs_no_more_memory_than_is_stated(name, n_rows, n_features, n_classes):
    X, y = np.floor(np.random.default_rng(0).uniform(0, 6, (n_rows, n_features))), np.arange(n_rows) % n_classes
    model, size = getattr(cgnb, name)(n_jobs=2), model_size(name, n_classes, n_features, 6)
    for train in model.fit, model.partial_fit:
        assert working_memory(train, X, y) <= 8 * n_rows + 2 * (2 * size + 2 * MB)
    for_each_thread = 520 * n_classes + (600 if "Analysis" in name else 24) * n_features + 80_000
    model.predict(X[:1]), model.predict_joint_log_proba(X[:1])
    for predict in model.predict, model.predict_proba, model.predict_joint_log_proba:
        assert working_memory(predict, X) <= size / 2 + 2 * for_each_thread
    assert working_memory(model.score, X, y) <= 33 * n_rows + size / 2 + 2 * for_each_thread


def test_categorical_training_holds_only_the_counts_and_their_logs():
    assert working_memory(cgnb.CategoricalNB().fit, [[0], [1], [2], [10**6]], [0, 0, 1, 1]) < 2 * MB


@pytest.mark.large
@pytest.mark.parametrize("name", MERGING)
def test_another_dtype_is_converted_a_block_at_a_time(name):
    X, y = np.random.default_rng(0).integers(0, 6, (10**6, 8)).astype(np.float16), np.arange(10**6) % 3
    model = getattr(cgnb, name)(n_jobs=2)
    assert max(working_memory(model.fit, X, y), working_memory(model.predict, X)) < 40 * MB


@pytest.mark.parametrize("name", ["GaussianNB", "BernoulliNB", "MultinomialNB", "ComplementNB"])
def test_a_sparse_matrix_is_never_made_dense(name):
    X, y = pytest.importorskip("scipy.sparse").eye(30_000, format="csr"), np.arange(30_000) % 3
    model = getattr(cgnb, name)(n_jobs=2)
    assert max(working_memory(model.fit, X, y), working_memory(model.predict, X)) < 20 * MB


def test_cross_validation_holds_one_split_at_a_time():
    X, y = blobs(20_000, 2)
    few, many = (working_memory(cgnb.GaussianNBCV(cv, n_jobs=2).fit, X, y) for cv in (4, 40))
    assert many < few + 10 * 8 * len(y)
