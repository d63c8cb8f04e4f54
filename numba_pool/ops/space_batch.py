"""`space_to_batch` and `batch_to_space`, as TensorFlow defines them for N dimensions."""

from __future__ import annotations

import math
import numbers
import warnings
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import cast

import numpy as np

from .. import checks
from ..checks import ArrayLike, Pairs, Shape
from ..geometry.axes import Axis
from ..geometry.layout import Layout
from ..geometry.pooled import Geometry
from ..kernels import space_batch
from ..kernels.tuned import space_batch as kernels
from ..lang.machine import Const, Extent
from ..runtime.calls import run
from ..runtime.devices import host_values
from ..runtime.operation import Operation, Operator
from ..runtime.planner import ArraySpec, Planner
from ..runtime.steps import Steps
from ..schedule import plain, variants, work_items
from .quantization import Quantization, quantizations, quantized


def space_to_batch(
    x: ArrayLike,
    block_shape: ArrayLike,
    paddings: Pairs | ArrayLike = 0,
    *,
    pad_value: object = 0,
    quant: Quantization | None = None,
    layout: str | None = None,
    out: ArrayLike = None,
    then: Steps = None,
) -> ArrayLike:
    """Pad the first spatial axes, cut them into blocks, and give each offset its own batch."""
    operator = SpaceToBatch(
        host_values(block_shape), host_values(paddings), pad_value, quant, layout
    )
    return run(operator, {"x": x}, out, then)


def batch_to_space(
    x: ArrayLike,
    block_shape: ArrayLike,
    crops: Pairs | ArrayLike = 0,
    *,
    layout: str | None = None,
    out: ArrayLike = None,
    then: Steps = None,
) -> ArrayLike:
    """Undo `space_to_batch`, and crop the result."""
    operator = BatchToSpace(host_values(block_shape), host_values(crops), layout)
    return run(operator, {"x": x}, out, then)


def _blocks(x: ArraySpec, block_shape: object, layout: object) -> tuple[tuple[int, ...], Layout]:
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
    def orders(self) -> tuple[Shape, ...]:
        return (tuple(range(len(self.spatial) + 1)),)

    def shape(self, spatial: Shape, batch: int | None = None) -> Shape:
        return self.batch if batch is None else batch, *spatial


def _geometry(planner: Planner, layout: Layout, axes: tuple[Axis, ...]) -> Geometry:
    geometry, x = layout.geometry(axes, planner.order), planner.inputs[0]
    words = planner.dtype_of(x).itemsize // x.format.storage.itemsize
    return replace(geometry, channels=geometry.channels * words)


def _plain_blocks(geometry: Geometry) -> space_batch.Blocks:
    numbers = zip(*[(a.size, a.window, a.before, a.out) for a in geometry.axes], strict=True)
    return space_batch.Blocks(geometry.batch, geometry.channels, *numbers)


def _pad_element(pad_value: object, dtype: np.dtype, quant: Quantization | None) -> np.ndarray:
    pad_value = checks.unboxed(pad_value)
    if not isinstance(pad_value, (numbers.Number, str, bytes)):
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
            fits = math.isfinite(element[0]) == math.isfinite(cast(float, pad_value))
        else:
            fits = dtype.kind not in "biu" or element.item() == pad_value
    except (TypeError, ValueError, OverflowError):
        fits = False
    if not fits:
        raise ValueError(f"pad_value {checks.show(pad_value)} does not fit dtype {dtype}")
    return element


@dataclass
class SpaceToBatch(Operator):
    block_shape: Sequence[int]
    paddings: Pairs
    pad_value: object
    quant: Quantization | None
    layout: str | None

    def describe(self, x: ArraySpec) -> Operation:
        blocks, layout = _blocks(x, self.block_shape, self.layout)
        quant, _ = quantizations(x.dtype, self.quant)
        element, axes = _pad_element(self.pad_value, x.dtype, quant), []
        for n, (before, after) in enumerate(checks.pairs("paddings", self.paddings, len(blocks))):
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

        def schedule(planner: Planner) -> None:
            (x,) = planner.inputs
            (y,) = planner.results
            geometry = _geometry(planner, layout, tuple(axes))
            words = tuple(element.view(f"u{x.format.storage.itemsize}"))
            if x.size and variants.runs_plainly(planner):
                arguments = _plain_blocks(geometry), words
                return plain.launch(planner, space_batch.space_to_batch, *arguments, as_bits=True)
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
            pool, items = work_items.over_windows(planner, geometry, x, stores_taps=True)
            tap_grid = None
            if not isinstance(pool.axes[0].window, Const):
                tap_grid = tuple(map(Extent.of, [*(axis.window for axis in pool.axes[1:]), items]))
                items *= geometry.taps
            padding = words if len(set(words)) > 1 else words[:1]
            planner.launch(
                kernels.space_to_batch, items, x, y, pool, geometry.outputs, padding, tap_grid
            )

        return Operation((result,), schedule, layout.orders, layout.channel_axis)


@dataclass
class BatchToSpace(Operator):
    block_shape: Sequence[int]
    crops: Pairs
    layout: str | None

    def describe(self, x: ArraySpec) -> Operation:
        blocks, layout = _blocks(x, self.block_shape, self.layout)
        batch, rest = divmod(layout.batch, math.prod(blocks))
        if rest:
            raise ValueError(
                f"block_shape {blocks} has {math.prod(blocks)} cells, "
                f"which does not divide x's batch of {layout.batch}"
            )
        axes = []
        for n, (before, after) in enumerate(checks.pairs("crops", self.crops, len(blocks))):
            out, block = layout.spatial[n], blocks[n]
            if before + after > out * block:
                raise ValueError(
                    f"crops[{n}] = {(before, after)} is more than that axis's size of {out * block}"
                )
            axes.append(Axis(out * block - before - after, out, block, block, 1, before, after))
        spatial = *(axis.size for axis in axes), *layout.spatial[len(axes) :]
        result = ArraySpec(layout.shape(spatial, batch), x.dtype)

        def schedule(planner: Planner) -> None:
            (x,), (y,) = planner.inputs, planner.results
            geometry = _geometry(planner, replace(layout, batch=batch), tuple(axes))
            if variants.runs_plainly(planner):
                blocks = _plain_blocks(geometry)
                return plain.launch(planner, space_batch.batch_to_space, blocks, as_bits=True)
            gather, items = work_items.over_inputs(planner, geometry, x)
            planner.launch(kernels.batch_to_space, items, x, y, gather, geometry.outputs)

        return Operation((result,), schedule, layout.orders, layout.channel_axis)
