"""Space-to-batch and back. A block is a window, and each of its taps has a batch of its own."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from ...lang.machine import (
    Buffer,
    Extent,
    Number,
    Span,
    Value,
    decode,
    kernel,
    lane_numbers,
    view,
    where,
)
from .windows.gathering import Gather
from .windows.pool import Pool
from .windows.tiling import Tap


def _in_batch_of(tap: Tap, span: Span, batch_size: Number) -> Span:
    return replace(span, start=span.start + tap.number() * batch_size)


@kernel
def space_to_batch(
    item: Value,
    x: Buffer,
    y: Buffer,
    pool: Pool,
    batch_size: Value,
    padding: tuple[Value, ...],
    tap_grid: tuple[Extent, ...] | None,
) -> None:
    """A work-item moves one tap of its window or, without a `tap_grid`, all of them."""
    if tap_grid is None:
        window = pool.window(item)
        taps = window.taps()
    else:
        *numbers, item = decode(item, tap_grid)
        window = pool.window(item)
        triples = zip(pool.axes, window.first, numbers, strict=True)
        taps = iter([window.tap(tuple(axis.checked_tap(o, t) for axis, o, t in triples))])
    fill, channels = padding[0], lane_numbers(pool.width, 1) + window.channel
    for n, word in enumerate(padding[1:], 1):  # a long element moves as several channels
        fill = where(channels % len(padding) == n, word, fill)
    for tap in taps:
        bits = where(tap.inside, x.bits(tap), view(fill, x.format.storage))
        y.copy_bits(_in_batch_of(tap, window.span, batch_size), bits, x.format)


@kernel
def batch_to_space(item: Value, x: Buffer, y: Buffer, gather: Gather, batch_size: Value) -> None:
    # Exactly one block covers each element. As an integer, the sum of that one term is its bits.
    word = np.dtype(f"u{x.format.storage.itemsize}")

    def share(block: Tap, _: Span) -> Value:
        return view(x.bits(_in_batch_of(block, block.span, batch_size)), word)

    for place, bits in gather.sums(item, share, word):
        y.copy_bits(place, view(bits, x.format.storage), x.format)
