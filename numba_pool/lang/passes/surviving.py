"""For devices whose work-items must not end while their group goes on to a barrier.

An item that has failed goes on instead. It writes nothing more, and leaves the loops that it can.
"""

from __future__ import annotations

from ..form.control import Variable, block, leave, recorded, when
from ..form.nodes import BOOL, Body, Node
from ..form.trace import current
from ..form.values import Value, where
from .lowering import Lowering, is_outside
from .pruning import has
from .reports import report_failure


class Surviving(Lowering):
    def run(self, body: Body) -> None:
        self.has_failed = Variable(BOOL)
        super().run(body)

    def _fail(self, node: Node) -> None:
        report_failure(node.detail, self.operands(node))
        self.has_failed.set(True)

    def _check(self, node: Node) -> Value:
        index, length, *words = self.operands(node)
        for _ in when(is_outside(index, length), is_rare=True):
            report_failure(node.detail, words)
            self.has_failed.set(True)
        return where(is_outside(index, length), 0, index)

    def _loop(self, node: Node) -> None:
        if has(node.bodies[0], "barrier"):
            return super()._loop(node)
        with block() as end:

            def turn() -> None:
                self.body(node.bodies[0])
                leave(end, self.has_failed.get())

            current().record(Node("loop", detail=node.detail, bodies=(recorded(turn),)))

    def _store(self, node: Node) -> None:
        for _ in when(~self.has_failed.get()):
            super()._store(node)

    def _print(self, node: Node) -> None:
        for _ in when(~self.has_failed.get()):
            super()._print(node)

    def _atomic(self, node: Node) -> Value:
        old = Variable(node.dtype)
        for _ in when(~self.has_failed.get()):
            old.set(super()._atomic(node))
        return old.get()
