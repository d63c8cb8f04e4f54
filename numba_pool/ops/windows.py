"""What all pooling operators have in common: a way to place windows on a shape."""

from __future__ import annotations

import pickle
from collections.abc import Callable
from dataclasses import dataclass

from .. import checks
from ..checks import Lengths, Pairs, Shape
from ..geometry.axes import Axis
from ..geometry.layout import Layout
from ..geometry.params import Pool3DParams
from ..geometry.pooled import Geometry, pooled_axes, window_rank
from ..runtime.operation import Operation, Operator
from ..runtime.planner import ArraySpec, Planner

Window3D = Lengths | Pool3DParams
Padding = str | Pairs


@dataclass(frozen=True)
class Placed:
    """A checked shape with its windows."""

    layout: Layout
    axes: tuple[Axis, ...]

    @property
    def out_shape(self) -> Shape:
        shape = self.layout.shape(tuple(axis.out for axis in self.axes))
        return checks.shape("the result's shape, for this padding or output_size,", shape)

    def operation(
        self, results: list[ArraySpec], schedule: Callable[[Planner, Geometry], None]
    ) -> Operation:
        layout = self.layout
        return Operation(
            tuple(results),
            lambda planner: schedule(planner, layout.geometry(self.axes, planner.order)),
            layout.orders,
            layout.channel_axis,
            dict(zip(layout.spatial_axes, self.axes, strict=True)),
            finish=tuple if len(results) > 1 else None,
        )


@dataclass
class Windows:
    """How a call places its windows."""

    layout: str | None

    def on(self, name: str, shape: Shape) -> Placed:
        raise NotImplementedError


@dataclass
class Regular(Windows):
    """Evenly spaced windows, with an entry of `window` for each spatial axis."""

    window: Window3D
    stride: Lengths | None
    padding: Padding
    dilation: Lengths
    ceil_mode: bool

    def rank(self) -> int:
        return window_rank(self.window)

    def on(self, name: str, shape: Shape) -> Placed:
        if isinstance(self.window, Pool3DParams):
            return self._from_params(name, shape, self.window)
        layout = Layout.of(name, shape, self.layout, range(self.rank(), self.rank() + 1))
        numbers = self.window, self.stride, self.padding, self.dilation, self.ceil_mode
        return Placed(layout, pooled_axes(layout.spatial, *numbers))

    def _from_params(self, name: str, shape: Shape, params: Pool3DParams) -> Placed:
        is_default = {
            "stride": self.stride is None,
            "padding": isinstance(self.padding, str) and self.padding.lower() == "valid",
            "dilation": checks.per_axis("dilation", self.dilation, 3) == (1, 1, 1),
            "ceil_mode": not checks.flag("ceil_mode", self.ceil_mode),
        }
        for option in (option for option in is_default if not is_default[option]):
            raise ValueError(
                "a Pool3DParams as window already holds stride, padding, dilation and ceil_mode, "
                f"but {option} is given as {checks.show(getattr(self, option))}"
            )
        layout_name = params.layout if self.layout is None else self.layout
        layout = Layout.of(name, shape, layout_name, range(3, 4))
        params.check_against(name, layout)
        return Placed(layout, params.axes())


class Regular3D(Regular):
    """The same in three dimensions, where `window` may be one integer."""

    def rank(self) -> int:
        return 3


@dataclass
class Pooling(Operator):
    """An operator with windows."""

    windows: Windows

    @property
    def lacks_layout(self) -> bool:
        return self.windows.layout is None

    def key(self) -> tuple[object, ...]:
        windows, *others = vars(self).values()  # classes are slow to pickle
        return type(self), type(windows), pickle.dumps((*vars(windows).values(), *others))
