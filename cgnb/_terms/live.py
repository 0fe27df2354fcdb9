"""Terms that learn a row in place. src/live has their forms."""

from __future__ import annotations

from dataclasses import dataclass

from .._runtime.dispatch import compiled
from .base import Context, Term


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Live(Term):
    """It scores one row straight from a draft's statistics, as the term that they would build does."""

    form: type[compiled.LiveTerm]
    arguments: tuple[object, ...]  # the statistics that it changes, and then the form's parameters

    def compile(self, context: Context) -> compiled.Term:
        return self.form(self, context, *self.arguments)
