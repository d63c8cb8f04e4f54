"""Let Intel's runtime wheels find their own libraries and the CPU device that they bring."""

from __future__ import annotations

import ctypes
import importlib.metadata
import importlib.util
import os
from pathlib import Path

from llvmlite import binding

# In the order of their dependencies. MKL must never join them: loaded ahead of torch, it makes
# torch's matrix products silently wrong.
_LIBRARIES = (
    "libintlc.so.5", "libimf.so", "libsvml.so", "libirng.so", "libOpenCL.so.1", "libtbb.so.12",
    "libsycl.so.7",
)  # fmt: skip


def library_folder() -> Path | None:
    """Where pip put the runtime, if it did."""
    try:
        runtime = importlib.metadata.distribution("intel-cmplr-lib-rt")
    except importlib.metadata.PackageNotFoundError:
        return None
    found = (file for file in runtime.files or () if file.name == _LIBRARIES[0])
    return next((Path(str(file.locate())).resolve().parent for file in found), None)


def prepare() -> None:
    """Call before dpctl first looks for devices."""
    if importlib.util.find_spec("dpctl") is None or (folder := library_folder()) is None:
        return
    if (folder / _LIBRARIES[-1]).exists():  # the 2024 wheels; later ones carry their own paths
        for name in _LIBRARIES:
            if (folder / name).exists():
                ctypes.CDLL(str(folder / name))
        # On a CPU newer than itself, that runtime falls back to SSE2, and aborts on `floor`.
        has = binding.get_host_cpu_features()
        level = "skx" if has.get("avx512bw") else "core-avx2" if has.get("avx2") else "corei7"
        os.environ.setdefault("CL_CONFIG_CPU_TARGET_ARCH", level)
    # The loader reads this list as well as the system's drivers, so none of those is hidden.
    drivers = [d for d in os.environ.get("OCL_ICD_FILENAMES", "").split(os.pathsep) if d]
    embedded = folder / "libintelocl.so"
    if embedded.exists() and str(embedded) not in drivers:
        os.environ["OCL_ICD_FILENAMES"] = os.pathsep.join([*drivers, str(embedded)])
