"""`python -m numba_pool`: the devices and versions here, and how to get what is missing."""

from __future__ import annotations

import importlib.metadata
import platform
from contextlib import suppress

from . import __version__
from .backends import FINDERS, DeviceUnavailableError, cache
from .backends.sycl import HOW_TO_INSTALL

_PACKAGES = "numpy numba llvmlite numba-dpex dpctl dpnp intel-opencl-rt numba-cuda torch dask"


def main() -> None:
    print(f"numba_pool {__version__}, Python {platform.python_version()}")
    for package in _PACKAGES.split():
        with suppress(importlib.metadata.PackageNotFoundError):
            print(f"  {package} {importlib.metadata.version(package)}")
    for backend, find in FINDERS.items():
        try:
            for number, device in enumerate(find()):
                compiler = (
                    device.compiler or f"none, so the CPU back end stands in: {HOW_TO_INSTALL}"
                )
                print(f"{backend}:{number}  {device.name} (compiler: {compiler})")
        except DeviceUnavailableError as error:
            print(f"{backend}    missing: {error}")
    print(f"kernel cache: {cache.directory()}")


if __name__ == "__main__":
    main()
