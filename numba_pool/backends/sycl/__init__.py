"""The SYCL back end: SPIR-V from numba-dpex or llvmlite, submitted through dpctl."""

from __future__ import annotations

from typing import TYPE_CHECKING

from ..base import DeviceUnavailableError

if TYPE_CHECKING:
    from .device import SyclDevice

HOW_TO_INSTALL = (
    'in the numba_pool folder, run pip install ".[sycl]" (numba-dpex, Python 3.11) '
    'or pip install ".[oneapi]" (current oneAPI)'
)


def sycl_devices() -> list[SyclDevice]:
    try:
        from .device import default_devices
    except ImportError as error:
        raise DeviceUnavailableError(f"dpctl does not load ({error}): {HOW_TO_INSTALL}") from error
    if not (found := default_devices()):
        raise DeviceUnavailableError(
            "dpctl finds no device. Import numba_pool before dpctl first looks for one, "
            f"or install a runtime: {HOW_TO_INSTALL}"
        )
    return found
