"""Filters with the signatures of `scipy.ndimage`. docs/filters.md describes the arguments."""

from __future__ import annotations

import warnings
from collections.abc import Sequence

import numpy as np
from numpy.typing import DTypeLike

from . import checks
from .checks import ArrayLike, Lengths
from .ops.filters import Filter
from .runtime.calls import run, spec_of
from .runtime.devices import to_numpy

__all__ = [
    "maximum_filter", "maximum_filter1d", "minimum_filter", "minimum_filter1d", "uniform_filter",
    "uniform_filter1d",
]  # fmt: skip

Modes = str | Sequence[str]


def maximum_filter(
    input: ArrayLike,
    size: Lengths | None = None,
    footprint: ArrayLike = None,
    output: ArrayLike = None,
    mode: Modes = "reflect",
    cval: float = 0.0,
    origin: Lengths = 0,
    *,
    axes: Lengths | None = None,
) -> ArrayLike:
    """The maximum of the box of `size`, or of the `footprint`, around each element."""
    cells, dtype = _cells(size, footprint), _dtype(output)
    return _run(Filter("max", size, cells, dtype, mode, cval, origin, axes), input, output)


def minimum_filter(
    input: ArrayLike,
    size: Lengths | None = None,
    footprint: ArrayLike = None,
    output: ArrayLike = None,
    mode: Modes = "reflect",
    cval: float = 0.0,
    origin: Lengths = 0,
    *,
    axes: Lengths | None = None,
) -> ArrayLike:
    """The minimum of the box of `size`, or of the `footprint`, around each element."""
    cells, dtype = _cells(size, footprint), _dtype(output)
    return _run(Filter("min", size, cells, dtype, mode, cval, origin, axes), input, output)


def uniform_filter(
    input: ArrayLike,
    size: Lengths = 3,
    output: ArrayLike = None,
    mode: Modes = "reflect",
    cval: float = 0.0,
    origin: Lengths = 0,
    *,
    axes: Lengths | None = None,
) -> ArrayLike:
    """The mean of the box of `size` around each element. That of integers is exact."""
    return _run(Filter("mean", size, None, _dtype(output), mode, cval, origin, axes), input, output)


def maximum_filter1d(
    input: ArrayLike,
    size: int,
    axis: int = -1,
    output: ArrayLike = None,
    mode: str = "reflect",
    cval: float = 0.0,
    origin: int = 0,
) -> ArrayLike:
    """`maximum_filter` along one axis."""
    options = _dtype(output), mode, cval, origin, axis
    return _run(Filter("max", size, None, *options, is_1d=True), input, output)


def minimum_filter1d(
    input: ArrayLike,
    size: int,
    axis: int = -1,
    output: ArrayLike = None,
    mode: str = "reflect",
    cval: float = 0.0,
    origin: int = 0,
) -> ArrayLike:
    """`minimum_filter` along one axis."""
    options = _dtype(output), mode, cval, origin, axis
    return _run(Filter("min", size, None, *options, is_1d=True), input, output)


def uniform_filter1d(
    input: ArrayLike,
    size: int,
    axis: int = -1,
    output: ArrayLike = None,
    mode: str = "reflect",
    cval: float = 0.0,
    origin: int = 0,
) -> ArrayLike:
    """`uniform_filter` along one axis."""
    options = _dtype(output), mode, cval, origin, axis
    return _run(Filter("mean", size, None, *options, is_1d=True), input, output)


def _is_array(output: object) -> bool:
    return isinstance(getattr(output, "shape", None), tuple) and not isinstance(output, np.dtype)


def _dtype(output: ArrayLike) -> DTypeLike | None:
    return spec_of(output, "output").dtype if _is_array(output) else output


def _run(operator: Filter, input: ArrayLike, output: ArrayLike) -> ArrayLike:
    return run(operator, {"input": input}, output if _is_array(output) else None)


def _cells(size: object, footprint: ArrayLike) -> np.ndarray | None:
    if footprint is None:
        if size is None:
            raise TypeError("size or footprint must be given")
        return None
    if size is not None:
        warnings.warn("size is ignored, since footprint is given", stacklevel=3)
    checks.dtype("footprint", spec_of(footprint, "footprint").dtype, checks.ORDERED, "a filter")
    return to_numpy(footprint) != 0
