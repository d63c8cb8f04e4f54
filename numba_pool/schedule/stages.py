"""Reducing windows in one launch or several.

A global pool folds its images first, and a deep 3-D window is reduced along its planes first. Both
leave partial results in small scratch arrays, which the same kernel then reduces again.
"""

from __future__ import annotations

import math
import os
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any, Protocol

import numpy as np

from ..geometry.axes import Axis
from ..geometry.pooled import Geometry, unpooled
from ..kernels.windows.folding import Folding
from ..lang import Buffer, Const, Extent
from ..runtime.planner import Planner
from . import lane_counts
from . import variants as tilings

# Scratch between two passes is small enough to stay in a cache, yet a fair task for each thread.
_SLAB_BYTES_PER_THREAD = 2 << 20
_GPU_SLAB_BYTES = 24 << 20


@dataclass(frozen=True)
class Stage:
    """One launch of a reduction."""

    x: Buffer
    y: Buffer
    pool: Any
    items: range | int
    reads: int
    taps: int = 0  # if a later stage follows: the most elements that go into one result
    earlier_taps: int = 1  # the same, for all earlier stages together
    count: int | None = None  # the elements in the whole window, if that is one number


class Method(Protocol):
    """A kind of reduction."""

    can_fold: bool

    def partial_dtype(self, planner: Planner, geometry: Geometry, x: Buffer) -> np.dtype: ...

    def launch(self, planner: Planner, geometry: Geometry, stage: Stage) -> None: ...


def reduce_windows(
    planner: Planner, geometry: Geometry, method: Method, x: Buffer, y: Buffer
) -> None:
    geometry, dtype = geometry.simplified(), method.partial_dtype(planner, geometry, x)
    if planner.specializes and method.can_fold and geometry.is_global:
        stages = _folded(planner, geometry, x, y, dtype)
    elif planner.specializes and _is_deep(geometry):
        stages = _planes_first(planner, geometry, x, y, dtype)
    else:
        stages = iter([single_stage(planner, geometry, x, y)])
    for stage in stages:
        method.launch(planner, geometry, stage)


def single_stage(planner: Planner, geometry: Geometry, x: Buffer, y: Buffer) -> Stage:
    return Stage(x, y, *tilings.reducing(planner, geometry, x), reads_of(geometry))


def reads_of(geometry: Geometry) -> int:
    return geometry.outputs * math.prod(min(axis.window, axis.size) for axis in geometry.axes)


def _folded(
    planner: Planner, geometry: Geometry, x: Buffer, y: Buffer, dtype: np.dtype
) -> Iterator[Stage]:
    batch, pixels, channels, earlier = geometry.batch, geometry.pixels, geometry.channels, 1
    is_gpu = planner.device.is_gpu
    # A row has enough pixels to fill whole vectors, and on a GPU whole cache lines.
    line = 64 if not is_gpu else 8 if channels == 1 and pixels <= 256 else 32
    row_pixels = 1 if channels >= 32 else line // math.gcd(channels, line) if channels < 4 else 16
    while pixels > (4096 if channels == 1 and not is_gpu else 2 * line):
        length, row_length = pixels * channels, row_pixels * channels
        # On a GPU, short columns keep all threads busy, and long ones write fewer partial results.
        most_rows = min(max(batch * length >> 20, 16), 128) if is_gpu else 64
        out_rows = -(-length // (row_length * most_rows))
        rows = -(-length // (row_length * out_rows))
        lanes = lane_counts.along_channels(planner, row_length, x, lane_counts.WIDE, pitch=length)
        groups, granule = -(-row_length // lanes), planner.granule(lanes, length, row_length)
        grid = Extent.of(out_rows), Extent.of(groups)
        folding = Folding(length, row_length, rows, grid, Const(lanes), granule, row_pixels > 1)
        partial = planner.scratch(batch * out_rows * row_length, dtype)
        yield Stage(x, partial, folding, batch * out_rows * groups, 0, rows, earlier)
        x, pixels, earlier = partial, out_rows * row_pixels, earlier * rows
    # Only a folded length is compiled in, so that no image size gets a kernel of its own.
    stride = pixels if is_gpu and pixels == row_pixels and earlier > 1 else 1 << 20
    whole = Geometry(batch, (Axis(pixels, 1, pixels, stride),), channels)
    yield replace(single_stage(planner, whole, x, y), earlier_taps=earlier, count=geometry.pixels)


def _is_deep(geometry: Geometry) -> bool:
    planes = geometry.axes[0]
    return len(geometry.axes) == 3 and planes.window > 3 * planes.stride and geometry.taps >= 64


def _planes_first(
    planner: Planner, geometry: Geometry, x: Buffer, y: Buffer, dtype: np.dtype
) -> Iterator[Stage]:
    planes, rows, cols = geometry.axes
    plane_size, plane_count = rows.size * cols.size * geometry.channels, geometry.batch * planes.out
    along_planes = Geometry(geometry.batch, (planes,), plane_size)
    in_planes = geometry.with_axes(unpooled(planes.out), rows, cols)
    first = Stage(x, y, *tilings.windows(planner, along_planes, x), 0, taps=planes.window)
    for slab, part, share in slabs(planner, plane_count, plane_size, dtype):
        second = single_stage(planner, in_planes, part, y)
        reads = len(slab) * plane_size * (planes.window + cols.window)
        yield replace(first, y=part, items=share(first.items), reads=reads)
        yield replace(second, items=share(second.items), reads=reads, earlier_taps=planes.window)


def slabs(
    planner: Planner, count: int, size: int, dtype: np.dtype
) -> Iterator[tuple[range, Buffer, Any]]:
    """Walk an intermediate array of `count` parts of `size` elements through one small scratch.

    Yields some parts' numbers, the buffer that holds them, and a function that cuts a launch over
    all parts down to those.
    """
    threads = min(count * size * dtype.itemsize // 8 // _SLAB_BYTES_PER_THREAD, os.cpu_count() or 1)
    budget = _GPU_SLAB_BYTES if planner.device.is_gpu else max(threads, 2) * _SLAB_BYTES_PER_THREAD
    at_once = min(max(budget // (size * dtype.itemsize), 1), count)
    scratch = planner.scratch(at_once * size, dtype)
    for first in range(0, count, at_once):
        slab = range(first, min(first + at_once, count))

        def share(items: int, slab: range = slab) -> range:
            return range(slab.start * items // count, slab.stop * items // count)

        yield slab, replace(scratch, origin=first * size), share
