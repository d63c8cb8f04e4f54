"""Numbers in a user's kernel: known ones are Python's own, and the others are here."""

from __future__ import annotations

import functools
import math
import operator
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any, NoReturn, TypeAlias

import numpy as np

from ..errors import NotKnownError
from ..form.control import when
from ..form.sites import Site
from ..form.target import any_lane
from ..form.values import Number, Value, cast, full, is_known, negate, record, where
from ..syntax.flow import flow
from ..syntax.patterns import RunTime
from . import floats, integers
from .context import context, guarded, real
from .integers import Int
from .kinds import BOOL, INT, Kind, known_kind

Numeric: TypeAlias = Any
"""A `Scalar`, a `Mixed`, or one of Python's or NumPy's numbers."""


class Unknown(RunTime):
    """Python's own functions can pass such a number around, but must not look at it."""

    __slots__ = ()
    __array_ufunc__ = None

    def _refuse(self, *arguments: object, **keywords: object) -> NoReturn:
        raise NotKnownError(
            "a number that depends on the run is used where Python needs to know it at compile "
            "time: use a constant or a Const, or write the step as a loop or a branch"
        )

    __bool__ = __index__ = __int__ = __float__ = __complex__ = __hash__ = __round__ = _refuse
    __eq__ = __ne__ = __lt__ = __le__ = __gt__ = __ge__ = _refuse
    __str__ = __repr__ = __format__ = __array__ = _refuse


@dataclass(frozen=True, eq=False, repr=False)
class Scalar(Unknown):
    kind: Kind
    data: Any  # an `Int` for an integer, and otherwise a `Value`

    def values(self) -> list[Value]:
        parts = (self.data.bits, self.data.sign) if isinstance(self.data, Int) else (self.data,)
        return [part for part in parts if isinstance(part, Value)]


@dataclass(frozen=True, eq=False, repr=False)
class Mixed(Unknown):
    """A number whose type depends on the run, as that of `total = 0` does once floats are added.

    `main` is always the number as the last of its kinds. Most uses need nothing else.
    """

    main: Numeric
    others: tuple[tuple[Value, Numeric], ...]  # where each holds, the number itself

    def values(self) -> list[Value]:
        parts = [self.main, *(number for _, number in self.others)]
        inner = [value for part in parts if isinstance(part, Scalar) for value in part.values()]
        return inner + [flag for flag, _ in self.others]


def kind_of(thing: object) -> Kind | None:
    """None if it is no number."""
    if isinstance(thing, Mixed):
        return kind_of(thing.main)
    return thing.kind if isinstance(thing, Scalar) else known_kind(thing)


def main_kind(number: Numeric) -> Kind:
    if (kind := kind_of(number)) is None:
        raise TypeError(f"a number is needed, not a {type(number).__name__}")
    return kind


def lanes_in(*numbers: Numeric) -> int:
    values = [value for n in numbers if isinstance(n, Unknown) for value in n.values()]
    return max((value.lanes for value in values), default=1)


def cases(number: Numeric) -> list[tuple[Number, Numeric]]:
    """Conditions of which one holds, each with a number of a single kind. The main one is last."""
    if not isinstance(number, Mixed):
        return [(True, number)]
    return [*number.others, (~any_of(flag for flag, _ in number.others), number.main)]


def any_of(conditions: Iterable[Number]) -> Number:
    return functools.reduce(operator.or_, conditions, False)


def are_identical(a: Numeric, b: Numeric) -> bool:
    if isinstance(a, (Unknown, Value)) or isinstance(b, (Unknown, Value)):
        return a is b
    return type(a) is type(b) and repr(a) == repr(b)


def integer(data: Int, kind: Kind = INT) -> Numeric:
    if data.low != data.high:
        return Scalar(kind, data)
    return integers.held(data.low, data.is_wide) if kind is INT else kind.type(data.low)


def truth_value(truth: Number, kind: Kind = BOOL) -> Numeric:
    return kind.type(truth) if is_known(truth) else Scalar(kind, truth)


# Conversions.


def int_of(number: Numeric) -> Int:
    """Of an integer or a truth value, of a single kind."""
    if not isinstance(number, Scalar):
        return Int.of(number if isinstance(number, (int, np.integer)) else int(number))
    return integers.from_truth(number.data) if number.kind.is_bool else number.data


def float_of(number: Numeric, kind: Kind) -> Value:
    number = convert(number, kind)
    return number.data if isinstance(number, Scalar) else cast(float(number), floats.held_as(kind))


def truth_of(number: Numeric) -> Number:
    truth = convert(number, BOOL)
    return truth.data if isinstance(truth, Scalar) else truth


def convert(number: Numeric, kind: Kind) -> Numeric:
    """`kind(number)`, where integers wrap."""
    if isinstance(number, Mixed):
        return _convert_mixed(number, kind)
    source = main_kind(number)
    if source is kind:
        return number
    if not isinstance(number, Scalar):
        if not (source.is_float and kind.is_integer) or math.isfinite(number):
            return _convert_known(number, kind)
        number = Scalar(source, float_of(number, source))
    if kind.is_bool and source.is_integer:
        return truth_value(negate(integers.equal(number.data, Int.of(0))), kind)
    if kind.is_bool:
        return Scalar(kind, number.data if source.is_bool else number.data != 0)
    if kind.is_float and source.is_float:
        return Scalar(kind, floats.rounded(number.data, kind))
    if kind.is_float:
        return Scalar(kind, floats.from_integer(int_of(number), kind))
    data = _truncated(number.data) if source.is_float else int_of(number)
    return integer(data if kind is INT else data.wrapped(kind.dtype), kind)


def _convert_known(number: Numeric, kind: Kind) -> Numeric:
    if kind is INT and main_kind(number).is_float:  # exact, like a literal
        return int(number)
    if kind is INT:
        return integers.held(int(number), integers.is_wide(number))
    if kind.is_integer:
        return np.uint64(int(number) % 2**64).astype(kind.dtype)
    with np.errstate(all="ignore"):
        return kind.type(bool(number) if kind.is_bool else real().type(float(number)))


def _convert_mixed(number: Mixed, kind: Kind) -> Numeric:
    own = main_kind(number)
    if kind is own:
        return number.main
    with guarded(cases(number)[-1][0]):
        result = convert(number.main, kind)
    for flag, other in number.others:
        with guarded(flag):
            exact = convert(other, kind)
        if isinstance(other, Scalar) or not _is_kept(other, own, exact):
            result = _select_alike(flag, exact, result)
    return result


def _is_kept(known: Numeric, between: Kind, exact: Numeric) -> bool:
    """Whether a known number converts to `exact` by way of another kind as well."""
    halfway = convert(known, between)
    return math.isfinite(halfway) and are_identical(convert(halfway, main_kind(exact)), exact)


def _truncated(x: Value) -> Int:
    def check() -> None:
        fail_if(x != x, ValueError, "cannot convert float NaN to integer")
        fail_if(abs(x) == math.inf, OverflowError, "cannot convert float infinity to integer")

    return floats.to_integer(x, check)


def fail_if(condition: Number, error: type[BaseException], message: str) -> None:
    for _ in when(any_lane(condition & context().guard), is_rare=True):
        record("fail", detail=Site(error, (message,), flow().line))


# Choices.


def _select_alike(condition: Value, a: Numeric, b: Numeric) -> Numeric:
    kind = main_kind(a)
    if are_identical(a, b):
        return a
    if kind.is_integer:
        return integer(integers.select(condition, int_of(a), int_of(b)), kind)
    if kind.is_bool:
        return Scalar(kind, where(condition, truth_of(a), truth_of(b)))
    return Scalar(kind, where(condition, float_of(a, kind), float_of(b, kind)))


def select(condition: Number, a: Numeric, b: Numeric, b_covers_a: bool = False) -> Numeric:
    """`a if condition else b`. With `b_covers_a`, b is known to be a's main view where a holds."""
    if is_known(condition):
        return a if condition else b
    top = max(main_kind(a), main_kind(b))
    main = convert(b, top)
    main = main if b_covers_a else _select_alike(condition, convert(a, top), main)
    sides = [{main_kind(case[1]): case for case in cases(number)} for number in (a, b)]
    others = []
    for kind in sorted({*sides[0], *sides[1]} - {top}):
        (in_a, x), (in_b, y) = (side.get(kind, (False, None)) for side in sides)
        number = y if x is None else x if y is None else _select_alike(condition, x, y)
        others.append((where(condition, in_a, in_b), number))
    return Mixed(main, tuple(others)) if others else main


def each_case(function: Callable[..., Numeric], numbers: Sequence[Numeric]) -> Numeric:
    """Apply a function of numbers of a single kind each."""
    for n, number in enumerate(numbers):
        if isinstance(number, Mixed):
            result = None
            for flag, case in reversed(cases(number)):
                with guarded(flag):
                    own = each_case(function, [*numbers[:n], case, *numbers[n + 1 :]])
                result = own if result is None else select(flag, own, result)
            return result
    return function(*numbers)


def on_values(function: Callable[[Value], Value], number: Numeric) -> Numeric:
    """Rearrange a number's lanes."""
    lanes = lanes_in(number)

    def moved(part: Any) -> Any:
        if isinstance(part, Value):
            return function(full(part, part.dtype, lanes))
        if isinstance(part, tuple):
            return tuple(map(moved, part))
        if isinstance(part, (Scalar, Mixed, Int)):
            return type(part)(*map(moved, vars(part).values()))
        return part

    return moved(number)
