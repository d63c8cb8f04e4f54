"""CuPy's and Numba's arrays."""

from __future__ import annotations

import sys
import weakref
from typing import TYPE_CHECKING, Any, cast

import numpy as np

from ..base import Array, Device, Hold, Order, Shape, dense_strides
from . import gpu

if TYPE_CHECKING:
    from .device import CudaDevice

# Only the stream of a Numba array can change, and its interface takes as long as a launch.
_known: weakref.WeakKeyDictionary[Any, tuple[Any, ...]] = weakref.WeakKeyDictionary()


class CudaArray(Array):
    __slots__ = ()

    def download(self) -> np.ndarray:
        return self.device.download(self)


class CupyArray(CudaArray):
    __slots__ = ()
    hold = Hold.FOR_GRAPHS

    def __init__(self, array: Any) -> None:
        self.native, self.dtype, self.address = array, array.dtype, array.data.ptr
        self.shape, self.strides = array.shape, array.strides
        ordinal = array.data.device_id
        self.device = gpu(ordinal)
        self.queue = sys.modules["cupy"].cuda.get_current_stream(ordinal).ptr

    @property
    def queue_owner(self) -> object:
        return sys.modules["cupy"].cuda.get_current_stream(self.native.data.device_id)

    def new(self, shape: Shape, dtype: np.dtype, order: Order | None) -> Array:
        ndarray = sys.modules["cupy"].ndarray
        with self.native.device:
            array = ndarray(shape, dtype)
            if order is not None:  # CuPy 13 takes strides only with memory that it is given
                array = ndarray(
                    shape, dtype, array.data, dense_strides(shape, dtype.itemsize, order)
                )
        return CupyArray(array)


class NumbaArray(CudaArray):
    """A Numba device array, or any other object with `__cuda_array_interface__`."""

    __slots__ = ()
    hold = Hold.UNTIL_DONE

    def __init__(self, array: Any) -> None:
        self.native, is_fixed = array, is_numbas(array) and not isinstance(array, np.ndarray)
        known = _known.get(array) if is_fixed else None
        if known and known[0] is array.stream:
            _, self.address, self.dtype, self.shape, self.strides, self.device, self.queue = known
            return
        self._read(array)
        if is_fixed:
            facts = self.address, self.dtype, self.shape, self.strides, self.device, self.queue
            _known[array] = array.stream, *facts

    def _read(self, array: Any) -> None:
        interface = array.__cuda_array_interface__
        refuse_mask(interface)
        self.address = interface["data"][0]
        dtype = getattr(array, "dtype", None)  # the interface cannot name bfloat16
        self.dtype = dtype if isinstance(dtype, np.dtype) else np.dtype(interface["typestr"])
        self.shape = tuple(interface["shape"])
        # Numba's interface calls a broadcast array dense.
        strides = array.strides if is_numbas(array) else interface.get("strides")
        self.strides = tuple(strides or dense_strides(self.shape, self.dtype.itemsize, None))
        if not self.dtype.isnative:
            raise TypeError(f"it has dtype {self.dtype}, but must be in the GPU's byte order")
        if not self.address and self.nbytes:
            raise ValueError(f"it has shape {self.shape}, but no memory")
        # The interface's streams 1 and 2 are the driver's own names for its default streams.
        self.device, self.queue = gpu(gpu(0).ordinal_of(self.address)), interface.get("stream") or 0

    @classmethod
    def empty(
        cls, device: Device, shape: Shape, dtype: np.dtype, order: Order | None, stream: Any
    ) -> Array:
        return cls(cast("CudaDevice", device).empty(shape, dtype, order, stream))

    @property
    def is_writable(self) -> bool:
        return is_numbas(self.native) or not self.native.__cuda_array_interface__["data"][1]

    @property
    def queue_owner(self) -> object:
        return self.native.stream if is_numbas(self.native) else self.native

    def new(self, shape: Shape, dtype: np.dtype, order: Order | None) -> Array:
        # Another library's stream is valid only as long as its array, which a result may outlive.
        stream = self.native.stream if is_numbas(self.native) else 0
        return self.empty(self.device, shape, dtype, order, stream)


def is_numbas(thing: object) -> bool:
    return hasattr(type(thing), "__cuda_ndarray__")


def refuse_mask(interface: dict[str, Any]) -> None:
    if interface.get("mask") is not None:
        raise TypeError("it has a mask, which would be lost: fill the masked elements first")
