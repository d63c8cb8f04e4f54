"""The derivatives of local response normalization that have no kernel, in torch's operators.

The result is `x * base ** -beta`, where `base` is `k + alpha * mean(x ** 2 over the window)`.
They work in float64, where no square of a narrower number overflows.
"""

import torch
from torch import Tensor


def jacobian_times(v: Tensor, x: Tensor, size: int, alpha: float, beta: float, k: float) -> Tensor:
    """How the result changes as x moves along v."""
    dtype, v, x = x.dtype, v.double(), x.double()
    base, growth = _base_and_growth(v, x, size, alpha, k)
    return ((v - beta * x * growth) * base**-beta).to(dtype)


def hessian_times(
    v: Tensor, x: Tensor, grad: Tensor, size: int, alpha: float, beta: float, k: float
) -> Tensor:
    """How the gradient changes as x moves along v. A Hessian is its own transpose."""
    dtype, v, x = x.dtype, v.double(), x.double()
    base, growth = _base_and_growth(v, x, size, alpha, k)
    damped = grad.double() * base**-beta
    pull = _mean(damped / base * x, size, is_mirrored=True)
    pull_change = _mean(damped / base * (v - (beta + 1) * x * growth), size, is_mirrored=True)
    return (-beta * (damped * growth + 2 * alpha * (v * pull + x * pull_change))).to(dtype)


def _base_and_growth(
    v: Tensor, x: Tensor, size: int, alpha: float, k: float
) -> tuple[Tensor, Tensor]:
    """The base, and its relative change along v."""
    base = k + alpha * _mean(x * x, size)
    return base, 2 * alpha * _mean(x * v, size) / base


def _mean(x: Tensor, size: int, is_mirrored: bool = False) -> Tensor:
    """Over each channel's window or, mirrored, over the channels whose windows hold it."""
    before = (size - 1) // 2 if is_mirrored else size // 2
    padded = torch.constant_pad_nd(x, [0, 0] * (x.dim() - 2) + [before, size - 1 - before])
    first, *others = (padded.narrow(1, start, x.shape[1]) for start in range(size))
    return sum(others, first) / size
