"""Every way to run a windowed operator, in the order of preference. The first that applies is used.

An operator names the special variants that it has kernels for. All have the three general ones.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass

from ..geometry.axes import Axis
from ..geometry.pooled import Geometry
from ..kernels.tuned.separable.lines import LONGEST_SPAN
from ..lang.machine import Buffer, clamp
from ..runtime.planner import Planner
from . import lane_counts, work_items

_DEEP_OVERLAP = 3  # windows along the planes that share each of them
_DEEP_TAPS = 64
_SHORT_SPAN = 512
_MANY_READS = 1 << 20  # with fewer, a small array is not worth compiling for
_BUSY_ITEMS = 1 << 17  # with fewer, a GPU takes no less time


@dataclass(frozen=True)
class Variant:
    name: str
    applies: Callable[[Planner, Geometry, Buffer], bool]
    is_general: bool = False


def _has_plain_kernel(planner: Planner, geometry: Geometry | None, *_: object) -> bool:
    is_regular = geometry is None or all(type(axis) is Axis for axis in geometry.axes)
    return planner.is_plain and is_regular and not planner.results[0].then


def _is_at_stride_one(planner: Planner, geometry: Geometry, x: Buffer) -> bool:
    return all(type(a) is Axis and a.stride == a.dilation == 1 for a in geometry.axes)


def _is_deep(planner: Planner, geometry: Geometry, x: Buffer) -> bool:
    if len(geometry.axes) != 3:
        return False
    overlap = geometry.axes[0].window / geometry.axes[0].stride
    # Lanes of channels stride through memory, and a CPU's caches hold few such streams.
    is_strided = not (
        planner.profile.has_warps or lane_counts.has_few_channels(planner, geometry, x)
    )
    if is_strided and geometry.taps >= _DEEP_OVERLAP**3:
        return overlap >= _DEEP_OVERLAP
    return overlap > _DEEP_OVERLAP and geometry.taps >= _DEEP_TAPS


def _slides(planner: Planner, geometry: Geometry, x: Buffer) -> bool:
    return work_items.sliding_axis(planner, geometry, x) is not None


def _is_wide(planner: Planner, geometry: Geometry, x: Buffer) -> bool:
    """The other variants of a reduction cost about the sum of the window's sides."""
    if geometry.is_global or not _can_separate(planner, geometry):
        return False
    axes, profile = geometry.axes, planner.profile
    if _lacks_lanes(planner, geometry, x) or not all(map(work_items.can_unroll, axes)):
        has_long_rows = geometry.channels == axes[-1].dilation == 1
        return _overlap(geometry) >= 3 or (_lacks_lanes(planner, geometry, x) and not has_long_rows)
    sides = [_side(axis) for axis in axes if axis.window > 1]
    least = profile.wide_sides[clamp(len(sides), 1, 3) - 1] * max(len(sides), 1)
    is_quick = not x.format.is_float and lane_counts.has_few_channels(planner, geometry, x)
    return sum(sides) >= least * (profile.wide_integer_factor if is_quick else 1)


def _has_many_taps(planner: Planner, geometry: Geometry, x: Buffer) -> bool:
    """The other variants of a search or a gradient cost the product of the window's sides."""
    if not _can_separate(planner, geometry):
        return False
    if _lacks_lanes(planner, geometry, x):
        return True
    pooled = [axis for axis in geometry.axes if axis.window > 1]
    least = planner.profile.wide_sides[clamp(len(pooled), 2, 3) - 1] * len(pooled)
    return math.prod(map(_side, pooled)) >= least > 0


def _outruns_a_search(planner: Planner, geometry: Geometry, x: Buffer) -> bool:
    """A pass carries a place with each maximum, which makes it dear. Short rows idle a team."""
    if not _has_many_taps(planner, geometry, x):
        return False
    axes, profile = geometry.axes, planner.profile
    per_input = profile.search_reads * sum(axis.window > 1 for axis in axes)
    if not profile.has_warps:
        return geometry.taps >= per_input or _lacks_lanes(planner, geometry, x)
    per_row = profile.row_reads[not lane_counts.has_few_channels(planner, geometry, x)]
    rows = geometry.batch * geometry.channels * math.prod(axis.size for axis in axes[:-1])
    passes = rows * (per_input * axes[-1].size + per_row)
    return geometry.taps * max(geometry.outputs, _BUSY_ITEMS) >= passes


def _can_separate(planner: Planner, geometry: Geometry) -> bool:
    """A pass visits the padding and the gaps between windows, which must not be most of it."""
    fits = all(
        type(a) is Axis and a.span <= min(4 * a.size + _SHORT_SPAN, LONGEST_SPAN)
        for a in geometry.axes
    )
    is_large = planner.specializes or geometry.outputs * geometry.taps >= _MANY_READS
    return fits and is_large and _overlap(geometry) >= 0.25


def _overlap(geometry: Geometry) -> float:
    """The windows that hold an input."""
    return math.prod(a.window * a.out / max(a.size, 1) for a in geometry.axes)


def _side(axis: Axis) -> float:
    """A stride saves less than its share, since it spoils the reuse of registers and caches."""
    return axis.window / math.sqrt(axis.stride) if axis.window > axis.stride and axis.out > 1 else 1


def _lacks_lanes(planner: Planner, geometry: Geometry, x: Buffer) -> bool:
    """Lanes can run neither along the channels nor along the columns."""
    has_few = lane_counts.has_few_channels(planner, geometry, x)
    return has_few and not work_items.has_column_lanes(planner, geometry.axes[-1])


def _shares_rows(planner: Planner, geometry: Geometry, x: Buffer) -> bool:
    last = geometry.axes[-1]
    overlaps = last.window > last.stride and geometry.taps > last.window
    return overlaps and not planner.profile.has_warps


def _scatters(planner: Planner, geometry: Geometry, x: Buffer) -> bool:
    """A CPU's threads take whole planes, and sum in the result's own type."""
    is_able = geometry.channels == 1 and not (planner.profile.has_warps or x.format.is_half)
    is_slow = _overlap(geometry) > 1.5 or _lacks_lanes(planner, geometry, x)
    return is_able and is_slow


VARIANTS = (
    # With `lanes=1`: one work-item for each output, in the plain kernel or else the tuned one.
    PLAIN := Variant("plain", _has_plain_kernel),
    ONE_LANE := Variant("one lane", lambda planner, *_: planner.is_plain, is_general=True),
    # For PyTorch's gradient of a maximum: one addition for each window.
    SCATTERED := Variant("scattered", _scatters),
    # One axis at a time, at a cost that hardly depends on the window's width.
    SEPARABLE := Variant("separable", _is_wide),
    # The same, from much narrower windows on, for a kernel that would visit every tap.
    SEPARABLE_TAPS := Variant("separable", _has_many_taps),
    # The same for a maximum's place, from wider windows on.
    SEPARABLE_SEARCH := Variant("separable", _outruns_a_search),
    # For a small array: one kernel serves every window, so nothing more is compiled.
    GENERIC := Variant("generic", lambda planner, *_: not planner.specializes, is_general=True),
    # One window holds the whole image: partial results in parallel, even for one channel.
    GLOBAL := Variant("global", lambda _, geometry, x: geometry.is_global),
    # For a gradient: the windows that cover an input form a window too, and so can slide.
    MIRRORED := Variant("mirrored", _is_at_stride_one),
    # Two passes cost the window's side, not its volume.
    PLANES_FIRST := Variant("planes first", _is_deep),
    # Each slice that overlapping windows share is reduced once.
    SLIDING := Variant("sliding", _slides),
    # For a search: each column's winner is found once, for all windows that hold it.
    SHARED_ROWS := Variant("shared rows", _shares_rows),
    # The window is compiled in.
    UNROLLED := Variant("unrolled", lambda *_: True, is_general=True),
)


def choose(planner: Planner, geometry: Geometry, x: Buffer, *offered: Variant) -> Variant:
    """The first variant that applies, among the offered and the general ones."""
    candidates = (variant for variant in VARIANTS if variant.is_general or variant in offered)
    chosen = next(variant for variant in candidates if variant.applies(planner, geometry, x))
    planner.choices.append(chosen.name)
    return chosen


def runs_separably(
    planner: Planner, geometry: Geometry, x: Buffer, variant: Variant = SEPARABLE_TAPS
) -> bool:
    """By default, for an operator whose other variants visit every tap."""
    return choose(planner, geometry, x, variant) is variant


def searches_separably(planner: Planner, geometry: Geometry, x: Buffer) -> bool:
    return runs_separably(planner, geometry, x, SEPARABLE_SEARCH)


def routes_separably(planner: Planner, geometry: Geometry, dx: Buffer) -> bool:
    """For the gradient of a maximum, whose passes are cheap on a CPU."""
    variant = SEPARABLE_SEARCH if planner.profile.has_warps else SEPARABLE_TAPS
    return runs_separably(planner, geometry, dx, variant)


def shares_rows(planner: Planner, geometry: Geometry, x: Buffer) -> bool:
    return choose(planner, geometry, x, SHARED_ROWS) is SHARED_ROWS


def runs_plainly(planner: Planner, geometry: Geometry | None = None) -> bool:
    """For an operator that has a plain kernel, which heads the list."""
    if applies := _has_plain_kernel(planner, geometry):
        planner.choices.append(PLAIN.name)
    return applies
