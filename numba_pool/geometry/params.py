"""Frozen descriptions that calls take: a 3-D pooling's geometry, and a quantization."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any

from .. import checks
from .axes import Axis
from .layout import Layout
from .pooled import pooled_axes

_AXES = ("planes", "rows", "cols")
_GROUPS = ("in", "window", "stride", "out", "pad")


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
    pad_after: tuple[int, ...] | None = None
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
        input_shape: Any,
        window: Any,
        stride: Any = None,
        padding: Any = "valid",
        *,
        dilation: Any = 1,
        ceil_mode: bool = False,
        layout: str | None = None,
    ) -> Pool3DParams:
        """Build and check the parameters for an input shape."""
        shape = Layout.of(
            "input_shape", checks.shape("input_shape", input_shape), layout, range(3, 4)
        )
        axes = pooled_axes(shape.spatial, window, stride, padding, dilation, ceil_mode)
        sizes, windows, strides, outs, before, after, dilations = (
            tuple(getattr(axis, name) for axis in axes)
            for name in ("size", "window", "stride", "out", "before", "after", "dilation")
        )
        numbers: Any = shape.channels, shape.batch, *sizes, *windows, *strides, *outs, *before
        extras: Any = after, dilations, any(axis.ceil_mode for axis in axes), layout
        return cls(*numbers, *extras)

    def _of(self, group: str) -> tuple[int, ...]:
        return tuple(getattr(self, f"{group}_{axis}") for axis in _AXES)

    def _needed_after(self) -> tuple[int, ...]:
        numbers = zip(*map(self._of, _GROUPS), self.dilation, strict=True)
        return tuple(max((o - 1) * s + (k - 1) * d + 1 - n - p, 0) for n, k, s, o, p, d in numbers)

    def axes(self) -> tuple[Axis, ...]:
        padding = list(zip(self._of("pad"), self.pad_after or (), strict=True))
        sizes, windows, strides = map(self._of, ("in", "window", "stride"))
        return pooled_axes(sizes, windows, strides, padding, self.dilation, self.ceil_mode)

    def check_against(self, name: str, layout: Layout) -> None:
        wanted = Layout(layout.channels_first, self.batch, self._of("in"), self.depth)
        if layout != wanted:
            raise ValueError(
                f"{name} has shape {layout.shape(layout.spatial)}, but the Pool3DParams given as "
                f"window are for shape {wanted.shape(wanted.spatial)}"
            )


@dataclass(frozen=True)
class Quantization:
    """A stored integer `q` stands for `(q - zero_point) * scale`."""

    scale: float
    zero_point: int = 0

    def __post_init__(self) -> None:
        object.__setattr__(self, "scale", checks.real("scale", self.scale))
        object.__setattr__(
            self, "zero_point", checks.integer("zero_point", self.zero_point, -128, 255)
        )
        if not 1e-30 <= self.scale <= 1e30:
            raise ValueError(f"scale must be from 1e-30 to 1e30, not {self.scale}")


def quantizations(dtype: Any, quant: Any, out_quant: Any = None) -> tuple[Any, Any]:
    """The input's and the result's quantization, checked against their dtype."""
    if quant is None and out_quant is not None:
        raise ValueError(
            f"out_quant={checks.show(out_quant)} needs quant, the input's quantization"
        )
    for name, given in (("quant", quant), ("out_quant", out_quant)):
        if given is None:
            continue
        if not isinstance(given, Quantization):
            raise TypeError(f"{name} must be a Quantization, not {checks.show(given)}")
        checks.dtype("x", dtype, ("int8", "uint8"), f"{name}=")
        least = -128 if dtype.kind == "i" else 0
        checks.integer(
            f"the zero_point of {name} for {dtype}", given.zero_point, least, least + 255
        )
    return quant, out_quant or quant
