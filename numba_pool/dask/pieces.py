"""Cutting one axis of an operator into pieces that can be computed apart."""

from __future__ import annotations

import bisect
import itertools
from collections.abc import Sequence
from dataclasses import dataclass, replace

from ..geometry.pooled import AdaptiveAxis, Axis


@dataclass(frozen=True)
class Piece:
    inputs: range
    outputs: range
    axis: Axis | None = None  # the windows as the piece sees them, if the axis has any


def ranges(chunks: Sequence[int]) -> list[range]:
    return [range(*ends) for ends in itertools.pairwise(itertools.accumulate(chunks, initial=0))]


def pieces(chunks: Sequence[int], axis: Axis | None) -> list[Piece]:
    """Pooled axes get equal pieces, as Zarr needs them, each reading about one chunk's length."""
    if axis is None or axis.size == 0:
        return [Piece(part, part, axis) for part in [r for r in ranges(chunks) if r] or [range(0)]]
    if isinstance(axis, AdaptiveAxis):  # a part of these bins is not a set of such bins
        return [Piece(range(axis.size), range(axis.out), axis)]
    step = max(max(chunks) // axis.stride, 1)
    return [_piece(axis, range(o, min(o + step, axis.out))) for o in range(0, axis.out, step)]


def _piece(axis: Axis, outputs: range) -> Piece:
    """Only the array's own ends are padded. Elsewhere, the inputs include a halo."""
    start, stop = axis.origin(outputs.start), axis.origin(outputs[-1]) + axis.span
    inputs = range(max(start, 0), min(stop, axis.size))
    before, after = inputs.start - start, min(stop - inputs.stop, axis.after)
    return Piece(
        inputs,
        outputs,
        replace(axis, size=len(inputs), out=len(outputs), before=before, after=after),
    )


def edges_of(chunks: Sequence[Sequence[int]]) -> list[list[int]]:
    return [list(itertools.accumulate(lengths, initial=0)) for lengths in chunks]


def cuts(edges: Sequence[int], wanted: range) -> list[tuple[int, slice]]:
    """The chunks that hold a range, each with its part of it. Chunks lie between `edges`."""
    first = bisect.bisect_right(edges, wanted.start) - 1
    stop = bisect.bisect_left(edges, wanted.stop)
    found = [
        (n, slice(max(wanted.start - edges[n], 0), wanted.stop - edges[n]))
        for n in range(first, stop)
    ]
    return found or [(0, slice(0, 0))]
