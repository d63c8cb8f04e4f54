"""The plain kernels of local response normalization. Every mode is a window at stride one.

They work in float64, in which nothing of a narrower format overflows or underflows.
"""

from __future__ import annotations

from dataclasses import dataclass

from ..geometry.params import Pool3DParams
from ..lang.plain.arrays import Array
from .indices import covering, decode_input, input_index, window_at


@dataclass(frozen=True)
class Formula:
    """`x / (bias + coefficient * sum(x ** 2 over the window)) ** beta`."""

    bias: float
    coefficient: float
    beta: float

    @property
    def is_modest(self) -> bool:
        """Whether float64 has the range for it."""
        sizes = [abs(number) for number in (self.bias, self.coefficient) if number]
        return abs(self.beta) <= 2 and all(1e-30 <= size <= 1e30 for size in sizes)


def local_response_norm(i: int, x: Array, y: Array, p: Pool3DParams, f: Formula) -> None:
    y[i] = float(x[i]) * _base(i, x, p, f) ** -f.beta


def local_response_norm_grad(
    i: int, x: Array, grad: Array, dx: Array, p: Pool3DParams, f: Formula
) -> None:
    """An input acts on its own output directly, and on each window that holds it by its sum."""
    n, plane, row, col, channel = decode_input(i, p)
    out_planes, out_rows, out_cols = covering(plane, row, col, p)
    total = float(grad[i]) * _base(i, x, p, f) ** -f.beta
    for out_plane in out_planes:
        for out_row in out_rows:
            for out_col in out_cols:
                o = input_index(n, out_plane, out_row, out_col, channel, p)
                base = _base(o, x, p, f)
                slope = -2 * f.beta * f.coefficient * float(x[i]) * float(x[o]) / base
                total += float(grad[o]) * slope * base**-f.beta
    dx[i] = total


def _base(i: int, x: Array, p: Pool3DParams, f: Formula) -> float:
    n, own_plane, own_row, own_col, channel = decode_input(i, p)
    planes, rows, cols = window_at(own_plane, own_row, own_col, p)
    squares = 0.0
    for plane in planes:
        for row in rows:
            for col in cols:
                squares += float(x[input_index(n, plane, row, col, channel, p)]) ** 2
    return f.bias + f.coefficient * squares
