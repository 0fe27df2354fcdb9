"""A model file with any part of its header or its arrays damaged is refused with a ValueError, or else it works."""

import copy
import io
import json
import random
from contextlib import suppress
from pathlib import Path

import numpy as np
import pytest
from support import ESTIMATORS, sample_for_all

import cgnb

X, Y = sample_for_all(90)
OLD_FILES = sorted((Path(__file__).parents[1] / "fixtures").glob("format_[123]/*.npz"))
OLD_FILES = [path for path in OLD_FILES if not path.name.startswith("answers")]
REMOVED = object()
DAMAGE = [REMOVED, None, True, -1, 0, 7, 1.5, float("nan"), 10**400, "", "x", [], {}, [None], [[]], [{}], [-1], ["x"]]
DAMAGE += [[[1, 2]], [["x", "y"]], [[[], 1]], {"x": 1}, {"by_label": 1}, {"by_label": [[{}, 1]]}]
ARRAY_DAMAGE = [np.zeros(()), np.zeros(0), np.ones(1), np.ones((2, 2), int), np.array(["x"])]
N_TRIES = 60  # of each file, drawn from its thousand or more

pytestmark = pytest.mark.filterwarnings("ignore")


def list_places(value, place=()):
    """Yield the keys that lead to each part of a JSON value. Of a list, only the first two items count."""
    keys = value if isinstance(value, dict) else range(min(len(value), 2)) if isinstance(value, list) else ()
    for key in keys:
        yield *place, key
        yield from list_places(value[key], (*place, key))


def damage(contents, place, value):
    """Return a file in which that place of the header or the arrays has that value."""
    contents = {"header": copy.deepcopy(contents["header"]), "arrays": dict(contents["arrays"])}
    parent = contents
    for key in place[:-1]:
        parent = parent[key]
    if value is REMOVED:
        del parent[place[-1]]
    else:
        parent[place[-1]] = value
    header = np.frombuffer(json.dumps(contents["header"]).encode(), np.uint8)
    np.savez(file := io.BytesIO(), cgnb=header, **contents["arrays"])
    return io.BytesIO(file.getvalue())


def list_damage(file):
    """Return a file's contents, and every pair of a place in them and a value to put there."""
    with np.load(file) as archive:
        arrays = dict(archive)
    contents = {"header": json.loads(arrays.pop("cgnb").tobytes()), "arrays": arrays}
    pairs = [(place, value) for place in list_places(contents["header"], ("header",)) for value in DAMAGE]
    return contents, pairs + [(("arrays", name), value) for name in arrays for value in (REMOVED, *ARRAY_DAMAGE)]


def try_damaged(contents, place, value):
    with suppress(ValueError):
        model = cgnb.load(damage(contents, place, value))
        model.predict_proba(np.ones((1, model.n_features_in_)))


def check_file(file):
    contents, pairs = list_damage(file)
    for place, value in random.Random(0).sample(pairs, N_TRIES):
        try:
            try_damaged(contents, place, value)
        except Exception as error:
            pytest.fail(f"{value!r} at {place} gave {error!r}")


def save(model):
    model.save(file := io.BytesIO())
    return io.BytesIO(file.getvalue())


def fit_table():
    rows = [
        {"day": f"2020-01-{1 + i % 28:02}", "note": f"word{i % 7} {label}", "plan": label, "key": i, "x": x}
        for i, (x, label) in enumerate(zip(X[:, 0].tolist(), Y.tolist(), strict=True))
    ]
    priors, kinds = {"a": 0.25, "b": 0.25, "c": 0.5}, {"note": "text", "key": "ignore"}
    return cgnb.WeightedNB(priors=priors, kinds=kinds).fit(rows, Y)


@pytest.mark.parametrize("name", [*ESTIMATORS, "table"])
def test_a_new_file(name):
    check_file(save(fit_table() if name == "table" else ESTIMATORS[name]().fit(X, Y)))


@pytest.mark.parametrize("path", OLD_FILES[::3], ids=lambda path: f"{path.parent.name}/{path.stem}")
def test_a_released_file(path):
    check_file(path)


@pytest.mark.parametrize("section", ["params", "settings"])
@pytest.mark.parametrize("priors", [{}, {"by_label": 1}, [[]]])
def test_damaged_priors(section, priors):
    contents, _ = list_damage(save(cgnb.GaussianNB().fit(X, Y)))
    with pytest.raises(ValueError, match="corrupt"):
        cgnb.load(damage(contents, ("header", section, "priors"), priors))
