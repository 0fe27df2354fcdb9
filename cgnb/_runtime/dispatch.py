"""Loads the fastest build of the loops that this CPU can run."""

import os
import sys
from importlib import import_module
from importlib.util import find_spec

from . import compiled


def _usable() -> list[str]:
    if find_spec("cgnb._runtime.cpu") is None:
        # A checkout's cgnb/ hides the installed package from a Python started beside it.
        from pkgutil import extend_path

        for name in "cgnb", "cgnb._runtime":
            sys.modules[name].__path__ = extend_path(sys.modules[name].__path__, name)
        if find_spec("cgnb._runtime.cpu") is None:
            raise ImportError("cgnb's compiled modules are missing: run `pip install .` in the checkout first.")
    from .cpu import VERSION, supported

    if sys.modules["cgnb"].__version__ != VERSION:
        folder = os.path.dirname(sys.modules["cgnb._runtime.cpu"].__file__ or "")
        raise ImportError(f"cgnb's compiled modules in {folder} are left from another version: install cgnb again.")
    return [isa for isa in supported() if find_spec(f"cgnb._runtime.loops_{isa}")]


ISAS = _usable()
ISA = os.environ.get("CGNB_ISA") or ISAS[-1]
if ISA not in ISAS:
    raise ImportError(f"CGNB_ISA={ISA!r} cannot be used here: choose one of {', '.join(ISAS)}, or unset it.")

# The name under which every compiled module looks for the table of loops.
sys.modules["cgnb._runtime.loops"] = import_module(f"cgnb._runtime.loops_{ISA}")

__all__ = ["ISA", "ISAS", "compiled"]
