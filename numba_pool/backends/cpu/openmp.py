"""Running a launch on another library's OpenMP threads.

Those spin for milliseconds after their own work. Our helpers would fight them for the cores.
"""

from __future__ import annotations

import ctypes
import functools
from typing import Any

from llvmlite import ir

from ...lang.forking import at_fork
from ..settings import settings
from .routines import routine
from .threads import helpers

_WORD = ir.IntType(8).as_pointer()


class _Seat(ctypes.Structure):
    _fields_ = (("kernel", ctypes.c_void_p), ("job", ctypes.c_void_p), ("scalars", ctypes.c_char_p))


@functools.cache
def _take_seat() -> int:
    kernel = ir.FunctionType(ir.VoidType(), [_WORD, _WORD, ir.IntType(32)])

    def body(builder: ir.IRBuilder, seat: ir.Value) -> None:
        function, *given = (builder.load(builder.gep(seat, [ir.IntType(32)(n)])) for n in range(3))
        builder.call(builder.bitcast(function, kernel.as_pointer()), [*given, kernel.args[2](0)])
        builder.ret_void()

    return routine("take_seat", ir.FunctionType(ir.VoidType(), [_WORD.as_pointer()]), body)


class Team:
    """Stands in for `threads.helpers`."""

    def __init__(self, parallel: Any) -> None:
        parallel.argtypes, parallel.restype = [ctypes.c_void_p] * 2 + [ctypes.c_uint] * 2, None
        self._parallel = parallel
        at_fork(after_in_child=lambda: setattr(self, "share", helpers.share))  # OpenMP would hang

    def share(self, function: Any, job: Any, scalars: bytes, count: int) -> None:
        """All threads are called, since a smaller team would make OpenMP end the others."""
        seat = _Seat(function.address, ctypes.addressof(job), scalars)
        self._parallel(_take_seat(), ctypes.byref(seat), settings.threads, 0)


def team_of(library: str) -> Team | None:
    """That of a loaded library, if it uses an OpenMP with GNU's interface."""
    parallel = getattr(ctypes.CDLL(library), "GOMP_parallel", None)
    return parallel and Team(parallel)
