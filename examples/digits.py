"""Trains BernoulliNB on binarised digits, and draws the images that it learns: python digits.py [PICTURE]"""

import sys

import numpy as np
from matplotlib.figure import Figure
from sklearn.datasets import load_digits
from sklearn.model_selection import train_test_split

import cgnb

X, y = load_digits(return_X_y=True)  # A row has 8 x 8 pixels, each from 0 to 16.
X_train, X_test, y_train, y_test = train_test_split(X, y, stratify=y, random_state=0)
model = cgnb.BernoulliNB(binarize=8).fit(X_train, y_train)
print(f"Accuracy: {model.score(X_test, y_test):.1%}")

figure = Figure(figsize=(9, 1.5), layout="constrained")
for ax, digit, log_probs in zip(figure.subplots(1, 10), model.classes_, model.feature_log_prob_, strict=True):
    image = ax.imshow(np.exp(log_probs).reshape(8, 8), cmap="gray_r", vmin=0, vmax=1)
    ax.set(title=digit, xticks=[], yticks=[])
figure.colorbar(image, ax=figure.axes, label="P(ink)", pad=0.01)
figure.savefig(path := sys.argv[1] if len(sys.argv) > 1 else "digits.png")
print(f"The learned images are in {path}")
