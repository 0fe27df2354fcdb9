"""A number too large for a float or an index is bad input like any other, in a file or as an argument."""

import copy
import io
import json

import numpy as np
import pytest
from support import ESTIMATORS, STREAMING, sample_for_all

import cgnb

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")
X, Y = sample_for_all(60)
HUGE = 10**400


def each_replacement(value, new):
    """Copies of some JSON, each with `new` in one place. Of a list only the first and the last are tried."""
    yield new
    if value is None:
        yield [new, 0, 0]
    elif isinstance(value, dict | list) and value:
        for key in value if isinstance(value, dict) else {0, len(value) - 1}:
            for item in each_replacement(value[key], new):
                changed = copy.copy(value)
                changed[key] = item
                yield changed


def works(make_model, argument, refusals=ValueError):
    """False if it is refused. Any other error fails the test."""
    try:
        proba = make_model(argument).predict_proba(X)
    except refusals:
        return False
    assert np.allclose(proba.sum(axis=1), 1)
    return True


@pytest.mark.parametrize("name", ESTIMATORS)
def test_a_huge_number_anywhere_in_a_header(name):
    ESTIMATORS[name]().fit(X, Y).save(saved := io.BytesIO())
    arrays = dict(np.load(io.BytesIO(saved.getvalue())))

    def load(header):
        np.savez(file := io.BytesIO(), **arrays | {"cgnb": np.frombuffer(json.dumps(header).encode(), np.uint8)})
        return cgnb.load(io.BytesIO(file.getvalue()))

    header = json.loads(arrays["cgnb"].tobytes())
    assert works(load, header)
    assert not works(load, header | {"assigned_priors": [HUGE, 0, 0]})
    for number in HUGE, 2**63, 1e308:
        for changed in each_replacement(header, number):
            works(load, changed)


@pytest.mark.parametrize("name", ESTIMATORS)
def test_a_huge_number_as_any_argument(name):
    def fit(params):
        return ESTIMATORS[name]().set_params(**params).fit(X, Y)

    for parameter in ESTIMATORS[name]().get_params():
        for value in HUGE, -HUGE, 1e308, [HUGE, 0, 0], [HUGE] * X.shape[1]:
            works(fit, {parameter: value}, (ValueError, TypeError))
    # A table's kernel column takes a huge cell for its furthest value, so WeightedNB is given another kind there.
    model, huge_cell = (
        fit({"kinds": {0: "gaussian"}} if name == "weighted" else {}),
        [[HUGE, *X[0, 1:]], *X[1:].tolist()],
    )
    calls = [
        lambda: model.fit(X, Y, HUGE),
        lambda: model.fit(X, Y, [HUGE] * len(Y)),
        lambda: model.score(X, Y, [HUGE] * len(Y)),
        lambda: model.fit(huge_cell, Y),
        lambda: model.predict(huge_cell),
        lambda: model.predict_one(huge_cell[0]),
        lambda: model.decide(X, [[HUGE] * 3] * 3),
        lambda: model.decide_one(X[0], {"act": dict.fromkeys("abc", HUGE)}),
        lambda: setattr(model, "class_prior_", [HUGE, 0, 0]),
    ]
    if name in STREAMING:
        model.learn_one(X[0], Y[0])
        calls += [lambda: model.learn_one(X[0], Y[0], HUGE), lambda: model.learn_one(huge_cell[0], Y[0])]
        calls += [lambda: model.decay(HUGE)]
    for call in calls:
        with pytest.raises(ValueError):
            call()
