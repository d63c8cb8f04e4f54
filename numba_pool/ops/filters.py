"""The operator behind `numba_pool.ndimage`, with SciPy's rules for its arguments."""

from __future__ import annotations

import math
import numbers
from collections.abc import Callable
from dataclasses import dataclass
from typing import TypeVar

import numpy as np
from numpy.typing import DTypeLike

from .. import checks
from ..checks import Shape
from ..geometry.lines import MODES, Line
from ..geometry.pooled import Geometry, unpooled
from ..kernels.tuned.separable.lines import LONGEST_SPAN
from ..runtime.operation import Operation, Operator
from ..runtime.planner import ArraySpec, Planner
from ..schedule import filters

Entry = TypeVar("Entry")

_SYNONYMS = {"grid-mirror": "reflect", "grid-constant": "constant", "grid-wrap": "wrap"}
_MOST_TAPS = 1 << 29  # of a mean of integers, whose sums must fit 64 bits


@dataclass
class Filter(Operator):
    method: str  # "max", "min" or "mean"
    size: object
    footprint: np.ndarray | None
    dtype: DTypeLike | None  # of the result, or None for the input's
    mode: object
    cval: object
    origin: object
    axes: object
    is_1d: bool = False  # `axes` is then the argument `axis`

    def describe(self, x: ArraySpec) -> Operation:
        checks.dtype("input", x.dtype, checks.ORDERED, "a filter")
        if not 1 <= len(x.shape) <= 5:
            raise ValueError(f"input must have 1 to 5 axes, but has shape {x.shape}")
        result, lines, cval = self._result(x), self.lines(x.shape), self._cval()
        windows = tuple(line.window for line in lines)
        if self.method == "mean" and x.dtype.name not in checks.FLOATS:
            checks.integer("the product of size, for integers,", math.prod(windows), 1, _MOST_TAPS)
        cells = None if self.footprint is None or self._is_box else self.footprint.reshape(windows)
        outside = None
        if any(line.mode == "constant" for line in lines):
            outside = self._as_stored(cval, x.dtype, result.dtype)

        def schedule(planner: Planner) -> None:
            axes = [lines[n] if lines[n].mode else unpooled(lines[n].size) for n in planner.order]
            footprint = None if cells is None else cells.transpose(planner.order)
            geometry = Geometry(1, tuple(axes), 1).simplified()
            filters.schedule(planner, geometry, self.method, footprint, outside)

        return Operation((result,), schedule, works_in_place=True, out_name="output")

    @property
    def _is_box(self) -> bool:
        return self.footprint is None or bool(self.footprint.all())

    def lines(self, shape: Shape) -> list[Line]:
        """One for each axis. Those whose windows are single cells have no mode."""
        axes, lines = self._axes(len(shape)), [Line.of(unpooled(size)) for size in shape]
        origins = _each("origin", self.origin, axes, _origin)
        modes = _each("mode", self.mode, axes, _mode)
        for n, size, origin, mode in zip(axes, self._sizes(axes), origins, modes, strict=True):
            before = size // 2 + origin
            if not 0 <= before < size and (size > 1 or self.is_1d or not self._is_box):
                raise ValueError(
                    f"origin must be from {-(size // 2)} to {(size - 1) // 2} for a window "
                    f"of {size} along axis {n}, not {origin}"
                )
            if size > 1:
                after = size - 1 - before
                lines[n] = Line(shape[n], shape[n], size, 1, 1, before, after, mode=mode)
        return lines

    def _axes(self, rank: int) -> list[int]:
        if self.axes is None and not self.is_1d:
            return list(range(rank))
        if self.is_1d or not checks.is_sequence(self.axes):
            name = "axis" if self.is_1d else "axes"
            return [checks.integer(name, self.axes, -rank, rank - 1) % rank]
        axes = [n % rank for n in checks.integers("axes", self.axes, -rank, rank - 1)]
        if len(set(axes)) < len(axes):
            raise ValueError(f"axes must all differ, but are {checks.show(self.axes)}")
        return axes

    def _sizes(self, axes: list[int]) -> list[int]:
        if self.is_1d:
            return [checks.integer("size", self.size, 1, LONGEST_SPAN)]
        if self.footprint is None:
            return _each("size", self.size, axes, _size)
        if self.footprint.ndim != len(axes):
            raise ValueError(
                f"footprint has shape {self.footprint.shape}, but must have one axis for each of "
                f"the {len(axes)} that are filtered"
            )
        if not self.footprint.any():
            raise ValueError(f"footprint of shape {self.footprint.shape} holds no true element")
        if self._is_box:
            return list(self.footprint.shape)
        return [self.footprint.shape[sorted(axes).index(n)] for n in axes]  # as SciPy takes it

    def _result(self, x: ArraySpec) -> ArraySpec:
        try:
            result = ArraySpec(x.shape, x.dtype if self.dtype is None else self.dtype)
        except TypeError:
            raise TypeError(
                f"output must be an array or a NumPy dtype, not {checks.show(self.dtype)}"
            ) from None
        checks.dtype("output", result.dtype, checks.ORDERED, "a filter")
        return result

    def _cval(self) -> float:
        """An integer stays one, with all its digits."""
        number = checks.unboxed(self.cval)
        if isinstance(number, float):
            return number
        real = checks.real("cval", int(number) if isinstance(number, bool) else number)
        return int(number) if isinstance(number, numbers.Integral) else real

    def _as_stored(self, cval: float, given: np.dtype, result: np.dtype) -> float:
        """An extreme of integers is the same if `cval` is made one of them first."""
        if given.name in checks.FLOATS or result.name in checks.FLOATS:
            return cval
        if math.isnan(cval):
            raise ValueError(f"cval is nan, which a result of dtype {result} cannot hold")
        if self.method == "mean" or given != result:
            return cval
        low, high = (0, 1) if result.kind == "b" else (np.iinfo(result).min, np.iinfo(result).max)
        return int(min(max(cval, low), high))


def _each(
    name: str, value: object, axes: list[int], checked: Callable[[str, object], Entry]
) -> list[Entry]:
    if not checks.is_sequence(value):
        return [checked(name, value)] * len(axes)
    if len(value) != len(axes):
        raise ValueError(
            f"{name} must be one value, or one for each of the {len(axes)} filtered axes, "
            f"not {checks.show(value)}"
        )
    return [checked(f"{name}[{n}]", entry) for n, entry in enumerate(value)]


def _size(name: str, value: object) -> int:
    """As in SciPy, 0 leaves an axis alone, and a whole float will do."""
    number = checks.unboxed(value)
    if isinstance(number, float) and number.is_integer():
        number = int(number)
    return max(checks.integer(name, number, 0, LONGEST_SPAN), 1)


def _origin(name: str, value: object) -> int:
    return checks.integer(name, value, -LONGEST_SPAN, LONGEST_SPAN)


def _mode(name: str, value: object) -> str:
    mode = checks.choice(name, value, (*MODES, *_SYNONYMS))
    return _SYNONYMS.get(mode, mode)
