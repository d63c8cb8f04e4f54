"""Reducing windows in one launch or several.

A global pool folds its images first, a wide window goes axis by axis, and a deep 3-D one along its
planes first. All leave partial results in scratch arrays, which the same kernel then reduces again.
"""

from __future__ import annotations

import math
import os
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Protocol

import numpy as np

from ..geometry.axes import Axis, WholeAxis
from ..geometry.pooled import Geometry, unpooled
from ..kernels.tuned.separable.lines import Lines
from ..kernels.tuned.windows.folding import Folding
from ..kernels.tuned.windows.footprint import Footprint
from ..kernels.tuned.windows.pool import Pool
from ..lang.machine import Buffer, Const, Extent, TunedKernel, clamp
from ..runtime.planner import Planner
from . import lane_counts, variants, work_items
from .passes import passes
from .tile_shapes import Ladder

_SMALL_IMAGE = 256  # pixels
_LONG_PIXEL = 32  # channels, which fill a row of a folded image by themselves
_AMPLE_IMAGES = 2 * (os.cpu_count() or 1)
_ROW_PIXELS = 16  # in such a row, unless pixels are long or very short
_ELEMENTS_PER_ROW = 1 << 20  # in the array, for each row that a fold takes at once
_SLABS_PER_THREAD = 8  # the fewest that make another thread's share of scratch worthwhile


@dataclass(frozen=True)
class Stage:
    """One launch of a reduction."""

    x: Buffer
    y: Buffer
    pool: Pool | Folding | Lines | Footprint
    items: range
    reads: int
    taps: int = 0  # if a later stage follows: the most elements that go into one result
    earlier_taps: int = 1  # the same, for all earlier stages together
    count: int | None = None  # the elements in the whole window, if that is one number
    axis: int = 0  # of a separable pass

    def launch(
        self, planner: Planner, kernel: TunedKernel, *arguments: object, cost: int = 1
    ) -> None:
        group = self.pool.team.size if isinstance(self.pool, Lines) else 1
        planner.launch(kernel, self.items, *arguments, reads=cost * self.reads, group=group)


class Method(Protocol):
    """A kind of reduction."""

    can_fold: bool
    ladder: Ladder

    def partial_dtype(self, planner: Planner, geometry: Geometry, x: Buffer) -> np.dtype: ...

    def launch(self, planner: Planner, geometry: Geometry, stage: Stage) -> None: ...


def reduce_windows(
    planner: Planner, geometry: Geometry, method: Method, x: Buffer, y: Buffer
) -> None:
    geometry, dtype = geometry.simplified(), method.partial_dtype(planner, geometry, x)
    offered = (
        variants.PLANES_FIRST,
        variants.SLIDING,
        *[variants.GLOBAL, variants.SEPARABLE] * method.can_fold,
    )
    variant = variants.choose(planner, geometry, x, *offered)
    if variant is variants.GLOBAL:
        stages = _folded(planner, geometry, x, y, dtype)
    elif variant is variants.SEPARABLE:
        stages = separable(planner, geometry, method, x, y)
    elif variant is variants.PLANES_FIRST:
        stages = _planes_first(planner, geometry, x, y, dtype)
    else:
        stages = iter([single_stage(planner, geometry, x, y)])
    for stage in stages:
        method.launch(planner, geometry, stage)


def reducing(planner: Planner, geometry: Geometry, x: Buffer) -> tuple[Pool, range]:
    """The work-items of one launch of a kernel that only uses `Pool.reduce`, and so may slide."""
    slides = variants.choose(planner, geometry, x, variants.SLIDING) is variants.SLIDING
    pool, count = (work_items.over_runs if slides else work_items.over_windows)(
        planner, geometry, x
    )
    return pool, range(count)


def single_stage(planner: Planner, geometry: Geometry, x: Buffer, y: Buffer) -> Stage:
    return Stage(x, y, *reducing(planner, geometry, x), reads_of(geometry))


def reads_of(geometry: Geometry) -> int:
    return geometry.outputs * math.prod(axis.most_terms for axis in geometry.axes)


def _folded(
    planner: Planner, geometry: Geometry, x: Buffer, y: Buffer, dtype: np.dtype
) -> Iterator[Stage]:
    batch, pixels, channels, earlier = geometry.batch, geometry.pixels, geometry.channels, 1
    profile = planner.profile
    # A row has enough pixels to fill whole vectors, and on a GPU whole cache lines.
    line = (
        profile.small_fold_line if channels == 1 and pixels <= _SMALL_IMAGE else profile.fold_line
    )
    row_pixels = line // math.gcd(channels, line) if channels < 4 else _ROW_PIXELS
    row_pixels = 1 if channels >= _LONG_PIXEL else row_pixels
    # Long pixels of many images keep a CPU's threads busy as they are.
    is_ample = not profile.has_warps and channels >= _LONG_PIXEL and batch >= _AMPLE_IMAGES
    while not is_ample and pixels > max(2 * line, profile.unfolded_pixels * (channels == 1)):
        length, row_length = pixels * channels, row_pixels * channels
        most_rows = clamp(batch * length // _ELEMENTS_PER_ROW, *profile.fold_rows)
        out_rows = -(-length // (row_length * most_rows))
        rows = -(-length // (row_length * out_rows))
        lanes = lane_counts.along_channels(planner, row_length, x, lane_counts.WIDE, pitch=length)
        groups, granule = -(-row_length // lanes), planner.granule(lanes, length, row_length)
        grid = Extent.of(out_rows), Extent.of(groups)
        folding = Folding(length, row_length, rows, grid, Const(lanes), granule, row_pixels > 1)
        partial = planner.scratch(batch * out_rows * row_length, dtype)
        yield Stage(x, partial, folding, range(batch * out_rows * groups), 0, rows, earlier)
        x, pixels, earlier = partial, out_rows * row_pixels, earlier * rows
    unrolls = profile.unrolls_last_fold and pixels == row_pixels and earlier > 1
    whole = Geometry(
        batch, ((Axis if unrolls else WholeAxis)(pixels, 1, pixels, pixels),), channels
    )
    yield replace(single_stage(planner, whole, x, y), earlier_taps=earlier, count=geometry.pixels)


def separable(
    planner: Planner, geometry: Geometry, method: Method, x: Buffer, y: Buffer
) -> Iterator[Stage]:
    """A partial mean is divided by a power of two, which does not round."""
    earlier_axes = geometry.with_axes(*geometry.axes[:-1])
    partial, final = ([method.partial_dtype(planner, it, x)] for it in (earlier_axes, geometry))
    taps = [1 << (axis.window - 1).bit_length() for axis in geometry.axes]
    for one in passes(planner, geometry, [x], [y], partial, method.ladder, final):
        own, earlier = 0 if one.is_last else taps[one.axis], math.prod(taps[: one.axis])
        launch = one.sources[0], one.results[0], one.lines, one.items, one.reads
        yield Stage(*launch, own, earlier, axis=one.axis)


def _planes_first(
    planner: Planner, geometry: Geometry, x: Buffer, y: Buffer, dtype: np.dtype
) -> Iterator[Stage]:
    planes, rows, cols = geometry.axes
    plane_size, plane_count = rows.size * cols.size * geometry.channels, geometry.batch * planes.out
    along_planes = Geometry(geometry.batch, (planes,), plane_size)
    in_planes = geometry.with_axes(unpooled(planes.out), rows, cols)
    pool, items = work_items.over_windows(planner, along_planes, x)
    first = Stage(x, y, pool, range(items), 0, taps=planes.window)
    for slab, part, share in slabs(planner, plane_count, plane_size, dtype):
        second = single_stage(planner, in_planes, part, y)
        reads = len(slab) * plane_size * (planes.window + cols.window)
        yield replace(first, y=part, items=share(first.items), reads=reads)
        yield replace(second, items=share(second.items), reads=reads, earlier_taps=planes.window)


def slabs(
    planner: Planner, count: int, size: int, dtype: np.dtype
) -> Iterator[tuple[range, Buffer, Callable[[range], range]]]:
    """Walk an intermediate array of `count` parts of `size` elements through one small scratch.

    Yields some parts' numbers, the buffer that holds them, and a function that cuts a launch over
    all parts down to those.
    """
    budget = planner.profile.slab_bytes
    if planner.profile.slab_is_per_thread:
        threads = count * size * dtype.itemsize // (_SLABS_PER_THREAD * budget)
        budget *= max(min(threads, os.cpu_count() or 1), 2)
    at_once = min(max(budget // (size * dtype.itemsize), 1), count)
    scratch = planner.scratch(at_once * size, dtype)
    for first in range(0, count, at_once):
        slab = range(first, min(first + at_once, count))

        def share(items: range, slab: range = slab) -> range:
            return range(slab.start * len(items) // count, slab.stop * len(items) // count)

        yield slab, replace(scratch, origin=first * size), share
