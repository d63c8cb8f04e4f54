"""Which calls torch finishes sooner. It follows from shapes, strides and types, never from timing.

Each rule gives the reason why torch should get a call, or None.
"""

from __future__ import annotations

import math
from collections.abc import Sequence

from torch import Tensor

from . import cpu, gpu
from .call import SMALL, SUITS_TORCH, Call

__all__ = ["SMALL", "SUITS_TORCH", "Call", "backward", "forward", "is_tiny", "training"]


def forward(call: Call) -> str | None:
    if call.pool.is_plain_mean:
        return SUITS_TORCH
    return gpu.forward(call) if call.x.is_cuda else cpu.forward(call)


def backward(call: Call) -> str | None:
    """For a gradient by itself. That of a maximum comes with torch's indices."""
    return gpu.backward(call) if call.x.is_cuda else cpu.backward(call)


def training(call: Call) -> str | None:
    """For both passes, as a layer takes them."""
    if call.pool.is_plain_mean:
        return SUITS_TORCH
    return gpu.training(call) if call.x.is_cuda else cpu.training(call)


def is_tiny(
    is_gradient: bool, x: Tensor, window: Sequence[int], stride: Sequence[int] = (), *_: object
) -> bool:
    """A rough test for `SMALL` on torch's own arguments, which is quicker than a look-up."""
    taps, size = math.prod(window), x.numel()
    outputs = size // (math.prod(stride or window) or 1)
    if not x.is_cuda:
        return outputs * taps < cpu.FEWEST_READS
    written = size if is_gradient else outputs
    return gpu.torchs_time(taps, outputs, written, len(window) == 3) < gpu.WORTH_A_CALL
