"""The windows of a forward operator, and the ways to visit their taps."""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace

import numpy as np

from ....geometry.axes import Axis, AxisTap, ceil_div
from ....lang.machine import (
    Number,
    Span,
    Value,
    across_lanes,
    cast,
    combine_all,
    device,
    is_known,
    lane_numbers,
    loop,
    minimum,
    pick,
)
from .reductions import Divisor, Reduction
from .tiling import Stretch, Tap, Tiling

Inner = Callable[[Reduction, tuple[AxisTap, ...]], Value]


@dataclass(frozen=True)
class Pool(Tiling):
    """One work-item for each window, or for as many adjacent windows as it has lanes."""

    row_lanes: int  # for one channel and long windows: taps of a row that are read at once

    @property
    def ahead(self) -> Number:
        """See `Span.ahead`."""
        return None

    def hinted(self, span: Span) -> Span:
        stride = self.axes[-1].stride
        return replace(span, ahead=self.ahead, is_streamed=is_known(stride) and stride > 1)

    def window(self, item: Number) -> Window:
        image, position, channel = self.locate(item, self.axes[-1].out)
        return Window(self, image, tuple(position), channel)

    def reduce(self, item: Number, reduction: Reduction) -> Iterator[tuple[Window, Value]]:
        """Each window of a work-item, with its reduction. Variants of this class yield several."""
        window = self.window(item)
        yield window, window.reduce(reduction)


@dataclass(frozen=True, eq=False)
class Window:
    """The windows in the lanes of a work-item. As a place, it stands for their outputs."""

    pool: Pool
    image: Number
    first: tuple[Number, ...]  # the output position of lane 0
    channel: Number

    @property
    def span(self) -> Span:
        pool, lengths = self.pool, [axis.out for axis in self.pool.axes]
        start = pool.offset(lengths, self.image, self.first, self.channel)
        high = (lengths[-1] - self.first[-1]) * pool.lanes if pool.columns else None
        return Span(start, pool.width, None, high, pool.out_granule, pool.ahead)

    @property
    def position(self) -> tuple[Number, ...]:
        """Each lane's output position."""
        if not self.pool.columns:
            return self.first
        return *self.first[:-1], self.pool.column_numbers(self.first[-1])

    def count(self, divisor: Divisor, dtype: np.dtype) -> Number:
        return divisor.at(self.position, dtype)

    def is_whole(self, axes: tuple[Axis | None, ...]) -> Number:
        """Whether, along the given axes, no lane's window reaches past the data."""
        last = self.first[-1] + max(self.pool.columns - 1, 0)
        lasts = *self.first[:-1], minimum(last, self.pool.axes[-1].out - 1)
        tests = [a.is_whole(*ends) for a, *ends in zip(axes, self.first, lasts, strict=False) if a]
        return functools.reduce(operator.and_, tests, True)

    def _start(self, along: tuple[AxisTap, ...]) -> Number:
        sizes = [axis.size for axis in self.pool.axes]
        return self.pool.offset(sizes, self.image, [tap.position for tap in along], self.channel)

    def stretch(self, along: tuple[AxisTap, ...] = ()) -> Stretch:
        """With column lanes: all that the windows hold of one row."""
        pool, axis = self.pool, self.pool.axes[-1]
        columns = range(-axis.before, (pool.columns - 1) * axis.stride + axis.span - axis.before)
        anchor = self.first[-1] * axis.stride
        stretch = pool.stretch(self._start(along), axis.size, anchor, columns, pool.in_granule)
        return replace(stretch, span=pool.hinted(stretch.span))

    def tap(self, along: tuple[AxisTap, ...]) -> Tap:
        """The tap with the given place along each axis."""
        pool, axis, outer = self.pool, self.pool.axes[-1], along[: len(self.pool.outer_axes)]
        if pool.columns:
            shift = along[-1].number * axis.dilation - axis.before
            span = self.stretch(outer).picked(
                shift, axis.stride, any(axis.may_miss(along[-1].number))
            )
        else:
            span = pool.hinted(Span(self._start(along), pool.lanes, granule=pool.in_granule))
        inside = functools.reduce(operator.and_, [tap.inside for tap in outer], True)
        return Tap(replace(span, inside=inside & span.inside), pool.axes, along)

    def _unrolled_taps(self, depth: int, repeats: bool = False) -> list[AxisTap]:
        axis, o = self.pool.axes[depth], self.position[depth]
        if depth >= len(self.pool.outer_axes):
            return [axis.tap(o, t) for t in range(axis.window)]
        taps = [axis.checked_tap(o, t) for t in range(axis.window)]
        return [axis.repeating(o, tap) for tap in taps] if repeats else taps

    @device
    def taps(
        self,
        backward: bool = False,
        repeats: bool = False,
        along: tuple[AxisTap, ...] = (),
        by_rows: bool = False,
    ) -> Iterator[Tap]:
        """Every tap that holds data, and maybe some padding, in row-major order or its reverse.

        With `repeats`, a neighbouring tap may come again in place of padding, which is quicker.
        `by_rows`, each is a whole stretch, and counts as column 0.
        """
        depth = len(along)
        if by_rows and depth == len(self.pool.outer_axes):
            inside = functools.reduce(operator.and_, [tap.inside for tap in along], True)
            span = replace(self.stretch(along).span, inside=inside)
            yield Tap(span, self.pool.axes, (*along, AxisTap(0, 0)))
            return
        if depth == len(self.pool.axes):
            yield self.tap(along)
            return
        axis, o = self.pool.axes[depth], self.first[depth]
        if axis.is_unrolled:
            for tap in self._unrolled_taps(depth, repeats)[:: -1 if backward else 1]:
                yield from self.taps(backward, repeats, (*along, tap), by_rows)
            return
        first, stop = axis.reach(o)
        for t in loop(stop - 1, first - 1, -1) if backward else loop(first, stop):
            yield from self.taps(backward, repeats, (*along, axis.tap(o, t)), by_rows)

    def reduce(self, reduction: Reduction, pinned: dict[int, AxisTap] | None = None) -> Value:
        """Reduce the windows by the quickest route. `pinned` holds some axes at one tap each.

        The reduction's terms may see other lanes than the outputs', so they must treat all alike.
        """
        pool, axis = self.pool, self.pool.axes[-1]
        if pool.row_lanes > 1:
            rows = self._nested(reduction, len(pool.axes) - 1, pool.row_lanes, self._row, pinned)
            return across_lanes(reduction.combine, rows)
        if not pool.columns:
            return self._nested(reduction, len(pool.axes), pool.lanes, self._term, pinned)
        # Whole stretches of the rows are combined first. Shuffles are needed only for the result.
        stretch = self.stretch()
        rows = self._nested(reduction, len(pool.axes) - 1, stretch.span.lanes, self._wide, pinned)
        if axis.is_clipped:
            rows = reduction.only_where(stretch.span.mask(), rows)
        shifts = [t * axis.dilation - axis.before for t in range(axis.window)]
        columns = [pick(rows, stretch.picks(shift, axis.stride)) for shift in shifts]
        return combine_all(reduction.combine, columns)

    def reduce_slowly(self, reduction: Reduction, wanted: Number = True) -> Value:
        """Reduce in little code, for rare cases. Only the `wanted` lanes need be right.

        A term may use numbers that differ among the windows, through `Tap.own`.
        """
        depth = len(self.pool.outer_axes)

        def row(reduction: Reduction, along: tuple[AxisTap, ...]) -> Value:
            if not self.pool.columns:
                return self._term(reduction, along)
            taps = [self.tap((*along, tap)) for tap in self._unrolled_taps(depth)]
            terms = [reduction.only_where(tap.inside, reduction.term(tap)) for tap in taps]
            return combine_all(reduction.combine, terms)

        return self._nested(reduction, depth, self.pool.width, row, None, unroll=False)

    def _nested(
        self,
        reduction: Reduction,
        depth: int,
        lanes: int,
        innermost: Inner,
        pinned: dict[int, AxisTap] | None,
        unroll: bool = True,
    ) -> Value:
        """Reduce `innermost` over the first `depth` axes, with a partial result for each axis."""

        def below(along: tuple[AxisTap, ...]) -> Value:
            n = len(along)
            if n == depth:
                return innermost(reduction, along)
            axis, o = self.pool.axes[n], self.first[n]
            if pinned and n in pinned:
                taps = [pinned[n]]
            elif unroll and axis.is_unrolled:
                taps = self._unrolled_taps(n, reduction.ignores_repeats)
            else:
                return reduction.over(
                    *axis.reach(o), lanes, lambda t: below((*along, axis.tap(o, t)))
                )
            terms = [
                reduction.only_where(tap.inside, below((*along, tap._replace(inside=True))))
                for tap in taps
            ]
            return combine_all(reduction.combine, terms)

        return below(())

    def _term(self, reduction: Reduction, along: tuple[AxisTap, ...]) -> Value:
        return reduction.term(self.tap(along))

    def _wide(self, reduction: Reduction, along: tuple[AxisTap, ...]) -> Value:
        stretch = self.stretch(along)
        columns = stretch.columns_from(self.first[-1] * self.pool.axes[-1].stride)
        return reduction.term(Tap(stretch.span, self.pool.axes, (*along, AxisTap(None, columns))))

    def _row(self, reduction: Reduction, along: tuple[AxisTap, ...]) -> Value:
        axis, o, lanes = self.pool.axes[-1], self.first[-1], self.pool.row_lanes
        first, stop = axis.reach(o)

        def piece(n: Value) -> Value:
            t = first + n * lanes
            tap = axis.tap(o, t)
            span = Span(self._start((*along, tap)), lanes, high=stop - t)
            steps = lane_numbers(lanes, 1)
            taps = AxisTap(*(steps + cast(n, steps.dtype) for n in (t, tap.position)))
            term = reduction.term(Tap(span, self.pool.axes, (*along, taps)))
            return reduction.only_where(span.mask(), term)

        return reduction.over(0, ceil_div(stop - first, lanes), lanes, piece)
