"""Windows of any shape, as a table of their taps, over a box of an array with boundary modes."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from ....geometry.lines import Line
from ....lang.machine import Extent, Number, Span, Table, Value, cast, clamp, decode, minimum
from .reductions import Divisor, Reduction
from .tiling import Tap, row_major


@dataclass(frozen=True)
class Footprint:
    """Stands in for a `Pool`, on an array of shape (images, *lines, row).

    Lanes run along the row, whose ends no tap may pass. It is the channels, or else the last axis
    together with them, if the box keeps away from that axis's ends.
    """

    lines: tuple[Line, ...]
    row_length: Number
    row_step: Number  # in the second case: the elements from one position to the next
    offsets: Table  # of each tap, along each axis
    taps: Number
    corner: tuple[Number, ...]  # of the box, along the lines and the row
    row_stop: Number
    grid: tuple[Extent, ...]
    lanes: int

    def reduce(self, item: Number, reduction: Reduction) -> Iterator[tuple[Footprints, Value]]:
        image, *position, piece = decode(item, self.grid)
        position = [sum(both) for both in zip(self.corner, position, strict=False)]
        column = minimum(self.corner[-1] + piece * self.lanes, self.row_stop - self.lanes)
        windows = Footprints(self, image, position, column)
        yield windows, windows.reduce(reduction)

    def index(self, image: Number, position: list[Number], column: Number) -> Number:
        lengths = [None, *(line.size for line in self.lines), self.row_length]
        return row_major([image, *position, column], lengths)


@dataclass(frozen=True, eq=False)
class Footprints:
    """Stands in for a `Window`."""

    footprint: Footprint
    image: Number
    position: list[Number]
    column: Number

    @property
    def span(self) -> Span:
        start = self.footprint.index(self.image, self.position, self.column)
        return Span(start, self.footprint.lanes)

    def count(self, divisor: Divisor, dtype: np.dtype) -> Number:
        return divisor.at((), dtype)

    def _tap(self, number: Value) -> Tap:
        footprint, position, inside = self.footprint, [], True
        rank = len(footprint.lines) + (footprint.row_step is not None)
        offsets = [cast(footprint.offsets[number * rank + n], number.dtype) for n in range(rank)]
        for line, center, offset in zip(footprint.lines, self.position, offsets, strict=False):
            i = center + offset
            position.append(line.extended(i) if line.repeats_data else clamp(i, 0, line.size - 1))
            inside = inside if line.repeats_data else inside & (position[-1] == i)
        step = 0 if footprint.row_step is None else offsets[-1] * footprint.row_step
        start = footprint.index(self.image, position, self.column + step)
        return Tap(Span(start, footprint.lanes, inside=inside), (), ())

    def reduce(self, reduction: Reduction) -> Value:
        """Where a line has no mode that repeats the data, the array must be `Surrounded`."""
        taps, lanes = self.footprint.taps, self.footprint.lanes
        return reduction.over(0, taps, lanes, lambda number: reduction.term(self._tap(number)))

    def reduce_slowly(self, reduction: Reduction, wanted: Number = True) -> Value:
        return self.reduce(reduction)
