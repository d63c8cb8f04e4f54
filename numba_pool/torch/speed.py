"""Which calls torch finishes sooner. It follows from shapes, strides and types, never from timing.

The CPU's limits are where a sweep beside torch 2.13 crossed over. The GPU's are where torch's
kernel, at 2 ps for each tap on an H200, starts to outlast the host time that our call adds.
"""

from __future__ import annotations

import math
from dataclasses import dataclass

import torch
from torch import Tensor

from . import results
from .pools import Pool

SMALL, SUITS_TORCH = "too small", "torch is quicker at such windows"

# The fewest reads, or taps of all windows together, that are worth a call of ours.
_AGAINST_SCALARS, _AGAINST_VECTORS = 1 << 16, 1 << 21  # torch's two kinds of CPU kernel
_ON_A_GPU = 1 << 23
_ON_A_GPU_IN_A_LAYER = 1 << 26  # which costs nothing if it leaves the call to torch
_LONG_GPU_WINDOW = 1024  # taps. A thread of torch's visits them one by one
_MOST_GATHERED = 27  # windows for each input, beyond which a scatter wins on a GPU too

_MANY_CHANNELS = 16
_LONG_STRIDE = 8
_LONG_ROW = 10  # of a window, from which it is read as vectors
_WIDE_IMAGE = 24  # columns, from which a sliding window gains
_LARGE_GRADIENT = 1 << 20  # elements


@dataclass(frozen=True)
class Call:
    pool: Pool
    x: Tensor
    needs_winners: bool = False
    is_layer: bool = False

    @property
    def sides(self) -> list[int]:
        """Of a window. A bin's are rounded up."""
        pool = self.pool
        if not pool.is_adaptive:
            return list(pool.windows[::5])
        outs = results.bins(pool.shape, pool.windows)
        return [-(-n // m) for n, m in zip(pool.shape[-pool.rank :], outs, strict=True)]

    @property
    def reads(self) -> int:
        return math.prod([*results.pooled_shape(self.pool.shape, self.pool.windows), *self.sides])

    @property
    def has_bins(self) -> bool:
        return results.follows_sizes(self.pool.shape, self.pool.windows)

    @property
    def is_coarse(self) -> bool:
        """Each window is a long run of memory, which even a plain loop streams through."""
        return self.has_bins or self.pool.windows[-4] >= _LONG_STRIDE

    @property
    def is_channels_last(self) -> bool:
        return results.is_channels_last(self.x, self.pool.windows) and self.pool.shape[1] > 1

    @property
    def has_many_channels(self) -> bool:
        return self.is_channels_last and self.pool.shape[1] >= _MANY_CHANNELS

    @property
    def torch_has_vectors(self) -> bool:
        pool = self.pool
        return self.has_many_channels and (pool.rank < 3 or pool.name == "max_pool3d")


def forward(call: Call) -> str | None:
    """The reason why torch should get a forward pass, or None."""
    pool = call.pool
    if pool.is_plain_mean:
        return SUITS_TORCH
    if _is_small(call):
        return SMALL
    if call.x.is_cuda:
        return None
    if pool.name == "max_pool1d" and not call.needs_winners:
        gains = call.sides[-1] >= _LONG_ROW  # torch has a kernel of its own for this
    elif call.torch_has_vectors:
        is_wide = pool.shape[-1] >= _WIDE_IMAGE and call.x.dtype == torch.float32
        gains = not call.is_coarse and (pool.kind == "max" or is_wide)
    elif call.is_coarse and not call.has_many_channels:
        gains = call.sides[-1] >= _LONG_ROW if pool.kind == "avg" else not call.needs_winners
    else:
        gains = True
    return None if gains else SUITS_TORCH


def backward(call: Call) -> str | None:
    """The same for a gradient by itself. That of a maximum comes with torch's indices."""
    pool, x = call.pool, call.x
    if _is_small(call):
        return SMALL
    if x.is_cuda:
        is_wide_max = pool.kind == "max" and call.reads > _MOST_GATHERED * x.numel()
        gains = not is_wide_max and (call.has_many_channels or not pool.is_adaptive)
    elif call.is_coarse:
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
    """The same for both passes, as a layer takes them."""
    if call.x.is_cuda:
        return forward(call)
    if _is_small(call, 2):
        return SMALL
    return forward(call) or (SUITS_TORCH if call.is_coarse else None)


def _is_small(call: Call, times: int = 1) -> bool:
    if not call.x.is_cuda:
        least = _AGAINST_VECTORS if call.torch_has_vectors else _AGAINST_SCALARS
        return call.reads < times * least
    least = _ON_A_GPU_IN_A_LAYER if call.is_layer else _ON_A_GPU
    return call.reads < least and math.prod(call.sides) < _LONG_GPU_WINDOW
