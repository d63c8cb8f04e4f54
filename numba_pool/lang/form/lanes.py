"""Moving numbers between lanes."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from .trace import current, shared
from .values import Number, Value, common_type, constant, full, lanes_of, record


@shared
def lane_numbers(lanes: int, repeat: int) -> Value:
    """0, 1, 2, ..., with each number `repeat` times over."""
    return constant([lane // repeat for lane in range(lanes)], current().coordinate)


def shuffle(values: Sequence[Value], indices: Sequence[int]) -> Value:
    """Some lanes of values that are laid end to end."""
    return record("shuffle", *values, dtype=values[0].dtype, lanes=len(indices), detail=indices)


@shared
def pick(value: Value, indices: Sequence[int]) -> Value:
    """The lanes of a value at positions known at compile time."""
    return shuffle([value], indices)


def interleave(numbers: Sequence[Number], lanes: int, group: int) -> Value:
    """Take `group` lanes from each number in turn, until all `lanes` of each are used."""
    dtype = common_type(*numbers)
    indices = [
        turn * lanes + start + lane
        for start in range(0, lanes, group)
        for turn in range(len(numbers))
        for lane in range(group)
    ]
    return shuffle([full(number, dtype, lanes) for number in numbers], indices)


def each_lane(function: Callable[..., Number], *numbers: Number) -> Value:
    """Apply a one-lane function to every lane."""
    lanes = lanes_of(*numbers)
    wide = [full(number, common_type(number), lanes) for number in numbers]
    return interleave([function(*(pick(n, [lane]) for n in wide)) for lane in range(lanes)], 1, 1)


def combine_all(combine: Callable[[Number, Number], Number], numbers: Sequence[Number]) -> Number:
    """Combine numbers as a balanced tree, which keeps dependency chains and rounding short."""
    if len(numbers) == 1:
        return numbers[0]
    half = len(numbers) // 2
    return combine(combine_all(combine, numbers[:half]), combine_all(combine, numbers[half:]))


def across_lanes(combine: Callable[[Number, Number], Number], value: Value) -> Value:
    """Combine a value's lanes into one."""
    if value.lanes == 1:
        return value
    half = value.lanes // 2
    halved = combine(pick(value, range(half)), pick(value, range(half, 2 * half)))
    total = across_lanes(combine, halved)
    return combine(total, pick(value, [2 * half])) if value.lanes % 2 else total
