"""Finding each window's winner: its first NaN, or else its first maximum.

With `last_nan` it is the last NaN, as in PyTorch.
"""

from __future__ import annotations

import functools
from collections.abc import Callable

import numpy as np

from ....geometry.axes import AxisTap
from ....lang.machine import (
    Buffer,
    Format,
    Number,
    Value,
    cast,
    device,
    full,
    higher_ordinal,
    isnan,
    pick,
    where,
)
from .pool import Window
from .reductions import Reduction, highest
from .tiling import Tap

Label = Callable[[Tap], Number]
Candidate = tuple[Value, Value]  # a `Format.rank`, and a place that counts in row-major order


def better(a: Candidate, b: Candidate, last_nan_of: Format | None) -> Candidate:
    is_preferred = a[1] < b[1]
    if last_nan_of:
        is_preferred = where(last_nan_of.is_nan_rank(a[0]), a[1] > b[1], is_preferred)
    wins = (a[0] > b[0]) | ((a[0] == b[0]) & is_preferred)
    return where(wins, a[0], b[0]), where(wins, a[1], b[1])


@device
def search(
    window: Window, x: Buffer, label: Label, dtype: np.dtype, last_nan: bool, by_rows: bool = False
) -> tuple[Value, Value]:
    """The winner's value and its label. `by_rows`, those of each column of a stretch."""
    form = x.format.unscaled
    lanes = window.stretch().span.lanes if by_rows else window.pool.width
    best = full(form.lowest, form.real if form.is_float else form.storage, lanes)
    found = full(0, dtype, lanes)
    # Going backward, a tie replaces the best, and so even a window of -inf finds a tap.
    for tap in window.taps(backward=True, repeats=True, by_rows=by_rows):
        value = form.decode(x.bits(tap))
        wins = ~((value < best) | isnan(best)) if last_nan else (value >= best) | isnan(value)
        wins = wins & tap.inside
        best = where(wins, value, best)
        found = where(wins, cast(label(tap), dtype), found)
    return best, found


def maximum_and_place(
    window: Window, x: Buffer, place: Label, dtype: np.dtype, last_nan: bool, shares_rows: bool
) -> tuple[Value, Value]:
    """The maximum's bits, and the winner's place. That must be a sum of a term for each axis."""
    if window.pool.row_lanes > 1:
        found = _in_long_rows(window, x, place, dtype, last_nan)
    elif shares_rows and window.pool.columns:
        found = _rows_first(window, x, place, dtype, last_nan)
    else:
        best, found = search(window, x, place, dtype, last_nan)
        if last_nan:  # PyTorch's maximum is the winner itself, whatever the sign of a zero
            return x.format.encode(best), found
    return x.format.from_ordinal(window.reduce(highest(x, x.bits))), found


def _rows_first(window: Window, x: Buffer, place: Label, dtype: np.dtype, last_nan: bool) -> Value:
    """Overlapping windows share their columns' winners, and only those need shuffles."""
    form, axis, stretch = x.format.unscaled, window.pool.axes[-1], window.stretch()
    best, rows = search(window, x, place, dtype, last_nan, by_rows=True)
    ranks = where(stretch.span.mask(), form.rank(form.encode(best)), _least(form.rank_type))
    corner = (AxisTap(0, 0),) * len(window.pool.outer_axes)

    def candidate(t: int) -> Candidate:
        picks = stretch.picks(t * axis.dilation - axis.before, axis.stride)
        column = Tap(stretch.span, window.pool.axes, (*corner, axis.tap(window.position[-1], t)))
        return pick(ranks, picks), pick(rows, picks) + cast(place(column), dtype)

    choose = functools.partial(better, last_nan_of=form if last_nan else None)
    return functools.reduce(choose, map(candidate, range(axis.window)))[1]


def _in_long_rows(
    window: Window, x: Buffer, place: Label, dtype: np.dtype, last_nan: bool
) -> Value:
    """Two reductions, which both read a row as vectors: the top rank, and then its best place."""
    form = x.format
    ranks = Reduction(
        lambda tap: form.rank(x.bits(tap)), higher_ordinal, _least(form.rank_type), form.rank_type
    )
    top = window.reduce(ranks)
    sign = cast(where(form.is_nan_rank(top), 1, -1) if last_nan else -1, dtype)

    def candidate(tap: Tap) -> Value:
        return where(ranks.term(tap) == top, sign * cast(place(tap), dtype), _least(dtype))

    return sign * window.reduce(Reduction(candidate, higher_ordinal, _least(dtype), dtype))


def _least(dtype: np.dtype) -> int:
    return int(np.iinfo(dtype).min)
