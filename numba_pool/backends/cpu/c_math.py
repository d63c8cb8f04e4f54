"""The symbols by which kernels call the C library's math functions."""

from __future__ import annotations

import contextlib
import ctypes
import functools

import numpy as np
from llvmlite import binding

_INSTRUCTION_SETS = {16: "b", 32: "d", 64: "e"}  # by a vector's bytes, in the x86 vector ABI


@functools.cache
def vector_function(name: str, dtype: np.dtype, lanes: int, arguments: int) -> str | None:
    """For whole vectors, which glibc has on x86-64. None if there is none."""
    letter = _INSTRUCTION_SETS.get(lanes * dtype.itemsize)
    symbol = f"_ZGV{letter}N{lanes}{'v' * arguments}_{name}"
    with contextlib.suppress(OSError, AttributeError):
        function = getattr(ctypes.CDLL("libmvec.so.1"), symbol)
        binding.add_symbol(symbol, ctypes.cast(function, ctypes.c_void_p).value)
        return symbol
    return None


@functools.cache
def scalar_function(name: str) -> str:
    """On Windows, LLVM would take a name from any DLL, such as the inexact msvcrt."""
    with contextlib.suppress(OSError):
        runtime = ctypes.CDLL("ucrtbase")
        function = getattr(runtime, name, None) or getattr(runtime, f"_{name}")
        name = f"ucrt_{name}"
        binding.add_symbol(name, ctypes.cast(function, ctypes.c_void_p).value)
    return name
