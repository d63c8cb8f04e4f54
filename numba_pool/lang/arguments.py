"""Kernel arguments: which parts are compiled in, and which are passed at launch.

Arguments may nest in tuples, lists and dataclasses. Integers and floats are passed at launch.
`Const`, truth values, strings, None, dtypes and functions are compiled in.
"""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from .control import loop
from .trace import KernelError, current
from .values import Number, Value, cast, is_known, maximum, minimum, quotient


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


class Item(Value):
    """A work-item's index, whose coordinates in one grid are known without dividing."""

    grid: Sequence[Extent]
    coordinates: Sequence[Number]


def grid_among(arguments: Sequence[Any]) -> Sequence[Extent]:
    """The grid that a kernel decodes its items in, if one of its arguments holds it."""
    for grid in (getattr(argument, "grid", None) for argument in arguments):
        if isinstance(grid, tuple) and all(isinstance(extent, Extent) for extent in grid):
            return grid
    return ()


def walk(first: Value, stop: Value, grid: Sequence[Extent]) -> Iterator[Item]:
    """Consecutive items, in a loop for each axis. Work on outer axes leaves the inner loops."""
    for index, coordinates in _walk(first, stop, grid):
        item = Item(index.dtype, index.parts)
        item.grid, item.coordinates = grid, coordinates
        yield item


def _walk(
    first: Value, stop: Value, grid: Sequence[Extent]
) -> Iterator[tuple[Value, list[Number]]]:
    if not grid:
        yield from ((index, [index]) for index in loop(first, stop))
        return
    last = grid[-1]
    for row, outer in _walk(last.divide(first), last.divide(stop - 1) + 1, grid[:-1]):
        start = row * last.length
        if is_known(last.length) and last.length == 1:
            yield row, [*outer, 0]
            continue
        for n in loop(maximum(first - start, 0), minimum(stop - start, last.length)):
            yield start + n, [*outer, n]


def decode(item: Number, extents: Sequence[Any]) -> list[Number]:
    """Split a linear work-item index into coordinates, the last of which runs fastest.

    `extents` are the lengths of all axes but the first, as `Extent`s or plain integers.
    """
    if isinstance(item, Item) and item.grid is extents:
        return list(item.coordinates)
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
