"""Local response normalization and its gradient. Every mode is a window at stride one.

The kernels work in plain floats. An element for which those would overflow or underflow on the way
is worked out again in `Wide` ones.
"""

from __future__ import annotations

import math
from dataclasses import dataclass, replace

import numpy as np

from ...lang.machine import (
    Buffer,
    Number,
    Value,
    any_lane,
    device,
    fma,
    isfinite,
    isnan,
    kernel,
    positive_power,
    rarely,
    target,
    where,
)
from .wide import LARGEST_POWER, Wide, indices_where
from .windows.cells import covering_windows, window_cells
from .windows.pool import Pool
from .windows.reductions import Reduction, sum_of

_MOST_CELLS = 2.0**40  # that hold data in one window
_LARGEST_PLAIN_BETA = 32  # a power multiplies the rounding error of its base by beta


@dataclass(frozen=True)
class Response:
    """The formula's numbers. `gain` is `-2 * coefficient * beta`, from its derivative."""

    bias: Number
    coefficient: Number
    beta: Number
    gain: Number
    common_beta: str | None  # "0.5", "0.75" or "1.0", which need no general power
    plain_bases: tuple[Number, Number]  # the range in which plain floats suffice

    def base(self, squares: Value) -> Value:
        return fma(squares, self.coefficient, self.bias)

    def is_plain(self, base: Value) -> Value:
        low, high = self.plain_bases
        return (base >= low) & (base <= high)

    def damped(self, value: Value, base: Value) -> Value:
        """`value / base ** beta`, for a plain base."""
        if self.common_beta is None:
            return value * positive_power(base, -self.beta)
        if self.common_beta == "1.0":
            return value / base
        root = target().quick_inverse_sqrt(base)
        return value * (root if self.common_beta == "0.5" else root * target().quick_sqrt(root))


@dataclass(frozen=True)
class WideResponse:
    """The same numbers, which need not fit the kernel's floats, and the formula for one element."""

    bias: Wide
    coefficient: Wide
    gain: Wide
    power: tuple[Number, Number]  # `-beta`, and what that has rounded off

    @device
    def base(self, x: Buffer, pool: Pool, window: Value) -> Wide:
        squares = 0.0, 0.0, 0.0
        for cell in window_cells(pool, window):
            squares = tuple(Wide(*squares) + Wide.of(x[cell]) * Wide.of(x[cell]))
        return self.bias + self.coefficient * Wide(*squares)

    def result(self, x: Buffer, pool: Pool, i: Value) -> Value:
        return (Wide.of(x[i]) * self.base(x, pool, i).power(*self.power)).rounded()

    @device
    def gradient(self, x: Buffer, grad: Buffer, pool: Pool, i: Value) -> Value:
        total = 0.0, 0.0, 0.0
        for window, _ in covering_windows(pool, i):
            base = self.base(x, pool, window)
            damped = Wide.of(grad[window]) * base.power(*self.power)
            through_sum = self.gain * Wide.of(x[i]) * Wide.of(x[window]) / base
            total = tuple(Wide(*total) + damped * through_sum)
            if window == i:
                total = tuple(Wide(*total) + damped)
        return Wide(*total).rounded()


def responses(
    bias: float, coefficient: float, beta: float, real: np.dtype
) -> tuple[Response, WideResponse]:
    """The formula's numbers, to pass to kernels that work in `real`."""
    if abs(beta) > LARGEST_POWER:
        raise ValueError(f"beta must lie within ±{LARGEST_POWER}, but is {beta}")
    with np.errstate(over="ignore", under="ignore"):
        plain = np.array([bias, coefficient, beta, -2 * beta * coefficient], real)
        low, high = np.array(_plain_bases(coefficient, beta, real), real)
        power = real.type(-beta), real.type(float(real.type(beta)) - beta)
    common_beta = str(beta) if beta in (0.5, 0.75, 1) else None
    wide = [Wide.argument(number, real) for number in (bias, coefficient, -2 * beta)]
    return (
        Response(plain[0], plain[1], plain[2], plain[3], common_beta, (low, high)),
        WideResponse(wide[0], wide[1], wide[1] * wide[2], power),
    )


def _lift(real: np.dtype) -> float:
    """The power of two by which stored pulls are too large.

    It exceeds any x whose square fits, so a pull that still underflows cannot show in a gradient.
    """
    return 2.0 ** (np.finfo(real).maxexp * 5 // 8)


def _plain_bases(coefficient: float, beta: float, real: np.dtype) -> tuple[float, float]:
    """The range of bases for which nothing that matters overflows or underflows."""
    info = np.finfo(real)
    # In bits: `gain / base ** (beta + 1)` must be normal, and times any x stay below the lift.
    used = sum(abs(math.log2(abs(factor))) for factor in (coefficient, 2 * beta) if factor)
    room = min(
        (-info.minexp - used) / (abs(beta) + 1), (math.log2(_lift(real)) - used) / (abs(beta) + 0.5)
    )
    if room < 0 or abs(beta) > _LARGEST_PLAIN_BETA:
        return math.inf, 0
    lost_squares = abs(coefficient) * float(info.smallest_normal) * _MOST_CELLS
    return max(2**-room, lost_squares), 2**room


def _squares(x: Buffer) -> Reduction:
    return sum_of(lambda tap: x[tap] * x[tap], x.format.real)


@kernel
def local_response_norm(
    item: Value, x: Buffer, y: Buffer, pool: Pool, response: Response, wide: WideResponse
) -> None:
    for window, squares in pool.reduce(item, _squares(x)):
        base = response.base(squares)
        y[window] = response.damped(x[window], base)
        if rarely(any_lane(~response.is_plain(base))):
            is_wrong = ~(response.is_plain(base) | (isnan(squares) & (response.beta != 0)))
            for i in indices_where(is_wrong, window.span):
                y[i] = wide.result(x, pool, i)


@kernel
def window_pulls(
    item: Value, x: Buffer, grad: Buffer, pulls: Buffer, pool: Pool, response: Response
) -> None:
    """What each window adds to the gradient of its cells, per unit of their value, and lifted.

    A pull that plain floats cannot give is not finite, and every sum of it passes that on.
    """
    for window, squares in pool.reduce(item, _squares(x)):
        base, lifted = response.base(squares), grad[window] * _lift(x.format.real)
        pull = lifted * x[window] * response.damped(response.gain / base, base)
        pulls[window] = where(response.is_plain(base), pull, math.nan)


@kernel
def local_response_norm_grad(
    item: Value,
    x: Buffer,
    grad: Buffer,
    pulls: Buffer,
    dx: Buffer,
    pool: Pool,
    mirrored: Pool,
    response: Response,
    wide: WideResponse,
) -> None:
    for place, pull in mirrored.reduce(item, sum_of(lambda tap: pulls[tap], x.format.real)):
        squares = replace(place, pool=pool).reduce(_squares(x))
        direct = response.damped(grad[place], response.base(squares))
        dx[place] = result = fma(x[place] * pull, 1 / _lift(x.format.real), direct)
        if rarely(any_lane(~isfinite(result))):
            is_wrong = ~(isfinite(result) | isnan(squares) | isnan(grad[place]))
            for i in indices_where(is_wrong, place.span):
                dx[i] = wide.gradient(x, grad, pool, i)
