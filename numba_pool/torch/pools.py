"""A pool as torch sees it, and the core operators that run it.

Tensors are channels-first in shape, and may lack the batch axis. `windows` is a flat list: each
axis's output size for an adaptive pool, and otherwise its window, stride, padding, dilation and
ceil mode.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from ..ops.adaptive import AnySize
from ..ops.avg_pool import AvgPool, AvgPoolGrad
from ..ops.max_pool import MaxPool
from ..ops.max_pool_grad import MaxPoolGradFromWinners, MaxPoolGradGrad, MaxPoolWithWinners
from ..ops.windows import Regular, Windows
from ..runtime.operation import Operator
from . import results
from .launching import Work

LAYOUT = "channels_first"


@dataclass(frozen=True)
class Pool:
    """Its methods take the places of their tensors among a call's arguments."""

    kind: str  # "max" or "avg"
    shape: Sequence[int]  # of the input
    windows: Sequence[int]
    include_pad: bool = False
    override: int | None = None

    @property
    def rank(self) -> int:
        return results.rank_of(self.windows)

    @property
    def is_adaptive(self) -> bool:
        return results.is_adaptive(self.windows)

    @property
    def is_plain_mean(self) -> bool:
        """Whether torch runs it as `mean`, and not as a pool."""
        return self.kind == "avg" and self.is_adaptive and set(self.windows) == {1}

    @property
    def name(self) -> str:
        return f"{'adaptive_' * self.is_adaptive}{self.kind}_pool{self.rank}d"

    @property
    def batched_shape(self) -> tuple[int, ...]:
        return (1, *self.shape)[-2 - self.rank :]

    def placed(self) -> Windows:
        windows = self.windows
        if results.follows_sizes(self.shape, windows):
            return AnySize(LAYOUT, results.pooled_shape(self.shape, windows)[-self.rank :])
        window, stride, padding, dilation = (windows[n::5] for n in range(4))
        return Regular(LAYOUT, window, stride, padding, dilation, ceil_mode=bool(windows[4]))

    def forward(self, x: int, extra: str = "") -> Work:
        """`extra` names a second result: "indices", or "winners" for the gradient."""
        operator: Operator
        if self.kind == "avg":
            operator = AvgPool(self.placed(), self.include_pad, self.override)
        elif extra == "winners":
            dtype = "u1" if results.has_few_taps(self.shape, self.windows) else "i8"
            operator = MaxPoolWithWinners(self.placed(), dtype, last_nan=True)
        else:
            operator = MaxPool(self.placed(), bool(extra), last_nan=True)
        return self._work("", operator, input=x)

    def mean_backward(self, grad: int) -> Work:
        operator = AvgPoolGrad(self.placed(), self.batched_shape, self.include_pad, self.override)
        return self._work("_backward", operator, grad=grad)

    def max_backward(self, grad: int, winners: int, are_indices: bool = False) -> Work:
        operator = MaxPoolGradFromWinners(self.placed(), self.batched_shape, are_indices)
        return self._work("_backward", operator, grad=grad, winners=winners)

    def at_maxima(self, x: int, taken: int) -> Work:
        operator = MaxPoolGradGrad(self.placed(), last_nan=True)
        return self._work("_double_backward", operator, input=x, grad_grad=taken)

    def _work(self, suffix: str, operator: Operator, **inputs: int) -> Work:
        return Work(self.name + suffix, operator, inputs, len(self.shape) == self.rank + 1)
