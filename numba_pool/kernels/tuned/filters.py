"""What SciPy's filters add to the pools: a value outside the array, other types, long integers."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ...lang.form.spans import Memory
from ...lang.machine import (
    Buffer,
    Format,
    Number,
    Place,
    Span,
    Value,
    cast,
    clamp,
    floor,
    kernel,
    quotient,
    round_away,
    span_of,
    where,
)
from .separable.cells import Parts
from .separable.lines import Lines
from .separable.tiles import JointReduction
from .windows.tiling import Tap

_LONG = np.dtype("i8")
LOW_BITS = (1 << 32) - 1


@dataclass(frozen=True, eq=False)
class Surrounded(Buffer):
    """An array that is read in a wider format than it is `stored` in, or has a value `outside`."""

    stored: Format | None = None
    outside: Number = None

    @property
    def memory(self) -> Memory:
        return Memory(self.pointer, (self.stored or self.format).storage, self.size)

    def bits(self, place: Place) -> Value:
        bits = super().bits(place)
        if self.stored:
            bits = cast(self.stored.decode(bits), self.format.storage)
        if self.outside is None:
            return bits
        return where(span_of(place).inside, bits, self.format.encode(self.outside))

    def read(self, place: Place, padding: Number) -> Value:
        return super().read(place, padding) if self.outside is None else self.unmasked(place)


def rounded(number: Value, span: Span, form: Format) -> Value:
    """The bits of a number in another format. Integers saturate."""
    if form.is_float:
        return form.encode(number)
    if number.dtype.kind == "f":
        return form.encode(round_away(number) if form.name == "bool" else number)
    own, other = np.iinfo(number.dtype), np.iinfo(form.storage)
    low = own.min if form.name == "bool" else max(own.min, other.min)
    return form.encode(clamp(number, int(low), int(min(own.max, other.max))))


def truncated(number: Value, span: Span, form: Format) -> Value:
    """The same, but toward zero, as SciPy stores an extreme."""
    if number.dtype.kind == "f" and not form.is_float:
        number = where(number < 0, -floor(-number), floor(number))
    return rounded(number, span, form)


@kernel
def long_mean(
    item: Value, sources: Sequence[Buffer], results: Sequence[Buffer], lines: Lines,
    count: Value, dtype: np.dtype,
) -> None:  # fmt: skip
    """The exact mean of 64-bit integers. Their high and low halves are summed apart."""

    def halves(tap: Tap) -> Parts:
        numbers = [source.bits(tap) for source in sources]
        if len(numbers) == 2:
            return tuple(numbers)
        return cast(numbers[0] >> 32, _LONG), cast(numbers[0] & LOW_BITS, _LONG)

    joint = JointReduction(halves, lambda a, b: (a[0] + b[0], a[1] + b[1]), (0, 0), (_LONG, _LONG))
    for windows, (high, low) in lines.reduce_jointly(item, joint):
        if len(results) == 2:
            results[0][windows], results[1][windows] = high, low
        else:
            results[0][windows] = _mean_of_halves(high, low, count, dtype, results[0].format)


def _mean_of_halves(high: Value, low: Value, count: Value, dtype: np.dtype, form: Format) -> Value:
    """Long division of the total's size, in two digits."""
    is_negative = high + (low >> 32) < 0
    high, low = where(is_negative, -high, high), where(is_negative, -low, low)
    high, low = high + (low >> 32), low & LOW_BITS
    upper = quotient(high, count)
    rest = ((high - upper * count) << 32) + low
    if form.is_float:
        size = cast(upper, form.real) * 2.0**32 + cast(rest, form.real) / cast(count, form.real)
    else:
        size = cast((upper << 32) + quotient(rest + (count >> 1), count), dtype)
    return where(is_negative, -size, size)
