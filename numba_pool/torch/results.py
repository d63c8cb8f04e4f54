"""Allocating results, with the shapes and strides that torch gives its own.

Strides are part of a result: they decide whether the caller's next `view` works. `windows` is
described in pools.py. All arithmetic here is such that symbolic sizes can follow it.
"""

import math
from collections.abc import Sequence

import torch
from torch import Tensor

SAME_SIZE = -1
"""As an adaptive pool's output size: that of the input, whatever it is when the pool runs."""


def is_adaptive(windows: Sequence[int]) -> bool:
    return len(windows) < 5


def rank_of(windows: Sequence[int]) -> int:
    return len(windows) // 5 or len(windows)


def bins(shape: Sequence[int], windows: Sequence[int]) -> list[int]:
    """An adaptive pool's output sizes."""
    return [
        shape[n] if size == SAME_SIZE else size for n, size in enumerate(windows, -len(windows))
    ]


def pooled_shape(sizes: Sequence[int], windows: Sequence[int]) -> list[int]:
    """Impossible windows are refused later."""
    rank, shape = rank_of(windows), [*sizes]
    if is_adaptive(windows):
        return shape[:-rank] + bins(shape, windows)
    for n in range(rank):
        size = shape[n - rank]
        window, stride, padding, dilation, ceil_mode = windows[5 * n : 5 * n + 5]
        room = size + 2 * padding - dilation * (window - 1) - 1
        last = min(room + stride - 1, size + padding - 1) if ceil_mode else room
        shape[n - rank] = max(last // stride + 1, 0)
    return shape


def follows_sizes(shape: Sequence[int], windows: Sequence[int]) -> bool:
    """Whether the windows are bins, or take whole axes as in `max_pool1d(x, x.shape[-1])`."""
    if is_adaptive(windows):
        return True
    for n, size in enumerate(shape[-rank_of(windows) :]):
        window, stride, padding, dilation = windows[5 * n : 5 * n + 4]
        is_whole = window == size and dilation == 1
        if padding != 0 or not (is_whole or (window == 1 and stride == 1)):
            return False
    return True


def has_few_taps(shape: Sequence[int], windows: Sequence[int]) -> bool:
    """Whether a byte tells a window's winner."""
    return not follows_sizes(shape, windows) and math.prod(windows[::5]) <= 256


def is_channels_last(x: Tensor, windows: Sequence[int]) -> bool:
    """torch's `suggest_memory_format`: strides must grow from C, through W, H and D, to N."""
    shape, strides = x.shape, x.stride()
    if len(shape) != rank_of(windows) + 2 or not 0 < strides[1] <= strides[-1] or 0 in shape:
        return False
    covered = 0
    for axis in (1, *range(len(shape) - 1, 1, -1)):
        if strides[axis] < covered:
            return False
        covered = strides[axis] * shape[axis]
    return bool(strides[0] >= covered and covered != strides[1])


def empty(like: Tensor, shape: Sequence[int], channels_last: bool) -> Tensor:
    if not channels_last:
        return like.new_empty(shape)
    return _empty_in_order(like, shape, [0, *range(2, len(shape)), 1])


def _empty_in_order(like: Tensor, shape: Sequence[int], order: list[int]) -> Tensor:
    return torch.empty_permuted(shape, order, dtype=like.dtype, device=like.device)


def maxima(x: Tensor, windows: Sequence[int], extra: str) -> tuple[Tensor, Tensor]:
    shape = pooled_shape(x.shape, windows)
    has_own_kernel = len(windows) == 5 and x.is_cpu and not extra  # in torch, for max_pool1d
    y = x.new_empty(shape) if has_own_kernel else _empty_for_max(x, windows, shape)
    if not extra:
        return y, x.new_empty((x.shape[0], 0), dtype=torch.uint8)
    is_byte = extra == "winners" and has_few_taps(x.shape, windows)
    dtype = torch.uint8 if is_byte else torch.int64
    return y, y.new_empty_strided(y.shape, y.stride(), dtype=dtype)


def _empty_for_max(x: Tensor, windows: Sequence[int], shape: Sequence[int]) -> Tensor:
    rank = rank_of(windows)
    if is_adaptive(windows):
        return empty(x, shape, rank < 3 and is_channels_last(x, windows))
    if rank == 3 and x.dim() == 4:  # the one unbatched pool that keeps channels last
        is_last = not x.is_contiguous() and x.movedim(0, -1).is_contiguous()
        return _empty_in_order(x, shape, [1, 2, 3, 0] if is_last else [0, 1, 2, 3])
    return empty(x, shape, is_channels_last(x, windows))


def keeps_channels_last(x: Tensor, windows: Sequence[int]) -> bool:
    """Of a mean and its gradient. In three dimensions, only torch's global mean does."""
    is_global = is_adaptive(windows) and bins(x.shape, windows) == [1, 1, 1]
    return (rank_of(windows) < 3 or is_global) and is_channels_last(x, windows)


def means(x: Tensor, windows: Sequence[int], *_: object) -> Tensor:
    return empty(x, pooled_shape(x.shape, windows), keeps_channels_last(x, windows))


def pooled(x: Tensor, windows: Sequence[int], *_: object) -> Tensor:
    return empty(x, pooled_shape(x.shape, windows), is_channels_last(x, windows))


def max_grad(x: Tensor, grad: Tensor, winners: Tensor, windows: Sequence[int]) -> Tensor:
    return _empty_for_max(x, windows, x.shape)


def mean_grad(grad: Tensor, shape: Sequence[int], channels_last: bool, *_: object) -> Tensor:
    return empty(grad, (grad.shape[0], *shape), channels_last)


def normalized(x: Tensor, *_: object) -> Tensor:
    """torch ends with `x / divisor`, and its divisor is contiguous."""
    if x.is_contiguous():
        return x.new_empty(x.shape)
    dense = [math.prod(x.shape[axis + 1 :]) for axis in range(x.dim())]
    return _empty_in_order(x, x.shape, _elementwise_order(x.shape, x.stride(), dense))


def _elementwise_order(shape: Sequence[int], *operands: Sequence[int]) -> list[int]:
    """How torch lays out an elementwise result, from its operands' strides. Slowest axis first."""

    def is_slower(axis: int, other: int) -> bool | None:
        for strides in operands:
            if strides[axis] != 0 and strides[other] != 0:
                if strides[axis] != strides[other]:
                    return bool(strides[axis] > strides[other])
                if shape[axis] > shape[other]:
                    return True
        return None

    # The comparison is not transitive, so only torch's own insertion sort gives torch's answer.
    order = list(reversed(range(len(shape))))
    for place in range(1, len(order)):
        for earlier in reversed(range(place)):
            verdict = is_slower(order[earlier], order[place])
            if verdict:
                order[earlier], order[place], place = order[place], order[earlier], earlier
            elif verdict is not None:
                break
    return order[::-1]
