"""Python's own functions of iterables, as kernel code, so that their loops can be run-time."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

MAYBE_UNSET = {"best_so_far", "its_measure"}
NOTHING: Any = ...


def each(sequence: Sequence[Any]) -> Iterator[Any]:
    for n in range(len(sequence)):
        yield sequence[n]


def each_backward(sequence: Sequence[Any]) -> Iterator[Any]:
    for n in range(len(sequence) - 1, -1, -1):
        yield sequence[n]


def each_of(iterable: Iterable[Any]) -> Iterator[Any]:
    yield from iterable


def numbered(iterable: Iterable[Any], start: int = 0) -> Iterator[tuple[int, Any]]:
    for thing in iterable:
        yield start, thing
        start += 1


def numbered_by_index(iterable: Sequence[Any], start: int = 0) -> Iterator[tuple[int, Any]]:
    for n in range(len(iterable)):
        yield start + n, iterable[n]


def zipped(*sequences: Sequence[Any], strict: bool = False) -> Iterator[tuple[Any, ...]]:
    lengths = [len(sequence) for sequence in sequences]
    for n in range(min(lengths)):
        yield tuple([sequence[n] for sequence in sequences])
    if strict and min(lengths) != max(lengths):
        raise ValueError("the arguments of zip differ in length")


def mapped(function: Callable[..., Any], *iterables: Iterable[Any]) -> Iterator[Any]:
    if len(iterables) == 1:
        for thing in iterables[0]:
            yield function(thing)
    else:
        for things in zip(*iterables):  # noqa: B905
            yield function(*things)


def filtered(function: Callable[[Any], Any] | None, iterable: Iterable[Any]) -> Iterator[Any]:
    for thing in iterable:
        if thing if function is None else function(thing):
            yield thing


def first(iterable: Iterable[Any], default: Any = NOTHING) -> Any:
    for thing in iterable:
        return thing
    if default is NOTHING:
        raise RuntimeError("next was called on an iterator that has no more")
    return default


def total(iterable: Iterable[Any], start: Any = 0) -> Any:
    for thing in iterable:
        start = start + thing
    return start


def product(iterable: Iterable[Any], *, start: Any = 1) -> Any:
    for thing in iterable:
        start = start * thing
    return start


def reduced(function: Callable[[Any, Any], Any], things: Any, initial: Any = NOTHING) -> Any:
    if initial is NOTHING:
        initial, *things = things
    for thing in things:
        initial = function(initial, thing)
    return initial


def best(beats: Any, iterable: Iterable[Any], key: Any = None, default: Any = NOTHING) -> Any:
    is_first = True
    for thing in iterable:
        measure = thing if key is None else key(thing)
        if is_first or beats(measure, its_measure):  # type: ignore[has-type] # noqa: F821
            best_so_far, its_measure = thing, measure  # noqa: F841
        is_first = False
    if not is_first:
        return best_so_far
    if default is NOTHING:
        raise ValueError("min or max was given no numbers")
    return default


def any_holds(iterable: Iterable[Any]) -> bool:
    for thing in iterable:  # noqa: SIM110
        if thing:
            return True
    return False


def all_hold(iterable: Iterable[Any]) -> bool:
    return not any_holds(not thing for thing in iterable)


def contains(iterable: Iterable[Any], wanted: Any) -> bool:
    return any_holds(thing == wanted for thing in iterable)


def range_contains(numbers: range, wanted: Any) -> bool:
    start, stop, step = numbers.start, numbers.stop, numbers.step
    is_between = start <= wanted < stop if step > 0 else stop < wanted <= start
    return bool(is_between and (wanted - start) % step == 0)


def compare(relation: Callable[[Any, Any], Any], a: Sequence[Any], b: Sequence[Any]) -> Any:
    for x, y in zip(a, b):  # noqa: B905
        if x != y:
            return relation(x, y)
    return relation(len(a), len(b))


def look_up(table: dict[Any, Any], wanted: Any, default: Any = NOTHING) -> Any:
    for key, thing in table.items():
        if key == wanted:
            return thing
    if default is NOTHING:
        raise KeyError(wanted)
    return default


def both_parts(a: Any, b: Any) -> tuple[Any, Any]:
    return a // b, a % b


def greatest_divisor(*numbers: int) -> int:
    a = 0
    for b in numbers:
        while b:
            a, b = b, a % b
    return abs(a)


def whole_root(n: int) -> int:
    if n < 0:
        raise ValueError("isqrt() argument must be nonnegative")
    root = min(int(math.sqrt(n)), 2**32 - 1)
    while root and root > n // root:
        root -= 1
    while root + 1 <= n // (root + 1):
        root += 1
    return root


def are_close(a: Any, b: Any, *, rel_tol: float = 1e-9, abs_tol: float = 0.0) -> bool:
    a, b = float(a), float(b)
    is_near = abs(a - b) <= max(rel_tol * max(abs(a), abs(b)), abs_tol)
    return a == b or (is_near and math.isfinite(a) and math.isfinite(b))


def bit_length(n: int) -> int:
    n, length = abs(n), 0
    for step in 32, 16, 8, 4, 2, 1:
        if n >> step:
            n, length = n >> step, length + step
    return length + (n != 0)


def bit_count(n: int) -> int:
    n = abs(n)
    n -= (n >> 1) & 0x5555555555555555
    n = (n & 0x3333333333333333) + ((n >> 2) & 0x3333333333333333)
    return (((n + (n >> 4)) & 0x0F0F0F0F0F0F0F0F) * 0x0101010101010101 >> 56) & 0x7F


def assign(target: Any, source: Any, is_one: bool) -> None:
    """`target[...] = source`, where the two do not overlap."""
    if not is_one and len(source) != len(target):
        raise ValueError(f"{len(source)} elements cannot be stored in {len(target)}")
    for n in range(len(target)):
        target[n] = source if is_one else source[n]
