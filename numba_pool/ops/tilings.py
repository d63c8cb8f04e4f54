"""Choosing a variant: what to compile in, where lanes run, and whether windows slide."""

from __future__ import annotations

import copy
import math
from dataclasses import replace
from typing import Any

from ..kernels.axes import AdaptiveAxis, Axis
from ..kernels.gathering import Gather
from ..kernels.sliding import SlidingPool
from ..kernels.tiling import Tiling
from ..kernels.windows import Pool
from ..lang import Buffer, Const, Extent
from .geometry import Geometry, unpooled
from .planner import Planner

_LONGEST_UNROLLED = 32  # window, stride or padding along one axis
_MOST_UNROLLED_TAPS = 64
_FEW_CHANNELS = 16  # with fewer, lanes run along columns


def _floor_power_of_two(number: int) -> int:
    return 1 << max(number.bit_length() - 1, 0)


def can_unroll(axis: Axis) -> bool:
    lengths = axis.span // 2, axis.window, axis.stride, axis.before, axis.after
    return not isinstance(axis, AdaptiveAxis) and max(lengths) <= _LONGEST_UNROLLED


def compiled_in(axis: Axis) -> Axis:
    names = ("window", "stride", "dilation", "before", "after")
    return replace(axis, **{name: Const(getattr(axis, name)) for name in names})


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
    if not planner.specializes or not can_unroll(geometry.axes[-1]):
        return False
    fills_a_vector = planner.device.is_gpu and geometry.channels % planner.native_lanes(x) == 0
    return geometry.channels < _FEW_CHANNELS and not fills_a_vector


def channel_lanes(planner: Planner, channels: int, x: Buffer, most: int = 64) -> int:
    native = planner.native_lanes(x)
    if planner.tuning.lanes:
        return _floor_power_of_two(min(planner.tuning.lanes, channels))
    if not planner.specializes:
        return next(lanes for lanes in (native, min(4, native), 1) if lanes <= channels)
    if planner.device.is_gpu:
        return _floor_power_of_two(min(native, channels))
    # A work-item's own overhead is worth about one vector.
    widths = [1 << n for n in range(7) if 1 << n <= min(channels, 4 * native, max(most, native))]
    return min(widths, key=lambda lanes: -(-channels // lanes) * (max(lanes, native) + native))


def _columns(planner: Planner, geometry: Geometry, x: Buffer) -> int:
    native, channels, stride = planner.native_lanes(x), geometry.channels, geometry.axes[-1].stride
    if planner.device.is_gpu:
        columns, most = native // math.gcd(native, channels), 64
    else:
        columns, most = min(native, _floor_power_of_two(64 // channels)), 256
    if planner.tuning.lanes:
        columns = _floor_power_of_two(planner.tuning.lanes // channels)
    return min(columns, _floor_power_of_two(most // (channels * stride)))


def _tiling(
    planner: Planner,
    geometry: Geometry,
    x: Buffer,
    axes: tuple[Axis, ...],
    counts: list[int],
    most_lanes: int = 64,
) -> tuple[dict[str, Any], int]:
    """The fields of a `Tiling` with `counts` positions along its axes, and its number of items."""
    channels, last = geometry.channels, axes[-1]
    if _uses_columns(planner, geometry, x):
        lanes, columns = channels, _columns(planner, geometry, x)
        counts = [*counts[:-1], -(-counts[-1] // columns), Const(1)]
        granules = [
            planner.granule(columns * lanes * last.stride, last.size * channels),
            planner.granule(columns * lanes, last.out * channels),
        ]
        channels = Const(channels)
    else:
        lanes, columns = channel_lanes(planner, channels, x, most_lanes), 0
        counts = [*counts, -(-channels // lanes)]
        granules = [planner.granule(lanes, channels)] * 2
    overlaps_ends = not planner.device.is_gpu and not planner.device.has_masks(x.format.storage)
    grid = tuple(map(Extent.of, counts))
    tiling = Tiling(axes, channels, grid, Const(lanes), Const(columns), *granules, overlaps_ends)  # type: ignore[call-arg, arg-type]
    return vars(tiling), geometry.batch * math.prod(counts)


def windows(
    planner: Planner, geometry: Geometry, x: Buffer, all_or_none: bool = False
) -> tuple[Pool, int]:
    """A work-item for each window, and the number of work-items.

    With `all_or_none`, no axis is unrolled unless all are.
    """
    if all_or_none and not all(map(_is_unrolled, _kernel_axes(planner, geometry))):
        planner = copy.copy(planner)
        planner.specializes = False
    axes, last = _kernel_axes(planner, geometry), geometry.axes[-1]
    fields, items = _tiling(planner, geometry, x, axes, [axis.out for axis in axes])
    has_long_rows = geometry.channels == 1 and last.dilation == 1 and last.window >= 8
    by_rows = (
        planner.specializes and has_long_rows and not (fields["columns"] or planner.device.is_gpu)
    )
    return Pool(**fields, row_lanes=Const(16 if by_rows else 1)), items


def _sliding_axis(planner: Planner, geometry: Geometry, x: Buffer) -> int | None:
    """The last axis that lanes do not run along, if windows overlap enough on it."""
    candidates = geometry.axes[: -1 if _uses_columns(planner, geometry, x) else None]
    for n, axis in reversed(list(enumerate(candidates))):
        if can_unroll(axis) and axis.dilation == 1 and axis.window >= 2 * axis.stride + 1:
            return n if planner.specializes else None
    return None


def reducing(planner: Planner, geometry: Geometry, x: Buffer) -> tuple[Pool, int]:
    """Like `windows`, for kernels that only use `Pool.reduce`, whose windows may then slide."""
    n = _sliding_axis(planner, geometry, x)
    if n is None:
        return windows(planner, geometry, x)
    axes = _kernel_axes(planner, geometry, free=n)
    axis, is_gpu = axes[n], planner.device.is_gpu
    runs = -(-axis.out // (max(16, 2 * axis.window) if is_gpu else 64))
    counts = [runs if m == n else other.out for m, other in enumerate(axes)]
    fields, items = _tiling(planner, geometry, x, axes, counts, 64 if axis.window <= 5 else 16)
    together = 4 if is_gpu and geometry.taps == axis.window and axis.stride == 1 else 1
    run = -(-axis.out // runs)
    return SlidingPool(
        **fields, row_lanes=Const(1), axis=Const(n), run=run, together=Const(together)
    ), items


def gathering(planner: Planner, geometry: Geometry, x: Buffer) -> tuple[Gather, int]:
    """A work-item for each input element, or cell of them, and the number of work-items."""
    axes = _kernel_axes(planner, geometry, by_cells=True)
    counts = [-(-axis.size // axis.stride) if _is_unrolled(axis) else axis.size for axis in axes]
    fields, items = _tiling(planner, geometry, x, axes, counts)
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
