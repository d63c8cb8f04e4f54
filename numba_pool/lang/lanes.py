"""Moving numbers between lanes."""

from __future__ import annotations

import operator
from collections.abc import Callable, Sequence
from typing import Any

from llvmlite import ir

from .trace import current, shared
from .values import (
    BOOL,
    I32,
    Number,
    Value,
    cast,
    common_type,
    constant,
    full,
    lanes_of,
    llvm_type,
    width_of,
    widths,
)


@shared
def lane_numbers(lanes: int, repeat: int) -> Value:
    """0, 1, 2, ..., with each number `repeat` times over."""
    return constant([lane // repeat for lane in range(lanes)], current().coordinate)


def _permute(a: ir.Value, b: ir.Value, indices: Sequence[int]) -> ir.Value:
    mask = ir.Constant(ir.VectorType(I32, len(indices)), list(indices))
    return current().builder.shuffle_vector(a, b, mask)


def _assemble(result: ir.Type, picks: Sequence[tuple[ir.Value, int]]) -> ir.Value:
    """Build one part from (source part, lane) pairs."""
    builder, width = current().builder, len(picks)
    if width == 1:
        source, lane = picks[0]
        return source if width_of(source) == 1 else builder.extract_element(source, I32(lane))
    sources = list({id(source): source for source, _ in picks}.values())
    first, last = sources[0], sources[-1]
    if len(sources) <= 2 and first.type == last.type and width_of(first) > 1:
        indices = [lane if source is first else width_of(first) + lane for source, lane in picks]
        is_whole = indices == list(range(width_of(first)))
        return first if is_whole else _permute(first, last, indices)
    part = ir.Constant(result, ir.Undefined)
    for source in sources:
        mine = {place: lane for place, (owner, lane) in enumerate(picks) if owner is source}
        if width_of(source) == 1:
            for place in mine:
                part = builder.insert_element(part, source, I32(place))
            continue
        if width_of(source) != width:
            source = _permute(source, source, [mine.get(place, 0) for place in range(width)])
            mine = {place: place for place in mine}
        part = _permute(part, source, [width + mine[i] if i in mine else i for i in range(width)])
    return part


def join_parts(dtype: Any, parts: Sequence[ir.Value], indices: Sequence[int] | None) -> Value:
    """Choose lanes from LLVM values laid end to end; all of them if `indices` is None."""
    every = [(part, lane) for part in parts for lane in range(width_of(part))]
    picks = every if indices is None else [every[index] for index in indices]
    result, start = [], 0
    for width in widths(len(picks)):
        result.append(_assemble(llvm_type(dtype, width), picks[start : start + width]))
        start += width
    return Value(dtype, result)


@shared
def pick(value: Value, indices: Sequence[int]) -> Value:
    """The lanes of a value at positions known at compile time."""
    return join_parts(value.dtype, value.parts, indices)


def interleave(numbers: Sequence[Number], lanes: int, group: int) -> Value:
    """Take `group` lanes from each number in turn, until all `lanes` of each are used."""
    dtype = common_type(*numbers)
    parts = [part for number in numbers for part in full(number, dtype, lanes).parts]
    indices = [
        turn * lanes + start + lane
        for start in range(0, lanes, group)
        for turn in range(len(numbers))
        for lane in range(group)
    ]
    return join_parts(dtype, parts, indices)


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


def any_lane(condition: Number) -> Number:
    """Whether a condition holds in at least one lane."""
    if lanes_of(condition) == 1:
        return condition
    any_of = current().target.any_lane
    parts = cast(condition, BOOL).parts
    return combine_all(operator.or_, [any_of(Value(BOOL, [part])) for part in parts])
