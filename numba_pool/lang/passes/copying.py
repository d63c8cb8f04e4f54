"""Recording a body again. The passes that change nodes on the way start from this."""

from __future__ import annotations

import functools
from collections import defaultdict

from ..form.control import block, leave, record_if, recorded
from ..form.nodes import Body, Label, Node
from ..form.trace import current
from ..form.values import Value


class Copying:
    """Has a method for each op that it does not simply copy."""

    def __init__(self, given: dict[Node, Value]) -> None:
        """`given` stands for the nodes that are not to be recorded again, such as positions."""
        self.values: dict[Node, Value] = dict(given)
        self.labels: defaultdict[Label, Label] = defaultdict(Label)
        self.end = Label()  # of the work-item

    def body(self, body: Body) -> None:
        for node in body:
            if node not in self.values:
                self.values[node] = self.lower(node)

    def lower(self, node: Node) -> Value:
        name = "division" if node.op in ("//", "%") else node.op
        return getattr(self, f"_{name}", self.copy)(node)

    def value(self, node: Node) -> Value:
        """A node from before the body stands for itself."""
        return self.values[node] if node in self.values else Value(node)

    def operands(self, node: Node) -> list[Value]:
        return [self.value(operand) for operand in node.operands]

    def copy(self, node: Node, operands: list[Value] | None = None, lanes: int = 0) -> Value:
        nodes = tuple(value.node for value in operands or self.operands(node))
        return Value(
            current().record(Node(node.op, nodes, node.dtype, lanes or node.lanes, node.detail))
        )

    # Control.

    def _if(self, node: Node) -> None:
        arms = [recorded(functools.partial(self.body, body)) for body in node.bodies]
        record_if(self.value(node.operands[0]), arms[0], arms[1], node.detail)

    def _loop(self, node: Node) -> None:
        body = recorded(lambda: self.body(node.bodies[0]))
        current().record(Node("loop", detail=node.detail, bodies=(body,)))

    def _block(self, node: Node) -> None:
        with block(self.labels[node.detail]):
            self.body(node.bodies[0])

    def _exit(self, node: Node) -> None:
        leave(self.labels[node.detail])
