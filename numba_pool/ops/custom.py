"""Users' own windowed operators."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from .. import checks
from ..checks import ArrayLike, Lengths
from ..geometry.pooled import Geometry
from ..kernels.tuned import custom
from ..lang import Const, Kernel
from ..lang.meaning.snapshots import Snapshot
from ..runtime.calls import run, spec_of
from ..runtime.operation import Operation
from ..runtime.planner import ArraySpec, Planner
from ..runtime.steps import Steps
from ..schedule import work_items
from ..schedule.stages import reads_of
from .windows import Padding, Pooling, Regular


def windowed_operator(kernel: Kernel) -> Callable[..., ArrayLike]:
    """Make a pooling function of `kernel(item, x, y, pool)`.

    It takes the arguments of `max_pool`, and can be prepared, tuned and run on Dask arrays.
    """
    if not isinstance(kernel, Kernel):
        raise TypeError(f"kernel must be a function marked @kernel, not {checks.show(kernel)}")

    def operator(
        x: ArrayLike,
        window: Sequence[int],
        stride: Lengths | None = None,
        padding: Padding = "valid",
        *,
        dilation: Lengths = 1,
        ceil_mode: bool = False,
        layout: str | None = None,
        out: ArrayLike = None,
        then: Steps = None,
    ) -> ArrayLike:
        windows = Regular(layout, window, stride, padding, dilation, ceil_mode)
        dtype = ArraySpec((), spec_of(x, "x").dtype).dtype
        checks.dtype("x", dtype, checks.ORDERED, kernel.function.__name__)
        sides = checks.per_axis("window", window, windows.rank())
        function = custom.snapshot_of(kernel.function, sides, dtype)
        return run(CustomPool(windows, function), {"x": x}, out, then)

    operator.__name__, operator.__doc__ = kernel.function.__name__, kernel.function.__doc__
    return operator


@dataclass
class CustomPool(Pooling):
    function: Snapshot

    def key(self) -> tuple[object, ...]:
        return Pooling(self.windows).key(), self.function.key

    def describe(self, x: ArraySpec) -> Operation:
        placed, dtype = self.windows.on("x", x.shape), x.dtype

        def schedule(planner: Planner, geometry: Geometry) -> None:
            (x,), (y,), geometry = planner.inputs, planner.results, geometry.simplified()
            pool, items = work_items.over_windows(planner, geometry, x)
            sides = tuple(Const(axis.window) for axis in geometry.axes)
            arguments = x, y, pool, self.function, sides, dtype
            planner.launch(custom.custom_pool, items, *arguments, reads=reads_of(geometry))

        return placed.operation([ArraySpec(placed.out_shape, dtype)], schedule)
