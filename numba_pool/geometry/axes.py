"""One pooled axis: which inputs a window covers, and which windows cover an input.

Throughout, `o` counts outputs and `i` inputs. A window's cells are its taps, numbered from 0.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

from ..lang.machine import Number, cast, clamp, is_known, maximum, minimum, quotient


class AxisTap(NamedTuple):
    number: Number
    position: Number  # always a valid index, even if the tap is not `inside`
    inside: Number = True


def ceil_div(a: Number, b: Number) -> Number:
    """For `a > -b` and `b > 0`."""
    return quotient(a + (b - 1), b)


def _like(number: Number, other: Number) -> Number:
    """Keep arithmetic on positions that differ from lane to lane in their narrower type."""
    return number if is_known(number) or is_known(other) else cast(number, other.dtype)


@dataclass(frozen=True)
class Axis:
    """Evenly spaced windows. Inside a kernel, those of its numbers that were `Const` are known."""

    size: Number
    out: Number
    window: Number
    stride: Number
    dilation: Number = 1
    before: Number = 0
    after: Number = 0
    ceil_mode: bool = False

    @property
    def is_unrolled(self) -> bool:
        return is_known(self.window)

    @property
    def span(self) -> Number:
        return (self.window - 1) * self.dilation + 1

    @property
    def most_terms(self) -> int:
        """That a window combines."""
        return int(min(self.window, self.size))

    @property
    def is_clipped(self) -> bool:
        """Whether any window may reach past the data."""
        return self.ceil_mode or any(not is_known(p) or p > 0 for p in (self.before, self.after))

    def origin(self, o: Number) -> Number:
        return o * self.stride - self.before

    def reach(self, o: Number) -> tuple[Number, Number]:
        """The range of a window's taps that hold data."""
        if not self.is_clipped:
            return 0, self.window
        first = ceil_div(maximum(-self.origin(o), 0), self.dilation)
        return first, self._taps_before(self.size, o)

    def _taps_before(self, end: Number, o: Number) -> Number:
        room = maximum(_like(end, o) - self.origin(o), 0)
        return minimum(ceil_div(room, self.dilation), self.window)

    def count(self, o: Number, include_pad: bool) -> Number:
        """What a window's mean divides by. Overhang from ceil mode is never counted."""
        if include_pad:
            clipped = self._taps_before(self.size + self.after, o) if self.ceil_mode else None
            return self.window if clipped is None else maximum(clipped, 1)
        first, stop = self.reach(o)
        return maximum(stop - first, 1)  # spare lanes past the last window must not divide by zero

    def is_whole(self, first: Number, last: Number) -> Number:
        """Whether the windows from `first` to `last` hold nothing but data."""
        return (self.origin(first) >= 0) & (self.origin(last) + self.span <= self.size)

    def tap(self, o: Number, t: Number) -> AxisTap:
        """A tap that is known to hold data."""
        return AxisTap(t, self.origin(o) + t * self.dilation)

    def may_miss(self, t: Number) -> tuple[bool, bool]:
        """Whether a tap can lie before the data in some window, and whether after."""
        if not all(map(is_known, (t, self.window, self.dilation, self.before, self.after))):
            return True, True
        offset = t * self.dilation
        return offset < self.before, (self.ceil_mode and t > 0) or offset >= self.span - self.after

    def checked_tap(self, o: Number, t: Number) -> AxisTap:
        """Any tap. Only the checks that it can fail are made."""
        i, inside, (too_early, too_late) = self.tap(o, t).position, True, self.may_miss(t)
        if too_early:
            i, inside = maximum(i, 0), i >= 0
        if too_late:
            i, inside = minimum(i, self.size - 1), inside & (i < self.size)
        return AxisTap(t, i, inside)

    def repeating(self, o: Number, tap: AxisTap) -> AxisTap:
        """Without dilation, a checked tap in the padding has moved onto another of its window."""
        if tap.inside is True or not (is_known(self.dilation) and self.dilation == 1):
            return tap
        return AxisTap(tap.position - self.origin(o), tap.position)

    def covering(self, i: Number) -> tuple[Number, Number]:
        """The range of windows whose span holds an input."""
        padded = i + self.before
        first = ceil_div(maximum(padded - self.span + 1, 0), self.stride)
        return first, minimum(quotient(padded, self.stride) + 1, self.out)

    def cover(self, i: Number, o: Number) -> AxisTap:
        """One of those windows, as the tap that meets the input. Dilation may skip it."""
        distance = i - self.origin(o)
        t = quotient(distance, self.dilation)
        return AxisTap(t, o, t is distance or t * self.dilation == distance)

    def phase_covers(self, phase: int) -> Iterator[tuple[int, int]]:
        """For inputs `q * stride + phase`: each tap that meets them, and its window minus q."""
        for t in reversed(range(self.window)):
            shift, missed_by = divmod(phase + self.before - t * self.dilation, self.stride)
            if not missed_by:
                yield t, shift

    def checked_cover(self, q: Number, t: int, shift: int) -> AxisTap:
        o = q + shift
        return AxisTap(t, clamp(o, 0, self.out - 1), (shift >= 0 or o >= 0) & (o < self.out))


@dataclass(frozen=True)
class AdaptiveAxis(Axis):
    """PyTorch's bins, from `floor(o * size / out)` to `ceil((o + 1) * size / out)`.

    `window` is the longest bin, and `stride` the usual step from one to the next.
    """

    largest_product: Number = 0  # a launch's largest integer decides how wide its arithmetic is

    def origin(self, o: Number) -> Number:
        return quotient(o * self.size, self.out)

    def reach(self, o: Number) -> tuple[Number, Number]:
        return 0, ceil_div((o + 1) * self.size, self.out) - self.origin(o)

    def covering(self, i: Number) -> tuple[Number, Number]:
        return quotient(i * self.out, self.size), ceil_div((i + 1) * self.out, self.size)


@dataclass(frozen=True)
class WholeAxis(Axis):
    """One window over a whole axis. Compiling it in would give each image size its own kernel."""
