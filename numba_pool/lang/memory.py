"""Arrays as kernels see them: flat, and read or written some lanes at a time."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

from .formats import Format
from .lanes import each_lane, lane_numbers, pick
from .trace import KernelError, current, shared
from .values import Number, Value, cast, clamp, common_type, full, lanes_of, where


@dataclass(frozen=True, eq=False)
class Span:
    """Adjacent elements of a buffer, one to a lane."""

    start: Number
    lanes: int = 1
    low: Number = None  # if given, only lanes low <= lane < high are touched; the others read junk
    high: Number = None
    granule: int = 1  # a promise: start, lanes, low and high are all multiples of it
    ahead: Number = None  # a hint: the elements this far on are needed soon
    is_streamed: bool = False  # a hint: its elements are read only a few times in all
    picks: Sequence[int] | None = None  # the lanes to keep after loading, in order
    inside: Number = True  # where False, the span stands for padding

    @property
    def is_whole(self) -> bool:
        return self.low is None and self.high is None

    def bounds(self) -> tuple[Number, Number]:
        """The range of lanes to touch, within 0 and the lane count."""
        low = 0 if self.low is None else clamp(self.low, 0, self.lanes)
        return low, self.lanes if self.high is None else clamp(self.high, 0, self.lanes)

    def mask(self) -> Number:
        """True in the lanes to touch."""
        return _mask(self.lanes, self.granule, self.low is not None, *self.bounds())


@shared
def _mask(lanes: int, granule: int, has_low: bool, low: Number, high: Number) -> Number:
    firsts = lane_numbers(lanes, granule) * granule
    below_high = firsts < cast(high, firsts.dtype)
    return below_high & (firsts >= cast(low, firsts.dtype)) if has_low else below_high


Step = Callable[[Value, Span], Value]
"""A linked operation: it maps the real values about to be stored at a span."""


@dataclass(frozen=True, eq=False)
class Buffer:
    """An array argument of a kernel.

    `x[place]` reads numbers and `y[place] = value` writes them, converting from and to the element
    format. A place is a flat index, a `Span`, or anything with a `span` attribute, such as a window
    or one of its taps. Padding reads as zero.
    """

    pointer: Any
    format: Format
    size: Number
    origin: Number = None  # if it holds only a part of a larger array: the first element's index
    then: tuple[Step, ...] = ()

    def __getitem__(self, place: Any) -> Value:
        if isinstance(place, Value) and place.lanes > 1:
            return each_lane(self.__getitem__, place)
        return self.read(place, 0)

    def read(self, place: Any, padding: Number) -> Value:
        """The numbers at a place, with a chosen value for padding."""
        return where(_span(place).inside, self.unmasked(place), padding)

    def unmasked(self, place: Any) -> Value:
        """The numbers at a place, with junk for padding."""
        return self.format.decode(self.bits(place))

    def bits(self, place: Any) -> Value:
        """The stored elements themselves, with junk for padding."""
        span = _span(place)
        trace = current()
        trace.read.add(self.pointer.name)
        load = _load if self.pointer.name in trace.learned.rewritten else _load_once
        bounds, hints = (span.lanes, span.low, span.high), (span.ahead, span.is_streamed)
        loaded = load(self, self._local(span.start), *bounds, span.granule, *hints)
        return loaded if span.picks is None else pick(loaded, span.picks)

    def __setitem__(self, place: Any, number: Number) -> None:
        span = _span(place)
        if lanes_of(number) not in (1, span.lanes):
            raise KernelError(f"{lanes_of(number)} lanes cannot be stored in {span.lanes}")
        value = cast(number, common_type(number))
        self.write_bits(span, self.format.encode(self._linked(value, span)))

    def _linked(self, value: Value, span: Span) -> Value:
        if not self.then:
            return value
        before = after = full(value, self.format.real, span.lanes)
        for step in self.then:
            after = step(after, span)
        if value.dtype == self.format.storage and value.dtype.kind != "f":
            # Integers that the steps let through keep the digits that a float cannot hold.
            return where(after == before, value, self.format.encode(after))
        return after

    def copy_bits(self, place: Any, bits: Value, source: Format) -> None:
        """Store elements of another buffer: untouched, unless steps or scales intervene."""
        if self.then or source.name != self.format.name or self.format.scale is not None:
            self[place] = source.decode(bits)
        else:
            self.write_bits(place, bits)

    def write_bits(self, place: Any, bits: Number) -> None:
        span, trace = _span(place), current()
        local = replace(span, start=self._local(span.start), low=None)
        trace.target.store(self, local, full(bits, self.format.storage, span.lanes))
        trace.written.add(self.pointer.name)

    def _local(self, index: Number) -> Value:
        return cast(index if self.origin is None else index - self.origin, current().index)


def _load(buffer: Buffer, *span: Any) -> Value:
    return current().target.load(buffer, Span(*span))


_load_once = shared(_load)


def _span(place: Any) -> Span:
    if isinstance(place, Span):
        return place
    if isinstance(place, int) or (isinstance(place, Value) and place.dtype.kind in "iu"):
        return Span(place)
    if not hasattr(place, "span"):
        raise KernelError(f"a buffer takes a flat integer index or a Span, not {place!r}")
    return place.span
