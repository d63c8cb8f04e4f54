"""Steps for `then=`. They run inside an operator's kernel, just before the result is stored."""

from __future__ import annotations

import numbers
from collections.abc import Callable
from typing import Any

from . import checks
from .runtime.steps import Step

__all__ = ["Step", "add", "apply", "bias", "clamp", "multiply", "relu", "scale"]


def _number(name: str, value: object, finite: bool) -> float:
    """An integer keeps its digits."""
    near, number = checks.real(name, value, finite), checks.unboxed(value)
    return int(number) if isinstance(number, numbers.Integral) else near


def relu() -> Step:
    """`max(value, 0)`. NaN stays NaN."""
    return clamp(0, None)


def clamp(low: float | None, high: float | None) -> Step:
    """Limit values to a range. None leaves a side open, and NaN stays NaN."""
    given = {"low": low, "high": high}
    low, high = (None if n is None else _number(name, n, False) for name, n in given.items())
    if low is not None and high is not None and low > high:
        raise ValueError(f"clamp needs low <= high, not low={low} and high={high}")
    return Step("clamp", (low, high))


def scale(factor: float) -> Step:
    """Multiply by a number."""
    return Step("scale", (_number("factor", factor, True),))


def _with_array(kind: str, name: str, array: Any) -> Step:
    if array is None:
        raise TypeError(f"{name} must be an array, not None")
    return Step(kind, operand=array)


def bias(per_channel: Any) -> Step:
    """Add a number for each channel, from a 1-D array on the result's device."""
    return _with_array("bias", "per_channel", per_channel)


def add(array: Any) -> Step:
    """Add an array of the result's shape, on its device."""
    return _with_array("add", "array", array)


def multiply(array: Any) -> Step:
    """Multiply by an array of the result's shape, on its device."""
    return _with_array("multiply", "array", array)


def apply(function: Callable[[Any], Any]) -> Step:
    """Apply a pure function of one number. It may branch, and use `math` and NumPy's ufuncs."""
    if not callable(function):
        raise TypeError(f"function must be callable, not {checks.show(function)}")
    return Step("apply", function=function)
