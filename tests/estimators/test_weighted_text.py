"""WeightedNB on free text: its votes against a plain twin, and its streams, files, reasons and limits."""

import io
import math
import pickle
import re
import zipfile
from collections import Counter
from dataclasses import replace

import numpy as np
import pytest

import cgnb
from cgnb import MixedNB, WeightedNB

RNG = np.random.default_rng(0)
STEMS = ["".join(RNG.choice(list("abcdefghijklmnoprstu"), RNG.integers(1, 8))) for _ in range(60)]
IDEOGRAPHS = [chr(0x4E00 + 7 * i) for i in range(60)]


def messages(n, n_classes=3, seed=0, words=STEMS, separator=" ", length=7):
    """Return texts in which each class favours its own words, and their labels."""
    rng = np.random.default_rng(seed)
    labels = np.arange(n) % n_classes
    liked = rng.integers(0, len(words) // n_classes, (n, length)) * n_classes + labels[:, None]
    numbers = np.where(rng.random((n, length)) < 0.4, liked, rng.integers(0, len(words), (n, length)))
    return [separator.join(words[i] for i in row) for row in numbers], labels


X, Y = messages(600)
LATER, LATER_Y = messages(300, seed=1)


def counts_in(model):
    """Return every count of a model's first text column, by form, token and class."""
    [statistics] = (part.statistics for part in model._finish_model().parts if part.family.name == "text")
    tables = enumerate(statistics.total.tables[0])
    return {(form, key): count for form, table in tables for key, count in zip(*table, strict=True)}


def tokens_of(text):
    words = text.split()
    grams = {f" {word} "[i : i + 4] for word in words for i in range(max(len(word) - 1, 1))}
    return set(words), set(zip(["^", *words], [*words, "$"], strict=True)), grams


def twin_votes(form, texts, labels, text):
    """Return one form's votes on a text, as docs/method.md defines them."""
    counts = [Counter() for _ in set(labels)]
    for each, label in zip(texts, labels, strict=True):
        counts[label].update(tokens_of(each)[form])
    pooled, sizes = sum(counts, Counter()), np.array([each.total() for each in counts])
    votes, squares = np.zeros(len(counts)), 0
    for token in tokens_of(text)[form] & set(pooled):
        shares = np.array([each[token] for each in counts]) / sizes
        parts = shares[shares > 0] / shares.sum()
        focus = math.exp(parts @ np.log(parts) / 4)
        added = 10 * len(pooled) / sizes.sum() * (pooled[token] / sizes.sum() + 1 / len(pooled)) / 2
        votes += focus * np.log(shares + added)
        squares += focus**2
    return votes / math.sqrt(squares + 5)


def test_the_vote_is_the_weighted_sum_of_the_three_forms():
    texts, labels = messages(45, words=STEMS[:15], length=5)  # So few tokens that no two share a key.
    model = WeightedNB().fit(texts, labels)
    fitted = model._finish_model()
    calibration = fitted.calibration._replace(weights=np.array([2.0]), token_shares=np.array([[0.5, 0.375, 0.125]]))
    model._store_model(replace(fitted, calibration=calibration))
    assert model.text_weights_ == {0: {"words": 1, "pairs": 0.75, "4-grams": 0.25}}
    for text in texts[0], f"{STEMS[3]}x {STEMS[1]} {STEMS[1]} zzzz", "zzzz":
        expected = sum(w * twin_votes(form, texts, labels, text) for form, w in enumerate([1, 0.75, 0.25]))
        assert model.explain([text]).values[0, 0] == pytest.approx(expected - expected.mean(), abs=1e-12)


def test_pairs_tell_the_order_of_words_and_mixed_nb_does_not():
    rng = np.random.default_rng(1)
    labels = rng.integers(0, 2, 800)
    orders = "from savings to card", "from card to savings"
    texts = [f"{rng.choice(STEMS)} {orders[k]} {rng.choice(STEMS)} {rng.choice(STEMS)}" for k in labels]
    model = WeightedNB().fit(texts[:500], labels[:500])
    assert model.score(texts[500:], labels[500:]) == 1
    assert MixedNB().fit(texts[:500], labels[:500]).score(texts[500:], labels[500:]) < 0.6


def test_4_grams_know_a_word_by_its_stem():
    rng = np.random.default_rng(2)
    labels = rng.integers(0, 2, 600)
    texts = [("refund", "deliver")[k] + "".join(rng.choice(list("aeikmnst"), 5)) for k in labels]
    model = WeightedNB().fit(texts[:400], labels[:400])
    assert model.score(texts[400:], labels[400:]) == 1
    assert model.text_weights_[0]["4-grams"] > 0.2


def test_text_without_spaces_is_learned_as_well_as_text_with_them():
    unspaced = {"words": IDEOGRAPHS, "separator": ""}
    accuracy = WeightedNB().fit(*messages(600, **unspaced)).score(*messages(3000, seed=1, **unspaced))
    assert accuracy > WeightedNB().fit(X, Y).score(*messages(3000, seed=1)) - 0.04 > 0.7


def test_useless_text_gets_no_weight_and_the_model_exports():
    rng = np.random.default_rng(3)
    labels = rng.integers(0, 2, 4000)
    rows = [[text, label + rng.normal()] for text, label in zip(messages(4000, 1)[0], labels, strict=True)]
    model = WeightedNB().fit(rows, labels)
    assert model.text_weights_ == {0: {"words": 0, "pairs": 0, "4-grams": 0}}
    assert model._finish_model().scorers.texts[0].tables == (None, None, None)
    assert "x1" in cgnb.export.to_sql(model, "rows")
    with pytest.raises(ValueError, match="free text"):
        cgnb.export.to_c(WeightedNB().fit(X, Y), "model")


ODD_TEXTS = [
    None, "", "NA", "?!", "a", "$5 €", "Ünï 明日会う x", "call 5551234567 " + X[0], "x" * 5000, " ".join(X[:90]),
    "é " + " ".join(X[:90]), X[1].upper(),
]  # fmt: skip


def test_one_row_gives_the_bits_of_a_table():
    model = WeightedNB().fit(X + ODD_TEXTS, [*Y, *Y[: len(ODD_TEXTS)]])
    rows = [[text] for text in LATER[:20] + ODD_TEXTS]
    assert [list(model.predict_proba_one(row).values()) for row in rows] == model.predict_proba(rows).tolist()


@pytest.mark.parametrize("make", [WeightedNB, MixedNB])
def test_a_vote_is_split_exactly_among_the_rows_own_words(make):
    texts = [None if i % 5 == 0 and Y[i] else text for i, text in enumerate(X + ODD_TEXTS[4:]) for i in [i % 600]]
    rows = [{"note": text, "size": i % 3 + i % 7 / 2} for i, text in enumerate(texts)]
    model = make().fit(rows, np.arange(len(rows)) % 3)
    for text in LATER[:5] + ODD_TEXTS:
        for label in None, 2:
            row = {"note": text, "size": 1.5}
            whole = {name: vote for name, _, vote in model.reasons_one(row, 9, label)}
            reasons = model.reasons_one(row, 999, label, words=True)
            assert [vote for *_, vote in reasons] == sorted((vote for *_, vote in reasons), reverse=True)
            assert ("size", 1.5, whole["size"]) in reasons
            assert sum(vote for name, _, vote in reasons if name == "note") == pytest.approx(whole["note"], abs=1e-9)
            words = set(re.findall(r"[明日会う$€]|[^\W明日会う]+", text.lower())) if text not in (None, "NA") else set()
            assert {word for name, word, _ in reasons if name == "note"} == (words or {text})


def test_the_word_that_decided_comes_first():
    labels = np.arange(400) % 2
    texts = [f"{text} {('refund', 'parcel')[k]} please" for text, k in zip(messages(400, 1)[0], labels, strict=True)]
    [(name, word, vote)] = WeightedNB().fit(texts, labels).reasons_one(f"{STEMS[0]} Parcel please", 1, words=True)
    assert (name, word) == ("x0", "parcel") and vote > 1


def test_batches_weights_and_forgetting_give_the_counts_of_one_fit():
    weights = np.random.default_rng(4).choice([0, 0.3, 1, 2], 600)
    whole = WeightedNB().fit(X, Y, weights)
    streamed = WeightedNB()
    for rows in np.array_split(np.argsort(-Y, kind="stable"), 4):
        streamed.partial_fit([X[i] for i in rows], Y[rows], sample_weight=weights[rows])
    streamed.partial_fit(LATER, LATER_Y).forget(LATER, LATER_Y)
    assert counts_in(streamed) == pytest.approx(counts_in(whole))
    repeated = WeightedNB().fit(X + X[:50], [*Y, *Y[:50]])
    assert counts_in(repeated) == counts_in(WeightedNB().fit(X, Y, 1 + (np.arange(600) < 50)))


def test_rows_that_were_not_learned_cannot_be_forgotten():
    model = WeightedNB().fit(X, Y)
    before = pickle.dumps(model)
    with pytest.raises(ValueError, match="cannot have been learned"):
        model.forget([" ".join(reversed(X[0].split()))], Y[:1])
    assert pickle.dumps(model) == before


@pytest.mark.parametrize("weight", [1, 0.37, 1e-200, 1e200])
def test_a_file_keeps_the_answers_at_any_scale_of_weights(weight, tmp_path):
    model = WeightedNB().fit(X, Y, np.full(600, weight))
    model.save(tmp_path / "model")
    loaded = cgnb.load(tmp_path / "model")
    assert np.array_equal(loaded.predict_proba(LATER), model.predict_proba(LATER))
    assert counts_in(loaded) == counts_in(model)
    assert loaded.score(LATER, LATER_Y) > 0.7


def test_only_the_opening_of_a_long_document_gives_pairs_and_4_grams():
    texts, labels = messages(30, length=900)
    whole, opening = (WeightedNB().fit([" ".join(text.split()[:n]) for text in texts], labels) for n in (900, 65))
    leads = [{key: count for key, count in counts_in(model).items() if key[0]} for model in (whole, opening)]
    assert leads[0] == leads[1]
    assert max(key >> np.uint64(32) for _, key in leads[0]) < 2**20


def test_the_parts_of_a_key_cannot_be_pieced_together():
    first, second = (WeightedNB().fit([*X, f"ref {key} today"], [*Y, 0]) for key in ("a12 a34 a56", "a56 a12 a34"))
    assert counts_in(first) == counts_in(second)


def test_classes_of_ten_rows_have_a_fair_chance():
    texts, labels = messages(3000, 10, length=10)
    kept = np.flatnonzero((labels >= 3) | (np.arange(3000) < 100))
    model = WeightedNB(priors="uniform").fit([texts[i] for i in kept], labels[kept])
    later, truth = messages(1000, 10, seed=1, length=10)
    assert (model.predict(later) == truth)[truth < 3].mean() > 0.45


def test_a_class_without_any_text_gains_nothing_from_the_words():
    model = WeightedNB(kinds={0: "text"}).fit([[text] for text in X + [None] * 200], [*Y, *[3] * 200])
    [term] = model._finish_model().scorers.texts
    scores = term.score_rows(model._finish_model().encoder.table(LATER))
    assert (scores[:, 3] < scores[:, :3].max(axis=1)).mean() > 0.9
    assert (scores[:, 3] > scores[:, :3].min(axis=1)).mean() > 0.9


@pytest.mark.parametrize(
    ("member", "damage"),
    [
        ("tokens", np.flip),
        ("tokens", lambda tokens: tokens.astype(float)),
        ("sizes", lambda sizes: sizes + 1),
        ("classes", lambda classes: classes + 1),
        ("counts", np.zeros_like),
        ("counts", lambda counts: -1.0 * counts),
    ],
)
def test_a_damaged_table_of_tokens_is_refused(member, damage, tmp_path):
    WeightedNB().fit(X[:60], Y[:60]).save(tmp_path / "model.npz")
    with zipfile.ZipFile(tmp_path / "model.npz") as whole, zipfile.ZipFile(tmp_path / "damaged.npz", "w") as damaged:
        for name in whole.namelist():
            with damaged.open(name, "w") as stream:
                if name == f"text.0.pairs.{member}.npy":
                    np.save(stream, damage(np.load(io.BytesIO(whole.read(name)))))
                else:
                    stream.write(whole.read(name))
    with pytest.raises(ValueError, match=r"tokens|counts"):
        cgnb.load(tmp_path / "damaged.npz")
