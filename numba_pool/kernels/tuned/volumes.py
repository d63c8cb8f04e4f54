"""One level of a pyramid, from the partial results that the level before has `kept`.

Those are a volume of values or sums, and then one of counts if there are gaps.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ...lang.machine import (
    Buffer,
    Format,
    Number,
    Span,
    Value,
    any_lane,
    cast,
    full,
    higher_ordinal,
    isfinite,
    kernel,
    maximum,
    rarely,
    where,
)
from .exact import Exact
from .gaps import Gaps
from .integer_means import carried, digits_of, mean_of_digits, nearest_quotient
from .windows.pool import Pool
from .windows.reductions import Divisor, Reduction, sum_of
from .windows.tiling import Tap

_HEADROOM = 2.0**64  # more than any block has voxels


@dataclass(frozen=True)
class Ragged:
    """Along one axis, a level's last voxel stands for fewer of the source's than the others."""

    last: Number
    usual_weight: Number
    last_weight: Number

    def weight_at(self, position: Number) -> Number:
        is_last = position == cast(self.last, position.dtype)
        return where(is_last, self.last_weight, self.usual_weight)


@kernel
def float_level(
    item: Value,
    sources: Sequence[Buffer],
    y: Buffer,
    kept: Sequence[Buffer],
    pool: Pool,
    gaps: Gaps,
    ragged: Sequence[Ragged],
    real: np.dtype,
    is_sum: bool,
) -> None:
    """A mean is kept as a mean, which fits its type, and is weighted by its count."""
    x, window = sources[0], pool.window(item)

    def weight(tap: Tap) -> Value:
        if len(sources) == 2:
            return sources[1].unmasked(tap)
        if gaps:
            return cast(~gaps.hold(x, tap), real)
        along = zip(ragged[::-1], tap.position[::-1], strict=False)
        return full(math.prod([it.weight_at(i) for it, i in along]), real, x.bits(tap).lanes)

    def term(tap: Tap, scale: float = 1) -> Value:
        value = cast(x.unmasked(tap), real)
        value = value if scale == 1 else value * scale
        value = value if is_sum or not (ragged or sources[1:]) else value * weight(tap)
        if len(sources) == 2:
            return where(weight(tap) == 0, 0, value)
        return where(gaps.hold(x, tap), 0, value)

    result, count = window.reduce(sum_of(term, real)), window.reduce(sum_of(weight, real))
    if not is_sum:
        is_lost, result = ~isfinite(result), result / count
        if rarely(any_lane(is_lost)):
            scaled = window.reduce_slowly(sum_of(lambda tap: term(tap, 1 / _HEADROOM), real))
            result = where(is_lost, scaled / count * _HEADROOM, result)
    for buffer, number in zip(kept, (result, count), strict=False):
        buffer[window] = number
    gaps.store(y, window, result, count == 0)


@kernel
def integer_level(
    item: Value,
    sources: Sequence[Buffer],
    y: Buffer,
    kept: Sequence[Buffer],
    pool: Pool,
    gaps: Gaps,
    divisor: Divisor | None,
    source: Format,
    wide: np.dtype,
    digits: int,
    is_first: bool,
) -> None:
    """Exact sums of one digit or two. Without a divisor, the result is the sum itself."""
    window = pool.window(item)

    def parts(tap: Tap) -> list[Value]:
        if is_first:
            value, is_gap = sources[0].bits(tap), gaps.hold(sources[0], tap)
            value = where(is_gap, 0, value)
            counts = [cast(~is_gap, wide)] if gaps else []
            return [*(digits_of(value) if digits == 2 else [cast(value, wide)]), *counts]
        numbers = [cast(buffer.bits(tap), wide) for buffer in sources]
        if len(numbers) < digits + bool(gaps):  # the level before still did with one digit
            numbers[:1] = digits_of(numbers[0])
        return numbers

    sums = [
        window.reduce(sum_of(lambda tap, n=n: parts(tap)[n], wide))  # type: ignore[misc]
        for n in range(digits + bool(gaps))
    ]
    if digits == 2:
        sums[:2] = carried(*sums[:2])
    for buffer, number in zip(kept, sums, strict=False):
        buffer[window] = number
    result: Value | Exact
    if divisor is None:
        result = _sum(sums[:digits], source, y.format)
    else:
        count = maximum(sums[-1], 1) if gaps else window.count(divisor, wide)
        result = _mean(sums[:digits], count, source, y)
    gaps.store(y, window, result, sums[-1] == 0)


def _sum(digits: Sequence[Value], source: Format, result: Format) -> Value:
    """In 64 bits it wraps, as NumPy's does."""
    if len(digits) == 1:
        return digits[0]
    if result.is_float or result.storage.itemsize < 8:
        return cast(digits[0], source.real) * 2.0**32 + cast(digits[1], source.real)
    return cast((digits[0] << 32) + digits[1], result.storage)


def _mean(digits: Sequence[Value], count: Value, source: Format, y: Buffer) -> Value | Exact:
    is_real = bool(y.then) or y.format.is_float
    if len(digits) == 2:
        whole, real = (
            mean_of_digits(digits[0], digits[1], count, t) for t in (source.storage, source.real)
        )
        if (
            y.then and not y.format.is_float
        ):  # steps get the integer where a float has no fraction left
            return Exact(real, whole, abs(real) >= 2.0 ** np.finfo(real.dtype).nmant)
        return real if is_real else whole
    if is_real:
        return cast(digits[0], source.real) / cast(count, source.real)
    size = nearest_quotient(abs(digits[0]), count, source)
    return where(digits[0] < 0, -size, size)


@kernel
def extreme_with_gaps(
    item: Value, x: Buffer, y: Buffer, kept: Buffer | None, pool: Pool, gaps: Gaps, is_max: bool
) -> None:
    """No voxel with data equals `nodata`. So neither does an extreme, and it needs no count."""
    window, form = pool.window(item), x.format

    def ordinal(tap: Tap) -> Value:
        bits = x.bits(tap) if is_max else form.flipped(x.bits(tap))
        return where(gaps.hold(x, tap), form.lowest_ordinal, form.ordinal(bits))

    def holds_data(tap: Tap) -> Value:
        return cast(~gaps.hold(x, tap), form.ordinal_type)

    highest = Reduction(ordinal, higher_ordinal, form.lowest_ordinal, form.ordinal_type, True)
    bits = form.from_ordinal(window.reduce(highest))
    bits = bits if is_max else form.from_ordinal(form.ordinal(form.flipped(bits)))
    is_empty = window.reduce(Reduction(holds_data, higher_ordinal, 0, form.ordinal_type, True)) == 0
    if kept is not None:
        nodata = math.nan if gaps.nodata is None else gaps.nodata
        kept[window] = where(is_empty, cast(nodata, form.decode(bits).dtype), form.decode(bits))
    gaps.store(y, window, form.decode(bits), is_empty)


@kernel
def finish_labels(item: Value, x: Buffer, y: Buffer, gaps: Gaps, lanes: int, granule: int) -> None:
    """Give modes their steps and their type."""
    place = Span(item * lanes, lanes, high=y.size - item * lanes, granule=granule)
    gaps.store(y, place, x.bits(place), gaps.hold(x, place))
