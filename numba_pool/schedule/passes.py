"""Laying out a separable operator's passes: boxes, the scratch between passes, and tiles."""

from __future__ import annotations

import math
import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from ..geometry.boxes import Box, after_pass, boxes
from ..geometry.lines import Line
from ..geometry.pooled import Geometry, unpooled
from ..kernels.tuned.separable.lines import Lines
from ..kernels.tuned.separable.tiles import Side
from ..lang.machine import Buffer, Const, Extent, TunedKernel
from ..runtime.planner import Planner
from .tile_shapes import Ladder, Tiler

_MOST_BYTES = 96 << 20  # in a box's partial results, unless the profile or the window needs more


@dataclass(frozen=True)
class Pass:
    """One launch along one axis of a geometry."""

    axis: int
    is_first: bool
    is_last: bool
    sources: Sequence[Buffer]
    results: Sequence[Buffer]
    lines: Lines
    items: range
    reads: int

    def launch(self, planner: Planner, kernel: TunedKernel, *arguments: object) -> None:
        planner.launch(kernel, self.items, *arguments, reads=self.reads, group=self.lines.team.size)


def passes(
    planner: Planner,
    geometry: Geometry,
    sources: Sequence[Buffer],
    results: Sequence[Buffer],
    partial: Sequence[np.dtype],
    ladder: Ladder,
    final: Sequence[np.dtype] = (),
    skips_idle_axes: bool = True,
) -> Iterator[Pass]:
    """All launches, in order. `partial` are the types of what one pass leaves for the next.

    The last pass works in those too, unless it has `final` ones.
    """
    ends = unpooled(geometry.batch), unpooled(geometry.channels)
    lines = [Line.of(axis) for axis in (ends[0], *geometry.axes, ends[1])]
    last = len(geometry.axes)
    active = [n for n in range(1, last) if not (skips_idle_axes and lines[n].is_idle)] + [last]
    bytes_each = sum(dtype.itemsize for dtype in partial)
    wished, most = planner.profile.box_bytes, max(planner.profile.box_bytes, _MOST_BYTES)
    if planner.profile.slab_is_per_thread:
        wished = min(wished * (os.cpu_count() or 1), most)
    cut = list(boxes(lines, active, wished // bytes_each, most // bytes_each))
    scratch = [
        [planner.scratch(_largest(lines, cut, active[turn:-1:2]), dtype) for dtype in partial]
        for turn in range(min(len(active) - 1, 2))
    ]
    tilers = Tiler(planner, partial, ladder), Tiler(planner, final or partial, ladder)
    inputs, outputs = (tuple(range(getattr(a, n)) for a in lines) for n in ("size", "out"))
    for box in cut:
        buffers, held = sources, inputs
        for turn, axis in enumerate(active):
            is_last, region = axis == last, after_pass(lines, box, axis)
            targets, kept = (results, outputs) if is_last else (scratch[turn % 2], region)
            reads = 8 * bytes_each * math.prod(map(len, region)) * lines[axis].stride
            for tiled, items in _tiled(tilers[is_last], lines[axis], axis, region, held, kept):
                yield Pass(axis - 1, turn == 0, is_last, buffers, targets, tiled, items, reads)
            buffers, held = targets, kept


def _largest(lines: Sequence[Line], cut: Sequence[Box], axes: Sequence[int]) -> int:
    return max(math.prod(map(len, after_pass(lines, box, axis))) for box in cut for axis in axes)


def _tiled(
    tiler: Tiler, line: Line, axis: int, region: Box, held: Box, kept: Box
) -> Iterator[tuple[Lines, range]]:
    """A pass that computes `region`, from an array that has `held` into one that has `kept`."""
    inner = len(region) - 1  # from here on, the region is contiguous in both arrays
    while inner > axis + 1 and region[inner] == held[inner] == kept[inner]:
        inner -= 1
    adjacent, others = math.prod(map(len, region[inner:])), [*range(axis), *range(axis + 1, inner)]
    spare = len(region) - 2 - len(others)  # so that all passes share one kernel

    def side(array: Box, along: range) -> Side:
        pitches = [math.prod(map(len, array[n + 1 :])) for n in range(len(array))]
        corner = [along.start if n == axis else part.start for n, part in enumerate(region)]
        start = sum((i - a.start) * p for i, a, p in zip(corner, array, pitches, strict=True))
        numbering = (0,) * spare + tuple(pitches[n] for n in others)
        return Side(start, numbering, pitches[axis], along.start, along.stop)

    source, result = side(held, line.inputs_of(region[axis])), side(kept, region[axis])
    shape = tiler.shape(line, len(region[axis]), adjacent, adjacent == source.pitch == result.pitch)
    counts = [1] * spare + [len(region[n]) for n in others]
    counts += -(-len(region[axis]) // shape.run), -(-adjacent // shape.chunk)
    team, tiles = tiler.team(shape, math.prod(counts)), math.prod(counts)
    lines = Lines(
        _passed(line), source, result, (0,) * spare + tuple(region[n].start for n in others),
        tuple(map(Extent.of, counts[1:])), shape.run, Extent.of(_one_compiled_in(shape.chunk)),
        adjacent, shape.is_flat, shape.is_running, team,
    )  # fmt: skip
    at_once = team.spilled_tiles or tiles
    for first in range(0, tiles, at_once):
        yield lines, range(first * team.size, min(first + at_once, tiles) * team.size)


def _one_compiled_in(number: int) -> int:
    return Const(1) if number == 1 else int(number)


def _passed(line: Line) -> Line:
    """The form that all widths share."""
    stride, spread = _one_compiled_in(line.stride), _one_compiled_in(line.spread)
    return replace(line, stride=stride, spread=spread, after=0, ceil_mode=False)
