"""Allocating USM so that threads are safe on the 2024 runtime.

Its CPU driver strikes a block from its books only after freeing it. If another thread is given the
same address in between, that block is struck out instead, and freeing it aborts the process.
dpctl 0.17 frees while it holds the GIL. So allocating with the GIL held keeps the two apart.
"""

from __future__ import annotations

import ctypes
import functools
from typing import Any

import dpctl.memory
from numba.extending import get_cython_function_address

_ADDRESS, _SIZE = ctypes.c_void_p, ctypes.c_size_t
_CLASSES = {"device": "MemoryUSMDevice", "shared": "MemoryUSMShared", "host": "MemoryUSMHost"}


def allocate(size: int, usm_type: str, queue: Any) -> Any:
    """A dpctl memory object, which owns `size` bytes."""
    if not dpctl.__version__.startswith("0.17."):
        return getattr(dpctl.memory, _CLASSES[usm_type])(size, queue=queue)
    malloc, adopt = _holding_the_gil(usm_type)
    if not (address := malloc(size, queue.addressof_ref())):
        raise dpctl.memory.USMAllocationError(f"no room for {size} bytes")
    return adopt(address, size, queue.addressof_ref(), None)


@functools.cache
def _holding_the_gil(usm_type: str) -> tuple[Any, Any]:
    module = dpctl.memory._memory
    malloc = ctypes.PYFUNCTYPE(_ADDRESS, _SIZE, _ADDRESS)
    adopt = ctypes.PYFUNCTYPE(ctypes.py_object, _ADDRESS, _SIZE, _ADDRESS, ctypes.py_object)
    return (
        malloc((f"DPCTLmalloc_{usm_type}", ctypes.PyDLL(module.__file__))),
        adopt(get_cython_function_address(module.__name__, "Memory_Make")),
    )
