"""Average pooling and its gradient. docs/pooling.md describes the arguments."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from .. import checks
from ..checks import ArrayLike, Lengths
from ..geometry.pooled import Geometry, mirrored, unpooled
from ..kernels import pool3d
from ..kernels.tuned import avg_pool as kernels
from ..lang.machine import Const, Extent
from ..runtime.calls import run
from ..runtime.operation import Operation
from ..runtime.planner import ArraySpec, Planner, scalar
from ..runtime.steps import Steps
from ..schedule import plain, separable, variants, work_items
from ..schedule.methods import Counting, Spread, mean_of
from ..schedule.stages import reads_of, reduce_windows
from .quantization import Quantization, quantizations, quantized, requantized
from .windows import Padding, Pooling, Regular, Regular3D, Window3D


def avg_pool(
    x: ArrayLike,
    window: Sequence[int],
    stride: Lengths | None = None,
    padding: Padding = "valid",
    *,
    dilation: Lengths = 1,
    ceil_mode: bool = False,
    count_include_pad: bool = False,
    divisor_override: int | None = None,
    layout: str | None = None,
    out: ArrayLike = None,
    quant: Quantization | None = None,
    out_quant: Quantization | None = None,
    then: Steps = None,
) -> ArrayLike:
    """Each window's mean. For integers it is exact, with halves away from zero."""
    windows = Regular(layout, window, stride, padding, dilation, ceil_mode)
    operator = AvgPool(windows, count_include_pad, divisor_override, quant, out_quant)
    return run(operator, {"x": x}, out, then)


def avg_pool3d(
    x: ArrayLike,
    window: Window3D,
    stride: Lengths | None = None,
    padding: Padding = "valid",
    *,
    dilation: Lengths = 1,
    ceil_mode: bool = False,
    count_include_pad: bool = False,
    divisor_override: int | None = None,
    layout: str | None = None,
    out: ArrayLike = None,
    quant: Quantization | None = None,
    out_quant: Quantization | None = None,
    then: Steps = None,
) -> ArrayLike:
    """`avg_pool` in 3-D. The window may also be one integer or a `Pool3DParams`."""
    windows = Regular3D(layout, window, stride, padding, dilation, ceil_mode)
    operator = AvgPool(windows, count_include_pad, divisor_override, quant, out_quant)
    return run(operator, {"x": x}, out, then)


@dataclass
class AvgPool(Pooling):
    count_include_pad: bool = False
    divisor_override: int | None = None
    quant: Quantization | None = None
    out_quant: Quantization | None = None

    def describe(self, x: ArraySpec) -> Operation:
        checks.dtype("x", x.dtype, checks.AVERAGED, "average pooling")
        placed = self.windows.on("x", x.shape)
        counting = Counting.checked(self.count_include_pad, self.divisor_override)
        quant, out_quant = quantizations(x.dtype, self.quant, self.out_quant)

        def schedule(planner: Planner, geometry: Geometry) -> None:
            if planner.inputs[0].format.is_float and variants.runs_plainly(planner, geometry):
                return _plainly(planner, pool3d.avg_pool3d, geometry, counting)
            x = quantized(planner.inputs[0], quant)
            y = requantized(planner.results[0], quant, out_quant)
            reduce_windows(planner, geometry, mean_of(x, counting), x, y)

        return placed.operation([ArraySpec(placed.out_shape, x.dtype)], schedule)


def avg_pool_grad(
    input_shape: Sequence[int],
    grad: ArrayLike,
    window: Sequence[int],
    stride: Lengths | None = None,
    padding: Padding = "valid",
    *,
    dilation: Lengths = 1,
    ceil_mode: bool = False,
    count_include_pad: bool = False,
    divisor_override: int | None = None,
    layout: str | None = None,
    out: ArrayLike = None,
) -> ArrayLike:
    """The gradient of `avg_pool`."""
    windows = Regular(layout, window, stride, padding, dilation, ceil_mode)
    operator = AvgPoolGrad(windows, input_shape, count_include_pad, divisor_override)
    return run(operator, {"grad": grad}, out)


def avg_pool3d_grad(
    input_shape: Sequence[int],
    grad: ArrayLike,
    window: Window3D,
    stride: Lengths | None = None,
    padding: Padding = "valid",
    *,
    dilation: Lengths = 1,
    ceil_mode: bool = False,
    count_include_pad: bool = False,
    divisor_override: int | None = None,
    layout: str | None = None,
    out: ArrayLike = None,
) -> ArrayLike:
    """`avg_pool_grad` in 3-D. The window may also be one integer or a `Pool3DParams`."""
    windows = Regular3D(layout, window, stride, padding, dilation, ceil_mode)
    operator = AvgPoolGrad(windows, input_shape, count_include_pad, divisor_override)
    return run(operator, {"grad": grad}, out)


@dataclass
class AvgPoolGrad(Pooling):
    input_shape: Sequence[int]
    count_include_pad: bool = False
    divisor_override: int | None = None

    def describe(self, grad: ArraySpec) -> Operation:
        checks.dtype("grad", grad.dtype, checks.FLOATS, "a gradient")
        x = ArraySpec(checks.shape("input_shape", self.input_shape), grad.dtype)
        placed = self.windows.on("input_shape", x.shape)
        counting = Counting.checked(self.count_include_pad, self.divisor_override)
        checks.matches("grad", grad, ArraySpec(placed.out_shape, x.dtype), "the pooled input_shape")

        def schedule(planner: Planner, geometry: Geometry) -> None:
            if variants.runs_plainly(planner, geometry):
                return _plainly(planner, pool3d.avg_pool3d_grad, geometry, counting)
            geometry, (grad,), (dx,) = geometry.simplified(), planner.inputs, planner.results
            slides = variants.MIRRORED.applies(planner, geometry, dx)
            wide = variants.SEPARABLE if slides or geometry.is_global else variants.SEPARABLE_TAPS
            variant = variants.choose(
                planner, geometry, dx, variants.GLOBAL, wide, variants.MIRRORED
            )
            if variant is wide:
                return separable.spread_means(planner, geometry, counting, grad, dx)
            if variant is variants.GLOBAL:
                return _spread_over_images(planner, geometry, counting)
            if variant is variants.MIRRORED:
                backward = geometry.with_axes(*map(mirrored, geometry.axes))
                return reduce_windows(planner, backward, Spread(counting, geometry.axes), grad, dx)
            gather, items = work_items.over_inputs(planner, geometry, dx)
            arguments = grad, dx, gather, counting.for_gradient(planner, gather, geometry)
            planner.launch(kernels.avg_pool_grad, items, *arguments, reads=reads_of(geometry))

        return placed.operation([x], schedule)


def _plainly(
    planner: Planner, kernel: Callable[..., None], geometry: Geometry, counting: Counting
) -> None:
    options = counting.include_pad, counting.override or 0
    plain.launch(planner, kernel, plain.params_of(geometry), *options)


def _spread_over_images(planner: Planner, geometry: Geometry, counting: Counting) -> None:
    (grad,), (dx,), pixels = planner.inputs, planner.results, geometry.pixels
    count = counting.override or math.prod(a.count(0, counting.include_pad) for a in geometry.axes)
    lanes = planner.native_lanes(dx)
    if planner.specializes and geometry.channels == 1 and pixels >= lanes:
        sizes = Extent.of(pixels), scalar(count, dx), Const(lanes), planner.granule(lanes, dx.size)
        items = -(-dx.size // lanes)
        return planner.launch(kernels.global_avg_pool_grad_of_planes, items, grad, dx, *sizes)
    pool, items = work_items.over_windows(planner, geometry.with_axes(unpooled(pixels)), dx)
    planner.launch(kernels.global_avg_pool_grad, items, grad, dx, pool, scalar(count, dx))
