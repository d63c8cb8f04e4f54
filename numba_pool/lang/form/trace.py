"""The recording in progress.

Tracing runs a kernel's Python once, on stand-ins for its run-time arguments. Whatever is known at
that point (windows, lanes, formats) is ordinary Python. The rest is recorded as nodes.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Hashable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import ParamSpec, TypeVar, cast

import numpy as np

from ..errors import KernelError
from .nodes import Body, Node

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")


@dataclass(eq=False)
class Scope:
    """A body being recorded. Its values cannot be used once it is closed."""

    is_conditional: bool = True  # whether a work-item may skip or repeat what comes next in it
    body: Body = field(default_factory=list)
    known: dict[Hashable, tuple[object, object]] = field(default_factory=dict)  # see `shared`
    is_closed: bool = False
    heir: Scope | None = None  # the scope that has taken over its nodes

    @property
    def is_open(self) -> bool:
        return self.heir.is_open if self.heir else not self.is_closed


@dataclass
class Facts:
    """What tracing finds out that a launch needs to know."""

    written: set[int] = field(default_factory=set)  # among the arrays of a user's kernel
    tables: list[np.ndarray] = field(default_factory=list)  # arrays that it brings along
    reports: bool = False  # it may fail or print
    prints: bool = False
    local_bytes: int = 0
    private_bytes: int = 0
    effort: int = 1  # a guess at the operations in one work-item
    lanes: int = 1  # work-items that run as one vector
    why_not_wider: str = ""
    survey: object = None  # of a user's kernel, to fit later launches by


@dataclass(eq=False)
class Trace:
    index: np.dtype  # of offsets and loop counters
    coordinate: np.dtype  # of positions that differ from lane to lane
    few_items: bool  # every work-item index is below 2**31
    facts: Facts = field(default_factory=Facts)
    scopes: list[Scope] = field(default_factory=lambda: [Scope()])
    read: set[Node] = field(default_factory=set)  # the addresses of buffers
    written: set[Node] = field(default_factory=set)

    def record(self, node: Node) -> Node:
        self.scopes[-1].body.append(node)
        return node

    def open(self, is_conditional: bool = True) -> Scope:
        self.scopes.append(Scope(is_conditional))
        return self.scopes[-1]

    def close(self) -> Body:
        scope = self.scopes.pop()
        scope.is_closed = True
        return scope.body

    def dissolve(self) -> None:
        """Close a scope that turned out not to be needed. Its parent takes over."""
        scope, parent = self.scopes.pop(), self.scopes[-1]
        scope.heir = parent
        parent.body += scope.body
        parent.known |= scope.known

    @contextmanager
    def back_in(self, body: Body, scopes: list[Scope]) -> Iterator[None]:
        """Add to a finished body, in which `scopes` were open."""
        now, closed = self.scopes, [scope for scope in scopes if scope.is_closed]
        self.scopes = [Scope(body=body)]
        for scope in closed:
            scope.is_closed = False
        yield
        for scope in closed:
            scope.is_closed = True
        self.scopes = now


_current: ContextVar[Trace] = ContextVar("trace")


@contextmanager
def setting(variable: ContextVar[Result], value: Result) -> Iterator[Result]:
    token = variable.set(value)
    try:
        yield value
    finally:
        variable.reset(token)


recording = functools.partial(setting, _current)


def current() -> Trace:
    try:
        return _current.get()
    except LookupError:
        raise KernelError("device code runs only inside a kernel: use parallel_for") from None


def _identify(argument: object) -> object:
    if isinstance(argument, (tuple, list, range)):
        return tuple(map(_identify, argument))
    if isinstance(argument, (float, np.generic)):
        return repr(argument), type(argument)  # 0.0 is not -0.0
    if argument is None or isinstance(argument, (int, str, np.dtype)):
        return argument, type(argument)
    return id(argument)


def shared(function: Callable[Arguments, Result]) -> Callable[Arguments, Result]:
    """Record a pure operation once for the same operands, and reuse the result while in scope.

    Kernels can then ask for a load or a bound wherever it reads best, and LLVM gets little to do.
    """

    @functools.wraps(function)
    def reusing(*arguments: Arguments.args, **keywords: Arguments.kwargs) -> Result:
        trace = _current.get(None)
        if trace is None or keywords:
            return function(*arguments, **keywords)
        key = function, _identify(arguments)
        for scope in trace.scopes:
            if key in scope.known:
                return cast(Result, scope.known[key][0])
        result = function(*arguments, **keywords)
        trace.scopes[-1].known[key] = result, arguments  # the arguments keep their ids taken
        return result

    return reusing
