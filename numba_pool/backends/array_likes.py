"""Lists, frames and whatever else NumPy can make an array of, unless that would do harm."""

from __future__ import annotations

from typing import Any

import numpy as np

from .base import Array
from .cpu import NumpyArray


def from_host(thing: object) -> Array:
    _check(thing)
    return NumpyArray(np.asarray(thing))


def _check(thing: Any, depth: int = 0) -> None:
    if isinstance(thing, (list, tuple)):
        is_nested = thing and not np.isscalar(thing[0])
        for part in thing if is_nested and depth < 32 else ():  # a list may hold itself
            _check(part, depth + 1)
    elif isinstance(thing, np.ma.MaskedArray):
        raise TypeError("it is a masked array, whose mask would be lost: use filled() first")
    elif advice := _how_to_load(thing):
        kind = type(thing)
        raise TypeError(f"a {kind.__module__}.{kind.__name__} would be loaded whole: {advice}")


def _how_to_load(thing: Any) -> str | None:
    """What to pass in place of an array on disk or a lazy one. None if it is in memory."""
    if hasattr(thing, "dims") and hasattr(thing, "load"):  # xarray's
        if thing.chunks:
            return "pass its .data"
        is_loaded = getattr(thing, "_in_memory", True)
        advice = "pass its .chunk().data (for volumes, .chunk()), or load it yourself with load()"
        return None if is_loaded else advice
    if hasattr(thing, "chunks") and hasattr(thing, "compute"):
        return "load it yourself with compute()"
    if _is_handle(thing):
        return "wrap it with dask.array.from_array, or load it yourself with [...]"
    return None


def _is_handle(thing: object) -> bool:
    """Arrays in files, such as HDF5's, Zarr's and netCDF's, share no type or attribute.

    But they can only be sliced. One in memory also has arithmetic, or shows its address.
    """
    kind = type(thing)
    can_be_sliced = hasattr(kind, "__getitem__") and hasattr(thing, "shape")
    signs_of_memory = "__add__", "__array_interface__", "__array_struct__"
    is_in_memory = kind is memoryview or any(hasattr(kind, sign) for sign in signs_of_memory)
    return can_be_sliced and not is_in_memory
