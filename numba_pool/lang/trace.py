"""The state of the kernel being traced.

Tracing runs a kernel's Python once, on stand-ins for its run-time arguments. Whatever is known
at that point (windows, lanes, formats) is ordinary Python; the rest becomes LLVM instructions.
"""

from __future__ import annotations

import functools
import itertools
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, TypeVar, cast

import numpy as np
from llvmlite import ir

if TYPE_CHECKING:
    from .target import Target

Function = TypeVar("Function", bound=Callable[..., Any])


class KernelError(TypeError):
    """A kernel, or a function linked into one, uses something that device code cannot do."""


class Retrace(Exception):
    """Tracing has learned something that changes the code before this point, so it starts over."""


@dataclass
class Learned:
    """What one pass over a kernel hands to the next."""

    variable_types: dict[int, tuple[np.dtype, int]] = field(default_factory=dict)
    unset: set[int] = field(default_factory=set)  # variables that a loop cannot carry
    rewritten: set[str] = field(default_factory=set)  # arrays both read and written


@dataclass(eq=False)
class Scope:
    """A loop body or a branch. Values computed in it cannot be used once it is closed."""

    known: dict[Any, Any] = field(default_factory=dict)
    is_open: bool = True


@dataclass(eq=False)
class Trace:
    """One pass over a kernel's text."""

    target: Target
    builder: ir.IRBuilder
    index: np.dtype  # of offsets and loop counters
    coordinate: np.dtype  # of positions that differ from lane to lane
    real: np.dtype  # of Python floats that meet an integer
    few_items: bool  # every work-item index is below 2**31
    learned: Learned
    variables: Iterator[int] = field(default_factory=itertools.count)  # numbers those of loops
    read: set[str] = field(default_factory=set)  # the names of arrays' pointers
    written: set[str] = field(default_factory=set)
    scopes: list[Scope] = field(default_factory=lambda: [Scope()])

    def open_scope(self) -> None:
        self.scopes.append(Scope())

    def close_scope(self) -> None:
        self.scopes.pop().is_open = False

    @contextmanager
    def at_end_of(self, block: ir.Block, scopes: list[Scope]) -> Iterator[None]:
        """Go back to a finished block, in which `scopes` were open."""
        now, were_open = self.scopes, [scope.is_open for scope in scopes]
        self.scopes = [*scopes, Scope()]
        for scope in scopes:
            scope.is_open = True
        with self.builder.goto_block(block):
            yield
        for scope, was_open in zip(scopes, were_open, strict=True):
            scope.is_open = was_open
        self.scopes = now

    def private(self, element: ir.Type) -> ir.Value:
        """Memory that belongs to one work-item."""
        builder = ir.IRBuilder()
        builder.position_at_start(self.builder.function.entry_basic_block)
        return builder.alloca(element)

    def call(self, name: str, result: ir.Type, *arguments: ir.Value, convention: str = "") -> Any:
        """Call an intrinsic or a library function, declaring it on first use."""
        module = self.builder.module
        if name not in module.globals:
            signature = ir.FunctionType(result, [argument.type for argument in arguments])
            ir.Function(module, signature, name).calling_convention = convention
        return self.builder.call(module.globals[name], arguments)

    @contextmanager
    def running(self) -> Iterator[None]:
        token = _current.set(self)
        try:
            yield
        finally:
            _current.reset(token)


_current: ContextVar[Trace] = ContextVar("trace")


def current() -> Trace:
    try:
        return _current.get()
    except LookupError:
        raise KernelError("device code runs only inside a kernel: use parallel_for") from None


def _identify(argument: Any) -> Any:
    if isinstance(argument, (tuple, list, range)):
        return tuple(map(_identify, argument))
    if isinstance(argument, (float, np.generic)):
        return repr(argument), type(argument)  # 0.0 is not -0.0
    if argument is None or isinstance(argument, (int, str, np.dtype)):
        return argument, type(argument)
    return id(argument)


def shared(function: Function) -> Function:
    """Emit a pure operation once for the same operands, and reuse the result while in scope.

    Kernels can then ask for a load or a bound wherever it reads best, and LLVM gets little to do.
    """

    @functools.wraps(function)
    def reusing(*arguments: Any) -> Any:
        trace = _current.get(None)
        if trace is None:
            return function(*arguments)
        key = function, _identify(arguments)
        for scope in trace.scopes:
            if key in scope.known:
                return scope.known[key][0]
        result = function(*arguments)
        trace.scopes[-1].known[key] = result, arguments  # the arguments keep their ids taken
        return result

    return cast(Function, reusing)
