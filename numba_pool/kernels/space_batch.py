"""The plain kernels of space-to-batch and back. They move elements as unsigned words.

Space is (batch, *sizes, channels). As batches it is (*block, batch, *counts, channels).
"""

from __future__ import annotations

from dataclasses import dataclass

from ..lang import decode
from ..lang.plain.arrays import Array


@dataclass(frozen=True)
class Blocks:
    batch: int
    channels: int
    sizes: tuple[int, ...]
    block: tuple[int, ...]
    before: tuple[int, ...]  # the padding, or what is cropped
    counts: tuple[int, ...]  # of blocks


def space_to_batch(i: int, x: Array, y: Array, b: Blocks, padding: tuple[int, ...]) -> None:
    cell, source, *place, channel = decode(i, [b.batch, *b.counts, b.channels])
    for axis, offset in enumerate(decode(cell, b.block[1:])):
        at = place[axis] * b.block[axis] + offset - b.before[axis]
        if not 0 <= at < b.sizes[axis]:
            y[i] = padding[channel % len(padding)]  # a long element moves as several channels
            return
        source = source * b.sizes[axis] + at
    y[i] = x[source * b.channels + channel]


def batch_to_space(i: int, x: Array, y: Array, b: Blocks) -> None:
    n, *place, channel = decode(i, [*b.sizes, b.channels])
    cell, source, blocks = 0, n, b.batch
    for axis, at in enumerate(place):
        number, offset = divmod(at + b.before[axis], b.block[axis])
        cell = cell * b.block[axis] + offset
        source, blocks = source * b.counts[axis] + number, blocks * b.counts[axis]
    y[i] = x[(cell * blocks + source) * b.channels + channel]
