"""The plain kernels' sums, which stay accurate at any length and do not overflow on the way."""

from __future__ import annotations

import math

import numpy as np
from numba.extending import register_jitable

Sum = tuple[float, float, float]  # the total, what it has rounded off, and the scale of both

NO_TERMS: Sum = np.float32(0), np.float32(0), np.float32(1)  # type: ignore[assignment]
_SHRINK = np.float32(2.0**-64)  # a power of two, so that scaling does not round


@register_jitable
def plus(total: float, excess: float, scale: float, term: float) -> Sum:
    """One step of Kahan's sum, which stands at `total / scale`.

    No tuple is kept across a branch: under numba-dpex, Intel's CPU driver crashes on that.
    """
    is_large = (scale == 1) & math.isinf((abs(total) + abs(term)) * 2)
    factor = _SHRINK if is_large else np.float32(1)
    total, excess, scale = total * factor, excess * factor, scale * factor  # type: ignore[assignment]
    step = term * scale - excess
    if abs(total + step) < math.inf:
        excess = (total + step - total) - step
    return total + step, excess, scale
