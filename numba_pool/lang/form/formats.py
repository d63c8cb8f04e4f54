"""How elements are stored, and what numbers they stand for."""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np

from .maths import isnan, round_away
from .nodes import FLOAT32, FLOAT64
from .target import target
from .trace import shared
from .values import Number, Value, cast, clamp, view, where

_INFINITY_BITS = {
    "float16": 0x7C00,
    "bfloat16": 0x7F80,
    "float32": 0x7F80_0000,
    "float64": 0x7FF0_0000_0000_0000,
}
FLOAT_NAMES = tuple(_INFINITY_BITS)
INTEGER_NAMES = tuple(f"{sign}int{bits}" for bits in (8, 16, 32, 64) for sign in ("", "u"))
NUMBER_NAMES = (*FLOAT_NAMES, *INTEGER_NAMES, "bool")


@dataclass(frozen=True)
class Format:
    """An element type. Loads and stores go through it, so that operators need not."""

    name: str  # NumPy's, or "bfloat16"
    real: np.dtype = FLOAT32  # the float type in which its numbers are worked on
    scale: Number = None  # if quantized, a stored q stands for (q - zero_point) * scale
    zero_point: Number = None

    @property
    def is_float(self) -> bool:
        return self.name in _INFINITY_BITS

    @property
    def is_half(self) -> bool:
        return self.name.endswith("float16")

    @property
    def storage(self) -> np.dtype:
        """The type of the stored bits."""
        return np.dtype("u2" if self.is_half else "u1" if self.name == "bool" else self.name)

    @property
    def unscaled(self) -> Format:
        """The same bits as plain numbers."""
        return self if self.scale is None else Format(self.name, self.real)

    @property
    def lowest(self) -> Number:
        return -math.inf if self.is_float else int(np.iinfo(self.storage).min)

    @shared
    def decode(self, bits: Value) -> Value:
        """The number that stored bits stand for. Plain integers stay integers."""
        if self.name == "float16":
            return target().from_float16(bits)
        if self.name == "bfloat16":
            return view(cast(bits, "u4") << 16, FLOAT32)
        if self.scale is not None:
            return self.dequantize(cast(bits, "i4") - self.zero_point)
        return bits

    def dequantize(self, steps: Value) -> Value:
        return cast(steps, self.real) * self.scale

    def encode(self, number: Value) -> Value:
        """The bits to store for a number: rounded once, and saturated if they are an integer."""
        if self.name == "float16":
            return target().to_float16(_for_rounding_again(number))
        if self.name == "bfloat16":
            return _to_bfloat16(_for_rounding_again(number))
        if self.name == "bool":
            return cast(number != 0, self.storage)
        if self.is_float or (number.dtype.kind != "f" and self.scale is None):
            return cast(number, self.storage)
        if self.scale is None:
            return self._saturated(round_away(self._within_range(number)))
        # Scaling in and out again may leave a true half a few ulps short.
        nudge = 1 + 4 * float(np.finfo(self.real).eps)
        steps = round_away(clamp(cast(number, self.real) / self.scale * nudge, -512, 512))
        return self._saturated(where(isnan(steps), 0, steps) + self.zero_point)

    def _within_range(self, number: Value) -> Value:
        return where(isnan(number), 0, clamp(number, -(2.0**65), 2.0**65))

    def _saturated(self, whole: Value) -> Value:
        info = np.iinfo(self.storage)
        beyond = float(info.max + 1)  # a power of two, and so exact, unlike the maximum itself
        inside = where((whole > info.min) & (whole < beyond), whole, info.min)
        narrow = cast(cast(inside, "i4") if info.bits < 32 else inside, self.storage)
        return where(whole >= beyond, info.max, narrow)

    # A maximum must not depend on the order of its operands, or variants would differ in the sign
    # of a zero or the payload of a NaN. So floats are compared by ordinal: a signed integer that is
    # lowest for -inf, grows with the number (-0 before +0), and is highest for NaNs of either sign.

    @property
    def orders_natively(self) -> bool:
        return self.is_float and self.real != FLOAT64 and target().has_float_maximum

    @property
    def _signed(self) -> np.dtype:
        return np.dtype(f"i{self.storage.itemsize}")

    @property
    def ordinal_type(self) -> np.dtype:
        return FLOAT32 if self.orders_natively else self._signed if self.is_float else self.storage

    @property
    def _nans_of_one_sign(self) -> int:
        return int(np.iinfo(self._signed).max) - _INFINITY_BITS[self.name]

    @property
    def lowest_ordinal(self) -> Number:
        if self.orders_natively or not self.is_float:
            return self.lowest
        return int(np.iinfo(self._signed).min)

    def _mirror_negatives(self, bits: Value) -> Value:
        info = np.iinfo(self._signed)
        return bits ^ ((bits >> (info.bits - 1)) & int(info.max))

    def ordinal(self, bits: Value) -> Value:
        if self.orders_natively:
            return self.decode(bits)
        if not self.is_float:
            return bits
        return self._mirror_negatives(view(bits, self._signed)) - self._nans_of_one_sign

    def from_ordinal(self, ordinal: Value) -> Value:
        """The bits of an ordinal. Every NaN comes back as the same one."""
        if not self.is_float:
            return ordinal
        if self.orders_natively:
            bits, is_nan = view(self.encode(ordinal), self._signed), isnan(ordinal)
        else:
            bits = self._mirror_negatives(ordinal + self._nans_of_one_sign)
            is_nan = ordinal > _INFINITY_BITS[self.name] - self._nans_of_one_sign
        quiet_nan = _INFINITY_BITS[self.name] + (self._nans_of_one_sign + 1) // 2
        return view(where(is_nan, quiet_nan, bits), self.storage)

    @property
    def rank_type(self) -> np.dtype:
        dtype = self._signed if self.is_float else self.storage
        return dtype if dtype.itemsize >= 4 else np.dtype("i4")

    def rank(self, bits: Value) -> Value:
        """Like an ordinal, but for finding a maximum's place: all zeros tie, and so do all NaNs."""
        if not self.is_float:
            return cast(bits, self.rank_type)
        signed, infinity = cast(view(bits, self._signed), self.rank_type), _INFINITY_BITS[self.name]
        size = signed & int(np.iinfo(self._signed).max)
        return where(size > infinity, infinity + 1, where(signed < 0, -size, size))

    def is_nan_rank(self, rank: Value) -> Number:
        return self.is_float and rank > _INFINITY_BITS[self.name]

    def flipped(self, bits: Value) -> Value:
        """Bits whose order is the reverse, so that a minimum is a flipped maximum."""
        if not self.is_float:
            return ~bits
        sign = int(np.iinfo(self._signed).min)
        return view(view(bits, self._signed) ^ sign, self.storage)


def higher_ordinal(a: Value, b: Number) -> Value:
    return target().float_maximum(a, b) if a.dtype.kind == "f" else where(a > b, a, b)


def _for_rounding_again(number: Value) -> Value:
    """As a float32. A float64 is rounded to odd, so that it cannot land on a 16-bit tie."""
    narrow = cast(number, FLOAT32)
    if number.dtype != FLOAT64:
        return narrow
    bits, back = view(narrow, "u4"), cast(narrow, FLOAT64)
    toward_zero = where(abs(back) > abs(number), bits - 1, bits)
    return view(where((back < number) | (back > number), toward_zero | 1, bits), FLOAT32)


def _to_bfloat16(number: Value) -> Value:
    bits = view(number, "u4")
    to_even = (bits + 0x7FFF + ((bits >> 16) & 1)) >> 16
    return cast(where(isnan(number), 0x7FC0, to_even), "u2")
