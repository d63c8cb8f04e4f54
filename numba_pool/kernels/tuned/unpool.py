"""Scattering by indices, where the last of equal indices wins, without atomics.

All elements are scattered at once. Where equal indices carry different values, which is never so
for the indices of a max pool, the loser notices, and that one channel is redone in order.
"""

from __future__ import annotations

from dataclasses import dataclass

from ...lang.machine import Buffer, Extent, Number, Value, cast, decode, kernel, loop, view


@dataclass(frozen=True)
class Scatter:
    pixels: Extent  # of the source
    channels: Extent
    result_pixels: Number

    def target(self, image: Number, index: Value, channel: Number) -> Number:
        pixel = cast(index, self.result_pixels.dtype)
        return (image * self.result_pixels + pixel) * self.channels.length + channel


@kernel
def flag_out_of_range(item: Value, indices: Buffer, flag: Buffer, limit: Value) -> None:
    index = cast(indices[item], "i8")
    if index < 0 or index >= limit:
        flag[0] = 1


@kernel
def scatter(item: Value, y: Buffer, indices: Buffer, x: Buffer, shape: Scatter) -> None:
    image, _, channel = decode(item, [shape.pixels, shape.channels])
    x.write_bits(shape.target(image, indices[item], channel), y.bits(item))


@kernel
def flag_losers(
    item: Value, y: Buffer, indices: Buffer, x: Buffer, flags: Buffer, shape: Scatter
) -> None:
    image, _, channel = decode(item, [shape.pixels, shape.channels])
    word = f"u{y.format.storage.itemsize}"
    if view(x.bits(shape.target(image, indices[item], channel)), word) != view(y.bits(item), word):
        flags[image * shape.channels.length + channel] = 1


@kernel
def scatter_in_order(
    item: Value, y: Buffer, indices: Buffer, x: Buffer, flags: Buffer, shape: Scatter
) -> None:
    image, channel = decode(item, [shape.channels])
    if flags[item]:
        for pixel in loop(0, shape.pixels.length):
            source = (image * shape.pixels.length + pixel) * shape.channels.length + channel
            x.write_bits(shape.target(image, indices[source], channel), y.bits(source))
