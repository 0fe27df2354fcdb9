"""What a notebook shows of an estimator and of an explanation."""

from xml.etree import ElementTree

import numpy as np
import pytest
from support import ESTIMATORS, blobs, sample_for_all

import cgnb


def shown(displayed):
    """The caption, and each row's text by its heading."""
    table = ElementTree.fromstring(displayed._repr_html_())
    assert {element.tag for element in table.iter()} <= {"table", "caption", "b", "tr", "th", "td"}
    return table.findtext("caption/b"), {row.findtext("th"): row.findtext("td") for row in table.iter("tr")}


@pytest.mark.parametrize("name", ESTIMATORS)
def test_an_estimator_before_and_after_training(name):
    model = ESTIMATORS[name]().set_params(n_jobs=1)
    caption, rows = shown(model)
    assert (caption, rows["n_jobs"], "classes" in rows) == (f"{type(model).__name__}, not fitted", "1", False)
    caption, rows = shown(model.fit(*sample_for_all(60)))
    assert caption == type(model).__name__
    assert (rows["classes"], rows["columns"], rows["weight seen"]) == ("a, b, c", "x0, x1, x2, x3, x4, x5", "60")


def test_users_text_stays_text():
    pd = pytest.importorskip("pandas")
    column, labels = "</td><i>&amp;", ["<b>bold</b>", 'a < b & "c"']
    X = pd.DataFrame({column: [1.0, 2, 8, 9]})
    model = cgnb.MixedNB(kinds={column: "gaussian"}).fit(X, np.repeat(labels, 2))
    _, rows = shown(model)
    assert (rows["classes"], rows["columns"], rows["kinds"]) == (", ".join(labels), column, repr(model.kinds))
    caption, rows = shown(model.explain(X)[0])
    assert caption.startswith(f"{labels[0]} (p = 1) over {labels[1]}")
    assert rows[column] == rows["log-odds"] == "+112.00"
    assert shown(model.explain(X))[1]["row 3"].startswith(labels[1])


def test_a_large_model_gets_a_small_table():
    X, y = blobs(400, 500, 40)
    model = cgnb.GaussianNB(priors=[1 / 40] * 40).fit(X, y)
    assert shown(model)[1]["columns"].endswith("x11, … and 488 more")
    assert max(len(each._repr_html_()) for each in (model, model.explain(X), model.explain(X)[0])) < 2000
