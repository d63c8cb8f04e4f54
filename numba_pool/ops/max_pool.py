"""Checks and plans for max pooling and its gradients."""

from __future__ import annotations

from typing import Any

import numpy as np

from .. import checks
from ..backends.base import Shape
from ..geometry.params import quantizations
from ..geometry.pooled import Geometry
from ..kernels import max_pool as kernels
from ..lang import Buffer
from ..runtime.operation import ArraySpec, Operation
from ..runtime.planner import Planner, quantized
from ..schedule import variants as tilings
from ..schedule.methods import Extreme
from ..schedule.stages import reads_of, reduce_windows
from .windowed import Windowed, WindowSpec


def with_scales(planner: Planner, quant: Any, out_quant: Any) -> tuple[Buffer, Buffer]:
    """The input and the result. The result has a scale only if it is not just the input's steps."""
    x, y = quantized(planner.inputs[0], quant), planner.results[0]
    return x, quantized(y, out_quant) if y.then or out_quant != quant else y


def describe_max(x: ArraySpec, spec: WindowSpec, return_indices: Any, *quant: Any) -> Operation:
    checks.dtype("x", x.dtype, checks.ORDERED, "max pooling")
    windowed, quant = Windowed.of("x", x.shape, spec), quantizations(x.dtype, *quant)
    results = [ArraySpec(windowed.out_shape, x.dtype)]
    if checks.flag("return_indices", return_indices):
        results.append(ArraySpec(windowed.out_shape, np.int64))

    def plan(planner: Planner, geometry: Geometry) -> None:
        x, y = with_scales(planner, *quant)
        x = x if y.format.scale else planner.inputs[0]
        if len(results) == 1:
            return reduce_windows(planner, geometry, Extreme(kernels.max_pool, x.format), x, y)
        pool, items = tilings.windows(planner, geometry, x)
        arguments = x, y, planner.results[1], pool
        planner.launch(kernels.max_pool_with_indices, items, *arguments, reads=reads_of(geometry))

    return windowed.operation(results, plan)


def describe_max_grad(x: ArraySpec, grad: ArraySpec, spec: WindowSpec) -> Operation:
    checks.dtype("x", x.dtype, checks.FLOATS, "a gradient")
    windowed = Windowed.of("x", x.shape, spec)
    checks.matches("grad", grad, ArraySpec(windowed.out_shape, x.dtype), "the pooled x")

    def plan(planner: Planner, geometry: Geometry) -> None:
        geometry, (x, grad) = geometry.simplified(), planner.inputs
        winners = planner.scratch(geometry.outputs, _tap_number_dtype(geometry.taps))
        _plan_winners(planner, geometry, x, None, winners)
        _plan_scatter(planner, geometry, winners, grad, planner.results[0])

    return windowed.operation([x], plan)


def describe_max_with_winners(x: ArraySpec, spec: WindowSpec, dtype: str) -> Operation:
    """For training: the maxima, and a workspace that spares the gradient a second look at x."""
    checks.dtype("x", x.dtype, checks.FLOATS, "a gradient")
    windowed = Windowed.of("x", x.shape, spec)

    def plan(planner: Planner, geometry: Geometry) -> None:
        _plan_winners(planner, geometry.simplified(), planner.inputs[0], *planner.results)

    return windowed.operation([ArraySpec(windowed.out_shape, d) for d in (x.dtype, dtype)], plan)


def describe_grad_from_winners(
    grad: ArraySpec, winners: ArraySpec, input_shape: Shape, spec: WindowSpec
) -> Operation:
    windowed = Windowed.of("x", input_shape, spec)
    checks.matches("grad", grad, ArraySpec(windowed.out_shape, grad.dtype), "the pooled x")
    checks.matches("winners", winners, ArraySpec(grad.shape, winners.dtype), "grad")

    def plan(planner: Planner, geometry: Geometry) -> None:
        grad, winners = planner.inputs
        _plan_scatter(planner, geometry.simplified(), winners, grad, planner.results[0])

    return windowed.operation([ArraySpec(input_shape, grad.dtype)], plan)


def _tap_number_dtype(taps: int) -> np.dtype:
    return np.dtype("u1" if taps <= 256 else "i4" if taps < 1 << 30 else "i8")


def _plan_winners(
    planner: Planner, geometry: Geometry, x: Buffer, y: Buffer | None, winners: Buffer
) -> None:
    pool, items = tilings.windows(planner, geometry, x)
    planner.launch(kernels.winning_taps, items, x, y, winners, pool, reads=reads_of(geometry))


def _plan_scatter(
    planner: Planner, geometry: Geometry, winners: Buffer, grad: Buffer, dx: Buffer
) -> None:
    gather, items = tilings.gathering(planner, geometry, dx)
    planner.launch(
        kernels.max_pool_grad, items, winners, grad, dx, gather, reads=reads_of(geometry)
    )


def describe_max_grad_grad(x: ArraySpec, grad_grad: ArraySpec, spec: WindowSpec) -> Operation:
    checks.dtype("x", x.dtype, checks.FLOATS, "a gradient")
    windowed = Windowed.of("x", x.shape, spec)
    checks.matches("grad_grad", grad_grad, x, "x")

    def plan(planner: Planner, geometry: Geometry) -> None:
        pool, items = tilings.windows(planner, geometry.simplified(), planner.inputs[0])
        arguments = *planner.inputs, *planner.results, pool
        planner.launch(kernels.max_pool_grad_grad, items, *arguments, reads=reads_of(geometry))

    return windowed.operation([ArraySpec(windowed.out_shape, x.dtype)], plan)
