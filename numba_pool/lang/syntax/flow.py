"""Branches, loops and exits that are decided at run time.

Each path is traced in turn, from a copy of the state. Where paths meet, `Merge` joins their states.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import NoReturn, TypeVar, cast

from ..errors import KernelError, Line, NotKnownError, NotUnrolledError
from ..form.control import record_if
from ..form.nodes import Body, Label, Node, walk
from ..form.trace import Scope, current, setting
from ..form.values import Number, is_known, record
from .patterns import LayoutOf, Merge
from .state import State, Variables

Result = TypeVar("Result")


class Unreachable(BaseException):
    """The path being traced has left for somewhere else. Tracing goes on with the next one."""


@dataclass
class _Arrival:
    """A path at its end. It sets the merged variables in `body`, once those are known."""

    state: State
    scopes: list[Scope]
    body: Body


@dataclass(eq=False)
class Exit:
    """The end of a function, of a loop or of one turn."""

    scope: Scope
    label: Label = field(default_factory=Label)
    result: Variables = field(default_factory=Variables)
    arrivals: list[_Arrival] = field(default_factory=list)
    is_certain: bool = False  # it was taken on the only path there is


@dataclass(frozen=True)
class LoopBody:
    """What the syntax says of a loop's statements."""

    variables: Variables
    assigned: frozenset[str]
    size: int


@dataclass
class Flow:
    """What tracing knows of the calls and constructs that it is in."""

    is_outside: Callable[[object], bool] = lambda thing: False  # such things cannot change
    call: Callable[..., object] = lambda *_: None  # the dialect's, for Python's callbacks
    line: Line | None = None  # the user's, being traced
    roots: list[object] = field(default_factory=list)  # every call's variables
    exits: list[Exit] = field(default_factory=list)
    coming: list[LoopBody] = field(default_factory=list)  # what the next loop will run
    loops: int = 0  # run-time ones around the code being traced
    copies: int = 1  # of the code being traced, made by unrolling the loops around it
    maybe_unset: set[str] = field(default_factory=set)  # variables that carry whether they are set

    @contextmanager
    def holding(self, thing: object) -> Iterator[None]:
        self.roots.append(thing)
        try:
            yield
        finally:
            self.roots.pop()

    def _state(self, *more: object) -> State:
        return State([*self.roots, *more], self.is_outside)

    def _arrive(self, result: Variables, value: object) -> _Arrival:
        result["result"] = value
        arrival = _Arrival(self._state(result), list(current().scopes), [])
        current().record(Node("block", detail=Label(), bodies=(arrival.body,)))
        return arrival

    def _meet(self, arrivals: list[_Arrival], node: Node, layout_of: LayoutOf) -> None:
        """Record the construct that the paths run through, and go on in their merged state."""
        if not arrivals:
            current().record(node)
            raise Unreachable
        merge = Merge(arrivals[0].state, layout_of)
        for arrival in arrivals[1:]:
            merge.include(arrival.state)
        merge.declare()
        for arrival in arrivals:
            with current().back_in(arrival.body, arrival.scopes):
                merge.assign(arrival.state)
        current().record(node)
        merge.install()

    def branch(
        self,
        condition: Number,
        yes: Callable[[], Result],
        no: Callable[[], Result],
        layout_of: LayoutOf,
    ) -> Result:
        """`yes() if condition else no()`."""
        if is_known(condition):
            return yes() if condition else no()
        before, result, arrivals, bodies = self._state(), Variables(), [], []
        for arm in (yes, no):
            current().open()
            with suppress(Unreachable):
                arrivals.append(self._arrive(result, arm()))
            bodies.append(current().close())
            before.check_sealed()
            before.restore()
        current().open(False)
        record_if(condition, bodies[0], bodies[1])
        self._meet(arrivals, current().close()[-1], layout_of)
        return cast(Result, result["result"])

    def block(self, body: Callable[[Exit], Result], layout_of: LayoutOf) -> Result:
        """Code that `leave` can end early."""
        end = Exit(current().open(is_conditional=False))
        self.exits.append(end)
        try:
            value = body(end)
            if end.arrivals:
                end.arrivals.append(self._arrive(end.result, value))
            else:
                end.result["result"], end.is_certain = value, True
        except Unreachable:
            pass
        finally:
            self.exits.pop()
        if end.arrivals:
            end.arrivals[0].state.check_sealed()
            node = Node("block", detail=end.label, bodies=(current().close(),))
            self._meet(end.arrivals, node, layout_of)
        else:
            current().dissolve()
            if not end.is_certain:
                raise Unreachable
        return cast(Result, end.result["result"])

    def leave(self, end: Exit, value: object = None) -> NoReturn:
        scopes = current().scopes
        if any(scope.is_conditional for scope in scopes[scopes.index(end.scope) :]):
            end.arrivals.append(self._arrive(end.result, value))
            end.scope.is_conditional = True
            record("exit", detail=end.label)
        else:
            end.result["result"], end.is_certain = value, True
        raise Unreachable

    def repeat(
        self, turn: Callable[[], None], layout_of: LayoutOf, may_transform: bool
    ) -> NoReturn:
        """A loop that only `leave` ends. It is traced until its variables fit every turn."""
        trace, entry = current(), self._state()
        merge = Merge(entry, layout_of)
        for coming in self.coming:
            merge.expect_change(coming.variables, coming.assigned)
        while True:
            undo, arrivals = self._checkpoint(entry), self._arrivals()
            merge.declare()
            merge.assign(entry)
            trace.open()
            merge.install()
            back = self._turn(turn)
            body = trace.close()
            entry.check_sealed()
            if back is None or not merge.include(back.state, is_loop=True):
                break
            undo()
        if back is not None:
            if self._arrivals() == arrivals and not any(node.op == "fail" for node in walk(body)):
                raise KernelError("this loop never ends")
            with trace.back_in(back.body, back.scopes):
                merge.assign(back.state)
        trace.record(Node("loop", detail=may_transform, bodies=(body,)))
        raise Unreachable

    def _turn(self, turn: Callable[[], None]) -> _Arrival | None:
        self.loops += 1
        try:
            turn()
        except Unreachable:
            return None
        finally:
            self.loops -= 1
        return self._arrive(Variables(), None)

    def _arrivals(self) -> list[int]:
        return [len(end.arrivals) for end in self.exits]

    def _checkpoint(self, state: State) -> Callable[[], None]:
        """A function that takes back all that is traced from now on."""
        trace, scope, line = current(), current().scopes[-1], self.line
        scopes, nodes, known = list(trace.scopes), len(scope.body), dict(scope.known)
        exits = [(end, len(end.arrivals), end.scope.is_conditional) for end in self.exits]

        def undo() -> None:
            trace.scopes, scope.known, self.line = list(scopes), dict(known), line
            del scope.body[nodes:]
            for end, arrivals, is_conditional in exits:
                end.scope.is_conditional = is_conditional
                del end.arrivals[arrivals:]
            state.restore()

        return undo

    def attempt(self, first: Callable[[], object], otherwise: Callable[[], object]) -> None:
        """Trace in one way or, if that needs a number that it does not know, in another."""
        before = self._state()
        undo = self._checkpoint(before)
        try:
            first()
        except NotKnownError as error:
            before.check_sealed()
            line = self.line
            undo()
            try:
                otherwise()
            except NotUnrolledError:
                self.line = line
                raise error from None


_flow: ContextVar[Flow] = ContextVar("flow")
following = functools.partial(setting, _flow)


def flow() -> Flow:
    current()  # which says what is wrong outside a kernel
    return _flow.get()
