"""Shrinking bare volumes by whole factors: one level, or a pyramid of them."""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np

from .. import checks
from ..backends.base import Order, Shape
from ..checks import ArrayLike, Lengths
from ..geometry.axes import Axis
from ..geometry.pooled import Geometry, unpooled
from ..kernels.tuned import max_pool, volumes
from ..lang.machine import Buffer, Const
from ..runtime.calls import run
from ..runtime.operation import Operation, Operator
from ..runtime.planner import ArraySpec, Planner
from ..runtime.steps import Steps
from ..schedule import work_items
from ..schedule.methods import Counting, Extreme, IntegerMean, Mean
from ..schedule.stages import reads_of, reduce_windows, single_stage

_LABELS = (*checks.INTEGER_NAMES, "bool")
_DTYPES = {
    "mean": checks.AVERAGED, "nanmean": checks.AVERAGED,
    "max": checks.ORDERED, "min": checks.ORDERED, "mode": _LABELS,
}  # fmt: skip
_MOST_LEVELS = 64
_FEW_LABELS = 16  # in a block, up to which all pairs are compared


def downsample(
    volume: ArrayLike,
    factors: Lengths,
    method: str = "mean",
    *,
    out: ArrayLike = None,
    then: Steps = None,
) -> ArrayLike:
    """Reduce each block of `factors` voxels to one. A ragged block uses only its real voxels."""
    return run(Shrink(factors, None, method), {"volume": volume}, out, then)


def pyramid(
    volume: ArrayLike, factors: Lengths, levels: int, method: str = "mean", *, then: Steps = None
) -> ArrayLike:
    """A list of `levels` arrays: the volume downsampled by `factors`, their squares, and so on."""
    levels = checks.integer("levels", levels, 1, _MOST_LEVELS)
    return run(Shrink(factors, levels, method), {"volume": volume}, then=then)


def block_axis(size: int, factor: int) -> Axis:
    if factor > 32:  # long factors are not compiled in, so cutting them costs no new kernel
        factor = min(factor, max(size, 33))
    return (
        unpooled(size)
        if factor == 1
        else Axis(size, -(-size // factor), factor, factor, ceil_mode=True)
    )


def _geometry(shape: Shape, factors: Shape, order: Order) -> Geometry:
    return Geometry(1, tuple(block_axis(shape[n], factors[n]) for n in order), 1).simplified()


@dataclass
class Shrink(Operator):
    factors: Lengths
    levels: int | None  # None for one level, which is not put in a list
    method: str

    def describe(self, volume: ArraySpec) -> Operation:
        method = checks.choice("method", self.method, _DTYPES)
        checks.dtype("volume", volume.dtype, _DTYPES[method], f"method {method!r}")
        if not 1 <= len(volume.shape) <= 5:
            raise ValueError(f"volume must have 1 to 5 axes, but has shape {volume.shape}")
        factors = checks.per_axis("factors", self.factors, len(volume.shape))
        totals = [tuple(factor ** (n + 1) for factor in factors) for n in range(self.levels or 1)]
        shapes = [
            tuple(-(-n // f) for n, f in zip(volume.shape, total, strict=True)) for total in totals
        ]

        def schedule(planner: Planner) -> None:
            (x,), order = planner.inputs, planner.order
            direct = [_geometry(volume.shape, total, order) for total in totals]
            steps = [_geometry(shape, factors, order) for shape in (volume.shape, *shapes[:-1])]
            is_float = x.format.is_float
            if method in ("mean", "nanmean") and not is_float and len(steps) > 1:
                return _schedule_integer_means(planner, steps, direct)
            cascades, source = method in ("max", "min", "mode"), x
            for n, y in enumerate(planner.results):
                _schedule_level(planner, method, steps[n] if cascades else direct[n], source, y)
                if (
                    cascades and y.then and y is not planner.results[-1]
                ):  # the next level needs it plain
                    y = planner.scratch(y.size, volume.dtype)
                    _schedule_level(planner, method, steps[n], source, y)
                source = y if cascades else x

        return Operation(
            tuple(ArraySpec(shape, volume.dtype) for shape in shapes),
            schedule,
            windows={n: block_axis(volume.shape[n], factor) for n, factor in enumerate(totals[-1])},
            linked_results=len(shapes),
            finish=list if self.levels else None,
        )


def _schedule_level(
    planner: Planner, method: str, geometry: Geometry, x: Buffer, y: Buffer
) -> None:
    if method in ("max", "min"):
        kernel = max_pool.max_pool if method == "max" else max_pool.min_pool
        return reduce_windows(planner, geometry, Extreme(kernel, x.format), x, y)
    if method != "mode" and not x.format.is_float:
        return reduce_windows(planner, geometry, IntegerMean(Counting(), x.format), x, y)
    if method == "mean":
        return reduce_windows(planner, geometry, Mean(Counting()), x, y)
    (pool, items), reads = work_items.over_windows(planner, geometry, x), 4 * reads_of(geometry)
    if method == "nanmean":
        planner.launch(volumes.nanmean, items, x, y, pool, reads=reads)
    elif geometry.taps <= _FEW_LABELS and isinstance(pool.axes[0].window, Const):
        planner.launch(volumes.mode_of_few, items, x, y, pool, reads=reads)
    else:
        count_type = np.dtype(
            "i4" if math.prod(a.window for a in geometry.axes) < 1 << 31 else "i8"
        )
        planner.launch(volumes.mode, items, x, y, pool, count_type, reads=reads)


def _schedule_integer_means(
    planner: Planner, steps: list[Geometry], direct: list[Geometry]
) -> None:
    """Each level adds up the exact sums of the one before, and counts the source's own voxels."""
    (x,), method = planner.inputs, IntegerMean(Counting(), planner.inputs[0].format)
    for step, whole, y in zip(steps, direct, planner.results, strict=True):
        is_last = y is planner.results[-1]
        sums = None if is_last else planner.scratch(y.size, method.partial_dtype(planner, whole, x))
        method.launch(planner, whole, single_stage(planner, step, x, y), sums)
        x = sums or x
