"""How many lanes a work-item gets, and what they run along."""

from __future__ import annotations

import math

from ..geometry.pooled import Geometry
from ..lang.machine import Buffer
from ..runtime.planner import Planner

# Vectors of channels in a CPU's work-item. Many unrolled taps would run out of registers, and a
# work-item that streams through a whole image does best with long pieces.
NARROW, USUAL, WIDE = 1, 4, 16

_FEW_CHANNELS = 16  # with fewer, lanes run along columns
_COUNTED_VECTOR = 16  # lanes. Narrow elements are widened to be summed, and then take more vectors
_SHUFFLED_LANES = {64: 64, 32: 24, 16: 24}  # by vector bytes: AVX2 shuffles more lanes badly


def floor_power_of_two(number: int) -> int:
    return 1 << max(number.bit_length() - 1, 0)


def has_few_channels(planner: Planner, geometry: Geometry, x: Buffer) -> bool:
    fills_an_access = planner.profile.has_warps and geometry.channels % planner.native_lanes(x) == 0
    return geometry.channels < _FEW_CHANNELS and not fills_an_access


def along_channels(planner: Planner, channels: int, x: Buffer, vectors: int, pitch: int = 0) -> int:
    """On a CPU, up to `vectors` vectors. On a GPU, what divides the channels and the pitch."""
    native = planner.native_lanes(x)
    if planner.tuning.lanes:
        return floor_power_of_two(min(planner.tuning.lanes, channels))
    if not planner.specializes:
        return next(lanes for lanes in (native, min(4, native), 1) if lanes <= channels)
    if planner.profile.has_warps:
        # Lanes that cannot share an access would scatter the accesses of neighbouring threads.
        return floor_power_of_two(min(max(math.gcd(native, channels, pitch), 2), channels))
    most = min(channels, max(vectors * min(native, _COUNTED_VECTOR), native))
    choices = [1 << n for n in range(most.bit_length())]
    # A work-item's own overhead is worth about one vector.
    return min(choices, key=lambda lanes: -(-channels // lanes) * (max(lanes, native) + native))


def along_columns(planner: Planner, geometry: Geometry, x: Buffer, stores_taps: bool) -> int:
    """The positions in a work-item, each with all its channels."""
    channels, stride = geometry.channels, geometry.axes[-1].stride
    if planner.tuning.lanes:
        columns = planner.tuning.lanes // channels
    elif planner.profile.has_warps:
        columns = _columns_in_an_access(planner, geometry, x, stores_taps)
    else:
        filling = planner.native_lanes(x) * (2 if stride == 1 else 1)
        columns = min(filling, _SHUFFLED_LANES[planner.device.vector_bytes] // channels)
    return floor_power_of_two(min(columns, planner.profile.widest_stretch // (channels * stride)))


def _columns_in_an_access(
    planner: Planner, geometry: Geometry, x: Buffer, stores_taps: bool
) -> int:
    """A thread steps along a row by one aligned access, or the fewest that hold whole windows.

    Longer steps scatter the accesses of a warp, and shorter ones repeat index arithmetic.
    """
    native, last = planner.native_lanes(x), geometry.axes[-1]
    pitch, aligned = (
        geometry.channels * last.stride,
        math.gcd(native, last.size * geometry.channels),
    )
    if aligned == native > 4 and not (x.format.is_float or stores_taps):
        aligned *= 2
    is_light = native > 8 or geometry.taps == last.stride  # bytes, or a single row
    shortest = 2 if stores_taps else native if is_light else 4
    return int(max(aligned // math.gcd(aligned, pitch), shortest // pitch))
