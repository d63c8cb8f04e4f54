"""A variant for overlapping windows: slide along one axis, and keep what the next window shares."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace

from ....geometry.axes import AxisTap
from ....lang.machine import Number, Value, clamp, combine_all, device, full, loop, minimum, where
from .pool import Pool, Window
from .reductions import Reduction


@dataclass(frozen=True)
class SlidingPool(Pool):
    """One work-item for a run of windows along an axis that is unrolled and not dilated.

    Each slice across that axis is reduced once. Nothing is ever subtracted from a running sum,
    which would cancel catastrophically.
    """

    axis: int
    run: Number  # windows in a work-item
    together: int  # windows whose loads are issued before any is finished

    @property
    def ahead(self) -> Number:
        if self.axis < len(self.axes) - 1:
            return None
        # Along the run, if that is near.
        return where(self.channels <= 1024, 8 * self.channels, 512)

    @device
    def reduce(self, item: Number, reduction: Reduction) -> Iterator[tuple[Window, Value]]:
        window, axis = self.window(item), self.axes[self.axis]
        first = window.first[self.axis] * self.run
        stop = minimum(first + self.run, axis.out)
        shared = axis.window - axis.stride

        def slice_at(i: Number) -> Value:
            tap = AxisTap(None, clamp(i, 0, axis.size - 1), (i >= 0) & (i < axis.size))
            if reduction.ignores_repeats or not axis.is_clipped:
                tap = tap._replace(inside=True)
            return window.reduce(reduction, {self.axis: tap})

        kept = [full(reduction.identity, reduction.dtype, self.width)] * shared
        for t in range(shared) if shared <= 2 else loop(0, shared):
            kept = [*kept[1:], slice_at(axis.origin(first) + t)]
        for o in loop(first, stop, self.together):
            new = [shared + t for t in range(self.together * axis.stride)]
            slices = kept + [slice_at(axis.origin(o) + t) for t in new]
            for n in range(self.together):
                total = combine_all(reduction.combine, slices[n * axis.stride :][: axis.window])
                if n == 0 or o + n < stop:
                    position = *window.first[: self.axis], o + n, *window.first[self.axis + 1 :]
                    yield replace(window, first=position), total
            kept = slices[-shared:]
