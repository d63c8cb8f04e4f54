"""The geometry of a 3-D pooling as one frozen object, which the plain kernels take."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field

from .. import checks
from ..checks import Lengths, Pairs
from .axes import Axis
from .layout import Layout
from .pooled import Geometry, pooled_axes, unpooled

_AXES = ("planes", "rows", "cols")
_GROUPS = {"in": "size", "window": "window", "stride": "stride", "out": "out", "pad": "before"}


@dataclass(frozen=True)
class Pool3DParams:
    """The geometry of a 3-D pooling, with the fields of TensorFlow's `SYCL3DPoolParams`.

    `depth` is the number of channels, and `pad_*` the padding before. Without `pad_after`, the
    padding after is whatever the output sizes need.
    """

    depth: int
    batch: int
    in_planes: int
    in_rows: int
    in_cols: int
    window_planes: int
    window_rows: int
    window_cols: int
    stride_planes: int
    stride_rows: int
    stride_cols: int
    out_planes: int
    out_rows: int
    out_cols: int
    pad_planes: int
    pad_rows: int
    pad_cols: int
    pad_after: tuple[int, ...] = None  # type: ignore[assignment]  # then it is worked out
    dilation: tuple[int, ...] = (1, 1, 1)
    ceil_mode: bool = False
    layout: str | None = field(default=None, compare=False)  # for calls that name none

    def __post_init__(self) -> None:
        for name in ("depth", "batch", *(f"{group}_{axis}" for group in _GROUPS for axis in _AXES)):
            least = 0 if name in ("depth", "batch") or name.startswith("pad") else 1
            object.__setattr__(self, name, checks.integer(name, getattr(self, name), least))
        object.__setattr__(self, "dilation", checks.per_axis("dilation", self.dilation, 3))
        needed = self._needed_after()
        after = (
            needed if self.pad_after is None else checks.integers("pad_after", self.pad_after, 0)
        )
        if len(after) != 3:
            raise ValueError(f"pad_after must have 3 entries, not {after}")
        object.__setattr__(self, "pad_after", after)
        if (outs := tuple(axis.out for axis in self.axes())) != self._of("out"):
            raise ValueError(
                f"out_planes, out_rows and out_cols must be {outs}, not {self._of('out')}"
            )

    @classmethod
    def from_shape(
        cls,
        input_shape: Sequence[int],
        window: Lengths,
        stride: Lengths | None = None,
        padding: str | Pairs = "valid",
        *,
        dilation: Lengths = 1,
        ceil_mode: bool = False,
        layout: str | None = None,
    ) -> Pool3DParams:
        """Build and check the parameters for an input shape."""
        shape = Layout.of(
            "input_shape", checks.shape("input_shape", input_shape), layout, range(3, 4)
        )
        axes = pooled_axes(shape.spatial, window, stride, padding, dilation, ceil_mode)
        return cls.of(Geometry(shape.batch, axes, shape.channels), layout)

    @classmethod
    def of(cls, geometry: Geometry, layout: str | None = None) -> Pool3DParams:
        """From checked axes. A lower rank gets leading axes of length one."""
        axes = (unpooled(1),) * (3 - len(geometry.axes)) + geometry.axes
        numbers = {
            f"{group}_{name}": getattr(axis, attribute)
            for group, attribute in _GROUPS.items()
            for name, axis in zip(_AXES, axes, strict=True)
        }
        params = object.__new__(cls)
        vars(params).update(
            depth=geometry.channels,
            batch=geometry.batch,
            **numbers,
            pad_after=tuple(axis.after for axis in axes),
            dilation=tuple(axis.dilation for axis in axes),
            ceil_mode=any(axis.ceil_mode for axis in axes),
            layout=layout,
        )
        return params

    def _of(self, group: str) -> tuple[int, ...]:
        return tuple(getattr(self, f"{group}_{axis}") for axis in _AXES)

    def _needed_after(self) -> tuple[int, ...]:
        numbers = zip(*map(self._of, _GROUPS), self.dilation, strict=True)
        return tuple(max((o - 1) * s + (k - 1) * d + 1 - n - p, 0) for n, k, s, o, p, d in numbers)

    def axes(self) -> tuple[Axis, ...]:
        padding = list(zip(self._of("pad"), self.pad_after, strict=True))
        sizes, windows, strides = map(self._of, ("in", "window", "stride"))
        return pooled_axes(sizes, windows, strides, padding, self.dilation, self.ceil_mode)

    def check_against(self, name: str, layout: Layout) -> None:
        wanted = Layout(layout.channels_first, self.batch, self._of("in"), self.depth)
        if layout != wanted:
            raise ValueError(
                f"{name} has shape {layout.shape(layout.spatial)}, but the Pool3DParams given as "
                f"window are for shape {wanted.shape(wanted.spatial)}"
            )
