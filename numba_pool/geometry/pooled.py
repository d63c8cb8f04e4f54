"""From a window, a stride and a padding to checked axes."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from .. import checks
from ..checks import Shape
from .axes import AdaptiveAxis, Axis

_AXIS_NAMES = ("planes", "rows", "cols")
_AxisPadding = str | tuple[int, int]


def unpooled(size: int) -> Axis:
    return Axis(size, size, 1, 1)


@dataclass(frozen=True)
class Geometry:
    """Pooled axes between a batch and channels, in memory order."""

    batch: int
    axes: tuple[Axis, ...]
    channels: int

    @property
    def taps(self) -> int:
        return math.prod(axis.window for axis in self.axes)

    @property
    def pixels(self) -> int:
        return math.prod(axis.size for axis in self.axes)

    @property
    def outputs(self) -> int:
        return self.batch * math.prod(axis.out for axis in self.axes) * self.channels

    @property
    def is_global(self) -> bool:
        """Whether one window holds each whole image."""
        return all(
            a.out == 1 and a.dilation == 1 and a.window >= a.before + a.size for a in self.axes
        )

    def simplified(self) -> Geometry:
        """Axes at either end that are not pooled join the batch or the channels."""
        batch, axes, channels = self.batch, list(self.axes), self.channels
        while len(axes) > 1 and axes[0] == unpooled(axes[0].size):
            batch *= axes.pop(0).size
        while len(axes) > 1 and axes[-1] == unpooled(axes[-1].size):
            channels *= axes.pop().size
        return Geometry(batch, tuple(axes), channels)

    def with_axes(self, *axes: Axis) -> Geometry:
        return replace(self, axes=axes)


def mirrored(axis: Axis) -> Axis:
    """At stride one, the windows that cover each input."""
    before, after = axis.window - 1 - axis.before, axis.window - 1 - axis.after
    return Axis(axis.out, axis.size, axis.window, 1, 1, before, after)


def window_rank(window: object) -> int:
    if not checks.is_sequence(window):
        raise TypeError(
            f"window must be a sequence with an entry per spatial axis, not {checks.show(window)}"
        )
    if not 1 <= (rank := len(checks.integers("window", window))) <= 3:
        raise ValueError(f"window must have 1 to 3 entries, not {checks.show(window)}")
    return rank


def pooled_axes(
    sizes: Shape,
    window: object,
    stride: object,
    padding: object,
    dilation: object,
    ceil_mode: object,
) -> tuple[Axis, ...]:
    rank = len(sizes)
    windows = checks.per_axis("window", window, rank)
    strides = windows if stride is None else checks.per_axis("stride", stride, rank)
    dilations = checks.per_axis("dilation", dilation, rank)
    rounds_up = checks.flag("ceil_mode", ceil_mode)
    if math.prod(windows) > checks.LARGEST_COUNT:
        raise ValueError(f"window {windows} has more than {checks.LARGEST_COUNT} cells")
    paddings: Sequence[_AxisPadding]
    if isinstance(padding, str):
        padding = checks.choice("padding", padding, ("valid", "same", "same_lower"))
        paddings = [(0, 0) if padding == "valid" else padding] * rank
    else:
        paddings = checks.pairs("padding", padding, rank)
    names = _AXIS_NAMES[-rank:]
    return tuple(
        map(partial(_axis, rounds_up), names, sizes, windows, strides, dilations, paddings)
    )


def _axis(
    ceil_mode: bool,
    name: str,
    size: int,
    window: int,
    stride: int,
    dilation: int,
    padding: _AxisPadding,
) -> Axis:
    dilation = dilation if window > 1 else 1
    span = (window - 1) * dilation + 1
    if isinstance(padding, str):
        total = max((-(-size // stride) - 1) * stride + span - size, 0)
        before = total // 2 if padding == "same" else total - total // 2
        padding, ceil_mode = (before, total - before), False
    before, after = padding
    room = size + before + after - span
    out = (-(-room // stride) if ceil_mode else room // stride) + 1
    if ceil_mode and (out - 1) * stride >= size + before:
        out -= 1
    axis = Axis(size, out, window, stride, dilation, before, after, ceil_mode and stride > 1)
    if span > checks.LARGEST_LENGTH:
        problem = f"the window spans more than {checks.LARGEST_LENGTH} cells"
    elif out < 1:
        problem = f"the window spans {span} cells, which leaves no output"
    elif _misses_the_data(axis):
        problem = "a window would hold only padding"
    else:
        return axis
    raise ValueError(
        f"along {name}, {problem}: input size {size}, window {window}, stride {stride}, "
        f"dilation {dilation}, padding {(before, after)}"
    )


def _misses_the_data(axis: Axis) -> bool:
    if axis.size == 0 or axis.before >= axis.span or axis.origin(axis.out - 1) >= axis.size:
        return True
    if axis.dilation <= axis.size:
        return False
    # A window that starts in the padding may step over the data. Its first tap after the padding is
    # at origin % dilation, and those repeat or pass `size` within size + 1 windows.
    count = min(axis.out, -(-axis.before // axis.stride), axis.size + 1)
    return bool(((np.arange(count) * axis.stride - axis.before) % axis.dilation >= axis.size).any())


def adaptive_axes(sizes: Shape, output_size: object) -> tuple[Axis, ...]:
    """An entry of None keeps that axis's size."""
    if checks.is_sequence(output_size):
        given = checks.sequence("output_size", output_size, "integers")
        kept = dict(enumerate(sizes))
        output_size = [kept.get(axis) if n is None else n for axis, n in enumerate(given)]
    outs = checks.per_axis("output_size", output_size, len(sizes))
    if 0 in sizes or any(n * m > checks.LARGEST_COUNT for n, m in zip(sizes, outs, strict=True)):
        raise ValueError(f"x with spatial shape {sizes} cannot be pooled to output_size {outs}")
    pairs = zip(sizes, outs, strict=True)
    return tuple(bins(n, m) if n % m else Axis(n, m, n // m, n // m) for n, m in pairs)


def bins(size: int, out: int) -> AdaptiveAxis:
    longest, step = min(size // out + 2, size), max(size // out, 1)
    return AdaptiveAxis(size, out, longest, step, largest_product=size * out)
