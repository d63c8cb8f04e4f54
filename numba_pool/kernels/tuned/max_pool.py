"""Max pooling, its indices, and its first and second gradients."""

from __future__ import annotations

from collections.abc import Callable, Sequence

import numpy as np

from ...lang.machine import (
    Buffer,
    Number,
    Span,
    Value,
    cast,
    current,
    device,
    full,
    higher_ordinal,
    isnan,
    kernel,
    where,
)
from .windows.gathering import Gather
from .windows.pool import Pool, Window
from .windows.reductions import Reduction, highest
from .windows.tiling import Tap, Tiling, row_major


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


@device
def at_first_maximum(
    window: Window, x: Buffer, label: Callable[[Tap], Number], dtype: np.dtype, last_nan: bool
) -> Value:
    """The label of each window's first or last NaN, or else of its first maximum."""
    form, lanes = x.format.unscaled, window.pool.width
    best = full(form.lowest, form.real if form.is_float else form.storage, lanes)
    found = full(0, dtype, lanes)
    # Going backward, a tie replaces the best, and so even a window of -inf finds a tap.
    for tap in window.taps(backward=True, repeats=True):
        value = form.decode(x.bits(tap))
        wins = ~((value < best) | isnan(best)) if last_nan else (value >= best) | isnan(value)
        wins = wins & tap.inside
        best = where(wins, value, best)
        found = where(wins, cast(label(tap), dtype), found)
    return found


def winning_place(
    window: Window, x: Buffer, place: Callable[[Tap], Number], dtype: np.dtype, last_nan: bool
) -> Value:
    """The same for labels that count up from 0. Those can be compared, so long rows go by vectors."""
    if window.pool.row_lanes == 1:
        return at_first_maximum(window, x, place, dtype, last_nan)
    form, none = x.format, int(np.iinfo(dtype).min)
    lowest = int(np.iinfo(form.rank_type).min)
    ranks = Reduction(lambda tap: form.rank(x.bits(tap)), higher_ordinal, lowest, form.rank_type)
    top = window.reduce(ranks)
    sign = cast(where(form.is_nan_rank(top), 1, -1) if last_nan else -1, dtype)

    def candidate(tap: Tap) -> Value:
        return where(ranks.term(tap) == top, sign * cast(place(tap), dtype), none)

    return sign * window.reduce(Reduction(candidate, higher_ordinal, none, dtype))


def _flat_index(position: Sequence[Number], tiling: Tiling) -> Number:
    """Of a cell, in its image."""
    index = current().coordinate
    sizes = [cast(axis.size, index) for axis in tiling.axes]
    return row_major([cast(i, index) for i in position], sizes)


@kernel
def max_pool_with_indices(
    item: Value, x: Buffer, y: Buffer, indices: Buffer, pool: Pool, last_nan: bool
) -> None:
    window, index = pool.window(item), current().coordinate
    indices[window] = winning_place(
        window, x, lambda tap: _flat_index(tap.position, pool), index, last_nan
    )
    y.copy_bits(window, x.format.from_ordinal(window.reduce(highest(x, x.bits))), x.format)


@kernel
def winning_taps(
    item: Value, x: Buffer, y: Buffer | None, winners: Buffer, pool: Pool, last_nan: bool
) -> None:
    """The gradient's workspace: the number of each window's winning tap, mostly in one byte."""
    window, dtype = pool.window(item), _tap_type(winners)
    winners[window] = winning_place(window, x, lambda tap: tap.number(dtype), dtype, last_nan)
    if y is not None:
        y.write_bits(window, x.format.from_ordinal(window.reduce(highest(x, x.bits))))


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
        wins = cast(indices.unmasked(window), index) == _flat_index(cell, gather)
        return where(wins, grad[window], 0)

    for place, total in gather.sums(item, share, grad.format.real):
        dx[place] = total


@kernel
def max_pool_grad_grad(
    item: Value, x: Buffer, grad_grad: Buffer, y: Buffer, pool: Pool, last_nan: bool
) -> None:
    window = pool.window(item)
    y.write_bits(window, at_first_maximum(window, x, grad_grad.bits, y.format.storage, last_nan))


def _tap_type(winners: Buffer) -> np.dtype:
    """In registers, tap numbers are as wide as the floats that they are chosen with."""
    return np.promote_types(winners.format.storage, np.int32)
