"""A tile's quick memory, and the team of work-items that shares it."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from ....lang.form.nodes import LOCAL, PRIVATE
from ....lang.form.ordering import MemoryOrder, MemoryScope, Ordering
from ....lang.form.spans import Memory
from ....lang.machine import Buffer, Number, Value, device, full, interleave, loop, pick, target

Parts = tuple[Value, ...]
"""What a cell holds: one number, or several, such as a maximum and its place."""


@dataclass(frozen=True)
class Team:
    """On a GPU, a work-group. On a CPU, one work-item with wide lanes."""

    size: int
    lanes: int  # adjacent cells that a member handles at once
    turns: int  # how often it does so in a step. The loads of a step are all in flight together
    capacity: Number  # cells in a tile
    spill: Buffer | None = None  # for a window too long for quick memory: room for several tiles
    spilled_tiles: Number = None

    @property
    def step(self) -> int:
        """The cells that all members handle between two barriers."""
        return self.size * self.lanes * self.turns

    def wait(self) -> None:
        if self.size > 1:
            target().barrier(Ordering(MemoryOrder.ACQ_REL, MemoryScope.WORK_GROUP))

    def cells(self, tile: Value, member: Number, *kinds: Sequence[np.dtype]) -> list[Cells]:
        """An array of cells for each kind."""
        dtypes = [dtype for kind in kinds for dtype in kind]
        if self.spill is None:
            space = LOCAL if self.size > 1 else PRIVATE
            places = [(target().allocate(space, dtype, self.capacity), 0) for dtype in dtypes]
        else:
            sizes = [dtype.itemsize for dtype in dtypes]
            first = tile % self.spilled_tiles * sum(sizes)
            places = [
                (self.spill.pointer, self.capacity // size * (first + sum(sizes[:n])))
                for n, size in enumerate(sizes)
            ]
        parts = iter(zip(places, dtypes, strict=True))
        return [
            Cells(self, member, [(Memory(at, t), n) for _, ((at, n), t) in zip(kind, parts)])  # noqa: B905
            for kind in kinds
        ]


@dataclass(frozen=True, eq=False)
class Cells:
    """A step may run past the cells that matter, so a tile has one step's worth to spare."""

    team: Team
    member: Number
    parts: list[tuple[Memory, Number]]  # where each part's first cell lies

    def read(self, at: Number, lanes: int) -> Parts:
        return tuple(memory.read(first + at, lanes) for memory, first in self.parts)

    def write(self, at: Number, numbers: Sequence[Number], lanes: int) -> None:
        for (memory, first), number in zip(self.parts, numbers, strict=True):
            memory.write(first + at, full(number, memory.dtype, lanes))

    def gather(self, at: Value, wanted: Value) -> Parts:
        return tuple(target().gather(memory, first + at, wanted) for memory, first in self.parts)

    def scatter(self, at: Value, numbers: Parts, wanted: Value) -> None:
        for (memory, first), number in zip(self.parts, numbers, strict=True):
            target().scatter(memory, first + at, full(number, memory.dtype, at.lanes), wanted)

    @device
    def sweep(self, count: Number) -> Iterator[Value]:
        """This member's first cell in each step over `count` cells."""
        for start in loop(0, count, self.team.step):
            yield start + self.member * self.team.lanes
        self.team.wait()

    def turns(self, at: Value) -> list[Value]:
        """Where each of a step's turns begins."""
        return [at + turn * self.team.size * self.team.lanes for turn in range(self.team.turns)]

    def get(self, at: Value) -> Parts:
        """A member's cells of a step, side by side."""
        lanes = self.team.lanes
        turns = [self.read(place, lanes) for place in self.turns(at)]
        if len(turns) == 1:
            return turns[0]
        return tuple(interleave(part, lanes, lanes) for part in zip(*turns, strict=True))

    def put(self, at: Value, numbers: Sequence[Number]) -> None:
        """Steps only read ahead, so they can work in place once all members have read."""
        lanes = self.team.lanes
        self.team.wait()
        for turn, place in enumerate(self.turns(at)):
            own = range(turn * lanes, (turn + 1) * lanes)
            self.write(place, [pick(n, own) if n.lanes > lanes else n for n in numbers], lanes)
