"""The commonest label of each block. A tie goes to the smallest, and a block of gaps gives one."""

from __future__ import annotations

import itertools
from dataclasses import dataclass

import numpy as np

from ...lang.form.spans import Memory
from ...lang.machine import (
    Buffer,
    Number,
    Value,
    any_lane,
    cast,
    device,
    full,
    kernel,
    loop,
    minimum,
    where,
)
from .gaps import Gaps
from .windows.pool import Pool, Window
from .windows.tiling import Tap

CLEARED_AT_ONCE = 4
_FIRST_BITS = 8
_ODD = 0x9E37_79B9_7F4A_7C15 - (1 << 64)  # 2**64 over the golden ratio, as an int64


def _counts(tap: Tap, x: Buffer, gaps: Gaps) -> Number:
    return tap.inside & ~gaps.hold(x, tap) if gaps else tap.inside


@kernel
def mode_of_few(item: Value, x: Buffer, y: Buffer, pool: Pool, gaps: Gaps) -> None:
    """For small unrolled blocks: count each label's later twins, so its first copy has them all."""
    window, count_type = pool.window(item), np.dtype(f"i{x.format.storage.itemsize}")
    taps = list(window.taps())
    counts = [cast(tap.inside, count_type) for tap in taps]
    for (n, tap), (_, later) in itertools.combinations(enumerate(taps), 2):
        counts[n] = where(
            (x.bits(tap) == x.bits(later)) & tap.inside & later.inside, counts[n] + 1, counts[n]
        )
    if gaps:  # they tie with padding, and the first tap is never padding
        counts = [where(gaps.hold(x, t), 0, n) for t, n in zip(taps, counts, strict=True)]
    best, most = x.bits(taps[0]), counts[0]
    for tap, count in zip(taps[1:], counts[1:], strict=True):
        is_tie = (count == most) & (x.bits(tap) < best)
        wins = (count > most) | (is_tie & tap.inside if gaps else is_tie)
        best, most = where(wins, x.bits(tap), best), where(wins, count, most)
    y.write_bits(window, best)


@kernel
def mode_by_passes(
    item: Value,
    x: Buffer,
    y: Buffer,
    is_open: Buffer,
    pool: Pool,
    gaps: Gaps,
    count_type: np.dtype,
    most_passes: Value,
) -> None:
    """One pass for each distinct label, in rising order, until no later one can win.

    Blocks whose first labels are so rare that there must be many more are left open.
    """
    window, dtype = pool.window(item), x.format.storage
    top = full(int(np.iinfo(dtype).max), dtype, pool.width)
    most = left = full(0, count_type, pool.width)
    label = top
    for tap in window.taps():
        label = where(_counts(tap, x, gaps) & (x.bits(tap) < label), x.bits(tap), label)
        left = where(_counts(tap, x, gaps), left + 1, left)
    best = where(left == 0, cast(gaps.nodata, dtype), label) if gaps else label
    step, passes = cast(left, "f4") / most_passes, cast(0, "f4")
    total = left
    y.write_bits(window, best)
    while any_lane((left > most) & (cast(total - left, "f4") >= step * (passes - 1))):
        count, following = full(0, count_type, pool.width), top
        for tap in window.taps():
            count = where(_counts(tap, x, gaps) & (x.bits(tap) == label), count + 1, count)
            is_next = _counts(tap, x, gaps) & (x.bits(tap) > label) & (x.bits(tap) < following)
            following = where(is_next, x.bits(tap), following)
        best, most = where(count > most, label, best), where(count > most, count, most)
        label, left, passes = following, where(left > count, left - count, 0), passes + 1
        # Stored after the loop, it would lack the last pass on Intel's CPU runtime 2026.2.
        y.write_bits(window, best)
    is_open[window] = left > most


@dataclass(frozen=True)
class Tables:
    """A hash table for each work-item: labels, and counts that are 0 where a slot is free."""

    labels: Buffer
    counts: Buffer
    most_bits: Number  # in a slot's number


@kernel
def mode_by_hashing(
    item: Value,
    x: Buffer,
    y: Buffer,
    is_open: Buffer | None,
    blocks: tuple[Pool],
    gaps: Gaps,
    tables: Tables,
    run: Value,
) -> None:
    """The open blocks among a `run` of them, one voxel at a time."""
    bits = minimum(tables.most_bits, _FIRST_BITS)
    for block in loop(item * run, minimum((item + 1) * run, y.size)):
        if is_open is None or is_open[block]:
            first = item << tables.most_bits
            label, bits = _commonest(blocks[0].window(block), x, gaps, tables, first, bits)
            y.write_bits(block, label)


@device
def _commonest(
    window: Window, x: Buffer, gaps: Gaps, tables: Tables, first: Value, bits: Value
) -> tuple[Value, Value]:
    """A table that overflows grows. At its largest, labels are counted in parts, by their hashes.

    Returns the table's `bits` too, since the next block is likely to need as many.
    """
    labels, counts = tables.labels.memory, tables.counts.memory
    best, most = cast(gaps.nodata if gaps else 0, labels.dtype), cast(0, counts.dtype)
    part, parts = cast(0, "i8"), cast(1, "i8")
    while part < parts:
        size = cast(1, bits.dtype) << bits
        _clear(counts, first, size)
        room = size >> 2
        for tap in window.taps():
            if room < 0:
                break
            label = x.bits(tap)
            mixed = cast(label, "i8") * _ODD
            mixed = cast((mixed ^ (mixed >> 32)) * _ODD, "u8")
            if _counts(tap, x, gaps) & (cast(mixed >> 8, "i8") & (parts - 1) == part):
                slot = cast(mixed >> cast(64 - bits, "u8"), first.dtype)
                count = counts.read(first + slot)
                while (count != 0) & (labels.read(first + slot) != label):
                    slot = (slot + 1) & (size - 1)
                    count = counts.read(first + slot)
                room, count = room - cast(count == 0, room.dtype), count + 1
                labels.write(first + slot, label)
                counts.write(first + slot, count)
                wins = (count > most) | ((count == most) & (label < best))
                best, most = where(wins, label, best), where(wins, count, most)
        if room >= 0:
            part += 1
        elif bits < tables.most_bits:
            bits = minimum(bits + 3, tables.most_bits)
        else:
            part, parts = cast(0, "i8"), 4 * parts
    return best, bits


@device
def _clear(counts: Memory, first: Value, size: Value) -> None:
    for slot in loop(first, first + size, CLEARED_AT_ONCE):
        for n in range(CLEARED_AT_ONCE):
            counts.write(slot + n, cast(0, counts.dtype))
