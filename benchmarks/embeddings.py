"""Compares classifiers on the sentence embeddings of banking77, in its authors' split.

FOLDER holds banking77.csv.gz, with the columns `text`, `split` and `label`. The embeddings are those of
all-MiniLM-L6-v2, which is downloaded from Hugging Face. That needs the packages huggingface_hub and tokenizers 1.
"""

from __future__ import annotations

from functools import partial
from pathlib import Path

import numpy as np
import onnxruntime
from harness import best_time, run_parts
from huggingface_hub import hf_hub_download
from sklearn import discriminant_analysis
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss
from text import read_intents
from tokenizers import Padding, Tokenizer

import cgnb

Rows = list[dict[str, object]]

ENCODER = "Xenova/all-MiniLM-L6-v2"  # This is sentence-transformers' model of that name, in ONNX.
BATCH_TEXTS = 64
FEW_ROWS = 5  # The small training set has this many rows of each class, which is about one for each dimension in all.


def embed(texts: list[str]) -> np.ndarray:
    """Return the mean of each text's token vectors, scaled to length 1, with shape (n_texts, 384)."""
    tokenizer = Tokenizer.from_file(hf_hub_download(ENCODER, "tokenizer.json")).compile()
    session = onnxruntime.InferenceSession(hf_hub_download(ENCODER, "onnx/model.onnx"))
    order, sums = np.argsort(list(map(len, texts))), []  # Texts of one length need little padding.
    for start in range(0, len(texts), BATCH_TEXTS):
        batch = tokenizer.encode_batch([texts[i] for i in order[start : start + BATCH_TEXTS]], padding=Padding())
        ids, mask = np.array([each.ids for each in batch]), np.array([each.attention_mask for each in batch])
        [tokens] = session.run(None, {"input_ids": ids, "attention_mask": mask, "token_type_ids": np.zeros_like(ids)})
        sums.append(tokens.sum(axis=1, where=mask[:, :, None] > 0))
    vectors = np.concatenate(sums)[np.argsort(order)]
    return vectors / np.linalg.norm(vectors, axis=1, keepdims=True)


def intents(folder: Path) -> Rows:
    """banking77, with all its training rows and with five of each class"""
    texts, y, later_texts, truth = read_intents(folder)
    X, later = embed(texts), embed(later_texts)
    rng = np.random.default_rng(0)
    few = np.concatenate([rng.choice(np.flatnonzero(y == label), FEW_ROWS, replace=False) for label in np.unique(y)])
    models = {
        "LDA": cgnb.LinearDiscriminantAnalysis(),
        "GaussianNB": cgnb.GaussianNB(),
        "WeightedNB": cgnb.WeightedNB(),
        "scikit-learn's LDA": discriminant_analysis.LinearDiscriminantAnalysis(),
        "logistic regression": LogisticRegression(C=20, max_iter=1000),
    }
    rows: Rows = []
    for chosen in np.arange(len(y)), few:
        for name, model in models.items():
            seconds = best_time(partial(model.fit, X[chosen], y[chosen]), least=1)
            # log_loss clips at the precision of its input, so every model's probabilities get the same type.
            probabilities = model.predict_proba(later).astype(np.float32)
            accuracy, loss = 100 * model.score(later, truth), log_loss(truth, probabilities)
            rows.append({"rows": len(chosen), "model": name, "accuracy": accuracy, "log-loss": loss, "fit s": seconds})
    return rows


if __name__ == "__main__":
    run_parts(__doc__, {"intents": intents})
