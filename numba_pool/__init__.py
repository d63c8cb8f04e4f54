"""Pooling and related operators, written once and run on SYCL devices, CPUs and CUDA GPUs."""

from numba.core.types import (
    bool_,
    boolean,
    double,
    float32,
    float64,
    int8,
    int16,
    int32,
    int64,
    uint8,
    uint16,
    uint32,
    uint64,
    void,
)

from . import dask as dask
from . import elementwise, kernel_api, lang, ndimage
from .backends import CompilerError, Device, DeviceUnavailableError, Event
from .geometry.params import Pool3DParams
from .lang import KernelError, kernel
from .lang.plain.kernels import device_func, dpjit
from .ops.adaptive import (
    adaptive_avg_pool,
    adaptive_avg_pool_grad,
    adaptive_max_pool,
    adaptive_max_pool_grad,
    global_avg_pool,
    global_l2_pool,
    global_max_pool,
)
from .ops.avg_pool import avg_pool, avg_pool3d, avg_pool3d_grad, avg_pool_grad
from .ops.custom import windowed_operator
from .ops.lp_pool import l2_pool, l2_pool3d, l2_pool_grad, lp_pool, lp_pool_grad
from .ops.lrn import local_response_norm, local_response_norm_grad
from .ops.max_pool import max_pool, max_pool3d
from .ops.max_pool_grad import (
    max_pool3d_grad,
    max_pool3d_grad_grad,
    max_pool_grad,
    max_pool_grad_grad,
)
from .ops.quantization import Quantization
from .ops.sliced import SlicedTensor, from_sliced, reshape, to_sliced
from .ops.space_batch import batch_to_space, space_to_batch
from .ops.unpool import max_unpool
from .runtime.calls import prepare
from .runtime.devices import devices, options, to_device, to_numpy
from .runtime.planner import ArraySpec, Tuning
from .runtime.prepared import Prepared
from .runtime.queues import Queue, call_kernel, call_kernel_async, parallel_for
from .runtime.ranges import NdRange, Range
from .runtime.reducing import parallel_reduce
from .schedule.tuner import tune
from .volumes import downsample, pyramid

__version__ = "0.2.0"

__all__ = [  # noqa: RUF022
    "ArraySpec", "CompilerError", "Device", "DeviceUnavailableError", "Event", "KernelError",
    "NdRange", "Pool3DParams", "Prepared", "Quantization", "Queue", "Range", "SlicedTensor",
    "Tuning", "adaptive_avg_pool", "adaptive_avg_pool_grad", "adaptive_max_pool",
    "adaptive_max_pool_grad", "avg_pool", "avg_pool3d", "avg_pool3d_grad", "avg_pool_grad",
    "batch_to_space", "call_kernel", "call_kernel_async", "device_func", "devices", "downsample",
    "dpjit", "elementwise", "from_sliced", "global_avg_pool", "global_l2_pool", "global_max_pool",
    "kernel", "kernel_api", "l2_pool", "l2_pool3d", "l2_pool_grad", "lang", "local_response_norm",
    "local_response_norm_grad", "lp_pool", "lp_pool_grad", "max_pool", "max_pool3d",
    "max_pool3d_grad", "max_pool3d_grad_grad", "max_pool_grad", "max_pool_grad_grad", "max_unpool",
    "ndimage", "options", "parallel_for", "parallel_reduce", "prepare", "pyramid", "reshape",
    "space_to_batch", "to_device", "to_numpy", "to_sliced", "tune", "windowed_operator",
    # Numba's types, which programs for numba-dpex import from it.
    "bool_", "boolean", "double", "float32", "float64", "int8", "int16", "int32", "int64", "uint8",
    "uint16", "uint32", "uint64", "void",
]  # fmt: skip
