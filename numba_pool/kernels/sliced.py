"""The plain kernel that moves elements into, out of and between channel-sliced tensors."""

from __future__ import annotations

from dataclasses import dataclass

from ..lang import decode
from ..lang.plain.arrays import Array

SLICE = 4


@dataclass(frozen=True)
class Storage:
    """An (N, H, W, C) tensor, stored in that order or sliced as (ceil(C / 4), H, W, N, 4)."""

    batch: int
    pixels: int  # H * W
    channels: int
    is_sliced: bool

    def place_of(self, i: int) -> list[int]:
        """The image, the pixel and the channel of a stored element."""
        if not self.is_sliced:
            return decode(i, [self.pixels, self.channels])
        group, pixel, image, lane = decode(i, [self.pixels, self.batch, SLICE])
        return [image, pixel, group * SLICE + lane]

    def index_of(self, image: int, pixel: int, channel: int) -> int:
        if not self.is_sliced:
            return (image * self.pixels + pixel) * self.channels + channel
        group, lane = divmod(channel, SLICE)
        return ((group * self.pixels + pixel) * self.batch + image) * SLICE + lane


def restack(i: int, x: Array, y: Array, source: Storage, result: Storage) -> None:
    """Give `result` the elements of `source`, in NumPy's order."""
    image, pixel, channel = result.place_of(i)
    if channel >= result.channels:  # the last slice's unused lanes
        y[i] = 0
        return
    nth = (image * result.pixels + pixel) * result.channels + channel
    y[i] = x[source.index_of(*decode(nth, [source.pixels, source.channels]))]
