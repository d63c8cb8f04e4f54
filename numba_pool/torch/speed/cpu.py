"""The rule for a CPU. Its limits are where a sweep beside torch 2.13 crossed over."""

from __future__ import annotations

import torch

from .call import SMALL, SUITS_TORCH, Call

# The taps of all windows together that are worth a call of ours, and where torch has vector code.
FEWEST_READS, _AGAINST_VECTORS = 1 << 16, 1 << 21

_LONG_ROW = 10  # of a window, from which it is read as vectors
_MIDDLING_ROW = 5  # from which torch's vectors find a maximum's place as soon as we do
_DEEP_OVERLAP = 100  # windows for each input, from which we are ahead again
_WIDE_IMAGE = 24  # columns, from which a sliding window gains
_LARGE_GRADIENT = 1 << 20  # elements


def forward(call: Call) -> str | None:
    pool = call.pool
    if _is_small(call):
        return SMALL
    if pool.name == "max_pool1d" and not call.needs_winners:
        gains = call.sides[-1] >= _LONG_ROW  # torch has a kernel of its own for this
    elif _torch_has_vectors(call):
        is_wide = pool.shape[-1] >= _WIDE_IMAGE and call.x.dtype == torch.float32
        is_level = pool.kind == "max" and call.needs_winners and _is_middling(call)
        gains = not (call.is_coarse or is_level) and (pool.kind == "max" or is_wide)
    elif call.is_coarse and not call.has_many_channels:
        gains = call.sides[-1] >= _LONG_ROW if pool.kind == "avg" else not call.needs_winners
    else:
        gains = True
    return None if gains else SUITS_TORCH


def backward(call: Call) -> str | None:
    pool, x = call.pool, call.x
    if _is_small(call):
        return SMALL
    if call.is_coarse:
        gains = False
    elif pool.kind == "avg":
        gains = True
    elif x.numel() < _LARGE_GRADIENT:
        return SMALL
    elif call.is_channels_last:  # torch adds once for each window, and we gather for each tap
        gains = call.has_many_channels and call.reads < 3 * x.numel() and x.dtype == torch.float32
    else:
        gains = call.reads > 1.5 * x.numel() and x.itemsize >= 4  # we scatter too
    return None if gains else SUITS_TORCH


def training(call: Call) -> str | None:
    if _is_small(call, 2):
        return SMALL
    return SUITS_TORCH if call.is_coarse else forward(call)


def _is_middling(call: Call) -> bool:
    is_wide = call.pool.rank > 1 and min(call.sides[-2:]) >= _MIDDLING_ROW
    return is_wide and call.reads < _DEEP_OVERLAP * call.x.numel()


def _is_small(call: Call, times: int = 1) -> bool:
    return call.reads < times * (_AGAINST_VECTORS if _torch_has_vectors(call) else FEWEST_READS)


def _torch_has_vectors(call: Call) -> bool:
    return call.has_many_channels and (call.pool.rank < 3 or call.pool.name == "max_pool3d")
