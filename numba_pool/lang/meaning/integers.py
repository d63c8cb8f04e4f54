"""Python's integers at run time: 64 bits, and narrower where their bounds allow.

A result that does not fit an int64 wraps. But a uint32 or a uint64, and whatever is worked out from
one, is wide: its sign is kept apart from its bits, so that it is exact from -2**63 up to 2**64.
"""

from __future__ import annotations

import itertools
import operator
from collections.abc import Callable, Iterable
from dataclasses import dataclass

import numpy as np

from ..form.control import Variable, forever, leave
from ..form.details import Division
from ..form.nodes import INT64, UINT64
from ..form.target import any_lane
from ..form.values import Number, Value, binary, cast, full, lanes_of, lanewise, resized, where
from .context import small_integer

LEAST, MOST, MOST_WIDE = -(2**63), 2**63 - 1, 2**64 - 1


class WideInt(int):
    """A known integer that is wide, whatever its size."""


def is_wide(number: int | np.integer) -> bool:
    return int(number) > MOST or isinstance(number, (WideInt, np.uint32, np.uint64))


def held(number: int, wide: bool) -> int:
    """What is kept of an exact result."""
    bits = number % 2**64
    is_negative = bits > MOST and (number < 0 or not wide)
    return (WideInt if wide else int)(bits - 2**64 * is_negative)


def type_for(*bounds: int) -> np.dtype:
    return small_integer() if min(bounds) >= -(2**31) and max(bounds) < 2**31 else INT64


@dataclass(frozen=True, eq=False)
class Int:
    bits: Value  # of `type_for(low, high)`
    low: int
    high: int
    is_wide: bool = False
    sign: Number = None  # whether it is negative, where its bounds and bits leave that open
    as_float: Value | None = None  # if it was cut from one, which can hold more than its bits

    @classmethod
    def of(cls, number: int | np.integer) -> Int:
        wide, number = is_wide(number), int(number)
        number = int(held(number, wide))
        return cls(full(held(number, False), type_for(number), 1), number, number, wide)

    @classmethod
    def within(cls, bits: Value, low: int, high: int, wide: bool = False) -> Int:
        return cls(resized(bits, type_for(low, high)), low, high, wide)

    @classmethod
    def from_machine(cls, value: Value, dtype: np.dtype | None = None) -> Int:
        """An integer of a machine type, or wrapped to one."""
        limits = np.iinfo(value.dtype if dtype is None else dtype)
        bits = cast(cast(value, limits.dtype), type_for(limits.min, limits.max))
        return cls(bits, limits.min, limits.max, is_wide(limits.dtype.type(0)))

    @property
    def is_negative(self) -> Number:
        if self.low >= 0 or self.high < 0:
            return self.high < 0
        return self.bits < 0 if self.high <= MOST else self.sign

    @property
    def unsigned(self) -> Value:
        return cast(resized(self.bits, INT64), UINT64)

    @property
    def size(self) -> Value:
        """Its absolute value, as a uint64."""
        return where(self.is_negative, 0 - self.unsigned, self.unsigned)

    def wrapped(self, dtype: np.dtype) -> Int:
        limits = np.iinfo(dtype)
        if limits.min <= self.low and self.high <= limits.max:
            return Int(self.bits, self.low, self.high, is_wide(limits.dtype.type(0)))
        return Int.from_machine(self.bits, dtype)


def _result(
    compute: Callable[..., Value],
    operands: tuple[Int, ...],
    bounds: Iterable[int],
    is_negative: Callable[[], Number],
) -> Int:
    """`compute` gives the low bits of an exact result, whose sign `is_negative` gives."""
    bounds, wide = list(bounds), any(operand.is_wide for operand in operands)
    low, high = min(bounds), max(bounds)
    dtype = max(type_for(low, high), *(operand.bits.dtype for operand in operands))
    bits = compute(*(resized(operand.bits, dtype) for operand in operands))
    if low >= LEAST and high <= MOST:
        return Int.within(bits, low, high, wide)
    if not wide:
        return Int(bits, LEAST, MOST)
    if low >= 0:
        return Int(bits, low if high <= MOST_WIDE else 0, min(high, MOST_WIDE), True)
    return Int(bits, LEAST, MOST_WIDE, True, (bits < 0) & is_negative())


def _corners(function: Callable[[int, int], int], a: Int, b: Int) -> Iterable[int]:
    return itertools.starmap(function, itertools.product((a.low, a.high), (b.low, b.high)))


def add(a: Int, b: Int) -> Int:
    def is_negative() -> Number:
        has_no_carry = a.unsigned + b.unsigned >= a.unsigned
        return (a.is_negative & b.is_negative) | (has_no_carry & (a.is_negative ^ b.is_negative))

    return _result(operator.add, (a, b), _corners(operator.add, a, b), is_negative)


def sub(a: Int, b: Int) -> Int:
    return _result(operator.sub, (a, b), _corners(operator.sub, a, b), lambda: less(a, b))


def mul(a: Int, b: Int) -> Int:
    corners = _corners(operator.mul, a, b)
    return _result(operator.mul, (a, b), corners, lambda: a.is_negative ^ b.is_negative)


def bitwise(name: str, a: Int, b: Int) -> Int:
    """`and`, `or` or `xor`."""
    function = getattr(operator, f"__{name}__")
    top = 1 << max(max(n, ~n).bit_length() for n in (a.low, a.high, b.low, b.high))
    naturals = [number.high for number in (a, b) if number.low >= 0]
    bounds = 0 if len(naturals) == 2 else -top, top - 1
    if name == "and" and naturals:
        bounds = 0, min(naturals)
    return _result(function, (a, b), bounds, lambda: function(a.is_negative, b.is_negative))


def _count(count: Int) -> Int:
    """A shift that is known not to be negative, up to 64."""
    low, high = (min(max(bound, 0), 64) for bound in (count.low, count.high))
    if (count.low, count.high) == (low, high):
        return Int(count.bits, low, high)
    return Int.within(where(count.unsigned > 64, 64, count.bits), low, high)


def _shifted(symbol: str, bits: Value, count: Value, most: int) -> Value:
    """The machine's shifts are undefined from the type's width on."""
    width = 8 * bits.dtype.itemsize
    count = cast(count, bits.dtype)
    if most < width:
        return binary(symbol, bits, count)
    if symbol == ">>" and bits.dtype.kind == "i":
        return bits >> where(count < width, count, width - 1)
    return where(count < width, binary(symbol, bits, count & (width - 1)), 0)


def lshift(a: Int, count: Int) -> Int:
    count = _count(count)
    corners = _corners(operator.lshift, a, count)
    return _result(
        lambda x, n: _shifted("<<", x, n, count.high), (a, count), corners, lambda: a.is_negative
    )


def rshift(a: Int, count: Int) -> Int:
    def compute(x: Value, n: Value) -> Value:
        signed = _shifted(">>", x, n, count.high)
        if a.high <= MOST:
            return signed
        return where(a.is_negative, signed, cast(_shifted(">>", a.unsigned, n, count.high), INT64))

    count = _count(count)
    return _result(compute, (a, count), _corners(operator.rshift, a, count), lambda: a.is_negative)


def divide(symbol: str, a: Int, b: Int) -> Int:
    """`//` or `%`. A divisor of zero gives zero."""
    largest = max(-a.low, a.high)
    if symbol == "%":
        high = max(b.high - 1, 0)
        bounds = [min(b.low + 1, 0), min(high, a.high) if a.low >= 0 else high]
    elif b.low >= 0:
        bounds = [n // max(d, 1) for n in (a.low, a.high) for d in (b.low, b.high)]
        bounds += [0] * (b.low == 0)
    else:
        bounds = [-largest, largest]

    def compute(x: Value, y: Value) -> Value:
        if max(a.high, b.high) > MOST:
            return cast(_divide_sizes(symbol, a, b), INT64)
        is_modest = max(largest, -b.low, b.high) < 2**62
        detail = Division(min(a.low, b.low) >= 0, is_modest, b.low if b.low == b.high else None)
        return lanewise(symbol, x, y, detail=detail)

    def is_negative() -> Number:
        return b.is_negative if symbol == "%" else a.is_negative ^ b.is_negative

    return _result(compute, (a, b), bounds, is_negative)


def _divide_sizes(symbol: str, a: Int, b: Int) -> Value:
    whole, differ = a.size // b.size, a.is_negative ^ b.is_negative
    rest = where(b.size == 0, 0, a.size - whole * b.size)
    rounds_down = (rest != 0) & differ
    if symbol == "//":
        return where(differ, 0 - where(rounds_down, whole + 1, whole), whole)
    rest = where(rounds_down, b.size - rest, rest)
    return where(b.is_negative, 0 - rest, rest)


def power(base: Int, exponent: Int) -> Int:
    """A negative exponent gives junk."""
    if exponent.low == exponent.high and 0 <= exponent.low <= 8:
        result = Int.of(WideInt(1) if base.is_wide else 1)
        for _ in range(exponent.low):
            result = mul(result, base)
        return result
    if base.low == base.high == 2:
        return lshift(Int.of(WideInt(1) if base.is_wide else 1), exponent)

    def compute(x: Value) -> Value:
        lanes = lanes_of(x, exponent.bits)
        total, square = (Variable.of(full(n, INT64, lanes)) for n in (1, x))
        left = Variable.of(full(where(exponent.is_negative, 0, exponent.unsigned), UINT64, lanes))
        with forever() as done:
            leave(done, any_lane(left.get() != 0) ^ True)
            total.set(where(left.get() & 1, total.get() * square.get(), total.get()))
            square.set(square.get() * square.get())
            left.set(left.get() >> 1)
        return total.get()

    bounds = 0 if base.low >= 0 else -(2**64), 2**64
    return _result(compute, (base,), bounds, lambda: (exponent.bits & 1 != 0) & base.is_negative)


def less(a: Int, b: Int) -> Number:
    if a.high < b.low or a.low >= b.high:
        return a.high < b.low
    if max(a.high, b.high) > MOST:
        differ = a.is_negative ^ b.is_negative
        return where(differ, a.is_negative, a.unsigned < b.unsigned)
    dtype = max(a.bits.dtype, b.bits.dtype)
    return resized(a.bits, dtype) < resized(b.bits, dtype)


def equal(a: Int, b: Int) -> Number:
    if a.high < b.low or b.high < a.low:
        return False
    dtype = max(a.bits.dtype, b.bits.dtype)
    same_bits = resized(a.bits, dtype) == resized(b.bits, dtype)
    if max(a.high, b.high) <= MOST:
        return same_bits
    return same_bits & (a.is_negative ^ b.is_negative ^ True)


def select(condition: Value, a: Int, b: Int, bounds: Iterable[int] = ()) -> Int:
    """`bounds` are the result's, where more is known than that it is one of the two."""
    return _result(
        lambda x, y: where(condition, x, y),
        (a, b),
        bounds or (a.low, a.high, b.low, b.high),
        lambda: where(condition, a.is_negative, b.is_negative),
    )


def absolute(a: Int) -> Int:
    if a.low >= 0:
        return a
    return _result(
        lambda x: where(a.is_negative, 0 - x, x), (a,), (0, -a.low, max(a.high, 0)), lambda: False
    )


def from_truth(truth: Value) -> Int:
    return Int(cast(truth, small_integer()), 0, 1)
