"""The gradients of wide means and power means: sums over the windows that cover each input."""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np

from ....lang.machine import Buffer, Value, any_lane, cast, is_known, kernel, rarely, where
from ..lp_pool import Power, PowerMeans
from ..wide import Wide, indices_where
from ..windows.reductions import Divisor
from ..windows.tiling import Tap
from .cells import Parts
from .lines import JointReduction, Lines


@kernel
def spread_means(item: Value, grad: Buffer, dx: Buffer, lines: Lines, divisor: Divisor) -> None:
    real = grad.format.real

    def share(window: Tap) -> Parts:
        return (grad.unmasked(window) * divisor.reciprocal_at(window.position, real),)

    joint = JointReduction(share, lambda a, b: (a[0] + b[0],), (0,), (real,))
    for place, (total,) in lines.reduce_jointly(item, joint):
        dx[place] = total


@kernel
def spread_power_means(
    item: Value,
    sources: Sequence[Buffer],
    results: Sequence[Buffer],
    lines: Lines,
    divisor: Divisor,
    windows: PowerMeans,
    is_first: bool,
) -> None:
    """An input's gradient is `abs(x) ** (p - 1)` times the sum of its windows' weights.

    Both factors may be far outside a float's range, so they keep their exponents apart. The first
    pass reads gradients and means, and later ones the mantissas and exponents of the one before.
    """
    real = sources[0].format.real
    # Only around smaller inputs can a mean be subnormal, and so have lost digits.
    taps = [cast(axis.window, real) for axis in windows.tiling.axes]
    least_value = math.prod(taps, start=float(np.finfo(real).smallest_normal))

    def weight(window: Tap) -> Parts:
        amount, scale = (source.unmasked(window) for source in sources)
        share = divisor.reciprocal_at(window.position, real)
        if not is_first:
            return amount * share, scale
        result = Wide.of(scale) * Wide.of(windows.mean_to_result)
        wide = Wide.of(amount) / _slope(windows.power, result)
        is_zero = (scale == 0) | (wide.mantissa == 0)
        return where(is_zero, 0, wide.mantissa * share), where(
            is_zero, Wide.NO_EXPONENT, wide.exponent
        )

    joint = JointReduction(weight, Wide.quick_sum, (0, Wide.NO_EXPONENT), (real, real))
    for inputs, (mantissa, exponent) in lines.reduce_jointly(item, joint):
        if len(results) == 2:
            results[0][inputs], results[1][inputs] = mantissa, exponent
            continue
        (dx,), value = results, windows.x[inputs]
        slope = _slope(windows.power, Wide.of(abs(value)))
        size = (slope * Wide(mantissa, cast(0, real), exponent)).rounded()
        dx[inputs] = where(value < 0, -size, where(value > 0, size, value))
        is_wrong = (abs(value) < least_value) & (value != 0)
        if rarely(any_lane(is_wrong)):
            for i in indices_where(is_wrong, inputs.span):
                dx[i] = windows.gradient_slowly(i)


def _slope(power: Power, size: Wide) -> Wide:
    """`size ** (p - 1)`."""
    if not is_known(power.p):
        return size.power(power.p - 1)
    return size if power.p == 2 else Wide.of(cast(1, size.mantissa.dtype))
