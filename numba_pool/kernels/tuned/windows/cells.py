"""Windows one element at a time, by flat index: slow, but short, and the same in every variant."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from ....geometry.axes import Axis
from ....lang.machine import Number, Value, decode, device, loop
from .tiling import Tiling

Position = tuple[Number, ...]


@device
def window_cells(tiling: Tiling, window: Value) -> Iterator[Value]:
    """The inputs that an output's window holds."""
    sizes, outs = _lengths(tiling)
    image, *position, channel = decode(window, [*outs, tiling.channels])
    for cell in _held(tiling.axes, position):
        yield tiling.offset(sizes, image, cell, channel)


@device
def covering_windows(tiling: Tiling, cell: Value) -> Iterator[tuple[Value, Position]]:
    """The outputs whose windows hold an input, each with its position."""
    sizes, outs = _lengths(tiling)
    image, *position, channel = decode(cell, [*sizes, tiling.channels])
    for window in _covering(tiling.axes, position):
        yield tiling.offset(outs, image, window, channel), window


def _lengths(tiling: Tiling) -> tuple[list[Number], list[Number]]:
    return [axis.size for axis in tiling.axes], [axis.out for axis in tiling.axes]


@device
def _held(axes: Sequence[Axis], window: Sequence[Number]) -> Iterator[Position]:
    axis, o = axes[0], window[0]
    for t in loop(*axis.reach(o)):
        for rest in _held(axes[1:], window[1:]) if axes[1:] else [()]:
            yield axis.tap(o, t).position, *rest


@device
def _covering(axes: Sequence[Axis], cell: Sequence[Number]) -> Iterator[Position]:
    axis, i = axes[0], cell[0]
    for o in loop(*axis.covering(i)):
        if axis.cover(i, o).inside:
            for rest in _covering(axes[1:], cell[1:]) if axes[1:] else [()]:
                yield o, *rest
