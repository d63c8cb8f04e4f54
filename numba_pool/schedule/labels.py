"""Finding each block's commonest label: by pairs, by a pass for each label, or by hashing."""

from __future__ import annotations

import copy
import math
import os

import numpy as np

from ..geometry.pooled import Geometry
from ..kernels.tuned import labels
from ..kernels.tuned.gaps import Gaps
from ..lang.machine import Buffer, Const, clamp
from ..runtime.planner import Planner, Tuning
from . import work_items
from .stages import reads_of

_FEW_LABELS = 16  # in a block, up to which all pairs are compared
_PASSES_PER_LANE = 1.5  # that cost as much as hashing
_FEWEST_LANES, _WARP = 4, 32  # a pass with fewer in use, of many, costs as much already
_LARGEST_TABLE = 1 << 22
_TABLE_BYTES = 64 << 20
_GPU_TABLES = 1 << 16


def find_modes(planner: Planner, geometry: Geometry, x: Buffer, y: Buffer, gaps: Gaps) -> None:
    """`y` has the format of `x`, and no steps."""
    (pool, items), reads = work_items.over_windows(planner, geometry, x), 4 * reads_of(geometry)
    if geometry.taps <= _FEW_LABELS and isinstance(pool.axes[0].window, Const):
        return planner.launch(labels.mode_of_few, items, x, y, pool, gaps, reads=reads)
    voxels = math.prod(axis.most_terms for axis in geometry.axes)
    count_type, is_open = np.dtype("i4" if voxels < 1 << 31 else "i8"), None
    lanes = _WARP if planner.profile.has_warps else y.size // items
    if lanes >= _FEWEST_LANES or pool.width == 1:
        is_open = planner.scratch(y.size, "?")
        most_passes = math.inf if planner.is_plain else _PASSES_PER_LANE * max(lanes, _FEWEST_LANES)
        arguments = x, y, is_open, pool, gaps, count_type, np.float32(most_passes)
        planner.launch(labels.mode_by_passes, items, *arguments, reads=reads)
    if planner.is_plain:  # each work-item has finished its own block
        return

    distinct = min(voxels, 1 << 8 * x.format.storage.itemsize)
    size = clamp(1 << (4 * distinct - 1).bit_length(), labels.CLEARED_AT_ONCE, _LARGEST_TABLE)
    wished = _GPU_TABLES if planner.profile.has_warps else 4 * (os.cpu_count() or 1)
    fitting = _TABLE_BYTES // (size * (x.format.storage.itemsize + count_type.itemsize))
    count = clamp(fitting, 1, min(wished, y.size))
    keys, counts = (planner.scratch(count * size, it) for it in (x.format.storage, count_type))
    tables = labels.Tables(keys, counts, size.bit_length() - 1)
    single = copy.copy(planner)
    single.specializes, single.tuning, single.choices = False, Tuning(lanes=1), []
    blocks = work_items.over_windows(single, geometry, x)[:1]
    run = -(-y.size // count)
    planner.launch(
        labels.mode_by_hashing, count, x, y, is_open, blocks, gaps, tables, run, reads=reads
    )
