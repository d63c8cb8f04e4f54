"""What SciPy's filters add to the pools: a value outside the array, and means of long integers."""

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
    Value,
    cast,
    kernel,
    span_of,
    where,
)
from .integer_means import LONG, digits_of, mean_of_digits
from .separable.cells import Parts
from .separable.lines import Lines
from .separable.tiles import JointReduction
from .windows.tiling import Tap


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


def read_as(x: Buffer, form: Format) -> Buffer:
    return x if form == x.format else Surrounded(x.pointer, form, x.size, stored=x.format)


@kernel
def long_mean(
    item: Value, sources: Sequence[Buffer], results: Sequence[Buffer], lines: Lines,
    count: Value, dtype: np.dtype,
) -> None:  # fmt: skip
    """The exact mean of 64-bit integers. Their two digits are summed apart."""

    def digits(tap: Tap) -> Parts:
        numbers = [source.bits(tap) for source in sources]
        if len(numbers) == 2:
            return tuple(numbers)
        return digits_of(numbers[0])

    joint = JointReduction(digits, lambda a, b: (a[0] + b[0], a[1] + b[1]), (0, 0), (LONG, LONG))
    for windows, (high, low) in lines.reduce_jointly(item, joint):
        if len(results) == 2:
            results[0][windows], results[1][windows] = high, low
        else:
            real = results[0].format.real if results[0].format.is_float else None
            results[0][windows] = mean_of_digits(high, low, count, dtype if real is None else real)
