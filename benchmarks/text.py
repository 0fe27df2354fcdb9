"""Routing text with WeightedNB, beside TF-IDF with logistic regression and, if it is installed, fastText.

FOLDER holds banking77.csv.gz, with the columns `text`, `split` and `label`, and sms_spam.csv.gz.
"""

from __future__ import annotations

import io
import re
import tempfile
import time
from functools import partial
from importlib.util import find_spec
from itertools import chain, product
from pathlib import Path
from typing import Any

import numpy as np
from harness import best_time, read_set, run_parts
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss, roc_auc_score
from sklearn.model_selection import RepeatedStratifiedKFold, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.svm import LinearSVC

import cgnb

Rows = list[dict[str, object]]


class FastText:
    """This wraps fastText, with 50 epochs and pairs of words, in the methods that the comparison calls."""

    def fit(self, texts: list[str], labels: np.ndarray) -> FastText:
        import fasttext

        self.classes, codes = np.unique(labels, return_inverse=True)
        order = np.random.default_rng(0).permutation(len(texts))  # It learns in the order of the file.
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder, "rows.txt")
            path.write_text("".join(f"__label__{codes[i]} {self.split(texts[i])}" for i in order), "utf-8")
            options = {"epoch": 50, "lr": 0.5, "wordNgrams": 2, "bucket": 200_000, "verbose": 0}
            self.model = fasttext.train_supervised(str(path), thread=cgnb.runtime_info()["threads"], **options).f
        return self

    @staticmethod
    def split(text: str) -> str:
        """Return the text as the line of lower-case words that fastText expects."""
        return " ".join(re.findall(r"\w+", text.lower())) + "\n"

    def predict_one(self, text: str) -> object:
        [(_, label)] = self.model.predict(self.split(text), 1, 0, "strict")
        return self.classes[int(label.removeprefix("__label__"))]

    def predict_proba(self, texts: list[str]) -> np.ndarray:
        proba = np.zeros((len(texts), len(self.classes)))
        for row, text in zip(proba, texts, strict=True):
            for p, label in self.model.predict(self.split(text), -1, 0, "strict"):
                row[int(label.removeprefix("__label__"))] = p
        return proba / proba.sum(axis=1, keepdims=True)


def with_tfidf(classifier: Any) -> Any:
    """Return a pipeline of the TF-IDF of words, and the classifier. With pairs it was slower and less accurate."""
    return make_pipeline(TfidfVectorizer(sublinear_tf=True), classifier)


def read_intents(folder: Path) -> tuple[list[str], np.ndarray, list[str], np.ndarray]:
    """Return the training texts and labels of banking77, and then those of its test rows."""
    frame, labels = read_set(folder, "banking77", keep_default_na=False)
    is_train, y = (frame["split"] == "train").to_numpy(), labels.to_numpy(str)
    return frame["text"][is_train].tolist(), y[is_train], frame["text"][~is_train].tolist(), y[~is_train]


def predict_each(model: Any, texts: list[str]) -> list[object]:
    """Return each text's label, asked for alone."""
    if hasattr(model, "predict_one"):
        return [model.predict_one(text) for text in texts]
    return [model.predict([text])[0] for text in texts]


def intents(folder: Path) -> Rows:
    """banking77, in its authors' split"""
    X, y, later, truth = read_intents(folder)
    models = {
        "WeightedNB": cgnb.WeightedNB(),
        "MixedNB": cgnb.MixedNB(),
        "TF-IDF and logistic regression": with_tfidf(LogisticRegression(C=20, max_iter=1000)),
    }
    if find_spec("fasttext"):
        models["fastText"] = FastText()
    rows, asked = [], later[::10]
    for name, model in models.items():
        seconds = best_time(partial(model.fit, X, y), 1, least=1)
        proba = model.predict_proba(later)
        accuracy = float(100 * np.mean(np.unique(y)[proba.argmax(axis=1)] == truth))
        one_message = 1e6 * best_time(partial(predict_each, model, asked)) / len(asked)
        figures = {"accuracy": accuracy, "log-loss": float(log_loss(truth, proba))}
        rows.append({"model": name, **figures, "fit s": seconds, "one message µs": one_message})
    return rows


def new_classes(folder: Path) -> Rows:
    """banking77, of whose classes 17 come later with ten rows each: the mean recall over three draws"""
    X, y, later, truth = read_intents(folder)
    texts, recalls = np.array(X, object), []
    for seed in range(3):
        rng = np.random.default_rng(seed)
        new = rng.choice(np.unique(y), 17, replace=False)
        old_rows = np.flatnonzero(~np.isin(y, new))
        new_rows = np.concatenate([rng.choice(np.flatnonzero(y == label), 10, replace=False) for label in new])
        rows = np.concatenate([old_rows, new_rows])
        updated = cgnb.WeightedNB(priors="uniform").fit(texts[old_rows], y[old_rows]).add_classes(new)
        models = {
            "WeightedNB, by partial_fit": updated.partial_fit(texts[new_rows], y[new_rows]),
            "MixedNB": cgnb.MixedNB(priors="uniform").fit(texts[rows], y[rows]),
            "WeightedNB, refitted": cgnb.WeightedNB(priors="uniform").fit(texts[rows], y[rows]),
            "balanced linear SVM, refitted": with_tfidf(LinearSVC(class_weight="balanced")).fit(texts[rows], y[rows]),
        }
        is_new, are_right = np.isin(truth, new), [model.predict(later) == truth for model in models.values()]
        recalls.append([(is_right[is_new].mean(), is_right[~is_new].mean()) for is_right in are_right])
    means = (100 * np.mean(recalls, axis=0)).tolist()
    return [{"model": name, "new": new, "old": old} for name, (new, old) in zip(models, means, strict=True)]


def spam(folder: Path) -> Rows:
    """sms_spam, in five stratified folds, five times"""
    X, y = read_set(folder, "sms_spam", keep_default_na=False)
    folds = RepeatedStratifiedKFold(n_repeats=5, random_state=0)
    return [
        {"model": make.__name__, "accuracy": f"{100 * cross_val_score(make(), X, y, cv=folds).mean():.2f}"}
        for make in (cgnb.WeightedNB, cgnb.MixedNB)
    ]


def documents(_: Path) -> Rows:
    """5,000 made-up documents of 1,000 words, in 20 classes"""
    rng, y = np.random.default_rng(0), np.arange(5000) % 20
    words = np.array(["".join(rng.choice(list("abcdefghilmnoprstu"), n)) for n in rng.integers(2, 11, 50_000)], object)
    X = [" ".join(words[(rng.zipf(1.2, 1000) + 100 * k * (rng.random(1000) < 0.01)) % len(words)]) for k in y]
    rows = []
    for model in cgnb.WeightedNB(), cgnb.MixedNB():
        times = {"fit s": best_time(partial(model.fit, X, y)), "predict s": best_time(partial(model.predict, X))}
        model.save(file := io.BytesIO())
        rows.append({"model": type(model).__name__, **times, "file MB": file.tell() / 1e6})
    return rows


def out_of_scope(folder: Path) -> Rows:
    """banking77 without 17 of its intents: the ROC AUC with which score_samples tells other messages from its own"""
    X, y, later, truth = read_intents(folder)
    rng, asked = np.random.default_rng(0), np.array(later, object)
    held_out = rng.choice(np.unique(y), 17, replace=False)
    is_known, words = ~np.isin(y, held_out), np.array(" ".join(X).split(), object)
    model = cgnb.WeightedNB().fit(np.array(X, object)[is_known], y[is_known])
    others = {
        "the other intents": asked[np.isin(truth, held_out)],
        "its own words, jumbled": [" ".join(rng.choice(words, n)) for n in rng.integers(3, 25, 500)],
        "gibberish": ["".join(rng.choice(list("abcdefghijklmnopqrst    "), n)) for n in rng.integers(5, 200, 500)],
    }
    inside, rows = model.score_samples(asked[~np.isin(truth, held_out)]), []
    for name, texts in others.items():
        scores = np.append(inside, model.score_samples(texts))
        rows.append({"messages": name, "AUC": float(roc_auc_score(np.arange(len(scores)) < len(inside), scores))})
    return rows


def learn_stream(model: Any, way: str, batches: list[list[str]]) -> None:
    """Learn batches of 1,000 texts in the way of that name, and then predict once."""
    y = np.arange(1000) % 2
    if way == "fit":
        model.fit(iter(batches), np.tile(y, len(batches)))
    elif way.startswith("partial_fit"):
        for texts in batches:
            model.partial_fit(texts, y)
            if way.endswith("predict"):
                model.predict(texts)
    else:
        for i, text in enumerate(chain.from_iterable(batches)):
            model.learn_one(text, i % 2)
            if way.endswith("predict_one"):
                model.predict_one(text)
    model.predict(batches[0][:1])


def streams(_: Path) -> Rows:
    """µs for each row of a stream in which every row has three new words"""
    batches = [[f"order a{b}x{i} from b{b}x{i} was c{b}x{i} late" for i in range(1000)] for b in range(512)]
    rows, ways = [], ("fit", "partial_fit", "partial_fit and predict", "learn_one", "learn_one and predict_one")
    for make, way in product((cgnb.MixedNB, cgnb.WeightedNB), ways):
        row: dict[str, object] = {"model": make.__name__, "method": way}
        for n_batches in 32, 128, 512:
            start = time.perf_counter()
            learn_stream(make(), way, batches[:n_batches])
            row[f"{n_batches},000 rows"] = 1e3 * (time.perf_counter() - start) / n_batches
        rows.append(row)
    return rows


PARTS = {part.__name__: part for part in (intents, new_classes, spam, documents, out_of_scope, streams)}

if __name__ == "__main__":
    run_parts(__doc__, PARTS)
