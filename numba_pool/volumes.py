"""Shrinking bare volumes. docs/volumes.md describes the arguments."""

from __future__ import annotations

from collections.abc import Hashable, Mapping, Sequence

from numpy.typing import DTypeLike

from . import xarray
from .checks import ArrayLike, Lengths
from .ops.volumes import Shrink
from .runtime.calls import run
from .runtime.steps import Steps

Factors = Lengths | Mapping[Hashable, int]


def downsample(
    volume: ArrayLike,
    factors: Factors,
    method: str = "mean",
    *,
    nodata: float | None = None,
    dtype: DTypeLike | None = None,
    chunks: Factors | str | None = None,
    out: ArrayLike = None,
    then: Steps = None,
) -> ArrayLike:
    """Reduce each block of `factors` voxels to one. A ragged block uses only its real voxels."""
    return _run(Shrink(factors, None, False, method, nodata, dtype, chunks), volume, out, then)


def pyramid(
    volume: ArrayLike,
    factors: Factors | Sequence[Factors],
    levels: int | None = None,
    method: str = "mean",
    *,
    nodata: float | None = None,
    dtype: DTypeLike | None = None,
    chunks: Factors | str | None = None,
    then: Steps = None,
) -> ArrayLike:
    """A list of ever smaller arrays, each by `factors`, or by its own entry of them."""
    return _run(Shrink(factors, levels, True, method, nodata, dtype, chunks), volume, None, then)


def _run(operator: Shrink, volume: ArrayLike, out: ArrayLike, then: Steps) -> ArrayLike:
    if xarray.is_labelled(volume):
        return xarray.shrunk(operator, volume, out, then)
    return run(operator, {"volume": volume}, out, then)
