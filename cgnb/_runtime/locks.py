"""The lock that an estimator's writers share. Readers take none."""

from .dispatch import compiled

# `with updating(estimator):` runs after the writers that came before it, and may be nested. Nothing is stored in the
# estimator, so no lock is pickled or copied; and neither a fork nor Ctrl-C can leave it held.
updating = compiled.Turn
