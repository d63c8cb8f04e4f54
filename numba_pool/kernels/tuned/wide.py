"""Floats whose exponent is kept apart, so that nothing overflows or underflows on the way.

They cost tens of instructions each, and serve the rare elements that plain floats get wrong.
"""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from ...lang.machine import (
    Number,
    Span,
    Value,
    any_lane,
    cast,
    clamp,
    device,
    exp,
    floor,
    isfinite,
    lane_numbers,
    loop,
    power,
    view,
    where,
)

LARGEST_POWER = 1e30  # times any exponent, it still fits a float32


@device
def indices_where(condition: Value, place: Span) -> Iterator[Value]:
    """The flat index of each lane in which a condition holds. One at a time takes little code."""
    numbers = lane_numbers(place.lanes, 1)
    for lane in loop(*place.bounds()):
        if any_lane(condition & (numbers == cast(lane, numbers.dtype))):
            yield place.start + lane


@dataclass(frozen=True)
class Wide:
    """`(mantissa + rest) * 2 ** exponent`, in three floats. Loops carry it as a tuple.

    `rest` is what a sum has rounded off. It keeps long sums and high powers of sums accurate.
    """

    mantissa: Number
    rest: Number
    exponent: Number

    def __iter__(self) -> Iterator[Number]:
        return iter((self.mantissa, self.rest, self.exponent))

    @classmethod
    def argument(cls, number: float, real: np.dtype) -> Wide:
        """A Python float, to pass to a kernel that works in `real`."""
        mantissa, exponent = math.frexp(number)
        rounded = real.type(mantissa)
        return cls(rounded, real.type(mantissa - float(rounded)), real.type(exponent))

    @classmethod
    def of(cls, x: Value) -> Wide:
        """Its mantissa lies within a factor of √2 from ±1, unless it is 0, infinite or NaN."""
        info, integer = np.finfo(x.dtype), _integer_like(x)
        is_subnormal = abs(x) < float(info.smallest_normal)
        normal = where(is_subnormal, x * 2.0**info.nmant, x)
        lowest = int(np.array(math.sqrt(0.5), x.dtype).view(integer))
        shift = where(_is_regular(x), (view(abs(normal), integer) - lowest) >> info.nmant, 0)
        mantissa = view(view(normal, integer) - (shift << info.nmant), x.dtype)
        exponent = cast(cast(shift, "i4"), x.dtype)
        return cls(mantissa, cast(0, x.dtype), where(is_subnormal, exponent - info.nmant, exponent))

    def __mul__(self, other: Wide) -> Wide:
        rest = self.rest * other.mantissa + self.mantissa * other.rest
        return Wide(self.mantissa * other.mantissa, rest, self.exponent + other.exponent)

    def __truediv__(self, other: Wide) -> Wide:
        rest = cast(0, self.mantissa.dtype)
        return Wide(self.mantissa / other.mantissa, rest, self.exponent - other.exponent)

    def __add__(self, other: Wide) -> Wide:
        leads = (other.mantissa == 0) | ((self.mantissa != 0) & (self.exponent > other.exponent))
        exponent = where(leads, self.exponent, other.exponent)
        mine, theirs = _two_to(self.exponent - exponent), _two_to(other.exponent - exponent)
        total, lost = _sum_and_error(self.mantissa * mine, other.mantissa * theirs)
        rest = where(isfinite(total), lost + self.rest * mine + other.rest * theirs, 0)
        return Wide(*_sum_and_error(total, rest), exponent)

    @staticmethod
    def quick_sum(a: tuple[Value, ...], b: tuple[Value, ...]) -> tuple[Value, Value]:
        """Of two pairs of a mantissa and an exponent, for sums that are short or shallow."""
        leads, scale = a[1] > b[1], _two_to(-abs(a[1] - b[1]))
        mantissa = where(leads, a[0], b[0]) + where(leads, b[0], a[0]) * scale
        return mantissa, where(leads, a[1], b[1])

    def power(self, y: Value, y_rest: Number = 0) -> Wide:
        """To the power of `y + y_rest`, with C's rules for zeros, infinities and negative bases."""
        base = Wide.of(self.mantissa)
        size, exponent = abs(base.mantissa), base.exponent + self.exponent
        s = (size - 1 + size * (self.rest / self.mantissa)) / (size + 1)
        series = 0.0  # log(size) is 2 atanh(s)
        for n in reversed(range(5 if y.dtype.itemsize == 4 else 11)):
            series = series * (s * s) + 2 / math.log(2) / (2 * n + 1)
        # The first 11 bits of y times the exponent are exact, so the error does not grow with it.
        high = view(view(y, _integer_like(y)) & -(1 << np.finfo(y.dtype).nmant - 10), y.dtype)
        large, small = exponent * high, exponent * (y - high + y_rest) + s * series * y
        is_regular = _is_regular(size)
        whole = where(is_regular, floor(large + small), 0)
        fraction = where(is_regular, clamp(large - whole + small, -2, 2), 0)
        sign_or_end = power(where(is_regular, base.mantissa / size, base.mantissa), y)
        return Wide(sign_or_end * exp(fraction * math.log(2)), cast(0, y.dtype), whole)

    def rounded(self) -> Value:
        """The nearest plain float."""
        number = Wide.of(self.mantissa)
        exponent = number.exponent + self.exponent
        half = floor(exponent * 0.5)
        return number.mantissa * _two_to(half) * _two_to(exponent - half)


def _integer_like(x: Value) -> np.dtype:
    return np.dtype(f"i{x.dtype.itemsize}")


def _is_regular(x: Value) -> Value:
    return (x != 0) & isfinite(x)


def _two_to(whole: Value) -> Value:
    """A power of two, or the nearest one that is a normal float."""
    info = np.finfo(whole.dtype)
    exponent = cast(clamp(whole, info.minexp, info.maxexp - 1), "i4")
    return view(cast(exponent + (info.maxexp - 1), _integer_like(whole)) << info.nmant, whole.dtype)


def _sum_and_error(a: Value, b: Value) -> tuple[Value, Value]:
    """Knuth's two-sum."""
    total = a + b
    from_b = total - a
    return total, (a - (total - from_b)) + (b - from_b)
