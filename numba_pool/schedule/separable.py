"""The separable variant of maxima's places and of the gradients."""

from __future__ import annotations

import math

import numpy as np

from ..geometry.lines import Line
from ..geometry.pooled import Geometry
from ..kernels.tuned.lp_pool import PowerMeans
from ..kernels.tuned.separable import max_pool, means
from ..kernels.tuned.windows.reductions import Divisor
from ..lang.compiling import NARROW_LIMIT
from ..lang.machine import Buffer, Const, Extent
from ..runtime.planner import Planner, scalar
from . import work_items
from .methods import Counting
from .passes import Pass, passes
from .tile_shapes import Ladder


def index_type(geometry: Geometry) -> np.dtype:
    """For an index in an image, or a tap's number, with room for a window's overhang."""
    padded = math.prod(axis.size + 2 * axis.span for axis in geometry.axes)
    return np.dtype("i4" if padded < NARROW_LIMIT else "i8")


def find_maxima(
    planner: Planner, geometry: Geometry, x: Buffer, found: Buffer, as_taps: bool = False
) -> None:
    """Each window's first maximum, as an index in its image or as the number of its tap."""
    axes, index, numbering = geometry.axes, index_type(geometry), None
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
        numbers = pitch, index, numbering if one.is_last else None
        one.launch(planner, max_pool.first_maxima, *sources, *results, one.lines, *numbers)


def take_at_maxima(
    planner: Planner, geometry: Geometry, x: Buffer, taken: Buffer, y: Buffer
) -> None:
    places = planner.scratch(geometry.outputs, index_type(geometry))
    find_maxima(planner, geometry, x, places)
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


def spread_power_means(
    planner: Planner, geometry: Geometry, counting: Counting, windows: PowerMeans, dx: Buffer
) -> None:
    sources, partial = [windows.grad, windows.means], [dx.format.real] * 2
    for one in passes(planner, _backward(geometry), sources, [dx], partial, Ladder.ADDING):
        arguments = one.sources, one.results, one.lines, _own_divisor(geometry, counting, one)
        one.launch(planner, means.spread_power_means, *arguments, windows, one.is_first)
