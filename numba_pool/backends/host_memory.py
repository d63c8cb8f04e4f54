"""Memory for results on the host, where page faults can take longer than the kernel."""

from __future__ import annotations

import collections
import contextlib
import ctypes
import math
import mmap
import weakref

import numpy as np

from ..lang.form.target import CACHE_LINE
from .base import Order, Shape, dense_strides

_SMALL_BYTES = 1 << 16
_RECYCLED_BYTES = range(32 << 20, 256 << 20)  # below this, the C library recycles memory itself

_spare: collections.deque[np.ndarray] = collections.deque(maxlen=2)


def advise(address: int, size: int, name: str) -> None:
    """`madvise` for the whole pages within some memory, if this Python knows the named advice."""
    if (advice := getattr(mmap, name, None)) is None:
        return
    start = address + -address % mmap.PAGESIZE
    length = (address + size - start) // mmap.PAGESIZE * mmap.PAGESIZE
    ctypes.CDLL(None).madvise(ctypes.c_void_p(start), ctypes.c_size_t(length), advice)


def empty(shape: Shape, dtype: np.dtype, order: Order | None) -> np.ndarray:
    """Large arrays start on a cache line, or every vector would straddle two."""
    size = math.prod(shape) * dtype.itemsize
    if order is None and size < _SMALL_BYTES:
        return np.empty(shape, dtype)
    size += CACHE_LINE
    memory = _recycled(size) if size in _RECYCLED_BYTES else np.empty(size, np.uint8)
    offset, strides = -memory.ctypes.data % CACHE_LINE, dense_strides(shape, dtype.itemsize, order)
    return np.ndarray(shape, dtype, memory, offset, strides)


class _Loan:
    """Every view of a result keeps its loan alive. When the last is gone, the memory is spare."""

    def __init__(self, memory: np.ndarray) -> None:
        self.__array_interface__ = memory.__array_interface__
        weakref.finalize(self, _give_back, memory).atexit = False


def _take_spare(size: int) -> np.ndarray | None:
    """A loop tends to ask for a size that it has just dropped. Spares of another size are freed."""
    with contextlib.suppress(IndexError):
        while True:
            if (memory := _spare.pop()).size == size:
                return memory
    return None


def _recycled(size: int) -> np.ndarray:
    spare = _take_spare(size)
    return np.asarray(_Loan(np.empty(size, np.uint8) if spare is None else spare))


def _give_back(memory: np.ndarray) -> None:
    advise(memory.ctypes.data, memory.size, "MADV_FREE")  # the system may take it if it must
    _spare.append(memory)
