"""Max pooling, its indices, and its first and second gradients."""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np

from ...geometry.axes import Axis
from ...lang.machine import (
    Buffer,
    Number,
    Span,
    Value,
    cast,
    current,
    decode,
    kernel,
    loop,
    quotient,
    where,
)
from .windows.gathering import Gather
from .windows.pool import Pool
from .windows.reductions import highest
from .windows.searching import maximum_and_place, search
from .windows.tiling import Tap, row_major


@kernel
def max_pool(item: Value, x: Buffer, y: Buffer, pool: Pool) -> None:
    for window, ordinal in pool.reduce(item, highest(x, x.bits)):
        y.copy_bits(window, x.format.from_ordinal(ordinal), x.format)


@kernel
def min_pool(item: Value, x: Buffer, y: Buffer, pool: Pool) -> None:
    form = x.format
    for window, ordinal in pool.reduce(item, highest(x, lambda tap: form.flipped(x.bits(tap)))):
        lowest = form.flipped(form.from_ordinal(ordinal))
        y.copy_bits(
            window, form.from_ordinal(form.ordinal(lowest)), form
        )  # flipping has negated NaN


def _flat_index(position: Sequence[Number], axes: Sequence[Axis]) -> Number:
    """Of a cell, in its image."""
    index = current().coordinate
    return row_major([cast(i, index) for i in position], [cast(a.size, index) for a in axes])


@kernel
def max_pool_with_indices(
    item: Value, x: Buffer, y: Buffer, indices: Buffer, pool: Pool, *rules: bool
) -> None:
    """`rules` are the last arguments of `maximum_and_place`."""
    window, index = pool.window(item), current().coordinate
    bits, indices[window] = maximum_and_place(
        window, x, lambda tap: _flat_index(tap.position, pool.axes), index, *rules
    )
    y.copy_bits(window, bits, x.format)


@kernel
def winning_taps(
    item: Value, x: Buffer, y: Buffer | None, winners: Buffer, pool: Pool, *rules: bool
) -> None:
    """The gradient's workspace: the number of each window's winning tap, mostly in one byte."""
    window, dtype = pool.window(item), _tap_type(winners)
    bits, winners[window] = maximum_and_place(window, x, lambda t: t.number(dtype), dtype, *rules)
    if y is not None:
        y.write_bits(window, bits)


@kernel
def max_pool_grad(item: Value, winners: Buffer, grad: Buffer, dx: Buffer, gather: Gather) -> None:
    def share(window: Tap, _: Span) -> Value:
        winner = cast(winners.unmasked(window), _tap_type(winners))
        return where(winner == window.number(winner.dtype), grad[window], 0)

    for place, total in gather.sums(item, share, grad.format.real):
        dx[place] = total


@kernel
def max_pool_grad_from_indices(
    item: Value, indices: Buffer, grad: Buffer, dx: Buffer, gather: Gather
) -> None:
    def share(window: Tap, _: Span) -> Value:
        index = current().coordinate
        cell = [
            cast(axis.origin(cover.position), index) + cast(cover.number * axis.dilation, index)
            for axis, cover in zip(gather.axes, window.along, strict=True)
        ]
        wins = cast(indices.unmasked(window), index) == _flat_index(cell, gather.axes)
        return where(wins, grad[window], 0)

    for place, total in gather.sums(item, share, grad.format.real):
        dx[place] = total


@kernel
def max_pool_grad_of_planes(
    plane: Value,
    winners: Buffer,
    grad: Buffer,
    dx: Buffer,
    axes: tuple[Axis, ...],
    are_indices: bool,
    lanes: int,
) -> None:
    """A work-item that owns a whole plane can scatter, at a cost that no overlap adds to."""
    pixels, outputs = (math.prod(getattr(axis, n) for axis in axes) for n in ("size", "out"))
    for start in loop(0, pixels, lanes):
        dx[Span(plane * pixels + start, lanes, high=pixels - start)] = 0
    for row in loop(0, quotient(outputs, axes[-1].out)):
        outer = decode(row, [axis.out for axis in axes[1:-1]]) if len(axes) > 1 else []
        for column in loop(0, axes[-1].out):
            window = plane * outputs + row * axes[-1].out + column
            cell = cast(winners[window], current().index)
            if not are_indices:
                taps = decode(cell, [axis.window for axis in axes[1:]])
                places = zip(axes, [*outer, column], taps, strict=True)
                cell = row_major(
                    [a.tap(o, t).position for a, o, t in places], [a.size for a in axes]
                )
            if (cell >= 0) & (cell < pixels):
                place = plane * pixels + cell
                dx.memory.write(place, dx.memory.read(place) + grad[window])


@kernel
def max_pool_grad_grad(
    item: Value, x: Buffer, grad_grad: Buffer, y: Buffer, pool: Pool, last_nan: bool
) -> None:
    window = pool.window(item)
    y.write_bits(window, search(window, x, grad_grad.bits, y.format.storage, last_nan)[1])


def _tap_type(winners: Buffer) -> np.dtype:
    """In registers, tap numbers are as wide as the floats that they are chosen with."""
    return np.promote_types(winners.format.storage, np.int32)
