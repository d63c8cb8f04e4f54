"""The elementwise steps that a store applies. Each maps numbers, given their place."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

from ..kernels.tuned.exact import Exact, ExactSteps
from ..lang import embedded
from ..lang.machine import (
    Buffer,
    Format,
    Number,
    Span,
    Value,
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
from ..lang.meaning.snapshots import Snapshot

Operand = Callable[[Span], Value]
"""Gives the numbers that go with those of a place."""


@dataclass(frozen=True)
class Bias:
    """A number for each channel. In memory, the channel changes every `run` elements."""

    values: Buffer
    channels: Number
    run: Number

    def _channel(self, index: Number) -> Number:
        runs = quotient(index, self.run)
        return runs - quotient(runs, self.channels) * self.channels

    def _repeated(self, lanes: int) -> Value:
        return pick(self.values[Span(0, self.channels)], [n % self.channels for n in range(lanes)])

    @device
    def __call__(self, span: Span) -> Value:
        first = self._channel(span.start)
        count = span.lanes if span.high is None else minimum(span.high, span.lanes)
        is_innermost = is_known(self.run)
        if is_innermost and is_known(self.channels) and first == 0:
            return self._repeated(span.lanes)
        if is_innermost and first + count <= self.channels:
            return self.values[Span(first, span.lanes, high=count)]
        bias = self.values[first]
        if quotient(span.start, self.run) != quotient(span.start + count - 1, self.run):
            for lane in loop(1, count):
                own = self.values[self._channel(span.start + lane)]
                bias = where(lane_numbers(span.lanes, 1) == lane, own, bias)
        return bias


@dataclass(frozen=True)
class Matching:
    """The elements of an array that is laid out like the result."""

    array: Buffer

    def __call__(self, span: Span) -> Value:
        return self.array[span]


@dataclass(frozen=True)
class Clamp:
    low: Exact | None
    high: Exact | None

    def __call__(self, number: Exact, span: Span, chain: Chain) -> Exact:
        number = number if self.low is None else self.low.where(number < self.low, number)
        return number if self.high is None else self.high.where(self.high < number, number)


@dataclass(frozen=True)
class Combine:
    is_product: bool
    other: Exact | Operand

    def __call__(self, number: Exact, span: Span, chain: Chain) -> Exact:
        other = self.other
        if not isinstance(other, Exact):
            other = Exact.of(other(span), number.real.dtype, chain.is_exact)
        return number * other if self.is_product else number + other


@dataclass(frozen=True)
class Apply:
    function: Snapshot

    def __call__(self, number: Exact, span: Span, chain: Chain) -> Exact:
        mask = (span.is_whole or span.mask()) & (chain.used is None or chain.used(span))
        given = number.integer() if number.is_whole is True else (number.real,)
        result = embedded.applied(self.function, given, number.real.dtype, span.lanes, mask)
        return Exact(*result) if chain.is_exact else Exact(result[0])


@dataclass(frozen=True)
class Chain(ExactSteps):
    """All steps of a store."""

    steps: tuple[Clamp | Combine | Apply, ...]
    is_exact: bool  # floats alone could lose an integer's digits
    used: Operand | None  # if some lanes of the result hold no element, and must be zero

    def __call__(self, value: Value, span: Span, form: Format) -> Value:
        number = Exact.of(full(value, value.dtype, span.lanes), form.real, self.is_exact)
        return self.finish(number, span, form)

    def finish(self, number: Exact, span: Span, form: Format) -> Value:
        number = number if self.is_exact else Exact(number.real)
        for step in self.steps:
            number = step(number, span, self)
        bits = number.encoded(form)
        return bits if self.used is None else where(self.used(span), bits, 0)
