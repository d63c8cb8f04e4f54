"""The launches for one level of a pyramid, and what it keeps for the next."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from .. import checks
from ..geometry.levels import Level
from ..geometry.pooled import Geometry
from ..kernels.tuned import conversions, max_pool, volumes
from ..kernels.tuned.gaps import Gaps
from ..kernels.tuned.integer_means import LONG
from ..lang.machine import Buffer, Const
from ..runtime.planner import Planner
from . import work_items
from .labels import find_modes
from .methods import Counting, Extreme, IntegerMean, Mean
from .stages import reads_of, reduce_windows, single_stage


@dataclass(frozen=True)
class Cascade:
    """How the levels of one pyramid follow from each other."""

    method: str
    source: np.dtype
    result: np.dtype
    nodata: np.ndarray | None = None  # in the source's dtype
    filling: np.ndarray | None = None  # the same, in the result's

    @property
    def is_float(self) -> bool:
        return self.source.name in checks.FLOATS

    @property
    def is_sum(self) -> bool:
        """Whether it adds voxels up, where the others choose one."""
        return self.method in ("mean", "nanmean", "sum")

    @property
    def has_gaps(self) -> bool:
        return self.nodata is not None or (self.method == "nanmean" and self.is_float)

    @property
    def real(self) -> np.dtype:
        return np.dtype("f8" if "float64" in (self.source.name, self.result.name) else "f4")

    def kept(self, level: Level, narrowest: int = 4) -> list[np.dtype]:
        """The types of a level's partial results. `narrowest` is the least size of a sum."""
        if not self.is_sum:
            return [self.source]
        if self.is_float:
            return [self.real] * (1 + self.has_gaps)
        largest = (level.voxels << 8 * self.source.itemsize) + 2 * level.voxels
        if largest >= 1 << 95:
            raise ValueError(f"a block of {level.voxels} voxels is too large for an exact sum")
        sizes = [n for n in (2, 4, 8) if n >= narrowest and largest < 1 << 8 * n - 2]
        sums = [np.dtype(f"i{sizes[0]}")] if sizes else [LONG, LONG]
        return sums + sums[:1] * self.has_gaps

    def keeps_its_result(self, level: Level, has_steps: bool) -> bool:
        """Whether the next level needs nothing but this one's result."""
        is_inexact = self.is_sum and not self.is_float
        return not (has_steps or is_inexact) and self.kept(level) == [self.result]

    @property
    def gaps(self) -> Gaps:
        if not self.has_gaps:
            return Gaps()
        nodata = np.array(math.nan) if self.nodata is None else self.nodata
        empty = np.array(math.nan if self.result.name in checks.FLOATS else 0, self.result)
        bits = (empty if self.filling is None else self.filling).view(f"u{self.result.itemsize}")
        filling = np.uint64(bits)
        if not self.is_float:
            return Gaps(np.uint64(int(nodata) % (1 << 64)), False, filling)
        is_nan = math.isnan(nodata)
        number = None if is_nan else self.real.type(nodata)
        return Gaps(number, is_nan or self.method == "nanmean", filling)


@dataclass(frozen=True)
class LevelLaunches:
    planner: Planner
    cascade: Cascade
    level: Level
    sources: Sequence[Buffer]  # the volume, or what the level before has kept
    y: Buffer
    kept: Sequence[Buffer]  # for the next level, unless `y` serves or there is none
    is_first: bool

    def add(self) -> None:
        cascade = self.cascade
        step, whole = self.level.geometries(self.planner.order)
        if cascade.method == "mode":
            self._modes(step.simplified())
        elif not cascade.is_sum:
            self._extremes(step.simplified())
        elif cascade.is_float:
            self._floats(step)
        else:
            self._integers(step, whole)

    @property
    def _converts(self) -> bool:
        return bool(self.y.then) or self.cascade.result != self.cascade.source

    def _modes(self, step: Geometry) -> None:
        planner, (x,), y = self.planner, self.sources, self.y
        if not self._converts:
            return find_modes(planner, step, x, y, self.cascade.gaps)
        (plain,) = self.kept or [planner.scratch(y.size, self.cascade.source)]
        find_modes(planner, step, x, plain, self.cascade.gaps)
        lanes = planner.native_lanes(y)
        sizes = Const(lanes), planner.granule(lanes, y.size)
        planner.launch(
            volumes.finish_labels, -(-y.size // lanes), plain, y, self.cascade.gaps, *sizes
        )

    def _extremes(self, step: Geometry) -> None:
        planner, (x,), is_max = self.planner, self.sources, self.cascade.method == "max"
        if self.cascade.has_gaps:
            pool, items = work_items.over_windows(planner, step, x)
            arguments = x, self.y, next(iter(self.kept), None), pool, self.cascade.gaps, is_max
            return planner.launch(volumes.extreme_with_gaps, items, *arguments)
        method = Extreme(max_pool.max_pool if is_max else max_pool.min_pool, x.format)
        y = replace(self.y, then=self.y.then or conversions.rounded) if self._converts else self.y
        for result in (y, *self.kept):
            reduce_windows(planner, step, method, x, result)

    def _floats(self, step: Geometry) -> None:
        planner, cascade, level, x = self.planner, self.cascade, self.level, self.sources[0]
        real, is_sum = cascade.real, cascade.method == "sum"
        lengths = [(level.source[n], level.before[n]) for n in level.pooled_axes(planner.order)]
        is_even = all(size % before == 0 or size < before for size, before in lengths)
        is_plain = not (cascade.has_gaps or is_sum or self.kept) and x.format.real == real
        if is_plain and is_even and self.y.format.is_float:
            return reduce_windows(planner, step, Mean(Counting()), x, self.y)
        ragged = [
            volumes.Ragged(
                (size - 1) // before, *map(real.type, (min(before, size), (size - 1) % before + 1))
            )
            for size, before in lengths
            if not (is_even or is_sum or cascade.has_gaps)
        ]
        pool, items = work_items.over_windows(planner, step, x)
        arguments = self.sources, self.y, self.kept, pool, self.cascade.gaps, ragged, real, is_sum
        planner.launch(volumes.float_level, items, *arguments, reads=_bytes_read(step, x))

    def _integers(self, step: Geometry, whole: Geometry) -> None:
        planner, cascade, x = self.planner, self.cascade, self.sources[0]
        narrowest = planner.profile.narrowest_sum if planner.specializes else 4
        source, kinds = planner.format(cascade.source), cascade.kept(self.level, narrowest)
        is_mean, digits = cascade.method != "sum", len(kinds) - cascade.has_gaps
        if is_mean and len(kinds) == 1 and cascade.result == cascade.source:
            method = IntegerMean(Counting(), source)
            if self.is_first and not self.kept:
                return reduce_windows(planner, step, method, x, self.y)
            return method.launch(planner, whole, single_stage(planner, step, x, self.y), *self.kept)
        pool, items = work_items.over_windows(planner, step, x)
        divisor = Counting().divisor(planner, pool, whole.axes, Const(1)) if is_mean else None
        arguments = self.sources, self.y, self.kept, pool, self.cascade.gaps, divisor, source
        options = kinds[0], Const(digits), self.is_first
        planner.launch(
            volumes.integer_level, items, *arguments, *options, reads=_bytes_read(step, x)
        )


def _bytes_read(geometry: Geometry, x: Buffer) -> int:
    return reads_of(geometry) * x.format.storage.itemsize
