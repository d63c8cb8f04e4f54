"""PyTorch's tensors, on the CPU or a CUDA device."""

from __future__ import annotations

import functools
from typing import Any

import numpy as np
import torch

from .base import Array, Order, Shape, dense_strides
from .cpu import cpu
from .cuda import gpu


@functools.cache
def numpy_dtype(dtype: torch.dtype) -> np.dtype:
    if dtype == torch.bfloat16:
        import ml_dtypes

        return np.dtype(ml_dtypes.bfloat16)
    return torch.empty(0, dtype=dtype, device="cpu").numpy().dtype


@functools.cache
def torch_dtype(dtype: np.dtype) -> torch.dtype:
    return getattr(torch, dtype.name)


class TorchArray(Array):
    __slots__ = ()
    needs_layout = True

    def __init__(self, tensor: Any) -> None:
        if tensor.requires_grad and torch.is_grad_enabled():
            raise TypeError("the tensor requires grad: use numba_pool.torch, or detach() it")
        if tensor.is_cuda:
            ordinal = tensor.get_device()
            self.device, self.queue = gpu(ordinal), torch._C._cuda_getCurrentRawStream(ordinal)
        elif tensor.is_cpu:
            self.device, self.queue = cpu(), None
        else:
            raise TypeError(f"the tensor is on {tensor.device}, but must be on the CPU or CUDA")
        if tensor.layout is not torch.strided or tensor.is_nested or tensor.is_quantized:
            raise TypeError("the tensor is sparse, nested or quantized, but must be a plain one")
        if tensor.is_conj() or tensor.is_neg():
            raise TypeError("the tensor has a lazy sign: call resolve_conj() and resolve_neg()")
        self.native, self.address = tensor, tensor.data_ptr()
        self.dtype, self.shape = numpy_dtype(tensor.dtype), tuple(tensor.shape)
        itemsize = self.dtype.itemsize
        self.strides = tuple([stride * itemsize for stride in tensor.stride()])

    def new(self, shape: Shape, dtype: np.dtype, order: Order | None) -> Array:
        strides = dense_strides(shape, 1, order)
        return TorchArray(self.native.new_empty_strided(shape, strides, dtype=torch_dtype(dtype)))

    def download(self) -> np.ndarray:
        elements = self.native.detach().cpu().reshape(-1)
        return elements.view(torch.uint8).numpy().view(self.dtype).reshape(self.shape)

    def mark_written(self) -> None:
        if not self.native.is_inference():
            torch.autograd.graph.increment_version(self.native)
