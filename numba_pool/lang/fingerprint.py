"""What a user's kernel takes from its surroundings: globals, closures and other functions.

Tracing compiles those in. So a kernel's code is reused only while its fingerprint stays the same.
"""

from __future__ import annotations

import types
from typing import Any

import numpy as np

from .python import names_in

_FIXED_PACKAGES = ("numba_pool", "numpy", "math", "builtins", "operator", "functools", "itertools")


def fingerprint(*things: Any) -> tuple[Any, ...]:
    names: set[str] = set()  # every attribute that the functions met so far may read
    while True:
        known, found = len(names), []  # type: int, list[Any]
        _visit(things, names, {}, found)
        if len(names) == known:
            return tuple(found)


def _visit(thing: Any, names: set[str], seen: dict[int, Any], found: list[Any]) -> None:
    if thing is None or isinstance(thing, (int, float, str, bytes, range, np.generic, np.dtype)):
        found.append(repr(thing))
        return
    if id(thing) in seen:
        found.append(list(seen).index(id(thing)))
        return
    seen[id(thing)] = thing
    if isinstance(thing, np.ndarray):
        found.append((thing.shape, thing.dtype, thing.tobytes()))
        return
    parts = _parts(thing, names)
    found.append((getattr(thing, "__code__", None), type(thing), len(parts)))
    if not parts and callable(thing):
        found.append(repr(thing))
    for part in parts:
        _visit(part, names, seen, found)


def _parts(thing: Any, names: set[str]) -> list[Any]:
    if isinstance(thing, dict):
        return [*thing.keys(), *thing.values()]
    if isinstance(thing, (tuple, list, set, frozenset)):
        return list(thing)
    holders = ("__wrapped__", "py_func", "__func__", "__self__", "func", "args", "keywords", "fget")
    is_module = isinstance(thing, types.ModuleType)
    if not is_module and hasattr(thing, "__wrapped__"):
        return [thing.__wrapped__]
    if isinstance(thing, (types.ModuleType, types.FunctionType, type)):
        home = thing.__name__ if is_module else thing.__module__
        if str(home).split(".")[0] in _FIXED_PACKAGES:
            return []
    if isinstance(thing, types.FunctionType):
        mentioned = names_in(thing.__code__)
        names |= mentioned
        closure = [cell.cell_contents for cell in thing.__closure__ or ()]
        used = [thing.__globals__[name] for name in sorted(mentioned & thing.__globals__.keys())]
        return [*used, *closure, thing.__defaults__, thing.__kwdefaults__]
    wanted = sorted(names.union(() if is_module else holders) & set(dir(thing)))
    called = [type(thing).__call__] if isinstance(type(thing).__call__, types.FunctionType) else []
    return [getattr(thing, name, None) for name in wanted] + called
