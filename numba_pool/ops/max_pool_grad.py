"""The first and second gradients of max pooling."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from .. import checks
from ..checks import ArrayLike, Lengths, Shape
from ..geometry.pooled import Geometry
from ..kernels import pool3d
from ..kernels.tuned import max_pool as kernels
from ..lang.machine import Buffer, Const
from ..runtime.calls import run
from ..runtime.operation import Operation
from ..runtime.planner import ArraySpec, Planner
from ..schedule import plain, separable, variants, work_items
from ..schedule.methods import Extreme
from ..schedule.stages import reads_of, reduce_windows
from .max_pool import Maxima
from .windows import Padding, Pooling, Regular, Regular3D, Window3D


def max_pool_grad(
    x: ArrayLike,
    grad: ArrayLike,
    window: Sequence[int],
    stride: Lengths | None = None,
    padding: Padding = "valid",
    *,
    dilation: Lengths = 1,
    ceil_mode: bool = False,
    layout: str | None = None,
    out: ArrayLike = None,
) -> ArrayLike:
    """Add each window's `grad` to that window's first maximum."""
    windows = Regular(layout, window, stride, padding, dilation, ceil_mode)
    return run(MaxPoolGrad(windows), {"x": x, "grad": grad}, out)


def max_pool3d_grad(
    x: ArrayLike,
    grad: ArrayLike,
    window: Window3D,
    stride: Lengths | None = None,
    padding: Padding = "valid",
    *,
    dilation: Lengths = 1,
    ceil_mode: bool = False,
    layout: str | None = None,
    out: ArrayLike = None,
) -> ArrayLike:
    """`max_pool_grad` in 3-D. The window may also be one integer or a `Pool3DParams`."""
    windows = Regular3D(layout, window, stride, padding, dilation, ceil_mode)
    return run(MaxPoolGrad(windows), {"x": x, "grad": grad}, out)


class MaxPoolGrad(Pooling):
    def describe(self, x: ArraySpec, grad: ArraySpec) -> Operation:
        checks.dtype("x", x.dtype, checks.FLOATS, "a gradient")
        placed = self.windows.on("x", x.shape)
        checks.matches("grad", grad, ArraySpec(placed.out_shape, x.dtype), "the pooled x")

        def schedule(planner: Planner, geometry: Geometry) -> None:
            if variants.runs_plainly(planner, geometry):
                return plain.launch(planner, pool3d.max_pool3d_grad, plain.params_of(geometry))
            geometry, (x, grad), (dx,) = geometry.simplified(), planner.inputs, planner.results
            winners = planner.scratch(geometry.outputs, _tap_number_dtype(geometry.taps))
            _find_winners(planner, geometry, x, None, winners, last_nan=False)
            _gather_by_winners(planner, geometry, winners, grad, dx)

        return placed.operation([x], schedule)


def max_pool_grad_grad(
    x: ArrayLike,
    grad_grad: ArrayLike,
    window: Sequence[int],
    stride: Lengths | None = None,
    padding: Padding = "valid",
    *,
    dilation: Lengths = 1,
    ceil_mode: bool = False,
    layout: str | None = None,
    out: ArrayLike = None,
) -> ArrayLike:
    """Read `grad_grad`, which has x's shape, at each window's first maximum."""
    windows = Regular(layout, window, stride, padding, dilation, ceil_mode)
    return run(MaxPoolGradGrad(windows), {"x": x, "grad_grad": grad_grad}, out)


def max_pool3d_grad_grad(
    x: ArrayLike,
    grad_grad: ArrayLike,
    window: Window3D,
    stride: Lengths | None = None,
    padding: Padding = "valid",
    *,
    dilation: Lengths = 1,
    ceil_mode: bool = False,
    layout: str | None = None,
    out: ArrayLike = None,
) -> ArrayLike:
    """`max_pool_grad_grad` in 3-D. The window may also be one integer or a `Pool3DParams`."""
    windows = Regular3D(layout, window, stride, padding, dilation, ceil_mode)
    return run(MaxPoolGradGrad(windows), {"x": x, "grad_grad": grad_grad}, out)


class MaxPoolGradGrad(Maxima):
    def describe(self, x: ArraySpec, grad_grad: ArraySpec) -> Operation:
        checks.dtype("x", x.dtype, checks.FLOATS, "a gradient")
        placed = self.windows.on("x", x.shape)
        checks.matches("grad_grad", grad_grad, x, "x")

        def schedule(planner: Planner, geometry: Geometry) -> None:
            if not self.last_nan and variants.runs_plainly(planner, geometry):
                return plain.launch(planner, pool3d.max_pool3d_grad_grad, plain.params_of(geometry))
            geometry, (x, grad_grad), (y,) = geometry.simplified(), planner.inputs, planner.results
            if variants.searches_separably(planner, geometry, x):
                return separable.take_at_maxima(planner, geometry, x, grad_grad, y, self.last_nan)
            pool, items = work_items.over_windows(planner, geometry, x)
            arguments = x, grad_grad, y, pool, self.last_nan
            planner.launch(kernels.max_pool_grad_grad, items, *arguments, reads=reads_of(geometry))

        return placed.operation([ArraySpec(placed.out_shape, x.dtype)], schedule)


@dataclass
class MaxPoolWithWinners(Maxima):
    """For training: the maxima, and a workspace that spares the gradient a second look at x."""

    winner_dtype: str

    def describe(self, x: ArraySpec) -> Operation:
        checks.dtype("x", x.dtype, checks.FLOATS, "a gradient")
        placed = self.windows.on("x", x.shape)

        def schedule(planner: Planner, geometry: Geometry) -> None:
            (x,), (y, winners) = planner.inputs, planner.results
            _find_winners(planner, geometry.simplified(), x, y, winners, self.last_nan)

        dtypes = x.dtype, np.dtype(self.winner_dtype)
        return placed.operation([ArraySpec(placed.out_shape, dtype) for dtype in dtypes], schedule)


@dataclass
class MaxPoolGradFromWinners(Pooling):
    """The winners are `MaxPoolWithWinners`' workspace, or else `MaxPool`'s indices."""

    input_shape: Shape
    are_indices: bool = False

    def describe(self, grad: ArraySpec, winners: ArraySpec) -> Operation:
        placed = self.windows.on("x", self.input_shape)
        checks.matches("grad", grad, ArraySpec(placed.out_shape, grad.dtype), "the pooled x")
        checks.matches("winners", winners, ArraySpec(grad.shape, winners.dtype), "grad")

        def schedule(planner: Planner, geometry: Geometry) -> None:
            (grad, winners), (dx,) = planner.inputs, planner.results
            if variants.choose(planner, geometry, dx, variants.SCATTERED) is variants.SCATTERED:
                return _scatter_to_winners(planner, geometry, self.are_indices)
            if not self.are_indices:
                return _gather_by_winners(planner, geometry.simplified(), winners, grad, dx)
            gather, items = work_items.over_inputs(planner, geometry, dx, has_indices=True)
            kernel = kernels.max_pool_grad_from_indices
            planner.launch(kernel, items, winners, grad, dx, gather, reads=reads_of(geometry))

        return placed.operation([ArraySpec(self.input_shape, grad.dtype)], schedule)


def _tap_number_dtype(taps: int) -> np.dtype:
    return np.dtype("u1" if taps <= 256 else "i4" if taps < 1 << 30 else "i8")


def _find_winners(
    planner: Planner,
    geometry: Geometry,
    x: Buffer,
    y: Buffer | None,
    winners: Buffer,
    last_nan: bool,
) -> None:
    if variants.searches_separably(planner, geometry, x):
        if y is not None:
            reduce_windows(planner, geometry, Extreme(kernels.max_pool, x.format), x, y)
        return separable.find_maxima(planner, geometry, x, winners, last_nan, as_taps=True)
    pool, items = work_items.over_windows(planner, geometry, x)
    arguments = x, y, winners, pool, last_nan, variants.shares_rows(planner, geometry, x)
    planner.launch(kernels.winning_taps, items, *arguments, reads=reads_of(geometry))


def _gather_by_winners(
    planner: Planner, geometry: Geometry, winners: Buffer, grad: Buffer, dx: Buffer
) -> None:
    if variants.routes_separably(planner, geometry, dx):
        return separable.route_to_winners(planner, geometry, winners, grad, dx)
    gather, items = work_items.over_inputs(planner, geometry, dx)
    arguments = winners, grad, dx, gather
    planner.launch(kernels.max_pool_grad, items, *arguments, reads=reads_of(geometry))


def _scatter_to_winners(planner: Planner, geometry: Geometry, are_indices: bool) -> None:
    (grad, winners), (dx,) = planner.inputs, planner.results
    axes = tuple(
        work_items.compiled_in(a)
        if work_items.can_unroll(a) and not are_indices
        else work_items.passed(a)
        for a in geometry.axes
    )
    arguments = winners, grad, dx, axes, are_indices, Const(planner.native_lanes(dx))
    planner.launch(kernels.max_pool_grad_of_planes, geometry.batch, *arguments)
