"""One pass of a separable operator: the windows along one axis, for a box of the result."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from ....geometry.lines import Line
from ....lang.machine import (
    Extent,
    Number,
    Span,
    Value,
    cast,
    decode,
    device,
    full,
    isfinite,
    isnan,
    lane_numbers,
    minimum,
    quotient,
    where,
)
from ..wide import indices_where
from ..windows.reductions import Divisor, Reduction
from ..windows.tiling import Tap
from . import ladders
from .cells import Cells, Parts, Team
from .running import running
from .tiles import ROWS_AHEAD, JointReduction, Side, Term, Tile

LONGEST_SPAN = 1 << 28


@dataclass(frozen=True)
class Lines:
    """Stands in for a `Pool`. Each team of work-items takes one tile."""

    line: Line
    source: Side
    result: Side
    corner: tuple[Number, ...]  # the box's first position along the axes that number its lines
    tiles: tuple[Extent, ...]  # along those axes but the first, along the lines, and across them
    run: Number  # outputs along a tile
    chunk: Extent
    adjacent: Number  # lines that lie side by side in both arrays
    is_flat: bool
    is_running: bool
    team: Team

    @device
    def reduce(self, item: Value, reduction: Reduction) -> Iterator[tuple[Windows, Value]]:
        # A term that could overflow a sum becomes a mark, which outweighs all ordinary ones.
        window = cast(self.line.window, reduction.dtype)
        mark = float(np.finfo(window.dtype).max) / (2 * window) if reduction.may_overflow else 0

        def term(tap: Tap) -> Parts:
            value = reduction.term(tap)
            if not reduction.may_overflow:
                return (value,)
            is_huge = abs(value) > mark / (4 * window)
            return (where(is_huge & isfinite(value), mark, value),)

        joint = JointReduction(
            term,
            lambda a, b: (reduction.combine(a[0], b[0]),),
            (reduction.identity,),
            (reduction.dtype,),
            reduction.ignores_repeats,
        )
        for windows, (total,) in self.reduce_jointly(item, joint):
            if reduction.may_overflow:
                is_settled, lost = ~isfinite(total), where(isfinite(total), math.inf, total)
                yield replace(windows, is_settled=is_settled), where(total < mark / 2, total, lost)
            else:
                yield replace(windows, is_settled=isnan(total)), total

    @device
    def reduce_jointly(self, item: Value, joint: JointReduction) -> Iterator[tuple[Windows, Parts]]:
        kinds = [joint.dtypes] * (1 if joint.ignores_repeats or self.is_running else 2)
        tile, others, cells = self._begin(item, kinds)
        if self.is_running:
            for output, column, totals in running(tile, cells[0], joint):
                yield Windows(tile, others, output, column, self.team.lanes, totals), totals
            return
        tile.fill(cells[0], joint.term, joint.identity)
        sizes = tile.size, self.line.window, self._gap
        if joint.ignores_repeats:
            ladders.overlapping(cells[0], *sizes, joint.combine)
        else:
            ladders.adding(cells[0], cells[1], *sizes, joint.combine)
        for output, column, totals in tile.results(cells[-1]):
            yield Windows(tile, others, output, column, self.team.lanes, totals), totals

    @device
    def route(
        self, item: Value, term: Term, dtypes: Sequence[np.dtype], unit: Value
    ) -> Iterator[tuple[Windows, Parts]]:
        """See `ladders.routing`."""
        tile, others, (cells,) = self._begin(item, [dtypes])
        tile.fill(cells, term, (0, -1))
        ladders.routing(cells, tile.size, self.line.window, self._gap, unit)
        for output, column, parts in tile.results(cells):
            yield Windows(tile, others, output, column, self.team.lanes, parts), parts

    @property
    def _gap(self) -> Number:
        return cast(self.line.dilation * self.chunk.length, self.line.window.dtype)

    def _begin(
        self, item: Value, kinds: Sequence[Sequence[np.dtype]]
    ) -> tuple[Tile, list[Number], list[Cells]]:
        number = quotient(item, self.team.size)
        member = item - number * self.team.size if self.team.size > 1 else 0
        *coordinates, run, chunk = decode(number, self.tiles)
        column = minimum(chunk * self.chunk.length, self.adjacent - self.chunk.length)
        source, result = (side.of_line(coordinates, column) for side in (self.source, self.result))
        first = result.first + run * self.run
        outputs = minimum(self.run, result.stop - first)
        tile = Tile(self.line, source, result, first, outputs, self.chunk, self.is_flat)
        others = [sum(both) for both in zip(self.corner[1:], coordinates[1:], strict=True)]
        return tile, others, self.team.cells(number, member, *kinds)


@dataclass(frozen=True, eq=False)
class Windows:
    """Stands in for a `Window`. In a flat tile, its lanes go on into the following rows."""

    tile: Tile
    others: Sequence[Number]  # its position along the earlier axes, if the pass is the last
    output: Number  # counted in the tile
    column: Number
    lanes: int
    totals: Parts
    is_settled: Number = False  # where a term that is not finite has decided the total

    @property
    def span(self) -> Span:
        tile = self.tile
        start = tile.result.at(tile.first + self.output) + self.column
        if tile.is_flat:
            return Span(start, self.lanes, high=tile.outputs * tile.chunk.length - self.column)
        return Span(start, self.lanes, ahead=ROWS_AHEAD * tile.result.pitch)

    @property
    def position(self) -> tuple[Number, ...]:
        tile = self.tile
        if tile.is_flat:
            return *self.others, tile.rows_from(tile.first, self.column, self.lanes)
        return *self.others, tile.first + self.output

    @device
    def count(self, divisor: Divisor, dtype: np.dtype) -> Value:
        """Away from a line's ends, all lanes have the same."""
        tile = self.tile
        if tile.is_flat and divisor.axes:
            first, last = (tile.first + tile.chunk.divide(self.column + n) for n in (0, self.lanes))
            if tile.line.is_whole(first, last):
                return full(divisor.at((*self.others, first), dtype), dtype, self.lanes)
        return divisor.at(self.position, dtype)

    @device
    def reduce_slowly(self, reduction: Reduction, wanted: Number = True) -> Value:
        """One lane at a time. A total that is settled stands for any other reduction too."""
        tile, line, lanes = self.tile, self.tile.line, lane_numbers(self.span.lanes, 1)
        found = self.totals[0]
        for index in indices_where(wanted & ~self.is_settled, self.span):
            lane = index - self.span.start
            row, column = tile.row_and_column(self.column + lane)
            is_own = lanes == cast(lane, lanes.dtype)
            total = _one_window(tile, reduction, (self.output + row) * line.stride, column, is_own)
            found = where(is_own, total, found)
        return found


def _one_window(
    tile: Tile, reduction: Reduction, row: Number, column: Number, lane: Value
) -> Value:
    def term(tap: Tap) -> Parts:
        return (reduction.term(replace(tap, only_lane=lane)),)

    def at_tap(t: Value) -> Value:
        return tile.term_at(term, [reduction.identity], row + t * tile.line.dilation, column, 1)[0]

    return reduction.over(0, tile.line.window, 1, at_tap)
