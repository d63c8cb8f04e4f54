"""The functions of numbers in Python, `math` and NumPy."""

from __future__ import annotations

import functools
import math
import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from ..errors import KernelError
from ..form import maths
from ..form.values import Value, is_known, where
from . import floats, integers
from .floats import library
from .kinds import BOOL, FLOAT, INT, NP_BOOL, NP_FLOAT32, Kind, as_float_kind, promoted, strong
from .numbers import (
    Numeric,
    Scalar,
    Unknown,
    convert,
    each_case,
    float_of,
    int_of,
    integer,
    main_kind,
    select,
    truth_of,
    truth_value,
)
from .operators import COMPARISONS, binary, unary

_C_LIBRARY = (
    "sin cos tan asin acos atan atan2 sinh cosh tanh asinh acosh atanh exp exp2 expm1 "
    "log log2 log10 log1p erf erfc hypot cbrt fmod pow lgamma nextafter"
)
_OF_FLOATS: dict[str, Callable[..., Value]] = {
    **{name: functools.partial(library, name) for name in _C_LIBRARY.split()},
    "gamma": functools.partial(library, "tgamma"),
    "sqrt": maths.sqrt, "fabs": abs, "copysign": floats.copysign, "fma": maths.fma,
    "floor": maths.floor, "trunc": maths.trunc, "rint": floats.rint,
    "ceil": lambda x: floats.negative(maths.floor(floats.negative(x))),
    "degrees": lambda x: x * (180 / math.pi), "radians": lambda x: x * (math.pi / 180),
}  # fmt: skip
_TESTS: dict[str, Callable[[Value], Value]] = {
    "isnan": maths.isnan, "isfinite": maths.isfinite, "isinf": lambda x: abs(x) == math.inf,
    "signbit": floats.is_signed,
}  # fmt: skip
_ARITIES = dict.fromkeys(("atan2", "hypot", "fmod", "pow", "copysign", "nextafter"), 2) | {"fma": 3}
_ROUNDINGS = "floor", "ceil", "trunc", "rint"
_NUMPY_OPERATORS = {
    "add": "add", "subtract": "sub", "multiply": "mul", "divide": "truediv", "power": "pow",
    "floor_divide": "floordiv", "remainder": "mod", "left_shift": "lshift", "right_shift": "rshift",
    "bitwise_and": "and", "bitwise_or": "or", "bitwise_xor": "xor", "less": "lt",
    "less_equal": "le", "greater": "gt", "greater_equal": "ge", "equal": "eq", "not_equal": "ne",
}  # fmt: skip


def _common_kind(numbers: tuple[Numeric, ...]) -> Kind:
    return functools.reduce(promoted, map(main_kind, numbers))


def _in_floats(name: str, kind: Kind, *numbers: Numeric) -> Numeric:
    """Known numbers give a known result where NumPy or `math` can say what it is."""
    if name == "nextafter" and kind.dtype.itemsize == 2:
        raise KernelError(f"nextafter of a {kind} is not supported: convert it with np.float32")
    numbers = tuple(convert(number, kind) for number in numbers)
    if not any(isinstance(number, Unknown) for number in numbers):
        held = [floats.held_as(kind).type(number) for number in numbers]
        try:
            with np.errstate(all="ignore"):
                # Those of `math` would lose a zero's sign, or take a float64's step.
                is_numpys = name in (*_ROUNDINGS, "nextafter") or not hasattr(math, name)
                return convert(float(getattr(np if is_numpys else math, name)(*held)), kind)
        except (ArithmeticError, ValueError, AttributeError):
            pass  # the device gives an infinity or NaN
    value = _OF_FLOATS[name](*(float_of(number, kind) for number in numbers))
    return Scalar(kind, floats.rounded(value, kind))


def _tested(name: str, result: Kind, number: Numeric) -> Numeric:
    kind = main_kind(number) if main_kind(number).is_float else FLOAT
    if not isinstance(number, Unknown):
        return result.type(getattr(np, name)(float(number)))
    return Scalar(result, _TESTS[name](float_of(number, kind)))


def _from_math(name: str, *numbers: Numeric) -> Numeric:
    """Python would work in float64. A float32 stays one here, and the 16-bit kinds become one."""
    kinds = [kind for kind in map(main_kind, numbers) if kind.is_float]
    is_narrow = max(kinds, default=FLOAT).dtype.itemsize < 8
    kind = NP_FLOAT32 if is_narrow else FLOAT
    if name == "log" and len(numbers) == 2:
        return binary("truediv", *(_in_floats(name, kind, number) for number in numbers))
    if name == "hypot" and len(numbers) != 2:
        return functools.reduce(functools.partial(_in_floats, name, kind), numbers, 0.0)
    if name == "pow" and not isinstance(numbers[1], Unknown):
        return binary(name, *(convert(number, kind) for number in numbers))
    if len(numbers) != _ARITIES.get(name, 1):
        raise TypeError(f"math.{name} takes {_ARITIES.get(name, 1)} numbers, not {len(numbers)}")
    return _in_floats(name, kind, *numbers)


def _whole(name: str, number: Numeric) -> Numeric:
    kind = main_kind(number)
    return convert(_in_floats(name, kind, number) if kind.is_float else number, INT)


def _round(number: Numeric, ndigits: int | None = None) -> Numeric:
    kind = main_kind(number)
    if ndigits is None:
        return _whole("rint", number)
    if not isinstance(number, Unknown):
        return round(number, ndigits)
    if kind is FLOAT or (not kind.is_float and ndigits < 0):
        raise KernelError(
            f"round of a {kind} to decimal digits is not supported: write np.round(number, digits)"
        )
    return _numpy_round(number, ndigits)


def _numpy_round(number: Numeric, decimals: int = 0) -> Numeric:
    kind = strong(main_kind(number))
    if not kind.is_float and decimals >= 0:
        return convert(number, kind)
    first, last = ("mul", "truediv") if decimals >= 0 else ("truediv", "mul")
    scaled = binary(first, convert(number, kind), 10.0 ** abs(decimals))
    whole = _in_floats("rint", main_kind(scaled), scaled)
    return convert(binary(last, whole, 10.0 ** abs(decimals)), kind)


def _from_numpy(name: str, *numbers: Numeric) -> Numeric:
    kind = strong(_common_kind(numbers))
    if not kind.is_float and name in _ROUNDINGS[:3]:
        return convert(numbers[0], kind)
    if not kind.is_float and name == "fmod":
        a, b = (unary("abs", convert(number, INT)) for number in numbers)
        size = binary("mod", a, b)
        return convert(
            select(truth_of(binary("lt", numbers[0], 0)), unary("neg", size), size), kind
        )
    return _in_floats(name, as_float_kind(kind), *numbers)


def _as_numpy(*numbers: Numeric) -> list[Numeric]:
    """NumPy's functions give NumPy's numbers, even of Python's."""
    if _common_kind(numbers).is_weak:
        return [convert(number, strong(main_kind(number))) for number in numbers]
    return list(numbers)


def _numpy_operator(name: str, *numbers: Numeric) -> Numeric:
    if name in COMPARISONS and all(main_kind(number) is INT for number in numbers):
        return convert(binary(name, *numbers), NP_BOOL)
    return (binary if numbers[1:] else unary)(name, *_as_numpy(*numbers))


def _extreme(beats: str, keeps_nan: bool, a: Numeric, b: Numeric) -> Numeric:
    kind = strong(_common_kind((a, b)))
    a, b = convert(a, kind), convert(b, kind)
    is_nan = truth_of(binary("ne", *[a if keeps_nan else b] * 2))
    return select(truth_of(binary(beats, a, b)) | is_nan, a, b)


def _clip(number: Numeric, a_min: Numeric = None, a_max: Numeric = None) -> Numeric:
    number = number if a_min is None else _extreme("gt", True, number, a_min)
    return number if a_max is None else _extreme("lt", True, number, a_max)


def _numpy_where(condition: Numeric, a: Numeric, b: Numeric) -> Numeric:
    kind = strong(_common_kind((a, b)))
    return select(truth_of(condition), convert(a, kind), convert(b, kind))


def _sign(number: Numeric) -> Numeric:
    kind = strong(main_kind(number))
    result = convert(number, kind)
    for name, sign in ("eq", 0), ("lt", -1), ("gt", 1):
        result = select(truth_of(binary(name, number, 0)), convert(sign, kind), result)
    return result


def _reciprocal(x: Numeric) -> Numeric:
    return convert(_numpy_operator("truediv", 1, x), strong(main_kind(x)))


def _logical(function: Callable[..., Any], *numbers: Numeric) -> Numeric:
    return truth_value(function(*map(truth_of, numbers)), NP_BOOL)


def fma(*numbers: Numeric) -> Numeric:
    kind = _common_kind(numbers)
    return _in_floats("fma", kind if kind.is_float else FLOAT, *numbers)


def extreme(beats: str, a: Numeric, b: Numeric) -> Numeric:
    """Python's `max` ("gt") or `min` ("lt"): the later number wins only if it compares better."""
    wins = truth_of(binary(beats, b, a))
    if is_known(wins) or not all(isinstance(n, (int, Scalar)) for n in (a, b)):
        return select(wins, b, a)
    if not main_kind(a) is main_kind(b) is INT:
        return select(wins, b, a)
    x, y, best = int_of(a), int_of(b), max if beats == "gt" else min
    return integer(integers.select(wins, y, x, (best(x.low, y.low), best(x.high, y.high))))


def _of_single_kinds(function: Callable[..., Numeric], *first: object) -> Callable[..., Numeric]:
    def apply(*numbers: Numeric, **keywords: object) -> Numeric:
        return each_case(functools.partial(function, *first, **keywords), numbers)

    return apply


def _numpy_name(name: str) -> str:
    return f"arc{name[1:]}" if name[0] == "a" else name


def _table() -> dict[object, Callable[..., Numeric]]:
    each = _of_single_kinds
    in_math = {name: each(_from_math, name) for name in _OF_FLOATS}
    in_math |= {name: each(_whole, name) for name in _ROUNDINGS}
    in_math |= {name: each(_tested, name, BOOL) for name in _TESTS}
    in_numpy = {_numpy_name(name): each(_from_numpy, name) for name in _OF_FLOATS if name != "pow"}
    in_numpy |= {name: each(_tested, name, NP_BOOL) for name in _TESTS}
    in_numpy |= {name: each(_numpy_operator, own) for name, own in _NUMPY_OPERATORS.items()}
    unaries = {"negative": "neg", "positive": "pos", "absolute": "abs", "invert": "invert"}
    in_numpy |= {name: each(_numpy_operator, own) for name, own in unaries.items()}
    in_numpy |= {
        "maximum": each(_extreme, "gt", True), "minimum": each(_extreme, "lt", True),
        "fmax": each(_extreme, "gt", False), "fmin": each(_extreme, "lt", False),
        "clip": each(_clip), "where": each(_numpy_where), "sign": each(_sign),
        "round": each(_numpy_round), "around": each(_numpy_round),
        "square": each(lambda x: _numpy_operator("mul", x, x)),
        "reciprocal": each(_reciprocal),
        "rad2deg": in_numpy["degrees"], "deg2rad": in_numpy["radians"],
        "logical_and": each(_logical, operator.and_), "logical_or": each(_logical, operator.or_),
        "logical_xor": each(_logical, operator.xor),
        "logical_not": each(_logical, lambda truth: where(truth, False, True)),
    }  # fmt: skip
    return {
        **{getattr(math, name): it for name, it in in_math.items() if hasattr(math, name)},
        **{getattr(np, name): it for name, it in in_numpy.items() if hasattr(np, name)},
        round: each(_round),
        abs: functools.partial(unary, "abs"),
        operator.index: each(index_of),
    }


def index_of(number: Numeric) -> Numeric:
    kinds = [main_kind(number), *(main_kind(other) for _, other in getattr(number, "others", ()))]
    for kind in (kind for kind in kinds if kind.is_float):
        raise TypeError(f"an integer is needed, not a {kind}: convert it with int(), or use //")
    return convert(number, INT)


OF_NUMBERS = _table()
"""By the function that they replace when all its arguments are numbers."""
