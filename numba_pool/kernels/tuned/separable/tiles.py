"""A tile: a stretch of some neighbouring lines, which is copied into quick memory row by row.

A row is `chunk` adjacent elements at one position along the axis. In a flat tile the rows follow
each other in the array too, so lanes can run across their ends.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from ....geometry.axes import AxisTap, ceil_div
from ....geometry.lines import Line
from ....lang.machine import (
    Extent,
    Number,
    Span,
    Value,
    cast,
    clamp,
    current,
    device,
    is_known,
    lane_numbers,
    loop,
    maximum,
    minimum,
    quotient,
    where,
)
from ..windows.tiling import Tap
from .cells import Cells, Parts

Term = Callable[[Tap], Parts]
Combine = Callable[[Parts, Parts], Parts]

ROWS_AHEAD = 16  # that a CPU prefetches


@dataclass(frozen=True)
class JointReduction:
    """A `Reduction` of several numbers that belong together."""

    term: Term
    combine: Combine
    identity: tuple[Number, ...]
    dtypes: tuple[np.dtype, ...]
    ignores_repeats: bool = False


@dataclass(frozen=True)
class Side:
    """Where a box lies in the array that a pass reads, or in the one that it writes."""

    start: Number  # the index of its first element
    pitches: tuple[Number, ...]  # along the axes that number its lines
    pitch: Number  # along the lines
    first: Number  # its range along them
    stop: Number

    def of_line(self, coordinates: Sequence[Number], column: Number) -> Side:
        steps = zip(coordinates, self.pitches, strict=True)
        start = sum((coordinate * pitch for coordinate, pitch in steps), self.start + column)
        return Side(start, (), self.pitch, self.first, self.stop)

    def at(self, position: Number) -> Number:
        return self.start + (position - self.first) * self.pitch


@dataclass(frozen=True, eq=False)
class Tile:
    line: Line
    source: Side
    result: Side
    first: Number  # output
    outputs: Number
    chunk: Extent
    is_flat: bool

    @property
    def size(self) -> Number:
        """In cells."""
        return ((self.outputs - 1) * self.line.stride + self.line.span) * self.chunk.length

    def row_and_column(self, cell: Number) -> tuple[Number, Number]:
        row = self.chunk.divide(cell)
        return row, cell - row * cast(self.chunk.length, row.dtype)

    def rows_from(self, row: Number, cell: Number, lanes: int) -> Value:
        """Each lane's row, in a flat tile whose cells are counted from a row."""
        cells = lane_numbers(lanes, 1) + cast(cell, current().coordinate)
        return self.chunk.divide(cells) + cast(row, cells.dtype)

    def term_at(
        self, term: Term, padding: Sequence[Number], row: Number, column: Number, lanes: int
    ) -> Parts:
        line, source = self.line, self.source
        position, inside = line.origin(self.first) + row, True
        if line.repeats_data:
            index = line.extended(position)
        else:
            nearest = quotient(maximum(position, 0), line.spread)
            index = clamp(nearest, source.first, source.stop - 1)
            inside = index * line.spread == position
        start, ahead = source.at(index) + column, ROWS_AHEAD * source.pitch
        terms = term(self._tap(Span(start, lanes, ahead=ahead, inside=inside), index))
        if line.mode == "constant":  # the array itself knows what lies outside it
            return terms
        return tuple(where(inside, *both) for both in zip(terms, padding, strict=True))

    def _tap(self, span: Span, index: Number) -> Tap:
        return Tap(span, (self.line,), (AxisTap(None, index),))

    @device
    def fill(self, cells: Cells, term: Term, padding: Sequence[Number]) -> None:
        if self.is_flat:
            return self._fill_flat(cells, term, padding)
        lanes = cells.team.lanes
        for at in cells.sweep(self.size):
            places = cells.turns(at)
            needed = [self.row_and_column(minimum(place, self.size - lanes)) for place in places]
            terms = [self.term_at(term, padding, row, column, lanes) for row, column in needed]
            for place, parts in zip(places, terms, strict=True):
                cells.write(place, parts, lanes)

    @device
    def _fill_flat(self, cells: Cells, term: Term, padding: Sequence[Number]) -> None:
        line, lanes, chunk = self.line, cells.team.lanes, self.chunk.length
        origin = line.origin(self.first)
        end = maximum(origin + self.chunk.divide(self.size), 0)
        first = ceil_div(maximum(origin, 0), line.spread)
        count = maximum(minimum(ceil_div(end, line.spread), line.size) - first, 0) * chunk
        low = minimum((first * line.spread - origin) * chunk, self.size)
        self._pad(cells, term, padding, 0, low if line.is_dense else self.size)
        for at in loop(0, count, lanes):
            span = Span(self.source.at(first) + at, lanes, high=count - at)
            terms = term(self._tap(span, self.rows_from(first, at, lanes)))
            if line.is_dense:
                cells.write(low + at, terms, lanes)
            else:
                cells.scatter(self._stretched(low, at, line.spread, lanes), terms, span.mask())
        if line.is_dense:
            self._pad(cells, term, padding, low + count, self.size)

    @device
    def _pad(
        self, cells: Cells, term: Term, padding: Sequence[Number], first: Number, stop: Number
    ) -> None:
        if self.line.mode is None:
            for at in loop(first, stop, cells.team.lanes):
                cells.write(at, padding, cells.team.lanes)
        else:
            for at in loop(first, stop):
                cells.write(at, self.term_at(term, padding, *self.row_and_column(at), 1), 1)

    def _stretched(self, start: Number, at: Number, factor: Number, lanes: int) -> Value:
        """The cells of some elements whose rows are `factor` rows apart in the tile."""
        rows = self.rows_from(0, at, lanes)
        gaps = rows * cast((factor - 1) * self.chunk.length, rows.dtype)
        return lane_numbers(lanes, 1) + cast(start + at, rows.dtype) + gaps

    @device
    def results(self, cells: Cells) -> Iterator[tuple[Number, Number, Parts]]:
        """The outputs' cells, with their row and column. A flat tile counts as one long row."""
        team, stride, chunk = cells.team, self.line.stride, self.chunk.length
        count, lanes = self.outputs * chunk, team.lanes
        for at in loop(cells.member * lanes, count, team.size * lanes):
            output, column = (0, at) if self.is_flat else self.row_and_column(at)
            if is_known(stride):
                parts = cells.read(at, lanes)
            elif self.is_flat:
                wanted = Span(at, lanes, high=count - at).mask()
                parts = cells.gather(self._stretched(0, at, stride, lanes), wanted)
            else:
                parts = cells.read(output * stride * chunk + column, lanes)
            yield output, column, parts
