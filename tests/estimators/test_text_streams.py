"""Tests of long streams of text, and of telling a text that is out of scope."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose

import cgnb
from cgnb import MixedNB, WeightedNB
from cgnb._statistics.tokens import TokenCounts

each_model = pytest.mark.parametrize("estimator", [MixedNB, WeightedNB])


def messages(topics, length, seed=0):
    """Return a message for each topic. Half its words are that topic's, and the others are common to all."""
    rng = np.random.default_rng(seed)
    return [
        " ".join(f"{'common' if i % 2 else f'topic{topic}'}x{word}" for i, word in enumerate(rng.zipf(1.6, length)))
        for topic in topics
    ]


Y = np.arange(600) % 6
TEXTS = messages(Y, 10)


@each_model
def test_a_message_out_of_scope_scores_lower_whatever_the_lengths(estimator):
    model, lengths = estimator().fit(TEXTS, Y), (4, 20, 400)
    inside = model.score_samples([text for n in lengths for text in messages(Y[:30], n, seed=1)])
    gibberish = ["zq", "zq xv " * 200]
    other_topic = [text for n in lengths for text in messages([6] * 10, n)]
    jumbled = [" ".join(messages(range(6), n)) for n in lengths]
    outside = model.score_samples(gibberish + other_topic + jumbled)
    assert np.mean(inside[:, None] > outside) > 0.95  # This is the ROC AUC.
    assert inside.reshape(3, -1).mean(axis=1).min() > 0 > outside.max()
    assert model.score_samples(["", None]) == pytest.approx(0)


def test_the_score_of_a_text_is_its_mean_log_ratio():
    # The first class has three words, two of them distinct, and the second has one. Two of the three were seen once.
    model = MixedNB().fit(["a a b", "c", None], [0, 1, 2])
    a, unknown = np.array([(2 / (2 / 4) + 2) / 5, 1 / 2]), np.array([2 / 5, 1 / 2]) * (2 + 1) / (3 + 1)
    assert model.score_samples(["a z a"]) == pytest.approx(np.log(np.mean(a * unknown * a)) / (3 + 1))


@each_model
def test_the_report_finds_a_jump_in_unknown_words(estimator):
    model, fresh = estimator().fit(TEXTS, Y), messages(Y, 10, seed=1)
    assert not cgnb.report(model, fresh).findings
    [finding] = cgnb.report(model, fresh + messages([6] * 300, 10)).severe
    assert "words that training never saw" in finding.message


def new_words(first, n_rows):
    """Return some texts in which every word but the first is new."""
    return ["order " + " ".join(f"w{i}x{k}" for k in range(40)) for i in range(first, first + n_rows)]


@each_model
@pytest.mark.parametrize("half_life", [None, 1e4])
def test_a_batch_is_not_merged_with_the_whole_vocabulary(estimator, half_life, monkeypatch):
    model = estimator(half_life=half_life).fit(new_words(0, 1000), np.arange(1000) % 2)
    merged, merge = [], TokenCounts.merge
    n_entries = model._state.parts[0].statistics.total.n_entries
    monkeypatch.setattr(TokenCounts, "merge", lambda ours, *rest: merged.append(ours.n_entries) or merge(ours, *rest))
    for first in range(1000, 1060, 2):
        model.partial_fit(new_words(first, 2), [0, 1])
    assert 0 < sum(merged) < 30 * n_entries / 4  # Each of the 30 batches would otherwise cost n_entries.


@pytest.mark.parametrize("half_life", [None, 500])
def test_counts_that_wait_to_be_merged_equal_one_fit(half_life):
    texts, y = new_words(0, 330), np.append(np.arange(320) % 2, [2] * 10)
    texts[305] = None
    model = MixedNB(half_life=half_life)
    for start, stop in (0, 250), (250, 300), (300, 310), (310, 311), (311, 320), (320, 325), (325, 330):
        model.partial_fit(texts[start:stop], y[start:stop])
        if stop == 320:
            assert len(model._state.parts[0].statistics.addends) > 1
    expected = MixedNB(half_life=half_life).fit(texts, y)
    for each in pickle.loads(pickle.dumps(model)), model:
        assert_allclose(each.predict_joint_log_proba(texts), expected.predict_joint_log_proba(texts))
        assert_allclose(each.score_samples(texts), expected.score_samples(texts), atol=1e-12)


def long_stream(estimator, weight=None, reads=lambda model: None, **params):
    """Return a model with a large vocabulary whose last small batches, of old and new words, wait to be merged."""
    model = estimator(**params).fit(TEXTS + new_words(0, 1200), np.arange(1800) % 6).add_classes([6])
    for first in range(0, 24, 4):
        texts = messages(Y[first : first + 4], 10, seed=first) + new_words(1199 + first, 2)
        reads(model.partial_fit(texts, [*Y[first : first + 4], 0, 6], sample_weight=weight))
    assert len(model._state.parts[0].statistics.addends) > 1
    return model


@pytest.mark.parametrize(("estimator", "params"), [(MixedNB, {}), (MixedNB, {"alpha": 0.5}), (WeightedNB, {})])
def test_a_prediction_between_batches_tabulates_only_its_own_tokens(estimator, params):
    asked = [*messages(range(7), 10, seed=9), *new_words(1219, 2), "", "zq", "\u00e9 topic1x1"]
    model = long_stream(estimator, reads=lambda model: model.predict(asked), **params)
    statistics = model._state.parts[0].statistics
    proba, one = model.predict_proba(asked), model.predict_proba_one(asked[0])
    assert "total" not in vars(statistics)
    stored = pickle.loads(pickle.dumps(model))
    assert np.array_equal(proba, stored.predict_proba(asked)) and one == stored.predict_proba_one(asked[0])
    assert model.reasons_one(asked[0], words=True) == stored.reasons_one(asked[0], words=True)
    assert [model.predict_proba_one(text) for text in asked] == [stored.predict_proba_one(text) for text in asked]
    assert np.array_equal(model.feature_importances_, stored.feature_importances_)


@pytest.mark.parametrize("weight", [None, 0.1 * np.arange(1, 7)])
def test_predicting_between_batches_changes_no_later_answer(weight):
    read, unread = long_stream(MixedNB, weight, lambda model: model.predict(TEXTS[:9])), long_stream(MixedNB, weight)
    assert np.array_equal(read.predict_proba(TEXTS[:50]), unread.predict_proba(TEXTS[:50]))
    assert pickle.dumps(read) == pickle.dumps(unread)


def test_mixed_nb_smooths_words_by_the_size_of_each_class():
    model = MixedNB().fit(["a a b", "c", None], [0, 1, 2])
    counts, pooled = np.array([[2, 1, 0], [0, 0, 1], [2, 1, 1]]), np.array([2, 1, 1]) / 4
    smoothed = counts / counts.sum(axis=1, keepdims=True) + 5 * (3 * pooled + 1) / 4
    expected = np.log(smoothed / smoothed.sum(axis=1, keepdims=True)) @ [2, 0, 1] + np.log(1 / 3)
    assert_allclose(model.predict_joint_log_proba(["a c z a"])[0], expected)


def test_mixed_nb_gives_classes_of_ten_rows_a_fair_chance():
    def texts(labels, seed):
        """Return texts of eight words from a large vocabulary, in which a class has six words of its own."""
        rng = np.random.default_rng(seed)
        own = rng.integers(0, 6, (len(labels), 2)) + 6 * labels[:, None] + 100
        return [" ".join(f"w{i}" for i in row) for row in np.hstack([own, rng.integers(0, 3000, (len(labels), 6))])]

    old, new, truth = np.arange(3000) % 10, 10 + np.arange(30) % 3, np.arange(1300) % 13
    model = MixedNB(priors="uniform").fit(texts(old, 0), old).add_classes(new).partial_fit(texts(new, 1), new)
    is_right = model.predict(texts(truth, 2)) == truth
    assert is_right[truth >= 10].mean() > 0.7 and is_right[truth < 10].mean() > 0.9


@each_model
def test_a_model_keeps_no_trace_of_which_long_numbers_it_saw(estimator):
    def train(first):
        numbers = [f"{first + 37 * i} or x{first + i} or {first + 91 * i:_}" for i in range(len(TEXTS))]
        texts = [
            f"{text} ring {number.replace('_', ' -.'[k % 3])}"
            for text, number, k in zip(TEXTS, numbers, Y, strict=True)
        ]
        return estimator().fit(texts[:500], Y[:500]).partial_fit(texts[500:-1], Y[500:-1]).learn_one(texts[-1], 5)

    assert pickle.dumps(train(5550000)) == pickle.dumps(train(7314159))


@pytest.mark.parametrize("mixtures", [False, True])
def test_weighted_nb_learns_an_added_class_from_ten_rows(mixtures):
    def rows(topics, seed):
        noise = np.random.default_rng(seed).normal(size=(len(topics), 2)).tolist()
        return [[text, *numbers] for text, numbers in zip(messages(topics, 10, seed), noise, strict=True)]

    model = WeightedNB(priors="uniform", mixtures=mixtures).fit(rows(Y, 0), Y).add_classes([-1])
    for row in rows([9] * 10, 1):
        model.learn_one(row, -1)
    assert model.score(rows([9] * 50, 2), [-1] * 50) > 0.8
    assert model.score(rows(Y, 3), Y) > 0.95
