"""The separable variant of maxima's places, of norms and of the gradients."""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np

from ..geometry.lines import Line
from ..geometry.pooled import Geometry
from ..kernels.tuned.separable import max_pool, means, norms
from ..kernels.tuned.windows.reductions import Divisor
from ..lang.compiling import NARROW_LIMIT
from ..lang.machine import Buffer, Const, Extent
from ..runtime.planner import Planner, scalar
from . import work_items
from .methods import Counting, PowerMean
from .passes import Pass, passes
from .tile_shapes import Ladder


def index_type(geometry: Geometry) -> np.dtype:
    """For an index in an image, or a tap's number, with room for a window's overhang."""
    padded = math.prod(axis.size + 2 * axis.span for axis in geometry.axes)
    return np.dtype("i4" if padded < NARROW_LIMIT else "i8")


def find_maxima(
    planner: Planner, geometry: Geometry, x: Buffer, found: Buffer, last_nan: bool,
    as_taps: bool = False,
) -> None:  # fmt: skip
    """Each window's first maximum, as an index in its image or as the number of its tap."""
    # An axis of one cell changes no index, and a pass along it is slow. torch's 1-D pools have one.
    axes = tuple(a for a in geometry.axes if max(a.size, a.window, a.out) > 1) or geometry.axes
    geometry, index, numbering = geometry.with_axes(*axes), index_type(geometry), None
    if as_taps:
        sizes = tuple(Extent.of(a.size) if index.itemsize == 4 else a.size for a in axes[1:])
        own = tuple(map(work_items.passed, axes))
        numbering = max_pool.TapNumbering(own, sizes, tuple(Extent.of(a.dilation) for a in own))
    partial = x.format.rank_type, index
    for one in passes(
        planner, geometry, [x], [found], partial, Ladder.OVERLAPPING, skips_idle_axes=False
    ):
        sources = (x, None) if one.is_first else one.sources
        results = (None, found) if one.is_last else one.results
        pitch = math.prod(axis.size for axis in axes[one.axis + 1 :])
        numbers = pitch, index, numbering if one.is_last else None, x.format if last_nan else None
        one.launch(planner, max_pool.first_maxima, *sources, *results, one.lines, *numbers)


def take_at_maxima(
    planner: Planner, geometry: Geometry, x: Buffer, taken: Buffer, y: Buffer, last_nan: bool
) -> None:
    places = planner.scratch(geometry.outputs, index_type(geometry))
    find_maxima(planner, geometry, x, places, last_nan)
    grid = Extent.of(math.prod(axis.out for axis in geometry.axes)), Extent.of(geometry.channels)
    planner.launch(max_pool.take_at_maxima, y.size, taken, places, y, grid, geometry.pixels)


def _backward(geometry: Geometry) -> Geometry:
    return geometry.with_axes(*map(Line.covering_windows_of, geometry.axes))


def route_to_winners(
    planner: Planner, geometry: Geometry, winners: Buffer, grad: Buffer, dx: Buffer
) -> None:
    partial = grad.format.real, np.promote_types(winners.format.storage, np.int32)
    for one in passes(planner, _backward(geometry), [grad, winners], [dx], partial, Ladder.ROUTING):
        results = (dx, None) if one.is_last else one.results
        unit = math.prod(axis.window for axis in geometry.axes[one.axis + 1 :])
        one.launch(planner, max_pool.route_to_winners, *one.sources, *results, one.lines, unit)


def _own_divisor(geometry: Geometry, counting: Counting, one: Pass) -> Divisor:
    """Each pass divides by the count along its own axis."""
    if counting.override:
        return Divisor((), False, scalar(counting.override if one.is_first else 1, one.sources[0]))
    return Divisor((work_items.passed(geometry.axes[one.axis]),), counting.include_pad, Const(1))


def spread_means(
    planner: Planner, geometry: Geometry, counting: Counting, grad: Buffer, dx: Buffer
) -> None:
    for one in passes(
        planner, _backward(geometry), [grad], [dx], [grad.format.real], Ladder.ADDING
    ):
        divisor = _own_divisor(geometry, counting, one)
        one.launch(planner, means.spread_means, *one.sources, *one.results, one.lines, divisor)


def power_means(
    planner: Planner, geometry: Geometry, method: PowerMean, x: Buffer, results: Sequence[Buffer],
    root: float,
) -> None:  # fmt: skip
    """`(sum(abs(x) ** p) / count) ** root`, as a number, or as a mantissa and an exponent."""
    real, counting = x.format.real, method.counting
    for one in passes(planner, geometry, [x], results, [real] * 2, Ladder.ADDING):
        axes = () if counting.override or not one.is_last else geometry.axes
        divisor = counting.divisor(planner, one.lines, axes, Const(1))
        powers = (
            norms.Exponent.of(method.p, real),
            norms.Exponent.of(root, real) if one.is_last else None,
        )
        one.launch(
            planner, norms.power_means, one.sources, one.results, one.lines, divisor, *powers
        )


def spread_power_means(
    planner: Planner, geometry: Geometry, method: PowerMean, x: Buffer, grad: Buffer, dx: Buffer
) -> None:
    real = x.format.real
    factors = [planner.scratch(geometry.outputs, real) for _ in range(2)]
    power_means(planner, geometry, method, x, factors, 1 / method.p - 1)
    slope = norms.Exponent.of(method.p - 1, real)
    for one in passes(
        planner, _backward(geometry), [*factors, grad], [dx], [real] * 2, Ladder.ADDING
    ):
        arguments = (
            one.sources,
            one.results,
            x,
            one.lines,
            _own_divisor(geometry, method.counting, one),
        )
        one.launch(planner, norms.spread_power_means, *arguments, slope)
