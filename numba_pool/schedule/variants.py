"""Choosing a variant: what to compile in, where lanes run, and whether windows slide."""

from __future__ import annotations

import copy
import math
from dataclasses import replace
from typing import Any

from ..geometry.axes import AdaptiveAxis, Axis
from ..geometry.pooled import Geometry, unpooled
from ..kernels.windows.gathering import Gather
from ..kernels.windows.pool import Pool
from ..kernels.windows.sliding import SlidingPool
from ..lang import Buffer, Const, Extent
from ..runtime.planner import Planner
from . import lane_counts

_LONGEST_UNROLLED = 32  # window, stride or padding along one axis
_MOST_UNROLLED_TAPS = 64


def can_unroll(axis: Axis) -> bool:
    lengths = axis.span // 2, axis.window, axis.stride, axis.before, axis.after
    return not isinstance(axis, AdaptiveAxis) and max(lengths) <= _LONGEST_UNROLLED


def compiled_in(axis: Axis) -> Axis:
    names = ("window", "stride", "dilation", "before", "after")
    constants: dict[str, Any] = {name: Const(getattr(axis, name)) for name in names}
    return replace(axis, **constants)


def passed(axis: Axis) -> Axis:
    """The form that every window shares. Only whether it is dilated is compiled in."""
    dilation = Const(1) if axis.dilation == 1 else axis.dilation
    return replace(axis, dilation=dilation, ceil_mode=not isinstance(axis, AdaptiveAxis))


def _kernel_axes(
    planner: Planner, geometry: Geometry, free: int | None = None, by_cells: bool = False
) -> tuple[Axis, ...]:
    """Unroll axes from the last one back, while the code stays short. Axis `free` costs nothing."""
    if not planner.specializes:
        axes = [unpooled(1)] * (3 - len(geometry.axes)) + list(geometry.axes)
        if any(axis.dilation > 1 for axis in axes):
            return tuple(replace(passed(axis), dilation=axis.dilation) for axis in axes)
        return tuple(map(passed, axes))
    chosen, taps = [], 1
    for n, axis in reversed(list(enumerate(geometry.axes))):
        cost = 1 if n == free else max(axis.window, axis.stride * by_cells)
        unrolls = can_unroll(axis) and taps * cost <= _MOST_UNROLLED_TAPS
        taps *= cost if unrolls else 1
        chosen.append(compiled_in(axis) if unrolls else passed(axis))
    return tuple(reversed(chosen))


def _is_unrolled(axis: Axis) -> bool:
    return isinstance(axis.window, Const)


def _uses_columns(planner: Planner, geometry: Geometry, x: Buffer) -> bool:
    can = planner.specializes and can_unroll(geometry.axes[-1])
    return can and lane_counts.has_few_channels(planner, geometry, x)


def _tiling(
    planner: Planner,
    geometry: Geometry,
    x: Buffer,
    axes: tuple[Axis, ...],
    counts: list[int],
    vectors: int = lane_counts.USUAL,
    stores_taps: bool = False,
) -> tuple[dict[str, Any], int]:
    """The fields of a `Tiling` with `counts` positions along its axes, and its number of items."""
    channels, last = geometry.channels, axes[-1]
    if _uses_columns(planner, geometry, x):
        lanes, columns = channels, lane_counts.along_columns(planner, geometry, x, stores_taps)
        counts = [*counts[:-1], -(-counts[-1] // columns), Const(1)]
        granules = [
            planner.granule(columns * lanes * last.stride, last.size * channels),
            planner.granule(columns * lanes, last.out * channels),
        ]
        channels = Const(channels)
    else:
        lanes, columns = lane_counts.along_channels(planner, channels, x, vectors), 0
        counts = [*counts, -(-channels // lanes)]
        granules = [planner.granule(lanes, channels)] * 2
    fields = {
        "axes": axes,
        "channels": channels,
        "grid": tuple(map(Extent.of, counts)),
        "lanes": Const(lanes),
        "columns": Const(columns),
        "in_granule": granules[0],
        "out_granule": granules[1],
        "overlaps_ends": not (planner.device.is_gpu or planner.device.has_masks(x.format.storage)),
    }
    return fields, geometry.batch * math.prod(counts)


def windows(
    planner: Planner, geometry: Geometry, x: Buffer, stores_taps: bool = False
) -> tuple[Pool, int]:
    """A work-item for each window, and the number of work-items.

    For a kernel that stores each tap, no axis is unrolled unless all are.
    """
    if stores_taps and not all(map(_is_unrolled, _kernel_axes(planner, geometry))):
        planner = copy.copy(planner)
        planner.specializes = False
    axes, last = _kernel_axes(planner, geometry), geometry.axes[-1]
    vectors = lane_counts.NARROW if geometry.taps > 16 else lane_counts.USUAL
    if geometry.is_global and not _is_unrolled(axes[-1]):
        vectors = lane_counts.WIDE
    outs = [axis.out for axis in axes]
    fields, items = _tiling(planner, geometry, x, axes, outs, vectors, stores_taps)
    has_long_rows = geometry.channels == 1 and last.dilation == 1 and last.window >= 8
    is_scalar = planner.specializes and not (fields["columns"] or planner.device.is_gpu)
    return Pool(**fields, row_lanes=Const(16 if has_long_rows and is_scalar else 1)), items


def _sliding_axis(planner: Planner, geometry: Geometry, x: Buffer) -> int | None:
    """An axis that lanes do not run along, and on which windows overlap enough."""
    if not planner.specializes:
        return None
    candidates = geometry.axes[: -1 if _uses_columns(planner, geometry, x) else None]
    usable = [(n, a) for n, a in enumerate(candidates) if can_unroll(a) and a.dilation == 1]
    deep = [n for n, axis in usable if axis.window > 2 * axis.stride]
    if not planner.device.is_gpu:  # along the last such axis, the run stays in the cache
        return max(deep, default=None)
    # Along the first, neighbouring threads share their loads across the others.
    shallow = [n for n, axis in usable if axis.window > axis.stride and geometry.taps > 16]
    return min(deep or shallow, default=None)


def reducing(planner: Planner, geometry: Geometry, x: Buffer) -> tuple[Pool, int]:
    """Like `windows`, for kernels that only use `Pool.reduce`, whose windows may then slide."""
    n = _sliding_axis(planner, geometry, x)
    if n is None:
        return windows(planner, geometry, x)
    axes = _kernel_axes(planner, geometry, free=n)
    axis, is_gpu = axes[n], planner.device.is_gpu
    runs = -(-axis.out // (max(16, 2 * axis.window) if is_gpu else 64))
    counts = [runs if m == n else other.out for m, other in enumerate(axes)]
    vectors = lane_counts.USUAL if axis.window <= 5 else lane_counts.NARROW
    fields, items = _tiling(planner, geometry, x, axes, counts, vectors)
    together = 1
    if is_gpu and axis.stride == 1:  # it needs more loads in flight than one short slice has
        is_short = axis.window == 3 and not fields["columns"]
        together = 8 if geometry.taps == axis.window else 2 if is_short else 1
    fields |= {"axis": Const(n), "run": -(-axis.out // runs), "together": Const(together)}
    return SlidingPool(**fields, row_lanes=Const(1)), items


def gathering(planner: Planner, geometry: Geometry, x: Buffer) -> tuple[Gather, int]:
    """A work-item for each input element, or cell of them, and the number of work-items."""
    axes = _kernel_axes(planner, geometry, by_cells=True)
    counts = [-(-axis.size // axis.stride) if _is_unrolled(axis) else axis.size for axis in axes]
    fields, items = _tiling(planner, geometry, x, axes, counts, stores_taps=True)
    return Gather(**fields), items


def counted(
    planner: Planner, tiling: Any, axes: tuple[Axis | None, ...]
) -> tuple[Axis | None, ...]:
    """Axes for a divisor, in the kernel's form and lined up with a tiling's own."""
    padded = (None,) * (len(tiling.axes) - len(axes)) + axes
    if not planner.specializes:
        return tuple(
            passed(axis or unpooled(own.out)) for axis, own in zip(padded, tiling.axes, strict=True)
        )
    return tuple(axis and (compiled_in if can_unroll(axis) else passed)(axis) for axis in padded)
