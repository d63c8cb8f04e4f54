"""The rule for a GPU. Its limits are where a sweep beside torch 2.11 crossed over, on an H100.

Our kernels are mostly the quicker, but a call of ours takes the host longer. Unless torch's kernel
outlasts that, a program that waits for its host would lose.
"""

from __future__ import annotations

import math

from .call import LONG_STRIDE, SMALL, SUITS_TORCH, Call

# Times are in picoseconds, of which torch takes about one for each read.
WORTH_A_CALL = 1 << 26
_WORTH_TRAINING = 1 << 27  # for both passes of a layer, with autograd's Python
_PER_WRITE = 8
_PER_TAP = 1 << 15  # of a window, since one thread visits them all in turn
_SLOWER = 3  # are its kernels for bins and for volumes

_MANY_BINS = 1 << 14  # which give a GPU enough threads of ours
_STREAMED_STRIDE = 5  # from which torch's means of few channels run at the speed of memory
_LARGE_WINDOW = 512  # taps, from which they no longer do
_UNALIGNED_STRIDE = 7
_LONG_ROW = 32  # of a window, beyond which we gather one lane wide
_MOST_GATHERED = 8  # windows for each input, beyond which float32's atomic additions win


def torchs_time(taps: int, outputs: int, written: int, is_slow: bool) -> int:
    return (taps * (outputs + _PER_TAP) + _PER_WRITE * written) * (_SLOWER if is_slow else 1)


def _time(call: Call, written: int) -> int:
    is_slow = call.pool.is_adaptive or call.pool.rank == 3
    return torchs_time(math.prod(call.sides), call.outputs, written, is_slow)


def forward(call: Call) -> str | None:
    if _time(call, call.outputs) < WORTH_A_CALL:
        return SMALL
    gains = _gains_on_maxima(call) if call.pool.kind == "max" else _gains_on_means(call)
    return None if gains else SUITS_TORCH


def _gains_on_maxima(call: Call) -> bool:
    return call.outputs >= _MANY_BINS if call.has_bins else not _is_unaligned(call)


def _gains_on_means(call: Call) -> bool:
    pool = call.pool
    if call.has_bins:
        is_whole = call.outputs == math.prod(pool.shape[: -pool.rank])
        return is_whole or call.outputs >= _MANY_BINS or (call.is_channels_last and pool.rank < 3)
    if pool.rank == 3:
        return True
    if call.has_many_channels:
        return call.stride <= LONG_STRIDE
    return call.stride < _STREAMED_STRIDE or math.prod(call.sides) >= _LARGE_WINDOW


def backward(call: Call) -> str | None:
    pool, x = call.pool, call.x
    if _time(call, x.numel()) < WORTH_A_CALL:
        return SMALL
    if pool.is_adaptive and pool.kind == "max":  # torch scatters, with copies if channels are last
        gains = call.has_many_channels and pool.rank < 3
    elif pool.is_adaptive:
        gains = call.has_many_channels or not call.is_channels_last
    elif pool.rank == 3:  # torch scatters
        is_deep = pool.kind == "max" and call.reads > _MOST_GATHERED * x.numel()
        gains = not (call.is_coarse or (is_deep and x.itemsize >= 4))
    elif pool.kind == "max" and not call.has_many_channels:
        gains = not (_is_unaligned(call) or (call.stride == 1 and call.sides[-1] > _LONG_ROW))
    else:
        gains = True
    return None if gains else SUITS_TORCH


def training(call: Call) -> str | None:
    """A mean gains more on its gradient than it can lose on the way there."""
    if _time(call, call.outputs) + _time(call, call.x.numel()) < _WORTH_TRAINING:
        return SMALL
    return None if call.pool.kind == "avg" or _gains_on_maxima(call) else SUITS_TORCH


def _is_unaligned(call: Call) -> bool:
    """Our threads then load long stretches of a row, element by element."""
    return call.stride >= _UNALIGNED_STRIDE and call.stride % 2 == 1 and not call.has_many_channels
