"""Power means, `(sum(abs(x) ** p) / count) ** (1 / p)`: L2 and Lp pooling, and their gradients."""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np

from ..lang import (
    Buffer,
    Number,
    Span,
    Value,
    any_lane,
    is_known,
    isfinite,
    kernel,
    maximum,
    positive_power,
    sqrt,
    where,
)
from .windows.gathering import Gather
from .windows.pool import Pool, Window
from .windows.reductions import Divisor, Reduction, sum_of
from .windows.tiling import Tap


@dataclass(frozen=True)
class Power:
    """An exponent. 1 and 2 are compiled in."""

    p: Number
    inverse: Number

    def of(self, size: Value) -> Value:
        return size**self.p if is_known(self.p) else positive_power(size, self.p)

    def root(self, total: Value) -> Value:
        if is_known(self.p):
            return total if self.p == 1 else sqrt(total)
        return positive_power(total, self.inverse)

    def slope(self, ratio: Value) -> Number:
        """`ratio ** (p - 1)`."""
        if is_known(self.p):
            return 1 if self.p == 1 else ratio
        return positive_power(ratio, self.p - 1)


@kernel
def lp_pool(item: Value, x: Buffer, y: Buffer, pool: Pool, divisor: Divisor, power: Power) -> None:
    real = x.format.real
    tiny = float(np.finfo(real).smallest_normal)

    def term(tap: Tap) -> Value:
        size = abs(x[tap])  # the second part keeps a sum that underflows apart from true zeros
        return power.of(size) + where(size > tiny, tiny, size)

    for window, total in pool.reduce(item, sum_of(term, real)):
        count = divisor.at(window.position, real)
        norm = power.root(total / count)
        is_safe = (total == 0) | ((total > tiny * 2.0**56) & (total / count < math.inf))
        if any_lane(~is_safe):
            norm = where(is_safe, norm, _scaled_norm(window, x, power, count))
        y[window] = norm


def _scaled_norm(window: Window, x: Buffer, power: Power, count: Value) -> Value:
    """With its terms divided by the largest, a sum neither overflows nor underflows."""
    real = x.format.real
    largest = window.reduce_slowly(Reduction(lambda tap: abs(x[tap]), maximum, 0, real))
    total = window.reduce_slowly(sum_of(lambda tap: power.of(abs(x[tap]) / largest), real))
    return where(isfinite(largest), largest * power.root(total / count), largest)


@kernel
def lp_pool_grad(
    item: Value,
    x: Buffer,
    means: Buffer,
    grad: Buffer,
    dx: Buffer,
    gather: Gather,
    divisor: Divisor,
    power: Power,
    mean_to_result: Value,
) -> None:
    """`means` are the windows' power means, which fit their type even where a norm does not."""
    real = x.format.real

    def share(window: Tap, place: Span) -> Value:
        value, mean = x[place], means[window]
        weight = grad[window] / divisor.at(window.position, real)
        size = power.slope(abs(value) / mean / mean_to_result) * weight
        signed = where(value < 0, -size, where(value > 0, size, value))
        return where(mean == 0, 0, signed)

    for place, total in gather.sums(item, share, real):
        dx[place] = total
