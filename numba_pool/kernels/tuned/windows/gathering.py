"""The windows of a gradient: each input gathers from the windows that cover it.

No two work-items add to the same element, so there are no atomics and results are reproducible.
"""

from __future__ import annotations

import functools
import itertools
import math
import operator
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace

import numpy as np

from ....geometry.axes import Axis, AxisTap, ceil_div
from ....lang.machine import (
    Number,
    Span,
    Value,
    combine_all,
    decode,
    device,
    full,
    interleave,
    loop,
    minimum,
)
from .reductions import sum_of
from .tiling import Stretch, Tap, Tiling

Share = Callable[[Tap, Span], Value]
"""What one window gives to the inputs in the lanes.

It gets the window, as a place among the outputs whose `number` is the tap that meets the inputs,
and the inputs' own place. It must give zero where the window is not `inside`.
"""


def _cell(axis: Axis) -> int:
    return int(axis.stride) if axis.is_unrolled else 1


@dataclass(frozen=True)
class Gather(Tiling):
    """One work-item for each input element, or for as many adjacent ones as it has lanes.

    Along an unrolled axis it takes a cell of `stride` inputs instead. Which taps meet each phase
    of a cell is then known at compile time, and the phases share their loads.
    """

    @device
    def sums(self, item: Number, share: Share, dtype: np.dtype) -> Iterator[tuple[Span, Value]]:
        """Each place of a work-item among the inputs, with the sum of its windows' shares."""
        inputs = _Inputs(self, *self._first_cell(item), share, dtype)
        for phases in inputs.outer_phases():
            place, total = inputs.row(phases) if self.columns else inputs.point(phases)
            if inputs.exist(phases):
                yield place, total

    def _first_cell(self, item: Number) -> tuple[Number, list[Number], Number]:
        return self.locate(item, ceil_div(self.axes[-1].size, _cell(self.axes[-1])))

    @device
    def elements(self, item: Number) -> Iterator[Number]:
        """The same inputs by flat index, in a run-time loop, which takes little code."""
        (image, cell, channel), sizes = self._first_cell(item), [axis.size for axis in self.axes]
        cells = [_cell(axis) for axis in self.axes]
        lengths = [*cells[:-1], cells[-1] * (self.columns or 1), self.lanes]
        for n in loop(0, math.prod(lengths)):
            *steps, lane = decode(n, lengths[1:])
            position = [q * size + step for q, size, step in zip(cell, cells, steps, strict=True)]
            tests = [i < size for i, size in zip(position, sizes, strict=True)]
            if functools.reduce(operator.and_, tests):
                yield self.offset(sizes, image, position, channel + lane)


@dataclass(frozen=True, eq=False)
class _Inputs:
    gather: Gather
    image: Number
    cell: list[Number]
    channel: Number
    share: Share
    dtype: np.dtype

    def outer_phases(self) -> Iterator[tuple[int, ...]]:
        return itertools.product(*(range(_cell(axis)) for axis in self.gather.outer_axes))

    def _position(self, phases: tuple[int, ...]) -> list[Number]:
        triples = zip(self.gather.axes, self.cell, phases, strict=False)
        return [q * _cell(axis) + phase for axis, q, phase in triples]

    def exist(self, phases: tuple[int, ...]) -> Number:
        """The last cell of an axis may be cut short."""
        triples = zip(self.gather.axes, self._position(phases), phases, strict=False)
        tests = [i < axis.size for axis, i, phase in triples if phase]
        return functools.reduce(operator.and_, tests, True)

    def _start(self, phases: tuple[int, ...]) -> Number:
        sizes = [axis.size for axis in self.gather.axes]
        position = [minimum(i, n - 1) for i, n in zip(self._position(phases), sizes, strict=False)]
        return self.gather.offset(sizes, self.image, position, self.channel)

    def point(self, phases: tuple[int, ...]) -> tuple[Span, Value]:
        place = Span(self._start(phases), self.gather.lanes, granule=self.gather.in_granule)
        return place, self._sum(phases, place, ())

    def row(self, phases: tuple[int, ...]) -> tuple[Span, Value]:
        """With lanes along the last axis, its phases are summed apart and then interleaved."""
        gather, axis = self.gather, self.gather.axes[-1]
        first, lanes = self.cell[-1] * axis.stride * gather.lanes, gather.width * axis.stride
        high = axis.size * gather.lanes - first
        place = Span(self._start(phases) + first, lanes, high=high, granule=gather.in_granule)
        stretch = Stretch(gather, place, 0)
        totals = [
            self._sum((*phases, phase), stretch.picked(phase, axis.stride, False), ())
            for phase in range(axis.stride)
        ]
        return place, interleave(totals, gather.width, gather.lanes)

    def _sum(self, phases: tuple[int, ...], place: Span, along: tuple[AxisTap, ...]) -> Value:
        gather, n = self.gather, len(along)
        if n == len(gather.axes):
            return self.share(self._window(along), place)
        axis, q = gather.axes[n], self.cell[n]
        if not axis.is_unrolled:
            add = sum_of(lambda o: self._sum(phases, place, (*along, axis.cover(q, o))), self.dtype)
            return add.over(*axis.covering(q), gather.width, add.term)
        covers = [
            axis.checked_cover(q, t, shift) if n < len(gather.outer_axes) else AxisTap(t, shift)
            for t, shift in axis.phase_covers(phases[n])
        ]
        terms = [self._sum(phases, place, (*along, cover)) for cover in covers]
        return combine_all(operator.add, terms or [full(0, self.dtype, gather.width)])

    def _window(self, along: tuple[AxisTap, ...]) -> Tap:
        gather = self.gather
        axis = self.gather.axes[-1]
        outer = along[: len(self.gather.outer_axes)]
        outs, position = [axis.out for axis in gather.axes], [cover.position for cover in outer]
        start = gather.offset(outs, self.image, position, self.channel)
        if gather.columns:
            shifts = [shift for r in range(axis.stride) for _, shift in axis.phase_covers(r)]
            columns, shift = range(min(shifts), max(shifts) + gather.columns), along[-1].position
            stretch = gather.stretch(start, axis.out, self.cell[-1], columns, gather.out_granule)
            span = stretch.picked(shift, 1)
            along = *outer, AxisTap(along[-1].number, gather.column_numbers(self.cell[-1] + shift))
        else:
            span = Span(start, gather.lanes, granule=gather.out_granule)
        inside = functools.reduce(operator.and_, [cover.inside for cover in outer], True)
        return Tap(replace(span, inside=inside & span.inside), gather.axes, along)
