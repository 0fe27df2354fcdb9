"""A made-up table of numbers, bools, text and missing values goes into MixedNB as it is."""

import numpy as np
import pandas as pd

import cgnb

rng, n = np.random.default_rng(0), 3000
leaves = rng.random(n) < 0.3
table = pd.DataFrame(
    {
        "age": rng.normal(44 - 8 * leaves, 11).round(),
        "spend": rng.lognormal(4 - 0.7 * leaves, 0.8).round(2),
        "complaints": rng.poisson(0.4 + 1.2 * leaves),
        "autopay": pd.array(rng.random(n) < 0.7 - 0.4 * leaves),
        "plan": np.array(["yearly", "family", "monthly", "trial"])[rng.integers(0, 3, n) + leaves],
    }
).mask(rng.random((n, 5)) < 0.15)
y = np.where(leaves, "leaves", "stays")
print(table.head(), end="\n\n")

model = cgnb.MixedNB(kinds={"spend": "lognormal", "complaints": "poisson"}).fit(table[:2000], y[:2000])
print(model.kinds_)
print(f"Accuracy: {model.score(table[2000:], y[2000:]):.1%}\n")
print(model.explain(table[2000:2001]), end="\n\n")
print("With most cells absent and a new plan:", model.predict_proba_one({"complaints": 3, "plan": "student"}))
