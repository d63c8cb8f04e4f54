"""L2 and Lp pooling, and their gradients. docs/pooling.md describes the arguments."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from .. import checks
from ..checks import ArrayLike, Lengths
from ..geometry.pooled import Geometry
from ..kernels.tuned import lp_pool as kernels
from ..kernels.tuned.filters import read_as
from ..runtime.calls import run
from ..runtime.operation import Operation
from ..runtime.planner import ArraySpec, Planner, scalar
from ..runtime.steps import Steps
from ..schedule import separable, variants, work_items
from ..schedule.methods import Counting, PowerMean, power_of
from ..schedule.stages import reads_of, reduce_windows
from .quantization import Quantization, quantizations, quantized
from .windows import Padding, Pooling, Regular, Regular3D, Window3D, Windows

_FEW_TAPS, _FEWEST_TAPS = 27, 9  # unrolled, so that a first call stays within two seconds
# The highest powers for separable sums with exponents: for a norm, and by its size for a gradient,
# which magnifies rounding.
_HIGHEST, _STEEPEST = 10**4, {4: 64, 8: 10**9}


def l2_pool(
    x: ArrayLike,
    window: Sequence[int],
    stride: Lengths | None = None,
    padding: Padding = "valid",
    *,
    dilation: Lengths = 1,
    ceil_mode: bool = False,
    count_include_pad: bool = False,
    layout: str | None = None,
    out: ArrayLike = None,
    quant: Quantization | None = None,
    out_quant: Quantization | None = None,
    then: Steps = None,
) -> ArrayLike:
    """Each window's root mean square."""
    windows = Regular(layout, window, stride, padding, dilation, ceil_mode)
    return run(L2Pool(windows, count_include_pad, quant, out_quant), {"x": x}, out, then)


def l2_pool3d(
    x: ArrayLike,
    window: Window3D,
    stride: Lengths | None = None,
    padding: Padding = "valid",
    *,
    dilation: Lengths = 1,
    ceil_mode: bool = False,
    count_include_pad: bool = False,
    layout: str | None = None,
    out: ArrayLike = None,
    quant: Quantization | None = None,
    out_quant: Quantization | None = None,
    then: Steps = None,
) -> ArrayLike:
    """`l2_pool` in 3-D. The window may also be one integer or a `Pool3DParams`."""
    windows = Regular3D(layout, window, stride, padding, dilation, ceil_mode)
    return run(L2Pool(windows, count_include_pad, quant, out_quant), {"x": x}, out, then)


def l2_pool_grad(
    x: ArrayLike,
    grad: ArrayLike,
    window: Sequence[int],
    stride: Lengths | None = None,
    padding: Padding = "valid",
    *,
    dilation: Lengths = 1,
    ceil_mode: bool = False,
    count_include_pad: bool = False,
    layout: str | None = None,
    out: ArrayLike = None,
) -> ArrayLike:
    """The gradient of `l2_pool`. It is zero for a window of zeros."""
    windows = Regular(layout, window, stride, padding, dilation, ceil_mode)
    return run(L2PoolGrad(windows, count_include_pad), {"x": x, "grad": grad}, out)


def lp_pool(
    x: ArrayLike,
    p: float,
    window: Sequence[int],
    stride: Lengths | None = None,
    padding: Padding = "valid",
    *,
    dilation: Lengths = 1,
    ceil_mode: bool = False,
    layout: str | None = None,
    out: ArrayLike = None,
    then: Steps = None,
) -> ArrayLike:
    """Each window's norm, `sum(abs(x) ** p) ** (1 / p)`."""
    windows = Regular(layout, window, stride, padding, dilation, ceil_mode)
    return run(LpPool(windows, p), {"x": x}, out, then)


def lp_pool_grad(
    x: ArrayLike,
    grad: ArrayLike,
    p: float,
    window: Sequence[int],
    stride: Lengths | None = None,
    padding: Padding = "valid",
    *,
    dilation: Lengths = 1,
    ceil_mode: bool = False,
    layout: str | None = None,
    out: ArrayLike = None,
) -> ArrayLike:
    """The gradient of `lp_pool`. It is zero for a window of zeros."""
    windows = Regular(layout, window, stride, padding, dilation, ceil_mode)
    return run(LpPoolGrad(windows, p), {"x": x, "grad": grad}, out)


@dataclass
class L2Pool(Pooling):
    count_include_pad: bool = False
    quant: Quantization | None = None
    out_quant: Quantization | None = None

    def describe(self, x: ArraySpec) -> Operation:
        quant, out_quant = quantizations(x.dtype, self.quant, self.out_quant)
        if quant is None:
            checks.dtype("x", x.dtype, checks.FLOATS, "L2 pooling without quant=")
        method = _root_mean_square(self.count_include_pad)
        return _forward(x, self.windows, method, quant, out_quant)


@dataclass
class LpPool(Pooling):
    p: float

    def describe(self, x: ArraySpec) -> Operation:
        checks.dtype("x", x.dtype, checks.FLOATS, "Lp pooling")
        return _forward(x, self.windows, _norm(self.p))


@dataclass
class L2PoolGrad(Pooling):
    count_include_pad: bool

    def describe(self, x: ArraySpec, grad: ArraySpec) -> Operation:
        return _gradient(x, grad, self.windows, _root_mean_square(self.count_include_pad))


@dataclass
class LpPoolGrad(Pooling):
    p: float

    def describe(self, x: ArraySpec, grad: ArraySpec) -> Operation:
        return _gradient(x, grad, self.windows, _norm(self.p))


def _root_mean_square(count_include_pad: bool) -> PowerMean:
    return PowerMean(2, Counting.checked(count_include_pad))


def _norm(p: float) -> PowerMean:
    """A power mean that divides by nothing."""
    if (exponent := checks.real("p", p)) < 1:
        raise ValueError(f"p must be at least 1, not {exponent}")
    return PowerMean(exponent, Counting(override=1))


def _forward(
    x: ArraySpec,
    windows: Windows,
    method: PowerMean,
    quant: Quantization | None = None,
    out_quant: Quantization | None = None,
) -> Operation:
    placed = windows.on("x", x.shape)

    def schedule(planner: Planner, geometry: Geometry) -> None:
        if method.p not in (1, 2):
            planner.most_unrolled_taps = _FEW_TAPS
        x, y = quantized(planner.inputs[0], quant), quantized(planner.results[0], out_quant)
        geometry = geometry.simplified()
        may_overflow = method.p not in (1, 2) and method.p <= _HIGHEST  # as a plain sum, and often
        if may_overflow and variants.runs_separably(planner, geometry, x, variants.SEPARABLE):
            return separable.power_means(planner, geometry, method, x, [y], 1 / method.p)
        reduce_windows(planner, geometry, method, x, y)

    return placed.operation([ArraySpec(placed.out_shape, x.dtype)], schedule)


def _gradient(x: ArraySpec, grad: ArraySpec, windows: Windows, method: PowerMean) -> Operation:
    checks.dtype("x", x.dtype, checks.FLOATS, "a gradient")
    placed = windows.on("x", x.shape)
    checks.matches("grad", grad, ArraySpec(placed.out_shape, x.dtype), "the pooled x")

    def schedule(planner: Planner, geometry: Geometry) -> None:
        geometry, (x, grad), (dx,) = geometry.simplified(), planner.inputs, planner.results
        planner.most_unrolled_taps = _FEW_TAPS if method.p in (1, 2) else _FEWEST_TAPS
        real = x.format.real
        if method.p > _STEEPEST[real.itemsize] and planner.device.target.has_float64:
            real = np.dtype(np.float64)
        if method.p <= _STEEPEST[real.itemsize] and variants.runs_separably(planner, geometry, dx):
            x, grad = (
                it if real == it.format.real else read_as(it, planner.format(real))
                for it in (x, grad)
            )
            return separable.spread_power_means(planner, geometry, method, x, grad, dx)
        means, mean, shrink = planner.scratch(geometry.outputs, x.format.real), method, 1
        if method.counting.override:  # a norm may not fit its type, but the mean does
            shrink = math.prod(axis.most_terms for axis in geometry.axes)
            mean = replace(method, counting=Counting(override=shrink))
        reduce_windows(planner, geometry, mean, x, means)
        gather, items = work_items.over_inputs(planner, geometry, dx)
        divisor = method.counting.for_gradient(planner, gather, geometry)
        numbers = power_of(method.p, x), scalar(shrink ** (1 / method.p), x)
        windows = kernels.PowerMeans(x, means, grad, gather, divisor, *numbers)
        planner.launch(
            kernels.lp_pool_grad, items, dx, gather, windows, reads=4 * reads_of(geometry)
        )

    return placed.operation([x], schedule)
