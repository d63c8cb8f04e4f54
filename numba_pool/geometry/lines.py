"""An axis as a separable pass sees it: a line of data, which goes on past its ends in some way."""

from __future__ import annotations

from dataclasses import dataclass

from ..lang.machine import Number, clamp, device, is_known, rarely, where
from .axes import Axis

MODES = "reflect", "constant", "nearest", "mirror", "wrap"


@dataclass(frozen=True)
class Line(Axis):
    """Windows over data that lies `spread` positions apart, with padding in between."""

    spread: Number = 1
    mode: str | None = None  # one of SciPy's `MODES`, or None for padding that takes no part

    @classmethod
    def of(cls, axis: Axis) -> Line:
        return axis if isinstance(axis, Line) else cls(**vars(axis))

    @classmethod
    def covering_windows_of(cls, axis: Axis) -> Line:
        """For a gradient: the windows that cover an input are a window over the outputs."""
        before = axis.span - 1 - axis.before
        return cls(axis.out, axis.size, axis.window, 1, axis.dilation, before, spread=axis.stride)

    @property
    def is_idle(self) -> bool:
        """Whether each output is just its input."""
        is_single = self.window == self.stride == self.spread == 1
        return is_single and self.before == 0 and self.out == self.size

    def padded(self) -> Axis:
        """The same windows, with nothing past the ends."""
        return Axis(self.size, self.out, self.window, self.stride, 1, self.before, self.after)

    def clipped(self) -> Axis:
        """At stride one: the same again, less the taps that meet data in no window."""
        before, after = (min(end, self.size - 1) for end in (self.before, self.after))
        return Axis(self.size, self.out, before + 1 + after, 1, 1, before, after)

    @property
    def most_terms(self) -> int:
        return int(self.window) if self.mode else super().most_terms

    @property
    def only_repeats_its_taps(self) -> bool:
        """Whether all that a window finds past the ends is in that window anyway."""
        skew = abs(self.before - self.after)
        return self.mode == "nearest" or skew < {"reflect": 2, "mirror": 1}.get(self.mode or "", 0)

    def inputs_of(self, outputs: range) -> range:
        """A range of the data that holds all that some windows read. It is never empty."""
        first, last = self.origin(outputs[0]), self.origin(outputs[-1]) + self.span - 1
        if self.mode == "wrap" and (first < 0 or last >= self.size):
            return range(self.size)
        if self.mode in ("reflect", "mirror"):
            first, last = min(first, 2 * self.size - 2 - last), max(last, -first)
        first, last = (clamp(end // self.spread, 0, self.size - 1) for end in (first, last))
        return range(first, last + 1)

    @device
    def extended(self, position: Number) -> Number:
        """The element that stands at any position, in a mode that repeats the data."""
        if self.mode == "nearest":
            return clamp(position, 0, self.size - 1)
        found = self._turned_back(position)
        if rarely((found < 0) | (found >= self.size)):  # the window is longer than the line
            period = {"wrap": self.size, "reflect": 2 * self.size, "mirror": 2 * self.size - 2}
            found = self._turned_back(position % period[self.mode or ""])
            found = where(self.size == 1, 0, found)
        return found

    def _turned_back(self, position: Number) -> Number:
        if self.mode == "wrap":
            early, late = position + self.size, position - self.size
        else:
            repeats_end = int(self.mode == "reflect")
            early, late = -position - repeats_end, 2 * self.size - 2 + repeats_end - position
        return where(position < 0, early, where(position >= self.size, late, position))

    @property
    def repeats_data(self) -> bool:
        return self.mode not in (None, "constant")

    @property
    def is_dense(self) -> bool:
        return is_known(self.spread) and self.spread == 1
