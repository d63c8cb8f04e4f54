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
from .runtime.steps import Step, Steps, steps_of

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
    levels = list(Level.chain(volume.shape, operator.factors_of_levels(len(dims))))
    _check_indexes(volume, levels[-1])
    steps = [_aligned(step, dims) for step in steps_of([] if then is None else then)]
    results = run(operator, {"volume": data}, out.data if is_labelled(out) else out, steps)
    arrays = results if operator.is_pyramid else [results]
    labelled = [_like(volume, *both) for both in zip(arrays, levels, strict=True)]
    return labelled if operator.is_pyramid else labelled[0]


def _aligned(step: Step, dims: Sequence[Hashable]) -> Step:
    """An operand with the volume's dimensions is matched by their names."""
    if is_labelled(step.operand) and set(step.operand.dims) == set(dims):
        return replace(step, operand=step.operand.transpose(*dims).data)
    return step


def _like(volume: ArrayLike, data: ArrayLike, level: Level) -> ArrayLike:
    totals = {
        dim: min(total, max(size, 1))
        for dim, total, size in zip(volume.dims, level.totals, volume.shape, strict=True)
    }
    changed = {
        name: it for name, it in volume.coords.items() if any(totals[dim] > 1 for dim in it.dims)
    }
    kept = volume.coords.to_dataset().drop_vars(list(changed)).coords  # with their indexes
    result = sys.modules["xarray"].DataArray(
        data, kept, volume.dims, volume.name, dict(volume.attrs)
    )
    for name, coordinate in changed.items():
        centres = _centres(coordinate.data, [totals[dim] for dim in coordinate.dims])
        result = result.assign_coords({name: (coordinate.dims, centres, coordinate.attrs)})
        if name in volume.xindexes and name not in result.xindexes and coordinate.ndim == 1:
            result = result.set_xindex(name)
    if volume.chunks and any(coordinate.chunks for coordinate in result.coords.values()):
        return result.chunk(dict(zip(volume.dims, data.chunks, strict=True)))
    return result


def _check_indexes(volume: ArrayLike, level: Level) -> None:
    for dim, total in zip(volume.dims, level.totals, strict=True):
        if total > 1 and dim in volume.xindexes and volume.xindexes.is_multi(dim):
            raise ValueError(
                f"the dimension {dim!r} has a MultiIndex, whose blocks have no centres: "
                "unstack it first, or give it the factor 1"
            )


def _by_axis(name: str, given: object, dims: Sequence[Hashable], usual: Sequence[int]) -> object:
    if not isinstance(given, Mapping):
        return given
    for dim in (dim for dim in given if dim not in dims):
        raise ValueError(f"{name} names the dimension {dim!r}, but volume has only {dims}")
    return tuple(given.get(dim, number) for dim, number in zip(dims, usual, strict=True))


def _centres(values: ArrayLike, factors: list[int]) -> ArrayLike:
    """The mean of each block's own coordinates. Of names and the like, it is the middle one."""

    def means(numbers: ArrayLike, nodata: int | None = None, dtype: str | None = None) -> ArrayLike:
        return run(
            Shrink(factors, None, False, "nanmean", nodata, dtype, None), {"volume": numbers}
        )

    if zone := getattr(values.dtype, "tz", None):
        times = _centres(values.tz_convert(None).to_numpy(), factors)
        return sys.modules["pandas"].DatetimeIndex(times, tz="UTC").tz_convert(zone)
    kind = values.dtype.kind if isinstance(values.dtype, np.dtype) else "O"
    if kind in "mM":  # in a coarse unit, such as seconds, a centre is rounded
        return means(values.view(np.int64), _NOT_A_TIME).view(values.dtype)
    if kind in "iuf":
        fits = kind != "f" and (
            not values.size or max(-int(values.min()), int(values.max())) < 1 << 52
        )
        return means(values, dtype="f8" if fits else None)
    for axis, (size, factor) in enumerate(zip(values.shape, factors, strict=True)):
        firsts = np.arange(0, size, factor)
        values = values[
            (slice(None),) * axis + ((firsts + np.minimum(firsts + factor, size) - 1) // 2,)
        ]
    return values
