"""This module makes the small HTML tables that notebooks show. Every cell is escaped, so users' text stays text."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from html import escape

SHOWN_ITEMS = 12  # About this many short names fit on one line of a notebook.
SHOWN_CHARACTERS = 80  # One value may fill about one line.
# Jupyter's MathJax would typeset what lies between two dollar signs. Its versions 2 and 3 each have their own class.
NOT_MATHEMATICS = "tex2jax_ignore mathjax_ignore"


def _text(value: object) -> str:
    """Return a value as escaped text, cut short if it is long."""
    text = str(value)
    return escape(text if len(text) <= SHOWN_CHARACTERS else text[: SHOWN_CHARACTERS - 1] + "…")


def abridge(items: Sequence[object]) -> list[object]:
    """Return the first few items, followed by a note of how many more there are."""
    more = len(items) - SHOWN_ITEMS
    return [*items[:SHOWN_ITEMS], f"… and {more:,} more"] if more > 0 else list(items)


def table(caption: str, rows: Iterable[tuple[str, Iterable[object]]]) -> str:
    """Return an HTML table. Each of `rows` is a heading and the values to list beside it."""
    lines = [f'<table class="{NOT_MATHEMATICS}">', f"<caption><b>{escape(caption)}</b></caption>"]
    for heading, values in rows:
        lines.append(f"<tr><th>{_text(heading)}</th><td>{', '.join(map(_text, values))}</td></tr>")
    return "\n".join([*lines, "</table>"])
