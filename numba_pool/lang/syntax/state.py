"""Everything that a kernel's Python can change, as it stands at one moment."""

from __future__ import annotations

import dataclasses
import functools
import types
from collections import Counter
from collections.abc import Callable, Hashable, Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..errors import UnmergedError
from ..form.values import Value
from .digests import digest

Contents = dict[Hashable, object]

_ATOMS = (
    int, float, complex, str, bytes, range, slice, frozenset, type, type(None), type(...),
    np.generic, np.dtype, np.ufunc, types.FunctionType, types.ModuleType, Value,
)  # fmt: skip


class Variables(dict[Hashable, object]):
    """A call's local variables. Unlike a dict's keys, they may be set on some paths only."""


class Inert:
    """For the language's own objects that never change. They hold only what `held` gives."""

    __slots__ = ()

    def held(self) -> Iterable[object]:
        return ()


@dataclass(frozen=True)
class Lost(Inert):
    """Stands where the paths of a run-time branch or loop left things that cannot be merged."""

    reason: str


def contents_of(thing: Any) -> Contents | None:
    """The places in a list, a dict, a tuple or an instance of a class written in Python."""
    if isinstance(thing, (list, tuple)):
        return dict(enumerate(thing))
    if isinstance(thing, dict):
        return dict(thing)
    if not _keeps_only_attributes(type(thing)):
        return None
    slots = {name: getattr(thing, name) for name in _slots(type(thing)) if hasattr(thing, name)}
    return {**getattr(thing, "__dict__", {}), **slots}


def _slots(kind: type) -> list[str]:
    members = (item for base in kind.__mro__ for item in vars(base).items())
    slots = (name for name, member in members if isinstance(member, types.MemberDescriptorType))
    return [name for name in slots if not name.endswith("__")]


def _keeps_only_attributes(kind: type) -> bool:
    made_by_class_statement = 1 << 9  # Py_TPFLAGS_HEAPTYPE
    is_immutable_type = 1 << 8  # as extension modules' own heap types are
    return all(
        base.__flags__ & (made_by_class_statement | is_immutable_type) == made_by_class_statement
        for base in kind.__mro__[:-1]
        if base is not types.SimpleNamespace
    )


def fill(container: Any, contents: Contents) -> None:
    """Undo `contents_of`, for something that can change."""
    if isinstance(container, list):
        container[:] = contents.values()
    elif isinstance(container, dict):
        container.clear()
        for key, thing in contents.items():
            container[key] = thing
    else:
        for name in (contents_of(container) or {}).keys() - contents.keys():
            object.__delattr__(container, str(name))
        for name, thing in contents.items():
            object.__setattr__(container, str(name), thing)


def is_frozen(thing: object) -> bool:
    kind: Any = type(thing)
    is_frozen_record = dataclasses.is_dataclass(thing) and kind.__dataclass_params__.frozen
    return isinstance(thing, tuple) or bool(is_frozen_record)


class State:
    """A copy of every container that the given things lead to."""

    def __init__(self, roots: Iterable[object], is_outside: Callable[[object], bool]) -> None:
        self.containers: dict[int, tuple[object, Contents]] = {}
        self.references: Counter[int] = Counter()
        self._sealed: list[tuple[object, bytes]] = []  # what can change in ways that are not seen
        pending = list(roots)
        while pending:
            thing = pending.pop()
            if isinstance(thing, _ATOMS) or is_outside(thing):
                continue
            self.references[id(thing)] += 1
            if self.references[id(thing)] == 1 or isinstance(thing, tuple):
                pending += self._copy(thing)

    def _copy(self, thing: object) -> Iterable[object]:
        """Returns what the thing holds."""
        if isinstance(thing, Inert):
            return thing.held()
        if isinstance(thing, (types.MethodType, types.BuiltinMethodType)):
            return [thing.__self__]
        if isinstance(thing, functools.partial):
            return thing.func, *thing.args, *thing.keywords.values()
        if is_frozen(thing) and type(thing).__module__.startswith("numba_pool."):
            return ()
        contents = contents_of(thing)
        if contents is None:
            self._sealed.append((thing, digest(thing)))
            return ()
        if not isinstance(thing, tuple):
            self.containers[id(thing)] = thing, contents
        return contents.values()

    def check_sealed(self) -> None:
        """Called at the end of a run-time branch or turn that began in this state."""
        for thing, before in self._sealed:
            if digest(thing) != before:
                raise UnmergedError(
                    f"a {type(thing).__name__} is changed under a run-time condition: keep the "
                    "numbers in variables, a list of fixed length or a kernel_api.PrivateArray"
                )

    def restore(self) -> None:
        for container, contents in self.containers.values():
            fill(container, contents)
