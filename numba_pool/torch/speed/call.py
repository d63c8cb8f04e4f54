"""What the rules of speed look at in a call."""

from __future__ import annotations

import math
from dataclasses import dataclass

from torch import Tensor

from .. import results
from ..pools import Pool

SMALL, SUITS_TORCH = "too small", "torch is quicker at such windows"

LONG_STRIDE = 8
_MANY_CHANNELS = 16


@dataclass(frozen=True)
class Call:
    pool: Pool
    x: Tensor
    needs_winners: bool = False

    @property
    def sides(self) -> list[int]:
        """Of a window. A bin's are rounded up."""
        pool = self.pool
        if not pool.is_adaptive:
            return list(pool.windows[::5])
        outs = results.bins(pool.shape, pool.windows)
        return [-(-n // m) for n, m in zip(pool.shape[-pool.rank :], outs, strict=True)]

    @property
    def stride(self) -> int:
        """Of regular windows, along the last axis."""
        return self.pool.windows[-4]

    @property
    def outputs(self) -> int:
        return math.prod(results.pooled_shape(self.pool.shape, self.pool.windows))

    @property
    def reads(self) -> int:
        return self.outputs * math.prod(self.sides)

    @property
    def has_bins(self) -> bool:
        return results.follows_sizes(self.pool.shape, self.pool.windows)

    @property
    def is_coarse(self) -> bool:
        """Each window is a long run of memory, which even a plain loop streams through."""
        return self.has_bins or self.stride >= LONG_STRIDE

    @property
    def is_channels_last(self) -> bool:
        return results.is_channels_last(self.x, self.pool.windows) and self.pool.shape[1] > 1

    @property
    def has_many_channels(self) -> bool:
        return self.is_channels_last and self.pool.shape[1] >= _MANY_CHANNELS
