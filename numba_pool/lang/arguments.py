"""Kernel arguments: which parts are compiled in, and which are passed at launch.

Arguments may nest in tuples, lists and dataclasses. Integers and floats are passed at launch.
`Const`, truth values, strings, None, dtypes and functions are compiled in.
"""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from .trace import KernelError, current
from .values import Number, cast, is_known, quotient


class Const(int):
    """An integer that is compiled into the kernel. Each value gets a kernel of its own."""


@dataclass(frozen=True)
class Slot:
    """Stands for the address of the launch's n-th array."""

    number: int


@dataclass(frozen=True)
class Extent:
    """The length of one axis of an index space, ready to divide by without a division."""

    length: Number
    multiplier: Number
    shift: Number

    @classmethod
    def of(cls, length: int) -> Extent:
        if isinstance(length, Const):
            return cls(length, None, None)
        shift = 31 + (length - 1).bit_length()
        multiplier = -(-(1 << shift) // length) if 0 < length <= 1 << 31 else 0
        return cls(length, np.uint32(multiplier), np.uint32(min(shift, 63)))

    def divide(self, index: Number) -> Number:
        if is_known(self.length) or not current().few_items:
            return quotient(index, self.length)
        product = cast(cast(index, "u4"), "u8") * self.multiplier
        return cast(cast(product >> 31, "u4") >> (self.shift - 31), index.dtype)


def decode(item: Number, extents: Sequence[Any]) -> list[Number]:
    """Split a linear work-item index into coordinates, the last of which runs fastest.

    `extents` are the lengths of all axes but the first, as `Extent`s or plain integers.
    """
    coordinates = []
    for extent in reversed(extents):
        is_prepared = isinstance(extent, Extent)
        rest = extent.divide(item) if is_prepared else quotient(item, extent)
        coordinates.append(item - rest * (extent.length if is_prepared else extent))
        item = rest
    return [item, *reversed(coordinates)]


def flatten(argument: Any, leaves: list[Any]) -> Any:
    """Return an argument's compile-time form, and add what is passed at launch to `leaves`."""
    kind = type(argument)
    if kind is int or kind is float or kind is Slot or isinstance(argument, np.number):
        leaves.append(argument)
        return "passed", kind
    if isinstance(argument, (tuple, list)):
        return "sequence", kind, *[flatten(part, leaves) for part in argument]
    if dataclasses.is_dataclass(kind):
        fields = [(f.name, getattr(argument, f.name)) for f in dataclasses.fields(kind)]
        return "record", kind, *[(name, flatten(part, leaves)) for name, part in fields]
    if kind is Const:
        return "fixed", int, int(argument)
    if argument is None or callable(argument) or isinstance(argument, (bool, str, np.dtype)):
        return "fixed", kind, argument
    raise KernelError(f"a kernel cannot take an argument of type {kind.__name__}: {argument!r}")


def rebuild(form: Any, leaf: Callable[[type], Any]) -> Any:
    """Undo `flatten`, asking `leaf` for each passed part by its type."""
    role, kind, *parts = form
    if role == "passed":
        return leaf(kind)
    if role == "fixed":
        return parts[0]
    if role == "sequence":
        return getattr(kind, "_make", kind)(rebuild(part, leaf) for part in parts)
    record = object.__new__(kind)  # its checks, if any, were made on the real values
    for name, part in parts:
        object.__setattr__(record, name, rebuild(part, leaf))
    return record
