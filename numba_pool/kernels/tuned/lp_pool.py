"""Power means, `(sum(abs(x) ** p) / count) ** (1 / p)`: L2 and Lp pooling, and their gradients."""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np

from ...lang.machine import (
    Buffer,
    Number,
    Span,
    Value,
    any_lane,
    cast,
    device,
    is_known,
    isfinite,
    kernel,
    maximum,
    positive_power,
    rarely,
    sqrt,
    where,
)
from .wide import Wide
from .windows.cells import covering_windows, window_cells
from .windows.gathering import Gather
from .windows.pool import Pool, Window
from .windows.reductions import Divisor, Reduction, sum_of
from .windows.tiling import Tap, Tiling


@dataclass(frozen=True)
class Power:
    """An exponent. 1 and 2 are compiled in."""

    p: Number
    inverse: Number

    def of(self, size: Value) -> Number:
        return math.prod([size] * self.p) if is_known(self.p) else positive_power(size, self.p)

    def root(self, total: Value) -> Value:
        if is_known(self.p):
            return total if self.p == 1 else sqrt(total)
        return positive_power(total, self.inverse)

    def slope(self, ratio: Value) -> Number:
        """`ratio ** (p - 1)`."""
        if is_known(self.p):
            return 1 if self.p == 1 else ratio
        return positive_power(ratio, self.p - 1)

    def is_steep_at(self, ratio: Value) -> Number:
        """Whether the slope matters there, and magnifies the ratio's rounding beyond tolerance."""
        if is_known(self.p):
            return False
        rounding = 8 * float(np.finfo(ratio.dtype).eps)
        return (self.p * rounding > 2.0**-14) & (self.p * (1 - rounding - ratio) < 8)


@kernel
def lp_pool(item: Value, x: Buffer, y: Buffer, pool: Pool, divisor: Divisor, power: Power) -> None:
    real = x.format.real
    tiny = float(np.finfo(real).smallest_normal)

    def term(tap: Tap) -> Value:
        size = abs(x[tap])  # the second part keeps a sum that underflows apart from true zeros
        return power.of(size) + where(size > tiny, tiny, size)

    for window, total in pool.reduce(item, sum_of(term, real)):
        count = window.count(divisor, real)
        norm = power.root(total / count)
        is_safe = (total == 0) | ((total > tiny * 2.0**56) & (total / count < math.inf))
        if rarely(any_lane(~is_safe)):
            norm = where(is_safe, norm, _scaled_norm(window, x, power, count, ~is_safe))
        y[window] = norm


def _scaled_norm(window: Window, x: Buffer, power: Power, count: Value, wanted: Value) -> Value:
    """With its terms divided by the largest, a sum neither overflows nor underflows."""
    real = x.format.real
    largest = window.reduce_slowly(Reduction(lambda tap: abs(x[tap]), maximum, 0, real), wanted)
    terms = sum_of(lambda tap: power.of(abs(x[tap]) / tap.own(largest)), real)
    total = window.reduce_slowly(terms, wanted)
    return where(isfinite(largest), largest * power.root(total / count), largest)


@dataclass(frozen=True)
class PowerMeans:
    """What a gradient knows of the windows. A mean fits its type even where a norm does not."""

    x: Buffer
    means: Buffer
    grad: Buffer
    tiling: Tiling
    divisor: Divisor
    power: Power
    mean_to_result: Number

    @device
    def gradient_slowly(self, i: Value) -> Value:
        """One input's, in `Wide` floats."""
        x, power, real = self.x, self.power, self.x.format.real
        tiny, total = float(np.finfo(real).smallest_normal), (cast(0, real),) * 3
        for window, position in covering_windows(self.tiling, i):
            # The slope at x is `(x / scale) ** (p - 1) * factor`.
            count, scale = self.divisor.at(position, real), self.means[window]
            factor = power.slope(1 / self.mean_to_result)
            if (scale < tiny) | power.is_steep_at(abs(x[i]) / scale / self.mean_to_result):
                scale, terms = _largest_and_terms(x, self.tiling, power, window)
                factor = power.root(terms / count) / (terms / count)
            slope = (Wide.of(abs(x[i])) / Wide.of(scale)).power(cast(power.p - 1, real))
            share = slope * Wide.of(self.grad[window]) * Wide.of(factor / count)
            total = tuple(Wide(*total) + share)
        size = Wide(*total).rounded()
        return where(x[i] < 0, -size, where(x[i] > 0, size, x[i]))


@kernel
def lp_pool_grad(item: Value, dx: Buffer, gather: Gather, windows: PowerMeans) -> None:
    """Where plain floats would underflow on the way, an input is worked out again.

    A share asks for that by being infinite.
    """
    x, means, grad, power = windows.x, windows.means, windows.grad, windows.power
    real = x.format.real
    tiny = float(np.finfo(real).smallest_normal)
    least_value, most_mean = tiny**0.5, tiny**-0.25  # within these, means and ratios are normal

    def share(window: Tap, place: Span) -> Value:
        value, mean = x[place], means[window]
        weight = grad[window] / windows.divisor.at(window.position, real)
        is_extreme = (mean > most_mean) | ((abs(weight) < tiny) & (grad[window] != 0))
        ratio = abs(value) / mean * (1 / windows.mean_to_result)
        slope = power.slope(ratio)
        size = slope * where(is_extreme, math.inf, weight)
        if not is_known(power.p):  # its slope often underflows, but only a large weight shows it
            is_lost = (slope < tiny) & (abs(weight) > 16)
            size = where(is_lost | power.is_steep_at(ratio), math.inf, size)
        signed = where(value < 0, -size, where(value > 0, size, value))
        return where(mean == 0, 0, signed)

    def is_wrong(total: Value, value: Value) -> Value:
        return ~isfinite(total) | ((abs(value) < least_value) & (value != 0))

    any_is_wrong = False
    for place, total in gather.sums(item, share, real):
        dx[place] = total
        any_is_wrong |= any_lane(is_wrong(total, x[place]) & (place.is_whole or place.mask()))
    if rarely(any_is_wrong):
        for i in gather.elements(item):
            if is_wrong(dx.format.decode(dx.memory.read(i)), x[i]):
                dx[i] = windows.gradient_slowly(i)


@device
def _largest_and_terms(
    x: Buffer, tiling: Tiling, power: Power, window: Value
) -> tuple[Value, Value]:
    """A window's largest size, and the sum of its terms once they are divided by that."""
    largest = cast(0, x.format.real)
    terms = (largest,) * 3
    for cell in window_cells(tiling, window):
        largest = maximum(largest, abs(x[cell]))
    for cell in window_cells(tiling, window):
        terms = tuple(Wide(*terms) + Wide.of(power.of(abs(x[cell]) / largest)))
    return largest, Wide(*terms).rounded()
