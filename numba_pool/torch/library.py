"""The operators that are registered with `torch.library`. Their derivatives are in derivatives.py.

Tensors are channels-first in shape, and a pool's may lack the batch axis. `windows` is a flat list:
each axis's output size for an adaptive pool, and otherwise its window, stride, padding, dilation
and ceil mode.
"""

from typing import Sequence  # noqa: UP035 - torch 2.6 infers no schema from the other Sequence

import torch
from torch import Tensor

from ..backends.settings import settings
from ..ops.adaptive import Adaptive
from ..ops.avg_pool import AvgPool, AvgPoolGrad
from ..ops.lrn import Lrn, LrnGrad
from ..ops.max_pool import MaxPool
from ..ops.max_pool_grad import (
    MaxPoolGrad,
    MaxPoolGradFromWinners,
    MaxPoolGradGrad,
    MaxPoolWithWinners,
)
from ..ops.windows import Regular, Windows
from ..runtime.calls import run
from ..runtime.operation import Operator
from ..runtime.prepared import Fresh
from . import results
from .registering import composite, operator

_LAYOUT = "channels_first"


def _into(outs: Sequence[Tensor], call: Operator, inputs: dict[str, Tensor]) -> Tensor:
    # `options(threads=...)` would add 4 microseconds to each call.
    before, settings.threads = settings.threads, torch.get_num_threads()
    try:
        run(call, inputs, Fresh(outs))
    finally:
        settings.threads = before
    return outs[0]


def _pool_into(
    outs: Sequence[Tensor], call: Operator, inputs: dict[str, Tensor], windows: Sequence[int]
) -> Tensor:
    """The kernels want a batch axis."""
    first = outs[0]
    if first.dim() == results.rank_of(windows) + 1:
        outs = [tensor[None] for tensor in outs]
        inputs = {name: tensor[None] for name, tensor in inputs.items()}
    _into(outs, call, inputs)
    return first


def _batched(shape: Sequence[int], windows: Sequence[int]) -> tuple[int, ...]:
    return (1, *shape)[-2 - results.rank_of(windows) :]


def _placed(windows: Sequence[int], shape: Sequence[int]) -> Windows:
    if results.is_adaptive(windows):
        return Adaptive(_LAYOUT, results.bins(shape, windows))
    window, stride, padding, dilation = windows[::5], windows[1::5], windows[2::5], windows[3::5]
    return Regular(_LAYOUT, window, stride, padding, dilation, ceil_mode=bool(windows[4]))


@operator(results.maxima)
def max_pool(x: Tensor, windows: Sequence[int], extra: str) -> tuple[Tensor, Tensor]:
    """`extra` names the second result: "indices", "winners" for the gradient, or "" for none."""
    y, second = results.maxima(x, windows, extra)
    placed = _placed(windows, x.shape)
    call: Operator = MaxPool(placed, return_indices=bool(extra))
    if extra == "winners":
        call = MaxPoolWithWinners(placed, "u1" if second.itemsize == 1 else "i8")
    _pool_into([y, second] if extra else [y], call, {"input": x}, windows)
    return y, second


@operator(results.max_grad)
def max_pool_grad(
    x: Tensor, grad: Tensor, winners: Tensor | None, windows: Sequence[int]
) -> Tensor:
    dx, placed = results.max_grad(x, grad, winners, windows), _placed(windows, x.shape)
    if winners is None:
        return _pool_into([dx], MaxPoolGrad(placed), {"input": x, "grad": grad}, windows)
    call = MaxPoolGradFromWinners(placed, _batched(x.shape, windows))
    return _pool_into([dx], call, {"grad": grad, "winners": winners}, windows)


@operator(results.pooled)
def max_pool_grad_grad(x: Tensor, windows: Sequence[int], grad_grad: Tensor) -> Tensor:
    y, inputs = results.pooled(x, windows), {"input": x, "grad_grad": grad_grad}
    return _pool_into([y], MaxPoolGradGrad(_placed(windows, x.shape)), inputs, windows)


@operator(results.means)
def avg_pool(x: Tensor, windows: Sequence[int], include_pad: bool, override: int | None) -> Tensor:
    call = AvgPool(_placed(windows, x.shape), include_pad, override)
    return _pool_into([results.means(x, windows)], call, {"input": x}, windows)


@operator(results.mean_grad)
def avg_pool_grad(
    grad: Tensor,
    shape: Sequence[int],
    channels_last: bool,
    windows: Sequence[int],
    include_pad: bool,
    override: int | None,
) -> Tensor:
    """`shape` is the input's without the first axis, which `vmap` may lengthen."""
    dx = results.mean_grad(grad, shape, channels_last)
    call = AvgPoolGrad(_placed(windows, shape), _batched(dx.shape, windows), include_pad, override)
    return _pool_into([dx], call, {"grad": grad}, windows)


def _lrn(kind: type[Lrn | LrnGrad], size: int, alpha: float, beta: float, k: float) -> Operator:
    reach = size // 2, (size - 1) // 2
    return kind(size, alpha, beta, k, mode="cross_map", scaled=True, reach=reach, layout=_LAYOUT)


@operator(results.normalized)
def local_response_norm(x: Tensor, size: int, alpha: float, beta: float, k: float) -> Tensor:
    y = results.normalized(x)
    return _into([y], _lrn(Lrn, size, alpha, beta, k), {"input": x})


@operator(results.normalized)
def local_response_norm_grad(
    x: Tensor, grad: Tensor, size: int, alpha: float, beta: float, k: float
) -> Tensor:
    dx, inputs = results.normalized(x), {"input": x, "grad": grad}
    return _into([dx], _lrn(LrnGrad, size, alpha, beta, k), inputs)


# Under `jit.trace` a tensor's sizes are tensors, and a list of integers would freeze them.


@composite
def traced_max_pool(x: Tensor, windows: Tensor, extra: str) -> tuple[Tensor, Tensor]:
    return max_pool(x, [int(n) for n in windows], extra)


@composite
def traced_avg_pool(x: Tensor, windows: Tensor, include_pad: bool, override: int | None) -> Tensor:
    return avg_pool(x, [int(n) for n in windows], include_pad, override)
