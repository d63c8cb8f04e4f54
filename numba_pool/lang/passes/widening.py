"""Running neighbouring work-items as the lanes of a vector.

A mask says which lanes are active, and wherever code runs, at least one is. Both arms of a branch
that splits run in turn, each for its own lanes. Lanes that take an exit wait at its label.
"""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from ..form.control import Variable, block, leave, when
from ..form.lanes import lane_numbers
from ..form.nodes import BOOL, LANEWISE, PRIVATE, Body, Label, Node, walk
from ..form.spans import Memory
from ..form.target import active_lanes, any_lane, staged, target
from ..form.values import Number, Value, cast, clamp, full, maximum, minimum, where
from . import accesses
from .atomics import atomically
from .lowering import Lowering, divided, is_outside, wrapped
from .reports import report_failure
from .shapes import UNIFORM, VARYING, Shapes

_CHEAP = (LANEWISE - {"quotient", "divide"}) | {
    "constant",
    "variable",
    "get",
    "set",
    "if",
    "exit",
    "block",
}
_MOST_CHEAP_NODES = 16  # in an arm that is quicker to run than to skip


@dataclass(frozen=True, eq=False)
class Linear:
    base: Value  # lane 0
    stride: int
    holds: Number = True
    otherwise: Callable[[], Value] | None = None  # records the lanes, if `holds` may be false


class Widening(Lowering):
    """`values` holds a `Linear` for each node of that shape."""

    def __init__(self, given: dict[Node, Value], shapes: Shapes, lanes: int) -> None:
        super().__init__({node: self._shaped(shapes, node, value) for node, value in given.items()})
        self.shapes, self.lanes = shapes, lanes
        self.stops: list[Label] = []  # where to go on once no lane is active
        self.waiting: dict[Label, Variable] = {}

    @staticmethod
    def _shaped(shapes: Shapes, node: Node, value: Value) -> Value:
        stride = shapes[node].stride
        return Linear(value, stride) if stride else value  # type: ignore[return-value]

    def cut(self, body: Body, count: Value) -> Value:
        """How many of the next `count` work-items can run together. See `Shapes.cuts`."""
        for node in (node for node in walk(body) if node in self.shapes.cuts):
            a, b = map(self._early, node.operands)
            assert isinstance(a, Linear)
            left = b - divided("%", node.detail, a.base, b)
            count = minimum(count, cast(clamp(left, 1, self.lanes), count.dtype))
            self._early(node)
        return count

    def _early(self, node: Node) -> Value:
        if node not in self.values and node.op not in ("scalar", "array"):
            for operand in node.operands:
                self._early(operand)
            self.values[node] = self.lower(node)
        return self.value(node)

    def run(self, body: Body, mask: Number = True) -> None:
        self.everyone = full(mask, BOOL, self.lanes)
        self.mask = Variable.of(self.everyone)
        with self._stop():
            self.body(body)

    # Numbers.

    def vector(self, thing: Value | Linear) -> Value:
        if isinstance(thing, Value):
            return full(thing, thing.dtype, self.lanes)
        if thing.otherwise:
            return thing.otherwise()
        return thing.base + cast(lane_numbers(self.lanes, 1), thing.base.dtype) * thing.stride

    def _vectors(self, node: Node) -> list[Value]:
        return list(map(self.vector, self.operands(node)))

    def copy(self, node: Node, operands: list[Value] | None = None, lanes: int = 0) -> Value:
        shape, copy = self.shapes[node], super().copy
        if operands or shape == VARYING:
            return copy(node, operands or self._vectors(node), lanes if operands else self.lanes)
        parts: list[Value | Linear] = list(self.operands(node))
        base = copy(node, [part.base if isinstance(part, Linear) else part for part in parts])
        if not shape.stride or shape.is_sure:
            return self._shaped(self.shapes, node, base)
        holds = functools.reduce(operator.and_, [p.holds for p in parts if isinstance(p, Linear)])
        otherwise = lambda: copy(node, self._vectors(node), self.lanes)  # noqa: E731
        return Linear(base, shape.stride, holds, otherwise)  # type: ignore[return-value]

    def _division(self, node: Node) -> Value:
        a, b = self.operands(node)
        if node in self.shapes.cuts:
            assert isinstance(a, Linear)
            return self._shaped(self.shapes, node, divided(node.op, node.detail, a.base, b))
        return divided(
            node.op, node.detail, *((a, b) if self.shapes[node] == UNIFORM else self._vectors(node))
        )

    def _library(self, node: Node) -> Value:
        if self.shapes[node] == UNIFORM:
            return super()._library(node)
        harmless = [where(self.mask.get(), x, 1) for x in self._vectors(node)]  # junk may be slow
        return target().library_call(node.detail, harmless)

    def _given(self, node: Node) -> Value:
        return self.vector(super()._given(node))

    def _taken(self, node: Node) -> None:
        node.detail(*self._vectors(node))

    def _variable(self, node: Node) -> Value:
        return super().copy(node, lanes=self.lanes if self.shapes[node] == VARYING else 1)

    def _get(self, node: Node) -> Value:
        variable = self.value(node.operands[0])
        return self._shaped(self.shapes, node, super().copy(node, lanes=variable.lanes))

    def _set(self, node: Node) -> None:
        variable, new = self.operands(node)
        if variable.lanes > 1:
            new = self.vector(new)
        elif isinstance(new, Linear):
            new = new.base
        if node in self.shapes.masked:
            old = super().copy(Node("get", (), variable.dtype, self.lanes), [variable])
            new = where(self.mask.get(), new, old)
        super().copy(node, [variable, new])

    # Control.

    @contextmanager
    def _stop(self, label: Label | None = None) -> Iterator[None]:
        with block(label) as end:
            self.stops.append(end)
            yield
            self.stops.pop()

    def _stop_if_idle(self) -> None:
        leave(self.stops[-1], ~any_lane(self.mask.get()))

    def _if(self, node: Node) -> None:
        if node not in self.shapes.splits:
            return super()._if(node)
        (condition,), before = self._vectors(node), self.mask.get()
        survivors = Variable(BOOL, self.lanes)
        for arm, holds in zip(node.bodies, (condition, ~condition), strict=True):
            mask = where(before, holds, False)  # unlike `&`, this is sure to ignore junk
            self.mask.set(mask)
            for _ in when(_is_cheap(arm) or any_lane(mask), node.detail and arm is node.bodies[0]):
                with self._stop():
                    self.body(arm)
            survivors.set(survivors.get() | self.mask.get())
        self.mask.set(survivors.get() if _has_escape(node) else before)
        if _has_escape(node):
            self._stop_if_idle()

    def _block(self, node: Node) -> None:
        if node not in self.shapes.splits:
            return super()._block(node)
        label, before = self.labels[node.detail], self.mask.get()
        self.waiting[label] = Variable(BOOL, self.lanes)
        with self._stop(label):
            self.body(node.bodies[0])
        self.mask.set(self.mask.get() | self.waiting[label].get() if _has_escape(node) else before)
        if _has_escape(node):
            self._stop_if_idle()

    def _exit(self, node: Node) -> None:
        if node not in self.shapes.masked:
            return super()._exit(node)
        waiting = self.waiting[self.labels[node.detail]]
        waiting.set(waiting.get() | self.mask.get())
        self.mask.set(False)
        leave(self.stops[-1])

    def _report(self, node: Node, words: list[Value], lanes: Value) -> None:
        firsts = [target().first_of(self.vector(w), lanes) if self._varies(w) else w for w in words]
        report_failure(node.detail, firsts)

    def _varies(self, thing: Value | Linear) -> bool:
        return isinstance(thing, Linear) or thing.lanes > 1

    def _fail(self, node: Node) -> None:
        self._report(node, self.operands(node), self.mask.get())
        self.mask.set(False)
        leave(self.stops[-1])

    def _barrier(self, node: Node) -> None:
        super().copy(node, [any_lane(self.mask.get() ^ self.everyone)])

    # Memory.

    def _ends(self, index: Linear) -> tuple[Value, Value]:
        """The lowest of all lanes, and the highest."""
        last = index.base + index.stride * (self.lanes - 1)
        return (index.base, last) if index.stride > 0 else (last, index.base)

    def _wrap(self, node: Node) -> Value:
        index: Value | Linear = self.value(node.operands[0])
        if not self.shapes[node].stride:
            return wrapped(
                *(self.operands(node) if self.shapes[node] == UNIFORM else self._vectors(node))
            )
        assert isinstance(index, Linear)
        holds = (self._ends(index)[0] >= 0) & index.holds
        return Linear(index.base, index.stride, holds, lambda: wrapped(*self._vectors(node)))  # type: ignore[return-value]

    def _check(self, node: Node) -> Value:
        index, length, *words = self.operands(node)
        if self.shapes[node] == UNIFORM:
            is_suspect: Number = is_outside(index, length)
        elif isinstance(index, Linear) and self.shapes[node] != VARYING:
            room = maximum(length - abs(index.stride) * (self.lanes - 1), 0)
            is_suspect = is_outside(self._ends(index)[0], room) | (index.holds ^ True)
        else:
            index, is_suspect = self.vector(index), True
        for _ in when(is_suspect, is_rare=True):
            is_out = where(
                self.mask.get(), is_outside(self.vector(index), self.vector(length)), False
            )
            for _ in when(any_lane(is_out), is_rare=True):
                self._report(node, words, is_out)
                self.mask.set(self.mask.get() & ~is_out)
                self._stop_if_idle()
        return index

    def _place(self, node: Node, dtype: Number) -> accesses.Place:
        pointer, offset, *_ = self.operands(node)
        memory, mask = Memory(pointer, dtype), self.mask.get()
        if pointer.dtype == PRIVATE:  # the lanes' arrays are interleaved
            numbers = cast(lane_numbers(self.lanes, 1), self.vector(offset).dtype)
            offsets = lambda: self.vector(offset) * self.lanes + numbers  # noqa: E731
            start = None if self._varies(offset) else offset * self.lanes
            return accesses.Place(memory, mask, offsets, start, is_own=True)
        vector = functools.partial(self.vector, offset)
        if isinstance(offset, Linear):
            is_shuffled = (
                node.op == "load" and abs(offset.stride) <= accesses.LONGEST_SHUFFLED_STRIDE
            )
            if is_shuffled or offset.stride == 1:
                return accesses.Place(
                    memory, mask, vector, offset.base, offset.holds, False, offset.stride
                )
        return accesses.Place(memory, mask, vector)

    def _load(self, node: Node) -> Value:
        if self.shapes[node] == UNIFORM:
            return super()._load(node)
        return self._place(node, node.dtype).load()

    def _store(self, node: Node) -> None:
        pointer, offset, bits = self.operands(node)
        if pointer.dtype != PRIVATE and not self._varies(offset) and not self._varies(bits):
            return super()._store(node)
        self._place(node, node.operands[2].dtype).store(self.vector(bits))

    def _atomic(self, node: Node) -> Value:
        memory = Memory(self.value(node.operands[0]), node.dtype)
        operands = [staged(self.vector(self.value(operand))) for operand in node.operands[1:]]
        old = staged(full(0, node.dtype, self.lanes))
        for lane in active_lanes(self.mask.get()):
            old.write(lane, atomically(node.detail, memory, *(it.read(lane) for it in operands)))
        return old.read(0, self.lanes)


def _is_cheap(arm: Body) -> bool:
    """Whether it is harmless with no lane active, and short."""
    nodes = list(walk(arm))
    has_branch = any(node.op == "if" for node in nodes)
    is_harmless = all(
        node.op in _CHEAP and not (node.op == "exit" and has_branch) for node in nodes
    )
    return is_harmless and sum(node.op != "constant" for node in nodes) <= _MOST_CHEAP_NODES


def _has_escape(construct: Node) -> bool:
    """Whether lanes can leave it otherwise than at its end."""
    nodes = list(walk([construct]))
    own = {node.detail for node in nodes if node.op == "block"}
    return any(n.op in ("fail", "check") or (n.op == "exit" and n.detail not in own) for n in nodes)
