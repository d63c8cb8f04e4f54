"""CuPy's and Numba's arrays."""

from __future__ import annotations

import sys
from typing import TYPE_CHECKING, Any

import numpy as np

from ..base import Array, Order, Shape, dense_strides
from . import gpu

if TYPE_CHECKING:
    from .device import CudaDevice


class CudaArray(Array):
    __slots__ = ()
    device: CudaDevice

    def download(self) -> np.ndarray:
        return self.device.download(self)


class CupyArray(CudaArray):
    __slots__ = ()

    def __init__(self, array: Any) -> None:
        self.native, self.dtype, self.address = array, array.dtype, array.data.ptr
        self.shape, self.strides = array.shape, array.strides
        ordinal = array.data.device_id
        self.device = gpu(ordinal)
        self.queue = sys.modules["cupy"].cuda.get_current_stream(ordinal).ptr

    def new(self, shape: Shape, dtype: np.dtype, order: Order | None) -> Array:
        strides = dense_strides(shape, dtype.itemsize, order)
        with self.native.device:
            return CupyArray(sys.modules["cupy"].ndarray(shape, dtype, strides=strides))


class NumbaArray(CudaArray):
    """A Numba device array, or any other object with `__cuda_array_interface__`."""

    __slots__ = ()

    def __init__(self, array: Any) -> None:
        interface = array.__cuda_array_interface__
        self.native, self.address = array, interface["data"][0]
        dtype = getattr(array, "dtype", None)  # the interface cannot name bfloat16
        self.dtype = dtype if isinstance(dtype, np.dtype) else np.dtype(interface["typestr"])
        self.shape = tuple(interface["shape"])
        strides = interface.get("strides") or dense_strides(self.shape, self.dtype.itemsize, None)
        self.strides = tuple(strides)
        self.device, self.queue = gpu(gpu(0).ordinal_of(self.address)), interface.get("stream") or 0

    @property
    def is_writable(self) -> bool:
        return not self.native.__cuda_array_interface__["data"][1]

    def new(self, shape: Shape, dtype: np.dtype, order: Order | None) -> Array:
        stream = getattr(self.native, "stream", None) or self.queue
        return NumbaArray(self.device.empty(shape, dtype, order, stream))
