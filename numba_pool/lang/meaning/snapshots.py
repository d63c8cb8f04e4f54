"""What a user's function reads from around it: globals, closures, attributes and foreign calls.

Tracing sees copies of containers, and stand-ins for other objects. Each read is recorded. Doing the
same reads again tells whether compiled code still holds, also for a new function of the same text.
Once sealed, a snapshot answers from its record alone, and keeps none of the user's objects alive.
"""

from __future__ import annotations

import enum
import functools
import hashlib
import math
import types
from collections.abc import Callable, Hashable, Sequence
from typing import Any, NamedTuple, NoReturn

import numba
import numpy as np

from ..arguments import Fixed
from ..errors import KernelError
from ..syntax.digests import digest
from ..syntax.flow import flow
from ..syntax.source import definition_of
from ..syntax.state import Inert

_LIBRARIES = {
    "builtins", "math", "cmath", "operator", "_operator", "itertools", "functools", "_functools",
    "collections", "types", "bisect", "_bisect", "heapq", "_heapq", "dataclasses", "typing",
    "numpy", "ml_dtypes", "numba", "numba_pool",
}  # fmt: skip
_ATOMS = (
    int, float, complex, str, bytes, range, frozenset, type(None), type(...), type(NotImplemented),
    np.generic, np.dtype, np.ufunc, enum.Enum, numba.types.Type,
)  # fmt: skip
_ROUTINES = types.FunctionType, types.MethodDescriptorType, type(np.clip), type


class Missing(enum.Enum):
    ATTRIBUTE = enum.auto()


def home_of(thing: object) -> str:
    if isinstance(thing, types.ModuleType):
        return thing.__name__
    return str(getattr(getattr(thing, "__objclass__", thing), "__module__", None))


def is_library(thing: object) -> bool:
    """Whether it is a module, class or function that is the same in every call."""
    if isinstance(thing, types.BuiltinFunctionType):
        if not isinstance(thing.__self__, (types.ModuleType, type(None))):
            return False
    elif not isinstance(thing, (types.ModuleType, *_ROUTINES)):
        return False
    home = home_of(thing)
    return home.partition(".")[0] in _LIBRARIES and not home.startswith("numpy.random")


def is_kept(thing: object) -> bool:
    """Whether tracing sees the thing itself."""
    return isinstance(thing, (type, *_ATOMS)) or is_library(thing)


class Outside(Inert):
    """Stands for an object that was there before the kernel."""

    def __init__(self, number: int, thing: object) -> None:
        self.number, self.kind, self.code_digest = number, type(thing), b""

    def _refuse(self, *others: object) -> NoReturn:
        raise KernelError(f"a {self.kind.__name__} from outside the kernel cannot be used so")

    __bool__ = __eq__ = __str__ = __format__ = _refuse
    __hash__ = object.__hash__


class OutsideFunction(Outside):
    def __init__(self, number: int, function: types.FunctionType) -> None:
        super().__init__(number, function)
        self.code, self.definition = function.__code__, definition_of(function)
        self.__name__, self.home = function.__name__, home_of(function)
        self.__module__, self.code_digest = "outside", digest(self.code)

    def __call__(self, *arguments: object, **keywords: object) -> object:
        return flow().call(self, arguments, keywords)


class _Read(NamedTuple):
    reader: Callable[..., object]
    arguments: tuple[object, ...]
    result: object


def _parts(thing: Any) -> Sequence[object] | None:
    kind = type(thing)
    if kind is list or isinstance(thing, tuple):
        return thing
    if kind is dict:
        return [part for pair in thing.items() for part in pair]
    if kind is slice:
        return thing.start, thing.stop, thing.step
    if kind is functools.partial:
        return thing.func, thing.args, thing.keywords
    return (thing.__func__, thing.__self__) if kind is types.MethodType else None


def _with_parts(like: Any, parts: list[Any]) -> object:
    if isinstance(like, tuple):
        return tuple.__new__(type(like), parts)
    if isinstance(like, dict):
        return dict(zip(parts[::2], parts[1::2], strict=True))
    if isinstance(like, functools.partial):
        return functools.partial(parts[0], *parts[1], **parts[2])
    return parts if isinstance(like, list) else type(like)(*parts)


def _thawed(frozen: object, live: dict[int, object]) -> object:
    if isinstance(frozen, Outside):
        return live[frozen.number]
    parts = _parts(frozen)
    return frozen if parts is None else _with_parts(frozen, [_thawed(p, live) for p in parts])


def _matches(frozen: Any, thing: Any, live: dict[int, object]) -> bool:
    """Also learns what the stand-ins stand for."""
    if frozen is thing:
        return True
    if isinstance(frozen, Outside):
        if type(thing) is not frozen.kind or live.setdefault(frozen.number, thing) is not thing:
            return False
        return type(frozen) is Outside or thing.__code__ == frozen.code  # type: ignore[attr-defined]
    if type(frozen) is not type(thing):
        return False
    if isinstance(frozen, (np.ndarray, np.generic)):
        is_alike = (frozen.shape, frozen.dtype) == (thing.shape, thing.dtype)
        return is_alike and frozen.tobytes() == thing.tobytes()
    if isinstance(frozen, float):
        return frozen.hex() == thing.hex() and math.copysign(1, frozen) == math.copysign(1, thing)
    if (parts := _parts(frozen)) is None:
        return bool(frozen == thing)
    others = _parts(thing) or ()
    pairs = zip(parts, others, strict=True)
    return len(parts) == len(others) and all(_matches(a, b, live) for a, b in pairs)


class Snapshot(Fixed, Inert):
    def __init__(self, roots: Sequence[object]) -> None:
        self._live: dict[int, object] | None = {}
        self._frozen: dict[int, tuple[object, object]] = {}  # by the original's id
        self._copies: list[object] = []
        self._classes: list[type] = []
        self._reads: dict[Hashable, _Read] = {}
        self.roots = tuple(map(self._freeze, roots))
        self.key = ""  # once sealed: equal for snapshots that give the same code

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Snapshot) and self.key == other.key

    def __hash__(self) -> int:
        return hash(self.key)

    def __repr__(self) -> str:
        return f"<snapshot {self.key}>"

    def __deepcopy__(self, memo: object) -> Snapshot:
        return self

    def is_outside(self, thing: object) -> bool:
        is_container = isinstance(thing, (list, dict, set, np.ndarray))
        return any(thing is it for it in self._copies) if is_container else False

    def _freeze(self, thing: Any) -> object:
        assert self._live is not None
        if is_kept(thing):
            return thing
        if id(thing) not in self._frozen:
            frozen: object
            if (parts := _parts(thing)) is not None and not _is_opaque_method(thing):
                frozen = _with_parts(thing, [self._freeze(part) for part in parts])
            elif type(thing) is np.ndarray and not thing.dtype.hasobject:
                frozen = np.frombuffer(thing.tobytes(), thing.dtype).reshape(thing.shape)
            elif type(thing) is set and all(map(is_kept, thing)):
                frozen = set(thing)
            else:
                kind = OutsideFunction if isinstance(thing, types.FunctionType) else Outside
                frozen = kind(len(self._live), thing)
                self._live[frozen.number] = thing
            self._frozen[id(thing)] = thing, frozen
            if isinstance(frozen, (list, dict, set, np.ndarray)):
                self._copies.append(frozen)
        return self._frozen[id(thing)][1]

    def _token(self, frozen: Any) -> Hashable:
        """The same in another process."""
        if isinstance(frozen, Outside):
            return frozen.number, self._token(frozen.kind), frozen.code_digest
        if (parts := _parts(frozen)) is not None:
            return self._token(type(frozen)), *map(self._token, parts)
        if is_library(frozen):
            return home_of(frozen), getattr(frozen, "__qualname__", "")
        if isinstance(frozen, type):
            self._classes += [frozen] * (frozen not in self._classes)
            return "class", self._classes.index(frozen)
        return repr(frozen) if isinstance(frozen, (int, float, str)) else digest(frozen)

    def read(self, reader: Callable[..., object], *arguments: object) -> Any:
        """`reader(*arguments)`, done on the real objects, with a frozen result."""
        key = reader.__name__, self._token(arguments)
        if key not in self._reads:
            if self._live is None:
                raise KernelError(
                    "this reads something from outside that it did not read when it was prepared: "
                    "read it before any test of the array's type"
                )
            thing = reader(*(_thawed(argument, self._live) for argument in arguments))
            self._reads[key] = _Read(reader, tuple(map(_copied, arguments)), self._freeze(thing))
        return self._reads[key].result

    def holds_for(self, roots: Sequence[object]) -> bool:
        """Whether tracing these would read just the same."""
        live: dict[int, object] = {}
        try:
            for frozen, root in zip(self.roots, roots, strict=True):
                if not _matches(frozen, root, live):
                    return False
            for reader, arguments, result in self._reads.values():
                thing = reader(*[a if type(a) is str else _thawed(a, live) for a in arguments])
                if thing is not result and not _matches(result, thing, live):
                    return False
        except Exception:  # tracing will meet it again, and show the line
            return False
        return True

    def seal(self) -> None:
        if self._live is None:
            return
        if not self.holds_for([_thawed(root, self._live) for root in self.roots]):
            raise KernelError(
                "the function changes something outside it, or calls something whose result "
                "changes from call to call: work that out before the launch, and pass it in"
            )
        tokens = [(key, self._token(read.result)) for key, read in self._reads.items()]
        text = repr((self._token(self.roots), tokens, list(map(id, self._classes))))
        self.key = hashlib.sha256(text.encode()).hexdigest()
        self._live, self._frozen = None, {}


def _copied(thing: object) -> object:
    """The kernel may go on to change a list of its own that it has passed to a function."""
    parts = _parts(thing)
    return thing if parts is None else _with_parts(thing, list(map(_copied, parts)))


def _is_opaque_method(thing: object) -> bool:
    return isinstance(thing, types.MethodType) and type(thing.__func__) is not types.FunctionType


class Recent:
    """The last few things that were made for a key, each with the snapshot that it holds for."""

    def __init__(self, most_keys: int = 1024, most_each: int = 16) -> None:
        self._entries: dict[Hashable, list[tuple[Snapshot, Any]]] = {}
        self._most_keys, self._most_each = most_keys, most_each

    def find(self, key: Hashable, roots: Sequence[object]) -> Any:
        for snapshot, thing in self._entries.get(key, ()):
            if snapshot.holds_for(roots):
                return thing
        return None

    def keep(self, key: Hashable, snapshot: Snapshot, thing: object) -> None:
        if len(self._entries) >= self._most_keys:
            self._entries.clear()
        self._entries[key] = [(snapshot, thing), *self._entries.get(key, [])][: self._most_each]
