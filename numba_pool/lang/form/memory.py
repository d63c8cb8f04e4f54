"""Arrays as the built-in kernels see them: flat, and read or written some lanes at a time."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Protocol

from ..errors import KernelError
from .formats import Format
from .lanes import each_lane, pick
from .spans import Memory, Span
from .target import target
from .trace import current, shared
from .values import Number, Value, cast, common_type, full, lanes_of, where


class HasSpan(Protocol):
    @property
    def span(self) -> Span: ...


Place = Span | HasSpan | Value | int


@dataclass(frozen=True, eq=False)
class Buffer:
    """An array argument of a kernel.

    `x[place]` reads numbers and `y[place] = value` writes them, converting from and to the element
    format. A place is a flat index, a `Span`, or anything with a `span` attribute, such as a window
    or one of its taps. Padding reads as zero.
    """

    pointer: Number  # on the host, a `Slot`
    format: Format
    size: Number
    origin: Number = None  # if it holds only a part of a larger array: the first element's index
    then: Callable[[Value, Span, Format], Value] | None = None  # gives the bits to store

    def __getitem__(self, place: Place) -> Value:
        if isinstance(place, Value) and place.lanes > 1:
            return each_lane(self.__getitem__, place)
        return self.read(place, 0)

    def read(self, place: Place, padding: Number) -> Value:
        """The numbers at a place, with a chosen value for padding."""
        return where(span_of(place).inside, self.unmasked(place), padding)

    def unmasked(self, place: Place) -> Value:
        """The numbers at a place, with junk for padding."""
        return self.format.decode(self.bits(place))

    def bits(self, place: Place) -> Value:
        """The stored elements themselves, with junk for padding."""
        span = span_of(place)
        trace, array = current(), self.pointer.node
        trace.read.add(array)
        load = _load if array in trace.written else _load_once
        bounds, hints = (span.lanes, span.low, span.high), (span.ahead, span.is_streamed)
        loaded = load(self, self._local(span.start), *bounds, span.granule, *hints)
        return loaded if span.picks is None else pick(loaded, span.picks)

    def __setitem__(self, place: Place, number: Number) -> None:
        span = span_of(place)
        if lanes_of(number) not in (1, span.lanes):
            raise KernelError(f"{lanes_of(number)} lanes cannot be stored in {span.lanes}")
        value = cast(number, common_type(number))
        self.write_bits(span, self.encoded(value, span))

    def encoded(self, value: Value, span: Span) -> Value:
        """The bits to store for a value, after the linked steps."""
        return self.then(value, span, self.format) if self.then else self.format.encode(value)

    def copy_bits(self, place: Place, bits: Value, source: Format) -> None:
        """Store elements of another buffer: untouched, unless steps or scales intervene."""
        if self.then or source.name != self.format.name or self.format.scale is not None:
            self[place] = source.decode(bits)
        else:
            self.write_bits(place, bits)

    def write_bits(self, place: Place, bits: Number) -> None:
        span, trace, array = span_of(place), current(), self.pointer.node
        if array in trace.read:
            raise KernelError(
                "a kernel with shared loads cannot write to an array that it has read"
            )
        trace.written.add(array)
        local = replace(span, start=self._local(span.start))
        target().store(self.memory, local, full(bits, self.format.storage, span.lanes))

    @property
    def memory(self) -> Memory:
        return Memory(self.pointer, self.format.storage, self.size)

    def _local(self, index: Number) -> Value:
        return cast(index if self.origin is None else index - self.origin, current().index)


def _load(buffer: Buffer, *span: Number) -> Value:
    return target().load(buffer.memory, Span(*span))


_load_once = shared(_load)


def span_of(place: Place) -> Span:
    if isinstance(place, Span):
        return place
    if isinstance(place, int) or (isinstance(place, Value) and place.dtype.kind in "iu"):
        return Span(place)
    if isinstance(place, Value) or not hasattr(place, "span"):
        raise KernelError(f"a buffer takes a flat integer index or a Span, not {place!r}")
    return place.span
