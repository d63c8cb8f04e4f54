"""From a traced kernel to PTX and machine code. No GPU is needed."""

from __future__ import annotations

from typing import Any

from llvmlite import ir
from numba.cuda.codegen import CUDA_TRIPLE, JITCUDACodegen
from numba.cuda.cudadrv import nvvm

from ..base import CompilerError
from .target import ENTRY, CudaTarget

Capability = tuple[int, int]


def target_for(capability: Capability) -> CudaTarget:
    return CudaTarget(has_float_maximum=capability >= (8, 0))


def library(module: ir.Module) -> Any:
    """A numba-cuda code library for a kernel."""
    module.triple, module.data_layout = CUDA_TRIPLE, nvvm.NVVM().data_layout
    nvvm.add_ir_version(module)
    nvvm.set_cuda_kernel(module.globals[ENTRY])
    # Kernels ask for each fused multiply-add, so that all variants round alike.
    options = {"opt": 3, "fma": False}
    result = JITCUDACodegen("numba_pool").create_library(ENTRY, nvvm_options=options)
    result.add_ir_module(module)
    result.finalize()
    return result


def to_cubin(module: ir.Module, capability: Capability) -> bytes:
    try:
        return bytes(library(module).get_cubin(cc=capability).code)
    except Exception as error:
        raise CompilerError(f"numba-cuda could not compile a kernel: {error}") from error
