"""From single cells to whole windows, in sweeps that each make the windows four times as long.

A window of 255 takes four sweeps over quick memory, where one of 15 takes two. Nothing is ever
subtracted, so nothing cancels, and a sum is a shallow tree. A window's taps are `gap` cells apart,
and its result lands in its first cell.
"""

from __future__ import annotations

from ....lang.machine import Value, cast, combine_all, device, loop, minimum, where
from .cells import Cells
from .tiles import Combine


@device
def overlapping(cells: Cells, count: Value, window: Value, gap: Value, combine: Combine) -> None:
    """For a reduction that ignores repeats, the four shorter windows may overlap."""
    short = cast(1, window.dtype)
    while short < window:
        long = minimum(4 * short, window)
        offsets = [minimum(n * short, long - short) * gap for n in range(4)]
        for at in cells.sweep(count - (long - 1) * gap):
            cells.put(at, combine_all(combine, [cells.get(at + offset) for offset in offsets]))
        short = long


@device
def adding(
    terms: Cells, sums: Cells, count: Value, window: Value, gap: Value, add: Combine
) -> None:
    """A sum is four shorter ones and up to three single terms, by the window's digits in base 4."""
    shift = cast(0, window.dtype)
    while window >> shift >= 8:
        shift += 2
    short = window >> shift
    for at in sums.sweep(count - (short - 1) * gap):
        total = terms.get(at)
        for n in loop(1, short):
            total = add(total, terms.get(at + n * gap))
        sums.put(at, total)
    while shift > 0:
        shift -= 2
        long = window >> shift
        for at in sums.sweep(count - (long - 1) * gap):
            total = combine_all(add, [sums.get(at + n * short * gap) for n in range(4)])
            for n in loop(4 * short, long):
                total = add(total, terms.get(at + n * gap))
            sums.put(at, total)
        short = long


@device
def routing(cells: Cells, count: Value, window: Value, gap: Value, unit: Value) -> None:
    """The way back down, for a maximum's gradient. A cell holds an amount and its winning tap.

    Each sweep hands the amount to the shorter window that holds the tap. Amounts that meet there
    are all bound for its first maximum. Taps count in `unit`s, and -1 marks an empty cell.
    """
    long = window
    while long > 1:
        short = (long + 3) >> 2
        count -= (long - short) * gap
        for at in cells.sweep(count):
            amounts, bound_for = [], -1
            for n in range(4):
                start = minimum(n * short, long - short)
                amount, tap = cells.get(at + (long - short - start) * gap)
                low, high, skipped = (cast(t * unit, tap.dtype) for t in (n * short, short, start))
                is_ours = (tap >= low) & (tap - low < high)
                amounts.append(where(is_ours, amount, 0))
                bound_for = where(is_ours, tap - skipped, bound_for)
            cells.put(at, ((amounts[0] + amounts[1]) + (amounts[2] + amounts[3]), bound_for))
        long = short
