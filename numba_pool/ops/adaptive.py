"""The pooling functions whose windows follow from the input's size: global and adaptive."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from ..checks import ArrayLike, Shape
from ..geometry.layout import Layout
from ..geometry.pooled import adaptive_axes, bins
from ..runtime.calls import run, spec_of
from ..runtime.steps import Steps
from .avg_pool import AvgPool, AvgPoolGrad
from .lp_pool import L2Pool
from .max_pool import MaxPool
from .max_pool_grad import MaxPoolGrad
from .quantization import Quantization
from .windows import Placed, Windows

OutputSize = int | Sequence[int | None]


@dataclass
class Adaptive(Windows):
    """PyTorch's bins."""

    output_size: OutputSize

    def on(self, name: str, shape: Shape) -> Placed:
        layout = Layout.of(name, shape, self.layout)
        if 0 in layout.spatial:
            raise ValueError(f"{name} has shape {shape}, so a window would hold nothing")
        return Placed(layout, adaptive_axes(layout.spatial, self.output_size))


class AnySize(Adaptive):
    """The same bins, never compiled in, so that one kernel serves inputs of every size."""

    def on(self, name: str, shape: Shape) -> Placed:
        placed = super().on(name, shape)
        axes = [
            axis if axis.size == axis.out else bins(axis.size, axis.out) for axis in placed.axes
        ]
        return Placed(placed.layout, tuple(axes))


@dataclass
class Global(Adaptive):
    """One bin."""

    output_size: OutputSize = 1


def global_max_pool(
    x: ArrayLike,
    *,
    layout: str | None = None,
    out: ArrayLike = None,
    quant: Quantization | None = None,
    out_quant: Quantization | None = None,
    then: Steps = None,
) -> ArrayLike:
    """Each image's maximum for each channel. Spatial axes are kept, with size 1."""
    windows = Global(layout)
    return run(MaxPool(windows, quant=quant, out_quant=out_quant), {"x": x}, out, then)


def global_avg_pool(
    x: ArrayLike,
    *,
    layout: str | None = None,
    out: ArrayLike = None,
    quant: Quantization | None = None,
    out_quant: Quantization | None = None,
    then: Steps = None,
) -> ArrayLike:
    """Each image's mean for each channel. Spatial axes are kept, with size 1."""
    windows = Global(layout)
    return run(AvgPool(windows, quant=quant, out_quant=out_quant), {"x": x}, out, then)


def global_l2_pool(
    x: ArrayLike,
    *,
    layout: str | None = None,
    out: ArrayLike = None,
    quant: Quantization | None = None,
    out_quant: Quantization | None = None,
    then: Steps = None,
) -> ArrayLike:
    """Each image's root mean square for each channel. Spatial axes are kept, with size 1."""
    windows = Global(layout)
    return run(L2Pool(windows, quant=quant, out_quant=out_quant), {"x": x}, out, then)


def adaptive_max_pool(
    x: ArrayLike,
    output_size: OutputSize,
    *,
    return_indices: bool = False,
    layout: str | None = None,
    out: ArrayLike = None,
    quant: Quantization | None = None,
    out_quant: Quantization | None = None,
    then: Steps = None,
) -> ArrayLike:
    """The maximum of each of PyTorch's bins."""
    windows = Adaptive(layout, output_size)
    return run(MaxPool(windows, return_indices, quant, out_quant), {"x": x}, out, then)


def adaptive_max_pool_grad(
    x: ArrayLike,
    grad: ArrayLike,
    output_size: OutputSize | None = None,
    *,
    layout: str | None = None,
    out: ArrayLike = None,
) -> ArrayLike:
    """The gradient of `adaptive_max_pool`. `output_size` follows from `grad` if left out."""
    windows = Adaptive(layout, _bins(grad, output_size, layout))
    return run(MaxPoolGrad(windows), {"x": x, "grad": grad}, out)


def adaptive_avg_pool(
    x: ArrayLike,
    output_size: OutputSize,
    *,
    layout: str | None = None,
    out: ArrayLike = None,
    quant: Quantization | None = None,
    out_quant: Quantization | None = None,
    then: Steps = None,
) -> ArrayLike:
    """The mean of each of PyTorch's bins."""
    windows = Adaptive(layout, output_size)
    return run(AvgPool(windows, quant=quant, out_quant=out_quant), {"x": x}, out, then)


def adaptive_avg_pool_grad(
    input_shape: Sequence[int],
    grad: ArrayLike,
    output_size: OutputSize | None = None,
    *,
    layout: str | None = None,
    out: ArrayLike = None,
) -> ArrayLike:
    """The gradient of `adaptive_avg_pool`. `output_size` follows from `grad` if left out."""
    windows = Adaptive(layout, _bins(grad, output_size, layout))
    return run(AvgPoolGrad(windows, input_shape), {"grad": grad}, out)


def _bins(grad: ArrayLike, output_size: OutputSize | None, layout: str | None) -> OutputSize:
    if output_size is not None:
        return output_size
    return Layout.of("grad", spec_of(grad, "grad").shape, layout).spatial
