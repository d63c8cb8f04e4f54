"""Recording branches, loops and variables by hand, in code that runs as ordinary Python.

A construct that may not run at all is a generator: `for _ in when(condition): ...`.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager

import numpy as np

from .nodes import BOOL, Body, Label, Node
from .trace import current
from .values import Number, Value, cast, common_type, full, is_known, negate, record, where


class Variable:
    """A number, or an address, that can change. It starts as zero."""

    def __init__(self, dtype: np.dtype, lanes: int = 1) -> None:
        self.dtype, self.lanes = dtype, lanes
        self.node = current().record(Node("variable", (), dtype, lanes))

    @classmethod
    def of(cls, value: Value) -> Variable:
        variable = cls(value.dtype, value.lanes)
        variable.set(value)
        return variable

    def get(self) -> Value:
        return Value(current().record(Node("get", (self.node,), self.dtype, self.lanes)))

    def set(self, number: Number) -> None:
        current().record(Node("set", (self.node, full(number, self.dtype, self.lanes).node)))


def recorded(function: Callable[[], object]) -> Body:
    """What a function records, as a body of its own."""
    current().open()
    function()
    return current().close()


def record_if(condition: Value, yes: Body, no: Body, is_rare: bool = False) -> None:
    test = cast(condition, BOOL).node
    if test.op == "rarely":
        test, is_rare = test.operands[0], True
    current().record(Node("if", (test,), detail=is_rare, bodies=(yes, no)))


def branch(condition: Number, yes: Callable[[], object], no: Callable[[], object]) -> None:
    if is_known(condition):
        (yes if condition else no)()
    else:
        record_if(condition, recorded(yes), recorded(no))


def when(condition: Number, is_rare: bool = False) -> Iterator[None]:
    """An `if` without `else`."""
    if is_known(condition):
        yield from [None] * bool(condition)
        return
    current().open()
    yield
    record_if(condition, current().close(), [], is_rare)


def choose(
    condition: Number,
    yes: Callable[[], Value],
    no: Callable[[], Value],
    dtype: np.dtype,
    lanes: int,
) -> Value:
    """`yes() if condition else no()`, for results of the given type."""
    if is_known(condition):
        return yes() if condition else no()
    result = Variable(dtype, lanes)
    branch(condition, lambda: result.set(yes()), lambda: result.set(no()))
    return result.get()


@contextmanager
def block(label: Label | None = None) -> Iterator[Label]:
    """Code that `leave` can jump to the end of."""
    label = label or Label()
    current().open()
    yield label
    body = current().close()
    current().record(Node("block", detail=label, bodies=(body,)))


def leave(label: Label, condition: Number = True) -> None:
    for _ in when(condition):
        record("exit", detail=label)


@contextmanager
def forever(may_transform: bool = False) -> Iterator[Label]:
    """A loop, and the label that leaves it."""
    with block() as end:
        current().open()
        yield end
        body = current().close()
        current().record(Node("loop", detail=may_transform, bodies=(body,)))


def counting(start: Number, stop: Number, step: Number = 1) -> Iterator[Value]:
    """A run-time `range`."""
    counter = Variable.of(cast(start, np.promote_types(current().index, common_type(start, stop))))
    with forever() as end:
        i = counter.get()
        leave(end, negate(where(step > 0, i < stop, i > stop)))
        yield i
        counter.set(i + step)


def outlined(name: str, function: Callable[..., object], *operands: Value) -> None:
    """Call rare code that is emitted once for its name, and sees nothing but its operands."""
    body: Body = []
    with current().back_in(body, []):
        function(*(record("parameter", dtype=it.dtype, detail=n) for n, it in enumerate(operands)))
    record("call", *operands, detail=(name, body))
