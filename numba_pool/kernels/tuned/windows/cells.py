"""Windows one element at a time, by flat index: slow, but short, and the same in every variant."""

from __future__ import annotations

import functools
import math
import operator
from collections.abc import Iterator, Sequence

from ....lang.machine import Number, Value, decode, device, loop, maximum
from .tiling import Tiling

Position = tuple[Number, ...]


@device
def window_cells(tiling: Tiling, window: Value) -> Iterator[Value]:
    """The inputs that an output's window holds."""
    sizes, outs = _lengths(tiling)
    image, *position, channel = decode(window, [*outs, tiling.channels])
    places = list(zip(tiling.axes, position, strict=True))
    for taps in _box([axis.reach(o) for axis, o in places]):
        cell = [axis.tap(o, t).position for (axis, o), t in zip(places, taps, strict=True)]
        yield tiling.offset(sizes, image, cell, channel)


@device
def covering_windows(tiling: Tiling, cell: Value) -> Iterator[tuple[Value, Position]]:
    """The outputs whose windows hold an input, each with its position."""
    sizes, outs = _lengths(tiling)
    image, *position, channel = decode(cell, [*sizes, tiling.channels])
    places = list(zip(tiling.axes, position, strict=True))
    for window in _box([axis.covering(i) for axis, i in places]):
        holds = [axis.cover(i, o).inside for (axis, i), o in zip(places, window, strict=True)]
        if functools.reduce(operator.and_, holds):
            yield tiling.offset(outs, image, window, channel), window


def _lengths(tiling: Tiling) -> tuple[list[Number], list[Number]]:
    return [axis.size for axis in tiling.axes], [axis.out for axis in tiling.axes]


@device
def _box(ranges: Sequence[tuple[Number, Number]]) -> Iterator[Position]:
    """In one loop. Nested ones would be traced several times over."""
    lengths = [maximum(stop - first, 0) for first, stop in ranges]
    for n in loop(0, math.prod(lengths)):
        steps = zip(ranges, decode(n, lengths[1:]), strict=True)
        yield tuple([first + step for (first, _), step in steps])
