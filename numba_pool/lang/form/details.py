"""The details of the nodes that only users' code records."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from .ordering import Ordering
from .sites import Site


@dataclass(frozen=True)
class Division:
    """Python's `//` or `%`, where a divisor of zero gives zero."""

    is_natural: bool  # neither operand is negative
    is_modest: bool  # neither is near the end of its type
    divisor: int | None  # if it is known


@dataclass(frozen=True, eq=False)
class Allocation:
    """Nodes with the same one give the same memory."""

    dtype: np.dtype
    count: int
    is_in_loop: bool = False  # each turn then takes it over from the one before

    @property
    def size(self) -> int:
        return self.count * self.dtype.itemsize


@dataclass(frozen=True)
class Barrier:
    ordering: Ordering
    site: Site  # of the error, if only some work-items reach it
