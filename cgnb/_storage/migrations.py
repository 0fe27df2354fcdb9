"""Converts stored models of earlier formats to today's as they are opened.

No code outside this folder knows that those formats existed.
"""

from __future__ import annotations

from .state import State
from .to_format_3 import to_format_3
from .to_format_4 import to_format_4


def migrate(old: State) -> State:
    """Return a state of format 1, 2 or 3 in today's format. A fault in it is a ValueError, here or when it is read."""
    if old.header["format"] < 3:
        old = to_format_3(old)
    return to_format_4(old)
