"""What a worker does for one block of a result."""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ..runtime.devices import options
from ..runtime.prepared import Describe, run
from ..runtime.steps import Step
from .pieces import Piece

Cuts = Sequence[Sequence[slice]]
"""For each axis, the wanted part of each chunk along it."""


@dataclass(frozen=True)
class Call:
    """An operator's call, without its arrays."""

    describe: Describe
    options: tuple[Any, ...]
    steps: tuple[Step, ...]
    shape: tuple[int, ...]
    kind: str  # "pool", "normalize" or "shrink"

    def computed(self, piece: Piece) -> range:
        """Normalization also computes its halo, which is then cut off."""
        return piece.inputs if self.kind == "normalize" else piece.outputs


@dataclass(frozen=True)
class Task:
    call: Call
    pieces: Sequence[Piece]
    cuts: Sequence[Cuts]  # for the input, and then for each step's operand

    def __call__(self, *chunks: Sequence[Any]) -> list[Any]:
        """All results for the block."""
        call, given = self.call, self.call.options
        x, *operands = map(_assembled, chunks, self.cuts)
        steps = [
            s if s.operand is None else replace(s, operand=operands.pop(0)) for s in call.steps
        ]
        if call.kind == "pool":
            layout = given[0][1] or getattr(given[0][2:] and given[0][2], "layout", None)
            given = ("axes", layout, tuple(p.axis for p in self.pieces if p.axis)), *given[1:]
        with options(threads=1):  # Dask already runs a task on each core
            result = run(call.describe, {"x": x}, given, None, steps)
        if call.kind == "normalize":
            starts = [(p.outputs.start - p.inputs.start, len(p.outputs)) for p in self.pieces]
            return [result[tuple(slice(start, start + length) for start, length in starts)]]
        if isinstance(result, tuple):
            return [result[0], self._in_whole_image(result[1])]
        return result if isinstance(result, list) else [result]

    def _in_whole_image(self, indices: Any) -> Any:
        spatial = [
            (p.inputs, n) for p, n in zip(self.pieces, self.call.shape, strict=True) if p.axis
        ]
        flat, pitch = 0, 1
        for inputs, length in reversed(spatial):
            indices, position = divmod(indices, len(inputs))
            flat, pitch = flat + (position + inputs.start) * pitch, pitch * length
        return flat


def _assembled(chunks: Sequence[Any], cuts: Cuts) -> Any:
    """One array from the wanted parts of some chunks, which come in row-major order."""
    parts = [chunk[cut] for chunk, cut in zip(chunks, itertools.product(*cuts), strict=True)]
    if len(parts) == 1:
        return parts[0]
    for count in map(len, reversed(cuts)):
        parts = [parts[n : n + count] for n in range(0, len(parts), count)]
    return np.block(parts[0])
