"""Arrays as a kernel sees them when it runs as plain Python, watched for races."""

from __future__ import annotations

import operator
from collections.abc import Iterator
from typing import Any, NamedTuple, Protocol

import numpy as np

from ..errors import KernelError, users_lines
from .helpers import Span, cast, on_lanes
from .host import WorkItem, work_item

_UPDATES = {
    "add": operator.add, "sub": operator.sub, "and": operator.and_, "or": operator.or_,
    "xor": operator.xor, "exchange": lambda old, new: new,
    "min": lambda old, x: x if x < old or old != old else old,
    "max": lambda old, x: x if x > old or old != old else old,
}  # fmt: skip


class Array(Protocol):
    """What a kernel's array argument is, for annotations."""

    def __getitem__(self, key: Any, /) -> Any: ...

    def __setitem__(self, key: Any, value: Any, /) -> None: ...


def _at_line(message: str) -> str:
    return message + "".join(f"\n{line}" for line in users_lines()[:1])


class _Access(NamedTuple):
    item: WorkItem
    barriers: int  # that the item had passed
    verb: str

    def races_with(self, later: _Access) -> bool:
        a, b = self.item, later.item
        is_apart = (
            a.group_id is not None and a.group_id == b.group_id and self.barriers != later.barriers
        )
        is_harmless = self.verb == later.verb != "writes" or {self.verb, later.verb} == {
            "atomically reads",
            "reads",
        }
        are_atomic = self.verb.startswith("atomic") and later.verb.startswith("atomic")
        return not (
            a is b or is_apart or is_harmless or are_atomic or (a.is_ordered and b.is_ordered)
        )


class Watch:
    """Remembers who has touched each address: the first and the last two, in each way."""

    def __init__(self) -> None:
        self._accesses: dict[int, dict[str, list[_Access]]] = {}

    def fresh(self, shape: tuple[int, ...], dtype: np.dtype) -> np.ndarray:
        elements = np.zeros(shape, dtype)
        for address in range(
            elements.ctypes.data, elements.ctypes.data + elements.nbytes, dtype.itemsize
        ):
            self._accesses.pop(address, None)
        return elements

    def note(self, address: int, verb: str, name: str, index: object) -> None:
        now = _Access(work_item(), work_item().barriers, verb)
        earlier = self._accesses.setdefault(address, {})
        for access in (
            it for accesses in earlier.values() for it in accesses if it.races_with(now)
        ):
            raise KernelError(
                _at_line(
                    f"two work-items race on {name}[{index}]: {access.item} {access.verb} it, and "
                    f"{now.item} {verb} it. Use an AtomicRef, a barrier or separate elements"
                )
            )
        alike = earlier.setdefault(verb, [])
        if now not in alike:
            alike[1:] = alike[1:][-1:]
            alike.append(now)


class HostArray:
    """Integers are read as Python's, and wrap when they are stored."""

    def __init__(
        self,
        elements: np.ndarray,
        watch: Watch | None,
        name: str,
        is_flat: bool = False,
        writes: list[bool] | None = None,
    ) -> None:
        self.elements, self._watch, self._name, self._is_flat = elements, watch, name, is_flat
        self._writes = [] if writes is None else writes  # shared by all its views
        self.shape, self.ndim, self.size = elements.shape, elements.ndim, elements.size
        self.dtype, self.itemsize = elements.dtype, elements.itemsize

    def __repr__(self) -> str:
        return repr(self.elements)

    def named(self, name: str) -> HostArray:
        return HostArray(self.elements, self._watch, name, self._is_flat, self._writes)

    def was_written(self) -> bool:
        return bool(self._writes)

    def __len__(self) -> int:
        if self._is_flat and self.ndim != 1:
            raise KernelError(
                f"an array of {self.ndim} axes has no single length here: use its size"
            )
        return len(self.elements)

    def __iter__(self) -> Iterator[object]:
        return (self[n] for n in range(len(self)))

    def _checked(self, index: Any, length: int, along: str) -> Any:
        if not isinstance(index, slice) and not -length <= operator.index(index) < length:
            message = (
                f"index {index} is out of range for {self._name}, whose length{along} is {length}"
            )
            raise IndexError(_at_line(message))
        return index

    def _part(self, key: Any) -> np.ndarray:
        if self._is_flat and not isinstance(key, (tuple, slice)):
            key = np.unravel_index(self._checked(key, self.size, "") % self.size, self.shape)
        keys = key if isinstance(key, tuple) else (key,)
        for axis, (index, length) in enumerate(zip(keys, self.shape, strict=False)):
            self._checked(index, length, f" along axis {axis}" * (self.ndim > 1))
        return self.elements[(*keys, ...)]

    def _touch(self, element: np.ndarray, verb: str, key: object) -> None:
        if self._watch:
            self._watch.note(element.ctypes.data, verb, self._name, str(key).strip("(,)"))

    def _number(self, element: np.ndarray) -> Any:
        return element.item() if self.dtype.kind in "iu" else element[()]

    def _stored(self, number: Any) -> Any:
        if self.dtype.kind in "iu":
            return cast(number, self.dtype)
        return self.dtype.type(number)

    def _lanes(self, span: Span) -> range:
        high = span.lanes if span.high is None else min(span.high, span.lanes)
        return range(max(span.low or 0, 0), high)

    def _flat(self) -> HostArray:
        return HostArray(self.elements, self._watch, self._name, True, self._writes)

    def __getitem__(self, key: Any) -> Any:
        if isinstance(key, Span):
            zero, lanes = self._number(np.zeros((), self.dtype)), self._lanes(key)
            read = lambda lane: self._flat()[key.start + lane] if lane in lanes else zero  # noqa: E731
            return on_lanes(read, np.array(range(key.lanes), object) if key.lanes > 1 else 0)
        if isinstance(key, np.ndarray):
            return on_lanes(self.__getitem__, key)
        if (part := self._part(key)).ndim:
            return HostArray(part, self._watch, self._name, False, self._writes)
        self._touch(part, "reads", key)
        return self._number(part)

    def __setitem__(self, key: Any, value: Any) -> None:
        if isinstance(key, Span):
            for lane in self._lanes(key):
                self._flat()[key.start + lane] = (
                    value[lane] if isinstance(value, np.ndarray) else value
                )
        elif (part := self._part(key)).ndim:
            is_one = np.ndim(getattr(value, "elements", value)) < part.ndim
            for n, thing in zip(
                range(len(part)), [value] * len(part) if is_one else list(value), strict=True
            ):
                self[key][n] = thing
        else:
            self._touch(part, "writes", key)
            part[()], self._writes[:] = self._stored(value), [True]

    def atomically(self, key: Any, operation: str, *numbers: Any) -> Any:
        element = self._part(key)
        self._touch(element, "atomically " + ("reads" if operation == "load" else "changes"), key)
        old, given = self._number(element), [np.array(self._stored(n)) for n in numbers]
        if operation == "load":
            return old
        self._writes[:] = [True]
        if operation != "compare_exchange":
            element[()] = self._stored(_UPDATES[operation](old, self._number(given[0])))
            return old
        if is_stored := element.tobytes() == given[0].tobytes():
            element[()] = given[1]
        return old, is_stored
