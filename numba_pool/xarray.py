"""Shrinking an `xarray.DataArray`, with its coordinates. xarray itself is never imported."""

from __future__ import annotations

import sys
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import replace

import numpy as np

from . import checks
from .checks import ArrayLike
from .geometry.levels import Level
from .ops.volumes import Shrink
from .runtime.calls import run
from .runtime.steps import Steps

_NOT_A_TIME = int(np.iinfo(np.int64).min)


def is_labelled(thing: object) -> bool:
    return isinstance(thing, getattr(sys.modules.get("xarray"), "DataArray", ()))


def shrunk(operator: Shrink, volume: ArrayLike, out: ArrayLike, then: Steps) -> ArrayLike:
    factors, dims = operator.factors, volume.dims
    if checks.is_sequence(factors):
        factors = [_by_axis("factors", entry, dims, [1] * len(dims)) for entry in factors]
    is_loaded = volume.chunks or volume._in_memory  # otherwise it is refused, with advice
    data = volume.data if is_loaded else volume
    operator = replace(
        operator,
        factors=_by_axis("factors", factors, dims, [1] * len(dims)),
        chunks=_by_axis("chunks", operator.chunks, dims, getattr(data, "chunksize", volume.shape)),
    )
    results = run(operator, {"volume": data}, out.data if is_labelled(out) else out, then)
    levels = Level.chain(volume.shape, operator.factors_of_levels(len(dims)))
    arrays = results if operator.is_pyramid else [results]
    labelled = [_like(volume, *both) for both in zip(arrays, levels, strict=True)]
    return labelled if operator.is_pyramid else labelled[0]


def _like(volume: ArrayLike, data: ArrayLike, level: Level) -> ArrayLike:
    labels = _coordinates(volume, level), volume.dims, volume.name, dict(volume.attrs)
    result = sys.modules["xarray"].DataArray(data, *labels)
    if volume.chunks and any(coordinate.chunks for coordinate in result.coords.values()):
        return result.chunk(dict(zip(volume.dims, data.chunks, strict=True)))
    return result


def _by_axis(name: str, given: object, dims: Sequence[Hashable], usual: Sequence[int]) -> object:
    if not isinstance(given, Mapping):
        return given
    for dim in (dim for dim in given if dim not in dims):
        raise ValueError(f"{name} names the dimension {dim!r}, but volume has only {dims}")
    return tuple(given.get(dim, number) for dim, number in zip(dims, usual, strict=True))


def _coordinates(volume: ArrayLike, level: Level) -> dict[Hashable, object]:
    totals = dict(
        zip(volume.dims, map(min, level.totals, np.maximum(volume.shape, 1)), strict=True)
    )
    coordinates: dict[Hashable, object] = {}
    for name, coordinate in volume.coords.items():
        factors = [int(totals[dim]) for dim in coordinate.dims]
        if set(factors) <= {1}:
            coordinates[name] = coordinate.variable
        else:
            coordinates[name] = (
                coordinate.dims,
                _centres(coordinate.data, factors),
                coordinate.attrs,
            )
    return coordinates


def _centres(values: ArrayLike, factors: list[int]) -> ArrayLike:
    """The mean of each block's own coordinates. Of names and the like, it is the middle one."""

    def means(numbers: ArrayLike, nodata: int | None = None, dtype: str | None = None) -> ArrayLike:
        return run(Shrink(factors, None, False, "mean", nodata, dtype, None), {"volume": numbers})

    kind = values.dtype.kind if isinstance(values.dtype, np.dtype) else "O"
    if kind in "mM":  # in a coarse unit, such as seconds, a centre is rounded
        return means(values.view(np.int64), _NOT_A_TIME).view(values.dtype)
    if kind in "iuf":
        return means(values, dtype=None if kind == "f" else "f8")
    for axis, (size, factor) in enumerate(zip(values.shape, factors, strict=True)):
        firsts = np.arange(0, size, factor)
        values = values[
            (slice(None),) * axis + ((firsts + np.minimum(firsts + factor, size) - 1) // 2,)
        ]
    return values
