"""Users' arguments as plain Python values, or an error that names them."""

from __future__ import annotations

import math
import numbers
import operator
import reprlib
from collections.abc import Collection, Sequence
from typing import Any, Protocol, TypeAlias, TypeGuard

import numpy as np

from .lang.form import formats

Shape: TypeAlias = tuple[int, ...]
ArrayLike: TypeAlias = Any
"""An array of any library that a back end or an adapter knows. Those share no type."""
Lengths: TypeAlias = int | Sequence[int]
"""One integer for all axes, or one for each."""
Pairs: TypeAlias = int | Sequence[int | Sequence[int]]
"""Like `Lengths`, where an axis may have a (before, after) pair."""

LARGEST_LENGTH = 1 << 40  # of a window, its span, a stride, a padding or a block
LARGEST_COUNT = 1 << 56  # of taps in a window, or of elements in an array

INTEGER_NAMES = formats.INTEGER_NAMES
FLOATS = formats.FLOAT_NAMES
AVERAGED = FLOATS + INTEGER_NAMES[:6]
ORDERED = formats.NUMBER_NAMES


class Shaped(Protocol):
    @property
    def shape(self) -> Shape: ...

    @property
    def dtype(self) -> np.dtype: ...


class _Brief(reprlib.Repr):
    def repr_int(self, x: int, level: int) -> str:
        return repr(x) if x.bit_length() <= 200 else f"an integer of {x.bit_length()} bits"


show = _Brief().repr


def unboxed(value: object) -> object:
    """The number in a NumPy scalar, or in an array or tensor without axes."""
    return value.item() if getattr(value, "shape", None) == () and hasattr(value, "item") else value


def integer(name: str, value: object, least: int = 1, most: int = LARGEST_LENGTH) -> int:
    number = unboxed(value)
    if isinstance(number, bool) or not isinstance(number, numbers.Integral):
        raise TypeError(f"{name} must be an integer, not {show(value)}")
    if not least <= int(number) <= most:
        raise ValueError(f"{name} must be from {least} to {most}, not {show(number)}")
    return operator.index(number)


def real(name: str, value: object, finite: bool = True) -> float:
    number = unboxed(value)
    if isinstance(number, bool) or not isinstance(number, numbers.Real):
        raise TypeError(f"{name} must be a real number, not {show(value)}")
    if isinstance(number, int) and number.bit_length() > 1023:
        raise ValueError(f"{name} must fit a float, but is {show(number)}")
    if math.isnan(number) or (finite and math.isinf(number)):
        raise ValueError(f"{name} must be {'finite' if finite else 'a number'}, not {number}")
    return float(number)


def flag(name: str, value: object) -> bool:
    if not isinstance(value, (int, np.integer, np.bool_)) or value not in (0, 1):
        raise TypeError(f"{name} must be True or False, not {show(value)}")
    return bool(value)


def choice(name: str, value: object, choices: Collection[str]) -> str:
    message = f"{name} must be one of {', '.join(map(repr, choices))}, not {show(value)}"
    if not isinstance(value, str):
        raise TypeError(message)
    if value.lower() not in choices:
        raise ValueError(message)
    return value.lower()


def is_sequence(value: object) -> TypeGuard[Sequence[object]]:
    if isinstance(value, (str, bytes, bytearray)):
        return False
    return isinstance(value, Sequence) or (
        not isinstance(value, type) and getattr(value, "ndim", 0) > 0
    )


def sequence(name: str, value: object, what: str, longest: int = 64) -> list[object]:
    if not is_sequence(value):
        raise TypeError(f"{name} must be a sequence of {what}, not {show(value)}")
    if len(items := value[: longest + 1]) > longest:
        raise ValueError(f"{name} must have at most {longest} entries, not {show(value)}")
    return list(items)


def integers(
    name: str, value: object, least: int = 1, most: int = LARGEST_LENGTH
) -> tuple[int, ...]:
    if type(value) is tuple and len(value) <= 8:  # as at each launch, so it has to be quick
        for item in value:
            if type(item) is not int or not least <= item <= most:
                break
        else:
            return value
    items = sequence(name, value, "integers")
    return tuple(integer(f"{name}[{n}]", item, least, most) for n, item in enumerate(items))


def per_axis(name: str, value: object, rank: int) -> tuple[int, ...]:
    """One positive integer for all axes, or one for each."""
    result = integers(name, value) if is_sequence(value) else (integer(name, value),) * rank
    if len(result) != rank:
        raise ValueError(f"{name} must be an integer or have {rank} entries, not {result}")
    return result


def pairs(name: str, value: object, rank: int) -> tuple[tuple[int, int], ...]:
    """(before, after) for each axis, from one integer, one for each axis, or the pairs."""
    if not is_sequence(value):
        return ((integer(name, value, 0),) * 2,) * rank
    items = sequence(name, value, "integers or pairs")
    if len(items) != rank or any(is_sequence(item) and len(item) != 2 for item in items):
        raise ValueError(
            f"{name} must have an integer or a (before, after) pair for each of {rank} axes, "
            f"not {show(value)}"
        )
    both = [item if is_sequence(item) else (item, item) for item in items]
    checked = [integers(f"{name}[{n}]", pair, 0) for n, pair in enumerate(both)]
    return tuple((before, after) for before, after in checked)


def shape(name: str, value: object) -> tuple[int, ...]:
    lengths = integers(name, value, 0, LARGEST_COUNT)
    if math.prod(filter(None, lengths)) > LARGEST_COUNT:
        raise ValueError(f"{name} is {lengths}, which has more than {LARGEST_COUNT} elements")
    return lengths


def dtype(name: str, given: np.dtype, allowed: Sequence[str], operation: str) -> None:
    if given.name not in allowed:
        raise TypeError(f"{name} has dtype {given}, but {operation} takes {', '.join(allowed)}")


def matches(name: str, given: Shaped, wanted: Shaped, source: str) -> None:
    """Check an array's shape and dtype against another's."""
    if given.shape != wanted.shape:
        raise ValueError(f"{name} has shape {given.shape}, but {source} has shape {wanted.shape}")
    if given.dtype != wanted.dtype and given.dtype.newbyteorder("=") != wanted.dtype:
        raise TypeError(f"{name} has dtype {given.dtype}, but {source} has dtype {wanted.dtype}")
