"""JAX's arrays, on the CPU or a CUDA device."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import jax
import jax.experimental
import numpy as np

from .base import Array, Order, Shape, dense_strides
from .dlpack import PINNED, DlpackArray

_enable_x64 = (jax if hasattr(jax, "enable_x64") else jax.experimental).enable_x64  # moved in 0.8


@contextmanager
def _as_asked() -> Iterator[None]:
    """Otherwise JAX narrows 64-bit types, and inside `jit` it makes tracers, not arrays."""
    with _enable_x64(True), jax.ensure_compile_time_eval():
        yield


class JaxArray(DlpackArray):
    __slots__ = ()

    def __init__(self, array: Any) -> None:
        if isinstance(array, jax.core.Tracer):
            raise TypeError(
                "it is a JAX tracer, which has no data: call outside jit, grad and vmap"
            )
        if not isinstance(array.dtype, np.dtype):
            raise TypeError(f"it has dtype {array.dtype}, which NumPy lacks")
        if array.is_deleted():
            raise ValueError("the JAX array has been deleted or donated")
        if (count := len(array.devices())) > 1:
            raise ValueError(f"it is sharded over {count} devices: jax.device_put it on one")
        if array.__dlpack_device__()[0] == PINNED:
            raise ValueError("it is offloaded to pinned memory: jax.device_put it on a device")
        super().__init__(array)

    @property
    def is_writable(self) -> bool:
        return False

    def new(self, shape: Shape, dtype: np.dtype, order: Order | None) -> Array:
        return _Unpublished(self.native, shape, dtype, order or tuple(range(len(shape))))


class _Unpublished(JaxArray):
    """An array that a kernel may fill, because nobody else has seen it yet.

    It comes from JAX's own allocator, which by default has taken most of a GPU's memory. JAX keeps
    arrays in C order, so the native one has its axes in the order of memory.
    """

    __slots__ = ("_order",)

    def __init__(self, like: jax.Array, shape: Shape, dtype: np.dtype, order: Order) -> None:
        (device,) = like.devices()
        with _as_asked(), jax.default_device(device):
            lengths = [shape[axis] for axis in order]
            array = jax.numpy.empty(lengths, dtype, device=device if like.committed else None)
        super().__init__(array)
        self.shape, self.strides = shape, dense_strides(shape, dtype.itemsize, order)
        self._order = order

    def result(self) -> jax.Array:
        if list(self._order) == sorted(self._order):
            return self.native
        with _as_asked():
            return self.native.transpose(np.argsort(self._order).tolist())
