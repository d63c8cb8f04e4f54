"""What a kernel that runs as plain Python finds around it."""

from __future__ import annotations

import functools
import types
from collections.abc import Callable
from typing import Any

import numpy as np

from .helpers import cast

_MAKERS = "empty", "zeros", "ones", "full"


class _Integers(np.ndarray):
    """Like those of an argument, its elements are read as Python's, and wrap when stored."""

    def __getitem__(self, key: Any) -> Any:
        found = super().__getitem__(key)
        return int(found) if isinstance(found, np.integer) else found

    def __setitem__(self, key: Any, value: Any) -> None:
        if isinstance(value, (int, float, np.number)):
            value = cast(value, self.dtype)
        super().__setitem__(key, value)


class _Globals(dict[str, Any]):
    def __getitem__(self, name: str) -> Any:
        return as_a_kernel_sees(super().__getitem__(name))


class _NumPy:
    def __getattr__(self, name: str) -> Any:
        found = getattr(np, name)
        return functools.partial(_made, found) if name in _MAKERS else found


def _made(make: Callable[..., np.ndarray], *arguments: Any, **keywords: Any) -> Any:
    return as_a_kernel_sees(make(*arguments, **keywords))


def as_a_kernel_sees(thing: Any, within: tuple[object, ...] = ()) -> Any:
    """The same, but that the integer arrays which it names or makes give Python's integers."""
    if thing is np:
        return _NumPy()
    if type(thing) is np.ndarray and thing.dtype.kind in "iu":
        return thing.view(_Integers)
    if not isinstance(thing, types.FunctionType) or _is_of_a_library(thing) or thing in within:
        return thing
    cells = tuple(_cell(cell, (*within, thing)) for cell in thing.__closure__ or ())
    space = _Globals(thing.__globals__)
    seen = types.FunctionType(thing.__code__, space, thing.__name__, thing.__defaults__, cells)
    seen.__kwdefaults__ = thing.__kwdefaults__
    return seen


def _is_of_a_library(function: types.FunctionType) -> bool:
    return (function.__module__ or "").partition(".")[0] in ("numba_pool", "numpy")


def _cell(cell: types.CellType, within: tuple[object, ...]) -> types.CellType:
    try:
        return types.CellType(as_a_kernel_sees(cell.cell_contents, within))
    except ValueError:  # not yet set
        return cell
