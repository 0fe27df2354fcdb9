"""Loads the fastest build of the kernels that this CPU can run."""

import os
import sys
from importlib import import_module
from importlib.util import find_spec
from typing import TYPE_CHECKING


def _usable() -> list[str]:
    if find_spec("cgnb._runtime._cpu") is None:
        # A checkout's cgnb/ hides the installed package from a Python started beside it.
        from pkgutil import extend_path

        for name in "cgnb", "cgnb._runtime":
            sys.modules[name].__path__ = extend_path(sys.modules[name].__path__, name)
        if find_spec("cgnb._runtime._cpu") is None:
            raise ImportError("cgnb's compiled modules are missing: run `pip install .` in the checkout first.")
    from ._cpu import supported

    return [isa for isa in supported() if find_spec(f"cgnb._runtime._kernels_{isa}")]


ISAS = _usable()
ISA = os.environ.get("CGNB_ISA") or ISAS[-1]
if ISA not in ISAS:
    raise ImportError(f"CGNB_ISA={ISA!r} cannot be used here: choose one of {', '.join(ISAS)}, or unset it.")

if TYPE_CHECKING:
    from . import _kernels as kernels
else:
    kernels = import_module(f"cgnb._runtime._kernels_{ISA}")

if getattr(kernels, "VERSION", None) != sys.modules["cgnb"].__version__:
    raise ImportError(f"cgnb's kernels at {kernels.__file__} are left from another version: install cgnb again.")

__all__ = ["ISA", "ISAS", "kernels"]
