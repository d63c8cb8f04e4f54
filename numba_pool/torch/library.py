"""The operators that are registered with `torch.library`, and their derivatives.

Tensors are batched and channels-first in shape. `windows` is a flat list: each axis's output size
for an adaptive pool, and otherwise its window, stride, padding, dilation and ceil mode.
"""

import math
from collections.abc import Callable, Sequence
from contextlib import nullcontext
from typing import Any

import torch
from torch import Tensor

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
from ..runtime.devices import options
from ..runtime.prepared import Fresh
from .registering import Operator, operator

_LAYOUT = "channels_first"


def _into(
    out: Any, describe: Callable[..., Any], inputs: dict[str, Tensor], *arguments: Any
) -> Any:
    outs = Fresh(out if type(out) is tuple else [out])
    with nullcontext() if outs[0].is_cuda else options(threads=torch.get_num_threads()):
        return run(describe(*arguments), inputs, outs)


def _spec(windows: Sequence[int], rank: int) -> Windows:
    if len(windows) == rank:
        return Adaptive(_LAYOUT, windows)
    window, stride, padding, dilation, ceil_mode = (windows[n::5] for n in range(5))
    return Regular(_LAYOUT, window, stride, padding, dilation, bool(ceil_mode[0]))


def _pooled_shape(x: Tensor, windows: Sequence[int]) -> list[int]:
    """In arithmetic that symbolic sizes can follow. Impossible windows are refused later."""
    if len(windows) == x.dim() - 2:
        return [*x.shape[:2], *windows]
    shape = list(x.shape[:2])
    for n, size in enumerate(x.shape[2:]):
        window, stride, padding, dilation, ceil_mode = windows[5 * n : 5 * n + 5]
        room = size + 2 * padding - dilation * (window - 1) - 1
        last = min(room + stride - 1, size + padding - 1) if ceil_mode else room
        shape.append(max(last // stride + 1, 0))
    return shape


def _is_channels_last(x: Tensor) -> bool:
    return bool(x.stride(1) == 1 and not x.is_contiguous())


def _empty(
    like: Tensor, shape: Sequence[int], channels_last: bool | None = None, dtype: Any = None
) -> Tensor:
    is_last = _is_channels_last(like) if channels_last is None else channels_last
    if not is_last:
        return like.new_empty(shape, dtype=dtype)
    order = [0, *range(2, len(shape)), 1]
    return torch.empty_permuted(shape, order, dtype=dtype or like.dtype, device=like.device)


def _like_input(x: Tensor, *_: Any) -> Tensor:
    return _empty(x, x.shape)


def _pooled(x: Tensor, windows: Sequence[int], *_: Any) -> Tensor:
    return _empty(x, _pooled_shape(x, windows))


def _maxima(x: Tensor, windows: Sequence[int], extra: str) -> tuple[Tensor, Tensor]:
    y = _pooled(x, windows)
    if not extra:
        return y, x.new_empty(0, dtype=torch.uint8)
    is_few = extra == "winners" and len(windows) > x.dim() - 2 and math.prod(windows[::5]) <= 256
    return y, _empty(x, y.shape, dtype=torch.uint8 if is_few else torch.int64)


@operator(_maxima)
def max_pool(x: Tensor, windows: Sequence[int], extra: str) -> tuple[Tensor, Tensor]:
    """`extra` names the second result: "indices", "winners" for the gradient, or "" for none."""
    y, second = _maxima(x, windows, extra)
    inputs, spec = {"input": x}, _spec(windows, x.dim() - 2)
    if extra == "winners":
        dtype = "u1" if second.itemsize == 1 else "i8"
        _into((y, second), MaxPoolWithWinners, inputs, spec, dtype)
    else:
        _into((y, second) if extra else y, MaxPool, inputs, spec, bool(extra), None)
    return y, second


@operator(_like_input)
def max_pool_grad(
    x: Tensor, grad: Tensor, winners: Tensor | None, windows: Sequence[int]
) -> Tensor:
    dx, spec = _like_input(x), _spec(windows, x.dim() - 2)
    if winners is None:
        return _into(dx, MaxPoolGrad, {"input": x, "grad": grad}, spec)
    inputs = {"grad": grad, "winners": winners}
    return _into(dx, MaxPoolGradFromWinners, inputs, spec, tuple(x.shape))


@operator(_pooled)
def max_pool_grad_grad(x: Tensor, windows: Sequence[int], grad_grad: Tensor) -> Tensor:
    inputs, spec = {"input": x, "grad_grad": grad_grad}, _spec(windows, x.dim() - 2)
    return _into(_pooled(x, windows), MaxPoolGradGrad, inputs, spec)


@operator(_pooled)
def avg_pool(x: Tensor, windows: Sequence[int], include_pad: bool, override: int | None) -> Tensor:
    arguments = _spec(windows, x.dim() - 2), include_pad, override, None
    return _into(_pooled(x, windows), AvgPool, {"input": x}, *arguments)


@operator(lambda grad, shape, channels_last, *_: _empty(grad, shape, channels_last))
def avg_pool_grad(
    grad: Tensor,
    shape: Sequence[int],
    channels_last: bool,
    windows: Sequence[int],
    include_pad: bool,
    override: int | None,
) -> Tensor:
    dx = _empty(grad, shape, channels_last)
    arguments = (_spec(windows, len(shape) - 2), include_pad, override)
    return _into(dx, AvgPoolGrad, {"grad": grad}, arguments[0], shape, *arguments[1:])


def _response(size: int, *numbers: float) -> tuple[Any, ...]:
    return size, *numbers, "cross_map", True, (size // 2, (size - 1) // 2), _LAYOUT


@operator(_like_input)
def local_response_norm(x: Tensor, size: int, alpha: float, beta: float, k: float) -> Tensor:
    return _into(_like_input(x), Lrn, {"input": x}, *_response(size, alpha, beta, k))


@operator(_like_input)
def local_response_norm_grad(
    x: Tensor, grad: Tensor, size: int, alpha: float, beta: float, k: float
) -> Tensor:
    inputs = {"input": x, "grad": grad}
    return _into(_like_input(x), LrnGrad, inputs, *_response(size, alpha, beta, k))


def _derivative(function: Operator, by: int, backward: Callable[..., Tensor]) -> None:
    """`backward(grad, x, *other arguments)` is the derivative by the argument at position `by`."""

    def keep(ctx: Any, inputs: Sequence[Any], output: Any) -> None:
        ctx.save_for_backward(inputs[0])
        ctx.others = [None if isinstance(given, Tensor) else given for given in inputs[1:]]

    def gradients(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        result = backward(grad, *ctx.saved_tensors, *ctx.others)
        return tuple(result if n == by else None for n in range(1 + len(ctx.others)))

    function.derive(keep, gradients)


_derivative(max_pool_grad, 1, lambda g, x, _, __, windows: max_pool_grad_grad(x, windows, g))
_derivative(max_pool_grad_grad, 2, lambda g, x, windows, _: max_pool_grad(x, g, None, windows))
_derivative(avg_pool_grad, 0, lambda g, _, shape, last, *rest: avg_pool(g, *rest))
_derivative(local_response_norm, 0, lambda g, x, *rest: local_response_norm_grad(x, g, *rest))


def _keep_winners(ctx: Any, inputs: Sequence[Any], output: Sequence[Tensor]) -> None:
    x, ctx.windows, extra = inputs
    ctx.save_for_backward(x, output[1] if extra == "winners" else None)
    ctx.set_materialize_grads(False)  # or zeros of the winners' size would be made


def _max_pool_backward(ctx: Any, grad: Tensor | None, _: Any) -> tuple[Tensor | None, ...]:
    x, winners = ctx.saved_tensors
    return None if grad is None else max_pool_grad(x, grad, winners, ctx.windows), None, None


def _keep_shape(ctx: Any, inputs: Sequence[Any], output: Tensor) -> None:
    ctx.arguments = inputs[0].shape, _is_channels_last(inputs[0]), *inputs[1:]


def _avg_pool_backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
    return avg_pool_grad(grad, *ctx.arguments), None, None, None


max_pool.derive(_keep_winners, _max_pool_backward)
avg_pool.derive(_keep_shape, _avg_pool_backward)
