"""Windows as a suffix of one block and a prefix of the next (van Herk; Gil and Werman).

Blocks are as long as the window, so each window costs three combinations at any width. That is
sequential along the axis, and so serves a CPU whose lanes run across many lines.
"""

from __future__ import annotations

from collections.abc import Iterator

from ....lang.machine import Number, Value, device, full, loop, maximum, minimum, quotient
from .cells import Cells, Parts
from .tiles import JointReduction, Tile

LONGEST_RUNNING = 1024  # longer sums would round too much

# Rows that are combined in registers before they join the rest. Two levels keep rounding small.
_GROUP = 16


@device
def running(
    tile: Tile, cells: Cells, joint: JointReduction
) -> Iterator[tuple[Value, Value, Parts]]:
    """Each output's number and first column, with its total.

    The cells hold one block, and in the row after it what the groups before have come to.
    """
    window, stride, chunk, lanes = (
        tile.line.window,
        tile.line.stride,
        tile.chunk.length,
        cells.team.lanes,
    )
    starts = (tile.outputs - 1) * stride + 1
    for block in loop(-window, starts, window):
        if block >= 0:
            _to_suffixes(cells, joint, window, chunk)
        length = minimum(window, starts - block)
        for first in loop(0, length, _GROUP):
            for column in loop(0, chunk, lanes):
                earlier = _carried(cells, joint, window * chunk + column, first == 0)
                recent = _nothing(joint, lanes)
                for row in loop(first, minimum(first + _GROUP, length)):
                    at, start = row * chunk + column, block + row
                    output = quotient(maximum(start, 0), stride)
                    if output * stride == start:
                        prefix = joint.combine(earlier, recent)
                        yield output, column, joint.combine(cells.read(at, lanes), prefix)
                    ahead = minimum(start + window, starts + window - 2)
                    terms = tile.term_at(joint.term, joint.identity, ahead, column, lanes)
                    cells.write(at, terms, lanes)
                    recent = joint.combine(recent, terms)
                cells.write(window * chunk + column, joint.combine(earlier, recent), lanes)


@device
def _to_suffixes(cells: Cells, joint: JointReduction, window: Value, chunk: Number) -> None:
    lanes = cells.team.lanes
    for column in loop(0, chunk, lanes):
        later = _nothing(joint, lanes)
        for stop in loop(window, 0, -_GROUP):
            recent = _nothing(joint, lanes)
            for row in loop(stop - 1, stop - 1 - minimum(stop, _GROUP), -1):
                recent = joint.combine(cells.read(row * chunk + column, lanes), recent)
                cells.write(row * chunk + column, joint.combine(recent, later), lanes)
            later = joint.combine(recent, later)


@device
def _carried(cells: Cells, joint: JointReduction, at: Value, is_first: Value) -> Parts:
    return _nothing(joint, cells.team.lanes) if is_first else cells.read(at, cells.team.lanes)


def _nothing(joint: JointReduction, lanes: int) -> Parts:
    return tuple(full(*both, lanes) for both in zip(joint.identity, joint.dtypes, strict=True))
