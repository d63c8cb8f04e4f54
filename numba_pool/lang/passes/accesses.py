"""Loads and stores for the active lanes of a widened kernel."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

from ..form.control import Variable, branch
from ..form.lanes import shuffle
from ..form.spans import Memory
from ..form.target import any_lane, target
from ..form.values import Number, Value, negate, rarely, where

LONGEST_SHUFFLED_STRIDE = 8  # up to this, loading all between and picking beats a gather


@dataclass(frozen=True)
class Place:
    """An element for each lane."""

    memory: Memory
    mask: Value
    offsets: Callable[[], Value]
    start: Number = None  # if the elements may be evenly spaced
    is_even: Number = True
    is_own: bool = False  # the inactive lanes' elements are there too, and no other thread's
    stride: int = 1

    def _choose(
        self, whole: Callable[[], None], masked: Callable[[], None], apart: Callable[[], None]
    ) -> None:
        """Masked accesses do not train the hardware's prefetcher, so whole vectors go without."""
        if self.start is None:
            return apart()
        if self.is_own:
            return whole()
        is_special = any_lane(~self.mask) | negate(self.is_even)
        are_adjacent = self.stride == 1 and self.is_even
        branch(rarely(is_special), lambda: branch(are_adjacent, masked, apart), whole)

    def _read(self) -> Value:
        """Whole vectors, from the lowest element to the highest, and the wanted lanes of those."""
        lanes, reach = self.mask.lanes, abs(self.stride) * (self.mask.lanes - 1)
        if self.stride == 1:
            return self.memory.read(self.start, lanes)
        lowest = min(self.stride * (lanes - 1), 0)
        firsts = [min(first, reach + 1 - lanes) for first in range(0, reach + 1, lanes)]
        vectors = [self.memory.read(self.start + lowest + first, lanes) for first in firsts]
        wanted = [self.stride * lane - lowest for lane in range(lanes)]
        return shuffle(vectors, [n // lanes * lanes + n - firsts[n // lanes] for n in wanted])

    def load(self) -> Value:
        memory, mask, start = self.memory, self.mask, self.start
        found = Variable(memory.dtype, mask.lanes)
        self._choose(
            lambda: found.set(self._read()),
            lambda: found.set(target().load_masked(memory, start, mask)),
            lambda: found.set(target().gather(memory, self.offsets(), mask)),
        )
        return found.get()

    def store(self, bits: Value) -> None:
        memory, mask, start = self.memory, self.mask, self.start
        if self.is_own and start is not None:
            bits = where(mask, bits, memory.read(start, mask.lanes))
        self._choose(
            lambda: memory.write(start, bits),
            lambda: target().store_masked(memory, start, bits, mask),
            lambda: target().scatter(memory, self.offsets(), bits, mask),
        )
