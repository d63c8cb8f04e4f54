"""Signals that native code can give and wait for, without the GIL.

They are CPython's own low-level locks, which are the same on every system.
"""

from __future__ import annotations

import ctypes

_LATCH, _INT = ctypes.c_void_p, ctypes.c_int
GIVE, TAKE = "PyThread_release_lock", "PyThread_acquire_lock"  # (latch), and (latch, waits)

_allocate = ctypes.PYFUNCTYPE(_LATCH)(("PyThread_allocate_lock", ctypes.pythonapi))
_take = ctypes.PYFUNCTYPE(_INT, _LATCH, _INT)((TAKE, ctypes.pythonapi))
spare: list[int] = []
"""Latches whose signal has been taken. None is freed, since its giver may still be touching it."""


def address_of(function: str) -> int:
    return ctypes.cast(ctypes.pythonapi[function], ctypes.c_void_p).value or 0


def new() -> int:
    """A latch without a signal."""
    try:
        return spare.pop()
    except IndexError:
        take_if_given(latch := _allocate())
        return int(latch)


def take_if_given(latch: int) -> bool:
    return bool(_take(latch, 0))
