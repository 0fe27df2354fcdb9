"""`write FOLDER` saves models with their answers; `read FOLDER...` loads them and fails unless it answers alike."""

import sys
from pathlib import Path

import numpy as np

import cgnb

# Integers must survive a 32-bit C long, and text any default encoding.
LABELS = {
    "int": [-3, 0, 1, 7, 100],
    "wide": [-(2**40), 0, 2**31, 2**32, 2**62],
    "text": ["a", "größe", "z", "猫", "🐍"],
    "bool": [False, True],
}
FOR_COUNTS = {"BernoulliNB", "CategoricalNB", "ComplementNB", "MultinomialNB"}


def write(folder: Path) -> None:
    folder.mkdir(parents=True)
    rng = np.random.default_rng(0)
    estimators = [cls for name in cgnb.__all__ if hasattr(cls := getattr(cgnb, name), "fit")]
    for kind, labels in LABELS.items():
        codes = np.arange(2000) % len(labels)
        counts = rng.poisson(rng.uniform(0.5, 3, (len(labels), 11))[codes])
        measures = rng.normal(0.5 * codes[:, None], 1 + 0.1 * codes[:, None], counts.shape)
        measures[:, 0] += 1.7e9  # a timestamp
        for estimator in estimators:
            X = counts if estimator.__name__ in FOR_COUNTS else measures
            model = estimator().fit(X, [labels[code] for code in codes])
            path = folder / f"{estimator.__name__}-{kind}.cgnb"
            model.save(path)
            np.savez(path.with_suffix(".npz"), X=X, labels=model.predict(X), proba=model.predict_proba(X))


def read(folder: Path) -> None:
    paths = sorted(folder.glob("*.cgnb"))
    if not paths:
        sys.exit(f"{folder} has no models.")
    for path in paths:
        model = cgnb.load(path)
        with np.load(path.with_suffix(".npz")) as theirs:
            np.testing.assert_array_equal(model.predict(theirs["X"]), theirs["labels"], str(path))
            np.testing.assert_allclose(model.predict_proba(theirs["X"]), theirs["proba"], 0, 1e-12, err_msg=str(path))
    print(f"  {len(paths)} models from {folder.name} give the same labels.")


if __name__ == "__main__":
    for argument in sys.argv[2:]:
        {"write": write, "read": read}[sys.argv[1]](Path(argument))
