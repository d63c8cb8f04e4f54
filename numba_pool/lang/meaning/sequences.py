"""Ranges, tuples and lists, where an index or a bound is known only at run time."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..errors import KernelError, NotKnownError, NotUnrolledError
from ..form.values import Number, Value, is_known, negate, resized, where
from ..syntax.flow import flow
from ..syntax.iteration import MOST_TURNS, Turn, Visitable, count, unroll
from . import integers
from .arrays import View, as_number, checked
from .context import context
from .functions import extreme, index_of
from .integers import LEAST, MOST, Int, WideInt
from .kinds import INT, known_kind
from .layouts import layout_of
from .numbers import Numeric, fail_if, int_of, integer, kind_of, main_kind, select, truth_of
from .operators import binary

_LONGEST_UNROLLED = 32
_MOST_UNROLLED_CODE = 2000  # by `size_of`
_USUAL_TURN = 30
_FEWEST_IN_A_TABLE = 8


@dataclass(frozen=True, eq=False)
class RunTimeRange(Visitable):
    start: Numeric
    stop: Numeric
    step: Numeric = 1

    @classmethod
    def of(cls, *bounds: Numeric) -> RunTimeRange:
        result = cls(*map(index_of, (0, *bounds) if len(bounds) == 1 else bounds))
        fail_if(truth_of(binary("eq", result.step, 0)), ValueError, "range's step must not be zero")
        return result

    def length(self) -> Numeric:
        rises = truth_of(binary("gt", self.step, 0))
        first, last = (
            select(rises, *pair) for pair in ((self.start, self.stop), (self.stop, self.start))
        )
        distance = binary("sub", binary("add", last, WideInt(0)), first)
        size = select(rises, self.step, binary("sub", WideInt(0), self.step))
        turns = binary("add", binary("floordiv", binary("sub", distance, 1), size), 1)
        turns = select(truth_of(binary("lt", first, last)), extreme("lt", turns, MOST), 0)
        data = int_of(turns)
        return integer(Int.within(data.bits, max(data.low, 0), min(data.high, MOST)))

    def at(self, turn: Numeric) -> Numeric:
        return binary("add", self.start, binary("mul", turn, self.step))

    def reversed(self) -> RunTimeRange:
        last = self.at(binary("sub", self.length(), 1))
        return RunTimeRange(last, binary("sub", self.start, self.step), binary("sub", 0, self.step))

    def visit(self, turn: Turn) -> None:
        start, stop, step = map(int_of, (self.start, self.stop, self.step))
        low = min(start.low, stop.low + 1) if step.low < 0 else start.low
        high = max(start.high, stop.high - 1) if step.high > 0 else start.high
        reach = low + min(step.low, 0), high + max(step.high, 0)  # of the counter, past the end
        if min(*reach, stop.low, step.low) < LEAST or max(*reach, stop.high, step.high) > MOST:
            return RunTimeRange(0, self.length()).visit(lambda n: turn(self.at(n)))
        # Lanes that have left the loop go on counting for a while.
        dtype = integers.type_for(*(n + n // 2 for n in (*reach, stop.low, stop.high, step.high)))
        first, end, stride = (resized(number.bits, dtype) for number in (start, stop, step))
        is_wide = start.is_wide or step.is_wide

        def goes_on(n: Value) -> Number:
            return where(negate(step.is_negative), n < end, n > end)

        def one(n: Value) -> None:
            turn(integer(Int.within(n, low, high, is_wide)))

        count(first, goes_on, stride, one, layout_of, may_transform=True)


def visit_range(numbers: range, turn: Turn) -> None:
    """Unroll a short loop, and any other whose turns need to know their number."""
    size = sum(body.size for body in flow().coming) or _USUAL_TURN
    turns = len(numbers[: MOST_TURNS + 1])
    is_short = turns <= _LONGEST_UNROLLED and flow().copies * turns * size <= _MOST_UNROLLED_CODE
    if is_short or turns <= 1:
        return unroll(numbers, turn)

    def unrolled() -> None:
        if turns > MOST_TURNS:
            raise NotUnrolledError
        unroll(numbers, turn)

    bounds = numbers.start, numbers.stop, numbers.step
    flow().attempt(lambda: RunTimeRange(*bounds).visit(turn), unrolled)


def choose(condition: Number, a: object, b: object) -> Any:
    """`a if condition else b`, for things that are already worked out."""
    if kind_of(a) and kind_of(b):
        return select(condition, a, b)
    return flow().branch(condition, lambda: a, lambda: b, layout_of)


def _is_outside(thing: object) -> bool:
    return context().snapshot.is_outside(thing)


def is_table(things: Sequence[object]) -> bool:
    """Whether they are many known numbers of one kind."""
    kinds = set(map(known_kind, things))
    return len(things) >= _FEWEST_IN_A_TABLE and len(kinds) == 1 and None not in kinds


def _table_of(things: Sequence[Any]) -> View | None:
    if not is_table(things):
        return None
    kind = main_kind(things[0])
    if kind is not INT:
        return View.of_table(np.array(things, kind.dtype), kind)
    for limits in (np.iinfo(name) for name in ("i4", "i8", "u8")):
        if limits.min <= min(things) and max(things) <= limits.max:
            return View.of_table(np.array(things, limits.dtype), kind)
    return None


def _among(things: Sequence[Any], index: Numeric) -> object:
    if table := _table_of(things):
        return table.part(index, "").load()
    rows = [thing for thing in things if type(thing) is type(things[0])]
    is_fixed = isinstance(things[0], tuple) or all(
        type(t) is list and _is_outside(t) for t in things
    )
    if is_fixed and len(rows) == len(things) and len(set(map(len, rows))) == 1:
        columns = [_among(column, index) for column in zip(*rows, strict=True)]
        return tuple.__new__(type(rows[0]) if isinstance(rows[0], tuple) else tuple, columns)
    if things[1:] and any(type(thing) is list and not _is_outside(thing) for thing in things):
        raise NotKnownError(
            "one of several lists cannot be chosen at run time: use np.zeros((rows, columns))"
        )
    result = things[-1]
    for n, thing in enumerate(things[:-1]):
        result = choose(truth_of(binary("eq", index, n)), thing, result)
    return result


def _position(things: Sequence[object], key: Numeric, name: str) -> Numeric:
    position = checked(key, len(things), name)
    if is_known(position):
        return position
    return integer(Int.within(int_of(as_number(position)).bits, 0, max(len(things) - 1, 1)))


def item_of(things: Sequence[object], key: Numeric, name: str) -> object:
    position = _position(things, key, name)
    if isinstance(position, int):
        return things[position]
    return _among(things, position) if things else 0


def set_item_of(things: list[object], key: Numeric, value: object, name: str) -> None:
    position = _position(things, key, name)
    if isinstance(position, int):
        things[position] = value
        return
    if not all(isinstance(thing, tuple) or kind_of(thing) for thing in (value, *things)):
        raise KernelError(
            f"{name} is set at a run-time index, so it can hold only numbers or tuples"
        )
    for n in range(len(things)):
        things[n] = choose(truth_of(binary("eq", position, n)), value, things[n])
