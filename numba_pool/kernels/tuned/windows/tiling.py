"""How work-items and their lanes are laid over an array of shape (images, *axes, channels).

Where channels are plentiful, a work-item takes `lanes` adjacent channels of one position. Where
they are few, it takes all channels of `columns` adjacent positions along the last axis. Channels-
first data is the second case, with every channel an image of one channel.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

from ....geometry.axes import Axis, AxisTap
from ....lang.machine import (
    Extent,
    Number,
    Span,
    Value,
    cast,
    current,
    decode,
    lane_numbers,
    maximum,
    minimum,
    pick,
    target,
)


@dataclass(frozen=True, eq=False)
class Tap:
    """One cell of a window, for all lanes of a work-item. Buffers take it as a place."""

    span: Span
    axes: tuple[Axis, ...]
    along: tuple[AxisTap, ...]
    only_lane: Value | None = None  # true in one lane of a work-item, if it serves just that one

    @property
    def inside(self) -> Number:
        """False where it is padding."""
        return self.span.inside

    @property
    def position(self) -> tuple[Number, ...]:
        return tuple(tap.position for tap in self.along)

    def own(self, numbers: Value) -> Value:
        """Of a number for each of a work-item's windows, those that go with this tap."""
        if self.only_lane is None or numbers.lanes == 1:
            return numbers
        return target().first_of(numbers, self.only_lane)

    def number(self, dtype: Any = None) -> Number:
        """Its place in the window, in row-major order."""
        numbers = [tap.number if dtype is None else cast(tap.number, dtype) for tap in self.along]
        number = row_major(numbers, [axis.window for axis in self.axes])
        return number if dtype is None else cast(number, dtype)


def row_major(coordinates: Sequence[Number], lengths: Sequence[Number]) -> Number:
    index = coordinates[0]
    for coordinate, length in zip(coordinates[1:], lengths[1:], strict=True):
        index = index * length + coordinate
    return index


def round_up(number: int, step: int) -> int:
    return -(-number // step) * step


@dataclass(frozen=True)
class Tiling:
    axes: tuple[Axis, ...]
    channels: Number
    grid: tuple[Extent, ...]  # work-items along each axis, and along the channels
    lanes: int  # channels in a work-item
    columns: int  # positions in a work-item, or 0 if its lanes are channels alone
    in_granule: int  # rows of the input start at multiples of this, as do work-items in them
    out_granule: int
    overlaps_ends: bool  # the last work-item of a row steps back, so that all its lanes are used

    @property
    def width(self) -> int:
        """All lanes of a work-item."""
        return self.lanes * (self.columns or 1)

    @property
    def outer_axes(self) -> tuple[Axis, ...]:
        """The axes along which all lanes have the same position."""
        return self.axes[:-1] if self.columns else self.axes

    def locate(self, item: Number, row_length: Number) -> tuple[Number, list[Number], Number]:
        """A work-item's image, first position and first channel."""
        image, *position, group = decode(item, self.grid)
        if not self.columns:
            return image, position, minimum(group * self.lanes, self.channels - self.lanes)
        position[-1] *= self.columns
        if self.overlaps_ends:
            position[-1] = maximum(minimum(position[-1], row_length - self.columns), 0)
        return image, position, 0

    def offset(
        self, lengths: Sequence[Number], image: Number, position: Sequence[Number], channel: Number
    ) -> Number:
        """The flat index of an element. Positions left out at the end are zero."""
        pitches = [math.prod(lengths[n:], start=self.channels) for n in range(len(lengths) + 1)]
        index = channel
        for coordinate, pitch in zip([image, *position], pitches, strict=False):
            index = index + coordinate * pitch
        return index

    def column_numbers(self, first: Number, step: int = 1) -> Value:
        """Each lane's column, if they start at `first` and are `step` apart."""
        return lane_numbers(self.width, self.lanes) * step + cast(first, current().coordinate)

    def stretch(
        self, row: Number, length: Number, anchor: Number, columns: range, granule: int
    ) -> Stretch:
        """The given columns, counted from `anchor`, of the row that starts at a flat index."""
        skipped = columns.start * self.lanes % granule
        first = anchor * self.lanes + (columns.start * self.lanes - skipped)
        unit = max(granule, min(16, self.columns, target().widest_vector))
        lanes = round_up(skipped + len(columns) * self.lanes, unit)
        low = -first if columns.start < 0 else None
        span = Span(row + first, lanes, low, length * self.lanes - first, granule)
        return Stretch(self, span, skipped - columns.start * self.lanes)


@dataclass(frozen=True, eq=False)
class Stretch:
    """A part of a row that is loaded once, and then serves every tap along it by a shuffle."""

    tiling: Tiling
    span: Span
    anchor_lane: int

    def picks(self, first: int, step: int) -> list[int]:
        """The lanes of the columns `first`, `first + step`, ... from the anchor."""
        lanes = self.tiling.lanes
        return [
            self.anchor_lane + (first + column * step) * lanes + channel
            for column in range(self.tiling.columns)
            for channel in range(lanes)
        ]

    def picked(self, first: int, step: int, is_clipped: bool = True) -> Span:
        picks = self.picks(first, step)
        inside = pick(self.span.mask(), picks) if is_clipped else True
        return replace(self.span, picks=picks, inside=inside)

    def columns_from(self, anchor: Number) -> Value:
        """The column of each of its own lanes."""
        lanes = lane_numbers(self.span.lanes, 1) - self.anchor_lane
        return lanes // self.tiling.lanes + cast(anchor, lanes.dtype)
