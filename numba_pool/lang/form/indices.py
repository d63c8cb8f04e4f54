"""Work-items' indices, and their coordinates."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from .control import counting
from .trace import current
from .values import Number, Value, cast, is_known, maximum, minimum, quotient


class Const(int):
    """An integer that is compiled into the kernel. Each value gets a kernel of its own."""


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


def grid_among(arguments: Sequence[object]) -> Sequence[Extent]:
    """The grid that a kernel decodes its items in, if one of its arguments holds it."""
    for grid in (getattr(argument, "grid", None) for argument in arguments):
        if isinstance(grid, tuple) and all(isinstance(extent, Extent) for extent in grid):
            return grid
    return ()


def walk(first: Value, stop: Value, grid: Sequence[Extent]) -> Iterator[Item]:
    """Consecutive items, in a loop for each axis. Work on outer axes leaves the inner loops."""
    for index, coordinates in _walk(first, stop, grid):
        item = Item(index.node)
        item.grid, item.coordinates = grid, coordinates
        yield item


def _walk(
    first: Value, stop: Value, grid: Sequence[Extent]
) -> Iterator[tuple[Value, list[Number]]]:
    if not grid:
        yield from ((index, [index]) for index in counting(first, stop))
        return
    last = grid[-1]
    for row, outer in _walk(last.divide(first), last.divide(stop - 1) + 1, grid[:-1]):
        start = row * last.length
        if is_known(last.length) and last.length == 1:
            yield row, [*outer, 0]
            continue
        for n in counting(maximum(first - start, 0), minimum(stop - start, last.length)):
            yield start + n, [*outer, n]


def decode(item: Number, extents: Sequence[Extent | Number]) -> list[Number]:
    """Split a linear work-item index into coordinates, the last of which runs fastest.

    `extents` are the lengths of all axes but the first, as `Extent`s or plain integers.
    """
    if isinstance(item, Item) and item.grid is extents:
        return list(item.coordinates)
    coordinates = []
    for extent in reversed(extents):
        length = extent.length if isinstance(extent, Extent) else extent
        rest = extent.divide(item) if isinstance(extent, Extent) else quotient(item, length)
        coordinates.append(item - rest * length)
        item = rest
    return [item, *reversed(coordinates)]


@dataclass(frozen=True)
class IndexSpace:
    """The range of a user's launch."""

    extents: tuple[Extent, ...]  # in work-items or, if it has groups, in those
    group: tuple[int, ...] = ()  # the lengths of a work-group, for an `NdRange`
    is_padded: bool = False  # a SYCL device starts spare work-items, to fill the last group


Position = Sequence[Value]
"""Where a work-item is in an `IndexSpace`: along its extents, and then along its group."""
