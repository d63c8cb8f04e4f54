"""The helpers of `numba_pool.lang`. On the host, lanes are an array of Python objects."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from fractions import Fraction
from typing import Any

import numba
import numpy as np

from ..form.formats import NUMBER_NAMES


def element_type(dtype: Any) -> np.dtype:
    """From NumPy's name or type for it, or Numba's."""
    found = np.dtype(str(dtype) if isinstance(dtype, numba.types.Type) else dtype)
    if found.name not in NUMBER_NAMES:
        raise TypeError(f"dtype is {found}, but a kernel takes {', '.join(NUMBER_NAMES)}")
    return found.newbyteorder("=")


def decode(item: Any, extents: Sequence[Any]) -> list[Any]:
    """Split a linear work-item index into coordinates, the last of which runs fastest.

    `extents` are the lengths of all axes but the first.
    """
    coordinates = [item]
    for extent in extents[::-1]:
        coordinates[:1] = divmod(coordinates[0], extent)
    return coordinates


def loop(start: Any, stop: Any, step: Any = 1) -> range:
    """A `range` that is never unrolled."""
    return range(start, stop, step)


@dataclass(frozen=True)
class Span:
    """Adjacent elements, one to a lane. Only lanes with `low <= lane < high` are touched."""

    start: Any
    lanes: int = 1
    low: Any = None
    high: Any = None


def on_lanes(function: Callable[..., Any], *numbers: Any) -> Any:
    counts = {len(number) for number in numbers if isinstance(number, np.ndarray)}
    if not counts:
        return function(*numbers)
    result = np.empty(max(counts), object)
    for lane in range(len(result)):
        result[lane] = function(*(n[lane] if isinstance(n, np.ndarray) else n for n in numbers))
    return result


def where(condition: Any, a: Any, b: Any) -> Any:
    """`a if condition else b`, lane by lane."""
    return on_lanes(lambda holds, a, b: a if holds else b, condition, a, b)


def maximum(a: Any, b: Any) -> Any:
    """The larger number, or NaN if either is."""
    return where((a > b) | (a != a), a, b)


def minimum(a: Any, b: Any) -> Any:
    """The smaller number, or NaN if either is."""
    return where((a < b) | (a != a), a, b)


def clamp(number: Any, low: Any, high: Any) -> Any:
    """The nearest number from `low` to `high`. NaN stays."""
    return minimum(maximum(number, low), high)


def cast(number: Any, dtype: Any) -> Any:
    """A number as a NumPy type. Integers wrap, and floats are cut toward zero."""
    kind = element_type(dtype)
    if kind.kind in "iu":
        return on_lanes(lambda n: np.uint64(int(n) % 2**64).astype(kind), number)
    return on_lanes(kind.type, number)


def fma(a: Any, b: Any, c: Any) -> Any:
    """`a * b + c`, with one rounding where the device has the instruction."""

    def exactly(*numbers: Any) -> Any:
        plain = numbers[0] * numbers[1] + numbers[2] * 1.0
        if not plain or not all(map(math.isfinite, (*numbers, plain))):
            return plain
        x, y, z = (Fraction(float(type(plain)(number))) for number in numbers)
        return type(plain)(x * y + z)

    return on_lanes(exactly, a, b, c)


def lane_numbers(lanes: int, repeat: int = 1) -> Any:
    """0, 1, 2, ... in the lanes, with each number `repeat` times over."""
    return np.array([lane // repeat for lane in range(lanes)], object) if lanes > 1 else 0


def pick(value: Any, indices: Sequence[int]) -> Any:
    """The lanes of a value at positions that are known at compile time."""
    lanes = value if isinstance(value, np.ndarray) else np.array([value], object)
    return lanes[list(indices)] if len(indices) > 1 else lanes[indices[0]]


def lane_count(value: Any) -> int:
    return len(value) if isinstance(value, np.ndarray) else 1


def any_lane(condition: Any) -> bool:
    """Whether a condition holds in at least one lane."""
    return bool(np.any(condition))


def across_lanes(combine: Callable[[Any, Any], Any], value: Any) -> Any:
    """Combine a value's lanes into one, by halves."""
    half, is_odd = divmod(lane_count(value), 2)
    if not half:
        return value
    halved = combine(pick(value, range(half)), pick(value, range(half, 2 * half)))
    total = across_lanes(combine, halved)
    return combine(total, pick(value, [2 * half])) if is_odd else total
