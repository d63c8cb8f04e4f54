"""PyTorch's tensors, on the CPU or a CUDA device."""

from __future__ import annotations

import functools
from typing import Any

import numpy as np
import torch
from torch._C import DispatchKey, DispatchKeySet
from torch.autograd import forward_ad

from .base import Array, Order, Shape, dense_strides
from .cpu import cpu
from .cuda import gpu


@functools.cache
def numpy_dtype(dtype: torch.dtype) -> np.dtype:
    if dtype == torch.bfloat16:
        import ml_dtypes

        return np.dtype(ml_dtypes.bfloat16)
    return np.dtype(str(dtype).removeprefix("torch."))


@functools.cache
def torch_dtype(dtype: np.dtype) -> torch.dtype:
    return getattr(torch, dtype.name)


def _plain_keys(backend: str) -> tuple[int, int]:
    """The dispatch keys of an ordinary tensor, and of one that was made in inference mode."""
    dense, autocast, autograd, views = (
        DispatchKeySet(getattr(DispatchKey, name))
        for name in (backend, f"Autocast{backend}", f"Autograd{backend}", "ADInplaceOrView")
    )
    return (dense | autocast | autograd | views).raw_repr(), (dense | autocast).raw_repr()


_PLAIN_KEYS = {*_plain_keys("CPU"), *_plain_keys("CUDA")}
_PRE_DISPATCH = DispatchKey.PreDispatch


def is_plain(tensor: torch.Tensor) -> bool:
    """Whether a tensor's memory holds its values.

    Each kind for which it does not, such as a zero, fake or batched tensor, has a dispatch key to
    make up for that. Listing the harmless keys also keeps out the kinds that torch has yet to add.
    """
    return torch._C._dispatch_keys(tensor).raw_repr() in _PLAIN_KEYS


def is_observed() -> bool:
    """Whether a tracer, a transform or a dispatch mode expects to see each operation."""
    return bool(
        torch._C._is_tracing()
        or torch._C._len_torch_dispatch_stack()
        or torch._C._are_functorch_transforms_active()
        or torch._C._dispatch_tls_is_dispatch_key_included(_PRE_DISPATCH)
    )


def _why_not_plain(tensor: torch.Tensor) -> str:
    if not (tensor.is_cpu or tensor.is_cuda):
        return f"the tensor is on {tensor.device}, but must be on the CPU or CUDA"
    if tensor.layout is not torch.strided or tensor.is_nested or tensor.is_quantized:
        return "the tensor is sparse, nested or quantized, but must be a plain one"
    if tensor.is_conj() or tensor.is_neg():
        return "the tensor has a lazy sign: call resolve_conj() and resolve_neg()"
    if tensor._is_zerotensor():
        return "the tensor stands for zeros, and has no memory: clone() it"
    return (
        f"the {type(tensor).__name__} is fake, or wraps or annotates another: use "
        f"numba_pool.torch, or pass a plain one (it has {torch._C._dispatch_keys(tensor)})"
    )


def _has_tangent(tensor: torch.Tensor) -> bool:
    return torch._C._is_fwd_grad_enabled() and forward_ad.unpack_dual(tensor).tangent is not None


def _check(tensor: torch.Tensor) -> None:
    """Kernels work on addresses, behind torch's back. Refuse wherever that would lose something."""
    if is_observed():
        raise TypeError(
            "a tracer, transform or dispatch mode of torch is active, and would miss this call: "
            "use numba_pool.torch"
        )
    if not is_plain(tensor):
        raise TypeError(_why_not_plain(tensor))
    if tensor.requires_grad and torch.is_grad_enabled():
        raise TypeError("the tensor requires grad: use numba_pool.torch, or detach() it")
    if forward_ad._current_level >= 0 and _has_tangent(tensor):
        raise TypeError("the tensor has a tangent: use numba_pool.torch, or detach() it")


@functools.lru_cache(maxsize=4096)
def _in_bytes(shape: Shape, strides: Shape, itemsize: int) -> tuple[Shape, int]:
    """The strides, and how far the elements reach past the first one's address."""
    last = sum((length - 1) * stride for length, stride in zip(shape, strides, strict=True))
    return tuple(n * itemsize for n in strides), 0 if 0 in shape else (last + 1) * itemsize


class TorchMemory(Array):
    """A plain tensor's memory, for a caller that has seen to derivatives and tracers."""

    __slots__ = ()

    def __init__(self, tensor: Any) -> None:
        if tensor.is_cuda:
            ordinal = tensor.get_device()
            self.device, self.queue = gpu(ordinal), torch._C._cuda_getCurrentRawStream(ordinal)
        else:
            self.device, self.queue = cpu(), None
        self.native, self.address = tensor, tensor.data_ptr()
        self.dtype, self.shape = numpy_dtype(tensor.dtype), tuple(tensor.shape)
        self.strides, reach = _in_bytes(self.shape, tensor.stride(), self.dtype.itemsize)
        # Sharding and offloading free a storage by resizing it, and leave its tensors' shapes.
        storage = tensor.untyped_storage()
        start, size = storage.data_ptr(), storage.nbytes()
        if reach and not (start and self.address + reach <= start + size):
            raise ValueError(
                f"its storage was freed or shrunk: {size} bytes cannot hold shape {self.shape}"
            )

    def new(self, shape: Shape, dtype: np.dtype, order: Order | None) -> Array:
        strides = dense_strides(shape, 1, order)
        return type(self)(self.native.new_empty_strided(shape, strides, dtype=torch_dtype(dtype)))

    def download(self) -> np.ndarray:
        elements = self.native.detach().cpu().reshape(-1)
        return elements.view(torch.uint8).numpy().view(self.dtype).reshape(self.shape)


class TorchArray(TorchMemory):
    """A tensor that a user gave to a core function."""

    __slots__ = ()
    needs_layout = True

    def __init__(self, tensor: Any) -> None:
        _check(tensor)
        super().__init__(tensor)

    def mark_written(self) -> None:
        if not self.native.is_inference():
            torch.autograd.graph.increment_version(self.native)
