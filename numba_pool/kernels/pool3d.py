"""The five plain kernels of 3-D pooling: one work-item for each output element.

Arrays are flat, in the order (batch, planes, rows, cols, channels). `options(lanes=1)` runs these
kernels, and every tuned variant is tested against them. Numba and numba-dpex compile the same text.
"""

from __future__ import annotations

import math

from numba.extending import register_jitable

from ..geometry.params import Pool3DParams
from ..lang.plain.arrays import Array
from .indices import (
    covering,
    decode_input,
    decode_output,
    holds,
    input_index,
    output_index,
    padded_window_at,
    window_at,
)
from .sums import NO_TERMS, plus


@register_jitable
def max_pool3d(i: int, x: Array, y: Array, p: Pool3DParams) -> None:
    n, out_plane, out_row, out_col, channel = decode_output(i, p)
    planes, rows, cols = window_at(out_plane, out_row, out_col, p)
    best = -math.inf
    for plane in planes:
        for row in rows:
            for col in cols:
                value = x[input_index(n, plane, row, col, channel, p)]
                if math.isnan(value):
                    y[i] = math.nan
                    return
                if value > best or (value == best and math.copysign(1.0, value) > 0):  # +0 > -0
                    best = value
    y[i] = best


@register_jitable
def max_pool3d_grad(i: int, x: Array, grad: Array, dx: Array, p: Pool3DParams) -> None:
    """An input gathers the gradients of the windows that it wins."""
    n, plane, row, col, channel = decode_input(i, p)
    out_planes, out_rows, out_cols = covering(plane, row, col, p)
    total, excess, scale = NO_TERMS
    for out_plane in out_planes:
        for out_row in out_rows:
            for out_col in out_cols:
                window = window_at(out_plane, out_row, out_col, p)
                if holds(window, plane, row, col) and _wins(i, x, n, window, channel, p):
                    o = output_index(n, out_plane, out_row, out_col, channel, p)
                    total, excess, scale = plus(total, excess, scale, grad[o])
    dx[i] = total / scale


@register_jitable
def max_pool3d_grad_grad(i: int, x: Array, grad_grad: Array, y: Array, p: Pool3DParams) -> None:
    """A window reads `grad_grad` at its winner."""
    n, out_plane, out_row, out_col, channel = decode_output(i, p)
    planes, rows, cols = window_at(out_plane, out_row, out_col, p)
    winner = input_index(n, planes.start, rows.start, cols.start, channel, p)
    for plane in planes:
        for row in rows:
            for col in cols:
                cell = input_index(n, plane, row, col, channel, p)
                if _beats(x, cell, winner):
                    winner = cell
    y[i] = grad_grad[winner]


@register_jitable
def avg_pool3d(
    i: int, x: Array, y: Array, p: Pool3DParams, include_pad: bool, divisor: int
) -> None:
    n, out_plane, out_row, out_col, channel = decode_output(i, p)
    planes, rows, cols = window_at(out_plane, out_row, out_col, p)
    total, excess, scale = NO_TERMS
    for plane in planes:
        for row in rows:
            for col in cols:
                value = x[input_index(n, plane, row, col, channel, p)]
                total, excess, scale = plus(total, excess, scale, value)
    y[i] = total / _count(out_plane, out_row, out_col, p, include_pad, divisor) / scale


@register_jitable
def avg_pool3d_grad(
    i: int, grad: Array, dx: Array, p: Pool3DParams, include_pad: bool, divisor: int
) -> None:
    """An input gathers its share of each window that holds it."""
    n, plane, row, col, channel = decode_input(i, p)
    out_planes, out_rows, out_cols = covering(plane, row, col, p)
    total, excess, scale = NO_TERMS
    for out_plane in out_planes:
        for out_row in out_rows:
            for out_col in out_cols:
                if holds(window_at(out_plane, out_row, out_col, p), plane, row, col):
                    o = output_index(n, out_plane, out_row, out_col, channel, p)
                    count = _count(out_plane, out_row, out_col, p, include_pad, divisor)
                    total, excess, scale = plus(total, excess, scale, grad[o] / count)
    dx[i] = total / scale


@register_jitable
def _beats(x: Array, a: int, b: int) -> bool:
    """NaN beats any number. Among equals, and among NaNs, the first wins."""
    if math.isnan(x[a]) != math.isnan(x[b]):
        return math.isnan(x[a])
    return x[a] > x[b] or (a < b and not x[a] < x[b])


@register_jitable
def _wins(
    i: int, x: Array, n: int, window: tuple[range, range, range], channel: int, p: Pool3DParams
) -> bool:
    planes, rows, cols = window
    for plane in planes:
        for row in rows:
            for col in cols:
                if _beats(x, input_index(n, plane, row, col, channel, p), i):
                    return False
    return True


@register_jitable
def _count(plane: int, row: int, col: int, p: Pool3DParams, include_pad: bool, divisor: int) -> int:
    """What a window's mean divides by, unless a `divisor` other than 0 is given."""
    if divisor:
        return divisor
    planes, rows, cols = window_at(plane, row, col, p)
    if include_pad:
        planes, rows, cols = padded_window_at(plane, row, col, p)
    return len(planes) * len(rows) * len(cols)
