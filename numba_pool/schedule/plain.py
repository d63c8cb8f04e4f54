"""Launching a plain kernel, with one work-item for each element of the result."""

from __future__ import annotations

import struct
from collections.abc import Callable

import numpy as np

from ..geometry.params import Pool3DParams
from ..geometry.pooled import Geometry
from ..lang.machine import Buffer, Const
from ..lang.meaning.kinds import NP_FLOAT32
from ..lang.meaning.snapshots import Snapshot
from ..lang.programs import Passed, Passing, Program, Space, row_scalars
from ..runtime.planner import Planner, Request


def params_of(geometry: Geometry) -> Pool3DParams:
    """The dilation is compiled in, so that no kernel tests a range's step for zero."""
    params = Pool3DParams.of(geometry.simplified())
    vars(params)["dilation"] = tuple(map(Const, params.dilation))
    return params


class _OfBuffers(Passing):
    def __init__(self, planner: Planner, arguments: tuple[object, ...], as_bits: bool) -> None:
        self.planner, self.as_bits = planner, as_bits
        self.slots: list[int] = []
        space = Space(1, is_linear=True, is_flat=True, is_padded=bool(planner.tuning.group))
        super().__init__(space, (planner.results[0].size,), arguments)

    def array(self, thing: object) -> Passed | None:
        if not isinstance(thing, Buffer):
            return None
        self.slots.append(thing.pointer.number)
        size = thing.format.storage.itemsize
        if self.as_bits:
            return self.describe((thing.size,), (size,), np.dtype(f"u{size}"))
        kind = NP_FLOAT32 if thing.format.is_half else None
        return self.describe((thing.size,), (size,), self.planner.dtype_of(thing), kind)


def launch(
    planner: Planner, kernel: Callable[..., None], *arguments: object, as_bits: bool = False
) -> None:
    """The kernel gets its index, the planner's inputs and result, and then the arguments."""
    buffers, device = (*planner.inputs, *planner.results), planner.device
    passing, snapshot = _OfBuffers(planner, (*buffers, *arguments), as_bits), Snapshot([kernel])
    snapshot.seal()
    signature = Program(snapshot, checks_indices=False, lanes=1).signature(device.target, passing)
    items, traffic = passing.units, 8 * sum(b.size * b.format.storage.itemsize for b in buffers)
    scalars = struct.pack("<3q", 0, items, 1) + passing.packed(signature) + row_scalars(1)
    planner.requests.append(Request(signature, passing.slots, scalars, items, traffic, (items,)))
