"""Wide power means and their gradients, as sums of mantissas with exponents of their own.

So nothing overflows or underflows on the way, and data of any size costs the same. Passes hand on
those two parts, and only the first and the last take a power.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from ....lang.machine import Buffer, Const, Number, Value, cast, floor, kernel, sqrt, where
from ..wide import Wide
from ..windows.reductions import Divisor
from ..windows.tiling import Tap
from .cells import Parts
from .lines import Lines, Windows
from .tiles import JointReduction

_NO_EXPONENT = -1e30  # that of a zero, so that it never leads a sum


@dataclass(frozen=True)
class Exponent:
    """`y + rest`. The ones that L1 and L2 need are compiled in, as a number of `halves`."""

    y: Number
    rest: Number
    halves: int | None

    @classmethod
    def of(cls, number: float, real: np.dtype) -> Exponent:
        if 2 * number in (-1, 0, 1, 2, 4):
            return cls(None, None, Const(2 * number))
        return cls(real.type(number), real.type(number - float(real.type(number))), None)

    def raising(self, base: Wide) -> Wide:
        if self.halves is None:
            return base.power(self.y, self.rest)
        one = Wide.of(cast(1, base.mantissa.dtype))
        if self.halves % 2 == 0:
            return [one, base, base * base][self.halves // 2]
        half = floor(base.exponent * 0.5)
        root = Wide(sqrt(base.mantissa * (1 + base.exponent - 2 * half)), one.rest, half)
        return root if self.halves > 0 else one / root


def _sums(
    lines: Lines, item: Value, term: Callable[[Tap], Wide], real: np.dtype
) -> Iterator[tuple[Windows, Parts]]:
    def parts(tap: Tap) -> Parts:
        number = term(tap)
        return number.mantissa, where(number.mantissa == 0, _NO_EXPONENT, number.exponent)

    return lines.reduce_jointly(
        item, JointReduction(parts, Wide.quick_sum, (0, _NO_EXPONENT), (real, real))
    )


def _stored(parts: Sequence[Buffer], tap: Tap) -> Wide:
    mantissa = parts[0].unmasked(tap)
    return Wide(mantissa, cast(0, mantissa.dtype), parts[1].unmasked(tap))


@kernel
def power_means(
    item: Value,
    sources: Sequence[Buffer],
    results: Sequence[Buffer],
    lines: Lines,
    divisor: Divisor,
    p: Exponent,
    root: Exponent | None,
) -> None:
    """The last pass has a `root`, to which it raises the mean. A result has one part or two."""
    real = sources[0].format.real

    def term(tap: Tap) -> Wide:
        if len(sources) == 2:
            return _stored(sources, tap)
        return p.raising(Wide.of(abs(sources[0].unmasked(tap))))

    for windows, (mantissa, exponent) in _sums(lines, item, term, real):
        total = Wide(mantissa, cast(0, real), exponent)
        if root is not None:
            mean = Wide(
                mantissa / windows.count(divisor, real),
                total.rest,
                where(mantissa == 0, 0, exponent),
            )
            total = root.raising(mean)
        if len(results) == 2:
            results[0][windows], results[1][windows] = total.mantissa, total.exponent
        else:
            results[0][windows] = total.rounded()


@kernel
def spread_power_means(
    item: Value,
    sources: Sequence[Buffer],
    results: Sequence[Buffer],
    x: Buffer,
    lines: Lines,
    divisor: Divisor,
    slope: Exponent,
) -> None:
    """An input's gradient is `abs(x) ** (p - 1)` times the sum of its windows' weights.

    The first pass makes those from `result ** (1 - p)`, in two parts, and a third source: `grad`.
    """
    real = x.format.real

    def weight(window: Tap) -> Wide:
        number = _stored(sources, window)
        if len(sources) == 3:
            is_empty = abs(number.mantissa) == math.inf  # a window of zeros has no gradient
            number = number * Wide.of(sources[2].unmasked(window))
            number = replace(number, mantissa=where(is_empty, 0, number.mantissa))
        return replace(
            number, mantissa=number.mantissa * divisor.reciprocal_at(window.position, real)
        )

    for inputs, (mantissa, exponent) in _sums(lines, item, weight, real):
        if len(results) == 2:
            results[0][inputs], results[1][inputs] = mantissa, exponent
        else:
            value, total = x[inputs], Wide(mantissa, cast(0, real), exponent)
            size = (slope.raising(Wide.of(abs(value))) * total).rounded()
            results[0][inputs] = where(value < 0, -size, where(value > 0, size, value))
