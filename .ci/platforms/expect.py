"""Fails unless the installed cgnb trains and predicts, and is the build that the options describe."""

import argparse
import pkgutil
import sqlite3
import sys
import sysconfig
from pathlib import Path

import numpy as np

import cgnb


def facts() -> dict[str, str]:
    info = cgnb.runtime_info()
    modules = sorted(module.name for module in pkgutil.iter_modules(cgnb._runtime.__path__))
    return {
        "python": sysconfig.get_python_version(),
        "numpy": ".".join(np.__version__.split(".")[:2]),
        "sqlite": sqlite3.sqlite_version,
        "gil": "on" if getattr(sys, "_is_gil_enabled", lambda: True)() else "off",
        "built": ",".join(name.removeprefix("loops_") for name in modules if name.startswith("loops_")),
        "isas": ",".join(info["isas"]),
        "threading": info["threading"],
    }


def main() -> None:
    if "site-packages" not in Path(cgnb.__file__).parts:
        sys.exit(f"{cgnb.__file__} is not an installed cgnb.")
    y = np.arange(50_000) % 5
    X = np.random.default_rng(0).normal(10.0 * y[:, None], size=(len(y), 9))
    if not np.array_equal(cgnb.GaussianNB(n_jobs=2).fit(X, y).predict(X), y):
        sys.exit("Well-separated classes were mislabelled.")
    found = facts()
    parser = argparse.ArgumentParser(description=__doc__)
    for name, value in found.items():
        parser.add_argument(f"--{name}", default=value)
    wanted = vars(parser.parse_args())
    print(sysconfig.get_platform(), found)
    if wanted != found:
        sys.exit(f"Expected {dict(wanted.items() - found.items())}.")


if __name__ == "__main__":
    main()
