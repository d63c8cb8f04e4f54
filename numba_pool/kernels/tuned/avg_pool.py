"""Average pooling of floats and of integers, and its gradient."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from ...lang.machine import (
    Buffer,
    Extent,
    Format,
    Span,
    Value,
    any_lane,
    cast,
    clamp,
    device,
    is_known,
    isfinite,
    kernel,
    lane_numbers,
    minimum,
    per,
    quotient,
    where,
)
from .integer_means import nearest_quotient
from .windows.gathering import Gather
from .windows.pool import Pool, Window
from .windows.reductions import Divisor, sum_of
from .windows.tiling import Tap

_HEADROOM = 2.0**64  # more than any window has taps; a power of two, so scaling does not round


@kernel
def avg_pool(item: Value, x: Buffer, y: Buffer, pool: Pool, divisor: Divisor) -> None:
    real = x.format.real
    terms = replace(sum_of(lambda tap: x[tap], real), may_overflow=x.format.name != "float16")
    for window, total in pool.reduce(item, terms):
        count = window.count(divisor, real)
        mean = per(total, count)
        if terms.may_overflow and any_lane(~isfinite(total)):
            mean = mended(mean, ~isfinite(total), window, lambda tap: x[tap], count)
        y[window] = mean


def mended(
    mean: Value, is_lost: Value, window: Window, term: Callable[[Tap], Value], count: Value
) -> Value:
    """Work out again the means whose plain sums overflow."""
    scaled = sum_of(lambda tap: term(tap) * (1 / _HEADROOM), mean.dtype)
    return where(is_lost, window.reduce_slowly(scaled, is_lost) / count * _HEADROOM, mean)


@kernel
def integer_avg_pool(
    item: Value,
    x: Buffer,
    y: Buffer | None,
    sums: Buffer | None,
    pool: Pool,
    divisor: Divisor,
    source: Format,
    wide: np.dtype,
) -> None:
    """Exact sums for a later stage, the means, or both. `x` may hold an earlier stage's sums."""
    zero_point = 0 if x.format.scale is None else cast(x.format.zero_point, wide)
    for window, total in pool.reduce(
        item, sum_of(lambda t: cast(x.bits(t), wide) - zero_point, wide)
    ):
        if sums is not None:
            sums[window] = total
        if y is None:
            pass
        elif y.then or y.format.scale is not None:
            real = cast(total, source.real) if source.scale is None else source.dequantize(total)
            y[window] = real / window.count(divisor, source.real)
        else:
            y[window] = _rounded_mean(total, window, divisor, source)


@device
def _rounded_mean(total: Value, window: Window, divisor: Divisor, source: Format) -> Value:
    """`total / count` with halves away from zero, in the steps and the range of `source`."""
    is_signed = source.storage.kind == "i" or source.scale is not None
    size, usual = abs(total) if is_signed else total, divisor.usual
    if is_known(usual) and window.is_whole(divisor.axes):
        mean = quotient(size + usual // 2, usual)
    else:
        mean = nearest_quotient(size, window.count(divisor, total.dtype), source)
    mean = where(total < 0, -mean, mean) if is_signed else mean
    mean = mean if source.scale is None else mean + cast(source.zero_point, total.dtype)
    limits = np.iinfo(source.storage)
    return clamp(mean, int(limits.min), int(limits.max))  # a divisor_override can be small


@kernel
def avg_pool_grad(item: Value, grad: Buffer, dx: Buffer, gather: Gather, divisor: Divisor) -> None:
    real = grad.format.real

    def share(window: Tap, _: Span) -> Value:
        return per(grad[window], divisor.at(window.position, real))

    for place, total in gather.sums(item, share, real):
        dx[place] = total


@kernel
def avg_pool_grad_at_stride_one(
    item: Value, grad: Buffer, dx: Buffer, mirrored: Pool, divisor: Divisor
) -> None:
    """The windows that cover an input then form a window themselves, so every variant applies."""
    real = grad.format.real

    def share(window: Tap) -> Value:
        return grad[window] * divisor.reciprocal_at(window.position, real)

    for place, total in mirrored.reduce(item, sum_of(share, real)):
        dx[place] = total


@kernel
def global_avg_pool_grad(item: Value, grad: Buffer, dx: Buffer, pixels: Pool, count: Value) -> None:
    place = pixels.window(item)
    each_column = [lane % pixels.lanes for lane in range(pixels.width)]
    channels = Span(place.image * pixels.channels + place.channel, pixels.lanes, picks=each_column)
    dx[place] = per(grad[channels], count)


@kernel
def global_avg_pool_grad_of_planes(
    item: Value, grad: Buffer, dx: Buffer, pixels: Extent, count: Value, lanes: int, granule: int
) -> None:
    """For images of one channel. Aligned lanes run on from one image into the next."""
    first = item * lanes
    image = pixels.divide(first) if dx.size < 1 << 31 else quotient(first, pixels.length)
    own, following = [per(grad[minimum(image + n, grad.size - 1)], count) for n in (0, 1)]
    numbers = lane_numbers(lanes, 1)
    is_own = numbers < cast(minimum((image + 1) * pixels.length - first, lanes), numbers.dtype)
    dx[Span(first, lanes, high=dx.size - first, granule=granule)] = where(is_own, own, following)
