"""Copying between arrays of any strides, on their own device."""

from __future__ import annotations

import functools
import math
from typing import Any

import numpy as np

from ..backends.base import Array, Device, Order, Shape
from ..kernels.tuned.copying import strided_copy
from ..lang.machine import Extent
from .planner import ArraySpec, Planner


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
        launches = _launches(source.device, (*source.shape, itemsize // word), word, *strides)
        source.device.run(launches, [source, target], True)


@functools.lru_cache(maxsize=256)
def _launches(device: Device, shape: Shape, word: int, source: Shape, target: Shape) -> list[Any]:
    axes = sorted(range(len(shape)), key=lambda axis: -abs(target[axis]))  # write in order
    shape, source, target = (
        tuple(numbers[axis] for axis in axes) for numbers in (shape, source, target)
    )
    extents = [
        sum((n - 1) * abs(s) for n, s in zip(shape, strides, strict=True)) + 1
        for strides in (source, target)
    ]
    planner = Planner(device, [ArraySpec((extent,), f"u{word}") for extent in extents])
    arguments = (
        planner.buffer(0),
        planner.buffer(1),
        tuple(map(Extent.of, shape[1:])),
        source,
        target,
    )
    planner.launch(strided_copy, math.prod(shape), *arguments)
    return planner.bind()
