"""Shrinking volumes by whole factors: all levels at once, or one for a block of a lazy array."""

from __future__ import annotations

import math
import numbers
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import DTypeLike

from .. import checks
from ..checks import Shape
from ..geometry.levels import Level
from ..runtime.operation import Operation, Operator
from ..runtime.planner import ArraySpec, Planner
from ..schedule.volumes import Cascade, LevelLaunches

_METHODS = "mean", "nanmean", "sum", "max", "min", "mode"
_LABELS = (*checks.INTEGER_NAMES, "bool")
_MOST_LEVELS = 64


@dataclass
class Shrink(Operator):
    factors: object
    levels: object
    is_pyramid: bool
    method: str
    nodata: object
    dtype: DTypeLike | None
    chunks: object

    def describe(self, volume: ArraySpec) -> Operation:
        if not 1 <= len(volume.shape) <= 5:
            raise ValueError(f"volume must have 1 to 5 axes, but has shape {volume.shape}")
        if self.chunks is not None:
            raise TypeError(
                f"chunks is {checks.show(self.chunks)}, but volume is not lazy, and so has none"
            )
        cascade = self.cascade(volume.dtype)
        levels = list(Level.chain(volume.shape, self.factors_of_levels(len(volume.shape))))
        cascade.kept(levels[-1])  # raises for a block that is too large

        def schedule(planner: Planner) -> None:
            sources, narrowest = planner.inputs, planner.profile.narrowest_sum
            for level, y in zip(levels, planner.results, strict=True):
                kept = []
                if level is not levels[-1] and not cascade.keeps_its_result(level, bool(y.then)):
                    kinds = cascade.kept(level, narrowest if planner.specializes else 4)
                    kept = [planner.scratch(y.size, dtype) for dtype in kinds]
                LevelLaunches(planner, cascade, level, sources, y, kept, level is levels[0]).add()
                sources = kept or [y]

        return Operation(
            tuple(ArraySpec(level.shape, cascade.result) for level in levels),
            schedule,
            linked_results=len(levels),
            finish=list if self.is_pyramid else None,
        )

    def factors_of_levels(self, rank: int) -> list[Shape]:
        if not self.is_pyramid:
            return [checks.per_axis("factors", self.factors, rank)]
        if not is_for_each_level(self.factors):
            if self.levels is None:
                raise TypeError(
                    "levels must be given, unless factors has a sequence for each level"
                )
            levels = checks.integer("levels", self.levels, 1, _MOST_LEVELS)
            return [checks.per_axis("factors", self.factors, rank)] * levels
        each = checks.sequence("factors", self.factors, "sequences", _MOST_LEVELS)
        if self.levels is not None and checks.integer("levels", self.levels) != len(each):
            raise ValueError(f"levels is {self.levels}, but factors has {len(each)} levels")
        return [checks.per_axis(f"factors[{n}]", own, rank) for n, own in enumerate(each)]

    def cascade(self, source: np.dtype) -> Cascade:
        source, method = ArraySpec((), source).dtype, checks.choice("method", self.method, _METHODS)
        allowed = _LABELS if method == "mode" else checks.ORDERED
        checks.dtype("volume", source, allowed, f"method {method!r}")
        if self.dtype is not None:
            result = ArraySpec((), self.dtype).dtype
            checks.dtype("the result, by dtype=,", result, checks.ORDERED, "downsampling")
        elif source.kind == "b" and "mean" in method:
            raise TypeError("volume has dtype bool, whose mean needs a dtype, such as float32")
        elif method == "sum" and source.name not in checks.FLOATS:
            result = np.dtype(np.uint64 if source.kind == "u" else np.int64)
        else:
            result = source
        if self.nodata is None:
            return Cascade(method, source, result)
        nodata = _held(self.nodata, source, "the volume's")
        filling = _held(self.nodata, result, "the result's", source.name in checks.FLOATS)
        return Cascade(method, source, result, nodata, filling)


def is_for_each_level(factors: object) -> bool:
    return checks.is_sequence(factors) and any(map(checks.is_sequence, factors[: _MOST_LEVELS + 1]))


def _held(nodata: object, dtype: np.dtype, whose: str, may_round: bool = True) -> np.ndarray:
    """A float may be rounded, as it was when it was written into the volume."""
    number = checks.unboxed(nodata)
    if not isinstance(number, numbers.Real):
        raise TypeError(f"nodata must be a real number, not {checks.show(nodata)}")
    if dtype.name in checks.FLOATS:
        real = number if isinstance(number, float) else checks.real("nodata", number + 0)
        with np.errstate(over="ignore"):
            held = np.array(real, dtype)
        if (
            math.isinf(held) == math.isinf(real)
            and (held == 0) == (real == 0)
            and (may_round or float(held) == number)
        ):
            return held
    else:
        low, high = (0, 1) if dtype.kind == "b" else (np.iinfo(dtype).min, np.iinfo(dtype).max)
        if low <= number <= high and number == int(number):  # type: ignore[operator, call-overload]
            return np.array(int(number), dtype)  # type: ignore[call-overload]
    raise ValueError(f"nodata is {checks.show(number)}, which {whose} dtype {dtype} cannot hold")


@dataclass
class ShrinkOnce(Operator):
    """One level, from a volume or partial results. It gives its own too, in the `kept` types."""

    cascade: Cascade
    level: Level
    kept: Sequence[np.dtype]
    is_first: bool

    def describe(self, *sources: ArraySpec) -> Operation:
        def schedule(planner: Planner) -> None:
            y, *kept = planner.results
            arrays = planner.inputs, y, kept
            LevelLaunches(planner, self.cascade, self.level, *arrays, self.is_first).add()

        results = [ArraySpec(self.level.shape, it) for it in (self.cascade.result, *self.kept)]
        return Operation(tuple(results), schedule, finish=list)
