"""The plain kernels' sums, which stay accurate at any length and do not overflow on the way."""

from __future__ import annotations

import math

import numpy as np
from numba.extending import register_jitable

Sum = tuple[float, float, float]  # the total, what it has rounded off, and the scale of both

NO_TERMS: Sum = np.float32(0), np.float32(0), np.float32(1)  # type: ignore[assignment]
_SHRINK = np.float32(2.0**-64)  # a power of two, so that scaling does not round


@register_jitable
def plus(running: Sum, term: float) -> Sum:
    """One step of Kahan's sum."""
    total, excess, scale = running
    if scale == 1 and math.isinf((abs(total) + abs(term)) * 2):
        total, excess, scale = total * _SHRINK, excess * _SHRINK, _SHRINK  # type: ignore[assignment]
    step = term * scale - excess
    if abs(total + step) < math.inf:
        excess = (total + step - total) - step
    return total + step, excess, scale


@register_jitable
def divided(running: Sum, count: int) -> float:
    total, _, scale = running
    return total / count / scale
