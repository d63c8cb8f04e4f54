"""What all pooling operators have in common: a checked shape with its windows."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from .. import checks
from ..backends.base import Shape
from ..geometry.axes import Axis
from ..geometry.layout import Layout
from ..geometry.params import Pool3DParams
from ..geometry.pooled import Geometry, adaptive_axes, pooled_axes, window_rank
from ..runtime.operation import ArraySpec, Operation
from ..runtime.planner import Planner

WindowSpec = tuple[Any, ...]
"""How a call places its windows: a kind, the layout, and then that kind's arguments.

- "regular": window, stride, padding, dilation, ceil_mode
- "3d": the same, where the window may be one integer
- "global": nothing
- "adaptive": output_size
- "axes": axes that have been checked already
"""


@dataclass(frozen=True)
class Windowed:
    layout: Layout
    axes: tuple[Axis, ...]

    @classmethod
    def of(cls, name: str, shape: Shape, spec: WindowSpec) -> Windowed:
        kind, layout_name, *arguments = spec
        if kind in ("regular", "3d"):
            return cls._regular(name, shape, kind, layout_name, *arguments)
        layout = Layout.of(name, shape, layout_name)
        if kind == "axes":
            return cls(layout, *arguments)
        if 0 in layout.spatial:
            raise ValueError(f"{name} has shape {shape}, so a window would hold nothing")
        return cls(layout, adaptive_axes(layout.spatial, *arguments or [1]))

    @classmethod
    def _regular(
        cls, name: str, shape: Shape, kind: str, layout_name: Any, window: Any, *rest: Any
    ) -> Windowed:
        if not isinstance(window, Pool3DParams):
            rank = 3 if kind == "3d" else window_rank(window)
            layout = Layout.of(name, shape, layout_name, range(rank, rank + 1))
            return cls(layout, pooled_axes(layout.spatial, window, *rest))
        if repr(rest).lower() != repr((None, "valid", 1, False)).lower():
            raise ValueError(
                "a Pool3DParams as window already holds stride, padding, dilation and ceil_mode, "
                f"but they are given as {checks.show(rest)}"
            )
        layout = Layout.of(
            name, shape, window.layout if layout_name is None else layout_name, range(3, 4)
        )
        window.check_against(name, layout)
        return cls(layout, window.axes())

    @property
    def out_shape(self) -> Shape:
        shape = self.layout.shape(tuple(axis.out for axis in self.axes))
        return checks.shape("the result's shape, for this padding or output_size,", shape)

    def operation(
        self, results: list[ArraySpec], plan: Callable[[Planner, Geometry], None]
    ) -> Operation:
        layout = self.layout
        return Operation(
            tuple(results),
            lambda planner: plan(planner, layout.geometry(self.axes, planner.order)),
            layout.orders,
            layout.channel_axis,
            dict(zip(layout.spatial_axes, self.axes, strict=True)),
            finish=tuple if len(results) > 1 else None,
        )
