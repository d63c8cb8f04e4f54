"""The C library's math functions for whole vectors, which glibc has on x86-64."""

from __future__ import annotations

import contextlib
import ctypes
import functools

import numpy as np
from llvmlite import binding

_INSTRUCTION_SETS = {16: "b", 32: "d", 64: "e"}  # by a vector's bytes, in the x86 vector ABI


@functools.cache
def vector_function(name: str, dtype: np.dtype, lanes: int, arguments: int) -> str | None:
    """The symbol to call, or None if there is none."""
    letter = _INSTRUCTION_SETS.get(lanes * dtype.itemsize)
    symbol = f"_ZGV{letter}N{lanes}{'v' * arguments}_{name}"
    with contextlib.suppress(OSError, AttributeError):
        function = getattr(ctypes.CDLL("libmvec.so.1"), symbol)
        binding.add_symbol(symbol, ctypes.cast(function, ctypes.c_void_p).value)
        return symbol
    return None
