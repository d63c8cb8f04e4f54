"""`max_unpool`."""

from __future__ import annotations

import functools
import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from .. import checks
from ..backends.base import Array, Device
from ..checks import ArrayLike
from ..geometry.layout import Layout
from ..kernels.tuned import copying, unpool
from ..lang.machine import Buffer, Const, Extent, TunedKernel
from ..runtime.calls import run
from ..runtime.copying import usable
from ..runtime.operation import Operation, Operator
from ..runtime.planner import ArraySpec, Planner
from ..runtime.steps import Steps


def max_unpool(
    y: ArrayLike,
    indices: ArrayLike,
    input_shape: Sequence[int],
    *,
    layout: str | None = None,
    out: ArrayLike = None,
    then: Steps = None,
) -> ArrayLike:
    """Scatter `y` into zeros at `indices`. Of equal indices, the last in row-major order wins."""
    return run(MaxUnpool(input_shape, layout), {"y": y, "indices": indices}, out, then)


@dataclass
class MaxUnpool(Operator):
    input_shape: Sequence[int]
    layout: str | None

    def describe(self, y: ArraySpec, indices: ArraySpec) -> Operation:
        checks.dtype("y", y.dtype, checks.ORDERED, "max_unpool")
        checks.dtype("indices", indices.dtype, checks.INTEGER_NAMES, "max_unpool")
        checks.matches("indices", ArraySpec(indices.shape, y.dtype), y, "y")
        result = ArraySpec(checks.shape("input_shape", self.input_shape), y.dtype)
        source, target = (
            Layout.of("y", y.shape, self.layout),
            Layout.of("input_shape", result.shape, self.layout),
        )
        if len(y.shape) != len(result.shape) or source.shape(target.spatial) != result.shape:
            raise ValueError(
                f"input_shape {result.shape} and y's shape {y.shape} "
                "differ in rank, batch or channels"
            )
        pixels = math.prod(target.spatial)

        def schedule(planner: Planner) -> None:
            (y, indices), (linked,) = planner.inputs, planner.results
            x = planner.scratch(linked.size, result.dtype) if linked.then else linked
            is_last = planner.order[-1] == source.channel_axis
            channels = Extent.of(source.channels if is_last else 1)
            shape = unpool.Scatter(Extent.of(math.prod(source.spatial)), channels, pixels)
            flags = planner.scratch(source.batch * source.channels, np.uint8)
            _flat(planner, copying.fill_with_zeros, x)
            _flat(planner, copying.fill_with_zeros, flags)
            planner.launch(unpool.scatter, y.size, y, indices, x, shape)
            planner.launch(unpool.flag_losers, y.size, y, indices, x, flags, shape)
            planner.launch(unpool.scatter_in_order, flags.size, y, indices, x, flags, shape)
            if linked.then:  # steps apply to the zeros too, so they cannot ride on the scatter
                _flat(planner, copying.apply_steps, x, linked)

        def check(arrays: Sequence[Array]) -> None:
            _check_range(arrays[1], pixels)

        return Operation((result,), schedule, source.orders, source.channel_axis, check=check)


def _flat(planner: Planner, kernel: TunedKernel, *buffers: Buffer) -> None:
    size, lanes = buffers[0].size, Const(planner.tuning.lanes or planner.native_lanes(buffers[0]))
    planner.launch(kernel, -(-size // lanes), *buffers, lanes, planner.granule(lanes, size))


@functools.lru_cache(maxsize=256)
def _range_launches(device: Device, indices: ArraySpec, limit: int) -> list[object]:
    planner = Planner(device, [indices, ArraySpec((1,), np.uint8)], is_aligned=False)
    given, flag = planner.buffer(0), planner.buffer(1)
    _flat(planner, copying.fill_with_zeros, flag)
    planner.launch(unpool.flag_out_of_range, given.size, given, flag, limit)
    return planner.bind()


def _check_range(indices: Array, limit: int) -> None:
    flag = indices.new((1,), np.dtype(np.uint8), None)
    spec = ArraySpec(indices.shape, indices.dtype)
    indices.device.run(_range_launches(indices.device, spec, limit), [indices, flag], True)
    if flag.download()[0]:
        values = usable(indices, tuple(range(len(indices.shape)))).download()
        is_bad = (values < 0) | (values.astype(np.uint64) >= limit)
        place = tuple(map(int, np.unravel_index(is_bad.argmax(), values.shape)))
        raise ValueError(
            f"indices must be from 0 to {limit - 1} for this input_shape, "
            f"but indices{list(place)} is {values[place]}"
        )
