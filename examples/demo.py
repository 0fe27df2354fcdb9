"""Classifies scikit-learn's breast-cancer data, beside scikit-learn."""

from functools import partial
from timeit import repeat

from sklearn import datasets, model_selection, naive_bayes

import cgnb

X, y = datasets.load_breast_cancer(return_X_y=True)
X_train, X_test, y_train, y_test = model_selection.train_test_split(X, y, stratify=y, random_state=0)

info = cgnb.runtime_info()
print(f"cgnb {cgnb.__version__}, built for {info['isa']}, with up to {info['threads']} threads")
print(f"Breast cancer: {len(X_train)} rows to train and {len(X_test)} to test, of {X.shape[1]} features\n")
print(f"{'':14}{'accuracy':>9}{'fit':>12}{'predict':>12}{'one row':>12}")
for name, model in ("scikit-learn", naive_bayes.GaussianNB()), ("cgnb", cgnb.GaussianNB()):
    calls = partial(model.fit, X_train, y_train), partial(model.predict, X_test), partial(model.predict, X_test[:1])
    times = "".join(f"{min(repeat(call, number=20)) / 20 * 1e6:9.1f} us" for call in calls)
    print(f"{name:14}{model.score(X_test, y_test):9.1%}{times}")
