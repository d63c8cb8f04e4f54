"""Attributes, methods and instances, of objects from outside the kernel and of its own."""

from __future__ import annotations

import dataclasses
import functools
import types
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from ..errors import KernelError, NotKnownError
from ..syntax.dialect import Keywords
from ..syntax.digests import digest
from ..syntax.flow import flow
from ..syntax.iteration import Once
from ..syntax.state import Inert, contents_of
from . import prelude
from .arrays import View
from .context import context
from .kinds import BOOL, FLOAT, INT, numpy_kind
from .numbers import Mixed, Unknown, convert, main_kind
from .snapshots import Missing, Outside, OutsideFunction, home_of, is_kept, is_library

_OF_ARRAYS = "shape", "ndim", "dtype", "size", "itemsize"
_CHANGEABLE = "random", "_random", "time", "secrets", "uuid", "datetime", "numpy.random"


def is_ours(thing: object) -> bool:
    return home_of(thing).startswith("numba_pool.")


def is_known(thing: object) -> bool:
    """Whether it holds nothing that depends on the run, and so can be given to any Python."""
    if isinstance(thing, Outside) or is_kept(thing):
        return True
    if isinstance(thing, (types.MethodType, types.BuiltinMethodType)):
        return is_known(thing.__self__)
    if isinstance(thing, slice):
        return is_known((thing.start, thing.stop, thing.step))
    return not isinstance(thing, Inert) and all(map(is_known, (contents_of(thing) or {}).values()))


def refuse_change(owner: object, name: str) -> None:
    is_shared = isinstance(owner, (Outside, type, types.ModuleType))
    if is_shared or context().snapshot.is_outside(owner):
        raise KernelError(
            f"{name} belongs to the code around the kernel, and all work-items would change it: "
            "write to an array that is passed in"
        )


def _attribute(owner: object, name: str) -> object:
    return getattr(owner, name, Missing.ATTRIBUTE)


def _member(kind: type, name: str) -> tuple[str, object]:
    """What a class has under a name, and how an instance gets at it."""
    found = next(
        (vars(base)[name] for base in kind.__mro__ if name in vars(base)), Missing.ATTRIBUTE
    )
    if isinstance(found, property):
        return "property", found.fget
    if isinstance(found, (staticmethod, classmethod)):
        return type(found).__name__, found.__func__
    if isinstance(found, types.FunctionType):
        return "method", found
    return ("built in", None) if hasattr(found, "__get__") else ("value", found)


def member(kind: type, name: str) -> tuple[str, Any]:
    return _member(kind, name) if is_library(kind) else context().snapshot.read(_member, kind, name)


def special_method(owner: object, name: str) -> Any:
    """A method such as `__add__`, bound, if a user has written it in Python."""
    kind = owner.kind if isinstance(owner, Outside) else type(owner)
    if is_library(kind):
        return None
    role, function = member(kind, name)
    is_written = role == "method" and isinstance(function, OutsideFunction) and function.definition
    return functools.partial(function, owner) if is_written else None


def attribute(owner: Any, name: str) -> object:
    """`Missing.ATTRIBUTE` if it has none."""
    if isinstance(owner, Unknown):
        return _of_number(owner, name)
    if isinstance(owner, View):
        if name not in _OF_ARRAYS:
            raise KernelError(f"an array in a kernel has {', '.join(_OF_ARRAYS)}, but no {name}")
        return getattr(owner.usable("the array"), name)
    if is_library(owner) and (is_kept(found := _attribute(owner, name)) or is_ours(owner)):
        return found
    if isinstance(owner, (Outside, type, types.ModuleType)):
        return context().snapshot.read(_attribute, owner, name)
    kind = type(owner)
    if isinstance(owner, (Inert, np.generic)) or (is_library(kind) and not is_ours(kind)):
        return _attribute(owner, name)
    role, found = member(kind, name)
    if role == "property":
        return flow().call(found, [owner], {})
    if role == "built in" or name in getattr(owner, "__dict__", ()):
        return _attribute(owner, name)
    bound = {"method": [owner], "classmethod": [kind]}.get(role)
    return functools.partial(found, *bound) if bound else found


def _of_number(number: Unknown, name: str) -> object:
    kind = main_kind(number)
    if name == "real":
        return number
    if kind is INT and name in ("bit_length", "bit_count"):
        return functools.partial(getattr(prelude, name), number)
    if isinstance(number, Mixed) or kind.is_weak or name not in ("dtype", "item", "astype"):
        hint = ": for an Item, launch with call_kernel" * name.startswith("get_")
        raise NotKnownError(f"a run-time {kind} has no {name} in a kernel{hint}")
    if name == "astype":
        return Native(lambda dtype: convert(number, numpy_kind(np.dtype(dtype))))
    plain = FLOAT if kind.is_float else BOOL if kind.is_bool else INT
    return kind.dtype if name == "dtype" else Native(lambda: convert(number, plain))


@dataclasses.dataclass(frozen=True, eq=False)
class Native(Inert):
    """A function of the compiler's own, which a kernel can hold and call."""

    function: Callable[..., object]

    def __call__(self, *arguments: object, **keywords: object) -> object:
        return self.function(*arguments, **keywords)


def instantiate(kind: type, arguments: Sequence[object], keywords: Keywords) -> object:
    role, initializer = member(kind, "__init__")
    is_written = role == "method" and getattr(initializer, "definition", None) is not None
    if not is_written and not dataclasses.is_dataclass(kind):
        is_plain = role != "method" and issubclass(kind, tuple)
        return kind(*arguments, **keywords) if is_plain else call_outside(kind, arguments, keywords)
    if kind.__new__ is not object.__new__:
        raise KernelError(f"{kind.__name__} has a __new__, which a kernel cannot run")
    instance: object = object.__new__(kind)
    if is_written:
        flow().call(initializer, [instance, *arguments], keywords)
        return instance
    for name, thing in _fields(kind, arguments, keywords).items():
        object.__setattr__(instance, name, thing)
    if (finish := attribute(instance, "__post_init__")) is not Missing.ATTRIBUTE:
        flow().call(finish, [], {})
    return instance


def _fields(kind: Any, arguments: Sequence[object], keywords: Keywords) -> Keywords:
    fields = dataclasses.fields(kind)
    positional = [field.name for field in fields if field.init and not field.kw_only]
    given = dict(**dict(zip(positional, arguments, strict=False)), **keywords)
    if len(arguments) > len(positional) or given.keys() - {f.name for f in fields if f.init}:
        raise TypeError(f"{kind.__name__} takes {', '.join(f.name for f in fields if f.init)}")
    for field in (field for field in fields if field.name not in given):
        if field.default is not dataclasses.MISSING:
            given[field.name] = (
                field.default if is_kept(field.default) else attribute(kind, field.name)
            )
        elif field.default_factory is not dataclasses.MISSING:
            factory = context().snapshot.read(_default_factory, kind, field.name)
            given[field.name] = flow().call(factory, [], {})
        elif field.init:
            raise TypeError(f"{kind.__name__} needs {field.name}")
    return {field.name: given[field.name] for field in fields if field.name in given}


def _default_factory(kind: Any, name: str) -> object:
    return kind.__dataclass_fields__[name].default_factory


def is_changeable(home: str) -> bool:
    """Whether a module's functions give other results from call to call."""
    return any(f"{home}.".startswith(f"{name}.") for name in _CHANGEABLE)


def _call_purely(function: Any, arguments: Sequence[object], keywords: Keywords) -> object:
    owner = getattr(function, "__self__", None)
    if any(is_changeable(home_of(thing)) for thing in (function, owner, type(owner))):
        raise KernelError(
            f"{getattr(function, '__name__', 'this')} gives another result on each call: "
            "fill an array with its results, and pass that in"
        )
    before = digest((owner, arguments, keywords))
    result = function(*arguments, **keywords)
    if digest((owner, arguments, keywords)) != before:
        raise KernelError("this call changes its object or arguments, in code that is not compiled")
    return list(result) if isinstance(result, types.GeneratorType) else result


def call_outside(function: object, arguments: Sequence[object], keywords: Keywords) -> Any:
    """Call what cannot be compiled, once for all work-items, and again before each launch."""
    arguments = [thing.collect() if isinstance(thing, Once) else thing for thing in arguments]
    if not is_known((function, arguments, keywords)):
        kind = function.kind if isinstance(function, Outside) else function
        raise NotKnownError(
            f"{getattr(kind, '__name__', 'this')} cannot be compiled, so it takes only what is "
            "known at compile time: write it in plain Python, with math or NumPy's ufuncs"
        )
    return context().snapshot.read(_call_purely, function, list(arguments), keywords)
