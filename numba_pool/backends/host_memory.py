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
_LARGE_BYTES = 32 << 20  # below this, the C library recycles a lone block itself


def advise(address: int, size: int, name: str) -> None:
    """`madvise` for the whole pages within some memory, if this Python knows the named advice."""
    if (advice := getattr(mmap, name, None)) is None:
        return
    start = address + -address % mmap.PAGESIZE
    length = (address + size - start) // mmap.PAGESIZE * mmap.PAGESIZE
    ctypes.CDLL(None).madvise(ctypes.c_void_p(start), ctypes.c_size_t(length), advice)


class Recycler:
    """Keeps the last few dropped blocks of some sizes. A loop tends to ask for those again."""

    def __init__(self, sizes: range, count: int) -> None:
        self.sizes = sizes
        self._spares: collections.deque[np.ndarray] = collections.deque(maxlen=count)

    def take(self, size: int) -> np.ndarray:
        if size not in self.sizes:
            return np.empty(size, np.uint8)
        spare = self._spare(size)
        return np.asarray(_Loan(np.empty(size, np.uint8) if spare is None else spare, self))

    def _spare(self, size: int) -> np.ndarray | None:
        """If none has the size, all are freed."""
        others: list[np.ndarray] = []
        with contextlib.suppress(IndexError):
            while (memory := self._spares.pop()).size != size:
                others.insert(0, memory)
            self._spares.extend(others)
            return memory
        return None

    def give_back(self, memory: np.ndarray) -> None:
        if memory.size >= _LARGE_BYTES:
            advise(memory.ctypes.data, memory.size, "MADV_FREE")  # the system may take it
        self._spares.append(memory)


class _Loan:
    """Every view of an array keeps its loan alive. When the last is gone, the memory is spare."""

    def __init__(self, memory: np.ndarray, owner: Recycler) -> None:
        self.__array_interface__ = memory.__array_interface__
        weakref.finalize(self, owner.give_back, memory).atexit = False


RESULTS = Recycler(range(_LARGE_BYTES, 256 << 20), 2)
# The C library gives even smaller blocks back to the system, if several are dropped together.
SCRATCH = Recycler(range(2 << 20, 256 << 20), 6)


def empty(
    shape: Shape, dtype: np.dtype, order: Order | None, source: Recycler = RESULTS
) -> np.ndarray:
    """Large arrays start on a cache line, or every vector would straddle two."""
    size = math.prod(shape) * dtype.itemsize
    if order is None and size < _SMALL_BYTES:
        return np.empty(shape, dtype)
    memory = source.take(size + CACHE_LINE)
    offset, strides = -memory.ctypes.data % CACHE_LINE, dense_strides(shape, dtype.itemsize, order)
    return np.ndarray(shape, dtype, memory, offset, strides)
