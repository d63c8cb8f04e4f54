"""Adjacent elements of an array, which are read or written as one vector."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from .lanes import lane_numbers
from .llvm import Output, Parts, effect, raw
from .nodes import INT64
from .trace import shared
from .values import Number, Value, cast, clamp


@dataclass(frozen=True, eq=False)
class Span:
    """Adjacent elements of an array, one to a lane."""

    start: Number
    lanes: int = 1
    low: Number = None  # if given, only lanes low <= lane < high are touched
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


@dataclass(frozen=True, eq=False)
class Memory:
    """Elements at an address."""

    pointer: Value
    dtype: np.dtype
    size: Number = None

    def read(self, start: Number, lanes: int = 1) -> Value:
        def emit(out: Output, pointer: Parts, start: Parts) -> Parts:
            places = out.addresses(pointer[0], start[0], self.dtype, lanes)
            return [out.builder.load(place, align=self.dtype.itemsize) for place in places]

        return raw(emit, self.dtype, lanes, self.pointer, cast(start, INT64))

    def write(self, start: Number, value: Value) -> None:
        def emit(out: Output, pointer: Parts, start: Parts, parts: Parts) -> None:
            places = out.addresses(pointer[0], start[0], self.dtype, value.lanes)
            for place, part in zip(places, parts, strict=True):
                out.builder.store(part, place, align=self.dtype.itemsize)

        effect(emit, self.pointer, cast(start, INT64), cast(value, self.dtype))
