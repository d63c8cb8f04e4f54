"""Functions of floats that stay in vector registers."""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np

from .nodes import FLOAT32
from .target import target
from .trace import shared
from .values import Number, Value, cast, clamp, common_type, intrinsic, is_known, view, where


def real(number: Number) -> Value:
    """A number as a float."""
    return cast(number, common_type(number, 0.0))


def floor(number: Number) -> Value:
    return intrinsic("floor", real(number))


def trunc(number: Number) -> Value:
    return intrinsic("trunc", real(number))


def round_away(x: Value) -> Value:
    """The nearest whole number, with halves away from zero."""
    whole = trunc(x)
    return whole + trunc((x - whole) * 2)


def sqrt(number: Number) -> Value:
    return target().sqrt(real(number))


def fma(a: Number, b: Number, c: Number) -> Value:
    """`a * b + c`, rounded once where the device has the instruction."""
    return target().fma(a, b, c)


def per(total: Value, count: Value) -> Value:
    """`total / count`, for a positive count of modest size."""
    return target().divide_by_count(total, count)


def isnan(x: Number) -> Number:
    return x != x


def isfinite(x: Number) -> Number:
    return abs(x) < math.inf


def _polynomial(x: Value, coefficients: Sequence[float]) -> Value:
    total: Number = coefficients[-1]
    for coefficient in reversed(coefficients[:-1]):
        total = fma(total, x, coefficient)
    return total


def _integer_like(x: Value) -> np.dtype:
    return np.dtype(f"i{x.dtype.itemsize}")


def _log2_in_parts(x: Value) -> tuple[Value, Value]:
    """A whole number and a fraction of at most a half, whose sum is log2 of a positive x."""
    info, integer = np.finfo(x.dtype), _integer_like(x)
    is_tiny = x < float(info.smallest_normal)
    bits = view(where(is_tiny, x * 2.0**info.nmant, x), integer)
    whole = (bits - int(np.array(math.sqrt(0.5), x.dtype).view(integer))) >> info.nmant
    mantissa = view(bits - (whole << info.nmant), x.dtype)
    s = (mantissa - 1) / (mantissa + 1)  # log(mantissa) is 2 atanh(s), and |s| < 0.172
    terms = 5 if x.dtype == FLOAT32 else 11
    fraction = s * _polynomial(s * s, [2 / math.log(2) / (2 * n + 1) for n in range(terms)])
    exponent = cast(cast(whole, "i4"), x.dtype)
    return where(is_tiny, exponent - info.nmant, exponent), fraction


def _exp2_of_sum(large: Value, small: Number) -> Value:
    """2 ** (large + small), without rounding the sum first."""
    info, integer = np.finfo(large.dtype), _integer_like(large)
    limit = 2 * info.maxexp - 6  # past overflow and underflow, yet half of it is a normal exponent
    whole = floor(where(isnan(large + small), 0, clamp(large + small, -limit, limit)) + 0.5)
    rest = clamp(large - whole + small, -1, 1)
    terms = 8 if large.dtype == FLOAT32 else 14
    result = _polynomial(rest, [math.log(2) ** n / math.factorial(n) for n in range(terms)])
    exponent = cast(cast(whole, "i4"), integer)
    for half in (exponent >> 1, exponent - (exponent >> 1)):
        result = result * view((half + (info.maxexp - 1)) << info.nmant, large.dtype)
    return result


def exp(number: Number) -> Value:
    x = clamp(real(number), -1e4, 1e4)
    high = float(x.dtype.type(math.log2(math.e)))
    large = x * high
    return _exp2_of_sum(large, fma(x, high, -large) + x * (math.log2(math.e) - high))


@shared
def positive_power(x: Value, exponent: Number) -> Value:
    """`x ** exponent` for `x >= 0` and a finite exponent other than zero. A negative x gives NaN.

    The whole part of the logarithm is multiplied exactly, so the error does not grow with x.
    """
    whole, fraction = _log2_in_parts(x)
    large = whole * exponent
    result = _exp2_of_sum(large, fma(fraction, exponent, fma(whole, exponent, -large)))
    at_an_end = where((x == 0) == (exponent > 0), cast(0, x.dtype), math.inf)
    return where((x > 0) & (x < math.inf), result, where((x < 0) | isnan(x), math.nan, at_an_end))


def power(base: Number, exponent: Number) -> Number:
    """`base ** exponent`, with C's rules for negative bases."""
    if is_known(exponent) and exponent in (1, 2, 3, 4):
        return math.prod([base] * int(exponent))
    if is_known(exponent) and exponent == 0.5:
        return sqrt(base)
    dtype = common_type(base, exponent, 0.0)
    x, y = cast(base, dtype), cast(exponent, dtype)
    size = positive_power(abs(x), clamp(y, -1e30, 1e30))
    signed = where(floor(y) != y, math.nan, where(floor(y * 0.5) != y * 0.5, -size, size))
    return where((y == 0) | (x == 1), 1, where(x < 0, signed, size))
