"""What a `for` loop can run over, when its turns may be decided at run time.

Such a thing is not asked for its next element. It is given the loop's body, and calls that once for
each element that is known, or once inside a run-time loop.
"""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager

from ..errors import KernelError, NotKnownError
from ..form.control import Variable
from ..form.nodes import EFFECTS, walk
from ..form.trace import current
from ..form.values import Number, Value, cast, negate, where
from .flow import Exit, flow
from .patterns import LayoutOf
from .state import Inert

Turn = Callable[[object], None]
MOST_TURNS = 1 << 13  # that are ever unrolled


class Place:
    """Where something was made, to tell later whether a run-time condition lies between."""

    def __init__(self) -> None:
        self._scopes = {scope: scope.is_conditional for scope in current().scopes}

    def is_certain_here(self) -> bool:
        return all(s.is_conditional == self._scopes.get(s, False) for s in current().scopes)


class Visitable(Inert):
    def visit(self, turn: Turn) -> None:
        raise NotImplementedError

    def collect(self) -> list[object]:
        """All its elements, which must be certain to exist."""
        elements, start = [], Place()

        def keep(element: object) -> None:
            if not start.is_certain_here():
                raise NotKnownError(
                    "the number of elements is decided at run time, so they cannot be gathered: "
                    "loop over them, or use sum, min, max, any or all"
                )
            elements.append(element)

        self.visit(keep)
        return elements

    def __iter__(self) -> Iterator[object]:
        """For Python's own functions, which may stop early. So nothing may come of going on."""
        body = current().scopes[-1].body
        first, elements = len(body), self.collect()
        if any(node.op in EFFECTS for node in walk(body[first:])):
            raise KernelError(
                "a generator that indexes or writes arrays can only be looped over, or given to "
                "list, tuple, sum, min, max, any or all"
            )
        return iter(elements)


class Once(Visitable):
    """Something that is used up by a visit, as a generator is."""

    def __init__(self, visit: Callable[[Turn], object], *held: object) -> None:
        self._visit, self._held = visit, held
        self._uses: list[object] = [0]  # in a list, which is restored and merged like any other

    def held(self) -> Iterable[object]:
        return self._uses, *self._held

    def _use(self) -> int:
        """Returns how often it was used before."""
        (before,) = self._uses
        if not isinstance(before, int):
            raise NotKnownError(
                "an iterator is advanced under a run-time condition: index a tuple with a counter"
            )
        self._uses[0] = before + 1
        return before

    def visit(self, turn: Turn) -> None:
        if self._use():
            raise KernelError("a generator is used again after its first use: make it a list first")
        with flow().holding(self):
            self._visit(turn)


class Cursor(Once):
    """One of Python's own iterators. It cannot go back as tracing does, so its past is kept."""

    def __init__(self, iterator: Iterator[object], *held: object) -> None:
        super().__init__(lambda turn: None, *held)
        self._iterator = iterator
        self._past: list[object] = []

    def visit(self, turn: Turn) -> None:
        with flow().holding(self):
            unroll(self, turn)

    def __iter__(self) -> Iterator[object]:
        return self

    def __next__(self) -> object:
        position = self._use()
        self._past += itertools.islice(self._iterator, max(position + 1 - len(self._past), 0))
        if position >= len(self._past):
            raise StopIteration
        return self._past[position]


@contextmanager
def _copying(count: int) -> Iterator[None]:
    before = flow().copies
    flow().copies *= max(count, 2)
    try:
        yield
    finally:
        flow().copies = before


def unroll(elements: Iterable[object], turn: Turn) -> None:
    with _copying(len(elements) if isinstance(elements, (list, tuple, range)) else 2):
        for number, element in enumerate(elements):
            if number == MOST_TURNS:
                raise NotKnownError(f"this loop is unrolled, and has more than {MOST_TURNS} turns")
            turn(element)


def count(
    first: Value,
    goes_on: Callable[[Value], Number],
    step: Number,
    turn: Callable[[Value], None],
    layout_of: LayoutOf,
    may_transform: bool = False,
) -> None:
    """A run-time loop with a counter."""

    def loop(end: Exit) -> None:
        counter = Variable.of(first)

        def one_turn() -> None:
            n = counter.get()
            flow().branch(negate(goes_on(n)), lambda: flow().leave(end), lambda: None, layout_of)
            turn(n)
            counter.set(n + step)

        flow().repeat(one_turn, layout_of, may_transform)

    flow().block(loop, layout_of)


def machine_range(
    start: Number, stop: Number, step: Number, turn: Turn, layout_of: LayoutOf
) -> None:
    first = cast(start, current().index)
    count(first, lambda i: where(step > 0, i < stop, i > stop), step, turn, layout_of)
