"""Users' own windowed operators."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from .. import checks
from ..checks import ArrayLike, Lengths
from ..geometry.pooled import Geometry
from ..lang import Kernel
from ..lang.fingerprint import fingerprint
from ..runtime.calls import run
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
        return run(CustomPool(windows, kernel), {"x": x}, out, then)

    operator.__name__, operator.__doc__ = kernel.function.__name__, kernel.function.__doc__
    return operator


@dataclass
class CustomPool(Pooling):
    kernel: Kernel

    def key(self) -> tuple[object, ...]:
        return Pooling(self.windows).key(), self.kernel, fingerprint(self.kernel.function)

    def describe(self, x: ArraySpec) -> Operation:
        checks.dtype("x", x.dtype, checks.ORDERED, self.kernel.function.__name__)
        placed = self.windows.on("x", x.shape)

        def schedule(planner: Planner, geometry: Geometry) -> None:
            (x,), (y,) = planner.inputs, planner.results
            pool, items = work_items.over_windows(planner, geometry.simplified(), x)
            planner.launch(self.kernel, items, x, y, pool, reads=reads_of(geometry))

        return placed.operation([ArraySpec(placed.out_shape, x.dtype)], schedule)
