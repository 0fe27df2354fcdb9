"""Draws three of cgnb.plot's pictures for the iris data: python pictures.py [PICTURE]"""

import sys

from matplotlib.figure import Figure
from sklearn.datasets import load_iris

import cgnb
from cgnb import plot

iris = load_iris(as_frame=True)
X, y = iris.data, iris.target_names[iris.target]
model = cgnb.GaussianNB().fit(X, y)

figure = Figure(figsize=(13, 3.8), layout="constrained")
left, middle, right = figure.subplots(1, 3)
plot.densities(model, "petal length (cm)", ax=left)
plot.boundary(model, X, y, features=(0, 1), ax=middle)
plot.explanation(model, X.iloc[70], ax=right)
figure.savefig(path := sys.argv[1] if len(sys.argv) > 1 else "pictures.png", dpi=90)
print(f"The pictures are in {path}")
