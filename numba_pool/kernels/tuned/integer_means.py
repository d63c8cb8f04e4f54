"""Dividing exact sums of integers. One too long for 64 bits has two digits, in base 2**32."""

from __future__ import annotations

import numpy as np

from ...lang.machine import (
    Format,
    Number,
    Value,
    any_lane,
    cast,
    device,
    full,
    loop,
    quotient,
    rarely,
    where,
)

LONG = np.dtype("i8")
LOW_BITS = (1 << 32) - 1


def nearest_quotient(size: Value, count: Value, source: Format) -> Number:
    """For a `size` that is not negative. Halves go up."""
    a = size + (count >> 1)
    if source.storage.itemsize > 2:
        return quotient(a, count)
    # Vectors have no integer division. A float32 one is at most 1 off for 16-bit quotients.
    guess = cast(cast(a, "f4") * (1 / cast(count, "f4")), a.dtype)
    rest = a - guess * count
    return where(rest < 0, guess - 1, where(rest >= count, guess + 1, guess))


def digits_of(number: Value) -> tuple[Value, Value]:
    wide = number if number.dtype.itemsize == 8 else cast(number, LONG)
    return cast(wide >> 32, LONG), cast(wide & LOW_BITS, LONG)


def carried(high: Value, low: Value) -> tuple[Value, Value]:
    return high + (low >> 32), low & LOW_BITS


def mean_of_digits(high: Value, low: Value, count: Value, dtype: np.dtype) -> Value:
    """As a float, or as an integer with halves away from zero."""
    is_negative = carried(high, low)[0] < 0
    high, low = carried(where(is_negative, -high, high), where(is_negative, -low, low))
    upper = quotient(high, count)
    rest = high - upper * count
    if dtype.kind == "f":
        fraction = (cast(rest, dtype) * 2.0**32 + cast(low, dtype)) / cast(count, dtype)
        size = cast(upper, dtype) * 2.0**32 + fraction
    else:
        size = cast((upper << 32) + _last_digit(rest, low, count), dtype)
    return where(is_negative, -size, size)


@device
def _last_digit(rest: Value, low: Value, count: Value) -> Value:
    """`(rest * 2**32 + low) / count`, rounded."""
    if not rarely(any_lane(count >= 1 << 30)):
        return quotient((rest << 32) + low + (count >> 1), count)
    digit = full(0, LONG, rest.lanes)
    for bit in loop(31, -1, -1):
        rest = 2 * rest + ((low >> bit) & 1)
        digit, rest = (
            2 * digit + cast(rest >= count, LONG),
            where(rest >= count, rest - count, rest),
        )
    return digit + cast(2 * rest >= count, LONG)
