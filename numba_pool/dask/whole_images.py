"""Global pooling of images that are too large for one task."""

from __future__ import annotations

import math

import dask.array as da
import numpy as np

from ..checks import ArrayLike
from ..ops.adaptive import Global
from ..ops.avg_pool import AvgPool
from ..ops.lp_pool import L2Pool
from ..ops.max_pool import MaxPool
from ..runtime.calls import run
from ..runtime.devices import options
from .tasks import Call, unmasked


def in_stages(call: Call, x: ArrayLike, axes: tuple[int, ...], dtype: np.dtype) -> ArrayLike:
    """The result, or None if it must come from a single kernel."""
    operator = call.operator
    if not isinstance(operator, (MaxPool, AvgPool, L2Pool)) or call.steps or operator.quant:
        return None
    if not isinstance(operator.windows, Global):
        return None
    x = x.map_blocks(unmasked, meta=x._meta)
    if isinstance(operator, MaxPool):

        def highest(chunk: ArrayLike, axis: object, keepdims: bool) -> ArrayLike:
            with options(threads=1):
                return run(operator, {"x": chunk})

        filled = x.rechunk([tuple(n for n in chunks if n) or (0,) for chunks in x.chunks])
        return da.reduction(filled, highest, highest, axes, True, dtype, meta=x._meta.astype(dtype))
    if dtype.kind in "iu":
        total, count = x.sum(axes, np.int64, True), math.prod(x.shape[axis] for axis in axes)
        return (np.sign(total) * ((2 * abs(total) + count) // (2 * count))).astype(dtype)
    if dtype == np.float64:  # nothing wider keeps its sums from overflowing
        return None
    wide = x.astype(np.float64)
    if isinstance(operator, AvgPool):
        return wide.mean(axes, keepdims=True).astype(dtype)
    return np.sqrt((wide * wide).mean(axes, keepdims=True)).astype(dtype)
