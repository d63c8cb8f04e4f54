"""Running a function's statements, and recording those that depend on run-time numbers."""

from __future__ import annotations

import ast
import functools
import importlib
import types
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, NoReturn

from ..errors import KernelError, NotKnownError, NotUnrolledError, UnmergedError
from ..form.trace import current
from ..form.values import is_known
from .dialect import Dialect, Keywords
from .expressions import OPERATORS, Expressions
from .flow import Exit, LoopBody, flow
from .frames import Frame
from .iteration import MOST_TURNS, Once, Turn, unroll
from .source import Definition, FunctionNode, assigned_in, outline_of, size_of
from .state import Inert

_DEEPEST_CALL = 40


@dataclass(eq=False)
class Routine(Inert):
    """A function as the interpreter runs it. Python's own functions can call it back."""

    dialect: Dialect
    function: types.FunctionType  # this one, or the outermost that it is nested in
    definition: Definition
    node: FunctionNode
    defaults: tuple[Sequence[object], Keywords]
    parent: Frame | None = None

    @classmethod
    def of(cls, function: types.FunctionType, definition: Definition, dialect: Dialect) -> Routine:
        given = definition.node.args
        has_defaults = given.defaults or any(given.kw_defaults)
        defaults = dialect.defaults(function) if has_defaults else ((), {})
        return cls(dialect, function, definition, definition.node, defaults)

    def held(self) -> Iterable[object]:
        return self.parent, *self.defaults[0], *self.defaults[1].values()

    def __call__(self, *arguments: object, **keywords: object) -> Any:
        outline = outline_of(self.node)
        frame = Frame(
            self.dialect, self.function, self.definition, outline.local_names, self.parent,
            outline.global_names,
        )  # fmt: skip
        for name, thing in self._bind(arguments, keywords).items():
            frame.set(name, thing)
        if outline.is_generator:
            return Once(lambda turn: Statements(frame).call(self.node, turn), frame)
        with flow().holding(frame):
            return Statements(frame).call(self.node)

    def _bind(self, arguments: Sequence[object], keywords: Keywords) -> Keywords:
        signature, (last, by_name) = outline_of(self.node).signature, self.defaults
        try:
            bound = signature.bind(*arguments, **keywords)
        except TypeError as error:
            name = getattr(self.node, "name", "lambda")
            raise TypeError(f"{name}({', '.join(signature.parameters)}): {error}") from None
        positional = [a.arg for a in (*self.node.args.posonlyargs, *self.node.args.args)]
        defaults = dict(zip(positional[::-1], last[::-1], strict=False)) | by_name
        given = dict(bound.arguments)
        bound.apply_defaults()
        return bound.arguments | defaults | given


class Statements(Expressions):
    def __init__(self, frame: Frame) -> None:
        super().__init__(frame)
        self._loops: list[tuple[Exit, Exit]] = []  # where `break` and `continue` go

    def call(self, node: FunctionNode, consumer: Turn | None = None) -> object:
        """A generator passes what it yields to its `consumer`."""
        if sum(isinstance(root, Frame) for root in flow().roots) > _DEEPEST_CALL:
            raise RecursionError

        def body(end: Exit) -> object:
            self._end, self._consumer = end, consumer
            if isinstance(node, ast.Lambda):
                self.at(node.body)
                return self.run(node.body)
            self._statements(node.body)
            return None

        with self._expecting(None if consumer else []):
            return self._block(body)

    def _block(self, body: Callable[[Exit], object]) -> object:
        return flow().block(body, self.dialect.layout_of)

    def _statements(self, statements: Sequence[ast.stmt]) -> None:
        for statement in statements:
            self.at(statement)
            self.run(statement)

    # Assignments.

    def assign(self, target: ast.expr, value: object) -> None:
        if isinstance(target, (ast.Tuple, ast.List)):
            return self._unpack(target.elts, self.dialect.elements(value))
        self._place(target)[1](value)

    def _unpack(self, targets: Sequence[ast.expr], things: list[object]) -> None:
        stars = [n for n, target in enumerate(targets) if isinstance(target, ast.Starred)]
        if stars and len(things) >= len(targets) - 1:
            rest = slice(stars[0], stars[0] + len(things) - len(targets) + 1)
            things[rest] = [things[rest]]
        if len(things) != len(targets):
            raise ValueError(f"{len(things)} values cannot be unpacked into {len(targets)}")
        for target, thing in zip(targets, things, strict=True):
            self.assign(target.value if isinstance(target, ast.Starred) else target, thing)

    def _place(self, node: ast.expr) -> tuple[Callable[[], object], Callable[[object], None]]:
        """How to read and how to write a target, whose parts are evaluated once."""
        dialect, partial = self.dialect, functools.partial
        if isinstance(node, ast.Name):
            return partial(self.frame.get, node.id), partial(self.frame.set, node.id)
        assert isinstance(node, (ast.Attribute, ast.Subscript))
        owner = self.run(node.value)
        if isinstance(node, ast.Attribute):
            place = owner, node.attr
            return partial(dialect.attribute, *place), partial(dialect.set_attribute, *place)
        key, text = self.run(node.slice), partial(ast.unparse, node.value)

        def write(value: object) -> None:
            self.at(node)
            dialect.set_item(owner, key, value, text)

        return partial(dialect.item, owner, key, text), write

    def _Assign(self, node: ast.Assign) -> None:
        value = self.run(node.value)
        for target in node.targets:
            self.assign(target, value)

    def _AnnAssign(self, node: ast.AnnAssign) -> None:
        if node.value:
            self.assign(node.target, self.run(node.value))

    def _AugAssign(self, node: ast.AugAssign) -> None:
        read, write = self._place(node.target)
        operands = self._usable(read(), node.target), self.run(node.value)
        write(self.dialect.operate(OPERATORS[type(node.op)], *operands, in_place=True))

    def _Delete(self, node: ast.Delete) -> None:
        for target in node.targets:
            if isinstance(target, ast.Name):
                self.frame.delete(target.id)
            elif isinstance(target, ast.Subscript):
                self.dialect.operate("delitem", self.run(target.value), self.run(target.slice))
            else:
                raise KernelError("`del` takes a variable, or an entry of a list or a dict")

    def function(self, node: FunctionNode) -> object:
        given, frame = node.args, self.frame
        pairs = zip(given.kwonlyargs, given.kw_defaults, strict=True)
        defaults = self._each(given.defaults), {a.arg: self.run(it) for a, it in pairs if it}
        return Routine(self.dialect, frame.function, frame.definition, node, defaults, frame)

    def _FunctionDef(self, node: ast.FunctionDef) -> None:
        decorators, function = self._each(node.decorator_list), self.function(node)
        for decorator in reversed(decorators):
            function = self.dialect.call(decorator, [function], {})
        self.frame.set(node.name, function)

    def _Import(self, node: ast.Import) -> None:
        for alias in node.names:
            importlib.import_module(alias.name)
            name = alias.name if alias.asname else alias.name.partition(".")[0]
            module = self.dialect.call(importlib.import_module, [name], {})
            self.frame.set(alias.asname or name, module)

    def _ImportFrom(self, node: ast.ImportFrom) -> None:
        package = self.frame.get("__package__") if node.level else None
        names = ["." * node.level + (node.module or ""), package]
        module = self.dialect.call(importlib.import_module, names, {})
        for alias in node.names:
            self.frame.set(alias.asname or alias.name, self.dialect.attribute(module, alias.name))

    def _Expr(self, node: ast.Expr) -> None:
        self.run(node.value)

    def _Pass(self, node: ast.stmt) -> None:
        pass

    _Global = _Nonlocal = _Pass

    # Control.

    def _If(self, node: ast.If) -> None:
        arms = lambda: self._statements(node.body), lambda: self._statements(node.orelse)
        self._or_blame(node, lambda: self.branch(self.condition(node.test), *arms))

    def _or_blame(self, node: ast.stmt, construct: Callable[[], object]) -> None:
        """Paths that cannot be merged are the fault of the construct, not of its last line."""
        try:
            construct()
        except UnmergedError as error:
            self.at(node)
            raise NotKnownError(*error.args) from None

    def _Return(self, node: ast.Return) -> NoReturn:
        flow().leave(self._end, node.value and self.run(node.value))

    def _Break(self, node: ast.Break) -> NoReturn:
        flow().leave(self._loops[-1][0])

    def _Continue(self, node: ast.Continue) -> NoReturn:
        flow().leave(self._loops[-1][1])

    def _Yield(self, node: ast.Yield) -> None:
        assert self._consumer
        self._consumer(node.value and self.run(node.value))

    def _YieldFrom(self, node: ast.YieldFrom) -> None:
        assert self._consumer
        self.dialect.visit(self.run(node.value), self._consumer)

    def _Assert(self, node: ast.Assert) -> None:
        def fail() -> None:
            message = self.run(node.msg) if node.msg else f"{ast.unparse(node.test)} is false"
            self.at(node)
            self.dialect.fail(AssertionError, message)

        self.branch(self.condition(node.test), lambda: None, fail)

    def _Raise(self, node: ast.Raise) -> NoReturn:
        call = node.exc if isinstance(node.exc, ast.Call) else None
        error = self.run(call.func) if call else node.exc and self.run(node.exc)
        if not (isinstance(error, type) and issubclass(error, Exception)):
            raise KernelError("write `raise SomeError(message)`, with the exception's class")
        self.dialect.fail(error, *self._each(call.args if call else ()))

    @contextmanager
    def _expecting(self, statements: Sequence[ast.AST] | None) -> Iterator[None]:
        """Tell the run-time loops that open next which variables they are likely to change."""
        before = flow().coming
        if statements is not None:
            own = LoopBody(self.frame.variables, assigned_in(statements), size_of(statements))
            flow().coming = [*before, own] if statements else []
        try:
            yield
        finally:
            flow().coming = before

    def _turn(self, node: ast.For | ast.While, end: Exit) -> None:
        def body(next_turn: Exit) -> None:
            self._loops.append((end, next_turn))
            try:
                self._statements(node.body)
            finally:
                self._loops.pop()

        with self._expecting([]):
            self._block(body)

    def _For(self, node: ast.For) -> None:
        iterable = self.run(node.iter)

        def loop(end: Exit) -> None:
            def turn(element: object) -> None:
                self.assign(node.target, element)
                self._turn(node, end)

            with flow().holding(iterable), self._expecting([node.target, *node.body]):
                self.dialect.visit(iterable, turn)
            self._statements(node.orelse)

        self._or_blame(node, lambda: self._block(loop))

    def _While(self, node: ast.While) -> None:
        self._or_blame(node, lambda: self._block(functools.partial(self._while, node)))

    def _while(self, node: ast.While, end: Exit) -> None:
        """Run as Python if all is known. Otherwise loop at run time or, failing that, unroll."""

        def turn(done: Exit, is_unrolled: bool = False) -> None:
            self.at(node)
            truth = self.dialect.truth(self.condition(node.test))
            if is_unrolled and not is_known(truth):
                raise NotUnrolledError
            flow().branch(truth, lambda: None, lambda: flow().leave(done), self.dialect.layout_of)
            self._turn(node, end)

        def unrolled(done: Exit, may_record: bool) -> None:
            def one(number: object) -> None:
                turn(done, is_unrolled=True)
                if number == MOST_TURNS - 1 or (current().scopes[-1].body and not may_record):
                    raise NotUnrolledError

            unroll(iter(range(MOST_TURNS)), one)

        def at_run_time(done: Exit) -> None:
            with self._expecting(node.body):
                flow().repeat(lambda: turn(done), self.dialect.layout_of, self.dialect.is_users)

        def as_python() -> None:
            self._block(functools.partial(unrolled, may_record=False))

        def as_device_code() -> None:
            flow().attempt(
                lambda: self._block(at_run_time),
                lambda: self._block(functools.partial(unrolled, may_record=True)),
            )

        if self.dialect.is_users:
            flow().attempt(as_python, as_device_code)
        else:
            self._block(at_run_time)
        self._statements(node.orelse)
