"""Tests of what a word is, against a plain Python twin of the rules."""

import re

import numpy as np
import pytest

from cgnb import MixedNB


def key(word):
    """Return the folded 64-bit FNV-1a hash that model files hold for a word."""
    value = 0xCBF29CE484222325
    for character in word:
        value = (value ^ ord(character)) * 0x100000001B3 % 2**64
    return (value ^ value >> 32) % 2**32


def stored_keys(text):
    """Return the keys that a model stores for one text."""
    model = MixedNB(kinds={0: "text"}).fit([[text], [None]], [0, 1])
    return set(model._state.family.words_of(0)[0].tolist())


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("Pay $20 to O'Neil_2 by noon, please", "pay $ 20 to o neil 2 by noon please"),
        ("Stra\u00dfe \ufb01n cafe\u0301", "strasse fin caf\u00e9"),
        ("\u26a0\ufe0fUR\u00adG\u200bE\u2060N\u200dT\ufeff\U000e0041", "\u26a0 urgent"),
        ("\uff01\uff21\u0301\uff5a\uff0c\uff04\uff5e\ufb01", "\u00e1z $ fi"),
        ("cafe\u034f\u0301", "caf\u00e9"),
        ("N\u200bA", ""),
        ("ok\U0001f44d\U0001f3fdthen\u203c\u2194", "ok \U0001f44d then \u203c \u2194"),
        ("\U0001f1e9\U0001f1ea", "\U0001f1e9 \U0001f1ea \U0001f1e9\U0001f1ea"),
        ("a\U0001fa77b\U0001fc00", "a \U0001fa77 b \U0001fc00"),  # An emoji of Unicode 15, and one yet to come.
        ("\U00010d50\U0001e030 x", "\U00010d50\U0001e030 x"),  # A newer Python would fold these letters.
        ("call 123456 or 1234567 or +4412345678901", "call 123456 or DDDDDDD or DDDDDDDDDDDDD"),
        ("1234567", "DDDDDDD"),
        ("my account is GB12345678x9", "my account is gbDDDDDDDDx9"),
        ("123\u00ad4567 \u0661\u0662\u0663\u0664\u0665\u0666\u0667 " + "\uff11" * 7 + " " + "\u0e51" * 7, "DDDDDDD"),
        ("ring +44 (0)20 7946 0958 at 9", "ring DD D DDDD at 9"),
        ("(555) - 123.4567", "DDD DDDD"),
        ("DE89 3704 0044 0532 0130 00", "deDD DDDD DD"),
        ("4111 1111 1111 1111 12/27 123", "DDDD DD DDD"),
        ("born 1987-03-04, paid $1,234,567 and 1,234.50", "born DDDD DD paid $ D DDD and 1 234 50"),
        ("\u0660\u0665\u0660\u200f\u2011\u0661\u0662\u0663\u0664", "DDD DDDD"),
        ("\uff10\uff13\u30fc1234\u30fc5678", "DD \u30fc DDDD"),
        ("rooms 101, 102; 103 or 104 105", "rooms 101 102 103 or 104 105"),
        (["250", "401", "428"], "250 401 428"),
        ("250 401,428 " * 4 + "1234567", "250 401 428 DDDDDDD"),
        ("555-123-4567 " * 4, "DDD DDDD"),
    ],
    ids=ascii,
)
def test_the_words_of_a_text(text, words):
    assert stored_keys(text) == set(map(key, words.split()))


def test_ascii_and_other_text_have_the_same_words():
    rng = np.random.default_rng(0)
    alphabet = [*map(chr, range(128)), *"0123456789" * 20, *" ,-" * 20]
    for _ in range(60):
        text = "".join(alphabet[i] for i in rng.integers(len(alphabet), size=60))
        long_number = r"[0-9](([,;]|[^a-z0-9$,;]{0,4})[0-9]){6,}"
        hidden = re.sub(long_number, lambda number: re.sub("[0-9]", "D", number[0]), text.lower())
        assert stored_keys(text) == stored_keys(text + "\u00ad") == set(map(key, re.findall(r"[a-z0-9D]+|\$", hidden)))


def test_a_column_of_emoji_is_text():
    rng = np.random.default_rng(0)
    faces, y = (
        ["\U0001f621\U0001f44e\U0001f622\U0001f494\U0001f61e", "\U0001f60d\U0001f44d\U0001f389\U0001fa77\U0001f600"],
        np.arange(400) % 2,
    )
    X = [["".join(rng.choice(list(faces[label]), 5))] for label in y]
    model = MixedNB().fit(X, y)
    assert list(model.kinds_.values()) == ["text"]
    assert model.predict([["\U0001fa77"], ["\U0001f494"]]).tolist() == [1, 0]


def test_categories_are_folded_as_in_unicode_14():
    # Unicode 16 made U+A7CB the capital of U+0264.
    model = MixedNB(kinds={0: "categorical"}).fit([["ab\u0264"], ["other"]], [0, 1])
    assert model.predict_proba_one(["AB\u0264"])[0] > 0.5
    assert model.predict_proba_one(["AB\ua7cb"])[0] == 0.5
