"""A stored model reads its dates as it did. The states here are today's, less what format 3 lacked."""

import datetime

import numpy as np
from numpy.testing import assert_allclose

from cgnb import MixedNB
from cgnb._estimators.saving import PICKLED_MODEL
from cgnb._statistics.dates import FIRST_MONTH, SLOTS

DAYS = [datetime.date(2019, 1, 1) + datetime.timedelta(days) for days in range(700)]
X, Y = [[day] for day in DAYS], np.array([day.month > 6 for day in DAYS])


def in_format_3(model):
    state = model.__getstate__()
    header, arrays = state[PICKLED_MODEL]["header"], state[PICKLED_MODEL]["arrays"]
    header["format"] = 3
    names = "kind", "declared", "levels", "convention", "markers", "exact"
    header["encodings"] = [{name: fields[name] for name in names} for fields in header["encodings"]]
    kept = arrays["date.keys"] % SLOTS < FIRST_MONTH
    arrays["date.keys"], arrays["date.counts"] = arrays["date.keys"][kept], arrays["date.counts"][:, kept]
    old = MixedNB.__new__(MixedNB)
    old.__setstate__(state)
    return old


def test_beside_a_months_name_the_year_stays_last():
    new = MixedNB(kinds={0: "year first"}).fit(X, Y)
    for model, meant in (new, "2019-09-20"), (in_format_3(new), "2020-09-19"):
        assert model.predict_proba_one(["19-Sep-20"]) == model.predict_proba_one([meant])


def test_months_stay_out_while_it_learns_and_forgets():
    model = in_format_3(MixedNB().fit(X[:500], Y[:500]))
    model.partial_fit(X[500:], Y[500:]).forget(X[:100], Y[:100])
    later = [[day + datetime.timedelta(weeks=200)] for day in DAYS]
    assert_allclose(
        model.predict_proba(X + later), in_format_3(MixedNB().fit(X[100:], Y[100:])).predict_proba(X + later)
    )
    assert np.ptp(model.predict_proba(later)[:, 1]) < 0.05
