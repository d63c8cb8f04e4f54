"""Launches over a filter's footprint: for the whole array, or only for its borders."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence

import numpy as np

from ..geometry.boxes import Box
from ..geometry.lines import Line
from ..geometry.pooled import Geometry
from ..kernels.tuned.windows.footprint import Footprint
from ..lang.machine import Buffer, Const, Extent, Table
from ..runtime.planner import Planner
from .stages import Stage


def _parts(line: Line) -> tuple[range, range, range]:
    """The outputs before, among and after those whose windows hold nothing but data."""
    first = min(line.before, line.size)
    stop = max(line.size - line.after, first)
    return range(first), range(first, stop), range(stop, line.size)


def _boxes(lines: Sequence[Line], only_borders: bool) -> Iterator[tuple[Box, bool]]:
    """Each with whether it keeps away from the last axis's ends."""
    *outer, (early, middle, late) = map(_parts, lines)
    whole = [range(line.size) for line in lines[:-1]]
    yield from (((*whole, end), False) for end in (early, late))
    if not only_borders:
        yield (*whole, middle), True
        return
    for n, parts in enumerate(outer):
        for end in parts[::2]:
            yield (*(inner for _, inner, _ in outer[:n]), end, *whole[n + 1 :], middle), True


def _lanes(planner: Planner, x: Buffer, length: int) -> int:
    """Few choices, since each is compiled."""
    most = 1 if planner.profile.has_warps or planner.is_plain else 2 * planner.native_lanes(x)
    return next(lanes for lanes in (most, min(most, 8), 1) if lanes <= length)


def border_reads(planner: Planner, geometry: Geometry, x: Buffer) -> float:
    """The accesses that redoing the borders takes, for each element of the array."""
    total = 0.0
    for box, is_inner in _boxes(list(map(Line.of, geometry.axes)), only_borders=True):
        row = geometry.channels * (len(box[-1]) if is_inner else 1)
        total += math.prod(map(len, box)) / _lanes(planner, x, max(row, 1))
    return total * geometry.taps / geometry.pixels


def stages(
    planner: Planner, geometry: Geometry, footprint: np.ndarray, x: Buffer, y: Buffer,
    only_borders: bool = False,
) -> Iterator[Stage]:  # fmt: skip
    lines, channels = tuple(map(Line.of, geometry.axes)), geometry.channels
    taps = np.argwhere(footprint.reshape([line.window for line in lines]))
    offsets = Table((taps - [line.before for line in lines]).astype(np.int32))
    for box, is_inner in _boxes(lines, only_borders):
        if not all(box):
            continue
        row, row_length, row_step = range(channels), channels, None
        if is_inner:
            row = range(box[-1].start * channels, box[-1].stop * channels)
            box, row_length, row_step = box[:-1], lines[-1].size * channels, channels
        lanes = _lanes(planner, x, len(row))
        counts = [*map(len, box), -(-len(row) // lanes)]
        corner, grid = tuple(part.start for part in (*box, row)), tuple(map(Extent.of, counts))
        rows = lines[: len(box)], row_length, row_step
        pool = Footprint(*rows, offsets, len(taps), corner, row.stop, grid, Const(lanes))
        items = geometry.batch * math.prod(counts)
        yield Stage(x, y, pool, range(items), 64 * items * len(taps))
