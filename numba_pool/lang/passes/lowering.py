"""Recording a user's code again, one work-item wide, with the machine's nodes for its own."""

from __future__ import annotations

from collections.abc import Callable

from ..form.control import block, leave, when
from ..form.details import Allocation, Division
from ..form.formats import Format
from ..form.nodes import Body, Node, walk
from ..form.spans import Memory
from ..form.target import target
from ..form.values import Number, Value, cast, floor_divide, quotient, view, where
from .atomics import atomically
from .copying import Copying
from .reports import report_failure, report_text

Allocator = Callable[[Node], Value]


class Lowering(Copying):
    def run(self, body: Body) -> None:
        with block(self.end):
            self.body(body)

    def _fail(self, node: Node) -> None:
        report_failure(node.detail, self.operands(node))
        leave(self.end)

    def _print(self, node: Node) -> None:
        report_text(node.detail, self.operands(node))

    def _barrier(self, node: Node) -> None:
        if target().runs_groups:
            target().barrier(node.detail.ordering)
        else:
            self.copy(node, [cast(False, bool)])

    def _fence(self, node: Node) -> None:
        target().fence(node.detail)

    # Numbers.

    def _division(self, node: Node) -> Value:
        return divided(node.op, node.detail, *self.operands(node))

    def _library(self, node: Node) -> Value:
        return target().library_call(node.detail, self.operands(node))

    def _given(self, node: Node) -> Value:
        return node.detail(*self.operands(node))

    def _taken(self, node: Node) -> None:
        node.detail(*self.operands(node))

    # Memory.

    def _wrap(self, node: Node) -> Value:
        return wrapped(*self.operands(node))

    def _check(self, node: Node) -> Value:
        index, length, *words = self.operands(node)
        for _ in when(is_outside(index, length), is_rare=True):
            report_failure(node.detail, words)
            leave(self.end)
        return index

    def _load(self, node: Node) -> Value:
        pointer, offset = self.operands(node)
        return Memory(pointer, node.dtype).read(offset)

    def _store(self, node: Node) -> None:
        pointer, offset, bits = self.operands(node)
        Memory(pointer, bits.dtype).write(offset, bits)

    def _atomic(self, node: Node) -> Value:
        pointer, offset, *numbers = self.operands(node)
        return atomically(node.detail, Memory(pointer, node.dtype), offset, *numbers)


def allocations(body: Body, allocate: Allocator) -> dict[Node, Value]:
    """The address for each `allocate` node."""
    nodes = [node for node in walk(body) if node.op == "allocate"]
    addresses: dict[Allocation, Value] = {}
    for node in nodes:
        if node.detail not in addresses:
            addresses[node.detail] = allocate(node)
    return {node: addresses[node.detail] for node in nodes}


def on_stack(lanes: int, node: Node) -> Value:
    return target().allocate(
        node.dtype, Format(node.detail.dtype.name).storage, node.detail.count * lanes
    )


def divided(symbol: str, division: Division, a: Value, b: Value) -> Value:
    divisor: Number = b if division.divisor is None else division.divisor
    if division.divisor == 0:
        return a * 0
    if division.is_natural:
        whole = where(divisor == 0, 0, quotient(a, where(divisor == 0, 1, divisor)))
    else:
        whole = floor_divide(a.dtype, a, divisor)
    return whole if symbol == "//" else where(divisor == 0, 0, a - whole * divisor)


def wrapped(index: Value, length: Value) -> Value:
    return where(index < 0, index + length, index)


def is_outside(index: Value, length: Value) -> Value:
    unsigned = f"u{index.dtype.itemsize}"
    return view(index, unsigned) >= view(length, unsigned)
