"""Arrays that are known only through DLPack, on the CPU or a CUDA device.

NumPy's reader takes neither CUDA memory nor bfloat16, so the capsule is read here.
"""

from __future__ import annotations

import ctypes
from contextlib import suppress
from typing import Any

import numpy as np

from .base import Array, Hold, Order, Shape, dense_strides
from .cpu import NumpyArray, cpu
from .cuda import gpu
from .cuda.arrays import NumbaArray, refuse_mask
from .host_memory import empty

# The numbers of dlpack.h.
_CPU, _CUDA, PINNED, _MANAGED = 1, 2, 3, 13
_KINDS = {0: "int", 1: "uint", 2: "float", 4: "bfloat", 5: "complex", 6: "bool"}
_READ_ONLY, _IS_COPY = 1, 2
_DEFAULT_STREAM = 1


class _Tensor(ctypes.Structure):
    _fields_ = (
        ("data", ctypes.c_size_t),
        ("device_type", ctypes.c_int32),
        ("device_id", ctypes.c_int32),
        ("ndim", ctypes.c_int32),
        ("code", ctypes.c_uint8),
        ("bits", ctypes.c_uint8),
        ("lanes", ctypes.c_uint16),
        ("shape", ctypes.POINTER(ctypes.c_int64)),
        ("strides", ctypes.POINTER(ctypes.c_int64)),
        ("byte_offset", ctypes.c_uint64),
    )


class _VersionedTensor(ctypes.Structure):
    _fields_ = (
        ("major", ctypes.c_uint32),
        ("minor", ctypes.c_uint32),
        ("manager", ctypes.c_void_p),
        ("deleter", ctypes.c_void_p),
        ("flags", ctypes.c_uint64),
        ("tensor", _Tensor),
    )


_name_of = ctypes.PYFUNCTYPE(ctypes.c_char_p, ctypes.py_object)(
    ("PyCapsule_GetName", ctypes.pythonapi)
)
_content_of = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)


class DlpackArray(Array):
    """Its results are NumPy's or Numba's arrays. The capsule keeps its memory alive."""

    __slots__ = ("_capsule", "_flags")
    hold = Hold.CALLER

    def __init__(self, array: Any) -> None:
        kind, ordinal = array.__dlpack_device__()
        if kind in (_CPU, PINNED):
            self.device, self.queue = cpu(), None
            self._capsule = _export(array)
        elif kind in (_CUDA, _MANAGED):
            with suppress(AttributeError, KeyError, RuntimeError):  # it cannot name every dtype
                refuse_mask(array.__cuda_array_interface__)
            self.device, self.queue = gpu(ordinal), 0
            # Its library makes this stream wait for the work that computes the array.
            self._capsule = _export(array, stream=_DEFAULT_STREAM)
        else:
            raise TypeError(f"it is on DLPack device type {kind!r}, but must be on the CPU or CUDA")
        tensor, self._flags = _opened(self._capsule)
        self.native, self.address = array, tensor.data + tensor.byte_offset
        self.dtype, self.shape = _dtype_of(tensor), tuple(tensor.shape[: tensor.ndim])
        steps = (tensor.strides or dense_strides(self.shape, 1, None))[: tensor.ndim]
        # CuPy divides a negative stride as an unsigned number, so the product must wrap as in C.
        self.strides = tuple(ctypes.c_int64(step * self.dtype.itemsize).value for step in steps)
        if not tensor.data and self.nbytes:
            raise ValueError(f"it has shape {self.shape}, but no memory")

    @property
    def is_writable(self) -> bool:
        return not self._flags & (_READ_ONLY | _IS_COPY)

    def new(self, shape: Shape, dtype: np.dtype, order: Order | None) -> Array:
        if self.device is cpu():
            return NumpyArray(empty(shape, dtype, order))
        return NumbaArray.empty(self.device, shape, dtype, order, 0)

    def download(self) -> np.ndarray:
        if not self.nbytes:
            return np.empty(self.shape, self.dtype)
        if self.device is cpu():
            return self._outline().copy().view(self.dtype)
        return self.device.download(self)


def _export(array: Any, **keywords: int) -> object:
    try:
        try:
            return array.__dlpack__(max_version=(1, 0), **keywords)
        except TypeError:  # libraries from before DLPack 1.0 take no version
            return array.__dlpack__(**keywords)
    except BufferError as error:
        raise TypeError(f"its library refuses to share it: {error}") from None


def _opened(capsule: object) -> tuple[_Tensor, int]:
    """A capsule's tensor and flags. Before DLPack 1.0, nothing said that one may be written."""
    name = _name_of(capsule)
    if name == b"dltensor":
        return _Tensor.from_address(_content_of(capsule, name)), _READ_ONLY
    versioned = _VersionedTensor.from_address(_content_of(capsule, b"dltensor_versioned"))
    if versioned.major != 1:
        raise TypeError(f"it uses DLPack {versioned.major}, but must use version 0 or 1")
    return versioned.tensor, versioned.flags


def _dtype_of(tensor: _Tensor) -> np.dtype:
    if tensor.code not in _KINDS or tensor.lanes != 1:
        raise TypeError(f"NumPy has no dtype for DLPack's type {tensor.code} x {tensor.lanes}")
    name = f"{_KINDS[tensor.code]}{tensor.bits}"
    if name == "bfloat16":
        import ml_dtypes

        return np.dtype(ml_dtypes.bfloat16)
    return np.dtype("bool" if name == "bool8" else name)
