"""The back ends, and how an array finds its own. Nothing here knows an operator."""

from __future__ import annotations

import sys
from collections.abc import Callable
from typing import Any

import numpy as np

from .array_likes import from_host
from .base import Array, CompilerError, Device, DeviceUnavailableError, Event
from .cpu import NumpyArray, cpu
from .cuda import gpu, gpu_count
from .cuda.arrays import CupyArray, NumbaArray, is_numbas
from .dlpack import DlpackArray
from .sycl import runtime, sycl_devices

__all__ = [
    "FINDERS", "WRAPPERS", "Array", "CompilerError", "Device", "DeviceUnavailableError", "Event",
    "wrap",
]  # fmt: skip

runtime.prepare()

FINDERS: dict[str, Callable[[], list[Any]]] = {
    "cpu": lambda: [cpu()],
    "sycl": sycl_devices,
    "cuda": lambda: [gpu(ordinal) for ordinal in range(gpu_count())],
}
"""For each back end: a function that lists its devices, or raises DeviceUnavailableError."""

WRAPPERS: dict[type, Callable[[Any], Array]] = {np.ndarray: NumpyArray}
"""By the types that have been met, and whose every instance is an array."""


def _wrapper_for(thing: Any) -> Callable[[Any], Array]:
    # A library that has not been imported has made no arrays.
    if isinstance(thing, getattr(sys.modules.get("torch"), "Tensor", ())):
        from .tensors import TorchArray

        return TorchArray
    if isinstance(thing, getattr(sys.modules.get("cupy"), "ndarray", ())):
        return CupyArray
    if isinstance(thing, getattr(sys.modules.get("jax"), "Array", ())):
        from .jax_arrays import JaxArray

        return JaxArray
    if hasattr(thing, "__sycl_usm_array_interface__"):
        from .sycl.device import UsmArray

        return UsmArray
    # Unlike the CUDA interface, DLPack always orders our work after the library's.
    if hasattr(thing, "__dlpack_device__") and not (
        isinstance(thing, np.ndarray) or is_numbas(thing)
    ):
        return DlpackArray
    return NumbaArray if hasattr(thing, "__cuda_array_interface__") else from_host


def wrap(thing: Any, name: str) -> Array:
    """See an argument as an array, without copying it if it is one."""
    wrapper = WRAPPERS.get(type(thing))
    if wrapper is None:
        wrapper = _wrapper_for(thing)
        if wrapper not in (from_host, NumbaArray, DlpackArray) or is_numbas(thing):
            WRAPPERS[type(thing)] = wrapper
    try:
        return wrapper(thing)
    except (TypeError, ValueError) as error:
        kind = TypeError if isinstance(error, TypeError) else ValueError
        raise kind(f"{name} cannot be used as an array: {error}") from None
