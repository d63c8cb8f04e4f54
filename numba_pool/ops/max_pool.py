"""Max pooling. docs/pooling.md describes the arguments."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from .. import checks
from ..checks import ArrayLike, Lengths
from ..geometry.pooled import Geometry
from ..kernels import pool3d
from ..kernels.tuned import max_pool as kernels
from ..runtime.calls import run
from ..runtime.operation import Operation
from ..runtime.planner import ArraySpec, Planner
from ..runtime.steps import Steps
from ..schedule import plain, separable, variants, work_items
from ..schedule.methods import Extreme
from ..schedule.stages import reads_of, reduce_windows
from .quantization import Quantization, quantizations, quantized, requantized
from .windows import Padding, Pooling, Regular, Regular3D, Window3D


def max_pool(
    x: ArrayLike,
    window: Sequence[int],
    stride: Lengths | None = None,
    padding: Padding = "valid",
    *,
    dilation: Lengths = 1,
    ceil_mode: bool = False,
    return_indices: bool = False,
    layout: str | None = None,
    out: ArrayLike = None,
    quant: Quantization | None = None,
    out_quant: Quantization | None = None,
    then: Steps = None,
) -> ArrayLike:
    """Each window's maximum. Indices are int64, flat over one image's spatial axes."""
    windows = Regular(layout, window, stride, padding, dilation, ceil_mode)
    return run(MaxPool(windows, return_indices, quant, out_quant), {"x": x}, out, then)


def max_pool3d(
    x: ArrayLike,
    window: Window3D,
    stride: Lengths | None = None,
    padding: Padding = "valid",
    *,
    dilation: Lengths = 1,
    ceil_mode: bool = False,
    return_indices: bool = False,
    layout: str | None = None,
    out: ArrayLike = None,
    quant: Quantization | None = None,
    out_quant: Quantization | None = None,
    then: Steps = None,
) -> ArrayLike:
    """`max_pool` in 3-D. The window may also be one integer or a `Pool3DParams`."""
    windows = Regular3D(layout, window, stride, padding, dilation, ceil_mode)
    return run(MaxPool(windows, return_indices, quant, out_quant), {"x": x}, out, then)


@dataclass
class Maxima(Pooling):
    """An operator that finds each window's winner. Among NaNs, PyTorch's is the last."""

    last_nan: bool = field(default=False, kw_only=True)


@dataclass
class MaxPool(Maxima):
    return_indices: bool = False
    quant: Quantization | None = None
    out_quant: Quantization | None = None

    def describe(self, x: ArraySpec) -> Operation:
        checks.dtype("x", x.dtype, checks.ORDERED, "max pooling")
        placed = self.windows.on("x", x.shape)
        quant, out_quant = quantizations(x.dtype, self.quant, self.out_quant)
        results = [ArraySpec(placed.out_shape, x.dtype)]
        if checks.flag("return_indices", self.return_indices):
            results.append(ArraySpec(placed.out_shape, np.int64))

        def schedule(planner: Planner, geometry: Geometry) -> None:
            has_plain_kernel = planner.inputs[0].format.is_float and len(results) == 1
            if has_plain_kernel and variants.runs_plainly(planner, geometry):
                return plain.launch(planner, pool3d.max_pool3d, plain.params_of(geometry))
            (x,), y = planner.inputs, requantized(planner.results[0], quant, out_quant)
            x = quantized(x, quant) if y.format.scale else x
            maximum = Extreme(kernels.max_pool, x.format)
            if len(results) == 1:
                return reduce_windows(planner, geometry, maximum, x, y)
            last_nan = self.last_nan and x.format.is_float
            if variants.searches_separably(planner, geometry, x):
                reduce_windows(planner, geometry, maximum, x, y)
                return separable.find_maxima(planner, geometry, x, planner.results[1], last_nan)
            pool, items = work_items.over_windows(planner, geometry, x, has_indices=True)
            shares_rows = variants.shares_rows(planner, geometry, x)
            arguments = x, y, planner.results[1], pool, last_nan, shares_rows
            planner.launch(
                kernels.max_pool_with_indices, items, *arguments, reads=reads_of(geometry)
            )

        return placed.operation(results, schedule)
