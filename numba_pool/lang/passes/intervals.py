"""The least and the greatest value of an operation on integers, from those of its operands."""

from __future__ import annotations

import functools
import itertools
import operator
from collections.abc import Sequence

import numpy as np

from ..form.nodes import Node

Interval = tuple[int, int]

_MONOTONE = {"+": operator.add, "-": operator.sub, "*": operator.mul}
_SHIFTS = {"<<": operator.lshift, ">>": operator.rshift}
COMPUTED = frozenset({*_MONOTONE, *_SHIFTS, "//", "%", "&", "wrap", "resize", "convert"})


@functools.cache
def of_type(dtype: np.dtype) -> Interval:
    return int(np.iinfo(dtype).min), int(np.iinfo(dtype).max)


def hull(a: Interval, b: Interval) -> Interval:
    return min(a[0], b[0]), max(a[1], b[1])


def meet(a: Interval, b: Interval) -> Interval:
    """Its ends are crossed if the two have nothing in common."""
    return max(a[0], b[0]), min(a[1], b[1])


def of_operation(node: Node, operands: Sequence[Interval]) -> Interval:
    """For one of `COMPUTED`. A result that may wrap can be anything."""
    everything = of_type(node.dtype)
    ends = _ends(node.op, operands[0], operands[-1], 8 * node.dtype.itemsize) or everything
    low, high = min(ends), max(ends)
    return (low, high) if everything[0] <= low and high <= everything[1] else everything


def _ends(op: str, a: Interval, b: Interval, bits: int) -> Sequence[int] | None:
    corners = itertools.product(a, b)
    if op in _MONOTONE:
        return list(itertools.starmap(_MONOTONE[op], corners))
    if op in _SHIFTS:
        return (
            list(itertools.starmap(_SHIFTS[op], corners)) if 0 <= min(b) <= max(b) < bits else None
        )
    if op == "//":
        return [x // y for x, y in corners] if min(b) > 0 else None
    if op == "%" and min(b) > 0:
        return a if min(a) >= 0 and max(a) < min(b) else (0, max(b) - 1)
    if op == "&" and max(a[0], b[0]) >= 0:
        return 0, min(high for low, high in (a, b) if low >= 0)
    if op == "wrap":
        return a if a[0] >= 0 else (min(a[0] + b[0], 0), max(a[1], min(a[1], -1) + b[1]))
    return a if op in ("resize", "convert") else None
