"""How many lanes a work-item gets, and what they run along. The numbers come from benchmarks/."""

from __future__ import annotations

import math

from ..geometry.pooled import Geometry
from ..lang import Buffer
from ..runtime.planner import Planner

# Vectors of channels in a CPU's work-item. Many unrolled taps would run out of registers, and a
# work-item that streams through a whole image does best with long pieces.
NARROW, USUAL, WIDE = 1, 4, 16

_FEW_CHANNELS = 16  # with fewer, lanes run along columns


def _floor_power_of_two(number: int) -> int:
    return 1 << max(number.bit_length() - 1, 0)


def has_few_channels(planner: Planner, geometry: Geometry, x: Buffer) -> bool:
    fills_a_vector = planner.device.is_gpu and geometry.channels % planner.native_lanes(x) == 0
    return geometry.channels < _FEW_CHANNELS and not fills_a_vector


def along_channels(planner: Planner, channels: int, x: Buffer, vectors: int, pitch: int = 0) -> int:
    """On a CPU, up to `vectors` vectors. On a GPU, what divides the channels and the pitch."""
    native = planner.native_lanes(x)
    if planner.tuning.lanes:
        return _floor_power_of_two(min(planner.tuning.lanes, channels))
    if not planner.specializes:
        return next(lanes for lanes in (native, min(4, native), 1) if lanes <= channels)
    if planner.device.is_gpu:
        # Lanes that cannot share an access would scatter the accesses of neighbouring threads.
        return _floor_power_of_two(min(max(math.gcd(native, channels, pitch), 2), channels))
    most = min(channels, max(vectors * min(native, 16), native))
    choices = [1 << n for n in range(most.bit_length())]
    # A work-item's own overhead is worth about one vector.
    return min(choices, key=lambda lanes: -(-channels // lanes) * (max(lanes, native) + native))


def along_columns(planner: Planner, geometry: Geometry, x: Buffer, stores_taps: bool) -> int:
    """The positions in a work-item, each with all its channels."""
    native, channels, last = planner.native_lanes(x), geometry.channels, geometry.axes[-1]
    pitch = channels * last.stride
    if planner.tuning.lanes:
        columns = planner.tuning.lanes // channels
    elif not planner.device.is_gpu:
        widest = 64 if planner.device.vector_bytes == 64 else 24  # AVX2 shuffles more lanes badly
        columns = min(native * (2 if last.stride == 1 else 1), widest // channels)
    else:
        # A thread steps along a row by one aligned access, or the fewest that hold whole windows.
        # Longer steps scatter the accesses of a warp, and shorter ones repeat index arithmetic.
        aligned = math.gcd(native, last.size * channels)
        if aligned == native > 4 and not (x.format.is_float or stores_taps):
            aligned *= 2
        is_light = native > 8 or geometry.taps == last.stride  # bytes, or a single row
        shortest = 2 if stores_taps else native if is_light else 4
        columns = max(aligned // math.gcd(aligned, pitch), shortest // pitch)
    return _floor_power_of_two(min(columns, (64 if planner.device.is_gpu else 256) // pitch))
