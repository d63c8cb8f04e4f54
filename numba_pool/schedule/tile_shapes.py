"""How long and how wide a separable pass's tiles are, and who works on them."""

from __future__ import annotations

import enum
import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ..geometry.lines import Line
from ..kernels.tuned.separable.cells import Team
from ..kernels.tuned.separable.running import LONGEST_RUNNING
from ..kernels.tuned.windows.tiling import round_up
from ..lang.machine import Const, clamp
from ..runtime.planner import Planner
from .lane_counts import floor_power_of_two

_SPANS = 4  # along a tile, if there is room. One of them is read again by the next tile
_RUNNING_SPANS = 16  # the same, for a tile that holds one at a time
_SPILL_BYTES = 64 << 20

Ladder = enum.Enum("Ladder", ["OVERLAPPING", "ADDING", "ROUTING"])


@dataclass(frozen=True)
class TileShape:
    run: int  # outputs along the axis
    chunk: int  # adjacent lines
    lanes: int
    team_size: int = 1
    is_flat: bool = False
    is_running: bool = False
    spilled_cells: int = 0  # if it does not fit quick memory


class Tiler:
    def __init__(self, planner: Planner, dtypes: Sequence[np.dtype], ladder: Ladder) -> None:
        self.planner, self.profile = planner, planner.profile
        # A GPU compares 16-bit floats as float32.
        sizes = [max(t.itemsize, 4 * (t.name.endswith("float16"))) for t in dtypes]
        self.ladder, self.copies = ladder, 2 if ladder is Ladder.ADDING else 1
        self.cell_bytes, self.widest_part = sum(sizes) * self.copies, max(sizes)
        vectors = min(self.profile.tile_vectors, planner.most_unrolled_taps // 4)
        self.lanes = clamp(vectors * planner.device.vector_bytes // max(sizes), 1, 64)
        self.team_sizes = self.profile.tile_teams if planner.device.target.runs_groups else (1,)
        self._teams: dict[TileShape, Team] = {}

    def _capacity(self, team_size: int) -> int:
        return self.profile.tile_bytes * team_size // self.team_sizes[-1] // self.cell_bytes

    def shape(self, line: Line, outputs: int, adjacent: int, is_contiguous: bool) -> TileShape:
        """For lines of which `adjacent` lie side by side, and maybe fill the arrays' rows."""
        lanes, dividing = self.lanes, math.gcd(self.lanes, adjacent)
        if adjacent < 2 * lanes and dividing * self.widest_part >= self.planner.device.vector_bytes:
            lanes = dividing
        is_flat = is_contiguous and lanes > 1 and adjacent < 2 * lanes and lanes != dividing
        lanes = lanes if is_flat else min(lanes, floor_power_of_two(adjacent))
        can_run = self.ladder is not Ladder.ROUTING and line.dilation == 1 and not is_flat
        if can_run and not self.profile.has_warps and line.window <= LONGEST_RUNNING:
            widest = self._capacity(1) * self.copies // (line.window + 1)
            if widest >= lanes:
                run = _evenly(outputs, max(_RUNNING_SPANS * line.span // line.stride, 1))
                return TileShape(
                    run, self._chunk(adjacent, widest, lanes, lanes), lanes, is_running=True
                )
        return self._for_ladder(line, outputs, adjacent, lanes, is_flat)

    def _for_ladder(
        self, line: Line, outputs: int, adjacent: int, lanes: int, is_flat: bool
    ) -> TileShape:
        whole = (outputs - 1) * line.stride + line.span
        wished, fewest = min(whole, _SPANS * line.span), min(whole, 3 * line.span // 2)
        for team_size in self.team_sizes:
            step = team_size * lanes * self.profile.tile_turns
            room = self._capacity(team_size) - step
            if adjacent * min(whole, 2 * wished) <= room:
                break
        unit = max(lanes, min(self.profile.narrowest_chunk, room // fewest))
        chunk = adjacent if is_flat else self._chunk(adjacent, room // wished, unit, lanes)
        usual = self.profile.usual_tile_bytes // self.cell_bytes // chunk
        rows, spilled = min(room // chunk, max(usual, 2 * wished)), 0
        if rows < fewest:
            rows, spilled = wished, round_up(wished * chunk + step, 64)
        run = _evenly(outputs, (rows - line.span) // line.stride + 1)
        return TileShape(run, chunk, lanes, team_size, is_flat, spilled_cells=spilled)

    def _chunk(self, adjacent: int, widest: int, unit: int, lanes: int) -> int:
        """In whole `unit`s, as far as the lines allow."""
        widest = max(min(widest, self.profile.widest_chunk) // unit, 1) * unit
        return min(round_up(_evenly(adjacent, widest), unit), adjacent // lanes * lanes)

    def team(self, shape: TileShape, tiles: int) -> Team:
        size, turns = Const(shape.team_size), Const(self.profile.tile_turns)
        if not shape.spilled_cells:
            capacity = self._capacity(size) * (self.copies if shape.is_running else 1)
            return Team(size, Const(shape.lanes), turns, Const(capacity))
        if shape not in self._teams:
            each = shape.spilled_cells * self.cell_bytes
            count = clamp(_SPILL_BYTES // each, 1, tiles)
            spill = self.planner.scratch(count * each, "u1")
            team = Team(size, Const(shape.lanes), turns, shape.spilled_cells, spill, count)
            self._teams[shape] = team
        return self._teams[shape]


def _evenly(length: int, longest: int) -> int:
    """The length of the fewest equal pieces that are not too long."""
    return -(-length // -(-length // longest))
