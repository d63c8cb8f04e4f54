"""Helper threads for CPU launches.

Numba's threading layers are not used: one aborts under concurrent callers, and another after
`fork`. Here the caller works on its own launch, and helpers join in when they are free. So a launch
finishes whatever the helpers are doing, and any number of threads may launch at once.
"""

from __future__ import annotations

import collections
import contextlib
import queue
import threading
from collections.abc import Callable
from typing import Any

import numba
from numba.np.ufunc import parallel

from ...lang.forking import at_fork
from .. import latches
from ..settings import settings
from .target import LATCH


def thread_count() -> int:
    """`options(threads=...)` if set, or else Numba's setting."""
    # Asking Numba would start its threading layer, which nobody has configured if it is down.
    started = parallel._is_initialized
    return settings.threads or (numba.get_num_threads if started else _configured)()


def _configured() -> int:
    return int(numba.config.NUMBA_NUM_THREADS)  # type: ignore[attr-defined]


class _Helpers:
    def __init__(self) -> None:
        self.seats: collections.deque[Any] = collections.deque()  # at launches that still run
        self.calls: queue.SimpleQueue[None] = queue.SimpleQueue()  # each wakes a helper
        self.started = 0
        self.starting = threading.Lock()

    def _serve(self) -> None:
        while True:
            self.calls.get()
            with contextlib.suppress(IndexError):
                while True:  # the launch that called may be over, and the next one under way
                    function, job, scalars = self.seats.popleft()
                    function(job, scalars, False)

    def share(self, function: Callable[..., None], job: Any, scalars: bytes, count: int) -> None:
        """Run a launch with up to `count` helpers."""
        with self.starting:
            while self.started < count:
                threading.Thread(target=self._serve, name="numba_pool", daemon=True).start()
                self.started += 1
        seat, job[LATCH] = (function, job, scalars), latches.new()
        try:
            self.seats.extend([seat] * count)
            for _ in range(count - self.calls.qsize()):
                self.calls.put(None)
        finally:  # even after Ctrl-C, the arrays must outlive the helpers' work
            function(job, scalars, True)
            latches.spare.append(job[LATCH])
            with contextlib.suppress(ValueError):
                while self.seats:
                    self.seats.remove(seat)


helpers = _Helpers()
at_fork(after_in_child=helpers.__init__)  # type: ignore[misc]
