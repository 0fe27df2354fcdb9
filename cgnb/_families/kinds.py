"""The families that a column of a raw table may have, by the names that `kinds` takes."""

from __future__ import annotations

from .base import Family
from .box_cox import BoxCox
from .categorical import Categorical, Flag
from .dates import Date
from .gamma import Gamma
from .gaussian import Gaussian, LogNormal
from .ignored import Ignored
from .kernel import KernelDensity
from .poisson import Poisson
from .text import Text

KINDS: dict[str, type[Family]] = {
    family.name: family
    for family in (Gaussian, LogNormal, BoxCox, Gamma, KernelDensity, Flag, Categorical, Poisson, Date, Text, Ignored)
}
