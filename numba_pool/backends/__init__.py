"""The back ends, and how an array finds its own. Nothing here knows an operator."""

from __future__ import annotations

import sys
from collections.abc import Callable
from typing import Any

import numpy as np

from .base import Array, CompilerError, Device, DeviceUnavailableError, Event
from .cpu import NumpyArray, cpu
from .cuda import gpu, gpu_count
from .cuda.arrays import CupyArray, NumbaArray
from .sycl import runtime, sycl_devices

__all__ = ["FINDERS", "Array", "CompilerError", "Device", "DeviceUnavailableError", "Event", "wrap"]

runtime.prepare()

FINDERS: dict[str, Callable[[], list[Any]]] = {
    "cpu": lambda: [cpu()],
    "sycl": sycl_devices,
    "cuda": lambda: [gpu(ordinal) for ordinal in range(gpu_count())],
}
"""For each back end: a function that lists its devices, or raises DeviceUnavailableError."""

_wrappers: dict[type, Callable[[Any], Array]] = {np.ndarray: NumpyArray}


def _from_host(thing: Any) -> Array:
    if isinstance(thing, np.ma.MaskedArray):
        raise TypeError("it is a masked array, whose mask would be lost: use filled() first")
    if hasattr(thing, "chunks") and not hasattr(thing, "dims"):
        raise TypeError(
            f"a {type(thing).__module__}.{type(thing).__name__} would be loaded whole: wrap it "
            "with dask.array.from_array, or load it yourself with [...]"
        )
    if getattr(thing, "chunks", None):
        raise TypeError("it holds a lazy array, which would be loaded whole: pass its .data")
    return NumpyArray(np.asarray(thing))


def _wrapper_for(thing: Any) -> Callable[[Any], Array]:
    # A library that has not been imported has made no arrays.
    if isinstance(thing, getattr(sys.modules.get("torch"), "Tensor", ())):
        from .tensors import TorchArray

        return TorchArray
    if isinstance(thing, getattr(sys.modules.get("cupy"), "ndarray", ())):
        return CupyArray
    if hasattr(thing, "__sycl_usm_array_interface__"):
        from .sycl.device import UsmArray

        return UsmArray
    return NumbaArray if hasattr(thing, "__cuda_array_interface__") else _from_host


def wrap(thing: Any, name: str) -> Array:
    """See an argument as an array, without copying it if it is one."""
    wrapper = _wrappers.get(type(thing)) or _wrapper_for(thing)
    if wrapper not in (_from_host, NumbaArray):  # those depend on the object, not just its type
        _wrappers[type(thing)] = wrapper
    try:
        return wrapper(thing)
    except (TypeError, ValueError) as error:
        kind = TypeError if isinstance(error, TypeError) else ValueError
        raise kind(f"{name} cannot be used as an array: {error}") from None
