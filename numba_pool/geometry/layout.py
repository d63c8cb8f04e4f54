"""Where an array's channels are."""

from __future__ import annotations

import math
from dataclasses import dataclass

from .. import checks
from ..checks import Shape
from .axes import Axis
from .pooled import Geometry

# Whether channels come first, and the spatial rank if the name fixes it.
_NAMES: dict[str, tuple[bool, int | None]] = {
    "channels_last": (False, None),
    "channels_first": (True, None),
    **{f"n{axes}c": (False, len(axes)) for axes in ("w", "l", "hw", "dhw")},
    **{f"nc{axes}": (True, len(axes)) for axes in ("w", "l", "hw", "dhw")},
}


@dataclass(frozen=True)
class Layout:
    """An array's shape, read as a batch, spatial axes and channels."""

    channels_first: bool
    batch: int
    spatial: Shape
    channels: int

    @classmethod
    def of(cls, name: str, shape: Shape, layout: object, ranks: range = range(1, 4)) -> Layout:
        """`ranks` are the numbers of spatial axes that the caller can take."""
        first, rank = _NAMES[
            "channels_last" if layout is None else checks.choice("layout", layout, _NAMES)
        ]
        if rank is not None and rank != len(shape) - 2:
            raise ValueError(f"layout {layout!r} has {rank + 2} axes, but {name} has shape {shape}")
        if len(shape) - 2 not in ranks:
            count = f"{ranks[0]} to {ranks[-1]}" if len(ranks) > 1 else ranks[0]
            raise ValueError(
                f"{name} must have a batch axis, a channel axis and {count} spatial axes "
                f"(one for each entry of a window), but has shape {shape}"
            )
        if first:
            return cls(True, shape[0], shape[2:], shape[1])
        return cls(False, shape[0], shape[1:-1], shape[-1])

    @property
    def channel_axis(self) -> int:
        return 1 if self.channels_first else len(self.spatial) + 1

    @property
    def spatial_axes(self) -> tuple[int, ...]:
        return tuple(a for a in range(1, len(self.spatial) + 2) if a != self.channel_axis)

    @property
    def orders(self) -> tuple[Shape, ...]:
        """The memory orders that kernels run on: its own first, and then the other layout's."""
        last = (0, *self.spatial_axes, self.channel_axis)
        first = (0, self.channel_axis, *self.spatial_axes)
        return (first, last) if self.channels_first else (last, first)

    def shape(self, spatial: Shape, batch: int | None = None) -> Shape:
        batch = self.batch if batch is None else batch
        if self.channels_first:
            return batch, self.channels, *spatial
        return batch, *spatial, self.channels

    def geometry(self, axes: tuple[Axis, ...], order: Shape) -> Geometry:
        """As the array lies in memory. Spatial axes after the given ones join the channels."""
        trailing = math.prod(self.spatial[len(axes) :])
        if order[-1] == self.channel_axis:
            return Geometry(self.batch, axes, trailing * self.channels)
        return Geometry(self.batch * self.channels, axes, trailing)
