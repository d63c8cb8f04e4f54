"""Local response normalization and its gradient."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

from .. import checks
from ..backends.base import Order
from ..checks import ArrayLike
from ..geometry.axes import Axis
from ..geometry.layout import Layout
from ..geometry.pooled import Geometry, mirrored, unpooled
from ..kernels import lrn
from ..kernels.tuned import lrn as kernels
from ..runtime.calls import run
from ..runtime.operation import Operation, Operator
from ..runtime.planner import ArraySpec, Planner
from ..runtime.steps import Steps
from ..schedule import plain, variants
from ..schedule.stages import reads_of, reducing, slabs

_SPATIAL_AXES = {"cross_map": 0, "in_map_1d": 1, "in_map_2d": 2}


def local_response_norm(
    x: ArrayLike,
    size: int,
    *,
    alpha: float = 1e-4,
    beta: float = 0.75,
    bias: float = 1.0,
    mode: str = "cross_map",
    scaled: bool = True,
    reach: Sequence[int] | None = None,
    layout: str | None = None,
    out: ArrayLike = None,
    then: Steps = None,
) -> ArrayLike:
    """`x / (bias + coeff * sum(x ** 2 over the window)) ** beta`. See docs/lrn.md."""
    operator = Lrn(size, alpha, beta, bias, mode, scaled, reach, layout)
    return run(operator, {"x": x}, out, then)


def local_response_norm_grad(
    x: ArrayLike,
    grad: ArrayLike,
    size: int,
    *,
    alpha: float = 1e-4,
    beta: float = 0.75,
    bias: float = 1.0,
    mode: str = "cross_map",
    scaled: bool = True,
    reach: Sequence[int] | None = None,
    layout: str | None = None,
    out: ArrayLike = None,
) -> ArrayLike:
    """The gradient of `local_response_norm`."""
    operator = LrnGrad(size, alpha, beta, bias, mode, scaled, reach, layout)
    return run(operator, {"x": x, "grad": grad}, out)


@dataclass(frozen=True)
class _Normalization:
    x: ArraySpec
    layout: Layout
    windows: dict[int, Axis]
    numbers: tuple[float, float, float]  # bias, coefficient, beta

    def geometry(self, order: Order) -> Geometry:
        axes = tuple(self.windows.get(axis) or unpooled(self.x.shape[axis]) for axis in order)
        return Geometry(1, axes, 1).simplified()

    def operation(self, kernel: Callable[..., None], tuned: Callable[[Planner], None]) -> Operation:
        def schedule(planner: Planner) -> None:
            formula = lrn.Formula(*self.numbers)
            has_room = self.x.dtype.itemsize < 8 and planner.device.target.has_float64
            if not (has_room and formula.is_modest and variants.runs_plainly(planner)):
                return tuned(planner)
            plain.launch(planner, kernel, plain.params_of(self.geometry(planner.order)), formula)

        return Operation(
            (self.x,), schedule, self.layout.orders, self.layout.channel_axis, self.windows
        )


@dataclass
class _Options(Operator):
    size: int
    alpha: float
    beta: float
    bias: float
    mode: str
    scaled: bool
    reach: Sequence[int] | None
    layout: str | None

    def checked(self, x: ArraySpec) -> _Normalization:
        checks.dtype("x", x.dtype, checks.FLOATS, "local response normalization")
        size = checks.integer("size", self.size)
        rank = _SPATIAL_AXES[checks.choice("mode", self.mode, _SPATIAL_AXES)]
        layout = Layout.of(f"x, for mode {self.mode!r},", x.shape, self.layout, range(rank, 63))
        centred = (size - 1) // 2, size // 2
        reach = centred if self.reach is None else checks.integers("reach", self.reach, 0)
        if len(reach) != 2 or sum(reach) != size - 1:
            raise ValueError(
                f"reach must be (before, after) with a sum of size - 1 = {size - 1}, not {reach}"
            )
        windows = {}
        for axis in layout.spatial_axes[-rank:] if rank else [layout.channel_axis]:
            length = x.shape[axis]
            before, after = (n if n <= 16 else min(n, max(length - 1, 0)) for n in reach)
            windows[axis] = Axis(length, length, before + 1 + after, 1, 1, before, after)
        cells = math.prod([size] * len(windows)) if checks.flag("scaled", self.scaled) else 1
        numbers = (
            checks.real("bias", self.bias),
            checks.real("alpha", self.alpha) / cells,
            checks.real("beta", self.beta),
        )
        return _Normalization(x, layout, windows, numbers)


class Lrn(_Options):
    def describe(self, x: ArraySpec) -> Operation:
        normalization = self.checked(x)

        def schedule(planner: Planner) -> None:
            (x,) = planner.inputs
            (y,) = planner.results
            geometry = normalization.geometry(planner.order)
            pool, items = reducing(planner, geometry, x)
            arguments = x, y, pool, *kernels.responses(*normalization.numbers, x.format.real)
            planner.launch(
                kernels.local_response_norm, items, *arguments, reads=4 * reads_of(geometry)
            )

        return normalization.operation(lrn.local_response_norm, schedule)


class LrnGrad(_Options):
    def describe(self, x: ArraySpec, grad: ArraySpec) -> Operation:
        normalization = self.checked(x)
        checks.matches("grad", grad, x, "x")

        def schedule(planner: Planner) -> None:
            (x, grad) = planner.inputs
            (dx,) = planner.results
            geometry = normalization.geometry(planner.order)
            pool, items = reducing(planner, geometry, x)
            backward, _ = reducing(planner, geometry.with_axes(*map(mirrored, geometry.axes)), x)
            response, wide = kernels.responses(*normalization.numbers, x.format.real)
            image = x.size // geometry.batch
            for slab, pulls, share in slabs(planner, geometry.batch, image, x.format.real):
                reads = 4 * reads_of(replace(geometry, batch=len(slab)))
                planner.launch(
                    kernels.window_pulls, share(items), x, grad, pulls, pool, response, reads=reads
                )
                arguments = x, grad, pulls, dx, pool, backward, response, wide
                planner.launch(
                    kernels.local_response_norm_grad, share(items), *arguments, reads=reads
                )

        return normalization.operation(lrn.local_response_norm_grad, schedule)
