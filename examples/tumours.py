"""Tumour measurements are strongly correlated. Discriminant analysis models that, and naive Bayes does not."""

from sklearn.datasets import load_breast_cancer
from sklearn.model_selection import StratifiedKFold, cross_validate

import cgnb

data = load_breast_cancer(as_frame=True)
X, y = data.data, data.target_names[data.target]
folds = StratifiedKFold(5, shuffle=True, random_state=0)

print(f"{'':34}{'parameters':>11}{'accuracy':>10}{'log-loss':>10}")
for model in (
    cgnb.GaussianNB(),
    cgnb.GaussianNBCV(),
    cgnb.LinearDiscriminantAnalysis(),
    cgnb.QuadraticDiscriminantAnalysis(),
):
    scores = cross_validate(model, X, y, cv=folds, scoring=["accuracy", "neg_log_loss"])
    accuracy, loss = scores["test_accuracy"].mean(), -scores["test_neg_log_loss"].mean()
    print(f"{model!r:34}{model.fit(X, y).n_parameters_:11}{accuracy:10.1%}{loss:10.3f}")

print("\nWhy naive Bayes gives row 13 its label:")
print(cgnb.GaussianNBCV().fit(X, y).explain(X.iloc[[13]]))
