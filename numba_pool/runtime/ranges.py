"""The work-items of a launch."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass

from .. import checks


class Range(tuple[int, ...]):
    """The number of work-items along each axis. The last axis runs fastest."""

    __slots__ = ()

    def __new__(cls, *lengths: int) -> Range:
        return super().__new__(cls, checks.shape("range", lengths))

    def __getnewargs__(self) -> tuple[int, ...]:
        return tuple(self)

    def __repr__(self) -> str:
        return f"Range({', '.join(map(str, self))})"

    def get(self, index: int) -> int:
        return self[index]

    def size(self) -> int:
        return math.prod(self)

    @property
    def ndim(self) -> int:
        return len(self)

    dim0 = property(lambda self: self[0])
    dim1 = property(lambda self: self[1] if len(self) > 1 else -1)
    dim2 = property(lambda self: self[2] if len(self) > 2 else -1)


@dataclass(frozen=True, init=False)
class NdRange:
    """Work-items in work-groups. A group's `local_size` must divide `global_size`."""

    global_range: Range
    local_range: Range

    def __init__(self, global_size: Sequence[int], local_size: Sequence[int]) -> None:
        whole = tuple.__new__(Range, checks.shape("global_size", global_size))
        group = tuple.__new__(Range, checks.integers("local_size", local_size))
        if not 1 <= len(whole) == len(group) <= 3:
            raise ValueError(
                f"global_size {tuple(whole)} and local_size {tuple(group)} must have the same "
                "number of axes, from 1 to 3"
            )
        for axis in (n for n in range(len(whole)) if whole[n] % group[n]):
            raise ValueError(
                f"local_size {tuple(group)} must divide global_size {tuple(whole)}, but along axis "
                f"{axis}, {group[axis]} does not divide {whole[axis]}"
            )
        object.__setattr__(self, "global_range", whole)
        object.__setattr__(self, "local_range", group)

    def get_global_range(self) -> Range:
        return self.global_range

    def get_local_range(self) -> Range:
        return self.local_range


def size_of(items: object) -> int:
    """For the launches that give a kernel one linear index."""
    if isinstance(items, NdRange):
        raise TypeError("an NdRange is launched with call_kernel, whose kernels get an NdItem")
    if type(items) is int and 0 <= items <= checks.LARGEST_COUNT:
        return items
    return (items if isinstance(items, Range) else Range(items)).size()  # type: ignore[arg-type]
