"""Checks and plans for average, L2 and Lp pooling, and their gradients."""

from __future__ import annotations

import math
from dataclasses import replace
from typing import Any

from .. import checks
from ..geometry.axes import Axis
from ..geometry.params import quantizations
from ..geometry.pooled import Geometry, unpooled
from ..kernels import avg_pool as avg_kernels
from ..kernels import lp_pool as lp_kernels
from ..lang import Const
from ..runtime.operation import ArraySpec, Operation
from ..runtime.planner import Planner, quantized, scalar
from ..schedule import variants as tilings
from ..schedule.methods import Counting, PowerMean, Spread, mean_of, power_of
from ..schedule.stages import reads_of, reduce_windows
from .max_pool import with_scales
from .windowed import Windowed, WindowSpec


def _counting(include_pad: Any, override: Any = None) -> Counting:
    override = None if override is None else checks.integer("divisor_override", override)
    return Counting(checks.flag("count_include_pad", include_pad), override)


def describe_avg(
    x: ArraySpec, spec: WindowSpec, include_pad: Any, override: Any, *quant: Any
) -> Operation:
    checks.dtype("x", x.dtype, checks.AVERAGED, "average pooling")
    windowed, counting = Windowed.of("x", x.shape, spec), _counting(include_pad, override)
    quant = quantizations(x.dtype, *quant)

    def plan(planner: Planner, geometry: Geometry) -> None:
        x, y = with_scales(planner, *quant)
        reduce_windows(planner, geometry, mean_of(x, counting), x, y)

    return windowed.operation([ArraySpec(windowed.out_shape, x.dtype)], plan)


def mirrored(axis: Axis) -> Axis:
    """At stride one, the windows that cover each input."""
    before, after = axis.window - 1 - axis.before, axis.window - 1 - axis.after
    return Axis(axis.out, axis.size, axis.window, 1, 1, before, after)


def _divisor(planner: Planner, tiling: Any, geometry: Geometry, counting: Counting) -> Any:
    if counting.override:
        return counting.divisor(planner, tiling, (), scalar(counting.override, planner.results[0]))
    return counting.divisor(planner, tiling, geometry.axes, Const(1))


def describe_avg_grad(
    grad: ArraySpec, input_shape: Any, spec: WindowSpec, *counted: Any
) -> Operation:
    checks.dtype("grad", grad.dtype, checks.FLOATS, "a gradient")
    x = ArraySpec(checks.shape("input_shape", input_shape), grad.dtype)
    windowed, counting = Windowed.of("input_shape", x.shape, spec), _counting(*counted)
    checks.matches("grad", grad, ArraySpec(windowed.out_shape, x.dtype), "the pooled input_shape")

    def plan(planner: Planner, geometry: Geometry) -> None:
        geometry, (grad,), (dx,) = geometry.simplified(), planner.inputs, planner.results
        at_stride_one = all(type(a) is Axis and a.stride == a.dilation == 1 for a in geometry.axes)
        if planner.specializes and geometry.is_global:
            return _plan_global_grad(planner, geometry, counting)
        if planner.specializes and at_stride_one:
            backward = geometry.with_axes(*map(mirrored, geometry.axes))
            return reduce_windows(planner, backward, Spread(counting, geometry.axes), grad, dx)
        gather, items = tilings.gathering(planner, geometry, dx)
        arguments = grad, dx, gather, _divisor(planner, gather, geometry, counting)
        planner.launch(avg_kernels.avg_pool_grad, items, *arguments, reads=reads_of(geometry))

    return windowed.operation([x], plan)


def _plan_global_grad(planner: Planner, geometry: Geometry, counting: Counting) -> None:
    (grad,), (dx,), pixels = planner.inputs, planner.results, geometry.pixels
    count = counting.override or math.prod(a.count(0, counting.include_pad) for a in geometry.axes)
    pool, items = tilings.windows(planner, geometry.with_axes(unpooled(pixels)), dx)
    planner.launch(avg_kernels.global_avg_pool_grad, items, grad, dx, pool, scalar(count, dx))


def _norm(p: Any, include_pad: Any) -> PowerMean:
    """L2 pooling is a root mean square, and has no `p`. Lp pooling divides by nothing."""
    if p == ():
        return PowerMean(2, _counting(include_pad))
    if (exponent := checks.real("p", *p)) < 1:
        raise ValueError(f"p must be at least 1, not {exponent}")
    return PowerMean(exponent, Counting(override=1))


def describe_norm(
    x: ArraySpec, spec: WindowSpec, p: Any, include_pad: Any, *quant: Any
) -> Operation:
    quant = quantizations(x.dtype, *quant)
    if quant[0] is None:
        checks.dtype(
            "x", x.dtype, checks.FLOATS, "Lp pooling" if p else "L2 pooling without quant="
        )
    windowed, method = Windowed.of("x", x.shape, spec), _norm(p, include_pad)

    def plan(planner: Planner, geometry: Geometry) -> None:
        x, y = map(quantized, (planner.inputs[0], planner.results[0]), quant)
        reduce_windows(planner, geometry, method, x, y)

    return windowed.operation([ArraySpec(windowed.out_shape, x.dtype)], plan)


def describe_norm_grad(
    x: ArraySpec, grad: ArraySpec, spec: WindowSpec, p: Any, include_pad: Any
) -> Operation:
    checks.dtype("x", x.dtype, checks.FLOATS, "a gradient")
    windowed, method = Windowed.of("x", x.shape, spec), _norm(p, include_pad)
    checks.matches("grad", grad, ArraySpec(windowed.out_shape, x.dtype), "the pooled x")

    def plan(planner: Planner, geometry: Geometry) -> None:
        geometry, (x, grad), (dx,) = geometry.simplified(), planner.inputs, planner.results
        means, shrink = planner.scratch(geometry.outputs, x.format.real), 1
        if p:
            shrink = math.prod(min(axis.window, axis.size) for axis in geometry.axes)
        mean = replace(method, counting=Counting(override=shrink)) if p else method
        reduce_windows(planner, geometry, mean, x, means)
        gather, items = tilings.gathering(planner, geometry, dx)
        divisor, power = _divisor(planner, gather, geometry, method.counting), power_of(method.p, x)
        arguments = x, means, grad, dx, gather, divisor, power, scalar(shrink ** (1 / method.p), x)
        planner.launch(lp_kernels.lp_pool_grad, items, *arguments, reads=4 * reads_of(geometry))

    return windowed.operation([x], plan)
