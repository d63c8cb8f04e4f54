"""Global pooling of images that are too large for one task."""

from __future__ import annotations

import math
from typing import Any

import dask.array as da
import numpy as np

from ..ops.avg_pool import describe_avg
from ..ops.max_pool import describe_max
from ..runtime.devices import options
from ..runtime.prepared import run
from .tasks import Call


def in_stages(call: Call, x: Any, axes: tuple[int, ...], dtype: np.dtype) -> Any:
    """The result, or None if it must come from a single kernel."""
    is_global = call.kind == "pool" and call.options[0][0] == "global"
    if not is_global or call.steps or any(call.options[1:]):
        return None
    if call.describe is describe_max:

        def highest(chunk: Any, axis: Any, keepdims: bool) -> Any:
            with options(threads=1):
                return run(describe_max, {"x": chunk}, call.options)

        filled = x.rechunk([tuple(n for n in chunks if n) or (0,) for chunks in x.chunks])
        return da.reduction(filled, highest, highest, axes, True, dtype, meta=x._meta.astype(dtype))
    if dtype.kind in "iu":
        total, count = x.sum(axes, np.int64, True), math.prod(x.shape[axis] for axis in axes)
        return (np.sign(total) * ((2 * abs(total) + count) // (2 * count))).astype(dtype)
    if dtype == np.float64:  # nothing wider keeps its sums from overflowing
        return None
    wide = x.astype(np.float64)
    if call.describe is describe_avg:
        return wide.mean(axes, keepdims=True).astype(dtype)
    return np.sqrt((wide * wide).mean(axes, keepdims=True)).astype(dtype)
