"""Moving elements into, out of and between channel-sliced tensors."""

from __future__ import annotations

from dataclasses import dataclass

from ...lang.machine import (
    Buffer,
    Extent,
    Number,
    Span,
    Value,
    decode,
    interleave,
    kernel,
    lane_numbers,
    quotient,
    where,
)
from ..sliced import SLICE


@dataclass(frozen=True)
class Storage:
    """An (N, H, W, C) tensor, stored in that order or sliced as (ceil(C / 4), H, W, N, 4)."""

    batch: Number
    pixels: Extent  # H * W
    channels: Extent
    is_sliced: bool

    def index(self, image: Number, pixel: Number, channel: Number) -> Number:
        if not self.is_sliced:
            return (image * self.pixels.length + pixel) * self.channels.length + channel
        vector = (quotient(channel, SLICE) * self.pixels.length + pixel) * self.batch + image
        return vector * SLICE + channel % SLICE

    def index_of_nth(self, n: Number) -> Number:
        """Where the n-th element in NumPy's order is stored."""
        return self.index(*decode(n, [self.pixels, self.channels])) if self.is_sliced else n


@kernel
def restack(
    item: Value,
    x: Buffer,
    y: Buffer,
    source: Storage,
    result: Storage,
    grid: tuple[Extent, Extent],
    lanes: int,
    granule: int | None,
) -> None:
    """Give `result` the elements of `source`, in NumPy's order.

    A work-item writes `lanes` channels of one pixel. A `granule` says that both channel counts are
    multiples of `lanes`, so that those channels are one vector in the source too.
    """
    if source.is_sliced and result.is_sliced:
        group, pixel, image = decode(item, grid)
    else:  # in this order, both sides are a few sequential streams
        pixel, image, group = decode(item, grid)
    channel = group * lanes
    n = (image * result.pixels.length + pixel) * result.channels.length + channel
    start, count = result.index(image, pixel, channel), result.channels.length - channel
    if granule:
        place = Span(start, lanes, granule=granule)
        bits = x.bits(Span(source.index_of_nth(n), lanes, granule=granule))
    else:
        place = Span(start, lanes, high=None if result.is_sliced else count)
        nths = [where(lane < count, n + lane, 0) for lane in range(lanes)]
        bits = interleave([x.bits(source.index_of_nth(nth)) for nth in nths], 1, 1)
        bits = where(lane_numbers(lanes, 1) < count, bits, 0)
    y.copy_bits(place, bits, x.format)


def _channels(span: Span, slice_size: Number) -> Value:
    first = quotient(span.start, slice_size) * SLICE + span.start % SLICE
    return lane_numbers(span.lanes, 1) + first


@dataclass(frozen=True)
class SlicedBias:
    """The operand of the linked step `bias`, for a sliced result."""

    values: Buffer
    slice_size: Number

    def __call__(self, span: Span) -> Value:
        channels = _channels(span, self.slice_size)
        return self.values[where(channels < self.values.size, channels, 0)]


@dataclass(frozen=True)
class UsedLanes:
    """Which lanes of a sliced result hold a channel."""

    channels: Number
    slice_size: Number

    def __call__(self, span: Span) -> Value:
        return _channels(span, self.slice_size) < self.channels
