"""How the numbers of a window are combined."""

from __future__ import annotations

import functools
import math
import operator
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from ....geometry.axes import Axis
from ....lang.machine import (
    Buffer,
    Number,
    Value,
    cast,
    device,
    full,
    higher_ordinal,
    isfinite,
    loop,
    minimum,
    where,
)

# Terms summed plainly before their sum joins a compensated total. In float32 that is an error of
# at most 1e-6 for each axis, however long it is.
_BLOCK = 16


@dataclass(frozen=True)
class Reduction:
    """`term` maps a tap to numbers, lane by lane, and `combine` joins two of them in any order."""

    term: Callable[[Any], Value]
    combine: Callable[[Value, Value], Value]
    identity: Number
    dtype: np.dtype
    ignores_repeats: bool = False  # as a maximum does
    may_overflow: bool = False  # a sum that its kernel works out again, if it is not finite

    def only_where(self, inside: Number, value: Value) -> Value:
        return where(inside, value, self.identity)

    @device
    def over(
        self, first: Number, stop: Number, lanes: int, term: Callable[[Value], Value]
    ) -> Value:
        """Combine `term(t)` for `first <= t < stop`, in a run-time loop."""
        total = lost = empty = full(self.identity, self.dtype, lanes)
        if self.combine is not operator.add or self.dtype.kind != "f":
            for t in loop(first, stop):
                total = self.combine(total, term(t))
            return total
        for start in loop(first, stop, _BLOCK):
            block = empty
            for t in loop(start, minimum(start + _BLOCK, stop)):
                block = block + term(t)
            block, before = block + lost, total
            total = before + block
            lost = where(isfinite(total), block - (total - before), 0)  # Kahan's correction
        return total


def sum_of(term: Callable[[Any], Value], dtype: Any) -> Reduction:
    return Reduction(term, operator.add, 0, np.dtype(dtype))


def highest(x: Buffer, bits: Callable[[Any], Value]) -> Reduction:
    """The highest ordinal (see `Format.ordinal`) among elements in the format of `x`."""
    form = x.format
    return Reduction(
        lambda tap: form.ordinal(bits(tap)),
        higher_ordinal,
        form.lowest_ordinal,
        form.ordinal_type,
        True,
    )


@dataclass(frozen=True)
class Divisor:
    """What a mean divides by: a factor, times the window's count along some axes.

    The axes may be those of an earlier stage, whose sums are being finished.
    """

    axes: tuple[Axis | None, ...]
    include_pad: bool
    factor: Number

    def _factors(self, position: tuple[Number, ...], dtype: np.dtype) -> list[Value]:
        pairs = zip(self.axes, position, strict=False)
        counts = [axis.count(o, self.include_pad) for axis, o in pairs if axis]
        return [cast(number, dtype) for number in (self.factor, *counts)]

    def at(self, position: tuple[Number, ...], dtype: np.dtype) -> Number:
        return functools.reduce(operator.mul, self._factors(position, dtype))

    def reciprocal_at(self, position: tuple[Number, ...], dtype: np.dtype) -> Number:
        """One division for each axis, so that neighbouring windows share most of them."""
        return functools.reduce(operator.mul, [1 / n for n in self._factors(position, dtype)])

    @property
    def usual(self) -> Number:
        """Its value for a window that holds nothing but data."""
        return math.prod([axis.window for axis in self.axes if axis], start=self.factor)
