"""Running a user's code for each work-item of a range. This chooses the other passes."""

from __future__ import annotations

import functools
import math
from collections.abc import Iterator, Sequence
from contextlib import nullcontext
from dataclasses import dataclass

import numpy as np

from ..errors import KernelError
from ..form.control import Variable, block, counting, forever, leave, recorded, when
from ..form.indices import IndexSpace, decode
from ..form.lanes import lane_numbers
from ..form.llvm import raw
from ..form.nodes import INT32, INT64, LOCAL, PRIVATE, Body, Node, walk
from ..form.target import CACHE_LINE, any_lane, target
from ..form.trace import current
from ..form.values import Number, Value, cast, is_known, maximum, minimum
from .barriers import Resumable
from .lowering import Lowering, allocations, on_stack
from .pruning import has, prune
from .shapes import LINEAR, UNIFORM, Shapes
from .surviving import Surviving
from .widening import Widening
from .worth import effort, gains_by_widening

_MOST_STACK_BYTES = 16 << 10  # of one array
_MOST_FRAME_BYTES = 128 << 10  # of all of them: a thread's whole stack may be just 512 KiB


def run_items(
    body: Body, space: IndexSpace, units: Sequence[Value], lanes: int | None, vectors: int
) -> None:
    """`units` are the launch's begin, end and batch.

    `lanes` work-items run together or, if that is None and it pays, some native vectors of them.
    """
    body, facts = prune(body), current().facts
    memory = {node.detail: node.dtype for node in walk(body) if node.op == "allocate"}
    facts.local_bytes = sum(it.size for it, space in memory.items() if space == LOCAL)
    facts.private_bytes = sum(it.size for it, space in memory.items() if space == PRIVATE)
    facts.effort = effort(body)
    if not target().runs_groups:
        loops = _Loops(body, space, lanes, vectors)
        for first, stop in target().claims(*units):
            loops.run(first, stop)
        return
    is_bound = has(body, "barrier") and not target().exits_past_barriers
    for position in target().positions(space, units[1]):
        given = _positions(body, position) | allocations(body, functools.partial(on_stack, 1))
        (Surviving if is_bound else Lowering)(given).run(body)


def run_lanes(body: Body, lanes: int, mask: Number) -> None:
    """Run a user's code inside a tuned kernel, whose lanes its `given` nodes bring."""
    body = prune(body)
    given, shapes = allocations(body, functools.partial(on_stack, lanes)), Shapes(body, {})
    if obstacle := _obstacle(body, shapes):
        raise KernelError(f"it cannot run inside an operator, since {obstacle}")
    mask = mask if has(body, "loop", "load", "check", "fail") else True  # junk is harmless
    for _ in when(any_lane(mask)):
        if lanes == 1:
            Lowering(given).run(body)
        else:
            Widening(given, shapes, lanes).run(body, mask)


def _positions(body: Body, position: Sequence[Number]) -> dict[Node, Value]:
    return {n: cast(position[n.detail], n.dtype) for n in walk(body) if n.op == "position"}


def _obstacle(body: Body, shapes: Shapes) -> str:
    """Why work-items cannot run as the lanes of a vector, if they cannot."""
    for node in walk(body):
        if node.lanes > 1 or node.op in ("raw", "effect"):
            return "it has lanes of its own"
        if node.op == "print":
            return "it prints"
        if node.op == "atomic" and (
            node.detail.operation == "load" or "exchange" in node.detail.operation
        ):
            return "it may wait for another work-item, by an atomic load or exchange"
    return "which array it indexes differs between work-items" * shapes.has_varying_address()


@dataclass
class _Workspace:
    """Memory that a thread takes from the heap. Its size is known only once all is recorded."""

    pointer: Value | None = None
    size: int = 0

    def take(self, size: int, space: np.dtype, count: int = 1, number: Number = 0) -> Value:
        """One of `count` equal parts."""
        assert self.pointer is not None
        size += -size % CACHE_LINE
        offset, self.size = cast(number, INT64) * size + self.size, self.size + count * size
        return raw(
            lambda out, base, at: [out.builder.gep(base[0], at)], space, 1, self.pointer, offset
        )


class _Loops:
    """For a device whose threads each run many work-items."""

    def __init__(self, body: Body, space: IndexSpace, lanes: int | None, vectors: int) -> None:
        self.body, self.space, self.workspace = body, space, _Workspace()
        last = len(space.extents) + len(space.group) - 1
        given = {
            n: LINEAR if n.detail == last else UNIFORM for n in walk(body) if n.op == "position"
        }
        self.shapes, facts = Shapes(body, given, may_cut=not space.group), current().facts
        self.lanes = lanes or max(vectors * target().item_lanes, 1)
        if space.group:
            self.lanes = min(self.lanes, 1 << (space.group[-1] - 1).bit_length())
        why_not = _obstacle(body, self.shapes)
        if self.lanes == 1:
            why_not = why_not or ("lanes=1 is set" if lanes else "the range's rows are too short")
        elif not (lanes or space.group or gains_by_widening(body, self.shapes, self.lanes)):
            why_not = why_not or "it mostly reads or writes elements that lie far apart"
        facts.why_not_wider = why_not
        self.lanes = facts.lanes = 1 if why_not else self.lanes

    def run(self, first: Value, stop: Value) -> None:
        needs_heap = has(self.body, "barrier") or any(map(self._is_large, walk(self.body)))
        with target().heap(lambda: self.workspace.size) if needs_heap else nullcontext() as pointer:
            self.workspace.pointer = pointer
            if not self.space.group:
                return self._range(first, stop)
            for group in counting(first, stop):
                self._group(decode(group, self.space.extents[1:]))

    def _is_large(self, node: Node) -> bool:
        lanes = self.lanes if node.dtype == PRIVATE else 1
        is_crowded = current().facts.private_bytes * self.lanes > _MOST_FRAME_BYTES
        return node.op == "allocate" and (
            is_crowded or node.detail.size * lanes > _MOST_STACK_BYTES
        )

    def _allocate(self, vectors: int, vector: Number, node: Node) -> Value:
        """Private memory is kept apart for the given number of vectors."""
        is_private = node.dtype == PRIVATE
        lanes, vectors = (self.lanes, vectors) if is_private else (1, 1)
        if vectors == 1 and not self._is_large(node):
            return on_stack(lanes, node)
        return self.workspace.take(
            node.detail.size * lanes, node.dtype, vectors, vector * (vectors > 1)
        )

    def _vector(self, given: dict[Node, Value], count: Number) -> Number:
        """Run up to `count` work-items from the given position. Returns how many."""
        if self.lanes == 1:
            Lowering(given).run(self.body)
            return 1
        widening = Widening(given, self.shapes, self.lanes)
        count = widening.cut(self.body, minimum(count, self.lanes))
        numbers = cast(lane_numbers(self.lanes, 1), INT32)
        is_full = is_known(count) and count == self.lanes
        widening.run(self.body, is_full or numbers < cast(count, INT32))
        return count

    def _range(self, first: Value, stop: Value) -> None:
        memory = allocations(self.body, functools.partial(self._allocate, 1, 0))
        for outer, start, end in self._rows(first, stop):
            column = Variable.of(start)
            with forever(may_transform=self.lanes == 1) as done:
                now = column.get()
                leave(done, now >= end)
                given = memory | _positions(self.body, [*outer, now])
                column.set(now + self._vector(given, end - now))

    def _rows(self, first: Value, stop: Value) -> Iterator[tuple[list[Number], Value, Value]]:
        *outer, last = self.space.extents
        if not outer:
            yield [], first, stop
            return
        for row in counting(last.divide(first), last.divide(stop - 1) + 1):
            start = row * last.length
            yield (
                decode(row, outer[1:]),
                maximum(first - start, 0),
                minimum(stop - start, last.length),
            )

    def _group(self, outer: list[Number]) -> None:
        *rows, length = self.space.group
        in_a_row = -(-length // self.lanes)
        vectors = math.prod(rows) * in_a_row
        kept_apart = vectors if has(self.body, "barrier") else 1

        def start(vector: Value) -> tuple[dict[Node, Value], Number]:
            *inner, piece = decode(cast(vector, INT32), [*rows[1:], in_a_row] if rows else [])
            given = _positions(self.body, [*outer, *inner, piece * self.lanes])
            given |= allocations(self.body, functools.partial(self._allocate, kept_apart, vector))
            return given, length - piece * self.lanes if length % self.lanes else self.lanes

        if not has(self.body, "barrier"):
            for vector in counting(0, vectors):
                self._vector(*start(vector))
            return
        with block() as abandon:
            resumed = Variable(INT32)
            with forever() as done:
                agreed = Variable(INT32)
                for vector in counting(0, vectors):
                    code = Resumable.of(recorded(functools.partial(self._vector, *start(vector))))
                    frame = self.workspace.take(code.frame_bytes, PRIVATE, vectors, vector)
                    reached = code.run(frame, resumed.get(), abandon)
                    for _ in when((vector > 0) & (reached != agreed.get()), is_rare=True):
                        code.report_mismatch(maximum(reached, agreed.get()))
                        leave(abandon)
                    agreed.set(reached)
                leave(done, agreed.get() == 0)
                resumed.set(agreed.get())
