"""`partial_fit` and `learn_one` tune WeightedNB from a sample. The oracle is one fit of all the rows in that order."""

import io
import pickle
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import cgnb
from cgnb import WeightedNB
from cgnb._model import sample

N = 1500
RNG = np.random.default_rng(0)
Y = RNG.choice(3, 3 * N, p=[0.5, 0.3, 0.2])
SIGNALS = RNG.normal(size=(3 * N, 3)) + 1.5 * np.eye(3)[Y]
X = np.column_stack([SIGNALS, SIGNALS[:, [0, 0, 0]] + 0.1 * RNG.normal(size=(3 * N, 3)), RNG.normal(size=3 * N)])
ORDERS = {"random": np.arange(N), "class": np.argsort(Y[:N], kind="stable"), "column": np.argsort(X[:N, 1])}


def loss(model, x=X):
    return -model.predict_log_proba(x[N:])[np.arange(2 * N), Y[N:]].mean()


def streamed(rows, size, x=X, **params):
    model = WeightedNB(**params)
    for start in range(0, len(rows), size):
        model.partial_fit(x[rows[start : start + size]], Y[rows[start : start + size]])
    return model


def one_at_a_time(model, rows):
    for i in rows:
        model.learn_one(X[i].tolist(), int(Y[i]))
    return model


def assert_near_one_fit(model, rows, x=X):
    whole = WeightedNB(**model.get_params()).fit(x[rows], Y[rows])
    assert loss(model, x) < loss(whole, x) + 0.02
    assert model.score(x[N:], Y[N:]) > whole.score(x[N:], Y[N:]) - 0.01


def sampled_cells(model, column=0):
    return model._finish_model().sample.rows.cells[column]


def saved_arrays(model):
    model.save(file := io.BytesIO())
    return dict(np.load(io.BytesIO(file.getvalue())))


@pytest.mark.parametrize("mixtures", [False, True])
@pytest.mark.parametrize("order", ORDERS)
def test_batches_end_near_one_fit(order, mixtures):
    assert_near_one_fit(streamed(ORDERS[order], 70, mixtures=mixtures), ORDERS[order])


def test_batches_of_few_rows_give_the_answers_of_one_fit():
    model, whole = WeightedNB(mixtures=True), WeightedNB(mixtures=True).fit(X[:250], Y[:250])
    for rows in np.split(np.arange(250), [1, 30, 246, 248]):
        model.partial_fit(X[rows], Y[rows])
    assert_allclose(model.predict_proba(X[N:]), whole.predict_proba(X[N:]), atol=1e-9)


@pytest.mark.parametrize("order", ["random", "class"])
def test_single_rows_start_a_model_and_end_near_one_fit(order):
    assert_near_one_fit(one_at_a_time(WeightedNB(), ORDERS[order]), ORDERS[order])


@pytest.mark.parametrize("size", [1, 40])
def test_rows_sorted_by_a_column_of_mostly_zeros_give_it_its_weight(size):
    x = np.c_[SIGNALS[:, :2], np.where((Y == 2) & (X[:, 6] > 0), 3 + X[:, 6], 0)]
    rows = np.argsort(x[:N, 2], kind="stable")
    assert_near_one_fit(streamed(rows, size, x), rows, x)


def test_a_sample_that_is_full_stays_bounded_and_is_the_same_in_any_batches(monkeypatch):
    monkeypatch.setattr(sample, "SAMPLE_ROWS", 900)
    small, large = streamed(ORDERS["class"], 100), streamed(ORDERS["class"], 1000)
    assert len(sampled_cells(small)) <= 900
    assert_array_equal(sampled_cells(small), sampled_cells(large))
    assert_near_one_fit(small, ORDERS["class"])


def test_mixtures_that_start_on_one_row_catch_up():
    rows = np.random.default_rng(1).uniform(0, 3, (3000, 2))
    labels, model = rows.astype(int).sum(axis=1) % 2, WeightedNB(mixtures=True)
    for part in np.split(np.arange(2000), [1, 16, 300, 900, 1900]):
        model.partial_fit(rows[part], labels[part])
    assert model.score(rows[2000:], labels[2000:]) > 0.9


def test_a_sampled_mixture_outlasts_forgetting_more_rows_than_were_sampled(monkeypatch):
    monkeypatch.setattr(sample, "SAMPLE_ROWS", 1500)
    rows = np.random.default_rng(1).uniform(0, 3, (8000, 2))
    labels = rows.astype(int).sum(axis=1) % 2
    model = WeightedNB(mixtures=True).fit(iter(np.split(rows[:7000], 7)), labels[:7000])
    assert model.forget(rows[:2000], labels[:2000]).score(rows[7000:], labels[7000:]) > 0.88


def test_a_column_that_comes_only_in_the_last_batch_gets_its_weight():
    late = np.where((np.arange(3 * N) < 200)[:, None] & (np.arange(7) == 1), np.nan, X)
    model = WeightedNB().partial_fit(late[:200], Y[:200])
    assert model.weights_[1] == 0
    assert model.partial_fit(late[200:N], Y[200:N]).weights_[1] == pytest.approx(1, abs=0.3)


def test_a_rare_class_that_comes_last_is_tuned_for():
    rows = np.r_[np.flatnonzero(Y[:N] == 0), np.flatnonzero(Y[:N] == 1)[:40]]
    model = streamed(rows, len(rows) - 40)
    assert_allclose(model.weights_, WeightedNB().fit(X[rows], Y[rows]).weights_, atol=0.15)


@pytest.mark.parametrize("start", ["fit", "partial_fit"])
@pytest.mark.parametrize("n_wrong", [100, 400, 2000])
def test_a_mislabelled_batch_costs_what_it_costs_one_fit_and_can_be_forgotten(start, n_wrong):
    model = getattr(WeightedNB(mixtures=True), start)(X[:N], Y[:N])
    before, wrong = loss(model), (X[N : N + n_wrong], Y[N : N + n_wrong][::-1])
    whole = WeightedNB(mixtures=True).fit(X[: N + n_wrong], np.r_[Y[:N], wrong[1]])
    assert loss(model.partial_fit(*wrong)) < loss(whole) + (0.03 if n_wrong < N else 0.2)
    assert loss(model.forget(*wrong)) < before + 0.02


def test_mixtures_give_way_to_the_columns_when_forgetting_leaves_their_sums_too_few_digits():
    start, n_lost = pickle.dumps(WeightedNB(mixtures=True).fit(X[:40], Y[:40])), 0
    plain = loss(WeightedNB().fit(X[:40], Y[:40]))
    for size in np.geomspace(3e4, 3e5, 12):  # A nearer row is forgotten exactly, and a further one is refused.
        model, row = pickle.loads(start), (X[0] + size).tolist()
        with suppress(ValueError):
            if not model.learn_one(row, 0).forget_one(row, 0).correlation_weights_:
                lost, n_lost = model, n_lost + 1
    assert n_lost
    assert_array_equal(lost.class_count_, np.bincount(Y[:40]))
    assert loss(lost) < plain + 0.05
    assert "mixture term" in lost.partial_fit(X[40:200], Y[40:200]).correlation_weights_


@pytest.mark.filterwarnings("ignore:Odd cells")
def test_columns_take_over_from_mixtures_that_a_change_of_kind_ends():
    rows = np.column_stack([X[:, :3].astype(object), X[:, 6].astype(str)])
    rows[:N, 3] = np.random.default_rng(0).choice(["1", "2", "x"], N)
    rows[:, 2] = X[:, 2] + X[:, 0]  # The correlation takes the weight from the columns.
    later = slice(N, N + 600)
    mixed, plain = (
        WeightedNB(mixtures=mixtures).fit(rows[:N], Y[:N]).partial_fit(rows[later], Y[later])
        for mixtures in (True, False)
    )
    assert mixed.kinds_[3] == "kernel"
    assert not mixed.correlation_weights_
    assert loss(mixed, rows) < loss(plain, rows) + 0.1


def test_forgotten_rows_leave_the_sample():
    model = one_at_a_time(streamed(np.arange(300), 100), range(300, 310)).forget(X[50:100], Y[50:100])
    for i in 0, 305:
        model.forget_one(X[i].tolist(), int(Y[i]))
    assert_array_equal(sampled_cells(model), np.delete(X[:310, 0], [0, *range(50, 100), 305]))


def test_forgetting_one_of_several_equal_rows_leaves_the_others():
    model = WeightedNB().partial_fit([["a"], ["b"], ["a"], ["a"], ["a"]], [0, 1, 0, 1, 0])
    assert sampled_cells(model.forget([["a"], ["a"]], [0, 0])).tolist() == ["b", "a", "a"]


def test_the_weights_follow_rows_that_outweigh_faded_ones(monkeypatch):
    monkeypatch.setattr(sample, "SAMPLE_ROWS", 600)
    model = streamed(np.arange(3 * N), N, SIGNALS)
    for rows in np.split(np.arange(N), 5):
        model.decay(0.1).partial_fit(np.c_[SIGNALS[rows, :2], SIGNALS[rows, 0]], Y[rows])
    assert_allclose(model.weights_, [0.5, 1, 0.5], atol=0.3)


def test_asking_between_rows_changes_no_answer_and_stops_no_learning():
    asked, left_alone = (WeightedNB().partial_fit(X[:30], Y[:30]) for _ in range(2))
    weights = asked.weights_
    for i in range(30, 90):
        live = one_at_a_time(asked, [i]).predict_proba_one(X[0].tolist())
        assert_allclose(asked.predict_proba(X[:2])[0], list(live.values()), atol=1e-9)
    assert (asked.weights_ != weights).any()
    assert_array_equal(asked.weights_, one_at_a_time(left_alone, range(30, 90)).weights_)


def test_threads_lose_no_rows_though_each_moves_the_clusters():
    model = WeightedNB(mixtures=True).partial_fit(X[:100], Y[:100])
    with ThreadPoolExecutor(3) as pool:
        list(pool.map(lambda rows: model.partial_fit(X[rows], Y[rows]), np.split(np.arange(100, 700), 6)))
    assert_array_equal(model.class_count_, np.bincount(Y[:700]))
    assert_array_equal(np.sort(sampled_cells(model)), np.sort(X[:700, 0]))


def test_no_file_or_pickle_has_the_sample():
    model = one_at_a_time(streamed(np.arange(300), 100, mixtures=True), range(300, 303))
    stored = pickle.dumps(model) + b"".join(map(bytes, saved_arrays(model).values()))
    assert len(sampled_cells(model)) == 303
    assert pickle.loads(pickle.dumps(model._finish_model())).sample is None
    assert not any(cell.tobytes() in stored for cell in X[:303, 0])


def test_a_loaded_model_keeps_its_weights_until_it_has_a_new_sample():
    streamed(np.arange(400), 100).save(file := io.BytesIO())
    model = cgnb.load(io.BytesIO(file.getvalue()))
    weights = model.weights_
    assert_array_equal(one_at_a_time(model, range(400, 700)).weights_, weights)
    assert (model.partial_fit(X[700:N], Y[700:N]).weights_ != weights).any()
    assert_near_one_fit(model, np.arange(N))


def test_weights_from_a_splitter_that_needs_groups_stand():
    splitter = pytest.importorskip("sklearn.model_selection").GroupKFold(3)
    model = WeightedNB(cv=splitter).fit(X[:300], Y[:300], groups=np.arange(300) // 10)
    weights = model.weights_
    assert_array_equal(model.partial_fit(X[300:N], Y[300:N]).weights_, weights)


def test_a_table_of_every_kind_is_sampled_as_it_was_given():
    pd, rng = pytest.importorskip("pandas"), np.random.default_rng(2)
    y = rng.integers(0, 2, 600)
    frame = pd.DataFrame({
        "when": pd.Series(pd.to_datetime(rng.integers(0, 99, 600) + 60 * y, unit="D")).mask(Y[:600] == 2),
        "took": pd.to_timedelta(rng.integers(0, 99, 600) + 60 * y, "s"),
        "price": [f"${value:,.2f}" for value in rng.normal(3000 + 300 * y, 300)],
        "size": pd.Categorical(np.array(["s", "m", "l"])[y + rng.integers(0, 2, 600)]),
        "count": pd.Series(rng.poisson(3 + 2 * y), dtype="Int64").mask(Y[:600] == 1),
        "note": [" ".join(f"w{k}" for k in rng.integers(0, 90, 8) + 10 * label) for label in y],
    })  # fmt: skip
    model = WeightedNB().partial_fit(frame[:300], y[:300]).learn_one(frame.iloc[300], y[300])
    model.partial_fit(frame[301:], y[301:])
    assert_allclose(model.weights_, WeightedNB().fit(frame, y).weights_, atol=0.15)
    assert len(sampled_cells(model.forget(frame[250:350], y[250:350]))) == 500


@pytest.mark.parametrize("start", ["fit", "partial_fit"])
def test_the_weights_tell_nothing_of_a_forgotten_row(start):
    def stored(value):
        row, model = [value, 0.0, 0.0], WeightedNB(kinds=dict.fromkeys(range(3), "gaussian"))
        getattr(model, start)(np.r_[SIGNALS[:300], [row]], np.r_[Y[:300], 1]).forget_one(row, 1)
        return np.r_[model.weights_, model.biases_]

    steps = np.diff([stored(value) for value in np.linspace(-1, 1, 24)], axis=0)
    assert np.abs(np.sign(steps).sum(axis=0)).max() < 12


@pytest.mark.parametrize("weight", [1, 100])
@pytest.mark.parametrize("n_rows", [1, 4])
@pytest.mark.parametrize("route", ["fit", "partial_fit", "forget"])
def test_a_class_of_under_five_rows_has_no_correlations_or_clusters_in_a_file(route, n_rows, weight):
    def overlays(shift):
        model, n_own = WeightedNB(mixtures=True), n_rows + 6 * (route == "forget")
        rows, labels, weights = (
            np.r_[X[:300], X[:n_own] + shift],
            np.r_[Y[:300], [3] * n_own],
            [1] * 300 + [weight] * n_own,
        )
        if route == "partial_fit":
            model.partial_fit(rows[:300], labels[:300]).partial_fit(
                rows[300:], labels[300:], sample_weight=weights[300:]
            )
        else:
            model.fit(rows, labels, weights)
        if route == "forget":
            model.forget(rows[-6:], labels[-6:], weights[-6:])
        arrays = saved_arrays(model)
        assert not arrays["mixtures.sums"][3].any()
        assert_array_equal(pickle.loads(pickle.dumps(model)).predict_proba(X[:50]), model.predict_proba(X[:50]))
        ignored = "origins" if route == "forget" else "no name"  # They came from ten rows of the class.
        return {
            name: array for name, array in arrays.items() if name.startswith("correlations") and ignored not in name
        }

    np.testing.assert_equal(overlays(1), overlays(2))


def test_a_small_class_can_grow_and_be_forgotten_after_loading():
    own = np.random.default_rng(3).normal(6, 1, (40, 7))
    model = WeightedNB(correlations=True).fit(np.r_[X[:900], own[:3]], np.r_[Y[:900], [3] * 3])
    model = pickle.loads(pickle.dumps(model)).partial_fit(own[3:], [3] * 37)
    assert saved_arrays(model)["correlations.rows.counts"][3] == 37
    assert model.forget(own[20:], [3] * 20).predict(own).tolist() == [3] * 40
    assert model.forget(own[:20], [3] * 20).class_count_[3] == 0


def test_a_first_batch_without_weight_leaves_no_trace():
    rng, y = np.random.default_rng(0), np.arange(400) % 2
    X = [[x, "ab"[int(x > 0)]] for x in rng.normal(y)]
    model = cgnb.WeightedNB().partial_fit([["word", 1.5], ["other", 2.5]], [0, 1], sample_weight=[0, 0])
    model.learn_one(["word", 3.5], 1, 0)
    with pytest.raises(ValueError, match="weight is zero"):
        model.predict(X)
    with pytest.raises(ValueError, match="weight is zero"):
        cgnb.WeightedNB().fit(iter([X]), y, 0 * y)
    expected = cgnb.WeightedNB().fit(X, y)
    for each in pickle.loads(pickle.dumps(model)), model:
        assert each.partial_fit(X, y).kinds_ == expected.kinds_
        assert_allclose(each.predict_proba(X), expected.predict_proba(X), atol=0.02)


@pytest.mark.parametrize("weight", [1e-200, 1e17, 1e200])
def test_weights_too_small_or_large_to_be_frequencies_give_the_model_of_the_rows(weight):
    rng, y = np.random.default_rng(0), np.arange(4000) % 2
    X, model = rng.normal(size=(4000, 3)) + 0.6 * y[:, None], cgnb.WeightedNB()
    for start in range(0, 1000, 100):
        model.partial_fit(X[start : start + 100], y[start : start + 100], sample_weight=np.full(100, weight))
    expected = cgnb.WeightedNB().fit(X[:1000], y[:1000]).predict_proba(X[1000:])
    for each in model, cgnb.WeightedNB().fit(X[:1000], y[:1000], np.full(1000, weight)):
        assert np.abs(each.predict_proba(X[1000:]) - expected).mean() < 0.02
