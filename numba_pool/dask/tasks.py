"""What a worker does for one block of a result."""

from __future__ import annotations

import itertools
import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import dask
import numpy as np

from ..checks import ArrayLike, Shape
from ..geometry.axes import Axis
from ..geometry.layout import Layout
from ..ops.lrn import Lrn
from ..ops.windows import Placed, Pooling, Windows
from ..runtime.calls import run
from ..runtime.devices import options
from ..runtime.operation import Operator
from ..runtime.steps import Step
from .pieces import Piece

_MOST_CHUNKS = 32  # that one task may hold

Cuts = Sequence[Sequence[slice]]
"""For each axis, the wanted part of each chunk along it."""


@dataclass(frozen=True)
class Call:
    """An operator's call, without its arrays."""

    operator: Operator
    steps: tuple[Step, ...]
    shape: tuple[int, ...]

    def computed(self, piece: Piece) -> range:
        """Normalization also computes its halo, which is then cut off."""
        return piece.inputs if isinstance(self.operator, Lrn) else piece.outputs


@dataclass
class _OfPiece(Windows):
    """The windows of a whole array, as one block of it sees them."""

    axes: tuple[Axis, ...]

    def on(self, name: str, shape: Shape) -> Placed:
        return Placed(Layout.of(name, shape, self.layout), self.axes)


@dataclass(frozen=True)
class Task:
    call: Call
    pieces: Sequence[Piece]
    cuts: Sequence[Cuts]  # for the input, and then for each step's operand

    def __call__(self, *chunks: Sequence[ArrayLike]) -> list[ArrayLike]:
        """All results for the block."""
        call, operator = self.call, self.call.operator
        x, *operands = map(assembled, chunks, self.cuts)
        steps = [
            s if s.operand is None else replace(s, operand=operands.pop(0)) for s in call.steps
        ]
        if isinstance(operator, Pooling):
            is_first = operator.windows.on("x", call.shape).layout.channels_first
            layout = "channels_first" if is_first else "channels_last"
            axes = tuple(piece.axis for piece in self.pieces if piece.axis)
            operator = replace(operator, windows=_OfPiece(layout, axes))
        with options(threads=1):  # Dask already runs a task on each core
            result = run(operator, {"x": x}, then=steps)
        if isinstance(operator, Lrn):
            starts = [(p.outputs.start - p.inputs.start, len(p.outputs)) for p in self.pieces]
            return [result[tuple(slice(start, start + length) for start, length in starts)]]
        if isinstance(result, tuple):
            return [result[0], self._in_whole_image(result[1])]
        return [result]

    def _in_whole_image(self, indices: ArrayLike) -> ArrayLike:
        spatial = [
            (p.inputs, n) for p, n in zip(self.pieces, self.call.shape, strict=True) if p.axis
        ]
        flat, pitch = 0, 1
        for inputs, length in reversed(spatial):
            indices, position = divmod(indices, len(inputs))
            flat, pitch = flat + (position + inputs.start) * pitch, pitch * length
        return flat


def assembled(chunks: Sequence[ArrayLike], cuts: Cuts) -> ArrayLike:
    """One array from the wanted parts of some chunks, which come in row-major order."""
    pairs = zip(map(unmasked, chunks), itertools.product(*cuts), strict=True)
    parts = [chunk[cut] for chunk, cut in pairs]
    for axis, count in reversed(list(enumerate(map(len, cuts)))):
        if count > 1:  # unlike np.block, this passes the work to the chunks' own library
            parts = [
                np.concatenate(parts[n : n + count], axis) for n in range(0, len(parts), count)
            ]
    return parts[0]


def unmasked(chunk: ArrayLike) -> ArrayLike:
    """A Dask array's `meta` need not tell that its chunks are masked."""
    if isinstance(chunk, np.ma.MaskedArray):
        raise TypeError("a chunk is a masked array, whose mask would be lost: use filled() first")
    return chunk


def usual_bytes(x: ArrayLike) -> int:
    """Of a chunk, or Dask's `array.chunk-size` if that is more."""
    usual = dask.utils.parse_bytes(dask.config.get("array.chunk-size"))
    return int(max(usual, x.itemsize * math.prod(x.chunksize)))


def check_held(held: int, x: ArrayLike, name: str) -> None:
    if held > _MOST_CHUNKS * usual_bytes(x):
        raise ValueError(
            f"the windows of one task span {held} bytes of {name}, which is more than "
            f"{_MOST_CHUNKS} chunks of {usual_bytes(x)} bytes: pool in several steps, "
            "or raise Dask's array.chunk-size"
        )
