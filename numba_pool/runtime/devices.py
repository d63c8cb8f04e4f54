"""Finding devices, moving data between them, and the settings of a `with` block."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from typing import Any

import numpy as np

from .. import checks
from ..backends import FINDERS, Device, DeviceUnavailableError, wrap
from ..backends.settings import settings
from .copying import usable
from .operation import stored
from .untraced import untraced


def devices() -> list[Device]:
    """The devices that can run here: the CPU back end, then SYCL devices, then CUDA devices."""
    found = []
    for find in FINDERS.values():
        with suppress(DeviceUnavailableError):
            found += find()
    return found


def place_of(device: Any) -> tuple[Device, Any]:
    """A device and its library's queue, or None for the default one, from what a user calls it."""
    if isinstance(device, Device):
        return device, None
    if hasattr(device, "native_queue"):
        return device.device, device.native_queue
    if hasattr(device, "sycl_device") or type(device).__name__ == "SyclDevice":
        FINDERS["sycl"]()
        from ..backends.sycl.device import place_of_native

        return place_of_native(device)
    if not isinstance(device, str):
        raise TypeError(f"device must be a name, a device or a queue, not {checks.show(device)}")
    backend, _, number = device.partition(":")
    found = FINDERS[checks.choice("device", backend, FINDERS)]()
    if number not in ("", *map(str, range(len(found)))):
        raise ValueError(f"device {device!r} does not exist: there are {len(found)} of that kind")
    return found[int(number or 0)], None


@untraced
def to_numpy(x: Any) -> Any:
    """An array from any device as a NumPy array, once its pending work is done."""
    if stored(x) is not x:
        return replace(x, data=to_numpy(x.data))
    array = wrap(x.detach() if hasattr(x, "detach") else x, "x")
    if isinstance(array.native, np.ndarray):
        array.device.mark(array.queue).wait()  # Numba's mapped arrays are NumPy's too
        return array.native
    if array.device.compiler is None:
        return array.download()
    elements = usable(array, tuple(range(len(array.shape)))).download()
    array.device.raise_failure()
    return elements


@untraced
def to_device(x: Any, device: Any) -> Any:
    """An array on "cpu", "sycl" or "cuda", or on a device or queue. It moves only if need be."""
    if stored(x) is not x:
        return replace(x, data=to_device(x.data, device))
    target, queue = place_of(device)
    array = wrap(x.detach() if hasattr(x, "detach") else x, "x")
    if target.backend == "cpu":
        return to_numpy(x)
    if array.device is target and (queue is None or queue == array.queue):
        return x
    host = wrap(to_numpy(x), "x")
    return target.upload(usable(host, tuple(range(len(host.shape)))).native, queue)


def host_values(argument: Any) -> Any:
    """A small integer array, wherever it lives, as a list. Anything else is left as it is."""
    signs = "__dlpack__", "__cuda_array_interface__", "__sycl_usm_array_interface__", "detach"
    is_plain = isinstance(argument, (int, tuple, list, np.ndarray))
    if is_plain or not any(hasattr(argument, sign) for sign in signs):
        return argument
    return to_numpy(argument).tolist()


@contextmanager
def options(
    *,
    lanes: int | None = None,
    threads: int | None = None,
    specialize: bool | None = None,
    interpret: bool | None = None,
) -> Iterator[None]:
    """Settings for the calling thread, inside a `with` block.

    - `lanes`: outputs in a work-item, a power of two up to 64. 1 gives the plain kernels.
    - `threads`: CPU threads. The default is Numba's setting.
    - `specialize`: whether windows are compiled in. The default is to, unless the arrays are small.
    - `interpret`: run users' kernels as plain Python on the host, to debug them.
    """
    chosen = {
        "lanes": None if lanes is None else checks.integer("lanes", lanes, 1, 64),
        "threads": None if threads is None else checks.integer("threads", threads, 1, 1024),
        "specialize": None if specialize is None else checks.flag("specialize", specialize),
        "interpret": None if interpret is None else checks.flag("interpret", interpret),
    }
    if lanes is not None and lanes & (lanes - 1):
        raise ValueError(f"lanes must be a power of two, not {lanes}")
    before = {name: getattr(settings, name) for name in chosen}
    vars(settings).update({name: value for name, value in chosen.items() if value is not None})
    try:
        yield
    finally:
        vars(settings).update(before)
