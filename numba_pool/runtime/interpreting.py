"""Running a user's kernel as plain Python on the host, for `options(interpret=True)`."""

from __future__ import annotations

import itertools
import math
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from typing import Any

import numpy as np

from ..backends import wrap
from ..lang.arguments import flatten, rebuild
from ..lang.errors import KernelError, Line, users_lines
from ..lang.form.trace import setting
from ..lang.plain.arrays import HostArray, Watch
from ..lang.plain.host import running
from ..lang.plain.items import item_at
from ..lang.plain.memory import LocalAccessor
from ..lang.plain.surroundings import as_a_kernel_sees
from .copying import copy_into
from .devices import to_numpy
from .launching import UserLaunch, is_array


@contextmanager
def _as_numpy_2() -> Iterator[None]:
    """NumPy 1 has the later rule for Python's numbers only behind a switch."""
    with ExitStack() as stack:
        if np.lib.NumpyVersion(np.__version__) < "2.0.0":
            stack.callback(vars(np)["_set_promotion_state"], vars(np)["_get_promotion_state"]())
            vars(np)["_set_promotion_state"]("weak")
        yield


@_as_numpy_2()
def interpret(launch: UserLaunch, results: list[object] | None = None) -> None:
    """What the work-items return goes to `results`."""
    watch, space = Watch(), launch.space
    function = as_a_kernel_sees(launch.kernel.function)
    hosts, lengths = _on_host(launch), tuple(launch.lengths)
    given = [HostArray(host, watch, "", space.is_flat) for host in hosts]

    def work(position: tuple[int, ...], arguments: Sequence[object]) -> None:
        item = position[0] if space.is_linear else item_at(position, lengths, space.group)
        with np.errstate(all="ignore"):
            result = function(item, *arguments)
        if results is not None:
            results.append(result)
        elif result is not None:
            raise KernelError("a kernel returns nothing: write to an array, or use parallel_reduce")

    try:
        arguments = _arguments(launch, given, watch)
        for outer in itertools.product(*map(range, lengths)):
            if space.group:
                _Group(outer, space.group).run(work, _arguments(launch, given, watch))
            else:
                with setting(running, _WorkItem(outer)):
                    work(outer, arguments)
    finally:
        for n in (n for n, array in enumerate(given) if array.was_written()):
            if hosts[n] is not (own := launch.given(n)).native:
                copy_into(own, wrap(own.device.upload(hosts[n], own.queue), "an argument"))
            own.mark_written()


def _on_host(launch: UserLaunch) -> list[np.ndarray]:
    """Views of one device array are views of one copy, so that they still overlap."""
    arrays, hosts = launch.arrays, {}
    for n, array in enumerate(arrays):
        if isinstance(array.native, np.ndarray):
            hosts[n] = array.native
        elif n not in hosts:
            family = [n]
            for m in family:
                family += [
                    k for k, it in enumerate(arrays) if k not in family and it.overlaps(arrays[m])
                ]
            low, high = (f(arrays[m].extent()[k] for m in family) for k, f in enumerate((min, max)))
            memory = np.zeros(max(high - low, 8), np.uint8)
            for m, member in ((m, arrays[m]) for m in family):
                start = member.address - low if member.nbytes else 0
                hosts[m] = np.ndarray(member.shape, member.dtype, memory, start, member.strides)
                hosts[m][...] = to_numpy(member.native)
                hosts[m].flags.writeable = member.is_writable
    return [hosts[n] for n in range(len(arrays))]


def _arguments(launch: UserLaunch, arrays: Sequence[HostArray], watch: Watch) -> list[object]:
    """The caller's, with host arrays in place of theirs, and fresh local memory."""
    code, remaining = launch.kernel.function.__code__, iter(arrays)
    names = itertools.chain(code.co_varnames[1 : code.co_argcount], itertools.repeat("an array"))

    def replaced(name: str, argument: object) -> object:
        leaves: list[object] = []

        def passed(part: Any) -> object:
            if isinstance(part, LocalAccessor):
                part = HostArray(watch.fresh(part.shape, part.dtype), watch, name)
            elif is_array(part):
                part = next(remaining).named(name)
            elif isinstance(part, np.integer):
                part = int(part)
            elif not isinstance(part, (int, float, np.generic)):
                return None
            leaves.append(int(part) if isinstance(part, int) and type(part) is not bool else part)
            return len(leaves)

        return rebuild(flatten(argument, passed), lambda number: leaves[number - 1])

    return list(map(replaced, names, launch.arguments))


class _Abandoned(BaseException):
    """Ends the thread of a work-item whose group has failed."""


class _WorkItem:
    """See `lang.plain.host.WorkItem`."""

    def __init__(self, position: tuple[int, ...], group: _Group | None = None) -> None:
        self.position, self.group = position, group
        self.group_id = group.position if group else None
        self.barriers, self.is_ordered = 0, False
        self.waits_at: tuple[Line, ...] | None = None  # the calls that lead to a barrier
        self.turn = threading.Semaphore(0) if group else None

    def __str__(self) -> str:
        own = self.position[len(self.group_id or ()) :]
        name = f"work-item {own[0] if len(own) == 1 else own}"
        return f"{name} of group {', '.join(map(str, self.group_id))}" if self.group_id else name

    def _own_group(self) -> _Group:
        if self.group is None:
            raise KernelError("this needs work-groups: launch with an NdRange")
        return self.group

    def barrier(self) -> None:
        group, self.waits_at = self._own_group(), tuple(users_lines())
        group.paused.release()
        self.wait()
        self.barriers, self.waits_at = self.barriers + 1, None

    def wait(self) -> None:
        assert self.turn
        self.turn.acquire()
        if self._own_group().error:
            raise _Abandoned

    def scratch(self) -> list[object]:
        return self._own_group().scratch


class _Group:
    """Each work-item has a thread, to hold its place at a barrier. Only one runs at a time."""

    def __init__(self, position: tuple[int, ...], lengths: tuple[int, ...]) -> None:
        self.position, self.paused = position, threading.Semaphore(0)
        self.scratch: list[object] = [None] * math.prod(lengths)
        self.error: BaseException | None = None
        inner = itertools.product(*map(range, lengths))
        self.items = [_WorkItem((*position, *place), self) for place in inner]

    def run(self, work: Callable[..., None], arguments: Sequence[object]) -> None:
        def serve(item: _WorkItem) -> None:
            running.set(item)
            try:
                work(item.position, arguments)
            except _Abandoned:
                return
            except BaseException as error:
                self.error = error
            self.paused.release()

        try:
            self._round(
                lambda item: threading.Thread(target=serve, args=[item], daemon=True).start()
            )
            while self._all_wait():
                self._round(lambda item: item.turn.release())
        except BaseException as error:
            self.error = error
            for item in self.items:
                item.turn.release()  # type: ignore[union-attr]
            raise

    def _round(self, resume: Callable[[Any], None]) -> None:
        for item in self.items:
            resume(item)
            self.paused.acquire()
            if self.error:
                raise self.error

    def _all_wait(self) -> bool:
        waiting = next((item for item in self.items if item.waits_at is not None), None)
        for other in (it for it in self.items if waiting and it.waits_at != waiting.waits_at):
            assert waiting and waiting.waits_at is not None
            raise KernelError(
                f"only some work-items of a group reach this barrier: {waiting} does, but {other} "
                + ("has ended" if other.waits_at is None else "waits at another")
                + "".join(f"\n{line}" for line in waiting.waits_at[:1])
            )
        return waiting is not None
