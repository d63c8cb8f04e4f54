"""The elementwise steps that a store applies. Each maps real values and their place."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from ..lang import (
    Buffer,
    Number,
    Span,
    Value,
    cast,
    device,
    full,
    is_known,
    lane_numbers,
    loop,
    minimum,
    pick,
    quotient,
    where,
)
from ..lang.kernel import blaming, trace_function
from ..lang.python import on_every_path, with_device_names

Fused = Callable[[Value, Span], Value]


@dataclass(frozen=True)
class Clamp:
    low: Number
    high: Number

    def __call__(self, value: Value, span: Span) -> Value:
        value = value if self.low is None else where(value < self.low, self.low, value)
        return value if self.high is None else where(value > self.high, self.high, value)


@dataclass(frozen=True)
class Scale:
    factor: Number

    def __call__(self, value: Value, span: Span) -> Value:
        return value * self.factor


@dataclass(frozen=True)
class WithArray:
    """An operation with the matching elements of an array that is laid out like the result."""

    operation: Callable[[Value, Value], Value]
    other: Buffer

    def __call__(self, value: Value, span: Span) -> Value:
        return self.operation(value, cast(self.other[span], value.dtype))


@dataclass(frozen=True)
class Bias:
    """Adds a number for each channel. In memory, the channel changes every `run` elements."""

    values: Buffer
    channels: Number
    run: Number

    def _channel(self, index: Number) -> Number:
        runs = quotient(index, self.run)
        return runs - quotient(runs, self.channels) * self.channels

    def _repeated(self, lanes: int) -> Value:
        return pick(self.values[Span(0, self.channels)], [n % self.channels for n in range(lanes)])

    @device
    def __call__(self, value: Value, span: Span) -> Value:
        first, dtype = self._channel(span.start), value.dtype
        count = span.lanes if span.high is None else minimum(span.high, span.lanes)
        is_innermost = is_known(self.run)
        if is_innermost and is_known(self.channels) and first == 0:
            bias = cast(self._repeated(span.lanes), dtype)
        elif is_innermost and first + count <= self.channels:
            bias = cast(self.values[Span(first, span.lanes, high=count)], dtype)
        elif quotient(span.start, self.run) == quotient(span.start + count - 1, self.run):
            bias = cast(self.values[first], dtype)
        else:
            bias = full(0, dtype, span.lanes)
            for lane in loop(0, count):
                own = cast(self.values[self._channel(span.start + lane)], dtype)
                bias = where(lane_numbers(span.lanes, 1) == lane, own, bias)
        return value + bias


class Apply:
    """A user's function. Two are the same step if they trace to the same code."""

    def __init__(self, function: Callable[[Value], Number], real: np.dtype) -> None:
        self.function = function
        self.code = trace_function(lambda value: self(value, Span(0)), real)

    def __call__(self, value: Value, span: Span) -> Value:
        with blaming(self.function):
            result = on_every_path(with_device_names(self.function), value)
        return full(result, value.dtype, value.lanes)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Apply) and self.code == other.code

    def __hash__(self) -> int:
        return hash(self.code)
