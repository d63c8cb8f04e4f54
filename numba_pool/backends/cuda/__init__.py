"""The CUDA back end, through numba-cuda. Nothing outside this folder imports it."""

from __future__ import annotations

import importlib.util
import os
from typing import TYPE_CHECKING

from ..base import DeviceUnavailableError, once

if TYPE_CHECKING:
    from .device import CudaDevice


@once
def gpu_count() -> int:
    if importlib.util.find_spec("numba_cuda") is None:
        raise DeviceUnavailableError(
            'numba-cuda is not installed: run pip install ".[cuda]" in the numba_pool folder'
        )
    from numba import cuda

    if os.environ.get("NUMBA_ENABLE_CUDASIM", "0") != "0":
        raise DeviceUnavailableError("Numba's simulator runs no PTX: unset NUMBA_ENABLE_CUDASIM")
    if not cuda.is_available():
        raise DeviceUnavailableError(
            'numba-cuda (the "[cuda]" extra) finds no GPU: install an NVIDIA GPU and its driver'
        )
    return len(cuda.gpus)


@once
def gpu(ordinal: int) -> CudaDevice:
    if ordinal >= (count := gpu_count()):
        raise DeviceUnavailableError(f"there is no CUDA device {ordinal}: {count} are installed")
    from .device import CudaDevice

    return CudaDevice(ordinal)
