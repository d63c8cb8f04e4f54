"""`space_to_batch` and `batch_to_space`, as TensorFlow defines them for N dimensions."""

from __future__ import annotations

import math
import numbers
import warnings
from dataclasses import replace
from typing import Any

import numpy as np

from .. import checks
from ..geometry.axes import Axis
from ..geometry.layout import Layout
from ..geometry.params import Quantization, quantizations
from ..geometry.pooled import Geometry
from ..kernels import space_batch as kernels
from ..lang import Const, Extent
from ..runtime.devices import host_values
from ..runtime.operation import ArraySpec, Operation
from ..runtime.planner import Planner, quantized
from ..runtime.prepared import run
from ..schedule import variants as tilings


def space_to_batch(
    x: Any,
    block_shape: Any,
    paddings: Any = 0,
    *,
    pad_value: Any = 0,
    quant: Quantization | None = None,
    layout: str | None = None,
    out: Any = None,
    then: Any = None,
) -> Any:
    """Pad the first spatial axes, cut them into blocks, and give each offset its own batch."""
    options = host_values(block_shape), host_values(paddings), pad_value, quant, layout
    return run(_describe_to_batch, {"x": x}, options, out, then, layout)


def batch_to_space(
    x: Any,
    block_shape: Any,
    crops: Any = 0,
    *,
    layout: str | None = None,
    out: Any = None,
    then: Any = None,
) -> Any:
    """Undo `space_to_batch`, and crop the result."""
    options = host_values(block_shape), host_values(crops), layout
    return run(_describe_to_space, {"x": x}, options, out, then, layout)


def _blocks(x: ArraySpec, block_shape: Any, layout: Any) -> tuple[tuple[int, ...], Layout]:
    if x.dtype.hasobject or not x.dtype.itemsize:
        raise TypeError(f"x has dtype {x.dtype}, whose elements cannot be moved as bytes")
    blocks = checks.integers("block_shape", block_shape)
    if not 1 <= len(blocks) <= 3 or math.prod(blocks) > checks.LARGEST_LENGTH:
        raise ValueError(
            f"block_shape must have 1 to 3 entries, "
            f"with a product of at most {checks.LARGEST_LENGTH}, not {blocks}"
        )
    if len(x.shape) <= len(blocks):
        raise ValueError(
            f"x has shape {x.shape}, but block_shape {blocks} "
            f"needs a batch and {len(blocks)} more axes"
        )
    shape = Layout.of("x", x.shape, layout, range(63))
    if len(shape.spatial) >= len(blocks):
        return blocks, shape
    if shape.channels_first:
        raise ValueError(
            f"x has shape {x.shape}, too few axes for channels first and block_shape {blocks}"
        )
    return blocks, _Bare(False, x.shape[0], x.shape[1:], 1)


class _Bare(Layout):
    """No channel axis follows the blocked ones."""

    @property
    def channel_axis(self) -> int:
        return -1

    @property
    def orders(self) -> Any:
        return (tuple(range(len(self.spatial) + 1)),)

    def shape(self, spatial: Any, batch: int | None = None) -> Any:
        return batch, *spatial


def _geometry(planner: Planner, layout: Layout, axes: tuple[Axis, ...]) -> Geometry:
    geometry, x = layout.geometry(axes, planner.order), planner.inputs[0]
    words = planner.dtype_of(x).itemsize // x.format.storage.itemsize
    return replace(geometry, channels=geometry.channels * words)


def _pad_element(pad_value: Any, dtype: np.dtype, quant: Any) -> np.ndarray:
    if not isinstance(pad_value := checks.unboxed(pad_value), (numbers.Number, str, bytes)):
        raise TypeError(
            f"pad_value must be one value of dtype {dtype}, not {checks.show(pad_value)}"
        )
    if quant is not None:
        steps = checks.real("pad_value", pad_value) / quant.scale
        pad_value = math.trunc(steps + math.copysign(0.5, steps)) + quant.zero_point
    if type(pad_value) is int and pad_value == 0:
        return np.zeros(1, dtype)
    try:
        with warnings.catch_warnings(), np.errstate(all="ignore"):
            warnings.simplefilter("ignore")
            element = np.array([pad_value]).astype(dtype)
        if dtype.name in checks.FLOATS:
            fits = math.isfinite(element[0]) == math.isfinite(pad_value)
        else:
            fits = dtype.kind not in "biu" or element.item() == pad_value
    except (TypeError, ValueError, OverflowError):
        fits = False
    if not fits:
        raise ValueError(f"pad_value {checks.show(pad_value)} does not fit dtype {dtype}")
    return element


def _describe_to_batch(
    x: ArraySpec, block_shape: Any, paddings: Any, pad_value: Any, quant: Any, layout: Any
) -> Operation:
    blocks, layout = _blocks(x, block_shape, layout)
    quant, _ = quantizations(x.dtype, quant)
    element, axes = _pad_element(pad_value, x.dtype, quant), []
    for n, (before, after) in enumerate(checks.pairs("paddings", paddings, len(blocks))):
        size, block = layout.spatial[n], blocks[n]
        if (padded := before + size + after) % block:
            raise ValueError(
                f"block_shape[{n}] = {block} does not divide the padded size {padded} "
                f"(size {size}, paddings {(before, after)})"
            )
        axes.append(Axis(size, padded // block, block, block, 1, before, after))
    spatial = *(axis.out for axis in axes), *layout.spatial[len(axes) :]
    shape = layout.shape(spatial, layout.batch * math.prod(blocks))
    result = ArraySpec(checks.shape("the result's shape, for these paddings,", shape), x.dtype)

    def plan(planner: Planner) -> None:
        (x,) = planner.inputs
        (y,) = planner.results
        geometry = _geometry(planner, layout, tuple(axes))
        words = tuple(element.view(f"u{x.format.storage.itemsize}"))
        if y.then:
            x, y = quantized(x, quant), quantized(y, quant)
        if not x.size:  # all is padding. Taps in it still read, and so need some memory.
            x = replace(
                planner.scratch(geometry.batch * geometry.channels, x.format.storage),
                format=x.format,
            )
            geometry = geometry.with_axes(
                *(replace(a, size=1, before=a.out * a.window) for a in axes)
            )
        pool, items = tilings.windows(planner, geometry, x, stores_taps=True)
        tap_grid = None
        if not isinstance(pool.axes[0].window, Const):
            tap_grid = tuple(map(Extent.of, [*(axis.window for axis in pool.axes[1:]), items]))
            items *= geometry.taps
        padding = words if len(set(words)) > 1 else words[:1]
        planner.launch(
            kernels.space_to_batch, items, x, y, pool, geometry.outputs, padding, tap_grid
        )

    return Operation((result,), plan, layout.orders, layout.channel_axis)


def _describe_to_space(x: ArraySpec, block_shape: Any, crops: Any, layout: Any) -> Operation:
    blocks, layout = _blocks(x, block_shape, layout)
    batch, rest = divmod(layout.batch, math.prod(blocks))
    if rest:
        raise ValueError(
            f"block_shape {blocks} has {math.prod(blocks)} cells, "
            f"which does not divide x's batch of {layout.batch}"
        )
    axes = []
    for n, (before, after) in enumerate(checks.pairs("crops", crops, len(blocks))):
        out, block = layout.spatial[n], blocks[n]
        if before + after > out * block:
            raise ValueError(
                f"crops[{n}] = {(before, after)} is more than that axis's size of {out * block}"
            )
        axes.append(Axis(out * block - before - after, out, block, block, 1, before, after))
    spatial = *(axis.size for axis in axes), *layout.spatial[len(axes) :]
    result = ArraySpec(layout.shape(spatial, batch), x.dtype)

    def plan(planner: Planner) -> None:
        (x,), (y,) = planner.inputs, planner.results
        geometry = _geometry(planner, replace(layout, batch=batch), tuple(axes))
        gather, items = tilings.gathering(planner, geometry, x)
        planner.launch(kernels.batch_to_space, items, x, y, gather, geometry.outputs)

    return Operation((result,), plan, layout.orders, layout.channel_axis)
