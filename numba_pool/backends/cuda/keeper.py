"""Keeping arrays alive while a stream or a graph may still run a kernel on them."""

from __future__ import annotations

import collections
import threading
from collections.abc import Sequence

from cuda.bindings import driver

from .. import latches
from ..base import Array
from .status import checked


class _Graph:
    """The arrays of a captured graph, which has their addresses but does not own them.

    The driver calls a function once the graph and all its instances are gone. It is a latch's,
    because Python code on the driver's thread could deadlock, or run after Python has ended.
    """

    def __init__(self, native: driver.CUgraph) -> None:
        self.arrays: list[Array] = []
        self._latch, give = latches.new(), latches.address_of(latches.GIVE)
        no_sync = int(driver.CUuserObject_flags.CU_USER_OBJECT_NO_DESTRUCTOR_SYNC)
        token = checked(driver.cuUserObjectCreate(self._latch, give, 1, no_sync))
        move = int(driver.CUuserObjectRetain_flags.CU_GRAPH_USER_OBJECT_MOVE)
        checked(driver.cuGraphRetainUserObject(native, token, 1, move))

    def close_if_gone(self) -> bool:
        is_gone = latches.take_if_given(self._latch)
        if is_gone:
            latches.spare.append(self._latch)
        return is_gone


class Marker:
    """An event on a stream. Once dropped, it is spare, since making another takes longer."""

    __slots__ = ("_spare", "native")

    def __init__(self, stream: int, spare: list[driver.CUevent]) -> None:
        try:
            self.native = spare.pop()
        except IndexError:
            flags = driver.CUevent_flags.CU_EVENT_DISABLE_TIMING
            self.native = checked(driver.cuEventCreate(flags))
        self._spare = spare
        checked(driver.cuEventRecord(self.native, stream))

    def __del__(self) -> None:
        if hasattr(self, "_spare"):
            self._spare.append(self.native)


class Keeper:
    """Holds a device's arrays. It has no thread, so it lets go only when it is next used."""

    def __init__(self) -> None:
        self._in_flight: collections.deque[tuple[Marker, Sequence[Array]]] = collections.deque()
        self._graphs: dict[int, _Graph] = {}
        self._lock = threading.RLock()

    def keep_until(self, marker: Marker, arrays: Sequence[Array]) -> None:
        self._in_flight.append((marker, arrays))
        self.release()

    def keep_for_graph(self, stream: int, arrays: Sequence[Array]) -> None:
        """Keep arrays for as long as the graph that a stream is capturing can be replayed."""
        checked(outcome := driver.cuStreamGetCaptureInfo(stream))
        number, native = int(outcome[2]), outcome[3]
        with self._lock:
            if number not in self._graphs:
                self._release_graphs()
                self._graphs[number] = _Graph(native)
            self._graphs[number].arrays += arrays

    def release(self) -> None:
        """Let go of the arrays whose work is done."""
        with self._lock:
            while self._in_flight and not driver.cuEventQuery(self._in_flight[0][0].native)[0]:
                self._in_flight.popleft()
            if self._graphs:
                self._release_graphs()

    def _release_graphs(self) -> None:
        self._graphs = {n: graph for n, graph in self._graphs.items() if not graph.close_if_gone()}
