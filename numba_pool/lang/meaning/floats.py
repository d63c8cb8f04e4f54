"""Floats at run time, where Python asks for more than the machine's instructions give."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from ..form.control import Variable, counting, when
from ..form.formats import Format
from ..form.maths import floor, isfinite, trunc
from ..form.nodes import FLOAT32, FLOAT64, INT32, INT64, UINT64
from ..form.target import any_lane, target
from ..form.values import Number, Value, cast, full, intrinsic, lanes_of, lanewise, view, where
from . import integers
from .context import real
from .integers import LEAST, MOST, Int
from .kinds import Kind


def held_as(kind: Kind) -> np.dtype:
    """The 16-bit kinds are held as float32, and rounded after each operation, as in NumPy."""
    return real() if kind.dtype == FLOAT64 else FLOAT32


def rounded(x: Value, kind: Kind) -> Value:
    if kind.dtype.itemsize > 2:
        return x if x.dtype == held_as(kind) else target().converted(cast(x, held_as(kind)))
    form = Format(kind.dtype.name)
    return form.decode(form.encode(x))


def library(name: str, *arguments: Number) -> Value:
    """A function of C's math library."""
    return lanewise("library", *arguments, detail=name)


def unless(is_rare: Number, usual: Value, otherwise: Callable[[], Value]) -> Value:
    """`usual`, but for the rare cases, which are worked out only if there are any."""
    result = Variable.of(full(usual, usual.dtype, lanes_of(usual, is_rare)))
    for _ in when(any_lane(is_rare), is_rare=True):
        result.set(where(is_rare, otherwise(), usual))
    return result.get()


def is_exact(n: Int, dtype: np.dtype) -> bool:
    if n.as_float is not None:
        return n.as_float.dtype.itemsize <= dtype.itemsize
    return max(-n.low, n.high) <= 2 ** (np.finfo(dtype).nmant + 1)


def from_integer(n: Int, kind: Kind) -> Value:
    """Python goes through a float64, which can round twice."""
    if n.as_float is not None:
        return rounded(n.as_float, kind)
    dtype = held_as(kind) if is_exact(n, FLOAT64) and kind.dtype.itemsize > 2 else real()
    x = cast(n.bits, dtype)
    return rounded(x if n.high <= MOST else where(n.is_negative, x, cast(n.unsigned, dtype)), kind)


def to_integer(x: Value, check: Callable[[], None]) -> Int:
    """Cut toward zero, and wrap. `check` deals with what is not finite."""

    def of_large() -> Value:
        check()
        whole = where(isfinite(x), trunc(x), 0)
        size = abs(whole) - floor(abs(whole) * 2.0**-64) * 2.0**64
        bits = cast(cast(size, UINT64), INT64)
        return where(whole < 0, 0 - bits, bits)

    is_small = abs(x) < 2.0**31
    usual = cast(cast(where(is_small, x, 0), INT32), INT64)
    return Int(unless(~is_small, usual, of_large), LEAST, MOST, as_float=trunc(x) + 0.0)


def order(n: Int, x: Value) -> tuple[Value, Value]:
    """Two floats that compare as an integer and a float do exactly."""
    if n.as_float is not None:
        return cast(n.as_float, x.dtype), x
    near = cast(n.bits, x.dtype)
    near = near if n.high <= MOST else where(n.is_negative, near, cast(n.unsigned, x.dtype))
    if is_exact(n, x.dtype):
        return near, x
    size = where((near == x) & (abs(x) < 2.0**64), abs(x), 0)
    excess = cast(cast(n.size - cast(size, UINT64), INT64), x.dtype)  # the integer is that near
    return where(near == x, where(x < 0, -excess, excess), near), where(near == x, 0, x)


def ratio(a: Int, b: Int, kind: Kind) -> Value:
    """`a / b`, rounded once. By zero, it is NumPy's infinity or NaN."""
    usual, dtype = from_integer(a, kind) / from_integer(b, kind), held_as(kind)
    if dtype != FLOAT64 or (is_exact(a, dtype) and is_exact(b, dtype)):
        return usual

    def by_long_division() -> Value:
        lanes, divisor = usual.lanes, b.size
        whole = Variable.of(full(a.size // divisor, UINT64, lanes))
        rest = Variable.of(a.size - whole.get() * divisor)
        scale = Variable.of(full(1, dtype, lanes))
        for _ in counting(0, 120):  # until the quotient has two bits more than a float
            goes_on, has_bit = whole.get() < 2**55, rest.get() >= divisor - rest.get()
            rest.set(where(goes_on, rest.get() * 2 - where(has_bit, divisor, 0), rest.get()))
            whole.set(where(goes_on, whole.get() * 2 + cast(has_bit, UINT64), whole.get()))
            scale.set(where(goes_on, scale.get() * 0.5, scale.get()))
        size = cast(whole.get() | cast(rest.get() != 0, UINT64), dtype) * scale.get()
        return where(usual < 0, -size, size)

    is_large = (a.size | b.size) > 2**53
    return unless(is_large & (a.size != 0) & (b.size != 0), usual, by_long_division)


def is_signed(x: Value) -> Value:
    return view(x, f"i{x.dtype.itemsize}") < 0


def negative(x: Value) -> Value:
    return view(view(x, f"i{x.dtype.itemsize}") ^ (-1 << 8 * x.dtype.itemsize - 1), x.dtype)


def copysign(x: Value, sign: Value) -> Value:
    return where(is_signed(sign), negative(abs(x)), abs(x))


def rint(x: Value) -> Value:
    """The nearest whole number, with halves to even."""
    return intrinsic("rint", x)


def divide(a: Value, b: Value) -> tuple[Value, Value]:
    """`a // b` and `a % b`, as Python and NumPy work them out."""
    rest, zero = library("fmod", a, b), cast(0, a.dtype)
    steps_down = (rest != 0) & ((b < 0) != (rest < 0))
    near = (a - rest) / b - cast(steps_down, a.dtype)
    whole = floor(near) + cast(near - floor(near) > 0.5, a.dtype)
    whole = where(b == 0, a / b, where(near == 0, copysign(zero, a / b), whole))
    return whole, where(steps_down, rest + b, where(rest == 0, copysign(zero, b), rest))


def power(x: Value, y: Value, known: float | None) -> Value:
    if known in (0, 1, 2, 3, 4):
        square = x * x
        return [full(1, x.dtype, x.lanes), x, square, square * x, square * square][int(known)]
    return 1 / x if known == -1 else library("pow", x, y)


def negative_power(base: Int, exponent: Int, kind: Kind) -> Value:
    """An exponent may be too large for a float to show whether it is odd."""
    size = library("pow", from_integer(integers.absolute(base), kind), from_integer(exponent, kind))
    return where((exponent.bits & 1 != 0) & base.is_negative, negative(size), size)
