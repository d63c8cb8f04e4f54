"""What `call_kernel` passes to a kernel: the place of its work-item in the range."""

from __future__ import annotations

import math
from dataclasses import dataclass

Numbers = tuple[int, ...]


def _linear(ids: Numbers, lengths: Numbers) -> int:
    index = ids[0]
    for axis in range(1, len(ids)):
        index = index * lengths[axis] + ids[axis]
    return index


def _along(axes: Numbers, axis: int) -> int:
    return axes[axis]  # an IndexError quotes this name


@dataclass(frozen=True)
class Item:
    """A work-item of a `Range`. The last axis runs fastest."""

    _ids: Numbers
    _lengths: Numbers

    @property
    def dimensions(self) -> int:
        return len(self._ids)

    def get_id(self, idx: int) -> int:
        return _along(self._ids, idx)

    def get_linear_id(self) -> int:
        return _linear(self._ids, self._lengths)

    def get_range(self, idx: int) -> int:
        return _along(self._lengths, idx)

    def get_linear_range(self) -> int:
        return math.prod(self._lengths)


@dataclass(frozen=True)
class Group:
    """A work-group of an `NdRange`, as one of its work-items sees it."""

    _among_groups: Item
    _within: Item

    @property
    def dimensions(self) -> int:
        return self._within.dimensions

    @property
    def leader(self) -> bool:
        """True for the group's first work-item."""
        return self._within.get_linear_id() == 0

    def get_group_id(self, dim: int) -> int:
        return self._among_groups.get_id(dim)

    def get_group_linear_id(self) -> int:
        return self._among_groups.get_linear_id()

    def get_group_range(self, dim: int) -> int:
        return self._among_groups.get_range(dim)

    def get_group_linear_range(self) -> int:
        return self._among_groups.get_linear_range()

    def get_local_id(self, dim: int) -> int:
        return self._within.get_id(dim)

    def get_local_linear_id(self) -> int:
        return self._within.get_linear_id()

    def get_local_range(self, dim: int) -> int:
        return self._within.get_range(dim)

    def get_local_linear_range(self) -> int:
        return self._within.get_linear_range()


@dataclass(frozen=True)
class NdItem:
    """A work-item of an `NdRange`."""

    _global: Item
    _group: Group

    @property
    def dimensions(self) -> int:
        return self._global.dimensions

    def get_group(self) -> Group:
        return self._group

    def get_global_id(self, idx: int) -> int:
        return self._global.get_id(idx)

    def get_global_linear_id(self) -> int:
        return self._global.get_linear_id()

    def get_global_range(self, idx: int) -> int:
        return self._global.get_range(idx)

    def get_global_linear_range(self) -> int:
        return self._global.get_linear_range()

    def get_local_id(self, idx: int) -> int:
        return self._group.get_local_id(idx)

    def get_local_linear_id(self) -> int:
        return self._group.get_local_linear_id()

    def get_local_range(self, idx: int) -> int:
        return self._group.get_local_range(idx)

    def get_local_linear_range(self) -> int:
        return self._group.get_local_linear_range()


def item_at(position: Numbers, lengths: Numbers, group: Numbers) -> Item | NdItem:
    """With a `group`, `lengths` count groups, and `position` goes on with the place in one."""
    outer = Item(position[: len(lengths)], lengths)
    if not group:
        return outer
    inner, axes = position[len(lengths) :], range(len(group))
    ids = tuple([position[n] * group[n] + inner[n] for n in axes])
    sizes = tuple([lengths[n] * group[n] for n in axes])
    return NdItem(Item(ids, sizes), Group(outer, Item(inner, group)))
