"""Decides made-up loans by their costs, gives the reasons for one, and draws the models' calibration."""

import numpy as np
import pandas as pd
from matplotlib import pyplot

import cgnb

rng, n = np.random.default_rng(0), 12_000
bad = rng.random(n) < 0.25
income = rng.lognormal(10.6 - 0.4 * bad, 0.5)
loans = pd.DataFrame(
    {
        "income": income.round(),
        "rent": (0.3 * income * rng.lognormal(0, 0.1, n)).round(),  # Rent and tax repeat what income says.
        "tax": (0.2 * income * rng.lognormal(0, 0.1, n)).round(),
        "late_payments": rng.poisson(0.3 + 1.2 * bad),
        "job": np.array(["salaried", "own business", "casual", "none"])[rng.integers(0, 3, n) + bad],
    }
).mask(rng.random((n, 5)) < 0.05)
loans["outcome"] = np.where(bad, "bad", "good")
past, new = loans[:8000], loans[8000:]

costs = {
    "approve": {"bad": 5, "good": 0},
    "refuse": {"bad": 0, "good": 1},
    "review": {"bad": 0.5, "good": 0.5},
}
models = {"MixedNB": cgnb.MixedNB().fit(past, "outcome"), "WeightedNB": cgnb.WeightedNB().fit(past, "outcome")}
figure, panels = pyplot.subplots(1, 2, figsize=(9, 4), layout="constrained")
for (name, model), ax in zip(models.items(), panels, strict=True):
    actions = model.decide(new, costs)
    paid = np.mean([costs[action][outcome] for action, outcome in zip(actions, new["outcome"], strict=True)])
    print(f"{name}: {paid:.3f} a loan, with {np.mean(actions == 'review'):.0%} sent to review")
    cgnb.plot.calibration(model, new, "outcome", ax=ax).set_title(name)

model, applicant = models["WeightedNB"], {"income": 21_000, "late_payments": 3, "job": "casual"}
print(f"\n{applicant}: {model.decide_one(applicant, costs)}, as most likely {model.predict_one(applicant)}")
for feature, value, vote in model.reasons_one(applicant):
    print(f"  {feature} = {value}: {vote:+.2f}")

figure.savefig("calibration.png")
print("\nWrote calibration.png")
