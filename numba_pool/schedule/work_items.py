"""Laying work-items over windows: which axes are compiled in, and where lanes run."""

from __future__ import annotations

import copy
import math
from dataclasses import replace

from ..geometry.axes import AdaptiveAxis, Axis
from ..geometry.pooled import Geometry, unpooled
from ..kernels.tuned.windows.gathering import Gather
from ..kernels.tuned.windows.pool import Pool
from ..kernels.tuned.windows.sliding import SlidingPool
from ..kernels.tuned.windows.tiling import Tiling
from ..lang.machine import Buffer, Const, Extent, Number
from ..runtime.planner import Planner
from . import lane_counts

_LONGEST_UNROLLED = 32  # window, stride or padding along one axis
_MANY_TAPS = 16  # with more, a work-item's loads crowd the registers
_MANY_KEPT_SLICES = 5  # the same, for a sliding window
_FEW_TAPS = 9  # with no more, storing an index outweighs finding it
_MOST_LANES = 1024
_LONG_ROW = 8  # taps, from which a row is worth reading as a vector


def can_unroll(axis: Axis) -> bool:
    lengths = axis.span // 2, axis.window, axis.stride, axis.before, axis.after
    return type(axis) is Axis and max(lengths) <= _LONGEST_UNROLLED


def has_column_lanes(planner: Planner, last: Axis) -> bool:
    """Whether lanes can run along an axis, in code that is soon compiled."""
    return can_unroll(last) and max(last.window, last.stride) <= planner.most_unrolled_taps


def compiled_in(axis: Axis) -> Axis:
    names = ("window", "stride", "dilation", "before", "after")
    constants: dict[str, Number] = {name: Const(getattr(axis, name)) for name in names}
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
    chosen: list[Axis] = []
    taps = 1
    for n, axis in reversed(list(enumerate(geometry.axes))):
        cost = 1 if n == free else max(axis.window, axis.stride * by_cells)
        is_short = taps * cost <= planner.most_unrolled_taps
        unrolls = can_unroll(axis) and (is_short or cost == 1 or not chosen)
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
    most_lanes: int = _MOST_LANES,
) -> tuple[Tiling, int]:
    """A tiling with `counts` positions along its axes, and its number of items."""
    channels, last = geometry.channels, axes[-1]
    if _uses_columns(planner, geometry, x):
        lanes, columns = channels, lane_counts.along_columns(planner, geometry, x, stores_taps)
        columns = min(columns, lane_counts.floor_power_of_two(most_lanes // channels))
        counts = [*counts[:-1], -(-counts[-1] // columns), Const(1)]
        in_granule = planner.granule(columns * lanes * last.stride, last.size * channels)
        out_granule = planner.granule(columns * lanes, last.out * channels)
        channels = Const(channels)
    else:
        lanes, columns = lane_counts.along_channels(planner, channels, x, vectors), 0
        lanes = min(lanes, lane_counts.floor_power_of_two(most_lanes))
        counts = [*counts, -(-channels // lanes)]
        in_granule = out_granule = planner.granule(lanes, channels)
    planner.choices.append("column lanes" if columns else "channel lanes")
    masks_cheaply = planner.profile.has_warps or planner.device.has_masks(x.format.storage)
    grid = tuple(map(Extent.of, counts))
    tiling = Tiling(
        axes, channels, grid, Const(lanes), Const(columns), in_granule, out_granule,
        overlaps_ends=not masks_cheaply,
    )  # fmt: skip
    return tiling, geometry.batch * math.prod(counts)


def _lanes_for_indices(planner: Planner, accesses: int) -> int:
    """The int64s in some accesses. With more, a warp's accesses to them would be scattered."""
    is_free = planner.tuning.lanes or not planner.profile.has_warps
    return _MOST_LANES if is_free else accesses * planner.device.vector_bytes // 8


def over_windows(
    planner: Planner,
    geometry: Geometry,
    x: Buffer,
    stores_taps: bool = False,
    has_indices: bool = False,
) -> tuple[Pool, int]:
    """A work-item for each window, and the number of work-items.

    For a kernel that stores each tap, no axis is unrolled unless all are.
    """
    if stores_taps and not all(map(_is_unrolled, _kernel_axes(planner, geometry))):
        planner = copy.copy(planner)
        planner.specializes = False
    axes, last = _kernel_axes(planner, geometry), geometry.axes[-1]
    vectors = lane_counts.NARROW if geometry.taps > _MANY_TAPS else lane_counts.USUAL
    if geometry.is_global and not _is_unrolled(axes[-1]):
        vectors = lane_counts.WIDE
    outs = [axis.out for axis in axes]
    is_bound_by_indices = has_indices and geometry.taps <= _FEW_TAPS
    most_lanes = _lanes_for_indices(planner, 1) if is_bound_by_indices else _MOST_LANES
    tiling, items = _tiling(planner, geometry, x, axes, outs, vectors, stores_taps, most_lanes)
    has_long_rows = geometry.channels == 1 and last.dilation == 1 and last.window >= _LONG_ROW
    reads_rows = has_long_rows and planner.specializes and not tiling.columns
    row_lanes = planner.profile.row_lanes if reads_rows else 1
    if row_lanes > 1:
        planner.choices.append("row lanes")
    return Pool(**vars(tiling), row_lanes=Const(row_lanes)), items


def sliding_axis(planner: Planner, geometry: Geometry, x: Buffer) -> int | None:
    """An axis that lanes do not run along, and on which windows overlap enough."""
    profile = planner.profile
    candidates = geometry.axes[: -1 if _uses_columns(planner, geometry, x) else None]
    usable = [(n, a) for n, a in enumerate(candidates) if can_unroll(a) and a.dilation == 1]
    found = [n for n, axis in usable if axis.window > 2 * axis.stride]
    if profile.shallow_slide_taps and geometry.taps > profile.shallow_slide_taps:
        found = found or [n for n, axis in usable if axis.window > axis.stride]
    return (min if profile.slides_outermost else max)(found, default=None)


def over_runs(planner: Planner, geometry: Geometry, x: Buffer) -> tuple[Pool, int]:
    """A work-item for each run of windows along the `sliding_axis`, and their number."""
    n, profile = sliding_axis(planner, geometry, x), planner.profile
    assert n is not None
    axes = _kernel_axes(planner, geometry, free=n)
    axis = axes[n]
    runs = -(-axis.out // max(profile.run_windows, profile.run_per_tap * axis.window))
    counts = [runs if m == n else other.out for m, other in enumerate(axes)]
    vectors = lane_counts.USUAL if axis.window <= _MANY_KEPT_SLICES else lane_counts.NARROW
    most_lanes = _MOST_LANES
    if profile.most_kept and x.format.storage.itemsize < 4:
        most_lanes = max(profile.most_kept // axis.window, 4)
    tiling, items = _tiling(planner, geometry, x, axes, counts, vectors, most_lanes=most_lanes)
    together = 1
    if axis.stride == 1 and geometry.taps == axis.window:
        together = profile.rows_in_flight
    elif axis.stride == 1 and axis.window == 3 and not tiling.columns:
        together = profile.slices_in_flight
    pool = SlidingPool(
        **vars(tiling), row_lanes=Const(1), axis=Const(n), run=-(-axis.out // runs),
        together=Const(together),
    )  # fmt: skip
    return pool, items


def over_inputs(
    planner: Planner, geometry: Geometry, x: Buffer, has_indices: bool = False
) -> tuple[Gather, int]:
    """A work-item for each input element, or cell of them, and the number of work-items."""
    axes = _kernel_axes(planner, geometry, by_cells=True)
    counts = [-(-axis.size // axis.stride) if _is_unrolled(axis) else axis.size for axis in axes]
    accesses = 1 if geometry.channels == 1 else 2
    most = _lanes_for_indices(planner, accesses) if has_indices else _MOST_LANES
    tiling, items = _tiling(planner, geometry, x, axes, counts, stores_taps=True, most_lanes=most)
    return Gather(**vars(tiling)), items


def counted(
    planner: Planner, tiling: Tiling, axes: tuple[Axis | None, ...]
) -> tuple[Axis | None, ...]:
    """Axes for a divisor, in the kernel's form and lined up with a tiling's own."""
    padded = (None,) * (len(tiling.axes) - len(axes)) + axes
    if not planner.specializes:
        return tuple(
            passed(axis or unpooled(own.out)) for axis, own in zip(padded, tiling.axes, strict=True)
        )
    return tuple(axis and (compiled_in if can_unroll(axis) else passed)(axis) for axis in padded)
