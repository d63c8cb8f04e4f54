"""Filters on Dask arrays: each block is filtered with its halo, which is then cut off."""

from __future__ import annotations

import dask.array as da
import numpy as np

from ..checks import ArrayLike
from ..ops.filters import Filter
from ..runtime.calls import run
from ..runtime.devices import options
from .tasks import unmasked


def filtered(operator: Filter, x: da.Array, dtype: np.dtype) -> da.Array:
    depth, boundary, chunks = {}, {}, x.chunks
    for n, line in enumerate(operator.lines(x.shape)):
        halo = max(line.before, line.after)
        if halo >= line.size:  # every window may hold all of the axis
            x = x.rechunk({n: -1})
        depth[n] = halo if x.numblocks[n] > 1 else 0
        boundary[n] = "periodic" if line.mode == "wrap" else "none"
    meta = x._meta.astype(dtype)
    result = da.map_overlap(_block, x, depth=depth, boundary=boundary, meta=meta, operator=operator)
    return result.rechunk(chunks)  # those that were shorter than the halo have been merged


def _block(block: ArrayLike, operator: Filter) -> ArrayLike:
    with options(threads=1):  # Dask already runs a task on each core
        return run(operator, {"input": unmasked(block)})
