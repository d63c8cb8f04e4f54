"""Each operator's derivatives. They are made of operators that have their own, to any order."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from . import lrn_formulas, results
from .library import (
    avg_pool,
    avg_pool_grad,
    local_response_norm,
    local_response_norm_grad,
    max_pool,
    max_pool_grad,
    max_pool_grad_grad,
)
from .recording import Derivative

Windows = Sequence[int]


def _transposed(derivative: Derivative) -> Derivative:
    """A gradient is linear in `grad`, and its matrix is the transpose of its operator's."""
    return Derivative(pull=derivative.push, push=derivative.pull)


def _scatter(grad: Tensor, x: Tensor, winners: Tensor | None, windows: Windows) -> Tensor:
    if winners is None:
        _, winners = max_pool(x.detach(), windows, "winners")
    return max_pool_grad(x, grad, winners, windows)


def _select(tangent: Tensor, x: Tensor, _: Tensor | None, windows: Windows) -> Tensor:
    return max_pool_grad_grad(x, windows, tangent)


def _zeros(_: Tensor, x: Tensor, *__: Any) -> Tensor:
    return torch.zeros_like(x)


def _pooled_zeros(_: Tensor, x: Tensor, __: Tensor | None, windows: Windows) -> Tensor:
    return x.new_zeros(results.pooled_shape(x.shape, windows))


# A small change of x moves no winner, so the gradients' own derivatives by x are zero.
_MAX = Derivative(pull=_scatter, push=_select)
max_pool.derive(
    lambda result, x, windows, extra: (x, result[1] if extra == "winners" else None, windows),
    {0: _MAX},
)
max_pool_grad.derive(
    lambda _, x, grad, winners, windows: (x, winners, windows),
    {0: Derivative(_zeros, _zeros), 1: _transposed(_MAX)},
)
max_pool_grad_grad.derive(
    lambda _, x, windows, grad_grad: (x, None, windows),
    {0: Derivative(_zeros, _pooled_zeros), 2: _MAX},
)


def _keep_outline(_: Tensor, x: Tensor, windows: Windows, *options: Any) -> Sequence[Any]:
    return x.shape[1:], results.keeps_channels_last(x, windows), windows, *options


_MEAN = Derivative(
    pull=avg_pool_grad, push=lambda tangent, shape, is_last, *options: avg_pool(tangent, *options)
)
avg_pool.derive(_keep_outline, {0: _MEAN})
avg_pool_grad.derive(lambda _, grad, *options: options, {0: _transposed(_MEAN)})


local_response_norm.derive(
    lambda _, *arguments: arguments,
    {
        0: Derivative(
            pull=lambda grad, x, *options: local_response_norm_grad(x, grad, *options),
            push=lrn_formulas.jacobian_times,
        )
    },
)
local_response_norm_grad.derive(
    lambda _, *arguments: arguments,
    {
        0: Derivative(pull=lrn_formulas.hessian_times, push=lrn_formulas.hessian_times),
        1: Derivative(
            pull=lambda v, x, grad, *options: lrn_formulas.jacobian_times(v, x, *options),
            push=lambda v, x, grad, *options: local_response_norm_grad(x, v, *options),
        ),
    },
)
