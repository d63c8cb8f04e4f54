"""Local response normalization and its gradient. Every mode is a window at stride one."""

from __future__ import annotations

from dataclasses import dataclass, replace

from ..lang import Buffer, Number, Value, current, fma, kernel
from .windows.pool import Pool
from .windows.reductions import Reduction, sum_of


@dataclass(frozen=True)
class Response:
    bias: Number
    coefficient: Number
    beta: Number
    common_beta: str | None  # "0.5", "0.75" or "1.0", which need no general power

    def base(self, squares: Value) -> Value:
        return fma(squares, self.coefficient, self.bias)

    def damped(self, value: Value, base: Value) -> Value:
        """`value / base ** beta`."""
        target = current().target
        if self.common_beta is None:
            return value * base**-self.beta
        if self.common_beta == "1.0":
            return value / base
        root = target.quick_inverse_sqrt(base)
        return value * (root if self.common_beta == "0.5" else root * target.quick_sqrt(root))


def _squares(x: Buffer) -> Reduction:
    return sum_of(lambda tap: x[tap] * x[tap], x.format.real)


@kernel
def local_response_norm(item: Value, x: Buffer, y: Buffer, pool: Pool, response: Response) -> None:
    for window, squares in pool.reduce(item, _squares(x)):
        y[window] = response.damped(x[window], response.base(squares))


@kernel
def window_pulls(
    item: Value, x: Buffer, grad: Buffer, pulls: Buffer, pool: Pool, response: Response
) -> None:
    """`grad * y / base`: how strongly each window's result depends on its sum of squares."""
    for window, squares in pool.reduce(item, _squares(x)):
        base = response.base(squares)
        pulls[window] = grad[window] * (response.damped(x[window], base) / base)


@kernel
def local_response_norm_grad(
    item: Value,
    x: Buffer,
    grad: Buffer,
    pulls: Buffer,
    dx: Buffer,
    pool: Pool,
    mirrored: Pool,
    response: Response,
) -> None:
    for place, pull in mirrored.reduce(item, sum_of(lambda tap: pulls[tap], x.format.real)):
        base = response.base(replace(place, pool=pool).reduce(_squares(x)))
        through_sums = (2 * response.coefficient * response.beta) * x[place] * pull
        dx[place] = response.damped(grad[place], base) - through_sums
