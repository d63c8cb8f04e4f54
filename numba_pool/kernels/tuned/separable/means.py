"""The gradient of a wide mean: a sum over the windows that cover each input."""

from __future__ import annotations

from ....lang.machine import Buffer, Value, kernel
from ..windows.reductions import Divisor
from ..windows.tiling import Tap
from .cells import Parts
from .lines import JointReduction, Lines


@kernel
def spread_means(item: Value, grad: Buffer, dx: Buffer, lines: Lines, divisor: Divisor) -> None:
    real = grad.format.real

    def share(window: Tap) -> Parts:
        return (grad.unmasked(window) * divisor.reciprocal_at(window.position, real),)

    joint = JointReduction(share, lambda a, b: (a[0] + b[0],), (0,), (real,))
    for place, (total,) in lines.reduce_jointly(item, joint):
        dx[place] = total
