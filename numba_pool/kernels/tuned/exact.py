"""The numbers that linked steps work on: floats that keep all digits of an integer of any size."""

from __future__ import annotations

import operator
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from ...lang.machine import Format, Number, Span, Value, cast, clamp, floor, where

_MOST_TURNS = 2.0**20  # of 2**64. Even a float32 counts them exactly


@dataclass(frozen=True)
class Exact:
    """Where it is whole, `low` has its lowest 64 bits, and `real` is near enough for the others."""

    real: Number
    low: Number = None
    is_whole: Number = False

    @classmethod
    def of(cls, value: Value, real: np.dtype, is_exact: bool) -> Exact:
        is_whole = is_exact and value.dtype.kind != "f"
        return cls(cast(value, real), value if is_whole else None, is_whole)

    @classmethod
    def argument(cls, number: float, real: np.dtype, is_exact: bool) -> Exact:
        """One of Python's numbers, to pass to a kernel."""
        with np.errstate(over="ignore", under="ignore"):
            near = real.type(float(number))
        if not is_exact:
            return cls(near)
        is_whole = abs(number) < 2.0**80 and number == int(number)
        low = np.uint64(int(number) % 2**64 if is_whole else 0)
        return cls(near, low, (isinstance(number, int) and is_whole) or np.int32(is_whole))

    @property
    def _holds(self) -> Number:
        return self.is_whole != 0

    @property
    def _bits(self) -> Value:
        return cast(0 if self.low is None else self.low, "i8")

    @property
    def _turns(self) -> Value:
        """How many times 2**64 it exceeds its signed low bits by."""
        excess = (self.real - cast(self._bits, self.real.dtype)) * 2.0**-64
        return floor(clamp(excess, -_MOST_TURNS, _MOST_TURNS) + 0.5)

    def _combined(self, operation: Callable[[Number, Number], Number], other: Exact) -> Exact:
        real, is_whole = operation(self.real, other.real), self._holds & other._holds
        if is_whole is False:
            return Exact(real)
        real = where(is_whole & (real != real), 0, real)  # zero times what has overflowed
        near = Exact(real, operation(self._bits, other._bits), is_whole)
        precise = near._turns * 2.0**64 + cast(near.low, real.dtype)
        return Exact(
            where(is_whole & (abs(near._turns) < _MOST_TURNS), precise, real), near.low, is_whole
        )

    def __add__(self, other: Exact) -> Exact:
        return self._combined(operator.add, other)

    def __mul__(self, other: Exact) -> Exact:
        return self._combined(operator.mul, other)

    def __lt__(self, other: Exact) -> Number:
        if (are_whole := self._holds & other._holds) is False:
            return self.real < other.real
        is_close = are_whole & (self._turns == other._turns) & (abs(self._turns) < _MOST_TURNS)
        return where(is_close, self._bits < other._bits, self.real < other.real)

    def where(self, condition: Value, other: Exact) -> Exact:
        """This where the condition holds, and the other elsewhere."""
        real = where(condition, self.real, other.real)
        if self.is_whole is False and other.is_whole is False:
            return Exact(real)
        is_whole = (self.is_whole is True and other.is_whole is True) or where(
            condition, self._holds, other._holds
        )
        return Exact(real, where(condition, self._bits, other._bits), is_whole)

    def integer(self) -> tuple[Value, ...]:
        """As a machine's integer or, once it may not fit one, as its low bits and its sign."""
        return (self.low,) if self.low.dtype != np.int64 else (self.low, self.real < 0)

    def encoded(self, form: Format) -> Value:
        """The bits to store: rounded once, and saturated."""
        rounded = form.encode(self.real)
        if self.is_whole is False or form.name == "bool":
            return rounded
        bits, limits = cast(self.low, form.storage), np.iinfo(form.storage)
        least, most = (
            Exact(cast(float(n), form.real), cast(n, form.storage), True)
            for n in (limits.min, limits.max)
        )
        saturated = where(self < least, least.low, where(most < self, most.low, bits))
        return where(self._holds, saturated, rounded)


class ExactSteps:
    """What a store applies, if it can also start from such a number."""

    def finish(self, number: Exact, span: Span, form: Format) -> Value:
        raise NotImplementedError
