"""What a call in a user's kernel does, by what is called."""

from __future__ import annotations

import functools
import types
from collections.abc import Iterator, Sequence
from typing import Any

import numba
import numpy as np

from ..errors import KernelError, NotKnownError
from ..form.formats import NUMBER_NAMES
from ..plain.helpers import element_type
from ..syntax.dialect import Dialect, Keywords
from ..syntax.flow import flow
from ..syntax.interpreter import Routine
from ..syntax.iteration import Cursor
from ..syntax.source import definition_of
from ..syntax.state import Inert
from . import objects, prelude, sourceless
from .builtin import BUILT_IN, OPERATOR_FUNCTIONS, sort
from .functions import OF_NUMBERS
from .kinds import BOOL, FLOAT, INT, Kind, numpy_kind
from .numbers import Unknown, convert, kind_of, truth_value
from .snapshots import Missing, Outside, OutsideFunction, home_of, is_library

_CHANGING = {
    "append", "extend", "insert", "remove", "pop", "clear", "sort", "reverse", "update",
    "setdefault", "popitem", "add", "discard",
}  # fmt: skip
_WRAPPED_AS = "py_func", "__wrapped__"  # by Numba's decorators, by ours and by functools'


def call(dialect: Dialect, function: Any, arguments: Sequence[Any], keywords: Keywords) -> object:
    if isinstance(function, (Routine, objects.Native)):
        return function(*arguments, **keywords)
    if isinstance(function, functools.partial):
        return call(
            dialect, function.func, [*function.args, *arguments], function.keywords | keywords
        )
    if isinstance(function, types.MethodType):
        if isinstance(function.__self__, Inert) and not isinstance(function.__self__, Outside):
            return function(*arguments, **keywords)
        return call(dialect, function.__func__, [function.__self__, *arguments], keywords)
    if isinstance(function, OutsideFunction):
        return _call_users(dialect, function, arguments, keywords)
    method = objects.special_method(function, "__call__")
    if method and (not isinstance(function, Outside) or _unwrapped(function) is None):
        return call(dialect, method, arguments, keywords)
    if isinstance(function, Outside):
        inner = None if objects.is_known((arguments, keywords)) else _unwrapped(function)
        return (
            call(dialect, inner, arguments, keywords)
            if inner is not None
            else objects.call_outside(function, arguments, keywords)
        )
    if not callable(function):
        raise TypeError(f"a {kind_of(function) or type(function).__name__} cannot be called")
    result = _replaced(dialect, function, arguments, keywords)
    if result is not NotImplemented:
        return result
    if isinstance(function, type) and (objects.is_ours(function) or not is_library(function)):
        return objects.instantiate(function, arguments, keywords)
    if isinstance(function, types.FunctionType) and objects.is_ours(function):
        definition = definition_of(function, is_trusted=True)
        assert definition, "numba_pool must be installed with its source"
        return Routine.of(function, definition, dialect)(*arguments, **keywords)
    return _call_library(function, arguments, keywords)


def _unwrapped(function: Outside) -> object:
    """The plain function behind a decorated one, or NumPy's in place of dpnp's."""
    if home_of(function.kind).startswith("dpnp"):
        return getattr(np, str(objects.attribute(function, "name_")), None)
    found = (objects.attribute(function, name) for name in _WRAPPED_AS)
    is_transparent = home_of(function.kind).partition(".")[0] in (
        "numba",
        "numba_cuda",
        "numba_pool",
        "functools",
    )
    return (
        next((it for it in found if it is not Missing.ATTRIBUTE), None) if is_transparent else None
    )


def _call_users(
    dialect: Dialect, function: Any, arguments: Sequence[object], keywords: Keywords
) -> object:
    """A helper that cannot be compiled may still be called, if all its arguments are known."""
    results = []

    def compiled() -> None:
        if function.definition is None:
            results.append(sourceless.call(function, arguments, keywords, dialect))
        else:
            results.append(
                Routine.of(function, function.definition, dialect)(*arguments, **keywords)
            )

    def as_it_is() -> None:
        results.append(objects.call_outside(function, arguments, keywords))

    if objects.is_changeable(function.home):
        as_it_is()
    elif objects.is_known((arguments, keywords)):
        flow().attempt(compiled, as_it_is)
    else:
        compiled()
    return results[-1]


def _cast_kind(function: Any) -> Kind | None:
    if isinstance(function, (numba.types.Number, numba.types.Boolean)):
        return numpy_kind(element_type(function))
    if isinstance(function, type) and issubclass(function, np.generic):
        return (
            numpy_kind(np.dtype(function))
            if function.__name__.rstrip("_") in NUMBER_NAMES
            else None
        )
    return next((kind for kind in (BOOL, INT, FLOAT) if function is kind.type), None)


def _replaced(
    dialect: Dialect, function: Any, arguments: Sequence[Any], keywords: Keywords
) -> object:
    given = [thing for thing in (*arguments, *keywords.values()) if thing is not None]
    are_numbers = bool(given) and all(map(kind_of, given))
    if function is bool and arguments and not are_numbers:
        return truth_value(dialect.truth(*arguments))
    if are_numbers and len(given) == 1 and (kind := _cast_kind(function)):
        return convert(given[0], kind)
    if isinstance(getattr(function, "__self__", None), (list, dict, set, np.ndarray)):
        return NotImplemented
    if are_numbers and function in OF_NUMBERS:
        return OF_NUMBERS[function](*arguments, **keywords)
    if function in OPERATOR_FUNCTIONS and len(arguments) <= 2:
        return dialect.operate(OPERATOR_FUNCTIONS[function], *arguments)
    converts = function in (abs, float, int) and arguments
    if converts and (method := objects.special_method(arguments[0], f"__{function.__name__}__")):
        return call(dialect, method, [], {})
    return BUILT_IN[function](*arguments, **keywords) if function in BUILT_IN else NotImplemented


def _call_library(function: Any, arguments: Sequence[Any], keywords: Keywords) -> object:
    owner, name = getattr(function, "__self__", None), getattr(function, "__name__", "this")
    is_method = isinstance(owner, (list, dict, set))
    if is_method and name in _CHANGING:
        objects.refuse_change(owner, f"this {type(owner).__name__}")
    if isinstance(owner, list) and name == "sort":
        sort(owner, **keywords)
        return None
    if isinstance(owner, dict) and name == "get" and isinstance(arguments[0], Unknown):
        return flow().call(prelude.look_up, [owner, *arguments, None][:3], {})
    if not is_method and any(type(thing) is Outside for thing in arguments):
        return objects.call_outside(function, arguments, keywords)
    try:
        result = function(*arguments, **keywords)
    except TypeError as error:
        is_ours = isinstance(error, KernelError) and not isinstance(error, NotKnownError)
        if is_ours or objects.is_known((arguments, keywords)):
            raise
        raise NotKnownError(
            f"{name} cannot take what is known only at run time: write it as a loop, or with the "
            "functions of numbers that math and NumPy have"
        ) from error
    is_new_iterator = isinstance(result, Iterator) and not isinstance(result, Cursor)
    return Cursor(result, owner, *arguments) if is_new_iterator else result
