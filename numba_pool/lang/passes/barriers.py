"""Barriers where a work-group is a loop.

The group runs in rounds. In each, its vectors of work-items run in turn, from the barrier that they
stopped at to the next. What lives across a barrier is kept in a frame for each vector.
"""

from __future__ import annotations

import functools
from dataclasses import dataclass

from llvmlite import ir

from ..form.control import Variable, block, leave, recorded, when
from ..form.llvm import Output, Parts
from ..form.nodes import INT32, LANEWISE, Body, Label, Node, walk
from ..form.trace import current
from ..form.values import Value, cast
from .pruning import prune
from .reports import report_failure

_SLOT_ALIGNMENT = 64


@dataclass
class Resumable:
    """Code for one vector, which can stop at a barrier and go on from it."""

    body: Body
    preamble: Body  # what is quicker to work out again than to keep
    barriers: list[Node]
    saved: dict[Node, list[Node]]  # by barrier: the variables that live across it
    slots: dict[Node, int]  # their offsets in a frame
    frame_bytes: int

    @classmethod
    def of(cls, body: Body) -> Resumable:
        body = prune(body)
        preamble = _hoisted(body, set().union(*_live_across(body).values()))
        _pass_through_variables(body, set().union(*_live_across(body).values()))
        live = _live_across(body)
        order = [node for node in walk(body) if node.op == "variable"]
        saved = {barrier: [n for n in order if n in nodes] for barrier, nodes in live.items()}
        slots, size = {}, 0
        for variable in sorted(set().union(*live.values()), key=order.index):
            length = variable.lanes * variable.dtype.itemsize
            alignment = min(length, _SLOT_ALIGNMENT)
            slots[variable] = size = size + -size % alignment
            size += length
        return cls(body, preamble, list(live), saved, slots, size + -size % _SLOT_ALIGNMENT)

    def run(self, frame: Value, resumed: Value, abandon: Label) -> Value:
        """Go on from the barrier of a number, counted from 1. Returns the next, or 0 at the end."""
        reached, landings = Variable(INT32), {barrier: Label() for barrier in self.barriers}
        current().scopes[-1].body.extend(self.preamble)
        with block() as paused:

            def pause(barrier: Node) -> None:
                for _ in when(Value(barrier.operands[0]), is_rare=True):
                    report_failure(barrier.detail.site, [])
                    leave(abandon)
                self._copy(frame, barrier, is_saving=True)
                reached.set(self.barriers.index(barrier) + 1)
                leave(paused)
                current().record(Node("landing", detail=landings[barrier]))
                self._copy(frame, barrier, is_saving=False)

            for number, barrier in enumerate(self.barriers, 1):
                leave(landings[barrier], resumed == number)
                barrier_code = recorded(functools.partial(pause, barrier))
                barrier.op, barrier.bodies = "block", (barrier_code,)
            current().scopes[-1].body.extend(self.body)
        self.sites = [barrier.detail.site for barrier in self.barriers]
        for barrier in self.barriers:
            barrier.operands, barrier.detail = (), Label()
        return reached.get()

    def report_mismatch(self, number: Value) -> None:
        for n, site in enumerate(self.sites, 1):
            for _ in when(cast(number, INT32) == n):
                report_failure(site, [])

    def _copy(self, frame: Value, barrier: Node, is_saving: bool) -> None:
        def emit(offset: int, out: Output, pointer: Parts, places: Parts) -> None:
            (own,), builder = places, out.builder
            kept = builder.bitcast(builder.gep(pointer[0], [ir.IntType(64)(offset)]), own.type)
            source, destination = (own, kept) if is_saving else (kept, own)
            builder.store(builder.load(source, align=1), destination, align=1)

        for variable in self.saved[barrier]:
            copy = functools.partial(emit, self.slots[variable])
            current().record(Node("effect", (frame.node, variable), detail=copy))


def _live_across(body: Body) -> dict[Node, set[Node]]:
    """For each barrier, the nodes from before it that may be used after it."""
    nodes = list(walk(body))
    numbers = {node: n for n, node in enumerate(nodes)}
    last_use: dict[Node, int] = {}

    def note(inner: Body, loops: list[Node]) -> None:
        for node in inner:
            for operand in node.operands[node.op == "set" :]:
                if operand in numbers:  # a loop that began after it uses it until its own end
                    later = (loop for loop in loops if numbers[loop] > numbers[operand])
                    end = ends.get(next(later, node), numbers[node])
                    last_use[operand] = max(last_use.get(operand, 0), end)
            for nested in node.bodies:
                note(nested, [*loops, node] if node.op == "loop" else loops)

    ends = {n: numbers[n] + len(list(walk([n]))) for n in nodes if n.op == "loop"}
    note(body, [])
    return {
        barrier: {node for node, end in last_use.items() if numbers[node] < numbers[barrier] < end}
        for barrier in nodes
        if barrier.op == "barrier"
    }


def _hoisted(body: Body, wanted: set[Node]) -> Body:
    """Take out those of the wanted nodes that depend only on what comes before the body."""
    nodes = list(walk(body))
    own, pure = set(nodes), set()
    for node in nodes:
        is_simple = node.op in LANEWISE or node.op in ("constant", "splat", "report", "table")
        if is_simple and all(operand in pure or operand not in own for operand in node.operands):
            pure.add(node)
    moved = wanted & pure
    for node in reversed(nodes):
        if node in moved:
            moved |= own.intersection(node.operands)
    for inner in (body, *(inner for node in nodes for inner in node.bodies)):
        inner[:] = [node for node in inner if node not in moved]
    return [node for node in nodes if node in moved]


def _pass_through_variables(body: Body, wanted: set[Node]) -> None:
    """Keep each of some results in a variable, and read that at each use."""
    variables = {n: Node("variable", (), n.dtype, n.lanes) for n in wanted if n.op != "variable"}
    for inner in (body, *(inner for node in walk(body) for inner in node.bodies)):
        rewritten = []
        for node in inner:
            reads = {
                n: Node("get", (variables[n],), n.dtype, n.lanes)
                for n in node.operands
                if n in variables
            }
            node.operands = tuple(reads.get(operand, operand) for operand in node.operands)
            rewritten += [*reads.values(), node]
            if node in variables:
                rewritten += [variables[node], Node("set", (variables[node], node))]
        inner[:] = rewritten
