"""What the work-items of a group do together. All of them must make the same call.

Numbers are combined in the same order on every back end, so that floats round alike.
"""

from __future__ import annotations

import math
import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from ..form.ordering import MemoryScope
from .helpers import loop, maximum, minimum
from .host import work_item
from .items import Group

OPERATIONS: dict[str, Callable[[Any, Any], Any]] = {
    "sum": operator.add, "prod": operator.mul, "min": minimum, "max": maximum,
}  # fmt: skip
_RUN = 16  # numbers that one work-item combines in a row, in each round


def group_barrier(group: Group, fence_scope: MemoryScope = MemoryScope.WORK_GROUP) -> None:
    """Wait for the group's other work-items, and see what they have written."""
    work_item().barrier()


def scratch_for(group: Group, value: object) -> Any:
    """Local memory for one such number from each work-item."""
    return work_item().scratch()


def identity(op: str, like: Any) -> Any:
    """The number, of the same type as another, that an operation leaves any other as it is with."""
    if op in ("sum", "prod"):
        return type(like)(op == "prod")
    if not isinstance(like, (int, np.integer)):
        return type(like)(math.inf if op == "min" else -math.inf)
    limits = np.iinfo(np.int64 if isinstance(like, int) else like.dtype)
    return type(like)(limits.max if op == "min" else limits.min)


def operation_named(op: str) -> Callable[[Any, Any], Any]:
    if not isinstance(op, str) or op.lower() not in OPERATIONS:
        raise ValueError(f"op must be 'sum', 'prod', 'min' or 'max', not {op!r}")
    return OPERATIONS[op.lower()]


def counted(value: Any) -> Any:
    """A truth value as 0 or 1."""
    return int(value) if isinstance(value, (bool, np.bool_)) else value


def _shared(group: Group, value: object) -> Any:
    numbers = scratch_for(group, value)
    numbers[group.get_local_linear_id()] = value
    group_barrier(group)
    return numbers


def group_broadcast(group: Group, value: Any, local_id: int | tuple[int, ...] = 0) -> Any:
    """The `value` of one work-item, given by its linear place in the group or its coordinates."""
    index = 0 if isinstance(local_id, tuple) else local_id
    if isinstance(local_id, tuple):
        for axis, coordinate in enumerate(local_id):
            index = index * group.get_local_range(axis) + coordinate
    work_items = _shared(group, value)
    result = work_items[index]
    group_barrier(group)
    return result


def reduce_over_group(group: Group, value: Any, op: str = "sum") -> Any:
    """The "sum", "prod", "min" or "max" of all work-items' values."""
    combine, me = operation_named(op), group.get_local_linear_id()
    numbers, size = _shared(group, counted(value)), group.get_local_linear_range()
    columns = -(-size // _RUN)
    if me < columns:
        total = numbers[me]
        for n in loop(me + columns, size, columns):
            total = combine(total, numbers[n])
        numbers[me] = total
    group_barrier(group)
    total = numbers[0]
    for n in loop(1, columns):
        total = combine(total, numbers[n])
    group_barrier(group)
    return total


def _scan(group: Group, value: Any, op: str, skipped: int) -> Any:
    """Scan each run of numbers, and then the runs' ends."""
    combine, me = operation_named(op), group.get_local_linear_id()
    numbers, size = _shared(group, counted(value)), group.get_local_linear_range()
    if me * _RUN < size:
        for n in loop(me * _RUN + 1, min(me * _RUN + _RUN, size)):
            numbers[n] = combine(numbers[n - 1], numbers[n])
    group_barrier(group)
    if me == 0:
        for n in loop(2 * _RUN - 1, size, _RUN):
            numbers[n] = combine(numbers[n - _RUN], numbers[n])
    group_barrier(group)
    last = me - skipped
    total = numbers[last] if last >= 0 else identity(op.lower(), counted(value))
    if last >= _RUN and last % _RUN != _RUN - 1:
        total = combine(numbers[last - last % _RUN - 1], total)
    group_barrier(group)
    return total


def inclusive_scan_over_group(group: Group, value: Any, op: str = "sum") -> Any:
    """The "sum", "prod", "min" or "max" of the values up to this work-item's own."""
    return _scan(group, value, op, 0)


def exclusive_scan_over_group(group: Group, value: Any, op: str = "sum") -> Any:
    """The same without its own. The first work-item gets the operation's identity."""
    return _scan(group, value, op, 1)
