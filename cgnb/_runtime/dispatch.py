"""This module loads the fastest build of the inner loops that this CPU can run.

The loops are compiled once for each instruction set (ISA), such as AVX2. The variable CGNB_ISA overrides the choice.
"""

import os
import sys
from importlib import import_module
from importlib.util import find_spec

from . import compiled


def _find_usable_isas() -> list[str]:
    """Return the instruction sets that were built and that this CPU supports, slowest first."""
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


ISAS = _find_usable_isas()
ISA = os.environ.get("CGNB_ISA") or ISAS[-1]
if ISA not in ISAS:
    raise ImportError(f"CGNB_ISA={ISA!r} cannot be used here: choose one of {', '.join(ISAS)}, or unset it.")

# Every compiled module looks for the table of loops under this name.
sys.modules["cgnb._runtime.loops"] = import_module(f"cgnb._runtime.loops_{ISA}")

__all__ = ["ISA", "ISAS", "compiled"]
