"""The kinds of reduction: each one's kernel, partial results and divisor."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace

import numpy as np

from .. import checks
from ..geometry.axes import Axis
from ..geometry.pooled import Geometry
from ..kernels.tuned import avg_pool, lp_pool
from ..kernels.tuned.windows.reductions import Divisor
from ..kernels.tuned.windows.tiling import Tiling
from ..lang.machine import Buffer, Const, Format, TunedKernel
from ..runtime.planner import Planner, scalar
from . import work_items
from .stages import Stage
from .tile_shapes import Ladder


@dataclass(frozen=True)
class Extreme:
    """A maximum or a minimum."""

    kernel: TunedKernel
    source: Format
    can_fold, ladder = True, Ladder.OVERLAPPING

    def partial_dtype(self, planner: Planner, geometry: Geometry, x: Buffer) -> np.dtype:
        dtype = planner.dtype_of(x)
        return (
            dtype if dtype.name == x.format.name else x.format.storage
        )  # if it is read as another

    def launch(self, planner: Planner, geometry: Geometry, stage: Stage) -> None:
        x = replace(stage.x, format=self.source.unscaled if stage.taps else self.source)
        stage.launch(planner, self.kernel, x, stage.y, stage.pool)


@dataclass(frozen=True)
class Counting:
    """What a mean divides by: each window's count, or `override`."""

    include_pad: bool = False
    override: int | None = None

    @classmethod
    def checked(cls, include_pad: object, override: object = None) -> Counting:
        number = None if override is None else checks.integer("divisor_override", override)
        return cls(checks.flag("count_include_pad", include_pad), number)

    def fixed(self, geometry: Geometry, stage: Stage) -> int | None:
        """The divisor, if it is the same for all windows of a last stage."""
        if self.override or stage.count is None:
            return self.override
        return math.prod(axis.count(0, self.include_pad) for axis in geometry.axes)

    def divisor(
        self,
        planner: Planner,
        tiling: object,
        axes: tuple[Axis | None, ...],
        factor: object,
    ) -> Divisor:
        if axes and isinstance(tiling, Tiling):
            counted = work_items.counted(planner, tiling, axes)
        else:
            counted = tuple(axis and work_items.passed(axis) for axis in axes)
        return Divisor(counted, self.include_pad and bool(axes), factor)

    def for_gradient(self, planner: Planner, gather: Tiling, geometry: Geometry) -> Divisor:
        if self.override:
            return self.divisor(planner, gather, (), scalar(self.override, planner.results[0]))
        return self.divisor(planner, gather, geometry.axes, Const(1))

    def for_floats(self, planner: Planner, geometry: Geometry, stage: Stage) -> Divisor:
        """Each partial result is divided by its number of taps, so none of them overflows."""
        fixed = stage.taps or self.fixed(geometry, stage)
        factor = stage.taps or (fixed or 1) / stage.earlier_taps
        given = Const(1) if factor == 1 and planner.specializes else scalar(factor, stage.x)
        return self.divisor(planner, stage.pool, () if fixed else geometry.axes, given)


class _OnFloats:
    can_fold, ladder = True, Ladder.ADDING

    def partial_dtype(self, planner: Planner, geometry: Geometry, x: Buffer) -> np.dtype:
        return x.format.real


@dataclass(frozen=True)
class Mean(_OnFloats):
    counting: Counting

    def launch(self, planner: Planner, geometry: Geometry, stage: Stage) -> None:
        divisor = self.counting.for_floats(planner, geometry, stage)
        arguments = stage.x, stage.y, stage.pool, divisor
        stage.launch(planner, avg_pool.avg_pool, *arguments)


def power_of(p: float, x: Buffer) -> lp_pool.Power:
    if p in (1, 2):
        return lp_pool.Power(Const(p), None)
    rounded = scalar(min(p, 1e30), x)  # beyond that, every norm is the maximum
    return lp_pool.Power(rounded, scalar(1 / float(rounded), x))


@dataclass(frozen=True)
class PowerMean(_OnFloats):
    p: float
    counting: Counting

    def launch(self, planner: Planner, geometry: Geometry, stage: Stage) -> None:
        divisor = self.counting.for_floats(planner, geometry, stage)
        arguments = stage.x, stage.y, stage.pool, divisor, power_of(self.p, stage.x)
        stage.launch(planner, lp_pool.lp_pool, *arguments, cost=4)


@dataclass(frozen=True)
class IntegerMean:
    counting: Counting
    source: Format
    can_fold, ladder = True, Ladder.ADDING

    def partial_dtype(self, planner: Planner, geometry: Geometry, x: Buffer) -> np.dtype:
        """The narrowest type that holds any sum, with room for rounding."""
        real_taps = math.prod(axis.most_terms for axis in geometry.axes)
        count = max(geometry.taps, self.counting.override or 1)
        largest = (real_taps << 8 * self.source.storage.itemsize) + 2 * count
        if largest >= 1 << 63:
            raise ValueError(f"a window of {real_taps} elements is too large for an exact mean")
        narrowest = planner.profile.narrowest_sum if planner.specializes else 4
        sizes = [n for n in (2, 4, 8) if n >= narrowest and largest < 1 << 8 * n - 2]
        return np.dtype(f"i{min(sizes, default=8)}")

    def launch(
        self, planner: Planner, geometry: Geometry, stage: Stage, sums: Buffer | None = None
    ) -> None:
        fixed = self.counting.fixed(geometry, stage)
        wide = (
            stage.y.format.storage if stage.taps else self.partial_dtype(planner, geometry, stage.x)
        )
        axes = () if fixed or stage.taps else geometry.axes
        divisor = self.counting.divisor(planner, stage.pool, axes, fixed or Const(1))
        results = (None, stage.y) if stage.taps else (stage.y, sums)
        arguments = stage.x, *results, stage.pool, divisor, self.source, wide
        stage.launch(planner, avg_pool.integer_avg_pool, *arguments)


def mean_of(x: Buffer, counting: Counting) -> Mean | IntegerMean:
    return Mean(counting) if x.format.name in checks.FLOATS else IntegerMean(counting, x.format)


@dataclass(frozen=True)
class Spread(_OnFloats):
    """The gradient of a mean at stride one, as a sum over mirrored windows."""

    counting: Counting
    forward: tuple[Axis, ...]
    can_fold = False

    def launch(self, planner: Planner, geometry: Geometry, stage: Stage) -> None:
        axes: tuple[Axis | None, ...] = self.forward
        if stage.taps:
            axes = self.forward[:1]
        elif stage.earlier_taps > 1:
            axes = None, *self.forward[1:]
        override = self.counting.override
        factor = scalar(override, stage.x) if override and stage.earlier_taps == 1 else Const(1)
        divisor = self.counting.divisor(planner, stage.pool, () if override else axes, factor)
        arguments = stage.x, stage.y, stage.pool, divisor
        stage.launch(planner, avg_pool.avg_pool_grad_at_stride_one, *arguments)
