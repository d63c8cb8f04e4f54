"""Loads and stores for the active lanes of a widened kernel."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

from ..form.control import Variable, branch
from ..form.spans import Memory
from ..form.target import any_lane, target
from ..form.values import Number, Value, negate, rarely, where


@dataclass(frozen=True)
class Place:
    """An element for each lane."""

    memory: Memory
    mask: Value
    offsets: Callable[[], Value]
    start: Number = None  # if the elements may be adjacent
    are_adjacent: Number = True
    is_own: bool = False  # the inactive lanes' elements are there too, and no other thread's

    def _choose(
        self, whole: Callable[[], None], masked: Callable[[], None], apart: Callable[[], None]
    ) -> None:
        """Masked accesses do not train the hardware's prefetcher, so whole vectors go without."""
        if self.start is None:
            return apart()
        if self.is_own:
            return whole()
        is_special = any_lane(~self.mask) | negate(self.are_adjacent)
        branch(rarely(is_special), lambda: branch(self.are_adjacent, masked, apart), whole)

    def load(self) -> Value:
        memory, mask, start = self.memory, self.mask, self.start
        found = Variable(memory.dtype, mask.lanes)
        self._choose(
            lambda: found.set(memory.read(start, mask.lanes)),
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
