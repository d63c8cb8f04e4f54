"""Copying between arrays of any strides, on their own device."""

from __future__ import annotations

import functools
import math
from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np

from ..backends.base import Array, Device, Order, Shape
from ..kernels.tuned.copying import strided_copy, transposing_copy
from ..lang.machine import Const, Extent
from .planner import ArraySpec, Planner

_MOST_LANES = 16  # along a side of a transposed block


def is_usable(array: Array, order: Order) -> bool:
    """Whether a kernel can take an array as it is."""
    is_aligned = array.address % math.gcd(array.dtype.itemsize, 8) == 0
    return array.dtype.isnative and is_aligned and array.is_dense(order)


def usable(array: Array, order: Order) -> Array:
    """An array, or else a copy of it that a kernel can take."""
    return array if is_usable(array, order) else copied(array, order)


def copied(array: Array, order: Order | None) -> Array:
    copy = array.new(array.shape, ArraySpec((), array.dtype).dtype, order)
    copy_into(copy, array)
    return copy


def copy_into(target: Array, source: Array) -> None:
    """The two have the same device and shape."""
    if isinstance(target.native, np.ndarray) and isinstance(source.native, np.ndarray):
        np.copyto(target.native, source.native)
    elif source.nbytes:
        itemsize = source.dtype.itemsize
        word = math.gcd(
            8, itemsize, source.address, target.address, *source.strides, *target.strides
        )
        strides = [tuple(n // word for n in (*array.strides, word)) for array in (source, target)]
        shape, is_aligned = (
            (*source.shape, itemsize // word),
            (source.address | target.address) % 16 == 0,
        )
        launches = _launches(source.device, shape, word, *strides, is_aligned)
        source.device.run(launches, [source, target], True)


class _Axis(NamedTuple):
    length: int
    source: int  # strides, in words
    target: int


def _merged(axes: Iterable[_Axis]) -> list[_Axis]:
    """In the order of writing. Neighbours that are contiguous in both arrays become one."""
    merged = [_Axis(1, 0, 0)]
    for axis in sorted(axes, key=lambda axis: -abs(axis.target)):
        last = merged[-1]
        if last[1:] == (axis.source * axis.length, axis.target * axis.length):
            merged[-1] = axis._replace(length=last.length * axis.length)
        elif axis.length > 1:
            merged.append(axis)
    return merged


@functools.lru_cache(maxsize=256)
def _launches(
    device: Device, shape: Shape, word: int, source: Shape, target: Shape, is_aligned: bool
) -> list[Any]:
    axes = _merged(map(_Axis, shape, source, target))
    extents = [sum((axis.length - 1) * abs(axis[n]) for axis in axes) + 1 for n in (1, 2)]
    specs = [ArraySpec((extent,), f"u{word}") for extent in extents]
    planner = Planner(device, specs, is_aligned=is_aligned)
    x, y = planner.buffer(0), planner.buffer(1)
    across = [axis for axis in axes[:-1] if axis.source == 1]
    if across and axes[-1].target == 1 and planner.specializes:
        rows, columns = (
            min(most // word, _MOST_LANES, 1 << axis.length.bit_length() - 1)
            for most, axis in zip(
                planner.profile.transposed_bytes, (axes[-1], across[0]), strict=True
            )
        )
        axes.remove(across[0])
        lengths, *strides = zip(*axes, across[0], strict=True)
        counts = *lengths[:-2], -(-lengths[-2] // rows), -(-lengths[-1] // columns)
        pitches = *strides[0][:-1], *strides[1][:-2], strides[1][-1]
        granule = planner.granule(columns, rows, *lengths[-2:], *pitches)
        blocks = lengths[-2:], (Const(rows), Const(columns)), granule
        grid = tuple(map(Extent.of, counts[1:]))
        planner.launch(transposing_copy, math.prod(counts), x, y, grid, *strides, *blocks)
    else:
        lengths, *strides = zip(*axes, strict=True)
        grid = tuple(map(Extent.of, lengths[1:]))
        planner.launch(strided_copy, math.prod(lengths), x, y, grid, *strides)
    return planner.bind()
