"""The places of wide windows' maxima, and the gradients that follow them."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from ....geometry.axes import Axis
from ....lang.machine import (
    Buffer,
    Extent,
    Format,
    Number,
    Value,
    cast,
    decode,
    kernel,
    quotient,
)
from ..windows.searching import better
from ..windows.tiling import Tap, row_major
from .cells import Parts
from .lines import JointReduction, Lines


@dataclass(frozen=True)
class TapNumbering:
    """Turns an index in an image into the number of a window's tap."""

    axes: tuple[Axis, ...]
    sizes: tuple[Extent | Number, ...]  # of all axes but the first
    dilations: tuple[Extent, ...]

    def __call__(self, index: Value, window: tuple[Number, ...]) -> Value:
        taps, sizes = [], [_like(index, size) for size in self.sizes]
        places = zip(self.axes, self.dilations, decode(index, sizes), window, strict=True)
        for axis, dilation, i, o in places:
            origin = cast(o, index.dtype) * cast(axis.stride, index.dtype)
            distance = i - origin + cast(axis.before, index.dtype)
            is_short = index.dtype.itemsize == 4
            taps.append(
                dilation.divide(distance) if is_short else quotient(distance, axis.dilation)
            )
        return row_major(taps, [cast(axis.window, index.dtype) for axis in self.axes])


def _like(index: Value, size: Extent | Number) -> Extent | Number:
    if not isinstance(size, Extent):
        return size
    return Extent(cast(size.length, index.dtype), size.multiplier, size.shift)


@kernel
def first_maxima(
    item: Value,
    x: Buffer,
    places: Buffer | None,
    maxima: Buffer | None,
    found: Buffer,
    lines: Lines,
    pitch: Value,
    index_type: np.dtype,
    numbering: TapNumbering | None,
    last_nan_of: Format | None,
) -> None:
    """After the first pass, `x` holds the earlier `maxima`, and `places` what was `found`.

    If the input's format is given, the last of its NaNs wins.
    """
    rank_type = x.format.rank_type

    def term(tap: Tap) -> Parts:
        place = cast(tap.position[0], index_type) * cast(pitch, index_type)
        return x.format.rank(x.bits(tap)), place if places is None else place + places.bits(tap)

    def first_highest(a: Parts, b: Parts) -> Parts:
        return better((a[0], a[1]), (b[0], b[1]), last_nan_of)

    nothing = int(np.iinfo(rank_type).min), int(np.iinfo(index_type).max)
    joint = JointReduction(term, first_highest, nothing, (rank_type, index_type), True)
    for windows, (rank, place) in lines.reduce_jointly(item, joint):
        if maxima is not None:
            maxima[windows] = rank
        found[windows] = place if numbering is None else numbering(place, windows.position)


@kernel
def route_to_winners(
    item: Value,
    grad: Buffer,
    winners: Buffer,
    dx: Buffer,
    rest: Buffer | None,
    lines: Lines,
    unit: Value,
) -> None:
    """Move each window's gradient along one axis. `rest` is the way left along the later ones."""
    tap_type = np.promote_types(winners.format.storage, np.int32)

    def term(tap: Tap) -> Parts:
        return grad.unmasked(tap), cast(winners.bits(tap), tap_type)

    for place, (total, tap) in lines.route(item, term, (grad.format.real, tap_type), unit):
        dx[place] = total
        if rest is not None:
            rest[place] = tap


@kernel
def take_at_maxima(
    item: Value, x: Buffer, places: Buffer, y: Buffer, grid: tuple[Extent, Extent], pixels: Value
) -> None:
    image, _, channel = decode(item, grid)
    y.write_bits(item, x.bits((image * pixels + places[item]) * grid[1].length + channel))
