"""Every way to run a windowed operator, in the order of preference. The first that applies is used.

An operator names the special variants that it has kernels for. All have the three general ones.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

from ..geometry.axes import Axis
from ..geometry.pooled import Geometry
from ..lang.machine import Buffer
from ..runtime.planner import Planner
from . import work_items

_DEEP_OVERLAP = 3  # windows along the planes that share each of them
_DEEP_TAPS = 64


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
    planes = geometry.axes[0]
    overlaps = planes.window > _DEEP_OVERLAP * planes.stride
    return len(geometry.axes) == 3 and overlaps and geometry.taps >= _DEEP_TAPS


def _slides(planner: Planner, geometry: Geometry, x: Buffer) -> bool:
    return work_items.sliding_axis(planner, geometry, x) is not None


VARIANTS = (
    # With `lanes=1`: one work-item for each output, in the plain kernel or else the tuned one.
    PLAIN := Variant("plain", _has_plain_kernel),
    ONE_LANE := Variant("one lane", lambda planner, *_: planner.is_plain, is_general=True),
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
    # The window is compiled in.
    UNROLLED := Variant("unrolled", lambda *_: True, is_general=True),
)


def choose(planner: Planner, geometry: Geometry, x: Buffer, *offered: Variant) -> Variant:
    """The first variant that applies, among the offered and the general ones."""
    candidates = (variant for variant in VARIANTS if variant.is_general or variant in offered)
    chosen = next(variant for variant in candidates if variant.applies(planner, geometry, x))
    planner.choices.append(chosen.name)
    return chosen


def runs_plainly(planner: Planner, geometry: Geometry | None = None) -> bool:
    """For an operator that has a plain kernel, which heads the list."""
    if applies := _has_plain_kernel(planner, geometry):
        planner.choices.append(PLAIN.name)
    return applies
