"""What Python's builtins, `math` and NumPy's functions mean in device code."""

from __future__ import annotations

import builtins
import functools
import math
import operator
import types
from collections.abc import Callable, Iterable
from contextvars import ContextVar
from typing import Any

import numpy as np

from . import maths
from .control import loop, negate
from .maths import power
from .trace import KernelError, current
from .values import BOOL, Number, Value, cast, clamp, is_known, maximum, minimum, view, where

_LONGEST_UNROLLED_RANGE = 32
_MOST_PATHS = 256
_C_LIBRARY = (
    "sin cos tan asin acos atan atan2 sinh cosh tanh asinh acosh atanh "
    "log log2 log10 log1p exp2 expm1 erf erfc hypot cbrt fmod"
)


def _range(*bounds: Number) -> Iterable[Any]:
    if all(map(is_known, bounds)) and len(range(*bounds)) <= _LONGEST_UNROLLED_RANGE:
        return range(*bounds)
    return loop(0, *bounds) if len(bounds) == 1 else loop(*bounds)


def _extreme(beats: Callable[[Any, Any], Any]) -> Callable[..., Number]:
    """Python's `max` or `min`: a later argument wins only if it compares better."""

    def extreme(*numbers: Any) -> Number:
        candidates = numbers[0] if len(numbers) == 1 else numbers
        return functools.reduce(lambda a, b: where(beats(b, a), b, a), candidates)

    return extreme


def _copysign(x: Number, sign: Number) -> Value:
    sign, size = maths.real(sign), abs(maths.real(x))
    return where(view(sign, f"i{sign.dtype.itemsize}") < 0, -size, size)


def _on_values(function: Callable[..., Any]) -> Callable[..., Any]:
    return lambda *xs: function(*(x.item() if isinstance(x, np.generic) else x for x in xs))


_FUNCTIONS: dict[str, Callable[..., Any]] = {
    **{name: functools.partial(maths.library_call, name) for name in _C_LIBRARY.split()},
    **{
        name: getattr(maths, name)
        for name in ["sqrt", "exp", "floor", "trunc", "rint", "isnan", "isfinite"]
    },
    "ceil": lambda x: -maths.floor(-x),
    "isinf": lambda x: abs(x) == math.inf,
    "copysign": _copysign,
    "fabs": abs,
    "pow": power,
}
_NUMPY: dict[str, Callable[..., Any]] = {
    **_FUNCTIONS,
    **{f"arc{name[1:]}": _FUNCTIONS[name] for name in _FUNCTIONS if name[0] == "a"},
    "add": operator.add, "subtract": operator.sub, "multiply": operator.mul,
    "divide": operator.truediv, "negative": operator.neg, "power": power, "absolute": abs,
    "less": operator.lt, "less_equal": operator.le, "equal": operator.eq,
    "greater": operator.gt, "greater_equal": operator.ge, "not_equal": operator.ne,
    "maximum": maximum, "minimum": minimum, "clip": clamp, "where": where, "round": maths.rint,
    "square": lambda x: x * x, "reciprocal": lambda x: 1 / x,
    "sign": lambda x: where(x > 0, 1, where(x < 0, -1, x)),
}  # fmt: skip
_MEANINGS: dict[Any, Callable[..., Any]] = {
    **{getattr(math, name): f for name, f in _FUNCTIONS.items() if hasattr(math, name)},
    **{t: functools.partial(cast, dtype=t) for t in (np.dtype(c).type for c in "bBhHiIlLfd")},
    max: _extreme(operator.gt),
    min: _extreme(operator.lt),
    round: maths.rint,
    float: maths.real,
    bool: functools.partial(cast, dtype=BOOL),
    int: lambda x: cast(x, current().index),
}


def for_ufunc(function: Any) -> Callable[..., Any]:
    if function.__name__ not in _NUMPY:
        raise KernelError(f"numpy.{function.__name__} is not available in device code")
    return _on_values(_NUMPY[function.__name__])


def _holds_values(arguments: Iterable[Any]) -> bool:
    return any(
        _holds_values(a) if isinstance(a, (tuple, list)) else isinstance(a, Value)
        for a in arguments
    )


def resolve(function: Any) -> Any:
    """What to call in place of a function that device code names."""
    if function is range:
        return _range
    if hasattr(function, "py_func"):  # a Numba function
        return with_device_names(function.py_func)
    if not isinstance(function, (type, types.BuiltinFunctionType)) or function not in _MEANINGS:
        return function

    def on_either(*arguments: Any, **keywords: Any) -> Any:
        given = [list(a) if isinstance(a, types.GeneratorType) else a for a in arguments]
        return (_MEANINGS[function] if _holds_values(given) else function)(*given, **keywords)

    return on_either


class _Module:
    """A module whose functions are resolved."""

    def __init__(self, module: types.ModuleType) -> None:
        self._module = module

    def __getattr__(self, name: str) -> Any:
        return _renamed(getattr(self._module, name))


def _renamed(thing: Any) -> Any:
    if isinstance(thing, types.ModuleType):
        return _Module(thing)
    if isinstance(thing, types.FunctionType) and not is_ours(thing.__globals__):
        return lambda *arguments, **keywords: with_device_names(thing)(*arguments, **keywords)
    return resolve(thing) if callable(thing) else thing


def is_ours(namespace: dict[str, Any]) -> bool:
    return str(namespace.get("__name__")).split(".")[0] == "numba_pool"


def with_device_names(function: Any) -> Callable[..., Any]:
    """A copy of a function in which `math.exp`, `max` and the like accept run-time values.

    Unlike `rewrite`, this needs no source code, so it serves lambdas too.
    """
    if isinstance(function, functools.partial):
        inner = with_device_names(function.func)
        return functools.partial(inner, *function.args, **function.keywords)
    if isinstance(function, types.MethodType):
        return types.MethodType(with_device_names(function.__func__), function.__self__)
    if not isinstance(function, types.FunctionType):
        return resolve(function)
    names = {name: resolve(getattr(builtins, name)) for name in ("max", "min", "round", "float")}
    used = names_in(function.__code__) & function.__globals__.keys()
    names |= {name: _renamed(function.__globals__[name]) for name in used}
    cells = tuple(types.CellType(_renamed(c.cell_contents)) for c in function.__closure__ or ())
    copy = types.FunctionType(function.__code__, names, None, function.__defaults__, cells)
    copy.__kwdefaults__ = function.__kwdefaults__
    return copy


def names_in(code: types.CodeType) -> set[str]:
    """The global and attribute names that some code, or code nested in it, mentions."""
    nested = (names_in(c) for c in code.co_consts if isinstance(c, types.CodeType))
    return set(code.co_names).union(*nested)


_decider: ContextVar[Callable[[Value], bool]] = ContextVar("decider")


def decide(condition: Value) -> bool:
    """The truth of a run-time value, when Python itself asks for it."""
    decider = _decider.get(None)
    if decider is None:
        raise KernelError(
            "a run-time value is tested in code that is not marked @kernel or @device, "
            "or whose source file cannot be read"
        )
    return decider(condition)


def on_every_path(function: Callable[[Value], Number], argument: Value) -> Number:
    """Trace a pure function of one number on many lanes at once, whatever branches it takes.

    The function is run once for each way through its conditions, and each lane takes the result
    of its own way.
    """
    pending: list[list[bool]] = [[]]
    result: Number = None
    for _ in range(_MOST_PATHS):
        answers, conditions = pending.pop(), []  # type: list[bool], list[Number]

        def answer(condition: Value, answers: Any = answers, conditions: Any = conditions) -> bool:
            if len(conditions) == _MOST_PATHS:
                raise KernelError("a loop that depends on the element cannot be linked")
            if len(conditions) == len(answers):
                pending.append([*answers, False])
                answers.append(True)
            truth = answers[len(conditions)]
            conditions.append(cast(condition, BOOL) if truth else negate(condition))
            return bool(truth)

        token = _decider.set(answer)
        try:
            outcome = cast(_number(function(argument)), argument.dtype)
        finally:
            _decider.reset(token)
        taken = functools.reduce(operator.and_, conditions, True)
        result = outcome if result is None else where(taken, outcome, result)
        if not pending:
            return result
    raise KernelError(f"the function has more than {_MOST_PATHS} paths through its conditions")


def _number(outcome: Any) -> Number:
    if not isinstance(outcome, (Value, int, float, np.number)):
        raise KernelError(f"the function must return a number, not {outcome!r}")
    return outcome
